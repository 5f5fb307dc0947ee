"""Windows of an array that is stored in chunks of any shape, each decoded as seldom as may be."""

import collections
import functools
import itertools
import math
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Protocol

import numpy as np

from tiledseg.box import divide_up
from tiledseg.io.images.planes import MAX_WHOLE_BYTES
from tiledseg.io.images.source import LazyArray, Window, spans_of

Position = tuple[int, ...]
"""A chunk's place in the grid of chunks."""

Decode = Callable[[Position], np.ndarray | None]
"""Returns a chunk's values, or None if it was never written."""

LARGE_CHUNK_BYTES = 2**22
"""From here, it costs nothing to ask for each chunk alone, however slow a library is to start."""

_MOST_WASTE = 4  # Values decoded for each that is wanted. Halos alone stay below it.
_LEAST_KEPT_BYTES = 2**27
_LEAST_KEPT_CHUNKS = 8


class Chunks(Protocol):
    """Where the chunks of a `ChunkedArray` come from."""

    def decoder(self) -> Decode:
        """Return what decodes the chunks of one read."""

    def stamp(self, position: Position) -> Hashable:
        """Return what changes when a chunk is written."""


class ChunkedArray:
    """A `LazyArray` of chunks. One that was never written holds `fill`, or with None is masked.

    While the reads use only a small part of the chunks that they touch, as they do of whole
    planes, strips or stretches of time, the latest chunks are kept. `plain` is a library's own
    reader of the same values, for all other reads.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        dtype: np.dtype,
        chunk_shape: tuple[int, ...],
        chunks: Chunks,
        fill: float | None = 0,
        plain: LazyArray | None = None,
    ) -> None:
        self.shape = shape
        self.dtype = dtype
        self._chunk_shape = chunk_shape
        self._chunks = chunks
        self._fill = fill
        self._plain = plain
        self._kept = _Kept(math.prod(map(min, chunk_shape, shape)) * dtype.itemsize)

    def __getitem__(self, window: Window) -> np.ndarray:
        spans = spans_of(window, self.shape)
        shape = [len(span) for span in spans]
        positions, in_chunks, in_window = zip(*map(_pieces, spans, self._chunk_shape), strict=True)
        wanted_bytes = math.prod(shape) * self.dtype.itemsize
        decode = self._chunks.decoder()
        if self._kept.suits(math.prod(map(len, positions)), wanted_bytes):
            decode = functools.partial(self._kept.chunk, decode, self._chunks.stamp)
        elif self._plain is not None:
            return self._plain[window]
        values = np.empty(shape, self.dtype)
        pieces = (itertools.product(*along) for along in (positions, in_chunks, in_window))
        for position, part, place in zip(*pieces, strict=True):
            chunk = decode(position)
            if chunk is not None:
                if isinstance(chunk, np.ma.MaskedArray):
                    values = np.ma.asarray(values)
                values[place] = chunk[part]
            elif self._fill is not None:
                values[place] = self._fill
            else:
                values[place] = 0
                values = np.ma.asarray(values)
                values[place] = np.ma.masked
        return values


def keeping_chunks(
    array: LazyArray,
    chunk_shape: Sequence[int] | None,
    stamp: Callable[[Position], Hashable] | None = None,
) -> LazyArray:
    """Wrap a library's array. One file needs no `stamp`, being opened again when it changes."""
    if chunk_shape is None:
        return array
    cell = tuple(chunk_shape)
    return ChunkedArray(array.shape, array.dtype, cell, _Windows(array, cell, stamp), plain=array)


class _Windows:
    """The `Chunks` of an array that is read by window."""

    def __init__(
        self,
        array: LazyArray,
        chunk_shape: tuple[int, ...],
        stamp: Callable[[Position], Hashable] | None,
    ) -> None:
        self._array = array
        self._chunk_shape = chunk_shape
        self._stamp = stamp

    def decoder(self) -> Decode:
        return self._read

    def stamp(self, position: Position) -> Hashable:
        return self._stamp(position) if self._stamp else None

    def _read(self, position: Position) -> np.ndarray:
        axes = zip(position, self._chunk_shape, self._array.shape, strict=True)
        window = tuple(slice(at * step, min((at + 1) * step, size)) for at, step, size in axes)
        return self._array[window]


class _Slot:
    """A chunk that is kept. Its lock lets one thread decode it while the others wait."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.is_filled = False
        self.stamp: Hashable = None
        self.values: np.ndarray | None = None


class _Kept:
    """The most recently used chunks of one array."""

    def __init__(self, chunk_bytes: int) -> None:
        self._chunk_bytes = max(chunk_bytes, 1)
        self._most = max(MAX_WHOLE_BYTES // self._chunk_bytes, 1)
        self._room = max(_LEAST_KEPT_BYTES // self._chunk_bytes, _LEAST_KEPT_CHUNKS)
        self._touched_bytes = 0
        self._wanted_bytes = 0
        self._slots = collections.OrderedDict[Position, _Slot]()
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[object, ...]:
        return _Kept, (self._chunk_bytes,)

    def suits(self, chunks: int, wanted_bytes: int) -> bool:
        """Count a read that touches some chunks, and return whether it should keep them."""
        with self._lock:
            self._touched_bytes += chunks * self._chunk_bytes
            self._wanted_bytes += wanted_bytes
            if self._touched_bytes <= _MOST_WASTE * self._wanted_bytes:
                self._slots.clear()
                return False
            if chunks > self._most:  # Each would be dropped before it is wanted again.
                return False
            self._room = max(self._room, 2 * chunks)
            return True

    def chunk(
        self, decode: Decode, stamp_of: Callable[[Position], Hashable], position: Position
    ) -> np.ndarray | None:
        """Return a chunk, decoded afresh if it is not kept or has been written since."""
        with self._lock:
            slot = self._slots.pop(position, None) or _Slot()
            self._slots[position] = slot
            if len(self._slots) > min(self._room, self._most):
                self._slots.popitem(last=False)
        stamp = stamp_of(position)  # Taken first, so that a write meanwhile is noticed later.
        with slot.lock:
            if not slot.is_filled or slot.stamp != stamp:
                slot.values = decode(position)
                slot.stamp = stamp
                slot.is_filled = True
            return slot.values


def _pieces(span: range, step: int) -> tuple[range, list[slice], list[slice]]:
    """Return, along one axis, the chunks of a span, the part wanted of each, and where it goes."""
    positions = range(span.start // step, divide_up(span.stop, step))
    in_chunk = []
    in_window = []
    for position in positions:
        origin = position * step
        start = max(span.start, origin)
        stop = min(span.stop, origin + step)
        in_chunk.append(slice(start - origin, stop - origin))
        in_window.append(slice(start - span.start, stop - span.start))
    return positions, in_chunk, in_window
