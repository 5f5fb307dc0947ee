"""A copy of a dask array that fills as it is read, so that a few labels cost a few blocks."""

import bisect
import copy
import itertools
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING

import dask
import numpy as np
from dask.core import flatten, istask
from dask.optimization import cull
from dask.typing import Key
from dask.utils import SerializableLock

from tiledseg.io import storage
from tiledseg.io.image import Image, reader_of
from tiledseg.io.images.source import Window, spans_of
from tiledseg.pipeline.execution import staging
from tiledseg.pipeline.execution.resources import open_client
from tiledseg.pipeline.execution.tempdir import TempDir

if TYPE_CHECKING:
    import dask.array

Graph = Mapping[Key, object]

_LOCKS = 256  # Blocks share them, and seldom wait for one another.


def is_lazy(image: Image) -> bool:
    """Return whether an image's pixels have yet to be computed."""
    return image.location is None and dask.is_dask_collection(_array_of(image))


def readable(image: Image) -> Image:
    """Return an image that tasks can read, and of whose lazy blocks none is computed twice.

    Blocks that share work are computed together, and so are those that a cluster may hold.
    """
    if not is_lazy(image) or open_client():
        return staging.shareable(image)
    array = _array_of(image)
    graph = dict(array.__dask_graph__())
    if type(array._meta) is not np.ndarray or _share_tasks(array, graph):
        return staging.shareable(image)
    filling = copy.copy(image)
    reader = reader_of(filling)
    reader.handle = reader.handle.holding(_FillingCopy(array, graph))
    return filling


def _array_of(image: Image) -> "dask.array.Array":
    return reader_of(image).handle.open().levels[0]  # type: ignore[return-value]


def _share_tasks(array: "dask.array.Array", graph: Graph) -> bool:
    """Return whether any task, and not just a constant, is needed for more than one block."""
    seen: set[Key] = set()
    for key in flatten(array.__dask_keys__()):
        needed, _ = cull(graph, [key])
        tasks = {name for name, node in needed.items() if istask(node)}
        if not seen.isdisjoint(tasks):
            return True
        seen |= tasks
    return False


class _FillingCopy:
    """A `LazyArray` that computes each block when it is first read, and keeps it in a file."""

    def __init__(self, array: "dask.array.Array", graph: Graph) -> None:
        self.shape = array.shape
        self.dtype = array.dtype
        self._name = array.name
        self._edges = [[0, *itertools.accumulate(sizes)] for sizes in array.chunks]
        self._graph = graph
        self._folder = TempDir()
        self._locks = [SerializableLock() for _ in range(_LOCKS)]

    def __getitem__(self, window: Window) -> np.ndarray:
        self._folder.require_present()
        spans = spans_of(window, self.shape)
        values = np.empty([len(span) for span in spans], self.dtype)
        for pieces in itertools.product(*map(_pieces, spans, self._edges)):
            position, in_block, in_window = zip(*pieces, strict=True)
            values[in_window] = self._block(position)[in_block]
        return values

    def _block(self, position: tuple[int, ...]) -> np.ndarray:
        path = f"{self._folder.location}/{'/'.join(map(str, position))}.npy"
        with self._locks[hash(position) % _LOCKS]:
            if not os.path.exists(path):
                key = (self._name, *position)
                needed, _ = cull(self._graph, [key])
                storage.write_array(path, np.asarray(dask.get(needed, key)))
        return np.load(path, mmap_mode="r")


def _pieces(span: range, edges: list[int]) -> list[tuple[int, slice, slice]]:
    """Return, along one axis, each block of a span, the part of it wanted, and where that goes."""
    first = bisect.bisect_right(edges, span.start) - 1
    pieces = []
    for position in range(first, bisect.bisect_left(edges, span.stop)):
        origin = edges[position]
        start = max(span.start, origin)
        stop = min(span.stop, edges[position + 1])
        in_block = slice(start - origin, stop - origin)
        pieces.append((position, in_block, slice(start - span.start, stop - span.start)))
    return pieces
