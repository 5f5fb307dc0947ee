"""A segmentation: lazy arrays, and the means to save them."""

import functools
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from tiledseg.algorithms.labelling import look_up
from tiledseg.box import Box
from tiledseg.classes import LabelClass, value_table
from tiledseg.io import storage
from tiledseg.io.outputs.base import ClassArea
from tiledseg.pipeline.labeller import Labeller
from tiledseg.pipeline.lazy import lazy_tiles
from tiledseg.pipeline.reader import Reader
from tiledseg.pipeline.runner import Runner
from tiledseg.pipeline.saving import Outputs, save
from tiledseg.pipeline.tiles import VIEW_PIXELS, choose_tiles
from tiledseg.progress import Progress, silent


class Result:
    """A label for every pixel, computed when it is asked for.

    Arrays are dask arrays over the image's spatial axes, ``(y, x)`` or ``(z, y, x)``; a slice
    computes only its own tiles. For an xarray image they are DataArrays with its coordinates.

    Attributes
    ----------
    classes : tuple of LabelClass
    grid : Grid
    """

    def __init__(
        self,
        labeller: Labeller,
        reader: Reader,
        classes: Sequence[LabelClass],
        inputs: Sequence[str],
        tile: int | None,
    ) -> None:
        self.classes, self.grid = tuple(classes), reader.image.grid
        self._labeller, self._reader, self._inputs, self._tile = labeller, reader, inputs, tile

    @cached_property
    def labels(self) -> Any:
        """Each pixel's class value, as unsigned integers; 0 where there is no data."""
        values = value_table(self.classes)
        return self._lazy(
            "labels", functools.partial(_labels, self._labeller, values), values.dtype
        )

    @cached_property
    def confidence(self) -> Any:
        """The winning class's score, as float32 from 0 to 1. It is not a calibrated probability."""
        return self._lazy("confidence", functools.partial(_confidence, self._labeller), np.float32)

    def save(
        self,
        *paths: storage.PathLike,
        confidence: storage.PathLike | None = None,
        overwrite: bool = False,
        min_area: float = 0.0,
        progress: Progress = silent,
    ) -> list[ClassArea]:
        """Compute all labels once, and write them to each path. An interrupted call resumes.

        Parameters
        ----------
        *paths : path or URL
            Ending in ``.zarr``, ``.tif``, ``.png``, ``.geojson``, ``.csv`` or ``.jpg``.
        confidence : path or URL, optional
            Also write confidence, from 1 to 255, as ``.zarr``, ``.tif`` or ``.png``.
        overwrite : bool
            Replace existing outputs, once their replacements are complete.
        min_area : float
            The smallest region or hole in GeoJSON: in square micrometres, square metres on a
            map, or pixels if the image is not calibrated.
        progress : callable, optional

        Returns
        -------
        list of ClassArea
        """
        extra = None if confidence is None else storage.locate(confidence)
        outputs = Outputs([storage.locate(path) for path in paths], extra, overwrite, min_area)
        tiles = choose_tiles(self._reader, self._tile)
        marks = np.empty((0, 3), np.intp)
        return save(
            outputs,
            self._labeller,
            self._reader,
            self.classes,
            tiles,
            self._inputs,
            marks,
            Runner(progress),
        )

    def _lazy(self, name: str, function: Callable[[Box], np.ndarray], dtype: Any) -> Any:
        tiles = choose_tiles(self._reader, self._tile, VIEW_PIXELS)
        return self._reader.image.with_coordinates(
            lazy_tiles(name, function, tiles, self.grid.ndim, dtype)
        )


def _labels(labeller: Labeller, values: np.ndarray, tile: Box) -> np.ndarray:
    return look_up(values, labeller.label(tile, False)[0])


def _confidence(labeller: Labeller, tile: Box) -> np.ndarray:
    return np.asarray(labeller.label(tile, True)[1])
