"""Convex hulls of numbered objects, and the pixels that they hold, as scikit-image counts them.

Points are rows of an object's number, z, y and x. The hull of a whole is that of its pieces' hulls.
"""

import numpy as np
import scipy

from tiledseg.algorithms.kernels.jit import kernel
from tiledseg.box import Triple


def corners_of(numbers: np.ndarray, corner: Triple) -> np.ndarray:
    """Return the corners of each object's hull in each plane of a raster that has -1 for none."""
    is_end = np.ones((*numbers.shape[:2], numbers.shape[2] + 1), np.bool_)
    np.not_equal(numbers[..., 1:], numbers[..., :-1], out=is_end[..., 1:-1])
    flat = np.flatnonzero((is_end[..., 1:] | is_end[..., :-1]) & (numbers >= 0))
    owners = numbers.ravel()[flat]
    order = np.argsort(owners, kind="stable")
    places = np.transpose(np.unravel_index(flat[order], numbers.shape)) + corner
    points = np.c_[owners[order], places].astype(np.int64)
    return points[_are_corners(points)]


def pixels_in_hulls(points: np.ndarray, pixels: np.ndarray, is_flat: bool) -> np.ndarray:
    """Return how many pixels each object's hull holds, when each of its own is a diamond."""
    points = points[np.lexsort(points.T[::-1])]
    starts = np.searchsorted(points[:, 0], np.arange(len(pixels) + 1))
    counts = pixels.copy()
    if is_flat:
        _count_flat(points, starts, counts)
        return counts
    least = np.minimum.reduceat(points[:, 1:], starts[:-1])
    greatest = np.maximum.reduceat(points[:, 1:], starts[:-1])
    is_box = np.prod(greatest - least + 1, axis=1) <= pixels
    for n in np.flatnonzero(~is_box).tolist():
        own = points[starts[n] : starts[n + 1], 1:] - least[n]
        offset = (own[:, None] + np.r_[np.eye(3), -np.eye(3)] / 2).reshape(-1, 3)
        faces = scipy.spatial.ConvexHull(offset).equations
        counts[n] = _count_within(faces, greatest[n] - least[n])
    return counts


@kernel
def _chain(y: np.ndarray, x: np.ndarray, side: int, kept: np.ndarray) -> int:
    """Put one side of the hull of points in order of y and x into `kept`, and return its length."""
    count = 0
    for n in range(len(y)):
        while count > 1:
            a, b = kept[count - 2], kept[count - 1]
            if side * ((y[b] - y[a]) * (x[n] - x[a]) - (x[b] - x[a]) * (y[n] - y[a])) > 0:
                break
            count -= 1
        kept[count] = n
        count += 1
    return count


@kernel
def _are_corners(points: np.ndarray) -> np.ndarray:
    y, x = points[:, 2].copy(), points[:, 3].copy()
    is_corner = np.zeros(len(points), np.bool_)
    kept = np.empty(len(points), np.int64)
    start = 0
    while start < len(points):
        stop = start + 1
        while stop < len(points) and points[stop, 0] == points[start, 0]:
            if points[stop, 1] != points[start, 1]:
                break
            stop += 1
        for side in (1, -1):
            for k in range(_chain(y[start:stop], x[start:stop], side, kept)):
                is_corner[start + kept[k]] = True
        start = stop
    return is_corner


@kernel
def _count_flat(points: np.ndarray, starts: np.ndarray, counts: np.ndarray) -> None:
    """Coordinates are doubled, so that the diamonds' tips are whole and all is exact."""
    for n in range(len(counts)):
        size = starts[n + 1] - starts[n]
        tips = np.empty(4 * size, np.int64)  # Each holds y and x, and so sorts by both.
        for k in range(size):
            centre = (2 * points[starts[n] + k, 2] + 2 << 32) + 2 * points[starts[n] + k, 3] + 2
            for tip, step in enumerate((-1 << 32, -1, 1, 1 << 32)):
                tips[4 * k + tip] = centre + step
        tips.sort()
        y, x = tips >> 32, tips & 0xFFFFFFFF
        kept = np.empty(len(tips), np.int64)
        total = (y[-1] - y[0]) // 2  # Each row has one pixel more than its ends are apart.
        for side in (1, -1):
            for k in range(_chain(y, x, side, kept) - 1):
                a, b = kept[k], kept[k + 1]
                rise = y[b] - y[a]
                for row in range(y[a] + y[a] % 2, y[b], 2):
                    crossing = x[a] * rise + (x[b] - x[a]) * (row - y[a])
                    total += -side * crossing // (2 * rise)
        counts[n] = total


@kernel
def _count_within(faces: np.ndarray, last: np.ndarray) -> int:
    """Count the voxels from 0 to `last` that are behind all of Qhull's faces."""
    total = 0
    for z in range(last[0] + 1):
        for y in range(last[1] + 1):
            low, high = 0.0, 1.0 * last[2]
            for k in range(len(faces)):
                room = 1e-10 - faces[k, 0] * z - faces[k, 1] * y - faces[k, 3]
                if faces[k, 2] > 1e-12:
                    high = min(high, room / faces[k, 2])
                elif faces[k, 2] < -1e-12:
                    low = max(low, room / faces[k, 2])
                elif room < 0:
                    high = -1.0
            if high >= low:
                total += max(int(np.floor(high) - np.ceil(low)) + 1, 0)
    return total
