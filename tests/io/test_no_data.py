"""Which pixels have no data, and which channels are data whatever their tags say."""

import zlib

import dask.array as da
import numpy as np
import pytest
import rasterio
import rasterio.shutil
import tifffile
import xarray
from PIL import Image
from scipy import ndimage

import tiledseg
from tests import scenes
from tiledseg import open_image

SCENE = scenes.halves((128, 192))
PLANES = np.moveaxis(SCENE.image, -1, 0)
GAP = np.zeros(SCENE.truth.shape, bool)
GAP[64:, 64:128] = True


def missing(image, **options):
    valid = scenes.pixels_of(open_image(image, **options)).valid
    return np.zeros_like(GAP) if valid is None else ~valid[0]


@pytest.mark.parametrize(
    ("dtype", "tag"), [("i2", -32768), ("u2", 65535), ("u2", 0), ("f4", -3.4028235e38), ("f8", -1)]
)
def test_the_tag_in_one_band_is_enough(dtype, tag, tmp_path):
    bands = PLANES.astype(dtype)
    bands[1, GAP] = tag
    path = scenes.write_geotiff(tmp_path / "a.tif", bands, nodata=bands[1, GAP][0].item())
    np.testing.assert_array_equal(missing(path), GAP)
    assert not missing(path, channels=[0, 2]).any()


@pytest.mark.parametrize(
    ("dtype", "fill"),
    [
        ("i2", -9999),
        (">i2", -32768),
        ("i4", -(2**31)),
        ("f2", -999),
        ("f4", -99999),
        ("f4", -999.9),
        ("f4", 1e20),
        ("f4", 9.96921e36),
        ("f4", -3.4e38),
        ("f8", np.float32(-999.9)),
        ("f8", np.finfo("f8").min),
    ],
)
def test_a_usual_fill_needs_no_tag(dtype, fill):
    bands = PLANES.astype(dtype)
    bands[1, GAP] = fill
    np.testing.assert_array_equal(missing(bands, axes="cyx"), GAP)
    assert not missing(bands, axes="cyx", channels=[0, 2]).any()
    assert not missing(bands, axes="cyx", nodata="none").any()


def test_an_undeclared_fill_gives_the_labels_of_a_declared_one():
    image = SCENE.image.astype("f4")
    image[GAP] = -99999
    labels = tiledseg.segment(image, SCENE.scribbles).labels.compute()
    declared = tiledseg.segment(image, SCENE.scribbles, nodata=-99999).labels.compute()
    np.testing.assert_array_equal(labels, declared)
    np.testing.assert_array_equal(labels == 0, GAP)


@pytest.mark.parametrize(
    ("value", "low", "high"),
    [(-999, -1024, 3000), (-9999, -9900, 0), (-32768, -32700, -20000), (32767, 0, 900)],
    ids=["air in CT", "the sea's depth", "a signed camera's black", "saturation"],
)
def test_a_real_value_that_looks_like_a_fill_is_data(value, low, high):
    image = np.random.default_rng(0).integers(low, high, GAP.shape, "i2")
    image[GAP] = value
    assert not missing(image).any()


def test_a_fill_that_the_sample_misses_is_found():
    image = np.random.default_rng(0).integers(0, 900, (100, 3000), "i2")
    image[:, 400:410] = -9999
    np.testing.assert_array_equal(missing(image), image < 0)


def test_a_tag_that_real_pixels_take_must_be_in_all_bands(tmp_path):
    bands = np.random.default_rng(0).poisson([[[1]], [[40]], [[90]]], (3, *GAP.shape)).astype("u2")
    bands[:, GAP] = 0
    np.testing.assert_array_equal(
        missing(scenes.write_geotiff(tmp_path / "a.tif", bands, nodata=0)), GAP
    )


@pytest.mark.parametrize("lazy", [False, True])
def test_a_masked_array_keeps_its_mask_in_the_index(lazy, tmp_path):
    image = np.ma.MaskedArray(SCENE.image, GAP[..., None] & (np.arange(3) == 2))
    image = da.from_array(image, 50, asarray=False) if lazy else image
    tiledseg.build_index(image, tmp_path / "index")
    labels = tiledseg.open_index(tmp_path / "index").segment(SCENE.scribbles).labels
    np.testing.assert_array_equal(labels, SCENE.truth * ~GAP)
    assert tiledseg.build_index(image, tmp_path / "index").tiles_indexed == 0
    with pytest.raises(tiledseg.StaleIndexError):
        tiledseg.build_index(SCENE.image, tmp_path / "index")


def test_tiles_that_were_never_written(tmp_path):
    corners = [(y, x) for y in (0, 64) for x in (0, 64, 128)]
    tiles = (SCENE.image[y : y + 64, x : x + 64].tobytes() * (not GAP[y, x]) for y, x in corners)
    layout = {"shape": SCENE.image.shape, "dtype": "u1", "tile": (64, 64), "compression": "zlib"}
    tifffile.imwrite(tmp_path / "slide.tif", (t and zlib.compress(t) for t in tiles), **layout)
    blocks = {"tiled": True, "blockxsize": 64, "blockysize": 64, "sparse_ok": True}
    scenes.write_geotiff(tmp_path / "sparse.tif", PLANES * ~GAP, **blocks)
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(missing(path), GAP)
        assert not missing(path, nodata="none").any()


def test_other_ways_to_name_the_value(tmp_path):
    grey = np.where(GAP, 7, SCENE.image[..., 0]).astype("u1")
    Image.fromarray(grey).save(tmp_path / "a.png", transparency=7)
    tifffile.imwrite(tmp_path / "a.tif", grey)
    (tmp_path / "a.tif.aux.xml").write_text(
        '<PAMDataset><PAMRasterBand band="1">'
        "<NoDataValue>7</NoDataValue></PAMRasterBand></PAMDataset>"
    )
    dataset = xarray.Dataset({"band": (("y", "x"), grey.astype("f4"))})
    for version in (2, 3):
        encoding = {"band": {"_FillValue": 7.0}}
        dataset.to_zarr(tmp_path / str(version), zarr_format=version, encoding=encoding)
    for name in ("a.png", "a.tif", "2/band", "3/band"):
        np.testing.assert_array_equal(missing(tmp_path / name), GAP)
    for values, expected in (((7,), GAP), ((None,), False)):
        legacy = xarray.DataArray(grey, dims=("y", "x"), attrs={"nodatavals": values})
        np.testing.assert_array_equal(missing(legacy), expected)


@pytest.mark.parametrize("fourth", ["noisy", "two values", "empty"])
def test_a_fourth_channel_that_is_not_alpha(fourth, tmp_path):
    noise = np.random.default_rng(0).integers(0, 30, GAP.shape)
    band = {"noisy": (150 + noise) * GAP, "two values": 90 * GAP, "empty": 0 * GAP}[fourth]
    bands = np.r_[PLANES, [band]].astype("u1")
    tifffile.imwrite(tmp_path / "a.tif", bands, photometric="rgb", planarconfig="separate")
    with rasterio.open(scenes.write_geotiff(tmp_path / "b.tif", bands)) as dataset:
        assert dataset.colorinterp[3].name == "alpha"
    for image in (*tmp_path.iterdir(), np.dstack(bands)):
        assert open_image(image).channels == (0, 1, 2, 3)
        assert not missing(image).any()


def test_feathered_alpha_is_still_alpha():
    alpha = np.clip(np.arange(192) * 16 - 160, 0, 255) * np.ones((128, 1), int)
    image = np.dstack([SCENE.image, alpha.astype("u1")])
    assert open_image(image).channels == (0, 1, 2)
    np.testing.assert_array_equal(missing(image), alpha == 0)


def test_sentinels_that_are_rounded_or_lie_near_real_values(tmp_path):
    least = np.where(GAP, np.finfo("f4").min, PLANES[:1].astype("f4"))
    np.testing.assert_array_equal(missing(least[0], nodata=-3.40282e38), GAP)
    wide = PLANES * np.float32(3000)
    wide[1, GAP] = -9999
    np.testing.assert_array_equal(missing(wide, axes="cyx", nodata=-9999), GAP)


def test_feathered_alpha_and_a_mask_file(tmp_path):
    alpha = np.minimum(ndimage.distance_transform_edt(~GAP) * 8, 255).astype("u1")
    Image.fromarray(np.dstack([SCENE.image, alpha])).save(tmp_path / "a.png")
    scenes.write_geotiff(tmp_path / "b.tif", PLANES)
    with rasterio.open(tmp_path / "b.tif", "r+") as dataset:
        dataset.write_mask(~GAP)
    rasterio.shutil.copy(tmp_path / "b.tif", tmp_path / "c.png", driver="PNG")
    for name in ("a.png", "c.png"):
        np.testing.assert_array_equal(missing(tmp_path / name), GAP)


def test_zero_as_the_fill_value_of_xarray_s_zarr_2(tmp_path):
    data = xarray.DataArray(np.where(GAP, np.nan, PLANES[0]), dims=("y", "x")).to_dataset(name="v")
    data.to_zarr(tmp_path, zarr_format=2, encoding={"v": {"dtype": "u2", "_FillValue": 0}})
    np.testing.assert_array_equal(missing(tmp_path / "v"), GAP)


def test_a_cog_that_kept_the_description_of_its_source(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", PLANES[0], imagej=True)
    rasterio.shutil.copy(tmp_path / "a.tif", tmp_path / "b.tif", driver="COG", blocksize=64)
    np.testing.assert_array_equal(
        scenes.pixels_of(open_image(tmp_path / "b.tif")).pixels[0], PLANES[:1]
    )


@pytest.mark.parametrize("solver", ["guided", "published"])
def test_a_class_drawn_only_where_there_is_no_data_wins_nowhere(solver):
    scene, notes = scenes.halves(), []
    image, scribbles = scene.image.astype("f4"), scene.scribbles + (scene.scribbles > 0)
    image[:4], scribbles[1, 5:20] = np.nan, 1
    result = tiledseg.segment(image, scribbles, solver=solver, progress=notes.append)
    np.testing.assert_array_equal(result.labels[4:], scene.truth[4:] + 1)
    assert "No pixel will get the class 1" in str(notes)
