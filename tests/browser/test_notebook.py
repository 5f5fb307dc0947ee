"""What `tiledseg.view` takes from Python, and what it gives back."""

import contextlib
import gc
from pathlib import Path

import geopandas
import numpy as np
import pytest
import shapely
import xarray

import tiledseg
from tests.test_notebooks import MARKS, TRUTH, on_a_map
from tiledseg.box import Box


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_an_xarray_and_a_geodataframe_give_what_segment_does():
    lines = [shapely.LineString([(x, 4_000_050), (x, 4_000_550)]) for x in (500_105, 500_705)]
    strokes = geopandas.GeoDataFrame({"class": ["Wood", "Crop"]}, geometry=lines, crs=32633)
    with contextlib.closing(tiledseg.view(on_a_map(), strokes)) as viewer:
        result = viewer.result
    del viewer
    gc.collect()
    xarray.testing.assert_identical(
        result.labels.rename("labels"),
        tiledseg.segment(on_a_map(), strokes).labels.rename("labels"),
    )


@pytest.mark.parametrize("axes", ["yx", "zyx"])
def test_a_mask_starts_a_new_file_with_the_same_pixels(axes):
    mask = 7 * MARKS
    mask[5:15, 5:15] = 7
    mask[8:11, 8:11] = 0
    mask[np.arange(40, 50), np.arange(60, 70)] = 14
    pixels = TRUTH
    if axes == "zyx":
        pixels = np.array([TRUTH] * 3)
        mask = np.array([0 * mask, mask, mask[::-1]])
    image = tiledseg.open_image(pixels, axes=axes)
    for _ in range(2):
        with contextlib.closing(tiledseg.view(pixels, mask, axes=axes)) as viewer:
            strokes = tiledseg.read_strokes(viewer.strokes, image)
    drawn = strokes.read(Box.of_shape(image.grid.shape))
    values = np.array([0, *(entry.value for entry in strokes.classes)])
    np.testing.assert_array_equal(values[drawn].reshape(mask.shape), mask)
    assert len(list(Path().glob("*.strokes.geojson"))) == 2
