"""Regions, edits, clean-up and colours, and that every output agrees with the others."""

import csv
import json

import numpy as np
import pytest
import shapely
import tifffile
from PIL import Image
from scipy import ndimage

import tiledseg
from tests import scenes
from tiledseg import InputError


def region(name, *bounds):
    feature = scenes.feature("Polygon", [scenes.rectangle(*bounds)])
    return feature | {"properties": {"objectType": "annotation", "name": name}}


REGIONS = [region("A-1", 20, 30, 300, 330), region("=A2", 200, 230, 350, 380)]
MASKS = np.zeros((2, 1100, 1300), bool)
MASKS[0, 30:330, 20:300] = MASKS[1, 230:380, 200:350] = True


@pytest.fixture(scope="module")
def speckled():
    scene = scenes.tissue((1100, 1300))
    noise = ndimage.gaussian_filter(
        np.random.default_rng(0).normal(0, 500, scene.image.shape), (2, 2, 0)
    )
    return tiledseg.build_index(scene.image + noise, spacing=[0.5]), scene


def table(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_overlapping_regions_each_count_their_pixels(speckled, tmp_path):
    index, scene = speckled
    whole, result = index.segment(scene.scribbles), index.segment(scene.scribbles, regions=REGIONS)
    labels = result.labels.compute()
    np.testing.assert_array_equal(labels, whole.labels * MASKS.any(axis=0))
    result.save(tmp_path / "a.csv", tmp_path / "a.zarr", confidence=tmp_path / "c.tif")
    rows = table(tmp_path / "a.csv")
    assert [row["region"] for row in rows] == ["A-1"] * 3 + ["'=A2"] * 3
    assert [int(row["pixels"]) for row in rows] == [
        np.sum(labels[m] == v) for m in MASKS for v in (1, 2, 3)
    ]
    assert float(rows[0]["area_mm2"]) == pytest.approx(int(rows[0]["pixels"]) / 4e6)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "c.tif") > 0, labels > 0)
    np.testing.assert_array_equal(result.pyramid[2] > 0, labels[::4, ::4] > 0)
    assert MASKS.any(axis=0)[*result.places.T].all()


def test_only_the_regions_are_indexed_and_far_strokes_still_teach(scene, tmp_path):
    scribbles = scene.scribbles * (np.arange(scene.truth.shape[0]) > 400)[:, None]
    partial = tiledseg.build_index(scene.image, tmp_path / "i", regions=REGIONS, tile=1)
    assert partial.tiles_indexed == 2  # One holds the regions, and one is in their halo.
    labels = partial.segment(scribbles, regions=REGIONS).labels.compute()
    assert np.mean((labels == scene.truth)[labels > 0]) > 0.95
    with pytest.raises(InputError, match="only some regions"):
        partial.segment(scribbles)
    whole = tiledseg.build_index(scene.image, tmp_path / "i", tile=1)
    assert whole.tiles_indexed == len(whole._stored.ids.chunked.chunks) - 2
    assert (
        whole._stored.ids.content_hash == tiledseg.build_index(scene.image)._stored.ids.content_hash
    )


@pytest.mark.parametrize("stored", [False, True])
def test_strokes_outside_a_box_still_teach(scene, stored, tmp_path):
    scribbles = scene.scribbles * (np.arange(scene.truth.shape[0]) > 450)[:, None]
    image = scenes.as_zarr(scene.image, tmp_path / "a.zarr") if stored else scene.image
    labels = tiledseg.segment(image, scribbles, region=(100, 50, 500, 400)).labels.compute()
    assert np.mean(labels == scene.truth[50:450, 100:600]) > 0.95


def test_edits_change_their_own_pixels_alone(speckled):
    index, scene = speckled
    edits = [
        scenes.feature("Polygon", [scenes.rectangle(x, 500, x + 60, 530)], n)
        for x, n in ((490, "2"), (700, "Fold*"))
    ]
    expected = index.segment(scene.scribbles, min_area=500).labels.compute()
    expected[500:530, 490:550], expected[500:530, 700:760] = 2, 4
    result = index.segment(scene.scribbles, edits=edits, min_area=500)
    np.testing.assert_array_equal(result.labels, expected)
    np.testing.assert_array_equal(1 + result.probabilities.argmax(axis=0), expected)
    assert result.classes[-1].name == "Fold*"


def test_clean_up_reaches_every_output_alike(speckled, tmp_path):
    index, scene = speckled
    options = {"min_area": {"1": 20, "2": 60}, "fill_holes": 10, "colours": {"2": "#123456"}}
    plain = index.segment(scene.scribbles)
    labels = index.segment(scene.scribbles, tile=1, **options).labels.compute()
    assert 0 < np.mean(labels != plain.labels.compute()) < 0.1
    paths = [tmp_path / name for name in ("a.png", "a.geojson", "a.csv")]
    plain.save(*paths, **options)
    np.testing.assert_array_equal(Image.open(paths[0]), labels)
    assert Image.open(paths[0]).getpalette()[6:9] == [0x12, 0x34, 0x56]
    features = json.loads(paths[1].read_text())["features"]
    for row, least in zip(table(paths[2]), (80, 240, 1), strict=True):
        own = [f for f in features if f["properties"]["class"] == row["name"]]
        parts = ndimage.label(mask := labels == int(row["value"]))[0]
        sizes = np.sort(np.bincount(parts.ravel())[1:])
        assert sizes[0] >= least
        assert (
            np.bincount(ndimage.label(ndimage.binary_fill_holes(mask) & ~mask)[0].ravel()).min()
            >= 40
        )
        np.testing.assert_array_equal(
            sorted(shapely.geometry.shape(f["geometry"]).area for f in own), sizes
        )
        assert sum(f["properties"]["measurements"]["Area µm^2"] for f in own) == float(
            row["area_um2"]
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"regions": [region("far", 5000, 0, 6000, 50)]}, "'far' .* lies off the image"),
        ({"regions": [REGIONS[0], REGIONS[0]]}, "2 regions named 'A-1'"),
        ({"regions": REGIONS, "region_field": "core"}, "no 'core'"),
        ({"regions": [scenes.feature("Point", [5, 5], "a")]}, "no polygon"),
        ({"min_area": {"Tumor": 5}}, "classes are 1, 2, 3"),
        ({"fill_holes": -1}, "0 or more"),
        ({"colours": {"1": "reddish"}}, "no colour"),
        ({"edits": [scenes.feature("Point", [5, 5], "Fold")]}, "ends in \\*"),
    ],
)
def test_bad_options_are_refused_before_any_work(scene, options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        tiledseg.segment(scene.image, scene.scribbles, index=tmp_path / "i", **options)
    assert not list(tmp_path.iterdir())
