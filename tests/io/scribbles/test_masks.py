"""A mask's axes, coordinates and scale."""

import numpy as np
import pytest
import tifffile
import xarray
from PIL import Image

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
    with pytest.raises(InputError, match="coordinates put it elsewhere"):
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


def test_a_crop_from_the_origin_is_not_stretched():
    image = IMAGE.assign_coords(y=np.arange(48) / 2, x=np.arange(48) / 2)
    with pytest.raises(InputError, match="elsewhere"):
        placed(image.copy(data=DRAWN)[:24, :24], image)


def test_coordinates_are_compared_with_a_map_position(tmp_path):
    path = scenes.write_geotiff(tmp_path / "a.tif", DRAWN[None], transform=(2, 0, 29, 0, -2, 501))
    np.testing.assert_array_equal(placed(MASK.sortby("y"), path), DRAWN)
    np.testing.assert_array_equal(placed(path, IMAGE.sortby("y")), DRAWN[::-1])
    np.testing.assert_array_equal(placed(MASK.sortby("y"), spacing=[3]), DRAWN)
    with pytest.raises(InputError, match="elsewhere"):
        placed(MASK.assign_coords(y=TICKS["y"] + 900), path)


def test_a_region_s_mask_at_full_size_on_a_coarser_grid():
    options = {"region": (0, 0, 32, 32), "spacing": [1], "mpp": 4}
    image = np.zeros_like(DRAWN)
    expected = placed(DRAWN, image, **options)
    np.testing.assert_array_equal(placed(DRAWN[:32, :32], image, **options), expected)


def test_colours_give_the_same_classes_however_they_are_stored(tmp_path):
    colours = np.uint8([(0, 0, 0), (0, 0, 255), (0, 255, 0)])[DRAWN]
    Image.fromarray(colours).quantize().save(tmp_path / "palette.png")
    white = np.moveaxis(np.where(DRAWN[..., None], colours, np.uint8(255)), 2, 0)
    scenes.write_geotiff(tmp_path / "white.tif", white, nodata=255)
    for mask in (np.moveaxis(colours, 2, 0), tmp_path / "palette.png", tmp_path / "white.tif"):
        np.testing.assert_array_equal(placed(mask, np.zeros((3, 48, 48)), axes="cyx"), DRAWN)
