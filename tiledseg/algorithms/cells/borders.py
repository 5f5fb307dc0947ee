"""What a network of borders is taught, and the objects that follow from what it finds.

It tells three things apart: the background, the objects' interiors, and their rims. Most that is
known of a pixel only rules one of them out.
"""

import enum
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from tiledseg.algorithms.cells.parting import Parting, filled, smoothed
from tiledseg.algorithms.cells.watershed import flood
from tiledseg.algorithms.morphology.components import Components

RADIUS = 10
"""Of a typical object, in the network's pixels."""

_RIM = 0.25  # Of that radius.
_WIDEST_RIM = 0.6  # Of an object's own half-width, so that a thin one has an interior too.
_RING = 2.0  # Pixels around an outline, which are in no other object's interior.
_CLEAR = 3.0  # Pixels around an outline, within which the labels are not believed.
_WEIGHT_OF_LABELS = 0.15
_BLUR = 0.08  # Of the radius.
_DEPTH = 0.15  # Of the chance of an interior.
_FRAGMENT = 0.7  # Of the smallest outline. A smaller part joins its neighbour.
_FRAGMENTS = (0.2, 0.5)  # Its bounds, of the typical size, since a few outlines may be untypical.
_HOLE = 0.1  # Of the typical size.


class Known(enum.IntEnum):
    """What may be known of a pixel. The first three are also what the network tells apart."""

    BACKGROUND = 0
    INTERIOR = 1
    RIM = 2
    NO_INTERIOR = 3
    NO_BACKGROUND = 4


class Example(NamedTuple):
    """A patch of the image as ``(planes, y, x)``, the rasters of `lesson`, and its ``(y, x)``."""

    planes: np.ndarray
    mask: np.ndarray
    is_labelled: np.ndarray
    outlines: np.ndarray
    strokes: np.ndarray
    parted: np.ndarray
    centre: tuple[float, float]


def lesson(
    outlines: np.ndarray, strokes: np.ndarray, mask: np.ndarray, parted: np.ndarray, trust: float
) -> np.ndarray:
    """Return the weight of each `Known` at each pixel, as ``(5, y, x)``.

    Parameters
    ----------
    outlines : ndarray of shape (y, x)
        The outlined objects, numbered, in the network's pixels.
    strokes : ndarray of shape (y, x)
        1 for a stroke of the objects' classes, -1 for one of another, and otherwise 0.
    mask : ndarray of bool, shape (y, x)
        What the classifier has labelled as those classes.
    parted : ndarray of shape (y, x)
        The objects that a watershed finds in that.
    trust : float
        From 0 to 1: how well that watershed has found the outlined objects.
    """
    is_outlined = outlines > 0
    away = _distance_to(is_outlined)
    is_free = away > _CLEAR
    surely_out = is_free & (_distance_to(mask) > _CLEAR / 2)
    surely_in = is_free & (_distance_to(~mask) > _CLEAR / 2)
    of_labels = _WEIGHT_OF_LABELS + trust
    interiors, guessed = _interiors(outlines), _interiors(parted)

    weights = np.zeros((len(Known), *mask.shape), np.float32)
    weights[Known.BACKGROUND][surely_out] = of_labels
    weights[Known.NO_INTERIOR][is_free & ~mask & ~surely_out] = of_labels / 2
    weights[Known.NO_BACKGROUND][surely_in] = of_labels
    weights[Known.INTERIOR][is_free & guessed] = trust
    weights[Known.RIM][is_free & (parted > 0) & ~guessed] = trust
    weights[Known.BACKGROUND][(strokes < 0) & ~is_outlined] += 1
    weights[Known.NO_BACKGROUND][(strokes > 0) & ~is_outlined] += 1
    weights[Known.NO_INTERIOR][~is_outlined & (away <= _RING)] = 1
    weights[Known.INTERIOR][interiors] = 1
    weights[Known.RIM][is_outlined & ~interiors] = 1
    return weights


def objects_of(chances: np.ndarray, parting: Parting, aspect: Sequence[float]) -> np.ndarray:
    """Grow the interiors in ``(3, z, y, x)`` chances. What has none is no object."""
    sigma = max(_BLUR * parting.radius(aspect), 1)
    height = smoothed(chances[Known.INTERIOR], sigma, aspect)
    mask = filled(chances[Known.BACKGROUND] < 0.5, _HOLE * parting.size)
    fragment = np.clip(_FRAGMENT * parting.small, *np.multiply(_FRAGMENTS, parting.size))
    numbers = flood(height, mask, _DEPTH, float(fragment))
    return only_touching(numbers, height > 0.5)


def only_touching(numbers: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Keep those numbered objects that have a wanted pixel."""
    found = Components.of(numbers)
    return found.paint(np.where(found.touch(wanted), found.values, 0))


def best_overlap(outline: np.ndarray, numbers: np.ndarray) -> float:
    """Return the IoU of a mask with the numbered object that has most of it."""
    under = numbers[outline & (numbers > 0)]
    if not len(under):
        return 0.0
    values, counts = np.unique(under, return_counts=True)
    best = np.argmax(counts)
    return float(counts[best] / (outline | (numbers == values[best])).sum())


def _distance_to(mask: np.ndarray) -> np.ndarray:
    return ndimage.distance_transform_edt(~mask) if mask.any() else np.full(mask.shape, np.inf)


def _interiors(numbers: np.ndarray) -> np.ndarray:
    _, numbers = np.unique(np.pad(numbers, 1), return_inverse=True)
    interiors = np.zeros(numbers.shape, np.bool_)
    for number, window in enumerate(ndimage.find_objects(numbers), 1):
        depth = ndimage.distance_transform_edt(np.pad(numbers[window] == number, 1))[1:-1, 1:-1]
        interiors[window] |= depth > min(_RIM * RADIUS, _WIDEST_RIM * depth.max())
    return interiors[1:-1, 1:-1]
