"""However an input is chunked, it is decoded a few times at most, and never read stale."""

import collections
import itertools
import pickle

import h5py
import numpy as np
import pytest
import rasterio
import tifffile
import zarr

import tiledseg
from tiledseg.box import Box, Tiling
from tiledseg.io.images import chunked, open_source
from tiledseg.io.images.geotiff import open_geotiff

PIXELS = np.random.default_rng(0).integers(0, 255, (6, 256, 320), np.uint8)
WINDOWS = Tiling(PIXELS.shape, (6, 32, 32))


def as_zarr(path, **layout):
    return zarr.create_array(f"{path}.zarr", data=PIXELS, **layout).store.root


def as_hdf5(path, chunks):
    with h5py.File(f"{path}.h5", "w") as file:
        file.create_dataset("a", data=PIXELS, chunks=chunks, compression=1)
    return f"{path}.h5"


def as_tiff(path, **layout):
    tifffile.imwrite(f"{path}.tif", PIXELS, compression="zlib", photometric="minisblack", **layout)
    return f"{path}.tif"


LAYOUTS = {
    "zarr of one chunk": lambda path: as_zarr(path, chunks=PIXELS.shape),
    "zarr of planes": lambda path: as_zarr(path, chunks=(1, 256, 320)),
    "zarr of columns": lambda path: as_zarr(path, chunks=(6, 256, 8)),
    "shard of planes": lambda path: as_zarr(path, chunks=(1, 256, 320), shards=PIXELS.shape),
    "HDF5 of one chunk": lambda path: as_hdf5(path, PIXELS.shape),
    "HDF5 of rows": lambda path: as_hdf5(path, (1, 4, 320)),
    "TIFF of single strips": lambda path: as_tiff(path, rowsperstrip=256),
    "TIFF of large tiles": lambda path: as_tiff(path, tile=(256, 256)),
}


@pytest.fixture
def decoded(monkeypatch):
    """How often each chunk has been decoded to be kept."""
    counts = collections.Counter()
    keep = chunked._Kept.chunk

    def counting(self, decode, stamp, position):
        return keep(self, lambda at: counts.update([at]) or decode(at), stamp, position)

    monkeypatch.setattr(chunked._Kept, "chunk", counting)
    return counts


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_chunk_that_many_windows_share_is_decoded_once(layout, decoded, tmp_path):
    image = tiledseg.open_image(LAYOUTS[layout](tmp_path / "a"), axes="zyx")
    for box in WINDOWS:
        np.testing.assert_array_equal(image.read(box).pixels[0], PIXELS[box.slices])
    assert set(decoded.values()) == {1}


def test_chunks_that_fit_the_windows_are_not_kept(decoded, tmp_path):
    image = tiledseg.open_image(as_zarr(tmp_path / "a", chunks=WINDOWS.cell), axes="zyx")
    for box in WINDOWS:
        image.read(WINDOWS.clip(box.grown((0, 8, 8))))
    assert not decoded


@pytest.mark.parametrize(
    "layout",
    [{}, {"shards": (2048, 2048)}, {"filters": [zarr.codecs.TransposeCodec(order=(1, 0))]}],
    ids=["plain", "sharded", "left to zarr"],
)
def test_a_kept_chunk_is_never_stale(layout, decoded, tmp_path):
    shape = (2048, 2048)
    array = zarr.create_array(tmp_path / "a.zarr", shape=shape, chunks=shape, dtype="u1", **layout)
    image = tiledseg.open_image(tmp_path / "a.zarr")
    for value, _ in itertools.product([0, 1, 2, 0], range(2)):
        if array[0, 0] != value:
            array[:] = value
        assert (image.read(Box.of_shape((1, 9, 9))).pixels == value).all()
    assert decoded.total() == 4


def test_what_is_kept_is_bounded_and_does_not_travel(monkeypatch, tmp_path):
    monkeypatch.setattr(chunked, "_LEAST_KEPT_BYTES", 0)
    stored = zarr.open_array(as_zarr(tmp_path / "a", chunks=(1, 64, 320)))
    array = open_source(str(stored.store.root)).levels[0]
    for z, y in np.ndindex(6, 4):
        array[z : z + 1, 64 * y : 64 * y + 1, :1]
    assert len(array._kept._slots) == 8
    assert len(pickle.dumps(array)) < PIXELS[0, :64].nbytes


def test_a_large_block_that_gdal_reads_is_decoded_once_and_keeps_its_mask(decoded, tmp_path):
    values = np.tile(PIXELS[0], (8, 7))[:, :2048]
    layout = {"tiled": True, "blockxsize": 2048, "blockysize": 2048, "compress": "zstd"}
    with rasterio.open(
        tmp_path / "a.tif", "w", "GTiff", 2048, 2048, 1, dtype="uint8", **layout
    ) as file:
        file.write(values, 1)
        file.write_mask(values > 9)
    array = open_geotiff(str(tmp_path / "a.tif")).levels[0]
    for top in (0, 100, 200):
        window = np.s_[top : top + 50, 0:50]
        read = array[0:1, *window][0]
        np.testing.assert_array_equal(read.data, values[window])
        np.testing.assert_array_equal(read.mask, values[window] <= 9)
    assert decoded.total() == 1
