"""A result's connected objects, as users meet them."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from tiledseg.box import Box
from tiledseg.io.image import Image, with_coordinates
from tiledseg.measuring.objects import ObjectFiles, Objects
from tiledseg.pipeline.execution.dask_array import lazy_tiles, over_time
from tiledseg.pipeline.execution.tempdir import TempDir


class Instances:
    """Numbered objects and their measurements. Get them from `Result.instances`.

    ``len()`` counts them, and ``instances["pixels"]`` is a column of `table`.
    """

    def __init__(self, objects: Objects, image: Image, folder: TempDir) -> None:
        self._objects, self._image, self._folder = objects, image, folder

    def __len__(self) -> int:
        return len(self._objects)

    def __getitem__(self, column: str) -> np.ndarray:
        return self.table[column]

    @functools.cached_property
    def table(self) -> dict[str, np.ndarray]:
        """The columns by name, with a row for each object. ``pandas.DataFrame`` takes it."""
        batches = list(self.batches())
        return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}

    def batches(self) -> Iterator[dict[str, np.ndarray]]:
        """Yield `table` in parts of bounded size."""
        return self._objects.batches()

    @functools.cached_property
    def ids(self) -> Any:
        """A lazy array of uint32, shaped like the labels: each pixel's object, or 0."""
        files, ndim = self._objects.files, self._image.grid.ndim
        frames = [
            lazy_tiles(
                "ids",
                (files.location, n),
                functools.partial(_read, files, self._folder, n),
                files.tiles,
                ndim,
                np.uint32,
            )
            for n in range(len(files.frames))
        ]
        return with_coordinates(self._image, over_time(frames, self._image.times))


def _read(files: ObjectFiles, folder: TempDir, frame: int, tile: Box) -> np.ndarray:
    folder.require_present()
    return files.raster(frame, tile)
