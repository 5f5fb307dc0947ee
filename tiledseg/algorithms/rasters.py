"""Counting and halving finished rasters of shape ``(z, y, x)``."""

import numpy as np

from tiledseg.algorithms.jit import kernel


@kernel
def count_by_row(classes: np.ndarray, count: int) -> np.ndarray:
    """Return how many pixels of each row hold each value under `count`, as ``(y, count)``."""
    depth, height, width = classes.shape
    totals = np.zeros((height, count), np.int64)
    for z in range(depth):
        for y in range(height):
            row, start = classes[z, y], 0
            for x in range(1, width):  # By runs: adding to one bin again and again is slow.
                if row[x] != row[x - 1]:
                    totals[y, row[start]] += x - start
                    start = x
            totals[y, row[start]] += width - start
    return totals


def halve(values: np.ndarray) -> np.ndarray:
    """Halve y and x, rounding up. Each pixel takes the commonest of its four, or else the first."""
    even = np.pad(values, [(0, 0), (0, values.shape[1] % 2), (0, values.shape[2] % 2)], "edge")
    out = np.empty((len(even), even.shape[1] // 2, even.shape[2] // 2), values.dtype)
    _commonest(even, out)
    return out


@kernel
def _commonest(values: np.ndarray, out: np.ndarray) -> None:
    for z in range(out.shape[0]):
        for y in range(out.shape[1]):
            upper, lower, row = values[z, 2 * y], values[z, 2 * y + 1], out[z, y]
            for x in range(len(row)):
                a, b, c, d = upper[2 * x], upper[2 * x + 1], lower[2 * x], lower[2 * x + 1]
                other = b if (b == c) | (b == d) else c if c == d else a
                row[x] = a if (a == b) | (a == c) | (a == d) else other
