"""Small separable filters and resampling on stacks of shape ``(planes, z, y, x)``.

A pixel's result depends on its neighbours alone, summed in a fixed order, so any window with
enough halo reproduces the whole image's bits. Edges repeat the last pixel.
"""

from collections.abc import Sequence

import numpy as np

from tiledseg.algorithms.kernels.jit import by_rows, empty_aligned, inlined, kernel
from tiledseg.algorithms.kernels.simd import (
    LANES,
    Vector,
    absolute,
    even_lanes,
    load,
    load_whole,
    scratch,
    square_root,
    store,
    vector,
)

Taps = tuple[float, float, float]
"""Weights of a symmetric filter at distances 0, 1 and 2."""

# Dyadic weights sum to exactly 1, which keeps constant regions constant.
BINOMIAL: Taps = (0.375, 0.25, 0.0625)  # sigma 1
LIGHT: Taps = (0.75, 0.125, 0.0)  # sigma 0.5
IDENTITY: Taps = (1.0, 0.0, 0.0)


def radius(taps: Taps) -> int:
    """Return how many pixels a filter reaches."""
    return max(distance for distance, weight in enumerate(taps) if weight)


def blur(
    stack: np.ndarray,
    taps: Sequence[Taps],
    weight: np.ndarray | None = None,
    steps: Sequence[int] = (1, 1, 1),
) -> np.ndarray:
    """Blur each plane, and keep every `steps`-th pixel (1 or 2) of each axis.

    With `weight`, of shape ``(1, z, y, x)``, this is a normalised convolution: pixels of weight 0
    take no part, and a weight of 1 throughout changes no bit.
    """
    if weight is not None:
        total = blur(weight, taps, steps=steps)
        return blur(stack * weight, taps, steps=steps) / np.maximum(total, np.float32(1e-20))
    out = _smaller(stack, steps)
    _blur(by_rows(stack), np.array(taps, np.float32), np.array(steps), out)
    return out


def decimate(stack: np.ndarray, steps: Sequence[int]) -> np.ndarray:
    """Return every `steps`-th pixel (1 or 2) of each axis."""
    rows = stack[:, :: steps[0], :: steps[1]]
    if steps[2] == 1:
        return rows
    out = _smaller(stack, steps)
    _even_columns(by_rows(rows), out)
    return out


def curvatures(volume: np.ndarray, with_slope: bool = False) -> np.ndarray:
    """Return the larger and the smaller eigenvalue of the in-plane Hessian of ``(z, y, x)``.

    `with_slope` adds the length of the gradient, as a third plane.
    """
    out = empty_aligned((3 if with_slope else 2, *volume.shape))
    _hessian_eigenvalues(by_rows(volume), out)
    return out


def absolute_difference(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return ``abs(a - b)``, summed over the planes into one."""
    out = empty_aligned((1, *a.shape[1:]))
    _absolute_difference(by_rows(a), by_rows(b), out)
    return out


@kernel
def _absolute_difference(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    for z, y in np.ndindex(out.shape[1:3]):
        for x in range(0, out.shape[3], LANES):
            total = vector(0)
            for plane in range(len(a)):
                total = total + absolute(load(a, (plane, z, y, x)) - load(b, (plane, z, y, x)))
            store(out, (0, z, y, x), total)


def _smaller(stack: np.ndarray, steps: Sequence[int]) -> np.ndarray:
    return empty_aligned(stack[:, :: steps[0], :: steps[1], :: steps[2]].shape)


@kernel
def _even_columns(stack: np.ndarray, out: np.ndarray) -> None:
    for index, z, y in np.ndindex(out.shape[:3]):
        for x in range(0, out.shape[3], LANES):
            left = load(stack, (index, z, y, 2 * x))
            right = load(stack, (index, z, y, 2 * x + LANES))
            store(out, (index, z, y, x), even_lanes(left, right))


@inlined
def _five(taps: Taps, a: Vector, b: Vector, c: Vector, d: Vector, e: Vector) -> Vector:
    return taps[0] * c + taps[1] * (b + d) + taps[2] * (a + e)


@inlined
def _around(at: int, size: int) -> tuple[int, int, int, int, int]:
    return max(at - 2, 0), max(at - 1, 0), at, min(at + 1, size - 1), min(at + 2, size - 1)


@inlined
def _along(row: np.ndarray, x: int, taps: Taps) -> Vector:
    a, b, c = load_whole(row, (x - 2,)), load_whole(row, (x - 1,)), load_whole(row, (x,))
    return _five(taps, a, b, c, load_whole(row, (x + 1,)), load_whole(row, (x + 2,)))


@kernel
def _blur_plane(
    stack: np.ndarray,
    index: int,
    z: int,
    taps: np.ndarray,
    steps: np.ndarray,
    row: np.ndarray,
    out: np.ndarray,
) -> None:
    height, width = stack.shape[2:]
    down = (taps[1, 0], taps[1, 1], taps[1, 2])
    across = (taps[2, 0], taps[2, 1], taps[2, 2])
    for y in range(len(out)):
        j = _around(y * steps[1], height)
        for x in range(0, width, LANES):
            a, b = load(stack, (index, z, j[0], x)), load(stack, (index, z, j[1], x))
            d, e = load(stack, (index, z, j[3], x)), load(stack, (index, z, j[4], x))
            c = load(stack, (index, z, j[2], x))
            store(row, (LANES + x,), _five(down, a, b, c, d, e))
        row[LANES - 2] = row[LANES - 1] = row[LANES]
        row[LANES + width] = row[LANES + width + 1] = row[LANES + width - 1]
        if steps[2] == 1:
            for x in range(0, width, LANES):
                store(out, (y, x), _along(row, LANES + x, across))
        else:
            for x in range(0, out.shape[1], LANES):
                left = _along(row, LANES + 2 * x, across)
                right = _along(row, 2 * (LANES + x), across)
                store(out, (y, x), even_lanes(left, right))


@kernel
def _blur(stack: np.ndarray, taps: np.ndarray, steps: np.ndarray, out: np.ndarray) -> None:
    _, depth, height, width = stack.shape
    row = scratch(1, width + 5 * LANES)[0]
    deep = (taps[0, 0], taps[0, 1], taps[0, 2])
    mixed = np.empty((1, 1, height if taps[0, 1] else 0, width), np.float32)
    only = len(mixed) - 1  # A literal 0 would have `_blur_plane` compiled again.
    for index, z in np.ndindex(out.shape[:2]):
        if not taps[0, 1]:
            _blur_plane(stack, index, z * steps[0], taps, steps, row, out[index, z])
            continue
        k = _around(z * steps[0], depth)
        for y in range(height):
            for x in range(0, width, LANES):
                a, b = load(stack, (index, k[0], y, x)), load(stack, (index, k[1], y, x))
                d, e = load(stack, (index, k[3], y, x)), load(stack, (index, k[4], y, x))
                c = load(stack, (index, k[2], y, x))
                store(mixed, (0, 0, y, x), _five(deep, a, b, c, d, e))
        _blur_plane(mixed, only, only, taps, steps, row, out[index, z])


@kernel
def _hessian_eigenvalues(volume: np.ndarray, out: np.ndarray) -> None:
    depth, height, width = volume.shape
    rows = scratch(3, width + 3 * LANES)  # The last three, each with its border.
    for z in range(depth):
        for y in range(-2, height):
            above, centre, below = y % 3, (y + 1) % 3, (y + 2) % 3
            source = min(max(y + 1, 0), height - 1)
            for x in range(0, width, LANES):
                store(rows, (below, LANES + x), load(volume, (z, source, x)))
            rows[below, LANES - 1] = rows[below, LANES]
            rows[below, LANES + width] = rows[below, LANES + width - 1]
            if y < 0:
                continue
            for column in range(0, width, LANES):
                x = column + LANES - 1  # In `rows`, the pixel to the left.
                twice = 2 * load_whole(rows, (centre, x + 1))
                left, right = load_whole(rows, (centre, x)), load_whole(rows, (centre, x + 2))
                up, down = load_whole(rows, (above, x + 1)), load_whole(rows, (below, x + 1))
                xx = left + right - twice
                yy = up + down - twice
                falling = load_whole(rows, (above, x)) + load_whole(rows, (below, x + 2))
                rising = load_whole(rows, (above, x + 2)) + load_whole(rows, (below, x))
                xy = 0.25 * (falling - rising)
                mean, gap = 0.5 * (xx + yy), 0.5 * (xx - yy)
                spread = square_root(gap * gap + xy * xy)
                store(out, (0, z, y, column), mean + spread)
                store(out, (1, z, y, column), mean - spread)
                if len(out) > 2:
                    squares = (right - left) * (right - left) + (down - up) * (down - up)
                    store(out, (2, z, y, column), 0.5 * square_root(squares))
