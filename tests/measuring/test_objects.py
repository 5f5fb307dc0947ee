import csv

import numpy as np
import pyarrow.parquet
import pytest
import tifffile
from scipy import ndimage
from skimage import measure

import tiledseg
from tests import scenes
from tiledseg.measuring import numbering

pytestmark = pytest.mark.usefixtures("small_tiles")


def blobs(shape):
    field = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=shape), 3)
    truth = (1 + np.digitize(field / field.std(), [-0.3, 0.9])).astype("u1")
    scribbles = truth * (np.random.default_rng(1).random(shape) < 0.001)
    return (50 * truth + 10 * field / field.std()).astype("f4"), scribbles


@pytest.mark.parametrize("shape", [(1100, 1200), (110, 120, 130)])
def test_objects_across_tiles_are_those_of_the_whole(shape, tmp_path):
    image, scribbles = blobs(shape)
    image[..., 40:50, 60:70] = np.nan
    result = tiledseg.segment(image, scribbles, axes="zyx"[-len(shape) :], spacing=[2] * len(shape))
    labels, found = result.labels.compute(), result.instances()
    assert len(numbering.tiles_of(found._objects.files.ids)) >= 8
    expected = measure.label(labels, connectivity=1)
    np.testing.assert_array_equal(found.ids, expected)
    known = measure.regionprops_table(
        expected, np.nan_to_num(image), ("area", "centroid", "bbox", "intensity_mean")
    )
    np.testing.assert_array_equal(found["id"], np.arange(1, expected.max() + 1))
    np.testing.assert_array_equal(found["pixels"], known["area"])
    np.testing.assert_array_equal(found[result.grid.measure_name], known["area"] * 2 ** len(shape))
    np.testing.assert_allclose(found["mean_0"], known["intensity_mean"], 1e-5)
    for axis, letter in enumerate("zyx"[-len(shape) :]):
        np.testing.assert_allclose(found[letter], known[f"centroid-{axis}"])
        np.testing.assert_array_equal(found[f"{letter}_min"], known[f"bbox-{axis}"])
        np.testing.assert_array_equal(
            found[f"{letter}_max"] + 1, known[f"bbox-{axis + len(shape)}"]
        )
    at_edge = expected[ndimage.maximum_filter(labels == 0, 3, mode="constant", cval=True)]
    np.testing.assert_array_equal(found["touches_edge"], np.isin(found["id"], at_edge))

    paths = [tmp_path / f"objects.{suffix}" for suffix in ("csv", "parquet", "tif")]
    areas = result.save(tmp_path / "areas.csv", instances=paths)
    assert [area.count for area in areas] == [ndimage.label(labels == v)[1] for v in (1, 2, 3)]
    assert [row["name"] for row in csv.DictReader(paths[0].read_text().splitlines())] == list(
        found["name"]
    )
    np.testing.assert_equal(
        pyarrow.parquet.read_table(paths[1]).to_pydict(),
        {k: v.tolist() for k, v in found.table.items()},
    )
    np.testing.assert_array_equal(tifffile.imread(paths[2]), expected)


def test_touching_discs_are_parted_across_tiles_and_counted_by_region(tmp_path):
    y, x = np.indices((600, 1100))
    truth = (
        (np.hypot((y + 8) % 40 - 20, x % 23 - 11) < 13)
        & (abs(x - 551.5) < 529)
        & (abs(y - 292) < 260)
    )
    strokes = [
        scenes.feature("MultiPoint", points.tolist(), name)
        for name, mask in (("Cell, round", truth), ("Background*", ~truth))
        for points in [np.random.default_rng(0).permutation(np.argwhere(mask))[:300, ::-1]]
    ]
    regions = [
        scenes.feature("Polygon", [scenes.rectangle(0, top, 1100, 600)], f"from {top}")
        for top in (0, 312)
    ]
    result = tiledseg.segment(truth * 100.0, strokes, spacing=[1], regions=regions)
    assert len(result.instances()) == 13
    areas = result.save(tmp_path / "a.csv", instances=tmp_path / "b.csv", split="Cell, round")
    assert [area.count for area in areas] == [None, 13 * 46, None, 6 * 46]
    rows = list(csv.DictReader((tmp_path / "b.csv").read_text().splitlines()))
    assert (rows[0]["region"], rows[-1]["region"], rows[0]["name"]) == (
        "from 0",
        "from 0; from 312",
        "Cell, round",
    )
    summary = list(csv.DictReader((tmp_path / "a.csv").read_text().splitlines()))[1]
    assert float(summary["count_per_mm2"]) == pytest.approx(13 * 46 / (truth.size * 1e-6))
