"""Numbering the connected objects of a result across its tiles, and their table.

Each tile's table stays on disk. The client holds only the objects that cross a tile's edge.
"""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tiledseg.algorithms.morphology.components import group
from tiledseg.box import Box, Tiling, triple
from tiledseg.classes import MAX_VALUE, LabelClass
from tiledseg.drawn.regions import Regions
from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.outputs.object_table import Columns
from tiledseg.io.pyramid import Pyramid
from tiledseg.label.frame import FrameTile, LabelledFrame, labelled_tiles
from tiledseg.measuring.areas import moment_of
from tiledseg.measuring.pieces import LAST, Faces, PieceFinder, joined, painted
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.execution.pyramids import build_levels

_BATCH_BYTES = 2**26
_CHUNKS_PER_TILE = {2: (1, 4, 4), 3: (2, 2, 2)}  # Fixed, so that no sum depends on a setting.


class _Cut(NamedTuple):
    """The pieces of a tile that go on in another: their numbers in its table, and their rows."""

    faces: Faces
    numbers: np.ndarray
    rows: np.ndarray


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
        cell = np.multiply(chunks.cell, _CHUNKS_PER_TILE[self.labels.ndim])
        return Tiling(chunks.shape, triple(cell))

    def read(self, kind: str, frame_number: int, tile_number: int) -> np.ndarray:
        """Return one of a tile's arrays."""
        return storage.read_array(self._path(kind, frame_number, tile_number))

    def write(self, kind: str, frame_number: int, tile_number: int, array: np.ndarray) -> None:
        """Store one of a tile's arrays."""
        storage.write_array(self._path(kind, frame_number, tile_number), array)

    def measure(self, item: FrameTile) -> _Cut:
        """Store a tile's pieces, and return those that are cut."""
        frame_number, tile = item
        frame = self.frames[frame_number]
        finder = PieceFinder(
            labels=dataclasses.replace(self.labels, frame=frame_number).array(0),
            image=frame.source.chunked.image,
            aspect=frame.source.chunked.scales.aspect,
            classes=frame.classes,
            split=self.split,
            cleanup=frame.cleanup,
        )
        table, faces, runs = finder(tile)
        is_cut = table["is_cut"]
        number = self.tiles.number(tile.start)
        self.write("pieces", frame_number, number, table)
        self.write("firsts", frame_number, number, np.where(is_cut, -1, table["first"]))
        if self.keeps_raster:
            self.write("runs", frame_number, number, runs)
        return _Cut(faces, np.flatnonzero(is_cut), table[is_cut])

    def raster(self, frame_number: int, tile: Box) -> np.ndarray:
        """Return the ids over one of `tiles`."""
        if not self.frames[frame_number].is_labelled(tile):
            return np.zeros(tile.shape, np.uint32)
        number = self.tiles.number(tile.start)
        runs = self.read("runs", frame_number, number)
        return painted(runs, self.read("ids", frame_number, number), tile)

    def _path(self, kind: str, frame_number: int, tile_number: int) -> str:
        return f"{self.location}/{kind}/{frame_number}/{tile_number}.npy"


@dataclass(frozen=True)
class _Band:
    """A row of tiles, or in a volume a slab. The objects that begin in it have consecutive ids."""

    frame_number: int
    tiles: list[int]
    ids: range
    crossing: np.ndarray
    crossing_ids: np.ndarray


class Objects:
    """The objects of all frames. In each, ids count from 1 in the order of the first pixels."""

    def __init__(self, files: ObjectFiles, is_movie: bool, executor: Executor) -> None:
        self.files = files
        self._is_movie = is_movie
        self._bands: list[_Band] = []
        items = labelled_tiles(files.frames, files.tiles)
        numbers = [n for n, tile in enumerate(files.tiles) if files.frames[0].is_labelled(tile)]
        cuts = executor.map("Finding objects", ObjectFiles.measure, files, items)
        for frame_number in range(len(files.frames)):
            crossing, groups = self._join(numbers, cuts)
            self._number(frame_number, crossing, groups)

    def __len__(self) -> int:
        return sum(len(band.ids) for band in self._bands)

    def batches(self) -> Iterator[Columns]:
        """Yield the table in parts, by frame and id. There is at least one."""
        for frame_number, ids, rows in self._rows():
            yield self._columns(self.files.frames[frame_number], ids, rows)

    def counts(self) -> np.ndarray:
        """Return the objects as ``(frames, regions + 1, classes)``; the last is the whole frame."""
        first = self.files.frames[0]
        regions = len(first.regions.names) if first.regions else 0
        counts = np.zeros((len(self.files.frames), regions + 1, len(first.classes)), np.int64)
        for frame_number, _, rows in self._rows():
            counts[frame_number, -1] += np.bincount(rows["class"], minlength=len(first.classes))
            if first.regions:
                _, y, x = rows["sums"].T / rows["pixels"]
                objects, within = first.regions.of_points(y, x)
                np.add.at(counts[frame_number], (within, rows["class"][objects]), 1)
        return counts

    def pyramid(self, executor: Executor) -> Pyramid:
        """Write the ids as a raster."""
        files = self.files
        location = f"{files.location}/raster"
        pyramid = dataclasses.replace(files.labels, location=location, dtype="uint32")
        pyramid.array(0).create()
        items = labelled_tiles(files.frames, files.tiles)
        executor.each("Numbering objects", _write_tile, (files, pyramid), items)
        build_levels(pyramid, "mode", executor, "Building the pyramid")
        return pyramid

    def _join(
        self, numbers: list[int], cuts: Iterator[_Cut]
    ) -> tuple[np.ndarray, dict[int, np.ndarray]]:
        """Return the objects that cross tiles, and by tile which of them each cut piece is.

        It takes one frame's tiles, whose `numbers` are given, from `cuts`.
        """
        counts = self.files.tiles.counts
        rows = []
        ends = [0]  # Cut pieces are numbered on from tile to tile.
        links = [np.empty(0, np.int64)]  # Each holds the numbers of two pieces that touch.
        waiting: dict[tuple[int, int], np.ndarray] = {}  # By the tile and axis that they face.
        for number, cut in zip(numbers, cuts, strict=False):
            for (axis, side), face in cut.faces.items():
                face = np.where(face < 0, -1, ends[-1] + np.searchsorted(cut.numbers, face))
                if side == LAST:
                    next_tile = number + math.prod(counts[axis + 1 :])
                    waiting[next_tile, axis] = face
                elif (number, axis) in waiting:
                    facing = waiting.pop((number, axis))
                    both = (face >= 0) & (facing >= 0)
                    links.append(np.unique(face[both] << 32 | facing[both]))
            rows.append(cut.rows)
            ends.append(ends[-1] + len(cut.rows))
        groups = group(ends[-1], *np.divmod(np.concatenate(links), 2**32))
        by_tile = dict(zip(numbers, np.split(groups, ends[1:-1]), strict=True))
        return joined(np.concatenate(rows), groups), by_tile

    def _number(
        self, frame_number: int, crossing: np.ndarray, groups: dict[int, np.ndarray]
    ) -> None:
        """Give ids to a frame's objects, one band at a time, from what `_join` returned."""
        tiles = self.files.tiles
        axis = 3 - self.files.labels.ndim
        band_starts = crossing["least"][:, axis] // tiles.cell[axis] * tiles.cell[axis]
        crossing_ids = np.zeros(len(crossing), np.uint32)
        next_id = 1
        for start, band in itertools.groupby(groups, lambda number: tiles[number].start[axis]):
            by_tile = {number: self.files.read("firsts", frame_number, number) for number in band}
            begins = band_starts == start
            of_whole = [firsts[firsts >= 0] for firsts in by_tile.values()]
            order = np.sort(np.concatenate([crossing["first"][begins], *of_whole]))
            taken = range(next_id, next_id + len(order))
            if taken.stop - 1 > MAX_VALUE:
                raise InputError(f"there are over {MAX_VALUE:,} objects; give `min_area=`")
            crossing_ids[begins] = next_id + np.searchsorted(order, crossing["first"][begins])
            for number, firsts in by_tile.items():
                ids = (next_id + np.searchsorted(order, firsts)).astype(np.uint32)
                ids[firsts < 0] = crossing_ids[groups[number]]
                self.files.write("ids", frame_number, number, ids)
            self._bands.append(
                _Band(frame_number, list(by_tile), taken, crossing[begins], crossing_ids[begins])
            )
            next_id = taken.stop

    def _rows(self) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Yield batches, each of a frame's number, consecutive ids, and their rows."""
        for band in self._bands:
            step = max(_BATCH_BYTES // band.crossing.itemsize, 1)
            for first in band.ids[::step] or [band.ids.start]:
                stop = min(first + step, band.ids.stop)
                rows = np.empty(stop - first, band.crossing.dtype)
                for table, ids in self._tables(band):
                    wanted = (ids >= first) & (ids < stop)
                    rows[ids[wanted] - first] = table[wanted]
                yield band.frame_number, np.arange(first, stop), rows

    def _tables(self, band: _Band) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the tables that hold a band's objects, with each row's id; 0 for a mere piece."""
        for number in band.tiles:
            table = self.files.read("pieces", band.frame_number, number)
            ids = self.files.read("ids", band.frame_number, number)
            yield table, ids * ~table["is_cut"]
        yield band.crossing, band.crossing_ids

    def _columns(self, frame: LabelledFrame, ids: np.ndarray, rows: np.ndarray) -> Columns:
        image = frame.source.chunked.image
        centres = rows["sums"].T / rows["pixels"]
        axes = list(enumerate("zyx"))[-image.grid.ndim :]
        columns = {
            "id": ids,
            "name": np.array([entry.name for entry in frame.classes], object)[rows["class"]],
            "value": np.array([entry.value for entry in frame.classes])[rows["class"]],
        }
        if self._is_movie:
            columns["time"] = np.full(len(ids), image.time)
        if frame.regions:
            columns["region"] = _region_names(frame.regions, y=centres[1], x=centres[2])
        columns["pixels"] = rows["pixels"]
        if image.grid.measure_name:
            columns[image.grid.measure_name] = rows["totals"][:, -1]
        columns |= {letter: centres[axis] for axis, letter in axes}
        for end, field in (("min", "least"), ("max", "greatest")):
            columns |= {f"{letter}_{end}": rows[field][:, axis] for axis, letter in axes}
        for channel, totals in zip(image.channels, rows["totals"].T, strict=False):
            columns[f"mean_{channel}"] = totals / rows["pixels"]
        columns["touches_edge"] = rows["at_edge"]
        if self._is_movie:
            _, seconds, date = moment_of(image)
            if seconds is not None:
                columns["time_s"] = np.full(len(ids), float(seconds))
            if date:
                columns["date"] = np.full(len(ids), date, object)
        return columns


def _region_names(regions: Regions, y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Return, for each point, the names of all regions that hold it."""
    names = np.full(len(y), "", object)
    points, within = regions.of_points(y, x)
    is_first = np.diff(points, prepend=-1) != 0
    texts = np.array(regions.names, object)[within]
    texts[~is_first] = "; " + texts[~is_first]
    np.add.at(names, points, texts)
    return names


def _write_tile(shared: tuple[ObjectFiles, Pyramid], item: FrameTile) -> None:
    files, pyramid = shared
    array = dataclasses.replace(pyramid.array(0), frame=item.frame_number)
    array.write(item.tile, files.raster(item.frame_number, item.tile))
