"""Files as people keep them, and what Linux can imitate of Windows and macOS."""

import os
import resource
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import rasterio
import tifffile
from pylibCZIrw import czi

import tiledseg
from tiledseg.box import Box
from tiledseg.cohort.study import Study
from tiledseg.io import storage
from tiledseg.pipeline.indexing.store import IndexStore

TRUTH = np.tile(np.repeat([1, 2], 40), (60, 1)).astype("u1")
MARKS = TRUTH * (np.arange(60) == 30)[:, None]
NOISE = np.random.default_rng(0).integers(1, 200, (2, 60, 80), "u2")


@pytest.fixture(autouse=True)
def in_a_folder_with_brackets(tmp_path, monkeypatch):
    (tmp_path / "Survey [2024]").mkdir()
    monkeypatch.chdir(tmp_path / "Survey [2024]")


def geotiff(name, bands, size=10, left=0, top=0):
    transform = rasterio.Affine(size, 0, 500_000 + 10 * left, 0, -size, 4e6 - 10 * top)
    count, height, width = bands.shape
    with rasterio.open(
        name, "w", "GTiff", width, height, count, "EPSG:32633", transform, bands.dtype
    ) as file:
        file.write(bands)


def test_coarser_bands_join_the_finest_and_a_list_keeps_its_order():
    geotiff("s_B01.tif", NOISE[:1, ::4, ::4], size=40)
    geotiff("s_B02.tif", NOISE[1:])
    expected = np.array([NOISE[0, ::4, ::4].repeat(4, 0).repeat(4, 1), NOISE[1]])
    window = Box((0, 3, 5), (1, 58, 71))
    for given, order in (("s_*.tif", [0, 1]), (["s_B02.tif", Path("s_B01.tif")], [1, 0])):
        image = tiledseg.open_image(given)
        assert image.channel_names == tuple(f"B0{n + 1}" for n in order)
        np.testing.assert_array_equal(image.read(window).pixels[:, 0], expected[order, 3:58, 5:71])
    geotiff("s_B03.tif", NOISE[1:], left=2)
    with pytest.raises(tiledseg.InputError, match="another map grid"):
        tiledseg.open_image("s_*.tif")


def test_adjacent_tiles_are_one_image_and_a_gap_has_no_data():
    geotiff("t1.tif", NOISE[:, 30:, 36:], left=36, top=30)
    geotiff("t2.tif", NOISE[:, :, :40])
    image = tiledseg.open_image("t*.tif")
    block = image.read(Box.of_shape((1, 60, 80)))
    y, x = np.indices((60, 80))
    np.testing.assert_array_equal(block.valid[0], (x < 40) | (y >= 30))
    np.testing.assert_array_equal(block.pixels[:, block.valid], NOISE[:, block.valid[0]])
    assert image.grid.georeference.transform == (10, 0, 500_000, 0, -10, 4e6)


def test_adjacent_tiles_may_each_have_a_file_for_every_band():
    for tile, left in (("T33_B04", 0), ("T33_C04", 40)):
        part = NOISE[..., left : left + 40]
        geotiff(f"{tile}_B04.tif", part[:1], left=left)
        geotiff(f"{tile}_B11.tif", part[1:, ::2, ::2], size=20, left=left)
    image = tiledseg.open_image("T33*.tif")
    assert image.channel_names == ("B04", "B11")
    expected = [NOISE[0], NOISE[1, ::2, ::2].repeat(2, 0).repeat(2, 1)]
    np.testing.assert_array_equal(image.read(Box.of_shape((1, 60, 80))).pixels[:, 0], expected)
    os.rename("T33_C04_B11.tif", "T33_C04_B12.tif")
    with pytest.raises(tiledseg.InputError, match="has the bands B04, B12, but"):
        tiledseg.open_image("T33*.tif")


@pytest.mark.parametrize("blank", [np.float32("nan"), np.uint16(0)])
def test_a_collar_hides_no_pixel_of_the_next_tile_and_apply_keeps_tiles_apart(blank):
    left, right = NOISE[..., :48].astype(blank.dtype), NOISE[..., 32:].astype(blank.dtype)
    left[..., -8:] = right[..., :8] = blank
    geotiff("t1.tif", left)
    geotiff("t2.tif", right, left=32)
    block = tiledseg.open_image("t*.tif").read(Box.of_shape((1, 60, 80)))
    assert block.valid is None
    np.testing.assert_array_equal(block.pixels[:, 0], NOISE)
    cohort = tiledseg.apply(tiledseg.train([("t*.tif", MARKS)]), ["t*.tif"], "out", adapt="never")
    assert {row["image"] for row in cohort.rows} == {"t1", "t2"}


def test_a_mask_may_be_coarser_in_z_too():
    volume, marks = np.array([TRUTH] * 8), np.array([MARKS] * 8)
    result = tiledseg.segment(50 * volume, marks[::2, ::2, ::2], axes="zyx")
    np.testing.assert_array_equal(result.labels, volume)


def test_apply_expands_a_wildcard_and_labels_every_scene():
    colour = np.dstack([100 * TRUTH] * 3)
    os.mkdir("slides")
    Path("slides/Thumbs.db").write_bytes(b"\0")
    for number in (1, 2):
        tifffile.imwrite(f"slides/case{number}.tif", colour)
    with czi.create_czi("a.czi") as file:
        for scene in (0, 1):
            file.write(colour, location=(5000 * scene, 0), scene=scene)
    model = tiledseg.train([(colour, MARKS)])
    cohort = tiledseg.apply(model, ["slides/*", "a.czi"], "out")
    assert {row["image"] for row in cohort.rows} == {"case1", "case2", "a", "a.s1"}
    assert not cohort.failed
    assert len(tiledseg.apply(model, ["slides/*", "a.czi"], "out").skipped) == 4


def test_a_moved_study_opens_and_resumes(cli):
    os.makedirs("here/images")
    np.save("here/images/a.npy", 100 * TRUTH)
    np.save("here/images/marks.npy", MARKS)
    assert not cli(
        "train", "--pair", "here/images/a.npy", "here/images/marks.npy", "-o", "here/m.tsmodel"
    ).status
    assert not cli("apply", "here/m.tsmodel", "here/images/a.npy", "-o", "here/out").status
    Study("here/out").judge(storage.locate("here/images/a.npy"), "accepted")
    shutil.move("here", "there")
    Path("there/out/a.labels.ome.zarr/.DS_Store").write_bytes(b"\0")
    study = Study("there/out")
    image, marks = (storage.locate(f"there/images/{name}.npy") for name in ("a", "marks"))
    assert study.verdicts() == {image: "accepted"}
    assert study.next_round().pairs == [[image, marks]]
    assert tiledseg.apply("there/m.tsmodel", [image], "there/out").skipped == [image]


def test_a_file_that_was_read_can_be_replaced_as_on_windows(monkeypatch):
    replace = os.replace

    def unless_open(source, target):
        held = {os.path.realpath(entry) for entry in Path("/proc/self/fd").iterdir()}
        if os.path.realpath(target) in held:
            raise PermissionError(13, "Access is denied")
        replace(source, target)

    monkeypatch.setattr(os, "replace", unless_open)
    tiledseg.segment(100 * TRUTH, MARKS).save("out.tif")
    tiledseg.evaluate("out.tif", TRUTH)
    tiledseg.segment(100 * TRUTH[:, ::-1], MARKS[:, ::-1]).save("out.tif", overwrite=True)
    np.testing.assert_array_equal(tifffile.imread("out.tif"), TRUTH[:, ::-1])


def test_folders_of_slices_stay_within_the_open_files_of_macos():
    for folder, pixels in (("slices", 100 * TRUTH), ("masks", MARKS)):
        os.mkdir(folder)
        for z in range(150):
            tifffile.imwrite(f"{folder}/{z}.tif", pixels, compression="zlib")
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/proc/self/fd")) + 240, limits[1]))
    try:
        labels = np.asarray(tiledseg.segment("slices", "masks").labels)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    np.testing.assert_array_equal(labels, [TRUTH] * 150)


def test_a_missing_library_says_where_it_has_no_wheels(monkeypatch):
    Path("a.czi").write_bytes(b"ZISRAWFILE")
    monkeypatch.setitem(sys.modules, "pylibCZIrw", None)
    monkeypatch.delitem(sys.modules, "pylibCZIrw.czi")
    with pytest.raises(tiledseg.InputError, match="leaves out pylibCZIrw on Intel Macs"):
        tiledseg.open_image("a.czi")


def test_the_fields_of_a_plate_have_their_own_names_with_backslashes():
    assert storage.stem("C:\\data\\plate.zarr\\B\\3\\0") == "plate_B3_0"


def test_an_index_knows_its_own_copy_with_backslashes():
    store = IndexStore("C:\\data\\a.tsindex")
    assert store.entry_at("C:\\data\\a.tsindex\\copies\\0.zarr") == "copies/0.zarr"
    assert store.entry_at("C:\\data\\a.tsindex.zarr") is None
