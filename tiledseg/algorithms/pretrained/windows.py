"""The overlapping windows that a network sees, and how their features are blended.

A network gives one feature vector, or token, for each square cell of pixels. The windows depend
only on the image's shape, so no token depends on the tiles.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tiledseg.box import Box, Tiling, Triple, triple

_LARGEST_SIDE = 576
_OVERLAP = 64


@dataclass(frozen=True)
class Windows:
    """Windows of one size that cover each plane of an image, in cells of `cell` pixels."""

    shape: Triple
    cell: int

    @cached_property
    def cells(self) -> Tiling:
        """The grid of cells."""
        return Tiling(self.shape, (1, self.cell, self.cell))

    @cached_property
    def positions(self) -> Tiling:
        """A grid with an entry for each window, which numbers them."""
        overlap = _OVERLAP // self.cell
        step = (_LARGEST_SIDE - _OVERLAP) // self.cell
        planes, *sides = self.cells.counts
        rows, columns = (max(math.ceil((cells - overlap) / step), 1) for cells in sides)
        return Tiling((planes, rows, columns), (1, 1, 1))

    @cached_property
    def size(self) -> Triple:
        """The cells in a window: as few as will cover the image with that many windows."""
        overlap = _OVERLAP // self.cell
        sides = zip(self.cells.counts[1:], self.positions.shape[1:], strict=True)
        height, width = (math.ceil((cells + (n - 1) * overlap) / n) for cells, n in sides)
        return 1, height, width

    def __getitem__(self, number: int) -> Box:
        """Return a window's cells."""
        position = self.positions.position(number)
        start = triple(starts[at] for starts, at in zip(self._starts, position, strict=True))
        return Box(start, triple(np.add(start, self.size)))

    def pixels(self, number: int) -> Box:
        """Return a window's pixels. The last cells may reach beyond the image."""
        return self[number].scaled(self.cells.cell)

    def cells_around(self, box: Box) -> Box:
        """Return the cells between whose centres the pixels of `box` lie."""
        near = box.grown((0, self.cell // 2, self.cell // 2))
        start = triple(np.floor_divide(near.start, self.cells.cell))
        return Box(start, near.coarsened(self.cells.cell).stop) & Box.of_shape(self.cells.counts)

    def touching(self, cells: Box) -> Iterator[int]:
        """Yield the numbers of the windows that hold any of these cells."""
        spans = []
        for axis, starts in enumerate(self._starts):
            first = np.searchsorted(starts, cells.start[axis] - self.size[axis], "right")
            spans.append(range(first, np.searchsorted(starts, cells.stop[axis])))
        return map(self.positions.number, itertools.product(*spans))

    def blend(self, cells: Box, tokens_of: Callable[[int], np.ndarray]) -> np.ndarray:
        """Return ``(features, z, y, x)`` from each window's ``(features, y, x)``.

        A window fades out across the overlap, because a token depends on all of its window, and
        neighbouring windows therefore disagree a little.
        """
        total = np.empty(0, np.float32)
        weights = np.zeros(cells.shape, np.float32)
        for number in self.touching(cells):
            tokens = tokens_of(number)
            if not total.size:
                total = np.zeros((len(tokens), *cells.shape), np.float32)
            window = self[number]
            here = (window & cells).within(cells).index
            there = (window & cells).within(window).index
            total[here] += tokens[:, None][there] * self._fade[there]
            weights[here] += self._fade[there]
        return total / weights

    def neighbours(self, axis: int, pixels: np.ndarray, cells: Box) -> tuple[np.ndarray, ...]:
        """Return the places in `cells` before and after coordinates, and the second's share."""
        at = np.clip((pixels + 0.5) / self.cell - 0.5, 0, self.cells.counts[axis] - 1)
        below = at.astype(np.intp)
        above = np.minimum(below + 1, cells.stop[axis] - 1)
        return below - cells.start[axis], above - cells.start[axis], (at - below).astype(np.float32)

    @cached_property
    def _starts(self) -> list[np.ndarray]:
        spans = zip(self.cells.counts, self.size, self.positions.shape, strict=True)
        return [np.arange(n) * (cells - size) // max(n - 1, 1) for cells, size, n in spans]

    @cached_property
    def _fade(self) -> np.ndarray:
        def ramps(length: int) -> np.ndarray:
            rising = np.arange(length) + 0.5
            return np.minimum(np.minimum(rising, rising[::-1]), _OVERLAP // self.cell)

        rows, columns = map(ramps, self.size[1:])
        return np.outer(rows, columns)[None].astype(np.float32)
