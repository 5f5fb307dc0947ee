"""Objects mode's stored pass: each chunk is contracted to a tree, and the trees are joined."""

import dataclasses
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from tiledseg.algorithms.objects.connectivity import (
    JoinedTrees,
    Tree,
    contract_chunk,
    with_shared_border,
)
from tiledseg.box import Box, Tiling, Triple, triple
from tiledseg.errors import DamagedIndexError, InputError
from tiledseg.io import storage
from tiledseg.io.chunk_files import ChunkFiles
from tiledseg.io.hashing import checksum
from tiledseg.json_types import Record
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.execution.shared_storage import require_visible
from tiledseg.pipeline.execution.tempdir import TempDir
from tiledseg.pipeline.indexing.records import pack, unpack, unpack_all
from tiledseg.pipeline.indexing.store import PAGE

_BYTES_PER_NODE = 300  # With its edge, their sorting, and their JSON.
_BYTES_PER_DISTANCE = 24


class PixelGraph(Protocol):
    """The weighted grid and its seeds."""

    @property
    def offsets(self) -> list[Triple]:
        """The steps from a pixel to half of its neighbours."""

    def check(self, tile: Box) -> None:
        """Raise if the tile's pixels have changed."""

    def cells(self, tile: Box, boxes: list[Box]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the weights and seeds of each of a tile's boxes, as `contract_chunk` takes them."""


class ChunkTree(NamedTuple):
    """A chunk's tree, over the pixels of `box`.

    Attributes
    ----------
    box : Box
    owners : ndarray of shape (z, y, x)
        The node that each pixel joined.
    heights : ndarray of shape (z, y, x), or None
        Each pixel's distance to that node, if distances to each class are kept.
    node_labels : ndarray of shape (nodes,) or (nodes, classes)
        Each node's class, or its distance to each class.
    """

    box: Box
    owners: np.ndarray
    heights: np.ndarray | None
    node_labels: np.ndarray


def join_levels(chunks: Tiling) -> list[Tiling]:
    """Return the chunks, and ever larger groups of them up to the whole image."""
    factor = (1, 4, 4) if chunks.shape[0] == 1 else (2, 2, 2)
    levels = [chunks]
    while len(levels) < 2 or len(levels[-1]) > 1:
        levels.append(Tiling(chunks.shape, triple(np.multiply(levels[-1].cell, factor))))
    return levels


def require_join_fits(chunks: Tiling, columns: int, seeds: int, memory: int) -> int:
    """Return the bytes of the largest join, or refuse if that is over `memory`.

    `columns` is the number of classes if distances to each are kept, and `seeds` the most
    scribbled pixels that one join then holds.
    """
    nodes = 0
    for members, groups in itertools.pairwise(join_levels(chunks)):
        size = np.minimum(groups.cell, chunks.shape).astype(float)
        cuts = np.ceil(size / members.cell) - 1
        shared_faces = np.minimum(np.subtract(groups.counts, 1), 2)  # With other groups.
        faces = 2 * cuts + shared_faces  # A cut has two sides.
        nodes = max(nodes, int((faces * size.prod() / size).sum()))
    if columns:
        nodes += seeds
    needed = nodes * (_BYTES_PER_NODE + columns * _BYTES_PER_DISTANCE)
    if needed > memory:
        raise InputError(
            f"objects mode must join {nodes:,} pixels in one task, which needs about "
            f"{needed / 1e9:.1f} GB, and a worker thread has {memory / 1e9:.1f} GB; use a coarser "
            "`level=`, a `region=`, or fewer workers with more memory each"
        )
    return needed


@dataclass(frozen=True)
class SpanningTrees:
    """The files of one set of strokes. Their content is deterministic, so two runs may share them.

    Attributes
    ----------
    location : str
    chunks : Tiling
    classes : int
    per_class : bool
        Whether pixels get a distance to each class, and not the seeded forest's one class.
    owner : TempDir or None
        The folder that they are in, if it is temporary.
    """

    location: str
    chunks: Tiling
    classes: int
    per_class: bool
    owner: TempDir | None = None

    def build(self, graph: PixelGraph, tiles: Tiling, executor: Executor) -> None:
        """Contract each chunk, join the trees level by level, and label their nodes top down."""
        for array in self._arrays:
            array.create()
        executor.each("Connecting", self._contract_tile, graph, tiles)
        levels = list(enumerate(join_levels(self.chunks)))[1:]
        for level, groups in levels[:-1]:
            executor.each("Joining", self._join, level, range(len(groups)))
        for level, groups in reversed(levels):
            executor.each("Resolving", self._label_nodes, level, range(len(groups)))

    def read(self, box: Box) -> Iterator[ChunkTree]:
        """Yield the tree of each chunk, cut to `box`."""
        for number in self.chunks.touching(box):
            chunk = self.chunks[number]
            record = self._record("labels", 0, number)
            planes = [array.read_chunk(number) for array in self._arrays]
            if checksum(*planes) != record["owners"]:
                raise self._damaged()
            inside = (chunk & box).within(chunk).slices
            owners, *heights = (plane[inside] for plane in planes)
            node_labels = unpack(record["labels"])
            yield ChunkTree(chunk & box, owners, heights[0] if heights else None, node_labels)

    @property
    def _arrays(self) -> list[ChunkFiles]:
        arrays = [ChunkFiles(f"{self.location}/owners", self.chunks, "<u4")]
        if self.per_class:
            arrays.append(ChunkFiles(f"{self.location}/heights", self.chunks, "<u2"))
        return arrays

    def _is_contracted(self, number: int) -> bool:
        record = storage.read_checked(self._path("trees", 0, number))
        planes = (array.read_chunk(number) for array in self._arrays)
        return record is not None and record["owners"] == checksum(*planes)

    def _contract_tile(self, graph: PixelGraph, tile: Box) -> None:
        require_visible(f"{self._arrays[0].location}/.zarray", self.location)
        chunks = self.chunks
        numbers = [number for number in chunks.touching(tile) if not self._is_contracted(number)]
        if not numbers:
            graph.check(tile)
            return
        boxes = [with_shared_border(chunks[number], chunks.shape) for number in numbers]
        for number, (weights, seeds) in zip(numbers, graph.cells(tile, boxes), strict=True):
            chunk = chunks[number]
            tree, *planes = contract_chunk(
                weights, graph.offsets, seeds, chunk, chunks.shape, self.classes, self.per_class
            )
            stored = []
            # The heights come last, and have an array only if they are kept.
            for array, plane in zip(self._arrays, planes, strict=False):
                without_border = plane[Box.of_shape(chunk.shape).slices].astype(array.dtype)
                array.write_chunk(number, without_border)
                stored.append(without_border)
            self._write_tree(0, number, tree, checksum(*stored))

    def _join(self, level: int, number: int) -> None:
        joined = self._joined(level, number, self._members(level, number))
        self._write_tree(level, number, joined.contracted())

    def _label_nodes(self, level: int, number: int) -> None:
        """Label the nodes of a group's members, from the labels of the group's own nodes."""
        is_top = level == len(join_levels(self.chunks)) - 1
        outer = None if is_top else unpack(self._record("labels", level, number)["labels"])
        members = self._members(level, number)
        by_member = self._joined(level, number, members).labels(outer)
        for (member, record), labels in zip(members.items(), by_member, strict=True):
            content = {"labels": pack(labels), "owners": record["owners"]}
            storage.write_checked(self._path("labels", level - 1, member), content)

    def _path(self, kind: str, level: int, number: int) -> str:
        return f"{self.location}/{kind}/{level}/{number // PAGE}/{number}.json"

    def _record(self, kind: str, level: int, number: int) -> Record:
        record = storage.read_checked(self._path(kind, level, number))
        if record is None:
            raise self._damaged()
        return record

    def _write_tree(self, level: int, number: int, tree: Tree, owners: str | None = None) -> None:
        """Store a tree. A chunk's has the checksum of its arrays as `owners`."""
        arrays = {name: pack(array) for name, array in dataclasses.asdict(tree).items()}
        content = {"tree": arrays, "owners": owners}
        storage.write_checked(self._path("trees", level, number), content)

    def _members(self, level: int, number: int) -> dict[int, Record]:
        """Return the records, by number, of the trees one level down that a group joins."""
        levels = join_levels(self.chunks)
        members = levels[level - 1].touching(levels[level][number])
        return {member: self._record("trees", level - 1, member) for member in members}

    def _joined(self, level: int, number: int, members: dict[int, Record]) -> JoinedTrees:
        trees = [Tree(**unpack_all(record["tree"])) for record in members.values()]
        return JoinedTrees(trees, join_levels(self.chunks)[level][number], self.chunks.shape)

    def _damaged(self) -> DamagedIndexError:
        return DamagedIndexError(
            f"part of {self.location} is missing or corrupt",
            "segment again, which redoes that part",
        )
