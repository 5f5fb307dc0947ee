"""Work and memory that grow no faster than the job. These count, and never time."""

import collections
import gc
import tracemalloc

import dask.array as da
import numpy as np
import pytest
import rasterio
import shapely
import tifffile

import tiledseg
from tiledseg.accuracy.labels import Labels
from tiledseg.box import Box
from tiledseg.cli.display import print_table
from tiledseg.drawn.regions import Regions
from tiledseg.io import source_handle
from tiledseg.io.reader import Reader
from tiledseg.io.scribbles import shapes


def stripes(shape):
    """Two classes, their image, and strokes."""
    truth = np.broadcast_to(1 + np.arange(shape[1]) // 32 % 2, shape).astype("u1")
    image = (80 * truth + np.random.default_rng(0).integers(0, 9, shape)).astype("u1")
    strokes = np.zeros_like(truth)
    strokes[20:22, :64] = truth[20:22, :64]
    return truth, image, strokes


def document(areas, properties):
    features = [
        {"type": "Feature", "geometry": area.__geo_interface__, "properties": properties(number)}
        for number, area in enumerate(areas)
    ]
    return {"type": "FeatureCollection", "features": features}


def count_calls(monkeypatch, owner, name):
    calls = []
    function = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: calls.append(given) or function(*given))
    return calls


SQUARES = [shapely.box(4 * x, 4 * y, 4 * x + 4, 4 * y + 4) for y in range(16) for x in range(16)]


@pytest.fixture(scope="module")
def model():
    return tiledseg.train([stripes((64, 64))[1:]])


def test_regions_cost_their_own_pixels(model, monkeypatch, tmp_path):
    result = model.apply(stripes((64, 64))[1])
    searches = count_calls(monkeypatch, Regions, "touches")
    named = document(SQUARES, lambda number: {"name": str(number)})
    pixels = collections.Counter()
    for area in result.save(tmp_path / "a.csv", regions=named):
        pixels[area.region, area.label.value] = area.pixels
    labels = np.asarray(result.labels).reshape(16, 4, 16, 4)
    assert [pixels[str(n), 2] for n in range(256)] == (labels == 2).sum((1, 3)).ravel().tolist()
    assert len(searches) < 10
    masks = Regions.read(named, result.image, None, print).masks(Box.of_shape((1, 64, 64)))
    assert sum(mask.size for _, mask in masks.values()) < 2 * labels.size


def test_edits_in_one_chunk_share_a_read(model, monkeypatch):
    result = model.apply(stripes((64, 64))[1])
    reads = count_calls(monkeypatch, Reader, "read")
    edited = result.refined(edits=document(SQUARES, lambda _: {"classification": "Ignore*"}))
    assert len(reads) == 1
    assert (np.asarray(edited.labels) == 3).all()


def test_a_frame_leaves_little_behind_and_a_mask_is_opened_once(monkeypatch, tmp_path):
    _, image, strokes = stripes((64, 64))
    opened = count_calls(monkeypatch, source_handle, "open_source")

    def held_after(frames):
        marks = np.zeros((frames, 64, 64), "u1")
        marks[0] = strokes
        tifffile.imwrite(tmp_path / f"{frames}.tif", marks, metadata={"axes": "TYX"})
        movie = np.stack([image] * frames)
        result = tiledseg.segment(movie, tmp_path / f"{frames}.tif", axes="tyx", time="all")
        tracemalloc.start()
        result.save(tmp_path / f"{frames}.csv")
        gc.collect()
        held, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return held

    held_after(5)  # Loads the kernels.
    assert held_after(12) < 12 * 20_000
    assert sum(location.endswith("12.tif") for location, *_ in opened) == 1


def counted(image, calls):
    def note(block, block_id):
        calls[block_id] += 1
        return block

    lazy = da.from_array(image, (300, 500), name=False)
    return lazy.map_blocks(note, meta=lazy._meta)


def test_a_model_computes_only_the_blocks_that_it_needs_and_each_once(model):
    _, image, _ = stripes((2100, 2100))
    calls = collections.Counter()
    model.apply(counted(image, calls))
    assert not calls
    labels = model.apply(counted(image, calls), adapt="never").labels
    labels[:9, :9].compute()
    assert 0 < len(calls) < 35 / 2
    np.testing.assert_array_equal(labels, model.apply(image, adapt="never").labels)
    assert list(calls.values()) == [1] * 35


def test_work_that_blocks_share_is_done_once(model):
    _, image, _ = stripes((700, 700))
    calls = collections.Counter()
    lazy = counted(image, calls)
    result = model.apply(da.minimum(lazy, lazy.max()))
    assert not calls
    np.testing.assert_array_equal(result.labels, model.apply(image).labels)
    assert set(calls.values()) == {1}


@pytest.mark.parametrize(("size", "turn"), [(0.4, 0), (1, 0), (3, 0), (1.5, 20), (40, 0)])
def test_a_truth_on_another_grid_reads_each_label_once(size, turn, monkeypatch, tmp_path):
    rng = np.random.default_rng(0)
    labels = rng.integers(1, 3, (90, 90), "u1").repeat(7, 0).repeat(7, 1)
    side = int(700 / size)
    truth = rng.integers(0, 3, (side, side), "u1")
    affine = rasterio.Affine
    ours = affine(1, 0, 500_000, 0, -1, 5_000_000)
    to_ours = affine.translation(-20.13, 10.27) @ affine.rotation(turn) @ affine.scale(size)
    for name, values, place in (("labels", labels, ours), ("truth", truth, ours @ to_ours)):
        path = tmp_path / f"{name}.tif"
        with rasterio.open(
            path, "w", "GTiff", *values.shape, 1, "EPSG:32633", place, "uint8"
        ) as file:
            file.write(values, 1)
    monkeypatch.setattr("tiledseg.accuracy.counting._MOST_WINDOW_PIXELS", 2**16)
    reads = count_calls(monkeypatch, Labels, "counted")
    scores = tiledseg.evaluate(tmp_path / "labels.tif", tmp_path / "truth.tif")

    x, y = np.floor(to_ours @ tuple(np.indices(truth.shape)[::-1] + 0.5))
    inside = (x >= 0) & (x < 630) & (y >= 0) & (y < 630) & (truth > 0)
    expected = np.zeros((2, 2), int)
    np.add.at(
        expected, (truth[inside] - 1, labels[y[inside].astype(int), x[inside].astype(int)] - 1), 1
    )
    np.testing.assert_array_equal(scores.confusion, expected)
    assert len(reads) == 1


def test_a_long_table_is_cut_short_and_says_so(capsys):
    print_table([{"region": str(number)} for number in range(5000)])
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) < 210
    assert "200 of 5,000 rows" in lines[-1]


def test_a_truth_of_many_polygons_is_placed_and_filled_together(monkeypatch):
    labels = np.kron(1 + np.arange(256).reshape(16, 16) % 2, np.ones((4, 4), int)).astype("u1")
    placings = count_calls(monkeypatch, shapes, "footprints")
    fills = count_calls(monkeypatch, shapes, "fill")
    scores = tiledseg.evaluate(labels, document(SQUARES, lambda number: {"class": 1 + number % 2}))
    assert scores.confusion.tolist() == [[2048, 0], [0, 2048]]
    assert len(placings) == len(fills) == 1
