"""The objects within one tile of finished labels. Those that reach the next are only pieces."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from tiledseg.algorithms.morphology.components import Components
from tiledseg.box import Box, Triple
from tiledseg.measuring.population import Population, Scene, halo_for, mask_of

FIRST, LAST = 0, -1
"""The two sides of an axis."""

Faces = dict[tuple[int, int], np.ndarray]
"""By axis and side: the piece at each pixel of a tile's face that goes on, or else -1."""

PIECE = np.dtype([("first", "i8"), ("pixels", "i8"), ("least", "f8"), ("is_cut", "?")])
"""`first` is a flat position in the image. An object of under `least` pixels is a speck."""

_LEAST_INSIDE = 0.4  # Of the typical size, which is somewhat over the median.


class Pieces(NamedTuple):
    """What one tile holds.

    Attributes
    ----------
    table : ndarray of `PIECE`
    faces : Faces
    runs : ndarray of shape (2, runs)
        Where each run of pixels starts, and its row in the table or else -1.
    """

    table: np.ndarray
    faces: Faces
    runs: np.ndarray


def pieces_of(scene: Scene, population: Population | None, tile: Box) -> Pieces:
    """Find the pieces of a tile. Classes whose names end in ``*`` have none."""
    halo: Triple = (1, 1, 1)  # Which shows what goes on in the next tile.
    if population:
        halo = halo_for(population.rule.parting.radius(scene.aspect), scene.aspect)
    window = tile.grown(halo) & scene.whole
    core = tile.within(window)
    labels = scene.labels(window)
    keys = _keys(scene, population, window, labels)
    pieces = Components.of(keys[core.slices])

    table = np.zeros(len(pieces), PIECE)
    first = np.add(np.transpose(np.unravel_index(pieces.firsts, tile.shape)), tile.start)
    table["first"] = np.ravel_multi_index(first.T, scene.whole.shape)
    table["pixels"] = pieces.sizes
    table["least"][pieces.values < 0] = population.least if population else 0
    if population and scene.frame.regions and not labels.all():
        # Of an object whose centre lies outside the regions, under half is left inside them.
        is_beside = ndimage.binary_dilation(labels == 0)[core.slices] & (keys[core.slices] < 0)
        least = max(_LEAST_INSIDE * population.rule.parting.size, population.least)
        table["least"][pieces.at(np.flatnonzero(is_beside))] = least
    counted = [entry.value for entry in scene.frame.classes if entry.counts_in_percentages]
    is_counted = np.isin(pieces.values, counted) | (pieces.values < 0)
    rows = np.where(is_counted, np.cumsum(is_counted) - 1, -1).astype(np.int32)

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
    return Pieces(table[is_counted], faces, np.array([pieces.starts[:-1], rows[pieces.of_run]]))


def _keys(
    scene: Scene, population: Population | None, window: Box, labels: np.ndarray
) -> np.ndarray:
    """Return a raster whose components are the objects. The population's are negative."""
    if population is None:
        return labels
    numbers = population.numbers(scene, window, labels)
    others = labels * ~mask_of(labels, population.classes)
    return np.where(numbers > 0, -numbers, others)


def painted(runs: np.ndarray, ids: np.ndarray, tile: Box) -> np.ndarray:
    """Return a tile's raster, from its runs and the id of each of its pieces."""
    starts, rows = runs
    values = np.r_[ids, np.zeros(1, ids.dtype)][rows]  # Row -1 takes the 0.
    return np.repeat(values, np.diff(starts, append=tile.size)).reshape(tile.shape)
