"""Sums over numbered objects, which add up across tiles, and the shapes that follow from them.

A raster of numbers has -1 where there is no object. `core` is the part of it that is measured, and
the rest shows what lies around that.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from tiledseg.algorithms.kernels.jit import inlined, kernel
from tiledseg.box import Box, Triple

PAIRS = tuple(itertools.combinations_with_replacement(range(3), 2))
"""The axes of each second moment."""

_DIAGONAL = math.sqrt(2)
_KNIGHT = (1 + _DIAGONAL) / 2
_SPREAD_DIRECTIONS = 4000


def moments(numbers: np.ndarray, corner: Triple, count: int) -> tuple[np.ndarray, ...]:
    """Return each object's pixels, first pixel, least and greatest coordinates, and their sums.

    The sums are ``(count, 9)``: of z, y and x, and then of their products by `PAIRS`.
    """
    pixels = np.zeros(count, np.int64)
    firsts, least, greatest = np.zeros((3, count, 3), np.int32)
    sums = np.zeros((count, 9))
    _moments(numbers, corner, pixels, firsts, least, greatest, sums)
    return pixels, firsts, least, greatest, sums


@kernel
def _moments(
    numbers: np.ndarray,
    corner: Triple,
    pixels: np.ndarray,
    firsts: np.ndarray,
    least: np.ndarray,
    greatest: np.ndarray,
    sums: np.ndarray,
) -> None:
    depth, height, width = numbers.shape
    for plane in range(depth):
        for row in range(height):
            start = 0
            while start < width:
                n = numbers[plane, row, start]
                stop = _end_of_run(numbers, plane, row, start)
                z, y, x = corner[0] + plane, corner[1] + row, corner[2] + start
                length = stop - start
                start = stop
                if n < 0:
                    continue
                for axis, (low, high) in enumerate(((z, z), (y, y), (x, x + length - 1))):
                    if not pixels[n]:
                        firsts[n, axis] = least[n, axis] = low
                    least[n, axis] = min(least[n, axis], low)
                    greatest[n, axis] = max(greatest[n, axis], high)
                pixels[n] += length
                middle = x + (length - 1) / 2
                squares = middle * middle + (length * length - 1) / 12
                terms = (1.0 * z, 1.0 * y, middle, 1.0 * z * z, 1.0 * z * y, z * middle)
                for column, term in enumerate((*terms, 1.0 * y * y, y * middle, squares)):
                    sums[n, column] += length * term


@kernel
def _end_of_run(numbers: np.ndarray, z: int, y: int, start: int) -> int:
    """Return the first x after `start` at which a row has another number, or else its width."""
    stop = start + 1
    while stop < numbers.shape[2] and numbers[z, y, stop] == numbers[z, y, start]:
        stop += 1
    return stop


@kernel
def add_values(numbers: np.ndarray, values: np.ndarray, sums: np.ndarray) -> None:
    """Add ``(channels, z, y, x)`` values to each object's ``(objects, channels)`` sums."""
    depth, height, width = numbers.shape
    for z in range(depth):
        for y in range(height):
            start = 0
            while start < width:
                n = numbers[z, y, start]
                stop = _end_of_run(numbers, z, y, start)
                if n >= 0:
                    for channel in range(len(values)):
                        total = 0.0
                        for x in range(start, stop):
                            total += values[channel, z, y, x]
                        sums[n, channel] += total
                start = stop


def boundaries(numbers: np.ndarray, core: Box, count: int, spacing: Sequence[float]) -> np.ndarray:
    """Return each object's perimeter or surface within `core`, which needs two pixels around it.

    `spacing` is that of the image's own axes. With square pixels, the perimeter is Benkrid and
    Crookes's, as scikit-image has it. Otherwise it follows from the crossings of lines, by Crofton.
    """
    totals = np.zeros(count)
    if len(spacing) == 2 and math.isclose(*spacing, rel_tol=0.01):
        _perimeters(numbers[0], core.start[1:], core.stop[1:], totals)
        return totals * math.sqrt(math.prod(spacing))
    steps, weights = _crofton_weights(tuple(spacing))
    _crossings(numbers, core.start, core.stop, steps, weights, totals)
    return totals


@inlined
def _is_border(plane: np.ndarray, y: int, x: int, n: int) -> bool:
    is_inner = plane[y - 1, x] == n and plane[y + 1, x] == n
    return plane[y, x] == n and not (is_inner and plane[y, x - 1] == n and plane[y, x + 1] == n)


@kernel
def _perimeters(plane: np.ndarray, start: Triple, stop: Triple, totals: np.ndarray) -> None:
    """Give each border pixel a length by how many others lie beside it, and diagonally."""
    for y in range(start[0], stop[0]):
        for x in range(start[1], stop[1]):
            n = plane[y, x]
            if n < 0 or not _is_border(plane, y, x, n):
                continue
            beside = diagonal = 0
            for dy in range(-1, 2):
                for dx in range(-1, 2):
                    if (dy or dx) and _is_border(plane, y + dy, x + dx, n):
                        if dy and dx:
                            diagonal += 1
                        else:
                            beside += 1
            if 2 <= beside <= 3 and diagonal <= 2:
                totals[n] += 1
            elif (diagonal == 2 and beside == 0) or (diagonal == 3 and beside == 1):
                totals[n] += _DIAGONAL
            elif beside == 1 and 1 <= diagonal <= 2:
                totals[n] += _KNIGHT


def _crofton_weights(spacing: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return the steps to a pixel's neighbours, and the boundary that a crossing of each shows."""
    flat = len(spacing) == 2
    steps = np.array(
        [step for step in itertools.product((-1, 0, 1), repeat=len(spacing)) if any(step)]
    )
    lengths = np.linalg.norm(steps * spacing, axis=1)
    # Each step stands for the directions that are nearest to it.
    turns = np.arange(_SPREAD_DIRECTIONS) + 0.5
    angles = turns * (2 * np.pi / _SPREAD_DIRECTIONS if flat else np.pi * (3 - np.sqrt(5)))
    directions = np.c_[np.sin(angles), np.cos(angles)]
    if not flat:
        heights = 1 - 2 * turns / _SPREAD_DIRECTIONS
        directions = np.c_[heights, directions * np.sqrt(1 - heights**2)[:, None]]
    nearest = (directions @ (steps * spacing / lengths[:, None]).T).argmax(axis=1)
    shares = np.bincount(nearest, minlength=len(steps)) / _SPREAD_DIRECTIONS
    weights = (np.pi if flat else 4) * shares * math.prod(spacing) / lengths
    return np.pad(steps, [(0, 0), (3 - len(spacing), 0)]), weights


@kernel
def _crossings(
    numbers: np.ndarray,
    start: Triple,
    stop: Triple,
    steps: np.ndarray,
    weights: np.ndarray,
    totals: np.ndarray,
) -> None:
    for z in range(start[0], stop[0]):
        for y in range(start[1], stop[1]):
            for x in range(start[2], stop[2]):
                n = numbers[z, y, x]
                if n >= 0:
                    for k in range(len(steps)):
                        if numbers[z + steps[k, 0], y + steps[k, 1], x + steps[k, 2]] != n:
                            totals[n] += weights[k]


def axis_lengths(pixels: np.ndarray, sums: np.ndarray, spacing: Sequence[float]) -> np.ndarray:
    """Return ``(objects, axes)``, longest first: those of the ellipse with the same moments."""
    ndim = len(spacing)
    means = sums / pixels[:, None]
    covariances = np.empty((len(pixels), 3, 3))
    for column, (a, b) in enumerate(PAIRS, 3):
        covariances[:, a, b] = covariances[:, b, a] = means[:, column] - means[:, a] * means[:, b]
    scaled = covariances[:, -ndim:, -ndim:] * np.outer(spacing, spacing)
    variances = np.linalg.eigvalsh(scaled)[:, ::-1]
    is_rounding = variances < 1e-5 * min(spacing) ** 2  # Of sums far from the origin.
    return 2 * np.sqrt((ndim + 2) * np.where(is_rounding, 0, variances))
