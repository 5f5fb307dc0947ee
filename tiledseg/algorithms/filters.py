"""Small separable filters and resampling on stacks of shape ``(planes, z, y, x)``.

A pixel's result depends on its neighbours alone, summed in a fixed order, so any window with
enough halo reproduces the whole image's bits. Edges repeat the last pixel.
"""

from collections.abc import Sequence

import numpy as np

from tiledseg.algorithms.jit import kernel

Taps = tuple[float, float, float]
"""Weights of a symmetric filter at distances 0, 1 and 2."""

# Dyadic weights sum to exactly 1, which keeps constant regions constant.
BINOMIAL: Taps = (0.375, 0.25, 0.0625)  # sigma 1
LIGHT: Taps = (0.75, 0.125, 0.0)  # sigma 0.5
IDENTITY: Taps = (1.0, 0.0, 0.0)


def radius(taps: Taps) -> int:
    """Return how many pixels a filter reaches."""
    return 2 if taps[2] else 1 if taps[1] else 0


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
    shape = [-(-size // step) for size, step in zip(stack.shape[1:], steps, strict=True)]
    out = np.empty((len(stack), *shape), np.float32)
    _blur(np.ascontiguousarray(stack), np.array(taps, np.float32), np.array(steps), out)
    return out


def decimate(stack: np.ndarray, steps: Sequence[int]) -> np.ndarray:
    """Return a view of every `steps`-th pixel."""
    return stack[:, :: steps[0], :: steps[1], :: steps[2]]


@kernel
def _blur_across(rows: np.ndarray, at: int, taps: np.ndarray, out: np.ndarray) -> None:
    last = len(rows) - 1
    a, b, c = rows[max(at - 2, 0)], rows[max(at - 1, 0)], rows[at]
    d, e = rows[min(at + 1, last)], rows[min(at + 2, last)]
    near, middle, far = taps[0], taps[1], taps[2]
    for x in range(len(out)):
        out[x] = near * c[x] + middle * (b[x] + d[x]) + far * (a[x] + e[x])


@kernel
def _blur(stack: np.ndarray, taps: np.ndarray, steps: np.ndarray, out: np.ndarray) -> None:
    _, depth, height, width = stack.shape
    padded = np.empty(width + 4, np.float32)
    mixed = np.empty(height * width if taps[0, 1] else 0, np.float32)
    near, middle, far = taps[2, 0], taps[2, 1], taps[2, 2]
    for index in range(len(stack)):
        for z in range(out.shape[1]):
            plane = stack[index, z * steps[0]]
            if taps[0, 1]:
                _blur_across(stack[index].reshape(depth, -1), z * steps[0], taps[0], mixed)
                plane = mixed.reshape(height, width)
            for y in range(out.shape[2]):
                _blur_across(plane, y * steps[1], taps[1], padded[2:-2])
                padded[0] = padded[1] = padded[2]
                padded[-1] = padded[-2] = padded[-3]
                row = out[index, z, y]
                # Two loops, because only a constant stride vectorises.
                if steps[2] == 1:
                    for x in range(len(row)):
                        row[x] = (
                            near * padded[x + 2]
                            + middle * (padded[x + 1] + padded[x + 3])
                            + far * (padded[x] + padded[x + 4])
                        )
                else:
                    for x in range(len(row)):
                        row[x] = (
                            near * padded[2 * x + 2]
                            + middle * (padded[2 * x + 1] + padded[2 * x + 3])
                            + far * (padded[2 * x] + padded[2 * x + 4])
                        )


@kernel
def hessian_eigenvalues(volume: np.ndarray, out: np.ndarray) -> None:
    """Write the larger and the smaller in-plane curvature of ``(z, y, x)`` into two planes."""
    depth, height, width = volume.shape
    rows = np.empty((3, width + 2), np.float32)
    above, centre, below = rows[0], rows[1], rows[2]
    half, quarter = np.float32(0.5), np.float32(0.25)
    for z in range(depth):
        for y in range(height):
            for offset in range(3):
                source, row = volume[z, min(max(y + offset - 1, 0), height - 1)], rows[offset]
                for x in range(width):
                    row[x + 1] = source[x]
                row[0], row[-1] = source[0], source[-1]
            larger, smaller = out[0, z, y], out[1, z, y]
            for x in range(width):
                twice = centre[x + 1] + centre[x + 1]
                xx = centre[x] + centre[x + 2] - twice
                yy = above[x + 1] + below[x + 1] - twice
                xy = quarter * ((above[x] + below[x + 2]) - (above[x + 2] + below[x]))
                mean, gap = half * (xx + yy), half * (xx - yy)
                spread = np.sqrt(gap * gap + xy * xy)
                larger[x] = mean + spread
                smaller[x] = mean - spread
