import struct
import sys
import zlib

import imagecodecs
import numcodecs
import numpy as np
import pytest
import rasterio
import tifffile
import xarray
import zarr
from PIL import Image
from zarr import codecs

import tiledseg
from tests import scenes
from tiledseg import InputError, open_image
from tiledseg.box import Box
from tiledseg.io.images.slide import open_slide
from tiledseg.io.images.zarr_chunks import direct

SCENE = scenes.halves((150, 203))
PLANES = np.moveaxis(SCENE.image, -1, 0)
WINDOW = Box((0, 17, 61), (1, 149, 203))


def ome_zarr(path, levels, axes, version="0.4", scale=None, **options):
    kinds = {"c": {"type": "channel"}, "t": {"type": "time"}}
    space = {"type": "space", "unit": "nanometer"}
    datasets = [
        {
            "path": str(n),
            "coordinateTransformations": [{"type": "scale", "scale": scale or [1] * len(axes)}],
        }
        for n in range(len(levels))
    ]
    described = {
        "multiscales": [
            {"axes": [{"name": a, **kinds.get(a, space)} for a in axes], "datasets": datasets}
        ]
    }
    attributes = described if version == "0.4" else {"ome": described}
    group = zarr.create_group(path, zarr_format=2 if version == "0.4" else 3, attributes=attributes)
    for number, level in enumerate(levels):
        group.create_array(str(number), data=level, **options)


def bioformats2raw(path):
    zarr.create_group(path, zarr_format=2, attributes={"bioformats2raw.layout": 3})
    ome_zarr(path / "0", [PLANES[None, :, None]], "tczyx")


def save_npy(path, array):
    with open(path, "wb") as file:
        np.save(file, array)


WRITERS = {
    "tiled": lambda p: tifffile.imwrite(p, SCENE.image, tile=(32, 48), compression="lzw"),
    "strips": lambda p: tifffile.imwrite(
        p, SCENE.image, rowsperstrip=7, compression="zlib", predictor=True
    ),
    "plain big-endian": lambda p: tifffile.imwrite(p, SCENE.image.astype(">u2"), photometric="rgb"),
    "packed big-endian": lambda p: tifffile.imwrite(
        p, SCENE.image.astype(">f4"), photometric="rgb", compression="zlib"
    ),
    "planar": lambda p: tifffile.imwrite(p, PLANES, photometric="rgb", tile=(32, 32), bigtiff=True),
    "ome": lambda p: tifffile.imwrite(
        p, PLANES, ome=True, photometric="minisblack", metadata={"axes": "CYX"}, compression="zlib"
    ),
    "imagej": lambda p: tifffile.imwrite(p, PLANES, imagej=True, metadata={"axes": "CYX"}),
    "geotiff": lambda p: scenes.write_geotiff(p, PLANES.astype(np.int16)),
    "png": lambda p: Image.fromarray(SCENE.image).save(p, "PNG"),
    "16-bit png": lambda p: p.write_bytes(imagecodecs.png_encode(SCENE.image.astype(np.uint16))),
    "npy": lambda p: save_npy(p, np.asfortranarray(SCENE.image.astype(">i8"))),
    "half floats": lambda p: save_npy(p, SCENE.image.astype(np.float16)),
    "zarr": lambda p: scenes.as_zarr(SCENE.image, p, 37),
    "named zarr": lambda p: scenes.as_zarr(
        PLANES.swapaxes(1, 2), p, dimension_names=["band", "x", "y"]
    ),
    "ome-zarr 0.4": lambda p: ome_zarr(p, [PLANES], "cyx"),
    "sharded 0.5": lambda p: ome_zarr(
        p, [PLANES], "cyx", "0.5", chunks=(1, 16, 16), shards=(3, 64, 64)
    ),
    "bioformats2raw": bioformats2raw,
}


@pytest.mark.parametrize("kind", WRITERS)
def test_any_format_gives_the_same_window(kind, tmp_path):
    WRITERS[kind](tmp_path / "image")
    block = open_image(tmp_path / "image").read(WINDOW)
    assert block.pixels.dtype.isnative
    assert block.valid is None
    np.testing.assert_array_equal(block.pixels, PLANES[:, None][:, *WINDOW.slices])


@pytest.mark.parametrize("channels", [0, slice(None)], ids=["grey", "colour"])
def test_the_stored_type_changes_no_label(scene, channels):
    picture, mask = scene.image[:400, :400, channels], scene.scribbles[:400, :400]
    expected = tiledseg.segment(picture, mask).labels.compute()
    for stored in (
        picture.astype(np.uint16) * 16,
        picture.astype(">u2") * 257,
        picture / np.float32(255),
    ):
        np.testing.assert_array_equal(tiledseg.segment(stored, mask).labels, expected)


@pytest.mark.parametrize("space", ["rgb", "ycbcr"])
def test_aperio_jpeg_2000(space, tmp_path):
    picture = SCENE.image[:128, :128]
    stored = np.asarray(Image.fromarray(picture).convert("YCbCr")) if space == "ycbcr" else picture
    tifffile.imwrite(
        tmp_path / "slide.svs",
        iter([imagecodecs.jpeg2k_encode(stored, codecformat="j2k", reversible=True, mct=False)]),
        shape=picture.shape,
        dtype=np.uint8,
        tile=(128, 128),
        photometric="rgb",
        compression=33003 if space == "ycbcr" else 33005,
        description="Aperio Image Library v12\r\n128x128 J2K|AppMag = 40|MPP = 0.2527",
        metadata=None,
    )
    image, theirs = open_image(tmp_path / "slide.svs"), open_slide(str(tmp_path / "slide.svs"))
    assert image.grid.spacing[1:] == (0.2527, 0.2527) == tuple(theirs.spacing.values())
    for found in (np.dstack(scenes.pixels_of(image).pixels[:, 0]), theirs.levels[0][:, :, :3]):
        assert np.abs(found - picture.astype(int)).max() <= 3


def test_a_slide_through_openslide(tmp_path):
    tifffile.imwrite(tmp_path / "slide.scn", SCENE.image, tile=(64, 64), compression="zlib")
    block = open_image(tmp_path / "slide.scn").read(WINDOW)
    np.testing.assert_array_equal(block.pixels, PLANES[:, None][:, *WINDOW.slices])


@pytest.mark.parametrize(
    ("module", "name", "extra"),
    [("openslide", "a.mrxs", "slide"), ("rasterio", "a.tif", "geo"), ("s3fs", None, "s3")],
)
def test_a_missing_extra_is_named(module, name, extra, tmp_path, monkeypatch):
    path = scenes.write_geotiff(tmp_path / name, PLANES) if name else "s3://bucket/a.zarr"
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=rf'pip install ".\[{extra}\]"'):
        open_image(path)


def test_a_photograph_is_turned_as_viewers_show_it(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(SCENE.image).save(tmp_path / "a.jpg", exif=exif, quality=95)
    found = np.dstack(scenes.pixels_of(open_image(tmp_path / "a.jpg")).pixels[:, 0])
    assert np.abs(found - np.rot90(SCENE.image, -1).astype(int)).mean() < 6


def test_a_huge_png_is_refused_from_its_header(tmp_path):
    content = bytearray(imagecodecs.png_encode(np.zeros((4, 4), np.uint8)))
    content[16:24] = struct.pack(">II", 60_000, 60_000)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(InputError, match="at most 250,000,000"):
        open_image(tmp_path / "a.png")


def test_axes_are_never_guessed(tmp_path):
    stack = np.zeros((13, 20, 30), np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", stack)
    for image in (stack, tmp_path / "a.tif"):
        with pytest.raises(InputError, match="axes="):
            open_image(image)
        assert open_image(image, axes="zyx").grid.shape == (13, 20, 30)
        assert open_image(image, axes="cyx", channels=[12, 0]).channels == (12, 0)


def test_series_time_and_channels(tmp_path):
    movie = np.random.default_rng(0).integers(0, 999, (3, 4, 5, 20, 30), np.uint16)
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as writer:
        for series in (movie, movie + 1):
            writer.write(series, metadata={"axes": "TZCYX"}, compression="zlib")
    for options, wanted in (
        ({}, "series="),
        ({"series": 1}, "time="),
        ({"series": 2}, "series="),
    ):
        with pytest.raises(InputError, match=wanted):
            open_image(tmp_path / "a.ome.tif", **options)
    image = open_image(tmp_path / "a.ome.tif", series=1, time=2, channels=[4, 1])
    np.testing.assert_array_equal(
        scenes.pixels_of(image).pixels, movie[2].swapaxes(0, 1)[[4, 1]] + 1
    )


def test_calibration(tmp_path):
    tifffile.imwrite(
        tmp_path / "print.tif", SCENE.image, resolution=(72, 72), resolutionunit="inch"
    )
    with pytest.raises(InputError, match="no pixel size"):
        open_image(tmp_path / "print.tif", mpp=1)
    assert open_image(tmp_path / "print.tif", spacing=[0.5], mpp=1).grid.spatial_shape == (75, 102)
    ome_zarr(tmp_path / "a.zarr", [PLANES], "zyx", scale=[50, 4, 4])
    assert open_image(tmp_path / "a.zarr").grid.spacing == pytest.approx((0.05, 0.004, 0.004))


def test_resampled_windows_are_parts_of_one_image():
    image = open_image(SCENE.image, spacing=[0.37], mpp=1)
    box, whole = Box((0, 11, 23), (1, 50, 75)), scenes.pixels_of(image).pixels
    np.testing.assert_array_equal(image.read(box).pixels, whole[:, *box.slices])
    assert whole.mean(axis=(1, 2, 3)) == pytest.approx(PLANES.mean(axis=(1, 2)), rel=0.01)


@pytest.mark.parametrize("kind", ["tag", "nan", "alpha", "mask", "option"])
def test_no_data_is_0_and_in_no_area(kind, tmp_path):
    gap, bands, path, options = np.zeros((150, 203), bool), PLANES.copy(), tmp_path / "a.tif", {}
    gap[40:90, 70:150], bands[0, 0, 0] = True, 0  # One band at the tag's value is still data.
    if kind == "alpha":
        Image.fromarray(np.dstack([SCENE.image, np.uint8(255) * ~gap])).save(path, "PNG")
    elif kind == "nan":
        scenes.write_geotiff(
            path, np.where(gap & (np.arange(3) == 1)[:, None, None], np.nan, bands)
        )
    else:
        scenes.write_geotiff(path, bands * ~gap, nodata=0 if kind == "tag" else None)
        options = {"nodata": 0} if kind == "option" else {}
    if kind == "mask":
        with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True), rasterio.open(path, "r+") as dataset:
            dataset.write_mask(~gap)
    result = tiledseg.segment(path, SCENE.scribbles, **options)
    np.testing.assert_array_equal(result.labels, SCENE.truth * ~gap)
    assert sum(area.pixels for area in result.save(tmp_path / "a.csv")) == (~gap).sum()
    assert (scenes.pixels_of(open_image(path, nodata="none")).valid is None) == (kind != "nan")


def test_xarray_keeps_its_coordinates():
    coordinates = {"y": 900 - 2.0 * np.arange(150), "x": 2.0 * np.arange(203), "band": [4, 3, 2]}
    array = xarray.DataArray(PLANES, coordinates, ("band", "y", "x")).chunk({"y": 64})
    mask = xarray.DataArray(SCENE.scribbles, dims=("y", "x"))
    labels = tiledseg.segment(array, mask).labels
    xarray.testing.assert_equal(labels, array.isel(band=0, drop=True).copy(data=SCENE.truth))
    part = tiledseg.segment(array, mask, region=(10, 20, 180, 50)).labels
    xarray.testing.assert_equal(part, labels[20:70, 10:190])


@pytest.mark.parametrize("mode", ["classes", "objects"])
def test_a_volume_from_strokes_on_one_plane(mode):
    z, y, x = np.ogrid[:24, :90, :100]
    ball = (3 * (z - 12)) ** 2 + (y - 45) ** 2 + (x - 50) ** 2 < 28**2
    volume = 100 * ball + np.random.default_rng(0).normal(0, 12, ball.shape)
    strokes = scenes.collection(
        scenes.feature("LineString", [[30, 45], [70, 45]], "ball", {"z": 12}),
        scenes.feature("LineString", [[5, 5], [95, 5], [95, 85]], "ground", {"z": 12}),
    )
    result = tiledseg.segment(volume, strokes, axes="zyx", spacing=(3, 1, 1), mode=mode)
    found = result.labels.compute() == 1
    assert (found & ball).sum() / (found | ball).sum() > 0.85


ZARR_LAYOUTS = {
    "zstd": {},
    "uncompressed": {"compressors": None},
    "blosc and gzip": {"compressors": [codecs.BloscCodec(), codecs.GzipCodec()]},
    "big-endian": {"serializer": codecs.BytesCodec(endian="big")},
    "dotted keys": {"chunk_key_encoding": {"name": "default", "separator": "."}},
    "2, blosc": {"zarr_format": 2, "compressors": numcodecs.Blosc()},
    "2, zlib, big-endian": {"zarr_format": 2, "compressors": numcodecs.Zlib(), "dtype": ">u2"},
    "2, no fill": {"zarr_format": 2, "fill_value": None},
    "2, by column": {"zarr_format": 2, "order": "F"},
    "left to zarr: filtered": {"zarr_format": 2, "filters": [numcodecs.Delta("<u2")]},
    "left to zarr: transposed": {"filters": [codecs.TransposeCodec(order=(1, 0, 2))]},
    "left to zarr: checksummed": {"compressors": [codecs.ZstdCodec(), codecs.Crc32cCodec()]},
    "sharded": {"shards": (74, 100, 2)},
}


@pytest.mark.parametrize("layout", ZARR_LAYOUTS)
def test_chunk_files_read_as_zarr_reads_them(layout, tmp_path):
    options = {"dtype": "<u2", "fill_value": 7, "chunks": (37, 50, 2)} | ZARR_LAYOUTS[layout]
    zarr.create_array(tmp_path, shape=SCENE.image.shape, **options)[:100] = SCENE.image[:100]
    array = zarr.open_array(tmp_path, mode="r")
    assert isinstance(direct(array, None), zarr.Array) == layout.startswith("left to zarr")
    for window in (np.s_[:, :, :], np.s_[36:140, 50:100, 1:3], np.s_[149:, 202:999, 2:]):
        np.testing.assert_array_equal(direct(array, None)[window], array[window])


BLOSC = codecs.BloscCodec(clevel=0)
TRUNCATED_LAYOUTS = {
    "zstd": {},
    "uncompressed": {"compressors": None},
    "blosc": {"compressors": BLOSC},
    "transposed": {"compressors": BLOSC, "filters": [codecs.TransposeCodec(order=(1, 0, 2))]},
    "2, filtered": {
        "zarr_format": 2,
        "compressors": numcodecs.Blosc(clevel=0),
        "filters": [numcodecs.Delta("u1")],
    },
    "sharded": {"compressors": BLOSC, "chunks": (75, 203, 3), "shards": (150, 203, 3)},
    "index first": {
        "compressors": BLOSC,
        "chunks": (75, 203, 3),
        "shards": {"shape": (150, 203, 3), "index_location": "start"},
    },
}


@pytest.mark.parametrize("kept", [0, 0.4, 0.99])
@pytest.mark.parametrize("layout", TRUNCATED_LAYOUTS)
def test_a_truncated_chunk_is_reported(layout, kept, tmp_path):
    options = {"chunks": (150, 203, 3)} | TRUNCATED_LAYOUTS[layout]
    zarr.create_array(tmp_path, data=SCENE.image, **options)
    chunk = max(tmp_path.rglob("*0"), key=lambda path: path.is_file())
    chunk.write_bytes(chunk.read_bytes()[: int(kept * chunk.stat().st_size)])
    for window in (Box.of_shape((1, 150, 203)), Box((0, 100, 0), (1, 150, 50))):
        with pytest.raises(InputError, match="truncated or damaged"):
            open_image(tmp_path).read(window)


@pytest.mark.parametrize(
    "options",
    [
        {"series": 1},
        {"level": 0.5},
        {"channels": [0.5]},
        {"nodata": "zero"},
        {"orientation": "up"},
        {"mpp": "2"},
    ],
    ids=str,
)
def test_an_option_that_cannot_apply_is_refused_by_its_keyword(options):
    with pytest.raises(InputError, match=f"`{next(iter(options))}=`"):
        open_image(SCENE.image, **options)
