"""A JPEG pyramidal slide made of histology, with regions as wide as those of real tissue."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tifffile
import zarr
from scipy import ndimage

from benchmarks.cases import load_cases
from benchmarks.measure import first_run
from benchmarks.report import print_table

SIDE = 20_480
_TILE = 256
_LEVELS = 3
_CELL = 16  # Pixels for each value of the layout.
_REGION_WIDTH = 1200  # The layout's sigma, in pixels.
_TISSUES = ("histo-glas", "histo-nuclei")
_GLASS = (238, 236, 240)
_STROKES_PER_CLASS = 10


def _layout() -> np.ndarray:
    """Return 1 for glass, on a third of the cells, and 2 and 3 for the tissues."""
    rng = np.random.default_rng(0)
    noise = rng.standard_normal((2, SIDE // _CELL, SIDE // _CELL))
    cover, kind = ndimage.gaussian_filter(noise, _REGION_WIDTH / _CELL, axes=(1, 2))
    tissues = np.where(kind < np.median(kind), 2, 3)
    return np.where(cover < np.quantile(cover, 1 / 3), 1, tissues).astype(np.uint8)


def _tiles(layout: np.ndarray, step: int) -> Iterator[np.ndarray]:
    """Yield the tiles of the level that has every `step`-th pixel."""
    glass = np.random.default_rng(0).normal(_GLASS, 1.5, (509, 509, 3)).astype(np.uint8)
    pictures = [glass, *(load_cases("classes", name)[0].image for name in _TISSUES)]
    mirrored = [
        np.pad(picture, [(0, picture.shape[0]), (0, picture.shape[1]), (0, 0)], "symmetric")
        for picture in pictures
    ]
    for corner in np.ndindex(SIDE // step // _TILE, SIDE // step // _TILE):
        y, x = (step * (_TILE * start + np.arange(_TILE)) for start in corner)
        classes = layout[y // _CELL][:, x // _CELL]
        tile = np.empty((_TILE, _TILE, 3), np.uint8)
        for value in range(classes.min(), classes.max() + 1):
            picture = mirrored[value - 1]
            part = picture[y % picture.shape[0]].take(x % picture.shape[1], axis=1)
            np.copyto(tile, part, where=(classes == value)[..., None])
        yield tile


def slide(folder: Path) -> tuple[Path, Path]:
    """Return the slide and its strokes, making them if they are not there."""
    image_path, strokes_path = folder / "slide.tif", folder / "slide-strokes.zarr"
    if strokes_path.exists():
        return image_path, strokes_path
    layout = _layout()
    with tifffile.TiffWriter(image_path, bigtiff=True) as file:
        for level in range(_LEVELS):
            file.write(
                _tiles(layout, 4**level),
                shape=(SIDE // 4**level, SIDE // 4**level, 3),
                dtype=np.uint8,
                tile=(_TILE, _TILE),
                compression="jpeg",
                compressionargs={"level": 80},
                subsampling=(1, 1),  # As in scanners' files.
                subfiletype=1 if level else 0,
                metadata=None,
            )
    strokes = zarr.create_array(strokes_path, shape=(SIDE, SIDE), chunks=(512, 512), dtype="u1")
    rng = np.random.default_rng(0)
    for value in np.unique(layout):
        inside = np.argwhere(ndimage.minimum_filter(layout == value, 25, mode="constant"))
        for y, x in _CELL * rng.choice(inside, _STROKES_PER_CLASS):
            strokes[y : y + 3, x - 150 : x + 150] = value
    return image_path, strokes_path


def _decoding_seconds(image: Path) -> float:
    """Return the CPU time in which tifffile decodes every tile once."""
    start = time.process_time()
    with tifffile.TiffFile(image) as file:
        for _ in file.pages.first.segments(maxworkers=1):
            pass
    return time.process_time() - start


def run(folder: Path) -> None:
    """Label the slide, and decode it before and after."""
    image, strokes = slide(folder)
    before = _decoding_seconds(image)
    usage = first_run(image, strokes, folder / "run")
    decoding = (before + _decoding_seconds(image)) / 2
    labels = zarr.open(folder / "run/labels.ome.zarr/0")[::_CELL, ::_CELL]
    row = {
        "CPU ns per pixel": 1e9 * usage.cpu / SIDE**2,
        "decoding": 1e9 * decoding / SIDE**2,
        "ratio": usage.cpu / decoding,
        "seconds": usage.seconds,
        "percent right": 100 * np.mean(labels == _layout()),
    }
    print_table("A JPEG slide", {f"{SIDE:,}²": row}, 1)
