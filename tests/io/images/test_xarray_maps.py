import numpy as np
import pytest
import rasterio
import xarray

import tiledseg
from tests import scenes

SCENE = scenes.halves()


@pytest.mark.parametrize("stored", [False, True])
def test_the_crs_reaches_the_geotiff(stored, tmp_path):
    crs = rasterio.CRS.from_epsg(32633)
    ticks = {"y": 5e6 - 5 - 10 * np.arange(96), "x": 5e5 + 5 + 10 * np.arange(128)}
    image = xarray.DataArray(SCENE.image, ticks, ("y", "x", "band"))
    image.coords["spatial_ref"] = xarray.DataArray(0, attrs={"crs_wkt": crs.to_wkt()})
    image.to_dataset(name="v").to_zarr(tmp_path / "a.zarr")
    result = tiledseg.segment(
        tmp_path / "a.zarr/v" if stored else image, SCENE.scribbles, region=(10, 0, 110, 96)
    )
    assert sum(area.measure for area in result.save(tmp_path / "b.tif")) == 96 * 110 * 100
    assert stored or "spatial_ref" in result.labels.coords
    with rasterio.open(tmp_path / "b.tif") as dataset:
        assert (dataset.crs, dataset.transform[:6]) == (crs, (10, 0, 5e5 + 100, 0, -10, 5e6))


def test_strokes_in_degrees_on_axes_of_latitude_and_longitude():
    ticks = {"lat": 50 - 0.01 * np.arange(96), "lon": 10 + 0.01 * np.arange(128)}
    image = xarray.DataArray(SCENE.image, ticks, ("lat", "lon", "band"))
    lines = [
        scenes.feature("LineString", [[x, 49.9], [x, 49.2]], **{"class": name})
        for x, name in ((10.2, "a"), (11.1, "b"))
    ]
    assert np.mean(tiledseg.segment(image, lines).labels.values == SCENE.truth) > 0.99


def test_a_volume_on_a_map_has_a_band_for_each_plane(tmp_path):
    planes = np.stack([np.roll(SCENE.image[..., 0], 20 * z, 1) for z in range(5)])
    mask = np.pad(SCENE.scribbles[None], [(0, 4), (0, 0), (0, 0)])
    result = tiledseg.segment(scenes.write_geotiff(tmp_path / "a.tif", planes), mask, axes="zyx")
    result.save(tmp_path / "b.tif")
    with rasterio.open(tmp_path / "b.tif") as dataset:
        np.testing.assert_array_equal(dataset.read(), result.labels)
