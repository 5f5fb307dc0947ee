"""The index: bounded, lazy, never stale, and never half-written."""

import json
import shutil

import numpy as np
import pytest
import tifffile
import zarr

import tiledseg
from tests import scenes
from tiledseg.algorithms.selection.embedding import as_points
from tiledseg.pipeline.indexing import merge, select


@pytest.fixture
def stored(scene, tmp_path):
    image = scenes.as_zarr(scene.image, tmp_path / "image.zarr")
    return image, tiledseg.build_index(image, tmp_path / "index", tile=512)


def farthest_pixel(index):
    stored, gaps = index._stored.ids, []
    for chunk in stored.chunked.chunks:
        block = stored.chunked.read(chunk)
        pyramid = stored.chunked.features.pyramid(block, stored.pilot.mix)
        points = stored.pilot.set.embedding.of_window(pyramid, chunk.within(block.box))
        points = as_points(points.swapaxes(2, 3))[chunk.every(stored.chunked.stride)]
        chosen = index.representatives[stored.read_ids(chunk.coarsened(stored.chunked.stride)) - 1]
        gaps.append(np.linalg.norm(points - chosen, axis=-1).max())
    return max(gaps)


@pytest.mark.parametrize("stride", [1, 4])
def test_every_pixel_is_within_the_reported_coverage(scene, stride):
    index = tiledseg.build_index(scene.image, stride=stride)
    # At stride 4 the pilot has seen every pixel of so small an image, so none need be beyond delta.
    assert index.delta * (stride == 1) < farthest_pixel(index) <= index.coverage * 1.0001
    assert index.coverage == 2 * index.delta


def test_a_lost_chunk_may_come_back_with_other_ids(scene, labels, stored, tmp_path, monkeypatch):
    image, index = stored
    (tmp_path / "index/ids.zarr/0/0/0").unlink()
    monkeypatch.setattr(select, "CHUNK_BUDGET", 1)  # As if another release had selected.
    repaired = tiledseg.build_index(image, index.location)
    assert repaired._stored.ids.content_hash != index._stored.ids.content_hash
    assert np.mean(repaired.segment(scene.scribbles).labels.compute() == labels) > 0.95


def test_a_tiny_delta_stays_bounded_and_reports_what_it_reached(scene, monkeypatch):
    monkeypatch.setattr(select, "CHUNK_BUDGET", 300)
    monkeypatch.setattr(merge, "MAX_REPRESENTATIVES", 8300)
    index = tiledseg.build_index(scene.image[:600, :600], delta=0.3)
    assert index.delta == 0.3
    assert len(index.representatives) <= 8300
    assert 2 * index.delta < farthest_pixel(index) <= index.coverage * 1.0001


def test_a_slice_reads_only_its_own_tiles(tmp_path):
    scene = scenes.tissue((512, 2560))
    image = scenes.as_zarr(scene.image, tmp_path / "image.zarr", 512)
    result = tiledseg.segment(image, scene.scribbles, index=tmp_path / "index", tile=512)
    expected = result.labels[:100, 100:300].compute()
    for column in (2, 3, 4):  # All but the slice's own tile, and the one that holds its halo.
        (image / f"c/0/{column}/0").write_bytes(b"unreadable")
        (tmp_path / f"index/ids.zarr/0/0/{column}").unlink()
    np.testing.assert_array_equal(result.labels[:100, 100:300].compute(), expected)
    with pytest.raises(tiledseg.InputError, match="cannot read"):
        result.labels[:100, 1100:1200].compute()


def test_an_edited_chunk_is_never_served(scene, stored):
    image, index = stored
    result = index.segment(scene.scribbles, tile=512)
    zarr.open_array(image)[690, 1090, 0] ^= 1
    with pytest.raises(tiledseg.StaleIndexError, match="have changed"):
        result.labels[600:, 1050:].compute()
    with pytest.raises(tiledseg.StaleIndexError):
        result.save(image.parent / "labels.png")
    assert not (image.parent / "labels.png").exists()
    with pytest.raises(tiledseg.StaleIndexError):
        tiledseg.build_index(image, index.location)
    assert tiledseg.build_index(image, index.location, overwrite=True, tile=512).tiles_indexed == 6


def test_a_replaced_file_is_never_served(scene, tmp_path):
    tifffile.imwrite(tmp_path / "image.tif", scene.image, compression="zlib")
    result = tiledseg.segment(tmp_path / "image.tif", scene.scribbles)
    tifffile.imwrite(tmp_path / "image.tif", scene.image[::-1], compression="zlib")
    with pytest.raises(tiledseg.StaleIndexError):
        result.labels.compute()


def test_another_array_or_other_settings_are_refused(scene, index):
    changed = scene.image.copy()
    changed[-1, -1] ^= 1
    with pytest.raises(tiledseg.StaleIndexError, match="values have changed"):
        tiledseg.build_index(changed, index.location)
    with pytest.raises(tiledseg.StaleIndexError, match="delta"):
        tiledseg.build_index(scene.image, index.location, delta=3)
    assert tiledseg.build_index(scene.image, index.location).tiles_indexed == 0


@pytest.mark.parametrize(
    ("victim", "tiles"),
    [("ids.zarr/0/1/1", 1), ("chunks/0/4.json", 1), ("tables/0.json", 0), ("pilot.json", 0)],
)
@pytest.mark.parametrize("damage", ["delete", "truncate"])
def test_damage_is_an_error_or_harmless_and_a_rebuild_repairs_it(
    scene, labels, stored, victim, tiles, damage, tmp_path
):
    image, index = stored
    file = tmp_path / "index" / victim
    file.unlink() if damage == "delete" else file.write_bytes(file.read_bytes()[:100])
    if not victim.startswith("chunks"):  # A finished index has no more use for those.
        with pytest.raises(tiledseg.TiledsegError, match=r"missing or corrupt|unfinished"):
            tiledseg.open_index(index.location).segment(scene.scribbles).labels.compute()
    repaired = tiledseg.build_index(image, index.location, tile=512)
    assert repaired.tiles_indexed == tiles
    np.testing.assert_array_equal(repaired.segment(scene.scribbles).labels.compute(), labels)


def test_an_index_rebuilt_under_a_result_gives_an_error(scene, stored):
    image, index = stored
    result = index.segment(scene.scribbles)
    tiledseg.build_index(image, index.location, delta=4, overwrite=True)
    with pytest.raises(tiledseg.DamagedIndexError):
        result.labels.compute()
    assert tiledseg.open_index(index.location).delta == 4


def test_an_index_and_its_image_can_move(scene, labels, stored, tmp_path):
    image, index = stored
    shutil.move(image, tmp_path / "moved.zarr")
    shutil.move(index.location, tmp_path / "moved.tsindex")
    with pytest.raises(tiledseg.InputError, match="does not exist"):
        tiledseg.open_index(tmp_path / "moved.tsindex")
    moved = tiledseg.open_index(tmp_path / "moved.tsindex", image=tmp_path / "moved.zarr")
    np.testing.assert_array_equal(moved.segment(scene.scribbles).labels.compute(), labels)


def test_an_index_is_zarr_and_versioned_json(stored, tmp_path):
    folder = tmp_path / "index"
    for file in folder.rglob("*"):
        if file.is_file() and "ids.zarr" not in file.parts and file.name != "lock":
            json.loads(file.read_text())
    manifest = json.loads((folder / "index.json").read_text())
    (folder / "index.json").write_text(json.dumps(manifest | {"format": manifest["format"] + 1}))
    with pytest.raises(tiledseg.InputError, match="upgrade tiledseg"):
        tiledseg.open_index(folder)


def test_a_foreign_folder_is_never_used(scene, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(tiledseg.InputError, match="not an index"):
        tiledseg.build_index(scene.image, tmp_path, overwrite=True)
    assert [file.name for file in tmp_path.iterdir()] == ["notes.txt"]


def test_pixels_and_coarse_levels_are_checked_as_labels_are(scene, stored):
    image, index = stored
    result = index.segment(scene.scribbles)
    levels, pixels = result.pyramid, index.pixels
    chunk = image / "c/2/4/0"
    chunk.write_bytes(chunk.read_bytes())  # Touched, but the same.
    expected = levels[2].compute()
    zarr.open_array(image)[690, 1090, 0] ^= 1
    for stale in (levels[1][300:, 520:], levels[2], pixels[:, 600:, 1050:]):
        with pytest.raises(tiledseg.StaleIndexError):
            stale.compute()
    with pytest.raises(tiledseg.StaleIndexError):
        result.estimated_pixels()
    zarr.open_array(image)[690, 1090, 0] ^= 1
    np.testing.assert_array_equal(levels[2], expected)


@pytest.mark.parametrize("name", ["merged.json", "pilot.json", "tables/0.json"])
def test_an_edited_record_is_never_used(scene, stored, name, tmp_path):
    path = tmp_path / "index" / name
    before, key, after = path.read_text().partition('"base64": "')
    path.write_text(before + key + ("B" if after[0] == "A" else "A") + after[1:])
    with pytest.raises(tiledseg.TiledsegError, match="corrupt"):
        tiledseg.open_index(tmp_path / "index").segment(scene.scribbles).labels.compute()


def test_another_image_never_takes_over_the_only_copy(scene, tmp_path):
    tiledseg.build_index(scene.image, tmp_path / "index")
    changed = scene.image.copy()
    changed[-1, -1] ^= 1
    np.save(tmp_path / "other.npy", changed)
    with pytest.raises(tiledseg.StaleIndexError):
        tiledseg.segment(
            tmp_path / "other.npy", scene.scribbles, index=tmp_path / "index"
        ).labels.compute()
    np.testing.assert_array_equal(
        np.dstack(tiledseg.open_index(tmp_path / "index").pixels.compute()), scene.image
    )
