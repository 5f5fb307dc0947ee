"""Any image as a lazy pyramid for a viewer, on the same levels as `Result.pyramid`."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from tiledseg.box import Box, Tiling
from tiledseg.io.chunk_files import ChunkFiles
from tiledseg.io.image import Image
from tiledseg.io.pyramid import halvings
from tiledseg.pipeline.lazy import lazy_tiles
from tiledseg.pipeline.reader import Reader
from tiledseg.pipeline.runner import Runner
from tiledseg.pipeline.scratch import Scratch

Read = Callable[[Box], np.ndarray]

_MOST_SHOWN = 4
_NEAR_LEVEL = 2.1  # Reading more than this many stored pixels along each shown one is too slow.


def preview(image: Image, runner: Runner) -> list[Any]:
    """Return dask arrays ``(channels, [z,] y, x)``, of at most four channels spread over all.

    Coarse levels that the file lacks are made now, in a temporary folder.
    """
    count, grid, scratch = len(image.channels), image.grid, Scratch()
    shown = np.linspace(0, count - 1, min(count, _MOST_SHOWN), dtype=int)
    dtype = image.read_dtype
    own_scales = [grid.level_shapes[0][2] / shape[2] / grid.scale[2] for shape in grid.level_shapes]
    levels, arrays = halvings(Reader.of(image).chunks), []
    read: Read = functools.partial(_read, image, shown, dtype)
    is_stored = True
    for level, chunks in enumerate(levels):
        if any(scale > 1.5 and 1 / _NEAR_LEVEL < scale / 2**level < 1.01 for scale in own_scales):
            read, is_stored = functools.partial(_read, image.reduced(2**level), shown, dtype), True
        elif level:
            read = functools.partial(_halved, read, levels[level - 1])
            if not is_stored:
                files = [
                    ChunkFiles(f"{scratch.location}/{level}/{n}", chunks, dtype.str) for n in shown
                ]
                runner.each("Preparing the view", _store, (read, files), chunks)
                read = functools.partial(_read_stored, files, scratch)
            is_stored = False
        arrays.append(lazy_tiles("preview", read, chunks, grid.ndim, dtype, (len(shown),)))
    return arrays


def _read(image: Image, shown: np.ndarray, dtype: np.dtype, box: Box) -> np.ndarray:
    block = image.read(box)
    pixels = (
        block.pixels[shown]
        if block.valid is None
        else np.where(block.valid, block.pixels[shown], 0)
    )
    return pixels.astype(dtype, copy=False)


def _halved(read: Read, finer: Tiling, box: Box) -> np.ndarray:
    return read(finer.clip(box.scaled((1, 2, 2))))[..., ::2, ::2]


def _store(shared: tuple[Read, list[ChunkFiles]], box: Box) -> None:
    read, files = shared
    for array, plane in zip(files, read(box), strict=True):
        array.write(box, plane)


def _read_stored(files: list[ChunkFiles], keeper: object, box: Box) -> np.ndarray:
    return np.stack([array.read(box) for array in files])
