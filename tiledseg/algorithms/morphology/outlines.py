"""Polygons along pixel edges, traced tile by tile and joined exactly.

A region is known by its corners. Each point between four pixels has a sign: the region's pixels to
its upper left and lower right, less those on the other diagonal. That is 0 inside and along a
straight edge, ±1 at a corner, and ±2 where two corners touch. Signs add up, so the corners of a
region are the sum of those of its pieces, be they runs of pixels or the parts in several tiles.

GDAL traces too, but it is not part of the core install, and pathologists need GeoJSON as well.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tiledseg.algorithms.kernels.jit import kernel
from tiledseg.algorithms.morphology.components import Components
from tiledseg.polygons import Polygons


@dataclass(frozen=True)
class Corners:
    """The corners of regions in a plane. Each region's are in order of y and x.

    Attributes
    ----------
    regions, y, x, signs : ndarray of shape (n,)
    """

    regions: np.ndarray
    y: np.ndarray
    x: np.ndarray
    signs: np.ndarray

    @classmethod
    def of(cls, components: Components, top: int, left: int) -> "Corners":
        """Return those of a plane's components, whose first pixel is at `top` and `left`."""
        y, start = np.divmod(components.starts[:-1], components.shape[2])
        stop = start + np.diff(components.starts)
        y += top
        runs = components.of_run
        # Two lists that are each in order already, which a stable sort makes use of.
        x = np.c_[start, stop].ravel() + left
        signs = np.tile(np.array([1, -1], np.int8), len(runs))
        upper = cls(runs.repeat(2), y.repeat(2), x, signs)
        lower = cls(upper.regions, upper.y + 1, x, -signs)
        return cls.summed([upper, lower])

    @classmethod
    def summed(cls, pieces: Sequence["Corners"]) -> "Corners":
        """Return the corners of the regions that pieces make up, in order of region."""
        regions = np.concatenate([piece.regions for piece in pieces])
        y = np.concatenate([piece.y for piece in pieces])
        x = np.concatenate([piece.x for piece in pieces])
        signs = np.concatenate([piece.signs for piece in pieces])
        keys = _keys(regions, y, x)
        order = np.argsort(keys, kind="stable")
        firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        sums = np.add.reduceat(signs[order], firsts, dtype=np.int8)
        remains = np.flatnonzero(sums)
        kept = order[firsts[remains]]
        return cls(regions[kept], y[kept], x[kept], sums[remains])

    def __len__(self) -> int:
        return len(self.signs)

    def renumbered(self, numbers: np.ndarray) -> "Corners":
        """Give each region its entry of `numbers`, and leave out those whose entry is negative."""
        regions = numbers[self.regions]
        return Corners(regions, self.y, self.x, self.signs).where(regions >= 0)

    def where(self, is_kept: np.ndarray) -> "Corners":
        """Return some of the corners."""
        return Corners(self.regions[is_kept], self.y[is_kept], self.x[is_kept], self.signs[is_kept])

    def polygons(self) -> Polygons:
        """Return a valid polygon for each region, which must be 4-connected and in order.

        Shells run anticlockwise if y points up. No vertex lies on a straight edge.
        """
        vertices = np.arange(len(self)).repeat(np.abs(self.signs))
        regions, y, x = self.regions[vertices], self.y[vertices], self.x[vertices]
        signs = self.signs[vertices]
        # Along a row, and along a column, each pair of a region's vertices bounds an edge.
        by_column = np.argsort(_keys(regions, x, y), kind="stable")
        # Where corners touch, each ring must turn around a pixel outside the region, or it would
        # touch itself. At +2, the edge from the left so goes on downwards.
        touching = np.flatnonzero(signs[by_column] == 2).reshape(-1, 2)
        by_column[touching] = by_column[touching[:, ::-1]]
        across = np.empty_like(by_column)
        across[by_column] = by_column.reshape(-1, 2)[:, ::-1].ravel()
        path, ring_starts = _follow(across, signs)
        ring_regions = regions[path[ring_starts[:-1]]]
        polygon_starts = np.append(
            np.flatnonzero(np.diff(ring_regions, prepend=-1)), len(ring_regions)
        )
        return Polygons(np.c_[x[path], y[path]], ring_starts, polygon_starts)


def _keys(first: np.ndarray, second: np.ndarray, third: np.ndarray) -> np.ndarray:
    """Return integers that sort as the triples do."""
    keys = first.astype(np.int64)
    for column in (second, third):
        keys *= int(column.max(initial=0)) + 1
        keys += column
    return keys


@kernel
def _follow(across: np.ndarray, signs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the vertices of each ring in turn, and where each ring starts among them.

    From a positive vertex a ring runs along the row to the other of its pair, and from there
    along the column to `across`. A region's first vertex is on its shell.
    """
    count = len(across)
    path = np.empty(count + count // 4, np.intp)  # A ring has at least four, and repeats one.
    ring_starts = np.zeros(count // 4 + 1, np.intp)
    is_seen = np.zeros(count // 2, np.bool_)
    rings = length = 0
    for pair in range(count // 2):
        if is_seen[pair]:
            continue
        vertex = 2 * pair if signs[2 * pair] > 0 else 2 * pair + 1
        while not is_seen[vertex // 2]:
            is_seen[vertex // 2] = True
            path[length] = vertex
            path[length + 1] = vertex ^ 1
            length += 2
            vertex = across[vertex ^ 1]
        path[length] = vertex
        length += 1
        rings += 1
        ring_starts[rings] = length
    return path[:length], ring_starts[: rings + 1]
