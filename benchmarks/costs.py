"""Every kind of input, output and command, at two sizes, over a plain run of the same size."""

import functools
import io
import json
import shutil
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import dask
import dask.array as da
import h5py
import numpy as np
import rasterio
import tifffile
import zarr
from PIL import Image

import tiledseg
from benchmarks.cases import DATA
from benchmarks.report import print_table
from tiledseg.cli.main import main

_SHAPES = {"2 megapixels": (1024, 2048), "21 megapixels": (4096, 5120)}
_WARM_UP = (1024, 1024)
_SCENE = 4096
_FRAME = 512
_PIXELS_PER_SHAPE = 10_000
_ON_MAP = {"crs": "EPSG:32633", "transform": rasterio.Affine(1, 0, 500_000, 0, -1, 5_000_000)}

Work = Callable[[], object]


@dataclass(frozen=True)
class _Scene:
    """An image ``(y, x, 3)`` and its strokes, and the folder in which their files are made."""

    pixels: np.ndarray
    strokes: np.ndarray
    folder: Path

    @classmethod
    def of(cls, shape: tuple[int, int], folder: Path) -> "_Scene":
        """Halve the aerial scene, and mirror it out to a shape. Strokes are in one copy."""
        case = DATA / "other/aerial-34mpx"
        crop = tuple(slice(0, min(2 * size, _SCENE), 2) for size in shape)
        scene = np.asarray(Image.open(case / "image.jpg"))[crop]
        strokes = np.asarray(Image.open(case / "scribbles.png"))[crop]
        room = [(0, wanted - size) for wanted, size in zip(shape, strokes.shape, strict=True)]
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        return cls(np.pad(scene, [*room, (0, 0)], "symmetric"), np.pad(strokes, room), folder)

    @functools.cached_property
    def image(self) -> Path:
        return self.zarr("plain", self.pixels, chunks=(512, 512, 3))

    @functools.cached_property
    def mask(self) -> Path:
        return self.zarr("strokes", self.strokes, chunks=(512, 512))

    def zarr(self, name: str, values: np.ndarray, **layout: object) -> Path:
        path = self.folder / f"{name}.zarr"
        zarr.create_array(path, data=values, overwrite=True, **layout)
        return path

    def tiff(self, name: str, values: np.ndarray, **layout: object) -> Path:
        path = self.folder / f"{name}.tif"
        tifffile.imwrite(path, values, **{"compression": "zstd"} | layout)
        return path

    def hdf5(self, chunks: tuple[int, ...]) -> Path:
        path = self.folder / f"{chunks[0]}.h5"
        with h5py.File(path, "w") as file:
            file.create_dataset("image", data=self.pixels, chunks=chunks, compression=1)
        return path

    def picture(self, suffix: str, **quality: int) -> Path:
        path = self.folder / f"image{suffix}"
        Image.fromarray(self.pixels).save(path, **quality)
        return path

    def npy(self) -> Path:
        np.save(self.folder / "image.npy", self.pixels)
        return self.folder / "image.npy"

    def geotiff(self, name: str, bands: np.ndarray, **place: object) -> Path:
        path = self.folder / f"{name}.tif"
        count, height, width = bands.shape
        layout = {"dtype": bands.dtype, "tiled": True, "compress": "zstd", "zstd_level": 1}
        with rasterio.open(path, "w", "GTiff", width, height, count, **layout, **place) as file:
            file.write(bands)
        return path

    def discs(self, name: str, radius: float, properties: Callable[[int], dict]) -> Path:
        """Write a grid of round shapes. `radius` is a share of its pitch."""
        pitch = int(_PIXELS_PER_SHAPE**0.5)
        turn = np.exp(2j * np.pi * np.r_[0:32, 0] / 32)
        features = []
        for row, column in np.ndindex(*np.floor_divide(self.strokes.shape, pitch)):
            ring = pitch * (column + 0.5 + (row + 0.5) * 1j + radius * turn)
            geometry = {"type": "Polygon", "coordinates": [np.c_[ring.real, ring.imag].tolist()]}
            named = properties(len(features))
            features.append({"type": "Feature", "geometry": geometry, "properties": named})
        path = self.folder / f"{name}.geojson"
        path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
        return path

    def command(self, *words: object) -> Work:
        """Return a command whose outputs, named ``out/...``, are in a folder that is emptied."""

        def work() -> None:
            said = io.StringIO()
            with chdir(self.folder), redirect_stdout(said), redirect_stderr(said):
                status = main([*map(str, words)])
            if status:
                raise RuntimeError(f"{words} failed: {said.getvalue()}")

        return work

    def segment(self, image: Path, *options: object, output: str = "labels.ome.zarr") -> Work:
        places = "-o", f"out/{output}", "--index", "out/index"
        return self.command("segment", image, self.mask, *places, "--workers", 1, *options)

    def cpu_of(self, work: Work) -> float:
        shutil.rmtree(self.folder / "out", ignore_errors=True)
        (self.folder / "out").mkdir()
        start = time.process_time()
        work()
        return time.process_time() - start


def _inputs(scene: _Scene) -> Iterator[tuple[str, Callable[[], Path]]]:
    pixels = scene.pixels
    as_zarr = functools.partial(scene.zarr, "input", pixels)
    as_tiff = functools.partial(scene.tiff, "input", pixels)
    yield "zarr, one chunk", lambda: as_zarr(chunks=pixels.shape)
    yield "zarr, chunks of 64²", lambda: as_zarr(chunks=(64, 64, 3))
    yield "zarr, shards of such", lambda: as_zarr(chunks=(64, 64, 3), shards=(1024, 1024, 3))
    yield "TIFF, JPEG tiles", lambda: as_tiff(tile=(256, 256), compression="jpeg")
    yield "TIFF, tiles of 32²", lambda: as_tiff(tile=(32, 32))
    yield "TIFF, a strip for each row", lambda: as_tiff(rowsperstrip=1)
    yield "TIFF, one strip", lambda: as_tiff(rowsperstrip=len(pixels))
    yield "GeoTIFF", lambda: scene.geotiff("input", np.moveaxis(pixels, 2, 0), **_ON_MAP)
    yield "HDF5, gzip, chunks of 512²", lambda: scene.hdf5((512, 512, 3))
    yield "HDF5, gzip, one chunk", lambda: scene.hdf5(pixels.shape)
    yield "PNG", lambda: scene.picture(".png", compress_level=1)
    yield "JPEG", lambda: scene.picture(".jpg", quality=90)
    yield "NumPy", scene.npy


def _outputs(scene: _Scene) -> Iterator[tuple[str, Work]]:
    segment = functools.partial(scene.segment, scene.image)
    for suffix in (".tif", ".png", ".jpg", ".csv", ".geojson", ".gpkg"):
        yield f"`{suffix}`", segment(output=f"labels{suffix}")
    yield "`--probabilities`", segment("--probabilities", "out/shares.zarr")
    yield "`--instances`", segment("--instances", "out/objects.csv")
    yield "`--instances --split`", segment("--instances", "out/objects.csv", "--split", 1)


def _commands(scene: _Scene) -> Iterator[tuple[str, Work]]:
    segment = functools.partial(scene.segment, scene.image)
    one_worker = "--workers", 1
    regions = scene.discs("regions", 0.5, lambda number: {"name": f"core {number}"})
    edits = scene.discs("edits", 0.1, lambda _: {"classification": {"name": "Ignore*"}})
    yield "`--regions`", segment("--regions", regions)
    yield "`--edits`", segment("--edits", edits)
    yield "`--min-area --fill-holes`", segment("--min-area", 20, "--fill-holes", 20)
    yield "`--mode objects`", segment("--mode", "objects")

    frames = scene.zarr("frames", _as_frames(scene.pixels), chunks=(1, _FRAME, _FRAME, 3))
    drawn = _as_frames(scene.strokes)
    marks = scene.zarr("marks", drawn, chunks=(1, _FRAME, _FRAME))
    movie = "--axes", "tyxc", "--time", "all", "-o", "out/labels.ome.zarr"
    yield "`--time all`", scene.command("segment", frames, marks, *movie, *one_worker)

    yield "`index`", scene.command("index", scene.image, "-o", "out/index", *one_worker)
    yield (
        "`train`",
        scene.command("train", "--pair", scene.image, scene.mask, "-o", "out/a", *one_worker),
    )
    model = tiledseg.train([(scene.image, scene.mask)])
    model.save(scene.folder / "model")
    yield "`apply`", scene.command("apply", "model", scene.image, "-o", "out/study", *one_worker)
    lazy = da.from_array(scene.pixels, (512, 512, 3), name=False)
    yield "`apply` to a dask array", lambda: model.apply(lazy).save(scene.folder / "out/a.zarr")

    result = model.apply(scene.image)
    result.save(scene.folder / "labels.zarr")
    truth = np.roll(zarr.open(scene.folder / "labels.zarr/0")[:], 2, axis=1)
    for name, values in (("`evaluate`", truth), ("`evaluate`, a coarser truth", truth[::2, ::2])):
        path = scene.tiff("truth", values, tile=(512, 512))
        yield name, scene.command("evaluate", "labels.zarr", path)
    labels = scene.geotiff("mapped", truth[None], **_ON_MAP)
    moved = _ON_MAP | {"transform": rasterio.Affine(1, 0, 500_000.25, 0, -1, 5_000_000.25)}
    path = scene.geotiff("truth", truth[None], **moved)
    yield "`evaluate`, another map grid", scene.command("evaluate", labels, path)
    yield "`info`", scene.command("info", scene.image)


def _as_frames(values: np.ndarray) -> np.ndarray:
    """Cut an image into squares, as the frames of a movie."""
    bands = np.split(values, len(values) // _FRAME)
    return np.stack([part for band in bands for part in np.split(band, band.shape[1] // _FRAME, 1)])


def _rows(scene: _Scene) -> Iterator[tuple[str, Work]]:
    yield from ((f"Input: {name}", scene.segment(write())) for name, write in _inputs(scene))
    yield from ((f"Output: {name}", work) for name, work in _outputs(scene))
    yield from _commands(scene)


def _column(scene: _Scene) -> dict[str, float]:
    """Return each row's CPU time over the median of plain runs that are spread among the rows."""
    plain = scene.segment(scene.image)
    seconds = {}
    plain_seconds = []
    for number, (name, work) in enumerate(_rows(scene)):
        seconds[name] = scene.cpu_of(work)
        if number % 7 == 0:
            plain_seconds.append(scene.cpu_of(plain))
    usual = float(np.median(plain_seconds))
    return {"Plain run, CPU seconds": usual} | {name: cpu / usual for name, cpu in seconds.items()}


def run(folder: Path) -> None:
    """Print the table. All runs are in this process, so none includes starting Python."""
    table: dict[str, dict[str, float]] = {}
    with warnings.catch_warnings(action="ignore"), dask.config.set(num_workers=1):
        _column(_Scene.of(_WARM_UP, folder / "costs"))  # Imports, and loads or compiles kernels.
        for size, shape in _SHAPES.items():
            for name, ratio in _column(_Scene.of(shape, folder / "costs")).items():
                table.setdefault(name, {})[size] = ratio
    shutil.rmtree(folder / "costs")
    print_table("CPU over a plain run", table, 2)
