"""Rectangular windows on a ``(z, y, x)`` pixel grid, and regular grids of them."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import add, mul, sub
from types import EllipsisType

Triple = tuple[int, ...]
"""One integer for each of z, y and x. A flat image has a single z plane."""

Operator = Callable[[int, int], int]


def triple(values: Iterable[float]) -> Triple:
    """Return plain Python integers, which neither overflow nor trouble JSON."""
    return tuple(map(int, values))


def divide_up(size: int, step: int) -> int:
    """Return how many steps cover `size`."""
    return -(-size // step)


@dataclass(frozen=True)
class Box:
    """The pixels from `start` up to, but not including, `stop`."""

    start: Triple
    stop: Triple

    @classmethod
    def of_shape(cls, shape: Sequence[int]) -> "Box":
        """Return the box that holds a whole array."""
        return cls((0, 0, 0), triple(shape))

    @property
    def shape(self) -> Triple:
        """Pixels along each axis."""
        front, top, left = self.start
        back, bottom, right = self.stop
        return max(back - front, 0), max(bottom - top, 0), max(right - left, 0)

    @property
    def size(self) -> int:
        """Number of pixels."""
        return math.prod(self.shape)

    @property
    def slices(self) -> tuple[slice, ...]:
        """Index into an array that starts at the origin."""
        return tuple(map(slice, self.start, self.stop))

    @property
    def index(self) -> tuple[EllipsisType | slice, ...]:
        """Like `slices`, for an array that may have other axes in front."""
        return (..., *self.slices)

    def within(self, outer: "Box") -> "Box":
        """Return this box in the coordinates of an array that holds `outer`."""
        return self._combined(sub, sub, outer.start)

    def shifted(self, offset: Sequence[int]) -> "Box":
        """Return this box moved by `offset`."""
        return self._combined(add, add, offset)

    def every(self, stride: Sequence[int]) -> tuple[slice, ...]:
        """Return the index, into this box's array, of the pixels at multiples of `stride`."""
        firsts = (-start % step for start, step in zip(self.start, stride, strict=True))
        return tuple(map(slice, firsts, self.shape, stride))

    def coarsened(self, stride: Sequence[int]) -> "Box":
        """Return the pixels of `every` as a box on the grid that holds only those."""
        return self._combined(divide_up, divide_up, stride)

    def grown(self, halo: Sequence[int]) -> "Box":
        """Return this box with `halo` more pixels on both sides of each axis."""
        return self._combined(sub, add, halo)

    def scaled(self, factors: Sequence[int]) -> "Box":
        """Return this box on a grid that is `factors` times as fine."""
        return self._combined(mul, mul, factors)

    def _combined(self, at_start: Operator, at_stop: Operator, values: Sequence[int]) -> "Box":
        # Written out for each axis, because every chunk makes many boxes.
        front, top, left = self.start
        back, bottom, right = self.stop
        z, y, x = map(int, values)
        start = at_start(front, z), at_start(top, y), at_start(left, x)
        stop = at_stop(back, z), at_stop(bottom, y), at_stop(right, x)
        return Box(start, stop)

    def __and__(self, other: "Box") -> "Box":
        return Box(tuple(map(max, self.start, other.start)), tuple(map(min, self.stop, other.stop)))

    def __str__(self) -> str:
        axes = zip("zyx", self.start, self.stop, strict=True)
        spans = [f"{letter} {start}:{stop}" for letter, start, stop in axes]
        is_flat = self.stop[0] == 1
        return ", ".join(spans[1:] if is_flat else spans)


@dataclass(frozen=True)
class Tiling(Sequence[Box]):
    """An image of `shape` cut into cells of `cell` pixels from its origin, numbered by row."""

    shape: Triple
    cell: Triple

    @cached_property
    def counts(self) -> Triple:
        """Cells along each axis."""
        return triple(map(divide_up, self.shape, self.cell))

    def __len__(self) -> int:
        return math.prod(self.counts)

    def __iter__(self) -> Iterator[Box]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, number: int) -> Box:  # type: ignore[override]
        return self.at(self.position(number))

    def position(self, number: int) -> Triple:
        """Return a cell's ``(z, y, x)`` in the grid of cells."""
        _, rows, columns = self.counts
        return number // (rows * columns), number // columns % rows, number % columns

    def at(self, position: Sequence[int]) -> Box:
        """Return the cell at a ``(z, y, x)`` position in the grid of cells."""
        start = triple(map(mul, position, self.cell))
        return Box(start, triple(map(min, map(add, start, self.cell), self.shape)))

    def clip(self, box: Box) -> Box:
        """Return the part of `box` that is on the image."""
        return box & Box.of_shape(self.shape)

    def number(self, pixel: Sequence[int]) -> int:
        """Return the number of the cell that holds `pixel`."""
        _, rows, columns = self.counts
        z, y, x = (int(at) // step for at, step in zip(pixel, self.cell, strict=True))
        return (z * rows + y) * columns + x

    def around(self, numbers: Iterable[int]) -> Box:
        """Return the smallest box that holds some cells."""
        cells = [self[number] for number in numbers]
        if not cells:
            return Box.of_shape((0, 0, 0))
        start = [min(cell.start[axis] for cell in cells) for axis in range(3)]
        stop = [max(cell.stop[axis] for cell in cells) for axis in range(3)]
        return Box(tuple(start), tuple(stop))

    def cells_in(self, box: Box) -> Iterator[Box]:
        """Yield the cells that share a pixel with `box`, in order."""
        return map(self.__getitem__, self.touching(box))

    def touching(self, box: Box) -> Iterator[int]:
        """Yield the numbers of the cells that share a pixel with `box`, in order."""
        box = self.clip(box)
        if not box.size:
            return iter(())
        corners = (
            range(start - start % step, stop, step)
            for start, stop, step in zip(box.start, box.stop, self.cell, strict=True)
        )
        return map(self.number, itertools.product(*corners))
