"""Numbering the connected objects of a result across its tiles, and their table.

Each tile's table stays on disk. The client holds only the objects that cross a tile's edge.
"""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tiledseg.algorithms.morphology.components import group
from tiledseg.box import Box, Tiling, triple
from tiledseg.classes import MAX_VALUE, LabelClass
from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.outputs.object_table import Columns
from tiledseg.io.pyramid import Pyramid
from tiledseg.label.segmentation import LabelledFrame
from tiledseg.measuring.pieces import Faces, PieceFinder, joined, painted
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.execution.pyramids import build_levels

_BATCH_BYTES = 2**26
_CHUNKS_PER_TILE = {2: (1, 4, 4), 3: (2, 2, 2)}  # Fixed, so that no sum depends on a setting.


@dataclass(frozen=True)
class ObjectFiles:
    """The folder `location`, with each tile's table of pieces, their ids, and their runs."""

    location: str
    labels: Pyramid
    frames: Sequence[LabelledFrame]
    split: Sequence[LabelClass]
    keeps_raster: bool

    @property
    def tiles(self) -> Tiling:
        """The tiles that objects are found in."""
        chunks = self.labels.chunks
        return Tiling(
            chunks.shape, triple(np.multiply(chunks.cell, _CHUNKS_PER_TILE[self.labels.ndim]))
        )

    def path(self, kind: str, frame: int, tile: int) -> str:
        """Return where one array is kept."""
        return f"{self.location}/{kind}/{frame}/{tile}.npy"

    def measure(self, item: tuple[int, int]) -> tuple[Faces, np.ndarray, np.ndarray]:
        """Store a tile's pieces; return its faces, and the numbers and rows of the cut ones."""
        (frame, tile), segmentation = item, self.frames[item[0]]
        chunked, labels = segmentation.source.chunked, dataclasses.replace(self.labels, frame=frame)
        settings = chunked.image, chunked.scales.aspect, segmentation.classes, self.split
        finder = PieceFinder(labels.array(0), *settings, segmentation.cleanup)
        table, faces, runs = finder(self.tiles[tile])
        storage.write_array(self.path("pieces", frame, tile), table)
        storage.write_array(
            self.path("firsts", frame, tile), np.where(table["is_cut"], -1, table["first"])
        )
        if self.keeps_raster:
            storage.write_array(self.path("runs", frame, tile), runs)
        return faces, np.flatnonzero(table["is_cut"]), table[table["is_cut"]]

    def raster(self, frame: int, tile: Box) -> np.ndarray:
        """Return the ids over one of `tiles`."""
        if not self.frames[frame].is_labelled(tile):
            return np.zeros(tile.shape, np.uint32)
        runs, ids = (
            storage.read_array(self.path(k, frame, self.tiles.number(tile.start)))
            for k in ("runs", "ids")
        )
        return painted(runs, ids, tile)


@dataclass(frozen=True)
class _Band:
    """A row of tiles, or in a volume a slab. The objects that begin in it have consecutive ids."""

    frame: int
    tiles: list[int]
    ids: range
    crossing: np.ndarray
    crossing_ids: np.ndarray


class Objects:
    """The objects of all frames. In each, ids count from 1 in the order of the first pixels."""

    def __init__(self, files: ObjectFiles, is_movie: bool, executor: Executor) -> None:
        self.files, self._is_movie = files, is_movie
        self._bands: list[_Band] = []
        numbers = [n for n, tile in enumerate(files.tiles) if files.frames[0].is_labelled(tile)]
        items = list(itertools.product(range(len(files.frames)), numbers))
        found = executor.map("Finding objects", ObjectFiles.measure, files, items)
        for frame in range(len(files.frames)):
            self._number(frame, numbers, *self._join(numbers, found))

    def __len__(self) -> int:
        return sum(len(band.ids) for band in self._bands)

    def batches(self) -> Iterator[Columns]:
        """Yield the table in parts, by frame and id. There is at least one."""
        for frame, ids, rows in self._rows():
            yield self._columns(frame, ids, rows)

    def counts(self) -> np.ndarray:
        """Return the objects as ``(frames, regions + 1, classes)``; the last is the whole frame."""
        first = self.files.frames[0]
        regions = len(first.regions.names) if first.regions else 0
        counts = np.zeros((len(self.files.frames), regions + 1, len(first.classes)), np.int64)
        for frame, _, rows in self._rows():
            counts[frame, -1] += np.bincount(rows["class"], minlength=len(first.classes))
            if first.regions:
                objects, within = first.regions.of_points(*(rows["sums"].T[1:] / rows["pixels"]))
                np.add.at(counts[frame], (within, rows["class"][objects]), 1)
        return counts

    def pyramid(self, executor: Executor) -> Pyramid:
        """Write the ids as a raster."""
        files = self.files
        pyramid = dataclasses.replace(
            files.labels, location=f"{files.location}/raster", dtype="uint32"
        )
        pyramid.array(0).create()
        items = [(band.frame, files.tiles[tile]) for band in self._bands for tile in band.tiles]
        executor.each("Numbering objects", _write_tile, (files, pyramid), items)
        build_levels(pyramid, "mode", executor, "Building the pyramid")
        return pyramid

    def _join(
        self, numbers: list[int], found: Iterator[tuple[Faces, np.ndarray, np.ndarray]]
    ) -> tuple[np.ndarray, dict[int, np.ndarray]]:
        """Return the objects that cross tiles, and by tile which of them each cut piece is."""
        tiles, links, rows, ends = self.files.tiles, [np.empty(0, np.int64)], [], [0]
        waiting: dict[tuple[int, int], np.ndarray] = {}
        for number, (faces, cut, pieces) in zip(numbers, found, strict=False):
            for (axis, side), face in faces.items():
                face = np.where(face < 0, -1, ends[-1] + np.searchsorted(cut, face))
                if side:
                    waiting[number + int(np.prod(tiles.counts[axis + 1 :])), axis] = face
                elif (facing := waiting.pop((number, axis), None)) is not None:
                    both = (face >= 0) & (facing >= 0)
                    links.append(np.unique(face[both] << 32 | facing[both]))
            rows.append(pieces)
            ends.append(ends[-1] + len(pieces))
        groups = group(ends[-1], *np.divmod(np.concatenate(links), 2**32))
        return joined(np.concatenate(rows), groups), dict(
            zip(numbers, np.split(groups, ends[1:-1]), strict=True)
        )

    def _number(
        self, frame: int, numbers: list[int], crossing: np.ndarray, groups: dict[int, np.ndarray]
    ) -> None:
        tiles, axis, count = self.files.tiles, 3 - self.files.labels.ndim, 0
        crossing_ids = np.zeros(len(crossing), np.uint32)
        for start, band in itertools.groupby(numbers, lambda number: tiles[number].start[axis]):
            firsts = {n: storage.read_array(self.files.path("firsts", frame, n)) for n in band}
            begins = crossing["least"][:, axis] // tiles.cell[axis] * tiles.cell[axis] == start
            order = np.sort(
                np.concatenate([crossing["first"][begins], *(f[f >= 0] for f in firsts.values())])
            )
            if count + len(order) > MAX_VALUE:
                raise InputError(f"there are over {MAX_VALUE:,} objects; give `min_area=`")
            crossing_ids[begins] = count + 1 + np.searchsorted(order, crossing["first"][begins])
            for number, own in firsts.items():
                ids = (count + 1 + np.searchsorted(order, own)).astype(np.uint32)
                ids[own < 0] = crossing_ids[groups[number]]
                storage.write_array(self.files.path("ids", frame, number), ids)
            taken = range(count + 1, count + 1 + len(order))
            self._bands.append(
                _Band(frame, list(firsts), taken, crossing[begins], crossing_ids[begins])
            )
            count += len(order)

    def _rows(self) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        for band in self._bands:
            step = max(_BATCH_BYTES // band.crossing.itemsize, 1)
            for first in band.ids[::step] or [band.ids.start]:
                ids = np.arange(first, min(first + step, band.ids.stop))
                rows = np.empty(len(ids), band.crossing.dtype)
                for table, own in itertools.chain(
                    self._whole_pieces(band), [(band.crossing, band.crossing_ids)]
                ):
                    wanted = (own >= first) & (own < first + len(ids))
                    rows[own[wanted] - first] = table[wanted]
                yield band.frame, ids, rows

    def _whole_pieces(self, band: _Band) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for tile in band.tiles:
            table, ids = (
                storage.read_array(self.files.path(k, band.frame, tile)) for k in ("pieces", "ids")
            )
            yield table, ids * ~table["is_cut"]

    def _columns(self, frame: int, ids: np.ndarray, rows: np.ndarray) -> Columns:
        segmentation = self.files.frames[frame]
        image, classes, regions = (
            segmentation.source.chunked.image,
            segmentation.classes,
            segmentation.regions,
        )
        centres, axes = rows["sums"].T / rows["pixels"], list(enumerate("zyx"))[-image.grid.ndim :]
        columns = {
            "id": ids,
            "name": np.array([entry.name for entry in classes], object)[rows["class"]],
            "value": np.array([entry.value for entry in classes])[rows["class"]],
        }
        if self._is_movie:
            columns["time"] = np.full(len(ids), image.time)
        if regions:
            columns["region"] = names = np.full(len(ids), "", object)
            objects, within = regions.of_points(*centres[1:])
            for number in np.unique(within):
                members = objects[within == number]
                names[members] += (
                    np.where(names[members] == "", "", "; ").astype(object) + regions.names[number]
                )
        columns["pixels"] = rows["pixels"]
        if image.grid.measure_name:
            columns[image.grid.measure_name] = rows["totals"][:, -1]
        columns |= {letter: centres[axis] for axis, letter in axes}
        for end, field in (("min", "least"), ("max", "greatest")):
            columns |= {f"{letter}_{end}": rows[field][:, axis] for axis, letter in axes}
        for channel, totals in zip(image.channels, rows["totals"].T, strict=False):
            columns[f"mean_{channel}"] = totals / rows["pixels"]
        return columns | {"touches_edge": rows["at_edge"]}


def _write_tile(shared: tuple[ObjectFiles, Pyramid], item: tuple[int, Box]) -> None:
    (files, pyramid), (frame, tile) = shared, item
    dataclasses.replace(pyramid.array(0), frame=frame).write(tile, files.raster(frame, tile))
