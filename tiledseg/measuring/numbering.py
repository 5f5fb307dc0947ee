"""Numbering the objects of a result across its tiles, in the order of their first pixels.

Each tile's pieces stay on disk. The client holds only the objects that cross a tile's edge, or
the regions' outer border.
"""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tiledseg.box import Tiling, triple
from tiledseg.classes import MAX_VALUE
from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.pyramid import Pyramid
from tiledseg.label.frame import FrameTile
from tiledseg.measuring.joining import SPECK, firsts_of_whole, joined
from tiledseg.measuring.pieces import LAST, Faces, painted, pieces_of
from tiledseg.measuring.population import Population
from tiledseg.measuring.scene import Scene
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.progress import Note

_TILE = {2: (1, 1024, 1024), 3: (128, 128, 128)}  # Fixed, so that nothing depends on a setting.
_CUT = -1  # In place of a piece's first pixel.
_FEW_SPECKS = 0.25  # Of the objects. More would change a count much, if they were objects too.


class _Tally(NamedTuple):
    objects: int
    specks: int


class _Cut(NamedTuple):
    """The pieces of a tile that go on in another: their numbers in its table, and their rows."""

    faces: Faces
    links: np.ndarray
    numbers: np.ndarray
    rows: np.ndarray


def tiles_of(raster: Pyramid) -> Tiling:
    """Return the tiles in which objects are found and measured. They are of whole chunks."""
    chunks = raster.chunks
    counts = np.maximum(np.floor_divide(_TILE[raster.ndim], chunks.cell), 1)
    return Tiling(chunks.shape, triple(counts * chunks.cell))


@dataclass(frozen=True)
class Numbering:
    """Writes the raster `ids`, by way of each tile's files in the folder `location`."""

    location: str
    ids: Pyramid
    scenes: Sequence[Scene]
    population: Population | None

    @property
    def items(self) -> list[FrameTile]:
        """The tiles that may hold objects, frame by frame."""
        tiles = list(filter(self.scenes[0].has_labels, tiles_of(self.ids)))
        return [FrameTile(frame, tile) for frame in range(len(self.scenes)) for tile in tiles]

    def run(self, executor: Executor) -> None:
        """Find the pieces, join and number them, and paint the ids."""
        tiles = tiles_of(self.ids)
        items = self.items
        numbers = [tiles.number(item.tile.start) for item in items if item.frame_number == 0]
        cuts = executor.map("Finding objects", Numbering._find, self, items)
        objects = specks = 0
        for frame_number, scene in enumerate(self.scenes):
            tally = self._number(frame_number, *self._join(scene, numbers, cuts))
            objects += tally.objects
            specks += tally.specks
        if specks:
            text = (
                f"Not counted: {specks:,} specks of under {self._least:,.0f} pixels. "
                "To choose that size, give `min_area=`."
            )
            executor.progress(Note(text, is_warning=specks > _FEW_SPECKS * objects))
        self.ids.array(0).create()
        executor.each("Numbering objects", Numbering._paint, self, items)

    @property
    def _least(self) -> float:
        return self.population.least if self.population else 0.0

    def _find(self, item: FrameTile) -> _Cut:
        pieces = pieces_of(self.scenes[item.frame_number], self.population, item.tile)
        is_cut = pieces.table["is_cut"]
        firsts = np.where(is_cut, _CUT, firsts_of_whole(pieces.table, self._least))
        storage.write_array(self._path("firsts", item), firsts)
        storage.write_array(self._path("runs", item), pieces.runs)
        return _Cut(pieces.faces, pieces.links, np.flatnonzero(is_cut), pieces.table[is_cut])

    def _join(
        self, scene: Scene, numbers: list[int], cuts: Iterator[_Cut]
    ) -> tuple[np.ndarray, dict[int, np.ndarray]]:
        """Return the first pixels of objects in pieces, and by tile each cut piece's object.

        It takes one frame's tiles, whose `numbers` are given, from `cuts`.
        """
        counts = tiles_of(self.ids).counts
        rows = []
        ends = [0]  # Cut pieces are numbered on from tile to tile.
        links = [np.empty((2, 0), np.int64)]  # The numbers of pieces that touch.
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
                    pairs = np.unique(face[both] << 32 | facing[both])  # As one integer, for speed.
                    links.append(np.array(np.divmod(pairs, 2**32)))
            links.append(ends[-1] + np.searchsorted(cut.numbers, cut.links))
            rows.append(cut.rows)
            ends.append(ends[-1] + len(cut.rows))
        firsts, groups = joined(np.concatenate(rows), np.hstack(links), self._least, scene)
        return firsts, dict(zip(numbers, np.split(groups, ends[1:-1]), strict=True))

    def _number(
        self, frame_number: int, crossing: np.ndarray, groups: dict[int, np.ndarray]
    ) -> _Tally:
        """Give ids to a frame's objects, a row or slab of tiles at a time."""
        tiles = tiles_of(self.ids)
        axis = 3 - self.ids.ndim
        along = crossing // math.prod(tiles.shape[axis + 1 :])  # Negative if not counted.
        band_starts = along // tiles.cell[axis] * tiles.cell[axis]
        crossing_ids = np.zeros(len(crossing), np.uint32)
        next_id = 1
        specks = int((crossing == SPECK).sum())
        for start, band in itertools.groupby(groups, lambda number: tiles[number].start[axis]):
            items = {number: FrameTile(frame_number, tiles[number]) for number in band}
            by_tile = {
                n: storage.read_array(self._path("firsts", item)) for n, item in items.items()
            }
            begins = band_starts == start
            of_whole = [firsts[firsts >= 0] for firsts in by_tile.values()]
            order = np.sort(np.concatenate([crossing[begins], *of_whole]))
            if next_id + len(order) - 1 > MAX_VALUE:
                raise InputError(f"there are over {MAX_VALUE:,} objects; give `min_area=`")
            crossing_ids[begins] = next_id + np.searchsorted(order, crossing[begins])
            for number, firsts in by_tile.items():
                ids = (next_id + np.searchsorted(order, firsts)).astype(np.uint32)
                ids[firsts < 0] = 0
                specks += int((firsts == SPECK).sum())
                ids[firsts == _CUT] = crossing_ids[groups[number]]
                storage.write_array(self._path("ids", items[number]), ids)
            next_id += len(order)
        return _Tally(next_id - 1, specks)

    def _paint(self, item: FrameTile) -> None:
        runs, ids = (storage.read_array(self._path(kind, item)) for kind in ("runs", "ids"))
        array = dataclasses.replace(self.ids.array(0), frame=item.frame_number)
        array.write(item.tile, painted(runs, ids, item.tile))

    def _path(self, kind: str, item: FrameTile) -> str:
        number = tiles_of(self.ids).number(item.tile.start)
        return f"{self.location}/{kind}/{item.frame_number}/{number}.npy"
