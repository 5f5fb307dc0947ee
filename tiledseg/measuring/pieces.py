"""The objects within one tile of finished labels. Those that reach the next are only pieces."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from tiledseg.algorithms.morphology.cleanup import Cleanup
from tiledseg.algorithms.morphology.components import Components
from tiledseg.algorithms.morphology.watershed import split_touching
from tiledseg.box import Box, Tiling, Triple, triple
from tiledseg.classes import LabelClass
from tiledseg.io import geo
from tiledseg.io.chunk_files import ChunkFiles
from tiledseg.io.image import Image, reader_of

FIRST, LAST = 0, -1
"""The two sides of an axis."""

Faces = dict[tuple[int, int], np.ndarray]
"""By axis and side: the piece at each pixel of a tile's face that goes on, or else -1."""

# By the number of axes. Objects of a larger radius may be parted otherwise at a tile's edge.
_SPLIT_HALO = {2: 128, 3: 32}
_BYTES_READ = 2**26


def piece_type(channels: int) -> np.dtype:
    """Return the type of a table of pieces. The last of the `totals` is the area or volume."""
    vectors = [("sums", "i8", 3), ("least", "i4", 3), ("greatest", "i4", 3)]
    scalars = [
        ("first", "i8"),
        ("class", "u1"),
        ("pixels", "i8"),
        ("at_edge", "?"),
        ("is_cut", "?"),
    ]
    return np.dtype([*scalars, *vectors, ("totals", "f8", (channels + 1,))])


class Pieces(NamedTuple):
    """What one tile holds.

    Attributes
    ----------
    table : ndarray of `piece_type`
    faces : Faces
    runs : ndarray of shape (2, runs)
        Where each run of pixels starts, and its row in the table or else -1.
    """

    table: np.ndarray
    faces: Faces
    runs: np.ndarray


@dataclass(frozen=True)
class PieceFinder:
    """Measures the tiles of one frame. Classes whose names end in ``*`` have no objects."""

    labels: ChunkFiles
    image: Image
    aspect: Sequence[float]
    classes: Sequence[LabelClass]
    split: Sequence[LabelClass]
    cleanup: Cleanup | None

    def __call__(self, tile: Box) -> Pieces:
        """Find and measure the pieces of a tile."""
        window = self.labels.chunks.clip(tile.grown(self._halo))
        core = tile.within(window)
        labels = self.labels.read(window)
        keys = self._keys(labels)
        pieces = Components.of(keys[core.slices])
        table = self._measured(pieces, tile)

        values = labels[core.slices][np.unravel_index(pieces.firsts, tile.shape)]
        is_counted = np.zeros(len(pieces), np.bool_)
        for position, entry in enumerate(self.classes):
            table["class"][values == entry.value] = position
            is_counted |= (values == entry.value) & entry.counts_in_percentages
        rows = np.where(is_counted, np.cumsum(is_counted) - 1, -1).astype(np.int32)
        if not labels.all():
            near_no_data = ndimage.maximum_filter(labels == 0, 3)[core.slices]
            rim = np.flatnonzero(near_no_data & (labels[core.slices] != 0))
            table["at_edge"][pieces.at(rim)] = True

        faces = {}
        for axis in range(3 - self.image.grid.ndim, 3):
            across = keys[(*core.slices[:axis], slice(None), *core.slices[axis + 1 :])]
            start, stop = core.start[axis], core.stop[axis]
            for side, inside, outside in ((FIRST, start, start - 1), (LAST, stop - 1, stop)):
                face = pieces.face(axis, side)
                if not 0 <= outside < window.shape[axis]:
                    table["at_edge"][face] = True
                    continue
                goes_on = (across.take(inside, axis) == across.take(outside, axis)).ravel()
                table["is_cut"][face[goes_on]] = True
                faces[axis, side] = np.where(goes_on, rows[face], -1)
        runs = np.array([pieces.starts[:-1], rows[pieces.of_run]])
        return Pieces(table[is_counted], faces, runs)

    @property
    def _halo(self) -> Triple:
        """One pixel shows what goes on in the next tile. Parting objects needs more."""
        reach = _SPLIT_HALO[self.image.grid.ndim] if self.split else 0
        return triple(max(reach // size, 1) if size else 0 for size in self.aspect)

    def _keys(self, labels: np.ndarray) -> np.ndarray:
        """Return a raster whose components are the objects."""
        keys = labels.astype(np.result_type(labels, np.int32)) if self.split else labels
        for entry in self.split:
            mask = labels == entry.value
            if mask.any() and not mask.all():
                least = self.cleanup.min_sizes[1 + self.classes.index(entry)] if self.cleanup else 0
                np.negative(split_touching(mask, self.aspect, least), out=keys, where=mask)
        return keys

    def _measured(self, pieces: Components, tile: Box) -> np.ndarray:
        grid = self.image.grid
        table = np.zeros(len(pieces), piece_type(len(self.image.channels)))
        first = np.add(np.transpose(np.unravel_index(pieces.firsts, tile.shape)), tile.start)
        table["first"] = np.ravel_multi_index(first.T, grid.shape)
        table["pixels"] = pieces.sizes
        sums, least, greatest = pieces.extents()
        table["sums"] = sums + pieces.sizes[:, None] * tile.start
        table["least"] = least + tile.start
        table["greatest"] = greatest + tile.start
        if not pieces.values.any():
            return table
        totals = np.zeros((len(pieces), len(self.image.channels)))
        depth, _, width = tile.shape
        rows = max(_BYTES_READ // (reader_of(self.image).bytes_per_pixel * depth * width), 1)
        for band in Tiling(tile.shape, (depth, rows, width)):
            block = self.image.read(band.shifted(tile.start))
            pieces.add_up(block.pixels, 0, band.start[1], totals)
        table["totals"][:, :-1] = totals
        areas = geo.pixel_areas(grid, tile)
        if isinstance(areas, float):
            table["totals"][:, -1] = pieces.sizes * areas
        else:
            pieces.add_up(areas[None, None], 0, 0, table["totals"][:, -1:])
        return table


def joined(pieces: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return a row for each group of pieces. The groups are numbered from 0."""
    order = np.argsort(groups, kind="stable")
    pieces = pieces[order]
    starts = np.flatnonzero(np.diff(groups[order], prepend=-1))
    wholes = pieces[starts]
    for rule, names in (
        (np.add, ("pixels", "sums", "totals")),
        (np.minimum, ("first", "least")),
        (np.maximum, ("greatest", "at_edge")),
    ):
        for name in names:
            wholes[name] = rule.reduceat(pieces[name], starts)
    return wholes


def painted(runs: np.ndarray, ids: np.ndarray, tile: Box) -> np.ndarray:
    """Return a tile's raster, from its runs and the id of each of its pieces."""
    starts, rows = runs
    values = np.r_[ids, np.zeros(1, ids.dtype)][rows]  # Row -1 takes the 0.
    return np.repeat(values, np.diff(starts, append=tile.size)).reshape(tile.shape)
