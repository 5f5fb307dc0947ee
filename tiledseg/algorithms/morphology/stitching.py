"""A plane's regions as polygons: those within a tile at once, and the rest when all are seen."""

import collections
import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tiledseg.algorithms.morphology.components import Components, group
from tiledseg.algorithms.morphology.outlines import Corners
from tiledseg.box import Box
from tiledseg.polygons import Polygons

_LEFT_OUT = -1
_BATCH_VERTICES = 2**18


class Regions(NamedTuple):
    """Connected regions, with each one's value in the raster and its area."""

    polygons: Polygons
    values: np.ndarray
    areas: np.ndarray


class Pieces(NamedTuple):
    """The parts of regions that reach a tile's border, numbered from 0.

    `top`, `bottom`, `left` and `right` have the piece of each pixel on that side, or -1.
    """

    corners: Corners
    values: np.ndarray
    areas: np.ndarray
    top: np.ndarray
    bottom: np.ndarray
    left: np.ndarray
    right: np.ndarray


class TracedTile(NamedTuple):
    """The regions that lie within a tile, and the pieces that may go on in the next."""

    whole: Regions
    cut: Pieces


def trace_tile(components: Components, areas: np.ndarray, tile: Box) -> TracedTile:
    """Trace the components of a tile of one plane, except those of 0."""
    _, top, left = tile.start
    corners = Corners.of(components, top, left)
    sides = [components.face(axis, side) for axis in (1, 2) for side in (0, -1)]
    reaches_border = np.zeros(len(components), np.bool_)
    reaches_border[np.concatenate(sides)] = True
    is_whole = (components.values != 0) & ~reaches_border
    is_cut = (components.values != 0) & reaches_border
    polygons = corners.renumbered(_numbered(is_whole)).polygons()
    pieces = _numbered(is_cut)
    return TracedTile(
        Regions(polygons, components.values[is_whole], areas[is_whole]),
        Pieces(
            corners.renumbered(pieces),
            components.values[is_cut],
            areas[is_cut],
            *(pieces[side] for side in sides),
        ),
    )


def _numbered(is_kept: np.ndarray) -> np.ndarray:
    return np.where(is_kept, np.cumsum(is_kept, dtype=np.int32) - 1, _LEFT_OUT)


class _Side(NamedTuple):
    """The pieces along a tile's side, as numbered in the whole plane, and their values."""

    pieces: np.ndarray
    values: np.ndarray


class Stitcher:
    """Joins the pieces of one plane's tiles, which must come row by row.

    Attributes
    ----------
    vertices : int
        How many are held.
    """

    def __init__(self) -> None:
        self.vertices = 0
        self._count = 0
        self._corners = collections.deque[Corners]()
        self._values: list[np.ndarray] = []
        self._areas: list[np.ndarray] = []
        self._links = [np.empty((2, 0), np.int32)]
        # The sides that wait for the next tile, by that tile's start.
        self._above: dict[tuple[int, int], _Side] = {}
        self._before: dict[tuple[int, int], _Side] = {}

    def add(self, tile: Box, cut: Pieces) -> None:
        """Hold a tile's pieces, and link them to those above and to the left."""
        values = np.append(cut.values, 0)  # The last is that of `_LEFT_OUT`.

        def side(pieces: np.ndarray) -> _Side:
            return _Side(pieces + self._count, values[pieces])

        (_, top, left), (_, bottom, right) = tile.start, tile.stop
        if top:
            self._link(self._above.pop((top, left)), side(cut.top))
        if left:
            self._link(self._before.pop((top, left)), side(cut.left))
        self._above[bottom, left] = side(cut.bottom)
        self._before[top, right] = side(cut.right)
        regions = cut.corners.regions + self._count
        self._corners.append(dataclasses.replace(cut.corners, regions=regions))
        self._values.append(cut.values)
        self._areas.append(cut.areas)
        self._count += len(cut.values)
        self.vertices += len(cut.corners)

    def joined(self) -> Iterator[Regions]:
        """Yield the whole regions in batches, and let go of the pieces."""
        region_of = group(self._count, *np.concatenate(self._links, axis=1))
        areas = np.bincount(region_of, np.concatenate(self._areas))
        _, first_pieces = np.unique(region_of, return_index=True)
        values = np.concatenate(self._values)[first_pieces]
        # Tracing takes ten times the memory of the corners, so it takes few regions at a time.
        vertices = np.zeros(len(areas), np.int64)
        for corners in self._corners:
            np.add.at(vertices, region_of[corners.regions], 1)
        batch_of = np.cumsum(vertices) // _BATCH_VERTICES
        batches = collections.defaultdict[int, list[Corners]](list)
        while self._corners:
            corners = self._corners.popleft().renumbered(region_of)
            in_batch = batch_of[corners.regions]
            for batch in np.flatnonzero(np.bincount(in_batch)).tolist():
                batches[batch].append(corners.where(in_batch == batch))
        for batch in sorted(batches):
            members = slice(*np.searchsorted(batch_of, [batch, batch + 1]))
            polygons = Corners.summed(batches.pop(batch)).polygons()
            yield Regions(polygons, values[members], areas[members])

    def _link(self, first: _Side, second: _Side) -> None:
        goes_on = (first.values == second.values) & (first.values != 0)
        is_repeat = goes_on[:-1] & (first.values[1:] == first.values[:-1])
        goes_on[1:] &= ~is_repeat
        self._links.append(np.array([first.pieces[goes_on], second.pieces[goes_on]]))
