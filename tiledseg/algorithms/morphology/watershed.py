"""Parting objects that touch, by a watershed on their distance transform."""

from collections.abc import Sequence

import numpy as np

from tiledseg.algorithms.features.filters import BINOMIAL, IDENTITY, blur
from tiledseg.algorithms.kernels.jit import kernel
from tiledseg.algorithms.kernels.union_find import find_root

_DEPTH = 0.5  # A peak must rise by this many pixels, and by this share, over the neck beside it.
_SHARE = 0.05


def split_touching(mask: np.ndarray, aspect: Sequence[float], least: float = 0) -> np.ndarray:
    """Return 0 outside a ``(z, y, x)`` mask, and inside it another number for each object.

    `aspect` is a pixel's size along each axis, in pixels of the finest; 0 for a flat axis.
    No object is cut into a part of under `least` pixels.
    """
    squares = np.where(mask, np.float32(max(mask.shape) * max(aspect)) ** 2, np.float32(0))
    for axis in np.flatnonzero(aspect).tolist():
        _envelope(np.moveaxis(squares, axis, 2), float(aspect[axis]) ** 2)
    taps = tuple(BINOMIAL if 0 < size < 2 else IDENTITY for size in aspect)
    height = np.ascontiguousarray(blur(np.sqrt(squares)[None], taps)[0])
    # A positive float's bits sort as it does, so one sort of integers orders height and position.
    inside = np.flatnonzero(mask)
    keys = -(height.ravel()[inside].view(np.int32).astype(np.int64) << 32) | inside
    order = np.sort(keys).astype(np.int32)
    basins = _basins(height, order, _DEPTH, _SHARE)
    if least:
        _join_small(basins, order, least)
    return basins


@kernel
def _envelope(squares: np.ndarray, step: float) -> None:
    """Do one axis of Felzenszwalb and Huttenlocher's squared distance transform, in place.

    With scipy's transform, counting parted objects takes 1.6 times as long, and 1.9 in a volume.
    """
    width = squares.shape[2]
    sites = np.empty(width, np.intp)  # Of the parabolas that form the lower envelope.
    ends = np.empty(width + 1)  # Where each becomes the lowest.
    line = np.empty(width)
    for z in range(squares.shape[0]):
        for y in range(squares.shape[1]):
            line[:] = squares[z, y]
            top = 0
            sites[0], ends[0] = 0, -np.inf
            for x in range(1, width):
                if line[x] == 0 and line[x - 1] == 0 and x + 1 < width and line[x + 1] == 0:
                    continue  # Only the background's border can be nearest to the mask.
                while True:
                    at = sites[top]
                    meet = ((line[x] - line[at]) / step + x * x - at * at) / (2 * (x - at))
                    if meet > ends[top]:
                        break
                    top -= 1
                top += 1
                sites[top], ends[top] = x, meet
            for x in range(width - 1, -1, -1):
                while ends[top] > x:
                    top -= 1
                if line[x]:
                    squares[z, y, x] = step * (x - sites[top]) ** 2 + line[sites[top]]


@kernel
def _basins(height: np.ndarray, order: np.ndarray, depth: float, share: float) -> np.ndarray:
    """Flood from the peaks downwards, and join two basins where the lesser is too shallow.

    The root of a basin's set is its peak.
    """
    planes, rows, columns = height.shape
    flat = height.ravel()
    parents = np.full(len(flat), -1, np.int32)
    for here in order:
        z, rest = divmod(here, rows * columns)
        y, x = divmod(rest, columns)
        steps = (
            (-1, x > 0),
            (1, x < columns - 1),
            (-columns, y > 0),
            (columns, y < rows - 1),
            (-rows * columns, z > 0),
            (rows * columns, z < planes - 1),
        )
        highest = here
        for step, exists in steps:
            is_flooded = exists and parents[here + step] >= 0
            if is_flooded and (highest == here or flat[here + step] > flat[highest]):
                highest = here + step
        parents[here] = highest
        for step, exists in steps:
            if exists and parents[here + step] >= 0:
                a, b = find_root(parents, here), find_root(parents, here + step)
                lesser, greater = (a, b) if (flat[a], b) < (flat[b], a) else (b, a)
                if flat[lesser] - flat[here] < max(depth, share * flat[lesser]):
                    parents[lesser] = greater
    basins = np.zeros(len(flat), np.int32)
    for here in np.flatnonzero(parents >= 0):
        basins[here] = 1 + find_root(parents, here)
    return basins.reshape(height.shape)


@kernel
def _join_small(basins: np.ndarray, order: np.ndarray, least: float) -> None:
    """Join each small basin to the neighbour with which it has the highest neck, in place."""
    _, rows, columns = basins.shape
    flat = basins.ravel()
    parents = np.arange(len(flat) + 1).astype(np.int32)
    sizes = np.zeros(len(flat) + 1, np.int32)
    for here in order:
        sizes[flat[here]] += 1
    is_flooded = np.zeros(len(flat), np.bool_)
    for here in order:
        is_flooded[here] = True
        for step, period in ((1, columns), (columns, rows * columns), (rows * columns, len(flat))):
            for other in (here - step, here + step):
                if other // period == here // period and is_flooded[other]:
                    a, b = find_root(parents, flat[here]), find_root(parents, flat[other])
                    if a != b and min(sizes[a], sizes[b]) < least:
                        parents[a] = b
                        sizes[b] += sizes[a]
    for here in order:
        flat[here] = find_root(parents, flat[here])
