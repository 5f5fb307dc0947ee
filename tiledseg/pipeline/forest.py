"""Objects mode's stored pass: each chunk shrunk to a tree, and the trees joined level by level."""

import dataclasses
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from tiledseg.algorithms.connectivity import Junction, Tree, shrink_cell, with_shared_border
from tiledseg.box import Box, Tiling, Triple, triple
from tiledseg.errors import DamagedIndexError, InputError
from tiledseg.io import storage
from tiledseg.io.block import checksum
from tiledseg.io.chunk_files import ChunkFiles
from tiledseg.pipeline.records import pack, unpack
from tiledseg.pipeline.runner import Runner, require_visible
from tiledseg.pipeline.store import PAGE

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
        """Yield the weights and seeds of each of a tile's boxes, as `shrink_cell` takes them."""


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
    for parts, groups in itertools.pairwise(join_levels(chunks)):
        size = np.minimum(groups.cell, chunks.shape).astype(float)
        cuts = np.ceil(size / parts.cell) - 1
        faces = 2 * cuts + np.minimum(np.subtract(groups.counts, 1), 2)  # A cut has two sides.
        nodes = max(nodes, int((faces * size.prod() / size).sum()))
    nodes += seeds * bool(columns)
    if (needed := nodes * (_BYTES_PER_NODE + columns * _BYTES_PER_DISTANCE)) > memory:
        raise InputError(
            f"objects mode must join {nodes:,} pixels in one task, which needs about "
            f"{needed / 1e9:.1f} GB, and a worker thread has {memory / 1e9:.1f} GB; use a coarser "
            "`level=`, a `region=`, or fewer workers with more memory each"
        )
    return needed


@dataclass(frozen=True)
class Forest:
    """The files of one set of strokes. It determines them all, so two runs may write at once.

    Attributes
    ----------
    location : str
    chunks : Tiling
    classes : int
    per_class : bool
        Whether pixels get a distance to each class, and not the seeded forest's one class.
    """

    location: str
    chunks: Tiling
    classes: int
    per_class: bool

    def grow(self, graph: PixelGraph, tiles: Tiling, runner: Runner) -> None:
        """Shrink the chunks that need it, join them up to the whole image, and answer back down."""
        for array in self._arrays:
            array.create()
        runner.each("Connecting", self._shrink_tile, graph, tiles)
        levels = list(enumerate(join_levels(self.chunks)))[1:]
        for level, groups in levels[:-1]:
            runner.each("Joining", self._join, level, range(len(groups)))
        for level, groups in reversed(levels):
            runner.each("Resolving", self._answer, level, range(len(groups)))

    def read(self, box: Box) -> Iterator[tuple[Box, list[np.ndarray], np.ndarray]]:
        """Yield each chunk's part of `box`, its stored planes, and the answers that they index.

        The planes are each pixel's owner and, if `per_class`, its distance to that owner.
        """
        for number in self.chunks.touching(box):
            chunk, record = self.chunks[number], self._record("answers", 0, number)
            planes = [array.read_chunk(number) for array in self._arrays]
            if checksum(*planes) != record["owners"]:
                raise self._damaged()
            part = (chunk & box).within(chunk).slices
            yield chunk & box, [plane[part] for plane in planes], unpack(record["answers"])

    @property
    def _arrays(self) -> list[ChunkFiles]:
        kinds = [("owners", "<u4"), ("heights", "<u2")][: 1 + self.per_class]
        return [ChunkFiles(f"{self.location}/{name}", self.chunks, dtype) for name, dtype in kinds]

    def _is_shrunk(self, number: int) -> bool:
        record = storage.read_record(self._path("trees", 0, number))
        planes = (array.read_chunk(number) for array in self._arrays)
        return record is not None and record["owners"] == checksum(*planes)

    def _shrink_tile(self, graph: PixelGraph, tile: Box) -> None:
        require_visible(f"{self._arrays[0].location}/.zarray", self.location)
        chunks = self.chunks
        numbers = [number for number in chunks.touching(tile) if not self._is_shrunk(number)]
        if not numbers:
            return graph.check(tile)
        cells = graph.cells(tile, [with_shared_border(chunks[n], chunks.shape) for n in numbers])
        for number, (weights, seeds) in zip(numbers, cells, strict=True):
            chunk = chunks[number]
            tree, *planes = shrink_cell(
                weights, graph.offsets, seeds, chunk, chunks.shape, self.classes, self.per_class
            )
            stored = []
            for array, plane in zip(self._arrays, planes, strict=False):
                stored.append(plane[Box.of_shape(chunk.shape).slices].astype(array.dtype))
                array.write_chunk(number, stored[-1])
            self._write_tree(0, number, tree, checksum(*stored))

    def _join(self, level: int, number: int) -> None:
        self._write_tree(level, number, self._junction(level, number)[0].shrunk())

    def _answer(self, level: int, number: int) -> None:
        is_top = level == len(join_levels(self.chunks)) - 1
        outer = None if is_top else unpack(self._record("answers", level, number)["answers"])
        junction, parts = self._junction(level, number)
        for (part, record), answers in zip(parts.items(), junction.answers(outer), strict=True):
            content = {"answers": pack(answers), "owners": record["owners"]}
            storage.write_record(self._path("answers", level - 1, part), content)

    def _path(self, kind: str, level: int, number: int) -> str:
        return f"{self.location}/{kind}/{level}/{number // PAGE}/{number}.json"

    def _record(self, kind: str, level: int, number: int) -> dict:
        if (record := storage.read_record(self._path(kind, level, number))) is None:
            raise self._damaged()
        return record

    def _write_tree(self, level: int, number: int, tree: Tree, owners: str | None = None) -> None:
        arrays = {name: pack(array) for name, array in dataclasses.asdict(tree).items()}
        storage.write_record(self._path("trees", level, number), {"tree": arrays, "owners": owners})

    def _junction(self, level: int, number: int) -> tuple[Junction, dict[int, dict]]:
        parts, groups = join_levels(self.chunks)[level - 1 : level + 1]
        records = {n: self._record("trees", level - 1, n) for n in parts.touching(groups[number])}
        trees = [Tree(**{k: unpack(v) for k, v in r["tree"].items()}) for r in records.values()]
        return Junction(trees, groups[number], self.chunks.shape), records

    def _damaged(self) -> DamagedIndexError:
        return DamagedIndexError(
            f"part of {self.location} is missing or corrupt; segment again, which redoes that part"
        )
