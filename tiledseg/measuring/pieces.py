"""The objects within one tile. Those that reach the next, or leave the regions, are pieces."""

from typing import NamedTuple

import numpy as np

from tiledseg.algorithms.morphology.components import Components
from tiledseg.box import Box
from tiledseg.measuring.population import Population
from tiledseg.measuring.scene import Scene, mask_of

FIRST, LAST = 0, -1
"""The two sides of an axis."""

Faces = dict[tuple[int, int], np.ndarray]
"""By axis and side: the piece at each pixel of a tile's face that goes on, or else -1."""

PIECE = np.dtype(
    [
        ("first", "i8"),  # A flat position in the image.
        ("pixels", "i8"),
        ("sums", "i8", 3),  # Of its pixels' coordinates.
        ("least", "i4", 3),
        ("greatest", "i4", 3),
        ("is_split", "?"),  # It is of the population.
        ("is_outside", "?"),  # Of all regions.
        ("is_cut", "?"),  # It goes on in another piece.
    ]
)


class Pieces(NamedTuple):
    """What one tile holds.

    Attributes
    ----------
    table : ndarray of `PIECE`
    faces : Faces
    links : ndarray of shape (2, pairs)
        The rows of pieces that are one object, but for the regions' border between them.
    runs : ndarray of shape (2, runs)
        Where each run of pixels starts, and its row in the table or else -1.
    """

    table: np.ndarray
    faces: Faces
    links: np.ndarray
    runs: np.ndarray


def pieces_of(scene: Scene, population: Population | None, tile: Box) -> Pieces:
    """Find the pieces of a tile. Classes whose names end in ``*`` have none."""
    # One pixel shows what goes on in the next tile.
    halo = population.halo(scene) if population else (1, 1, 1)
    window = tile.grown(halo) & scene.whole
    core = tile.within(window)
    keys = _keys(scene, population, window)
    if scene.is_near_border(tile):
        # The lowest bit ends each piece at the regions' border.
        marked = keys[core.slices].astype(np.int64) << 1 | (scene.own_labels(tile) == 0)
        pieces = Components.of(marked)
        values, is_outside = pieces.values >> 1, pieces.values & 1 == 1
    else:
        pieces = Components.of(keys[core.slices])
        values, is_outside = pieces.values, np.zeros(len(pieces), np.bool_)

    table = _placed(pieces, tile, scene.whole)
    table["is_split"] = values < 0
    table["is_outside"] = is_outside
    counted = [entry.value for entry in scene.frame.classes if entry.counts_in_percentages]
    is_counted = np.isin(values, counted) | table["is_split"]
    rows = np.where(is_counted, np.cumsum(is_counted) - 1, -1).astype(np.int32)

    links = np.empty((2, 0), np.intp)
    if is_outside.any():
        touching = pieces.contacts(is_counted & is_outside)[:2]
        links = touching[:, values[touching[0]] == values[touching[1]]]
    table["is_cut"][links] = True

    faces = {}
    for axis in range(3):
        across = keys[(*core.slices[:axis], slice(None), *core.slices[axis + 1 :])]
        start, stop = core.start[axis], core.stop[axis]
        for side, inside, outside in ((FIRST, start, start - 1), (LAST, stop - 1, stop)):
            if 0 <= outside < window.shape[axis]:
                face = pieces.face(axis, side)
                goes_on = (across.take(inside, axis) == across.take(outside, axis)).ravel()
                table["is_cut"][face[goes_on]] = True
                faces[axis, side] = np.where(goes_on, rows[face], -1)
    runs = np.array([pieces.starts[:-1], rows[pieces.of_run]])
    return Pieces(table[is_counted], faces, rows[links], runs)


def _placed(pieces: Components, tile: Box, whole: Box) -> np.ndarray:
    """Return a table of `PIECE` with their sizes, and their places in the whole image."""
    table = np.zeros(len(pieces), PIECE)
    first = np.transpose(np.unravel_index(pieces.firsts, tile.shape)) + tile.start
    table["first"] = np.ravel_multi_index(first.T, whole.shape)
    table["pixels"] = pieces.sizes
    sums, least, greatest = pieces.extents()
    table["sums"] = sums + np.outer(pieces.sizes, tile.start)
    table["least"] = least + tile.start
    table["greatest"] = greatest + tile.start
    return table


def _keys(scene: Scene, population: Population | None, window: Box) -> np.ndarray:
    """Return a raster whose components are the objects. The population's are negative."""
    labels = scene.labels(window)
    if population is None:
        return labels
    numbers = population.numbers(scene, window, labels)
    others = np.where(mask_of(labels, population.classes), 0, labels)
    return np.where(numbers > 0, -numbers, others)


def painted(runs: np.ndarray, ids: np.ndarray, tile: Box) -> np.ndarray:
    """Return a tile's raster, from its runs and the id of each of its pieces."""
    starts, rows = runs
    values = np.r_[ids, np.zeros(1, ids.dtype)][rows]  # Row -1 takes the 0.
    return np.repeat(values, np.diff(starts, append=tile.size)).reshape(tile.shape)
