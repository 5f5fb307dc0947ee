"""A result's quantities as dask arrays, at full size and at coarser levels."""

import functools
import math
import operator
from typing import TYPE_CHECKING

from tiledseg.io.image import with_coordinates
from tiledseg.io.outputs.legend import attributes_of
from tiledseg.io.pyramid import halvings
from tiledseg.label.frame import TilePixels
from tiledseg.label.image import LabelledImage
from tiledseg.pipeline.execution.dask_array import (
    LazyArray,
    from_tile_work,
    lazy_tiles,
    over_time,
    tile_work,
)
from tiledseg.pipeline.source.tile_size import VIEW_PIXELS, choose_tiles

if TYPE_CHECKING:
    import dask.array

_MOST_EXACT_PIXELS = 2**24  # Labelling so many takes about half a second.


class Arrays:
    """Makes them from one prediction for each tile. It refuses tiles that will not fit."""

    def __init__(self, labelled: LabelledImage) -> None:
        self._labelled = labelled
        self._tiles = choose_tiles(labelled.chunked, labelled.tile, VIEW_PIXELS)

    def described(self, quantity: str) -> LazyArray:
        """Return a quantity, with the image's coordinates if it has any."""
        classes = self._labelled.finishing.classes
        names = [entry.name for entry in classes]
        attributes = attributes_of(classes) if quantity == "labels" else {}
        return with_coordinates(self._labelled.image, self._full(quantity), names, attributes)

    def pyramid(self, quantity: str) -> list["dask.array.Array"]:
        """Return a quantity's levels. Those of a large index are looked up from its ids."""
        chunked, grid = self._labelled.chunked, self._labelled.image.grid
        full = self._full(quantity)
        levels = halvings(chunked.chunks)
        arrays = [full[..., :: 2**level, :: 2**level] for level in range(len(levels))]
        is_large = math.prod(grid.shape) > _MOST_EXACT_PIXELS
        rough = self._labelled.rough_pyramid(quantity) if is_large else None
        if rough is None:
            return arrays
        for level in range(max(rough.ids.first_level, 1), len(levels)):
            arrays[level] = lazy_tiles(
                quantity,
                identity=(full.name, level),
                function=functools.partial(rough.read_checked, level),
                tiles=levels[level],
                ndim=grid.ndim,
                dtype=full.dtype,
                leading=rough.frame.leading_shape(quantity),
                prepare=chunked.stamp,
            )
        return arrays

    def _full(self, quantity: str) -> "dask.array.Array":
        frame = self._labelled.frames[-1]
        finish = operator.methodcaller("compute", quantity)
        dtype = frame.dtype_of(quantity)
        leading = frame.leading_shape(quantity)
        arrays = [from_tile_work(quantity, work, finish, dtype, leading) for work in self._work]
        return over_time(arrays, self._labelled.image.times)

    @functools.cached_property
    def _work(self) -> list["dask.array.Array"]:
        """Each frame's predictions, which all quantities share."""
        return [
            tile_work(
                "predict",
                identity=frame.content_hash,
                function=functools.partial(TilePixels, frame),
                tiles=self._tiles,
                ndim=self._labelled.image.grid.ndim,
            )
            for frame in self._labelled.frames
        ]
