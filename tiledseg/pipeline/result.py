"""A segmentation: lazy arrays, and the means to save them."""

import abc
import functools
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np

from tiledseg.algorithms.labelling import look_up
from tiledseg.box import Box
from tiledseg.classes import LabelClass, value_table
from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.outputs.base import ClassArea
from tiledseg.io.pyramid import halvings
from tiledseg.pipeline.glance import Glance
from tiledseg.pipeline.labeller import Labeller
from tiledseg.pipeline.lazy import lazy_tiles
from tiledseg.pipeline.reader import Reader
from tiledseg.pipeline.runner import Runner
from tiledseg.pipeline.saving import Outputs, save
from tiledseg.pipeline.tiles import VIEW_PIXELS, choose_tiles
from tiledseg.progress import Progress, silent

Quantity = Literal["labels", "confidence", "unfamiliarity"]
TileFunction = Callable[[Box], np.ndarray]


class Result(abc.ABC):
    """A label for every pixel, computed when it is asked for.

    Arrays are dask arrays over the image's spatial axes, ``(y, x)`` or ``(z, y, x)``; a slice
    computes only its own tiles. For an xarray image they are DataArrays with its coordinates.

    Attributes
    ----------
    classes : tuple of LabelClass
    image : Image
    grid : Grid
    chunks : Tiling
    """

    def __init__(
        self,
        labeller: Labeller,
        reader: Reader,
        classes: Sequence[LabelClass],
        inputs: Sequence[str],
        tile: int | None,
    ) -> None:
        self.classes, self.image = tuple(classes), reader.image
        self.grid, self.chunks = reader.image.grid, reader.chunks
        self._labeller, self._reader, self._inputs, self._tile = labeller, reader, inputs, tile

    @cached_property
    def labels(self) -> Any:
        """Each pixel's class value, as unsigned integers; 0 where there is no data."""
        return self.image.with_coordinates(self._lazy("labels"))

    @cached_property
    def confidence(self) -> Any:
        """The winning class's score, as float32 from 0 to 1. It is not a calibrated probability."""
        return self.image.with_coordinates(self._lazy("confidence"))

    @cached_property
    def unfamiliarity(self) -> Any:
        """Distance to the nearest scribbled pixel in appearance, as float32. Over 1 is far."""
        return self.image.with_coordinates(self._lazy("unfamiliarity"))

    @cached_property
    def pyramid(self) -> list[Any]:
        """The labels for a viewer: see `pyramid_of`."""
        return self.pyramid_of("labels")

    def pyramid_of(self, quantity: Quantity) -> list[Any]:
        """Return dask arrays, of which number n has every ``2 ** n``-th pixel in y and x.

        In classes mode on an index, all but the first are look-ups that skip the smoothing, and
        cost only what they show. Otherwise they compute the full-size tiles under them.
        """
        full = self._lazy(quantity)
        steps = (2**level for level in range(len(halvings(self.chunks))))
        return [full[..., ::step, ::step] for step in steps]

    @cached_property
    def places(self) -> np.ndarray:
        """Up to six pixels worth a stroke, the best first, as rows of ``([z,] y, x)``."""
        return self._find_places([])[:, -self.grid.ndim :]

    def save(
        self,
        *paths: storage.PathLike,
        confidence: storage.PathLike | None = None,
        places: storage.PathLike | None = None,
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
        places : path or URL, optional
            Also write `places` as ``.geojson``, and ring them in a ``.jpg``.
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
        outputs = Outputs.at(paths, confidence, places, overwrite, min_area)
        tiles = choose_tiles(self._reader, self._tile)
        return save(
            outputs,
            self._labeller,
            self._reader,
            self.classes,
            tiles,
            self._inputs,
            self._find_places,
            Runner(progress),
        )

    def tile_function(self, quantity: Quantity) -> TileFunction:
        """Return what computes a quantity, as ``(z, y, x)``, over any box of whole chunks."""
        if quantity == "labels":
            return functools.partial(_labels, self._labeller, value_table(self.classes))
        if quantity == "confidence":
            return functools.partial(_confidence, self._labeller)
        if quantity == "unfamiliarity":
            return self._unfamiliarity_function()
        raise InputError(f"expected labels, confidence or unfamiliarity, not {quantity!r}")

    @abc.abstractmethod
    def _unfamiliarity_function(self) -> TileFunction: ...

    @abc.abstractmethod
    def _find_places(self, glances: list[tuple[Box, Glance]]) -> np.ndarray: ...

    def _lazy(self, quantity: Quantity) -> Any:
        tiles = choose_tiles(self._reader, self._tile, VIEW_PIXELS)
        dtype = value_table(self.classes).dtype if quantity == "labels" else np.float32
        return lazy_tiles(quantity, self.tile_function(quantity), tiles, self.grid.ndim, dtype)


def _labels(labeller: Labeller, values: np.ndarray, tile: Box) -> np.ndarray:
    return look_up(values, labeller.label(tile, False).classes)


def _confidence(labeller: Labeller, tile: Box) -> np.ndarray:
    return np.asarray(labeller.label(tile, True).confidence)
