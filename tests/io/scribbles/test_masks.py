"""A mask's axes, coordinates and scale."""

import numpy as np
import pytest
import tifffile
import xarray

from tests import scenes
from tiledseg import InputError, open_image, read_strokes

DRAWN = np.zeros((48, 48), np.uint8)
DRAWN[4:8, 4:40], DRAWN[20:44, 8:12] = 1, 2
TICKS = {"y": 500 - 2.0 * np.arange(48), "x": 30 + 2.0 * np.arange(48)}
IMAGE = xarray.DataArray(np.zeros((48, 48)), TICKS, ("y", "x"))
MASK = IMAGE.copy(data=DRAWN)


def placed(mask, image=IMAGE, **options):
    return scenes.raster_of(read_strokes(mask, open_image(image, **options)))


def test_names_and_coordinates_count(tmp_path):
    turned = MASK.sortby("y").sortby("x", ascending=False).T
    turned.to_dataset(name="mask").to_zarr(tmp_path)
    for mask in (turned, turned.chunk(20), tmp_path / "mask"):
        np.testing.assert_array_equal(placed(mask), DRAWN)
    np.testing.assert_array_equal(placed(turned, region=(2, 4, 20, 30)), DRAWN[4:34, 2:22])


@pytest.mark.parametrize(
    "mask", [MASK.assign_coords(x=TICKS["x"] + 4), MASK.roll(x=5, roll_coords=True)]
)
def test_a_mask_that_lies_elsewhere_is_refused(mask):
    with pytest.raises(InputError, match="x coordinates"):
        placed(mask)


@pytest.mark.parametrize("channels", [2, 3, 4, 6])
def test_naparis_plane_for_each_channel(channels, tmp_path):
    planes = np.zeros((channels, 48, 48), np.uint8)
    planes[0], planes[-1] = DRAWN * (DRAWN == 1), DRAWN
    tifffile.imwrite(
        tmp_path / "a.tif",
        planes,
        photometric="rgb" if channels in (3, 4) else None,
        planarconfig="separate",
    )
    for mask in (planes, tmp_path / "a.tif"):
        np.testing.assert_array_equal(placed(mask, planes, axes="cyx"), DRAWN)
    planes[0, 20, 8] = 1
    with pytest.raises(InputError, match="different classes"):
        placed(planes, planes, axes="cyx")


def test_planes_of_bright_colours_are_still_colours(tmp_path):
    colours = np.moveaxis(np.uint8([(0, 0, 0), (0, 255, 0), (255, 0, 0)])[DRAWN], -1, 0)
    tifffile.imwrite(tmp_path / "a.tif", colours, photometric="rgb", planarconfig="separate")
    np.testing.assert_array_equal(placed(tmp_path / "a.tif", colours, axes="cyx"), DRAWN)


def test_a_mask_with_all_axes_of_a_movie():
    movie = np.zeros((3, 5, 2, 48, 48), np.int32)
    movie[1, 4, 1] = DRAWN
    np.testing.assert_array_equal(placed(movie, movie, axes="tzcyx", time=1), movie[1, :, 1])


def test_a_mask_at_any_one_scale():
    np.testing.assert_array_equal(placed(DRAWN[::4, ::4]), DRAWN)
    np.testing.assert_array_equal(placed(DRAWN.repeat(3, 0).repeat(3, 1)), DRAWN)
    with pytest.raises(InputError, match=r"\(12, 24\), but the image has \(48, 48\)"):
        placed(DRAWN[::4, ::2])


def test_masked_pixels_are_not_scribbled():
    np.testing.assert_array_equal(placed(np.ma.masked_equal(np.where(DRAWN, DRAWN, 9), 9)), DRAWN)
