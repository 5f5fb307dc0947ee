"""Numbering the objects of a result across its tiles, in the order of their first pixels.

Each tile's pieces stay on disk. The client holds only the objects that cross a tile's edge.
"""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tiledseg.algorithms.morphology.components import group
from tiledseg.box import Tiling, triple
from tiledseg.classes import MAX_VALUE
from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.pyramid import Pyramid
from tiledseg.label.frame import FrameTile, labelled_tiles
from tiledseg.measuring.pieces import LAST, Faces, painted, pieces_of
from tiledseg.measuring.population import Population, Scene
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.progress import Note

_TILE = {2: (1, 1024, 1024), 3: (128, 128, 128)}  # Fixed, so that nothing depends on a setting.
_SPECK, _CUT = -2, -1  # In place of a piece's first pixel.


class _Cut(NamedTuple):
    """The pieces of a tile that go on in another: their numbers in its table, and their rows."""

    faces: Faces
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

    def run(self, executor: Executor) -> None:
        """Find the pieces, join and number them, and paint the ids."""
        tiles = tiles_of(self.ids)
        items = labelled_tiles([scene.frame for scene in self.scenes], tiles)
        numbers = [n for n, tile in enumerate(tiles) if self.scenes[0].frame.is_labelled(tile)]
        cuts = executor.map("Finding objects", Numbering._find, self, items)
        frames = range(len(self.scenes))
        specks = sum(self._number(frame, *self._join(numbers, cuts)) for frame in frames)
        if specks and self.population:
            slivers = ", and slivers at regions' borders" if self.scenes[0].frame.regions else ""
            text = (
                f"Not counted: {specks:,} specks of under {self.population.least:,.0f} pixels"
                f"{slivers}. To choose that size, give `min_area=`."
            )
            executor.progress(Note(text))
        self.ids.array(0).create()
        executor.each("Numbering objects", Numbering._paint, self, items)

    def _find(self, item: FrameTile) -> _Cut:
        table, faces, runs = pieces_of(self.scenes[item.frame_number], self.population, item.tile)
        is_cut = table["is_cut"]
        firsts = np.where(table["pixels"] < table["least"], _SPECK, table["first"])
        storage.write_array(self._path("firsts", item), np.where(is_cut, _CUT, firsts))
        storage.write_array(self._path("runs", item), runs)
        return _Cut(faces, np.flatnonzero(is_cut), table[is_cut])

    def _join(
        self, numbers: list[int], cuts: Iterator[_Cut]
    ) -> tuple[np.ndarray, dict[int, np.ndarray]]:
        """Return the first pixels of objects that cross tiles, and by tile each cut piece's object.

        It takes one frame's tiles, whose `numbers` are given, from `cuts`.
        """
        counts = tiles_of(self.ids).counts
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
        pieces = np.concatenate(rows)
        pixels = np.bincount(groups, pieces["pixels"])
        firsts = np.full(len(pixels), np.iinfo(np.int64).max)
        np.minimum.at(firsts, groups, pieces["first"])
        firsts[groups[pixels[groups] < pieces["least"]]] = _SPECK
        return firsts, dict(zip(numbers, np.split(groups, ends[1:-1]), strict=True))

    def _number(
        self, frame_number: int, crossing: np.ndarray, groups: dict[int, np.ndarray]
    ) -> int:
        """Give ids to a frame's objects, a row or slab of tiles at a time. Return its specks."""
        tiles = tiles_of(self.ids)
        axis = 3 - self.ids.ndim
        along = crossing // math.prod(tiles.shape[axis + 1 :])  # A speck's is in no band.
        band_starts = along // tiles.cell[axis] * tiles.cell[axis]
        crossing_ids = np.zeros(len(crossing), np.uint32)
        next_id = 1
        specks = int((crossing == _SPECK).sum())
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
                ids[firsts == _SPECK] = 0
                specks += int((firsts == _SPECK).sum())
                ids[firsts == _CUT] = crossing_ids[groups[number]]
                storage.write_array(self._path("ids", items[number]), ids)
            next_id += len(order)
        return specks

    def _paint(self, item: FrameTile) -> None:
        runs, ids = (storage.read_array(self._path(kind, item)) for kind in ("runs", "ids"))
        array = dataclasses.replace(self.ids.array(0), frame=item.frame_number)
        array.write(item.tile, painted(runs, ids, item.tile))

    def _path(self, kind: str, item: FrameTile) -> str:
        number = tiles_of(self.ids).number(item.tile.start)
        return f"{self.location}/{kind}/{item.frame_number}/{number}.npy"
