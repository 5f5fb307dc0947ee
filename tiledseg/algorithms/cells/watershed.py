"""A watershed, and the distance transform."""

import math
from collections.abc import Sequence

import numpy as np

from tiledseg.algorithms.kernels.jit import inlined, kernel
from tiledseg.algorithms.kernels.union_find import find_root

_OUTSIDE = -1.0  # The height of what is not in the mask.


def flood(height: np.ndarray, mask: np.ndarray, depth: float, least: float) -> np.ndarray:
    """Return 0 outside a ``(z, y, x)`` mask, and inside it another number for each hill.

    No `height` is negative. A peak must rise by `depth` over the neck beside it, and no hill is cut
    into a part of under `least` pixels.
    """
    height = np.where(mask, height, np.float32(_OUTSIDE)).astype(np.float32, "C", copy=False)
    peaks = _climb(height)
    # Basins can join only where they meet, so no other pixel needs a place in the order. A
    # positive float's bits sort as it does, so one sort of integers orders height and position.
    borders = _borders(peaks)
    keys = -(height.ravel()[borders].view(np.int32).astype(np.int64) << 32) | borders
    order = np.sort(keys).astype(np.int32)
    _join_shallow(peaks, height, order, depth)
    if least:
        _join_small(peaks, height, order, least)
    return peaks + 1


def distances(mask: np.ndarray, aspect: Sequence[float]) -> np.ndarray:
    """Return each pixel's distance to the nearest outside a mask, as float32.

    `aspect` is a pixel's size along each axis, in pixels of the finest; 0 for a flat axis.
    """
    farthest = float(np.float32(2 * max(mask.shape) * max(aspect)) ** 2)
    first, *others = np.flatnonzero(aspect).tolist()
    squares = np.empty(mask.shape, np.float32)
    lines = (math.prod(mask.shape[:first]), mask.shape[first], -1)
    _sweep(mask.reshape(lines), float(aspect[first]) ** 2, farthest, squares.reshape(lines))
    for axis in others:
        _envelope(np.moveaxis(squares, axis, 2), float(aspect[axis]) ** 2)
    return np.sqrt(squares, out=squares)


@kernel
def _sweep(mask: np.ndarray, step: float, farthest: float, squares: np.ndarray) -> None:
    """Write the squared distances along the middle axis, by counting down it and then up it."""
    for plane in range(mask.shape[0]):
        count = np.full(mask.shape[2], np.inf, np.float32)
        for y in range(mask.shape[1]):
            inside, row = mask[plane, y], squares[plane, y]
            for x in range(len(row)):
                count[x] = count[x] + np.float32(1) if inside[x] else np.float32(0)
                row[x] = count[x]
        count[:] = np.inf
        for y in range(mask.shape[1] - 1, -1, -1):
            row = squares[plane, y]
            for x in range(len(row)):
                count[x] = min(count[x] + np.float32(1), row[x])
                row[x] = min(step * count[x] * count[x], farthest)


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
            row = squares[z, y]
            stop = 0
            while stop < width:
                # Nothing beyond the zeros at the ends of a run can be nearest to it.
                start = stop
                while start < width and row[start] == 0:
                    start += 1
                stop = start
                while stop < width and row[stop] != 0:
                    stop += 1
                first = max(start - 1, 0)
                line[first] = row[first]
                top = 0
                sites[0], ends[0] = first, -np.inf
                for x in range(first + 1, min(stop + 1, width)):
                    line[x] = row[x]
                    while True:
                        at = sites[top]
                        meet = ((line[x] - line[at]) / step + x * x - at * at) / (2 * (x - at))
                        if meet > ends[top]:
                            break
                        top -= 1
                    top += 1
                    sites[top], ends[top] = x, meet
                for x in range(stop - 1, start - 1, -1):
                    while ends[top] > x:
                        top -= 1
                    row[x] = step * (x - sites[top]) ** 2 + line[sites[top]]


@inlined
def _steps(z: int, y: int, x: int, shape: tuple[int, ...]) -> tuple[int, ...]:
    """Return the flat steps to a pixel's six neighbours, with 0 for those that it lacks."""
    planes, rows, columns = shape
    return (
        -1 if x > 0 else 0,
        1 if x < columns - 1 else 0,
        -columns if y > 0 else 0,
        columns if y < rows - 1 else 0,
        -rows * columns if z > 0 else 0,
        rows * columns if z < planes - 1 else 0,
    )


@inlined
def _steps_at(here: int, shape: tuple[int, ...]) -> tuple[int, ...]:
    z, rest = divmod(here, shape[1] * shape[2])
    y, x = divmod(rest, shape[2])
    return _steps(z, y, x, shape)


@inlined
def _is_above(height: np.ndarray, other: int, here: int) -> bool:
    """Order pixels by height, and those of one height by position."""
    return (height[other] > height[here]) | ((height[other] == height[here]) & (other < here))


@kernel
def _climb(height: np.ndarray) -> np.ndarray:
    """Return the flat position of the peak that each pixel's steepest way leads to, or -1."""
    flat = height.ravel()
    parents = np.full(len(flat), -1, np.int32)
    for z in range(height.shape[0]):
        for y in range(height.shape[1]):
            offset = (z * height.shape[1] + y) * height.shape[2]
            for x in range(height.shape[2]):
                here = offset + x
                if flat[here] == _OUTSIDE:
                    continue
                highest = here
                top = np.float32(_OUTSIDE)
                for step in _steps(z, y, x, height.shape):
                    is_higher = _is_above(flat, here + step, here) & (flat[here + step] > top)
                    highest = here + step if is_higher else highest
                    top = flat[here + step] if is_higher else top
                parents[here] = highest
    _flatten(parents)
    return parents.reshape(height.shape)


@kernel
def _flatten(parents: np.ndarray) -> None:
    for here in range(len(parents)):
        if parents[here] >= 0:
            parents[here] = find_root(parents, here)


def _borders(peaks: np.ndarray) -> np.ndarray:
    """Return the flat positions of the pixels that lie beside another basin."""
    is_border = np.zeros(peaks.shape, np.bool_)
    is_inside = peaks >= 0
    for axis in range(3):
        before = (*[slice(None)] * axis, slice(None, -1))
        after = (*[slice(None)] * axis, slice(1, None))
        differs = (peaks[before] != peaks[after]) & is_inside[before] & is_inside[after]
        is_border[before] |= differs
        is_border[after] |= differs
    return np.flatnonzero(is_border)


@kernel
def _join_shallow(peaks: np.ndarray, height: np.ndarray, order: np.ndarray, depth: float) -> None:
    """Flood from the peaks downwards, and join two basins where the lesser is too shallow."""
    flat = height.ravel()
    parents = peaks.ravel()
    for here in order:
        for step in _steps_at(here, height.shape):
            if _is_above(flat, here + step, here):
                a, b = find_root(parents, here), find_root(parents, here + step)
                lesser, greater = (a, b) if _is_above(flat, b, a) else (b, a)
                if flat[lesser] - flat[here] < depth:
                    parents[lesser] = greater
    _flatten(parents)


@kernel
def _join_small(peaks: np.ndarray, height: np.ndarray, order: np.ndarray, least: float) -> None:
    """Join each small basin to the neighbour with which it has the highest neck."""
    flat = height.ravel()
    parents = peaks.ravel()
    sizes = np.zeros(len(flat), np.int32)
    for peak in parents:
        if peak >= 0:
            sizes[peak] += 1
    for here in order:
        for step in _steps_at(here, height.shape):
            if _is_above(flat, here + step, here):
                a, b = find_root(parents, here), find_root(parents, here + step)
                if a != b and min(sizes[a], sizes[b]) < least:
                    parents[a] = b
                    sizes[b] += sizes[a]
    _flatten(parents)
