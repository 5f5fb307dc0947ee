"""A result as a pyramid that is read at once, and becomes exact wherever it is looked at."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import zict

from tiledseg.box import Box, Tiling, Triple, triple
from tiledseg.drawn.strokes import on_chunks, raster_of
from tiledseg.io.pyramid import halvings
from tiledseg.label.frame import LabelledFrame
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.execution.resources import local_threads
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


class _Key(NamedTuple):
    frame: int
    chunk: int


class _Labelled(NamedTuple):
    """A chunk's exact values, at every ``2 ** level``-th pixel."""

    level: int
    values: np.ndarray


class RefiningPyramid:
    """One quantity, or one class's plane of it. Level n has every ``2 ** n``-th pixel in y and x.

    Reading labels nothing. A chunk that has not been refined is a look-up of the context where
    there is an index, and otherwise 0. A look-up would bring back the errors that strokes and edits
    have corrected. So near those, a chunk is as it was in the `earlier` pyramid, or else 0.
    """

    def __init__(
        self,
        result: Result,
        quantity: str = "labels",
        plane: int | None = None,
        earlier: "RefiningPyramid | None" = None,
    ) -> None:
        labelled = labelled_image(result)
        self._frames = labelled.frames
        self._what = (quantity, plane)
        self._classes = labelled.frames[-1].classes
        self._chunks = labelled.chunked.chunks
        self._rough = labelled.rough_pyramid(quantity)
        self._dtype = labelled.frames[-1].dtype_of(quantity)
        self._exact = zict.LRU[_Key, _Labelled](
            _KEPT_BYTES, {}, weight=lambda _, entry: entry.values.nbytes
        )
        self._marks = _marks_by_chunk(labelled.frames[-1]) if self._rough else {}
        self._corrected = self._near(self._marks)
        self._inherited: dict[_Key, _Labelled] = {}
        self._just_marked: set[int] = set()
        if earlier:
            self._inherit(earlier)
        frames = (len(labelled.frames),) if result.times else ()
        shapes = [frames + level.shape[-result.grid.ndim :] for level in halvings(self._chunks)]
        self.levels = [
            Level(self.read, number, shape, self._dtype, bool(frames))
            for number, shape in enumerate(shapes)
        ]

    def is_exact(self, view: Viewport) -> bool:
        """Return whether a view shows what an export would give."""
        return not self._missing(view)

    def refine(
        self,
        view: Viewport,
        progress: Progress,
        on_change: Callable[[], None],
        only_quickly: bool = False,
    ) -> None:
        """Label the chunks in a view, corrections first. Raise from `progress` to stop.

        `only_quickly` labels a small view, or else only the chunks of the newest marks.
        """
        missing = self._missing(view)
        if only_quickly and len(missing) > _QUICK_CHUNKS:
            missing = [n for n in missing if n in self._just_marked][:_QUICK_CHUNKS]
        is_quick = len(missing) <= _QUICK_CHUNKS
        # Neighbouring chunks share their halo, but small groups keep a new stroke from waiting.
        groups = self._grouped(missing, view, (1, 1, 2) if is_quick else (1, 4, 4))
        shared = self._frames[view.frame], self._what, view.level
        size = _QUICK_CHUNKS if is_quick else local_threads()
        for first in range(0, len(groups), size):
            progress(Step("Refining the view", first, len(groups)))
            for found in Executor(locally=True).map("", _label, shared, groups[first:][:size]):
                for number, values in found:
                    self._exact[_Key(view.frame, number)] = _Labelled(view.level, values)
            on_change()

    def read(self, level: int, frame: int, box: Box) -> np.ndarray:
        """Return a window of a level, in the frame of some number."""
        step = (1, 2**level, 2**level)
        numbers = self._chunks.touching(box.scaled(step))
        known = {number: self._best(_Key(frame, number), level) for number in numbers}
        values = np.zeros(box.shape, self._dtype)
        if self._rough and not all(known.values()):
            values[:] = self._rough.read(level, box, self._what[1])
        for number, entry in known.items():
            if entry is None and number not in self._corrected:
                continue
            chunk = self._chunks[number]
            cells = chunk.coarsened(step)
            target = values[(cells & box).within(box).slices]
            if entry is None:
                target[:] = 0
                continue
            factor = 2 ** (level - entry.level)
            own_cells = chunk.coarsened((1, 2**entry.level, 2**entry.level))
            kept = entry.values[own_cells.every((1, factor, factor))]
            target[:] = kept[(cells & box).within(cells).slices]
        return values

    def _best(self, key: _Key, level: int) -> _Labelled | None:
        entries = (self._exact.get(key), self._inherited.get(key))
        return next((entry for entry in entries if entry and entry.level <= level), None)

    def _missing(self, view: Viewport) -> list[int]:
        numbers = self._chunks.touching(view.box)
        entries = {number: self._exact.get(_Key(view.frame, number)) for number in numbers}
        return [n for n, entry in entries.items() if entry is None or entry.level > view.level]

    def _grouped(self, numbers: list[int], view: Viewport, factor: Triple) -> list[Box]:
        """Return boxes of chunks: those with corrections, and then from the middle outwards."""
        chunks = self._chunks
        tiles = Tiling(chunks.shape, triple(np.multiply(chunks.cell, factor)))
        groups: dict[int, list[int]] = {}
        for number in numbers:
            groups.setdefault(tiles.number(chunks[number].start), []).append(number)
        middle = np.add(view.box.start, view.box.stop) / 2

        def urgency(group: list[int]) -> tuple[bool, float]:
            return self._corrected.isdisjoint(group), math.dist(chunks[group[0]].start, middle)

        return [chunks.around(group) for group in sorted(groups.values(), key=urgency)]

    def _near(self, numbers: Iterable[int]) -> set[int]:
        """Return these chunks, and those within reach of their strokes."""
        chunked = self._frames[-1].source.chunked
        windows = (chunked.window(self._chunks[number]) for number in numbers)
        return {number for window in windows for number in self._chunks.touching(window)}

    def _inherit(self, earlier: "RefiningPyramid") -> None:
        numbers = self._marks.keys() | earlier._marks.keys()
        self._just_marked = {n for n in numbers if self._marks.get(n) != earlier._marks.get(n)}
        if (earlier._what, earlier._classes) != (self._what, self._classes):
            return
        for key in (_Key(0, number) for number in self._corrected - self._near(self._just_marked)):
            if entry := earlier._exact.get(key) or earlier._inherited.get(key):
                self._inherited[key] = entry


def _marks_by_chunk(frame: LabelledFrame) -> dict[int, list[str]]:
    """Return hashes of the strokes and the edits in each chunk that has any."""
    marks: dict[int, list[str]] = {}
    for drawn in filter(None, (frame.strokes, *frame.edits)):
        raster = raster_of(on_chunks(drawn, frame.source.chunked.chunks))
        for number, part in raster.chunks.items():
            marks.setdefault(number, []).append(f"{part.content_hash} {part.keys}")
    return marks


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
    chunks = frame.source.chunked.chunks
    found = []
    for pixels in frame.chunks_in(tile):
        values = QUANTITIES[name].compute(pixels)
        if plane is not None:
            values = values[plane]
        values = values[pixels.chunk.every((1, 2**level, 2**level))]
        found.append((chunks.number(pixels.chunk.start), values.astype(frame.dtype_of(name))))
    return found
