"""A result as a pyramid that is read at once, and becomes exact wherever it is looked at."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import zict

from tiledseg.box import Box, Tiling, triple
from tiledseg.io.pyramid import halvings
from tiledseg.label.frame import LabelledFrame
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.execution.resources import thread_count
from tiledseg.progress import Progress, Step
from tiledseg.quantities import QUANTITIES
from tiledseg.results.result import Result, labelled_image

_KEPT_BYTES = 2**27
_QUICK_CHUNKS = 20  # About as many as are labelled while a user would not mind waiting.


@dataclass(frozen=True)
class Viewport:
    """What is on the screen: a frame's number, pixels of the working grid, and a pyramid level."""

    frame: int
    box: Box
    level: int


class RefiningPyramid:
    """One quantity, or one class's plane of it. Level n has every ``2 ** n``-th pixel in y and x.

    Reading `levels` labels nothing. A chunk that has not been refined is a look-up of the context
    where there is an index, and otherwise 0.
    """

    def __init__(self, result: Result, quantity: str = "labels", plane: int | None = None) -> None:
        labelled = labelled_image(result)
        self._frames, self._what = labelled.frames, (quantity, plane)
        self._chunks, self._rough = labelled.chunked.chunks, labelled.rough_pyramid(quantity)
        self._exact = zict.LRU[Any, Any](_KEPT_BYTES, {}, weight=lambda _, entry: entry[1].nbytes)
        self._dtype, frames = (
            labelled.frames[-1].dtype_of(quantity),
            (len(labelled.frames),) * bool(result.times),
        )
        self.levels = [
            Level(
                self._read,
                number,
                frames + level.shape[-result.grid.ndim :],
                self._dtype,
                bool(frames),
            )
            for number, level in enumerate(halvings(self._chunks))
        ]

    def is_quick(self, view: Viewport) -> bool:
        """Return whether making a view exact takes about as long as showing it roughly first."""
        return len(self._missing(view)) <= _QUICK_CHUNKS

    def refine(self, view: Viewport, progress: Progress, on_change: Callable[[], None]) -> None:
        """Label the chunks in a view, from its middle outwards. Raise from `progress` to stop."""
        missing, chunks, groups = self._missing(view), self._chunks, dict[int, list[int]]()
        # Neighbouring chunks share their halo, but small groups keep a new stroke from waiting.
        factor = (1, 1, 2) if len(missing) <= _QUICK_CHUNKS else (1, 4, 4)
        tiles = Tiling(chunks.shape, triple(np.multiply(chunks.cell, factor)))
        for number in missing:
            groups.setdefault(tiles.number(chunks[number].start), []).append(number)
        middle = np.add(view.box.start, view.box.stop) / 2
        boxes = sorted(
            map(chunks.around, groups.values()), key=lambda b: math.dist(b.start, middle)
        )
        shared = self._frames[view.frame], self._what, view.level
        size = _QUICK_CHUNKS if len(missing) <= _QUICK_CHUNKS else thread_count()
        for first in range(0, len(boxes), size):
            progress(Step("Refining the view", first, len(boxes)))
            for found in Executor(locally=True).map(
                "", _label, shared, boxes[first : first + size]
            ):
                self._exact.update({(view.frame, n): (view.level, values) for n, values in found})
            on_change()

    def _missing(self, view: Viewport) -> list[int]:
        numbers = self._chunks.touching(view.box)
        return [n for n in numbers if self._exact.get((view.frame, n), [np.inf])[0] > view.level]

    def _read(self, level: int, frame: int, box: Box) -> np.ndarray:
        step, plane = (1, 2**level, 2**level), self._what[1]
        numbers = self._chunks.touching(box.scaled(step))
        entries = {number: self._exact.get((frame, number)) for number in numbers}
        exact = {number: entry for number, entry in entries.items() if entry and entry[0] <= level}
        values = np.zeros(box.shape, self._dtype)
        if self._rough and len(exact) < len(entries):
            values[:] = self._rough.read(level, box, plane)
        for number, (own, kept) in exact.items():
            chunk, factor = self._chunks[number], 2 ** (level - own)
            cells = chunk.coarsened(step)
            kept = kept[chunk.coarsened((1, 2**own, 2**own)).every((1, factor, factor))]
            values[(cells & box).within(box).slices] = kept[(cells & box).within(cells).slices]
        return values


@dataclass(frozen=True)
class Level:
    """An array that napari can slice."""

    read: Callable[[int, int, Box], np.ndarray]
    number: int
    shape: tuple[int, ...]
    dtype: np.dtype
    has_frames: bool

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of pixels."""
        return math.prod(self.shape)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return self[()]

    def __getitem__(self, key: Any) -> np.ndarray:
        key = (*(key if isinstance(key, tuple) else [key]), *[slice(None)] * self.ndim)[: self.ndim]
        picks = [np.arange(size)[part] for size, part in zip(self.shape, key, strict=True)]
        if not all(pick.size for pick in picks):
            return np.empty([pick.size for pick in picks if pick.ndim], self.dtype)
        frames, spatial = (picks[0], picks[1:]) if self.has_frames else (np.array(0), picks)
        spatial = [np.array(0)] * (3 - len(spatial)) + spatial
        box = Box(triple(at.min() for at in spatial), triple(at.max() + 1 for at in spatial))
        values = np.array([self.read(self.number, int(frame), box) for frame in frames.ravel()])
        for axis, at in enumerate(spatial, 1):
            values = values if at.size == values.shape[axis] else values.take(at - at.min(), axis)
        return values.reshape([pick.size for pick in picks if pick.ndim])


def _label(
    shared: tuple[LabelledFrame, tuple[str, int | None], int], tile: Box
) -> Sequence[tuple[int, np.ndarray]]:
    frame, (name, plane), level = shared
    chunks, found = frame.source.chunked.chunks, []
    for pixels in frame.chunks_in(tile):
        values = QUANTITIES[name].compute(pixels)
        values = (values if plane is None else values[plane])[
            pixels.chunk.every((1, 2**level, 2**level))
        ]
        found.append((chunks.number(pixels.chunk.start), values.astype(frame.dtype_of(name))))
    return found
