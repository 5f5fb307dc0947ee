"""A result that has an index behind it, so that what needs no smoothing is a look-up."""

import functools
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from tiledseg.algorithms.familiarity import unfamiliarity
from tiledseg.algorithms.labelling import look_up
from tiledseg.box import Box
from tiledseg.classes import value_table
from tiledseg.pipeline.classes_mode import ClassLabeller
from tiledseg.pipeline.glance import Glance, glance_stride
from tiledseg.pipeline.labeller import Labeller
from tiledseg.pipeline.lazy import lazy_tiles
from tiledseg.pipeline.lookup import Lookup
from tiledseg.pipeline.overview import Overview
from tiledseg.pipeline.result import Quantity, Result, TileFunction
from tiledseg.pipeline.strokes import Strokes

if TYPE_CHECKING:
    from tiledseg.pipeline.index import Index


class IndexResult(Result):
    """The `Result` of `Index.segment`. `nodes` are the strokes' `known_points`."""

    def __init__(
        self,
        index: "Index",
        labeller: Labeller,
        strokes: Strokes,
        nodes: np.ndarray,
        tile: int | None,
    ) -> None:
        reader = index.lookup.reader
        inputs = [index.location, *reader.locations, *filter(None, [strokes.location])]
        super().__init__(labeller, reader, strokes.classes, inputs, tile)
        self._index, self._nodes = index, nodes

    def pyramid_of(self, quantity: Quantity) -> list[Any]:
        """Look all but the first level up in the index's overview, where the mode allows."""
        if (table := self._table(quantity)) is None:
            return super().pyramid_of(quantity)
        overview, levels = self._index.overview(), [self._lazy(quantity)]
        for level, chunks in list(enumerate(overview.levels))[1:]:
            function = functools.partial(_look_up_overview, overview, level, table)
            levels.append(lazy_tiles(quantity, function, chunks, self.grid.ndim, table.dtype))
        return levels

    def estimated_pixels(self) -> dict[str, int] | None:
        """Estimate each class's pixels at once, without smoothing. None in objects mode."""
        if (table := self._table("labels")) is None:
            return None
        counts = self._index.overview().counts
        return {entry.name: int(counts[table == entry.value].sum()) for entry in self.classes}

    @cached_property
    def _unfamiliarity(self) -> np.ndarray:
        index = self._index
        return np.pad(unfamiliarity(index.representatives, self._nodes, index.delta), (1, 0))

    def _table(self, quantity: Quantity) -> np.ndarray | None:
        """Return a quantity by global id, if appearance alone decides it."""
        if quantity == "unfamiliarity":
            return self._unfamiliarity
        if not isinstance(self._labeller, ClassLabeller):
            return None
        scores = self._labeller.solution.scores[:, 1:]
        if quantity == "confidence":
            return np.pad(scores.max(axis=0), (1, 0))
        return value_table(self.classes)[np.r_[0, 1 + scores.argmax(axis=0)]]

    def _unfamiliarity_function(self) -> TileFunction:
        return functools.partial(_look_up_checked, self._index.lookup, self._unfamiliarity)

    def _find_places(self, glances: list[tuple[Box, Glance]]) -> np.ndarray:
        ids = self._index.overview().sample(glance_stride(self._reader))
        glance = Glance(ids, self._unfamiliarity[ids])
        return glance.places(self._reader, self._index.representatives, self._index.delta)


def _look_up_overview(overview: Overview, level: int, table: np.ndarray, box: Box) -> np.ndarray:
    return look_up(table, overview.read(level, box))


def _look_up_checked(lookup: Lookup, table: np.ndarray, tile: Box) -> np.ndarray:
    lookup.pixels(tile)
    return look_up(table, lookup.ids(tile))
