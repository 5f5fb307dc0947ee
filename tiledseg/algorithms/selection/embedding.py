"""The space in which novelty is measured: principal components with compressed tails."""

from dataclasses import dataclass

import numpy as np

from tiledseg.algorithms.features.channels import principal_axes
from tiledseg.algorithms.features.pyramid import FeaturePyramid
from tiledseg.algorithms.kernels.jit import inlined, kernel
from tiledseg.algorithms.kernels.simd import LANES, load, scratch, store
from tiledseg.algorithms.selection.novelty import DIMENSIONS
from tiledseg.box import Box

UNIT = 32
"""Coordinates are whole multiples of its inverse, and so fit 16 bits."""

PAIRS = DIMENSIONS // 2

MOST_COLOURS = 4
"""Coordinates that may hold a pixel's own colour."""

_LARGEST = 511  # About 500 deviations. The search must fit 64 times this in 16 bits.
_GROUP = 3  # Features that are summed first. It fixes the order of rounding.
_KNEE = 2.0  # Coordinates are linear up to here, and logarithmic beyond.
_COLOUR_WEIGHT = 1.5  # Colour also stands for the part of the context that it predicts.
_MIN_VARIANCE = 1e-3
_ONE_BITS = 127 << 23
_STEP_BITS = 23 - int(np.log2(_KNEE * UNIT))


@dataclass(frozen=True)
class Embedding:
    """An affine map from features to `DIMENSIONS` coordinates, followed by compression.

    Attributes
    ----------
    matrix : ndarray of shape (DIMENSIONS, features)
    offset : ndarray of shape (DIMENSIONS,)
    colours : int
        How many of the first coordinates hold the pixel's own colour, and nothing of its context.
    """

    matrix: np.ndarray
    offset: np.ndarray
    colours: int

    @classmethod
    def fit(cls, features: np.ndarray, colours: int, noise: float) -> "Embedding":
        """Fit to ``(n, features)`` samples, whose first `colours` columns are the finest colour.

        Those get components of their own, and the rest describe what colour does not predict.
        Components are scaled by variance to the power -1/4: half-way to whitening, so that quiet
        ones count without their noise taking over. A feature whose deviation is under `noise` is
        not magnified to match the rest.
        """
        mean = features.mean(axis=0, dtype=np.float64)
        deviation = np.maximum(features.std(axis=0, dtype=np.float64), noise)
        deviation[deviation == 0] = 1
        standard = (features - mean) / deviation
        colour, context = standard[:, :colours], standard[:, colours:]
        slopes = np.linalg.solve(colour.T @ colour + np.eye(colours), colour.T @ context)
        of_colour = _components(colour) * _COLOUR_WEIGHT
        of_context = _components(context - colour @ slopes)[: DIMENSIONS - colours]
        matrix = np.zeros((DIMENSIONS, len(mean)))
        matrix[:colours, :colours] = of_colour
        matrix[colours : colours + len(of_context)] = np.c_[-of_context @ slopes.T, of_context]
        matrix /= deviation
        offset = -(matrix * mean).sum(axis=1)
        return cls(matrix.astype(np.float32), offset.astype(np.float32), colours)

    def of_points(self, features: np.ndarray) -> np.ndarray:
        """Embed ``(n, features)`` samples as float32 ``(n, DIMENSIONS)``."""
        points = np.einsum("nf,df->nd", features, self.matrix) + self.offset
        steps = np.empty(points.shape, np.int16)
        _compress_all(points.astype(np.float32).ravel(), steps.ravel())
        return steps / np.float32(UNIT)

    def of_window(self, pyramid: FeaturePyramid, core: Box) -> np.ndarray:
        """Embed every pixel of `core`, as ``(z, y, PAIRS, x)`` in the form of `as_pairs`.

        The map is linear, so each level is projected at its own resolution and added to the
        enlarged sum of the coarser ones. `core` must start on a cell of the coarsest level.
        """
        total: np.ndarray = self.offset.reshape(1, 1, -1, 1)
        coarser = pyramid[-1].stride
        unused = self.matrix  # The columns of the levels that are still to come.
        for level in reversed(pyramid):
            cells = tuple(
                slice(start // step, stop if step == 1 else (stop - 1) // step + 2)
                for start, stop, step in zip(core.start, core.stop, level.stride, strict=True)
            )
            stack = np.stack([plane[cells] for plane in level.planes])
            features, depth, height, width = stack.shape
            weights = np.zeros((DIMENSIONS, features + _GROUP), np.float32)
            weights[:, :features] = unused[:, -features:]
            unused = unused[:, :-features]
            if level is pyramid[0]:
                out: np.ndarray = np.empty((depth, height, PAIRS, width), np.int32)
            else:
                out = np.empty((depth, height, DIMENSIONS, width), np.float32)
            _enlarge_and_add(total, np.floor_divide(coarser, level.stride), stack, weights, out)
            total = out
            coarser = level.stride
        return total


def as_pairs(points: np.ndarray) -> np.ndarray:
    """Pack embedded ``(n, DIMENSIONS)`` points into ``(n, PAIRS)``, two int16 to an int32."""
    return np.ascontiguousarray(points * UNIT, np.int16).view(np.int32)


def as_points(pairs: np.ndarray) -> np.ndarray:
    """Undo `as_pairs`."""
    return np.ascontiguousarray(pairs).view(np.int16) / np.float32(UNIT)


def _components(points: np.ndarray) -> np.ndarray:
    variances, axes = principal_axes(points)
    return axes * np.maximum(variances, _MIN_VARIANCE)[:, None] ** -0.25


@inlined
def _compress(value: np.float32) -> np.int32:
    """Return a piecewise-linear likeness of asinh, which keeps outliers from using up the set.

    A float's bits, read as an integer, are a piecewise-linear logarithm that costs no arithmetic.
    """
    bits = np.float32(np.float32(1) + abs(value) * np.float32(1 / _KNEE)).view(np.int32)
    steps = np.int32(np.int32(bits - _ONE_BITS + (1 << _STEP_BITS - 1)) >> _STEP_BITS)
    steps = min(steps, np.int32(_LARGEST))
    return np.int32(-steps) if value < 0 else steps


@kernel
def _compress_all(values: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(values)):
        out[i] = _compress(values[i])


@kernel
def _enlarge_and_add(
    coarse: np.ndarray, steps: np.ndarray, stack: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    """Fill `out` with the sums or, if it has room for `PAIRS` only, with finished coordinates."""
    depth, height, planes, width = out.shape
    last_z, last_y = coarse.shape[0] - 1, coarse.shape[1] - 1
    known = coarse.shape[3]
    line = np.empty(max(width + 2, known + 1), np.float32)
    sums = scratch(2, width)
    needed = width // steps[2] + 1
    last = len(stack) - 1
    half, quarter = np.float32(0.5), np.float32(0.25)
    for z in range(depth):
        z0, z1 = min(z // steps[0], last_z), min((z + steps[0] - 1) // steps[0], last_z)
        for y in range(height):
            y0, y1 = min(y // steps[1], last_y), min((y + steps[1] - 1) // steps[1], last_y)
            for axis in range(DIMENSIONS):
                a, b = coarse[z0, y0, axis], coarse[z0, y1, axis]
                if z0 == z1:
                    for x in range(known):
                        line[x] = half * (a[x] + b[x])
                else:
                    c, d = coarse[z1, y0, axis], coarse[z1, y1, axis]
                    for x in range(known):
                        line[x] = quarter * ((a[x] + b[x]) + (c[x] + d[x]))
                for x in range(known, needed + 1):
                    line[x] = line[known - 1]
                row = sums[axis % 2]
                if steps[2] == 1:
                    for x in range(width):
                        row[x] = line[x]
                else:
                    for x in range(width // 2):
                        row[2 * x] = line[x]
                        row[2 * x + 1] = half * (line[x] + line[x + 1])
                    if width % 2:
                        row[width - 1] = line[width // 2]
                for x in range(0, width, LANES):
                    total = load(sums, (axis % 2, x))
                    for first in range(0, len(stack), _GROUP):
                        second, third = min(first + 1, last), min(first + 2, last)
                        u = weights[axis, first] * load(stack, (first, z, y, x))
                        v = weights[axis, first + 1] * load(stack, (second, z, y, x))
                        w = weights[axis, first + 2] * load(stack, (third, z, y, x))
                        total = total + (u + v + w)
                    store(sums, (axis % 2, x), total)
                if planes == DIMENSIONS:
                    target = out[z, y, axis]
                    for x in range(width):
                        target[x] = row[x]
                elif axis % 2:
                    target = out[z, y, axis // 2]
                    low = sums[0]
                    for x in range(width):
                        target[x] = np.int32(_compress(low[x]) & 0xFFFF | _compress(row[x]) << 16)
