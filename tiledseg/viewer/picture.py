"""Any image as a lazy pyramid for a viewer, on the same levels as `Result.pyramid`."""

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from tiledseg.box import Box
from tiledseg.io.image import Image, reduced
from tiledseg.io.pyramid import Pyramid, halvings
from tiledseg.pipeline.execution.dask_array import lazy_tiles, over_time
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.execution.pyramids import build_levels, read_halved
from tiledseg.pipeline.execution.tempdir import TempDir
from tiledseg.pipeline.source.chunked_image import ChunkedImage
from tiledseg.progress import Progress, silent

if TYPE_CHECKING:
    import dask.array

Read = Callable[[Box], np.ndarray]

_MOST_SHOWN = 4
_NEAR_LEVEL = 2.1  # Reading more than this many stored pixels along each shown one is too slow.


def first_shown(image: Image) -> list[int]:
    """Return the positions of the few channels, evenly spread, that a viewer tints at first."""
    count = len(image.channels)
    return np.linspace(0, count - 1, min(count, _MOST_SHOWN), dtype=int).tolist()


class ImagePyramid:
    """An image and its halvings in y and x. Coarse levels that the file lacks need `prepare`.

    Attributes
    ----------
    image : Image
    levels : list of Tiling
    ready : int
        How many levels, from the finest on, can be read now.
    """

    def __init__(self, image: Image) -> None:
        self.image = image
        self._times = image.times or (image.time,)
        self.levels = halvings(ChunkedImage.of(image.at_time(self._times[0])).chunks)
        self._folder = TempDir()
        numbers = range(len(self.levels))
        # The level after one in the file is halved as it is read.
        missing = (n for n in numbers if not (self._is_in_file(n) or self._is_in_file(n - 1)))
        self.ready = next(missing, len(self.levels))

    def prepare(self, progress: Progress = silent) -> None:
        """Make the missing levels, in a temporary folder."""
        first = self.ready
        if first == len(self.levels):
            return
        executor = Executor(progress, locally=True)
        for time in self._times:
            finer = self._reader(first - 1, time)
            build_levels(self._made(time), "first", executor, "Preparing the view", first, finer)
        self.ready = len(self.levels)

    def read(self, level: int, time: int, box: Box) -> np.ndarray:
        """Return ``(channels, z, y, x)`` of a level that is ready; 0 where there is no data."""
        return self._reader(level, time)(box)

    def arrays(self) -> list["dask.array.Array"]:
        """Return the levels as ``(channels, [t,] [z,] y, x)``, with the `first_shown` channels."""
        shown = first_shown(self.image)

        def array(level: int, time: int) -> "dask.array.Array":
            return lazy_tiles(
                "preview",
                (self._folder.location, level, time),
                functools.partial(_some_channels, self._reader(level, time), shown),
                self.levels[level],
                self.image.grid.ndim,
                self.image.read_dtype,
                (len(shown),),
            )

        frames = [[array(n, time) for time in self._times] for n in range(len(self.levels))]
        if not self.image.times:
            return [level[0] for level in frames]
        return [over_time(level, self.image.times).swapaxes(0, 1) for level in frames]

    def _is_in_file(self, level: int) -> bool:
        grid = self.image.grid
        scales = [grid.level_shapes[0][2] / shape[2] / grid.scale[2] for shape in grid.level_shapes]
        return level == 0 or any(
            scale > 1.5 and 1 / _NEAR_LEVEL < scale / math.pow(2, level) < 1.01 for scale in scales
        )

    def _reader(self, level: int, time: int) -> Read:
        if self._is_in_file(level):
            frame = self.image.at_time(time)
            return functools.partial(_read, reduced(frame, 2**level) if level else frame)
        if self._is_in_file(level - 1):
            finer = self._reader(level - 1, time)
            return functools.partial(read_halved, finer, self.levels[level - 1], "first")
        return functools.partial(_read_made, self._made(time), level, self._folder)

    def _made(self, time: int) -> Pyramid:
        location = f"{self._folder.location}/{time}"
        dtype = self.image.read_dtype.str
        return Pyramid(location, self.levels[0], 3, dtype, "lz4", len(self.image.channels))


def _read(image: Image, box: Box) -> np.ndarray:
    block = image.read(box)
    pixels = block.pixels if block.valid is None else np.where(block.valid, block.pixels, 0)
    return pixels.astype(image.read_dtype, copy=False)


def _read_made(made: Pyramid, level: int, owner: TempDir, box: Box) -> np.ndarray:
    return made.read(level, box)


def _some_channels(read: Read, shown: list[int], box: Box) -> np.ndarray:
    return read(box)[shown]
