"""The table of a raster of numbered objects, of any size and with ids in any order.

Each tile's sums are stored. Batches of consecutive ids then gather theirs from the tiles.
"""

import collections
import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tiledseg.algorithms.cells.borders import only_touching
from tiledseg.box import Box
from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.outputs.base import Detections
from tiledseg.io.outputs.object_table import Columns
from tiledseg.io.pyramid import Pyramid
from tiledseg.label.frame import FrameTile
from tiledseg.measuring.areas import Census
from tiledseg.measuring.columns import GRADES, Describing, Measurements, polygons_of
from tiledseg.measuring.numbering import tiles_of
from tiledseg.measuring.scene import Surroundings, mask_of
from tiledseg.measuring.sums import Sums, Window
from tiledseg.options.texts import thresholds
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.polygons import Polygons

_BLOCK = 1024  # Ids. A batch has whole blocks.
_BATCH_BYTES = 2**23  # Of sums.
_MOST_CORNERS = 20_000_000


class _Batch(NamedTuple):
    """Some ids of one frame, and the numbers of the tiles that hold them."""

    frame_number: int
    ids: range
    tiles: list[int]


@dataclass(frozen=True)
class ObjectFiles:
    """The rasters of ids and labels, and the folder `location` for what is measured of them."""

    location: str
    ids: Pyramid
    labels: Pyramid
    describing: Describing
    surroundings: Surroundings | None = None

    def time_of(self, frame_number: int) -> int:
        """Return a frame's time point."""
        image = self.describing.summing.image
        return image.times[frame_number] if image.times else image.time

    def read_ids(self, frame_number: int, box: Box) -> np.ndarray:
        """Return a window of the ids."""
        return dataclasses.replace(self.ids, frame=frame_number).read(0, box)

    def sum_tile(self, item: FrameTile) -> dict[int, int]:
        """Store a tile's sums, and return its rows in each block of ids."""
        frame_number, tile = item
        summing = self.describing.summing
        tiles = tiles_of(self.ids)
        window = tiles.clip(tile.grown(summing.halo))
        sums = summing.of_tile(self.time_of(frame_number), tile, self._window(frame_number, window))
        if len(sums.table):
            self._write("tiles", frame_number, tiles.number(tile.start), sums)
        blocks, counts = np.unique(sums.table["id"] // _BLOCK, return_counts=True)
        return dict(zip(blocks.tolist(), counts.tolist(), strict=True))

    def describe(self, batch: _Batch) -> np.ndarray:
        """Store a batch's measurements, and return its part of `Census.counts`."""
        describing = self.describing
        parts = [describing.summing.empty]
        corners = 0
        for number in batch.tiles:
            parts.append(Sums(*self._read("tiles", batch.frame_number, number, 3)).among(batch.ids))
            corners += len(parts[-1].corners)
            if corners > _MOST_CORNERS:
                raise InputError(
                    f"some objects have over {_MOST_CORNERS:,} vertices, the limit for outlines; "
                    "end the background's name in *, so that it is no object"
                )
        sums = Sums.total(parts)
        numbers, pairs = describing.measurements(sums)
        name = batch.frame_number, batch.ids.start
        self._write("tables", *name, [np.array(list(numbers.values()), float), pairs])
        if describing.summing.keeps_outlines and len(sums.table):
            self._write("outlines", *name, polygons_of(sums))

        regions = len(describing.regions.names) if describing.regions else 0
        counts = np.zeros((regions + 1, len(describing.classes), GRADES), np.int64)
        classes = describing.positions(numbers["value"])
        grades = numbers.get("grade", np.zeros_like(classes))
        rows, within = pairs
        np.add.at(counts[-1], (classes, grades), 1)
        np.add.at(counts, (within, classes[rows], grades[rows]), 1)
        return counts

    def table(self, batch: _Batch) -> Columns:
        """Return a batch that has been described."""
        stored, pairs = self._read("tables", batch.frame_number, batch.ids.start, 2)
        blank = self.describing.measurements(self.describing.summing.empty).numbers
        typed = zip(blank.items(), stored, strict=True)
        numbers = {name: values.astype(like.dtype) for (name, like), values in typed}
        return self.describing.table(Measurements(numbers, pairs), self.time_of(batch.frame_number))

    def polygons(self, batch: _Batch) -> Polygons:
        """Return the outlines of a batch that has objects."""
        return Polygons(*self._read("outlines", batch.frame_number, batch.ids.start, 3))

    def _window(self, frame_number: int, box: Box) -> Window:
        ids = self.read_ids(frame_number, box)
        labels = own = dataclasses.replace(self.labels, frame=frame_number).read(0, box)
        is_outside = own == 0
        is_uncounted = np.zeros(box.shape, np.bool_)
        if self.surroundings:
            labels = self.surroundings.of_frame(frame_number).around(own, box)
        if self.surroundings and self.describing.summing.ring:
            counted = [entry for entry in self.describing.classes if entry.counts_in_percentages]
            has_no_id = mask_of(labels, self.describing.summing.population or counted) & (ids == 0)
            is_uncounted = only_touching(has_no_id.view(np.uint8), is_outside) != 0
        return Window(box, ids, labels, is_outside, is_uncounted)

    def _write(self, kind: str, frame_number: int, name: int, arrays: Sequence[np.ndarray]) -> None:
        for part, array in enumerate(arrays):
            storage.write_array(f"{self.location}/{kind}/{frame_number}/{name}.{part}.npy", array)

    def _read(self, kind: str, frame_number: int, name: int, parts: int) -> list[np.ndarray]:
        stem = f"{self.location}/{kind}/{frame_number}/{name}"
        return [storage.read_array(f"{stem}.{part}.npy") for part in range(parts)]


class Objects:
    """The measured objects of all frames.

    Attributes
    ----------
    files : ObjectFiles
    """

    def __init__(self, files: ObjectFiles, items: Sequence[FrameTile], executor: Executor) -> None:
        self.files = files
        by_tile = executor.map("Measuring objects", ObjectFiles.sum_tile, files, items)
        tiles = tiles_of(files.ids)
        blocks: list[dict[int, dict[int, int]]] = [
            collections.defaultdict(dict) for _ in files.ids.each_frame()
        ]
        for (frame_number, tile), counts in zip(items, by_tile, strict=True):
            for block, rows in counts.items():
                blocks[frame_number][block][tiles.number(tile.start)] = rows
        most_rows = _BATCH_BYTES // files.describing.summing.row_type.itemsize
        self._batches = [
            batch for number, own in enumerate(blocks) for batch in _batches(number, own, most_rows)
        ]
        by_batch = executor.map("Making the table", ObjectFiles.describe, files, self._batches)
        self._counts: dict[int, np.ndarray] = {}
        for batch, of_batch in zip(self._batches, by_batch, strict=True):
            self._counts[batch.frame_number] = self._counts.get(batch.frame_number, 0) + of_batch

    def __len__(self) -> int:
        return sum(int(counts[-1].sum()) for counts in self._counts.values())

    def census(self, frame_number: int, region: int) -> Census:
        """Return the objects of one region, or with -1 of a whole frame."""
        describing = self.files.describing
        levels = len(thresholds(describing.positive)[1]) if describing.positive else 0
        return Census(self._counts[frame_number][region], describing.summing.population, levels)

    def batches(self) -> Iterator[Columns]:
        """Yield the table in parts, by frame and id. There is at least one."""
        return map(self.files.table, self._batches)

    def rows_of(self, frame_number: int, ids: np.ndarray) -> Columns:
        """Return the table of some of a frame's ids."""
        own = [batch for batch in self._batches if batch.frame_number == frame_number]
        needed = [one for one in own if ((ids >= one.ids.start) & (ids < one.ids.stop)).any()]
        parts = []
        for table in map(self.files.table, needed or own[:1]):
            is_wanted = np.isin(table["id"], ids)
            parts.append({title: column[is_wanted] for title, column in table.items()})
        return {title: np.concatenate([part[title] for part in parts]) for title in parts[0]}

    def detections(self) -> Iterator[Detections]:
        """Yield the table with the outlines, if those have been kept."""
        for batch in self._batches:
            if batch.tiles:
                time = self.files.time_of(batch.frame_number)
                yield Detections(time, self.files.table(batch), self.files.polygons(batch))


def _batches(
    frame_number: int, blocks: dict[int, dict[int, int]], most_rows: int
) -> Iterator[_Batch]:
    """Group blocks of ids, each of which has its rows by tile. The last batch may be empty."""
    start = stop = rows = 0
    tiles: set[int] = set()
    for block, by_tile in sorted(blocks.items()):
        if rows >= most_rows:
            yield _Batch(frame_number, range(start, stop), sorted(tiles))
            start, rows, tiles = stop, 0, set()
        stop = (block + 1) * _BLOCK
        rows += sum(by_tile.values())
        tiles.update(by_tile)
    yield _Batch(frame_number, range(start, stop), sorted(tiles))
