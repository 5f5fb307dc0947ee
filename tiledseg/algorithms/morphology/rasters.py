"""Counting and halving finished rasters of shape ``(z, y, x)``."""

import numpy as np

from tiledseg.algorithms.kernels.jit import kernel

_FEW_VALUES = 32  # Up to here, a pass for each is faster than one pass of `bincount`.


def count_values(values: np.ndarray, count: int) -> np.ndarray:
    """Return how many pixels hold each value under `count`."""
    if count > _FEW_VALUES:
        return np.bincount(values.ravel(), minlength=count)
    values = np.ascontiguousarray(values)
    return np.array([np.count_nonzero(values == value) for value in range(count)])


def halve(values: np.ndarray, rule: str) -> np.ndarray:
    """Halve the last two axes, rounding up.

    By the rule ``first``, a pixel is the first of its four. By ``mode``, it is the commonest. By
    ``mean``, it is the mean of those with data, which is to say not 0 in every channel.
    """
    if rule == "first":
        return np.ascontiguousarray(values[..., ::2, ::2])
    odd = [(0, 0)] * (values.ndim - 2) + [(0, size % 2) for size in values.shape[-2:]]
    even = np.pad(values, odd, "edge") if any(after for _, after in odd) else values
    if rule == "mode":
        out = np.empty(even[..., ::2, ::2].shape, values.dtype)
        _commonest(np.ascontiguousarray(even), out)
        return out
    has_data = (even != 0).reshape(-1, *even.shape[-3:]).any(axis=0)
    means = _sum_of_four(even)
    means /= np.maximum(_sum_of_four(has_data), 1)
    if values.dtype.kind != "f":
        means += 0.5  # The conversion rounds down.
    return means.astype(values.dtype, copy=False)


def _sum_of_four(values: np.ndarray) -> np.ndarray:
    total = np.add(values[..., ::2, ::2], values[..., ::2, 1::2], dtype=np.float32)
    total += values[..., 1::2, ::2]
    total += values[..., 1::2, 1::2]
    return total


@kernel
def _commonest(values: np.ndarray, out: np.ndarray) -> None:
    for z in range(out.shape[0]):
        for y in range(out.shape[1]):
            upper, lower = values[z, 2 * y], values[z, 2 * y + 1]
            row = out[z, y]
            for x in range(len(row)):
                a, b, c, d = upper[2 * x], upper[2 * x + 1], lower[2 * x], lower[2 * x + 1]
                other = c if c == d else a
                other = b if (b == c) | (b == d) else other
                row[x] = a if (a == b) | (a == c) | (a == d) else other
