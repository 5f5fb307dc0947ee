"""Any image as a lazy pyramid for a viewer, on the same levels as `Result.pyramid`."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from tiledseg.box import Box
from tiledseg.io.image import Image, reduced
from tiledseg.io.pyramid import Pyramid
from tiledseg.pipeline.execution.dask_array import lazy_tiles, over_time
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.execution.pyramids import build_levels, read_halved
from tiledseg.pipeline.execution.tempdir import TempDir
from tiledseg.pipeline.source.chunked_image import ChunkedImage
from tiledseg.progress import Progress, silent

_MOST_SHOWN = 4
_NEAR_LEVEL = 2.1  # Reading more than this many stored pixels along each shown one is too slow.


def image_pyramid(image: Image, progress: Progress = silent) -> list[Any]:
    """Return dask arrays ``(channels, [t,] [z,] y, x)``, of at most four channels spread over all.

    Coarse levels that the file lacks are made now, in a temporary folder.
    """
    if image.times:
        frames = [image_pyramid(image.at_time(time), progress) for time in image.times]
        return [
            over_time(list(level), image.times).swapaxes(0, 1)
            for level in zip(*frames, strict=True)
        ]
    count, grid, folder = len(image.channels), image.grid, TempDir()
    shown, dtype = np.linspace(0, count - 1, min(count, _MOST_SHOWN), dtype=int), image.read_dtype
    own_scales = [grid.level_shapes[0][2] / shape[2] / grid.scale[2] for shape in grid.level_shapes]
    made = Pyramid(folder.location, ChunkedImage.of(image).chunks, 3, dtype.str, "lz4", len(shown))
    read: Callable[[Box], np.ndarray] = functools.partial(_read, image, shown, dtype)
    arrays, last_in_file, is_built = [], 0, False
    for level, chunks in enumerate(made.levels):
        if any(scale > 1.5 and 1 / _NEAR_LEVEL < scale / 2**level < 1.01 for scale in own_scales):
            read, last_in_file = (
                functools.partial(_read, reduced(image, 2**level), shown, dtype),
                level,
            )
        elif level == last_in_file + 1:
            read = functools.partial(read_halved, read, made.levels[level - 1], "first")
        elif level:
            if not is_built:
                build_levels(made, "first", Executor(progress), "Preparing the view", level, read)
            read, is_built = functools.partial(_read_made, made, level, folder), True
        arrays.append(
            lazy_tiles(
                "preview", (folder.location, level), read, chunks, grid.ndim, dtype, (len(shown),)
            )
        )
    return arrays


def _read(image: Image, shown: np.ndarray, dtype: np.dtype, box: Box) -> np.ndarray:
    block = image.read(box)
    pixels = (
        block.pixels[shown]
        if block.valid is None
        else np.where(block.valid, block.pixels[shown], 0)
    )
    return pixels.astype(dtype, copy=False)


def _read_made(made: Pyramid, level: int, owner: TempDir, box: Box) -> np.ndarray:
    return made.read(level, box)
