"""The objects within one tile of finished labels. Those that reach the next are only pieces."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from tiledseg.algorithms.morphology.cleanup import Cleanup
from tiledseg.algorithms.morphology.components import Components
from tiledseg.algorithms.morphology.watershed import split_touching
from tiledseg.box import Box, Tiling, triple
from tiledseg.classes import LabelClass
from tiledseg.io import geo
from tiledseg.io.chunk_files import ChunkFiles
from tiledseg.io.image import Image, reader_of

Faces = dict[tuple[int, int], np.ndarray]
"""By axis and side (0 or -1): the piece at each pixel of a tile's face that goes on, or else -1."""

_SPLIT_HALO = {
    2: 128,
    3: 32,
}  # Objects of a larger radius may be parted otherwise at a tile's edge.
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


@dataclass(frozen=True)
class PieceFinder:
    """Measures the tiles of one frame. Classes whose names end in ``*`` have no objects."""

    labels: ChunkFiles
    image: Image
    aspect: Sequence[float]
    classes: Sequence[LabelClass]
    split: Sequence[LabelClass]
    cleanup: Cleanup | None

    def __call__(self, tile: Box) -> tuple[np.ndarray, Faces, np.ndarray]:
        """Return a tile's table, its faces, and each run's start and piece, as two rows."""
        grid = self.image.grid
        halo = [
            max(_SPLIT_HALO[grid.ndim] * bool(self.split) // a, 1) if a else 0 for a in self.aspect
        ]
        window = self.labels.chunks.clip(tile.grown(triple(halo)))
        labels, core = self.labels.read(window), tile.within(window)
        keys = self._keys(labels)
        parts = Components.of(keys[core.slices])
        values = labels[core.slices][np.unravel_index(parts.firsts, tile.shape)]
        table = self._measured(parts, tile)
        counted = np.zeros(len(parts), np.bool_)
        for position, entry in enumerate(self.classes):
            table["class"][values == entry.value] = position
            counted |= (values == entry.value) & entry.counts_in_percentages
        if not labels.all():
            beside_nothing = ndimage.maximum_filter(labels == 0, 3)[core.slices] & (
                labels[core.slices] != 0
            )
            table["at_edge"][parts.at(np.flatnonzero(beside_nothing))] = True
        numbers, faces = np.where(counted, np.cumsum(counted) - 1, -1).astype(np.int32), {}
        for axis in range(3 - grid.ndim, 3):
            for side, at, beyond in ((0, core.start[axis], -1), (-1, core.stop[axis] - 1, 1)):
                face = parts.face(axis, side)
                if not 0 <= at + beyond < window.shape[axis]:
                    table["at_edge"][face] = True
                    continue
                across = keys[(*core.slices[:axis], slice(None), *core.slices[axis + 1 :])]
                goes_on = (across.take(at, axis) == across.take(at + beyond, axis)).ravel()
                table["is_cut"][face[goes_on]] = True
                faces[axis, side] = np.where(goes_on, numbers[face], -1)
        return table[counted], faces, np.array([parts.starts[:-1], numbers[parts.of_run]])

    def _keys(self, labels: np.ndarray) -> np.ndarray:
        """Return a raster whose components are the objects."""
        keys = labels.astype(np.int64) if self.split else labels
        for entry in self.split:
            if (mask := labels == entry.value).any() and not mask.all():
                least = self.cleanup.min_sizes[1 + self.classes.index(entry)] if self.cleanup else 0
                np.negative(split_touching(mask, self.aspect, least), out=keys, where=mask)
        return keys

    def _measured(self, parts: Components, tile: Box) -> np.ndarray:
        grid, table = self.image.grid, np.zeros(len(parts), piece_type(len(self.image.channels)))
        first = np.add(np.transpose(np.unravel_index(parts.firsts, tile.shape)), tile.start)
        table["first"], table["pixels"] = np.ravel_multi_index(first.T, grid.shape), parts.sizes
        sums, least, greatest = parts.extents()
        table["sums"] = sums + parts.sizes[:, None] * tile.start
        table["least"], table["greatest"] = least + tile.start, greatest + tile.start
        if not parts.values.any():
            return table
        totals = np.zeros((len(parts), len(self.image.channels)))
        depth, _, width = tile.shape
        rows = max(_BYTES_READ // (reader_of(self.image).bytes_per_pixel * depth * width), 1)
        for band in Tiling(tile.shape, (depth, rows, width)):
            parts.add_up(self.image.read(band.shifted(tile.start)).pixels, 0, band.start[1], totals)
        table["totals"][:, :-1] = totals
        if isinstance(areas := geo.pixel_areas(grid, tile), float):
            table["totals"][:, -1] = parts.sizes * areas
        else:
            parts.add_up(areas[None, None], 0, 0, table["totals"][:, -1:])
        return table


def joined(pieces: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return a row for each group of pieces. The groups are numbered from 0."""
    order = np.argsort(groups, kind="stable")
    pieces, starts = pieces[order], np.flatnonzero(np.diff(groups[order], prepend=-1))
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
    values = np.r_[ids, np.zeros(1, ids.dtype)][runs[1]]
    return np.repeat(values, np.diff(runs[0], append=tile.size)).reshape(tile.shape)
