"""Any reader gives the same pixels to many threads, across levels, series and frames."""

import gc
import itertools
import multiprocessing
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from time import sleep

import h5py
import mrcfile
import nibabel
import numpy as np
import pytest
import rasterio
import tifffile
import zarr
from PIL import Image
from pylibCZIrw import czi

from tests import scenes
from tests.io import writers
from tiledseg import InputError, open_image
from tiledseg.box import Box
from tiledseg.io.images import open_source
from tiledseg.io.images.axes import resolve_axes
from tiledseg.io.source_handle import SourceHandle, read_window

# Series, frames, rows and columns. A writer returns the series that it wrote.
PIXELS = np.random.default_rng(0).integers(0, 255, (2, 3, 128, 160), np.uint8)
TILED = {"tile": (16, 16), "photometric": "minisblack"}
PACKED = {"tile": (16, 16), "compression": "zlib"}


def pyramidal_tiff(path):
    with tifffile.TiffWriter(path, ome=True) as file:
        for movie in PIXELS:
            file.write(movie, subifds=1, metadata={"axes": "TYX"}, **TILED)
            file.write(movie[:, ::2, ::2], subfiletype=1, **TILED)
    return PIXELS


def tiff_in_several_files(path):
    names = [path.name, "b.ome.tif", "c.ome.tif"]
    ids = [uuid.UUID(int=n).urn for n in range(3)]
    planes = "".join(
        f'<TiffData FirstT="{t}" IFD="0" PlaneCount="1"><UUID FileName="{names[t]}">{ids[t]}</UUID>'
        "</TiffData>"
        for t in range(3)
    )
    for name, own, frame in zip(names, ids, PIXELS[0], strict=True):
        xml = (
            f'<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" '
            f'UUID="{own}"><Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYCZT" '
            'Type="uint8" SizeX="160" SizeY="128" SizeC="1" SizeZ="1" SizeT="3">'
            f'<Channel ID="Channel:0:0" SamplesPerPixel="1"/>{planes}</Pixels></Image></OME>'
        )
        with tifffile.TiffWriter(path.with_name(name), ome=False) as file:
            file.write(frame, subifds=1, description=xml, metadata=None, **TILED)
            file.write(frame[::2, ::2], subfiletype=1, metadata=None, **TILED)
    return PIXELS[:1]


def geotiff(path):
    scenes.write_geotiff(path, PIXELS[0])
    with rasterio.open(path, "r+") as dataset:
        dataset.build_overviews([2], rasterio.enums.Resampling.nearest)
    return PIXELS[:1]


def hdf5(path):
    with h5py.File(path, "w") as file:
        for name, volume in zip("ab", PIXELS, strict=True):
            dataset = file.create_dataset(name, data=volume, chunks=(1, 16, 16), compression="gzip")
            dataset.attrs["element_size_um"] = 1, 1, 1
    return PIXELS


def zeiss(path):
    with czi.create_czi(str(path), compression_options="zstd0:") as file:
        for scene, t in np.ndindex(2, 3):
            plane = PIXELS[scene, t, ..., None].copy()
            file.write(plane, location=(500 * scene, 0), plane={"T": t}, scene=scene)
    return PIXELS


def leica(path):
    writers.write_lif_images(path, *(writers.lif_image("a", movie, "tyx") for movie in PIXELS))
    return PIXELS


def slices(path):
    path.mkdir()
    for z, plane in enumerate(PIXELS[0]):
        with tifffile.TiffWriter(path / f"{z}.tif") as file:
            file.write(plane, subifds=1, **TILED)
            file.write(plane[::2, ::2], subfiletype=1, **TILED)
    return PIXELS[:1]


def one_series(write):
    def write_series(path):
        write(path, PIXELS[0])
        return PIXELS[:1]

    return write_series


WRITERS = {
    "a.ome.tif": pyramidal_tiff,
    "first.ome.tif": tiff_in_several_files,
    "map.tif": geotiff,
    "a.h5": hdf5,
    "a.czi": zeiss,
    "a.lif": leica,
    "slices": slices,
    "a.ims": one_series(lambda path, v: writers.write_imaris(path, v[:, None, None])),
    "a.nd2": one_series(lambda path, v: writers.write_nd2(path, v, (1.0, 1.0, 1.0))),
    "a.mrc": one_series(mrcfile.write),
    "a.nii": one_series(lambda path, v: nibabel.save(nibabel.Nifti1Image(v.T, None), path)),
    "a.nii.gz": one_series(lambda path, v: nibabel.save(nibabel.Nifti1Image(v.T, None), path)),
    "a.png": one_series(lambda path, v: Image.fromarray(np.dstack(v)).save(path)),
    "a.scn": one_series(lambda path, v: tifffile.imwrite(path, np.dstack(v), **PACKED)),
    "a.zarr": one_series(lambda path, v: zarr.create_array(path, data=np.dstack(v))),
}


@pytest.fixture
def frequent_switches():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(usual)


@pytest.mark.usefixtures("frequent_switches")
@pytest.mark.parametrize("is_mask", [False, True], ids=["image", "mask"])
@pytest.mark.parametrize("name", WRITERS)
def test_threads_read_the_files_pixels(name, is_mask, tmp_path):
    written = WRITERS[name](path := tmp_path / name)
    handles = [SourceHandle(path, series, is_mask=is_mask) for series in range(len(written))]

    def is_right(seed):
        rng = np.random.default_rng(seed)
        source = handles[series := rng.integers(len(handles))].open()
        axes, level = resolve_axes(source, None, name)[0], rng.integers(len(source.levels))
        expected = written[series, :, :: 2**level, :: 2**level]
        y, x = rng.integers(0, 24, 2)
        box = Box((0, y, x), (3 if "z" in axes and "t" not in axes else 1, y + 40, x + 56))
        time = rng.integers(3) if "t" in axes else 0
        found = read_window(source.levels[level], axes, box, time).reshape(-1, 40, 56)[:3]
        return np.array_equal(found, expected[time : time + len(found), *box.slices[1:]])

    with ThreadPoolExecutor(6) as threads:
        assert all(threads.map(is_right, range(120)))


@pytest.mark.parametrize("write", [pyramidal_tiff, tiff_in_several_files])
def test_a_pause_between_seeking_and_reading_does_no_harm(write, tmp_path, monkeypatch):
    write(tmp_path / "a.ome.tif")
    levels, seek = open_source(str(tmp_path / "a.ome.tif"), 0).levels, tifffile.FileHandle.seek

    def seek_and_pause(*arguments):
        position = seek(*arguments)
        sleep(1e-4)
        return position

    monkeypatch.setattr(tifffile.FileHandle, "seek", seek_and_pause)
    with ThreadPoolExecutor(2) as threads:
        found = list(threads.map(lambda level: level[:, :64, :80], levels))
    np.testing.assert_array_equal(found, [PIXELS[0, :, :64, :80], PIXELS[0, :, ::2, ::2]])


def test_a_level_outlives_the_others(tmp_path):
    writers.write_imaris(tmp_path / "a.ims", PIXELS[:, :, None])
    level = open_source(str(tmp_path / "a.ims")).levels[1]
    gc.collect()
    np.testing.assert_array_equal(level[:, :, :, :, :][:, :, 0], PIXELS[..., ::2, ::2])


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_processes_do_not_share_a_position(tmp_path):
    pyramidal_tiff(tmp_path / "a.ome.tif")
    image = open_image(tmp_path / "a.ome.tif", series=0, time="all")

    def read():
        for time in itertools.islice(itertools.cycle(range(3)), 60):
            assert (scenes.pixels_of(image.at_time(time)).pixels == PIXELS[0, time]).all()

    children = [multiprocessing.get_context("fork").Process(target=read) for _ in range(3)]
    for child in children:
        child.start()
    for child in children:
        child.join()
    assert [child.exitcode for child in children] == [0, 0, 0]


def test_a_damaged_picture_is_an_error_for_every_reader(tmp_path):
    Image.fromarray(PIXELS[0, 0] // 64).save(path := tmp_path / "a.png")
    content = bytearray(path.read_bytes())
    content[60:90] = b"\xff" * 30
    path.write_bytes(content)
    image = open_image(path)
    for _ in range(2):
        with pytest.raises(InputError, match="damaged"):
            scenes.pixels_of(image)
