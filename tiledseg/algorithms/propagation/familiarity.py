"""How unlike every stroke a pixel is, and where a new stroke would teach the most.

Distance to the training points finds material that no stroke covers. Low confidence at single
pixels does not: it finds borders between known classes. So a place must stand out as a whole patch.
"""

import numpy as np
from scipy import ndimage

from tiledseg.algorithms.selection.novelty import nearest
from tiledseg.box import Triple, triple

_FAMILIAR_WITHIN = 2.0  # In deltas: the farthest that a pixel can be from its representative.
_WORTH_A_STROKE = 0.3
_PLACES_ACROSS = 16


def unfamiliarity(points: np.ndarray, training_points: np.ndarray, delta: float) -> np.ndarray:
    """Return each point's distance to the nearest training point, scaled so that over 1 is far."""
    _, distances = nearest(points, training_points, 1)
    return distances[:, 0] / np.float32(_FAMILIAR_WITHIN * delta)


def suggest_places(
    ids: np.ndarray, values: np.ndarray, points: np.ndarray, delta: float, patch: Triple, count: int
) -> np.ndarray:
    """Return the centres ``(n, 3)`` of up to `count` unfamiliar patches, each unlike the last.

    Parameters
    ----------
    ids : ndarray of shape (z, y, x)
        0 without data, else 1 + a position in `points`.
    values : ndarray of shape (z, y, x)
        Unfamiliarity.
    points : ndarray of shape (representatives, DIMENSIONS)
    delta : float
    patch : tuple of int
        Cells along each axis that a stroke would cover.
    count : int
    """
    places: list[Triple] = []
    is_open = ids != 0
    apart = np.maximum(np.array(ids.shape) // _PLACES_ACROSS, patch)
    while len(places) < count:
        # The least in a patch, and not the mean, so that an area beats a speck or a border.
        smooth = ndimage.uniform_filter(values, np.minimum(patch, 3), mode="nearest")
        smooth[ids == 0] = 0
        worth = ndimage.minimum_filter(smooth, patch, mode="constant")
        worth = ndimage.uniform_filter(worth, np.minimum(patch, 3), mode="constant")
        worth[~is_open] = 0
        place = triple(np.unravel_index(worth.argmax(), worth.shape))
        if worth[place] < _WORTH_A_STROKE:
            break
        places.append(place)
        is_open[_around(place, apart)] = False
        covered = points[np.setdiff1d(ids[_around(place, np.array(patch) // 2)], [0]) - 1]
        values = np.minimum(values, np.pad(unfamiliarity(points, covered, delta), (1, 0))[ids])
    return np.array(places, np.intp).reshape(-1, 3)


def _around(place: Triple, reach: np.ndarray) -> tuple[slice, ...]:
    return tuple(slice(max(at - n, 0), at + n + 1) for at, n in zip(place, reach, strict=True))
