"""A mask's axes, coordinates and scale."""

import itertools

import nibabel
import numpy as np
import pytest
import tifffile
import xarray
from PIL import Image
from scipy.spatial.transform import Rotation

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


VOXELS = np.random.default_rng(0).integers(0, 3, (12, 12, 12), np.uint8)  # A cube hides any turn.


def tilted(seed):
    rng = np.random.default_rng(seed)
    turn = Rotation.from_rotvec(rng.normal(size=3) * seed / 4).as_matrix()
    return nibabel.affines.from_matvec(turn * (-0.5, 0.7, 2), rng.uniform(-90, 90, 3))


def nifti(path, affine, values=VOXELS, qform=None):
    image = nibabel.Nifti1Image(values.T, affine)
    if qform is not None:
        image.set_qform(qform, "scanner")
    nibabel.save(image, path)
    return path


@pytest.mark.parametrize("seed", range(4))
def test_a_nifti_mask_in_any_of_its_48_orientations(seed, tmp_path):
    scan = nifti(tmp_path / "scan.nii", tilted(seed))
    for order in itertools.permutations(range(3)):
        for signs in itertools.product((1, -1), repeat=3):
            nibabel.save(nibabel.load(scan).as_reoriented(np.c_[order, signs]), tmp_path / "a.nii")
            np.testing.assert_array_equal(placed(tmp_path / "a.nii", scan), VOXELS)


def test_a_nifti_mask_elsewhere_or_with_no_position(tmp_path):
    scan, mask = nifti(tmp_path / "scan.nii", tilted(1)), tmp_path / "a.nii"
    for affine in (None, np.eye(4)):
        np.testing.assert_array_equal(placed(nifti(mask, affine), scan), VOXELS)
    moved = tilted(1) @ nibabel.affines.from_matvec(np.eye(3), (2, 3, 0))
    part = placed(nifti(mask, moved, VOXELS[:, 3:9, 2:10]), scan, region=(2, 3, 8, 6))
    np.testing.assert_array_equal(part, VOXELS[:, 3:9, 2:10])
    for affine, cause in ((moved, "elsewhere"), (tilted(2), "at an angle")):
        with pytest.raises(InputError, match=cause):
            placed(nifti(mask, affine), scan)


def test_a_scan_whose_two_forms_differ(tmp_path):
    mirrored = tilted(1) @ nibabel.affines.from_matvec(np.diag([-1, 1, 1]), (11, 0, 0))
    mask = tmp_path / "a.nii"
    scan = nifti(tmp_path / "registered.nii", tilted(2), qform=tilted(1))
    for form in (tilted(1), tilted(2)):
        np.testing.assert_array_equal(placed(nifti(mask, form), scan), VOXELS)
    scan = nifti(tmp_path / "mirrored.nii", mirrored, qform=tilted(1))
    np.testing.assert_array_equal(placed(scan, scan), VOXELS)
    with pytest.raises(InputError, match="qforms"):
        placed(nifti(mask, tilted(1)), scan)


def test_a_turned_map_is_compared_too(tmp_path):
    turned = scenes.write_geotiff(tmp_path / "a.tif", DRAWN[None], transform=(2, 1, 29, 1, -2, 501))
    other = scenes.write_geotiff(
        tmp_path / "b.tif", DRAWN[None], transform=(2, -1, 29, -1, -2, 501)
    )
    for mask in (turned, DRAWN):
        np.testing.assert_array_equal(placed(mask, turned), DRAWN)
    for mask, image in ((other, turned), (MASK, turned), (turned, IMAGE)):
        with pytest.raises(InputError, match="elsewhere"):
            placed(mask, image)
