"""The space in which novelty is measured: principal components with compressed tails."""

from dataclasses import dataclass

import numpy as np

from tiledseg.algorithms.channels import principal_axes
from tiledseg.algorithms.features import FeaturePyramid
from tiledseg.algorithms.jit import inlined, kernel
from tiledseg.algorithms.novelty import DIMENSIONS
from tiledseg.box import Box

_KNEE = 2.0  # Coordinates are linear up to here, and logarithmic beyond.
_COLOUR_WEIGHT = 1.5  # Colour also speaks for the context that it predicts.
_MIN_VARIANCE = 1e-3
_ONE_BITS = 127 << 23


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
        own, context = standard[:, :colours], standard[:, colours:]
        slopes = np.linalg.solve(own.T @ own + np.eye(colours), own.T @ context)
        of_colour = _components(own) * _COLOUR_WEIGHT
        of_context = _components(context - own @ slopes)[: DIMENSIONS - colours]
        matrix = np.zeros((DIMENSIONS, len(mean)))
        matrix[:colours, :colours] = of_colour
        matrix[colours : colours + len(of_context)] = np.c_[-of_context @ slopes.T, of_context]
        matrix /= deviation
        offset = -(matrix * mean).sum(axis=1)
        return cls(matrix.astype(np.float32), offset.astype(np.float32), colours)

    def of_points(self, features: np.ndarray) -> np.ndarray:
        """Embed ``(n, features)`` samples as float32 ``(n, DIMENSIONS)``."""
        points = np.einsum("nf,df->nd", features, self.matrix) + self.offset
        points = np.ascontiguousarray(points, np.float32)
        _compress_all(points.reshape(-1))
        return points

    def of_window(self, pyramid: FeaturePyramid, core: Box) -> np.ndarray:
        """Embed every pixel of `core`, as float32 ``(z, y, DIMENSIONS, x)``.

        The map is linear, so each level is projected at its own resolution and added to the
        enlarged sum of the coarser ones. `core` must start on a cell of the coarsest level.
        """
        total: np.ndarray = self.offset.reshape(1, 1, -1, 1)
        coarser = pyramid[-1].stride
        last = self.matrix.shape[1]
        for level in reversed(pyramid):
            cells = tuple(
                slice(start // step, stop if step == 1 else (stop - 1) // step + 2)
                for start, stop, step in zip(core.start, core.stop, level.stride, strict=True)
            )
            stack = np.stack([plane[cells] for plane in level.planes])
            weights = np.ascontiguousarray(self.matrix[:, last - len(stack) : last])
            out = np.empty((*stack.shape[1:3], DIMENSIONS, stack.shape[3]), np.float32)
            steps = np.floor_divide(coarser, level.stride)
            _enlarge_and_add(total, steps, stack, weights, level is pyramid[0], out)
            total, coarser, last = out, level.stride, last - len(stack)
        return total


def _components(points: np.ndarray) -> np.ndarray:
    variances, axes = principal_axes(points)
    return axes * np.maximum(variances, _MIN_VARIANCE)[:, None] ** -0.25


@inlined
def _compress(value: np.float32) -> np.float32:
    """Return a piecewise-linear likeness of asinh, which keeps outliers from using up the set.

    A float's bits, read as an integer, are a piecewise-linear logarithm that costs no arithmetic.
    """
    bits = np.float32(np.float32(1) + abs(value) * np.float32(1 / _KNEE)).view(np.int32)
    return np.copysign(np.float32(np.int32(bits - _ONE_BITS)) * np.float32(_KNEE / 2**23), value)


@kernel
def _compress_all(values: np.ndarray) -> None:
    for i in range(len(values)):
        values[i] = _compress(values[i])


@kernel
def _enlarge_and_add(
    coarse: np.ndarray,
    steps: np.ndarray,
    stack: np.ndarray,
    weights: np.ndarray,
    finish: bool,
    out: np.ndarray,
) -> None:
    depth, height, _, width = out.shape
    last_z, last_y, known = coarse.shape[0] - 1, coarse.shape[1] - 1, coarse.shape[3]
    line = np.empty(max(width + 2, known + 1), np.float32)
    needed = width // steps[2] + 1
    half, quarter = np.float32(0.5), np.float32(0.25)
    for z in range(depth):
        z0, z1 = min(z // steps[0], last_z), min((z + steps[0] - 1) // steps[0], last_z)
        for y in range(height):
            y0, y1 = min(y // steps[1], last_y), min((y + steps[1] - 1) // steps[1], last_y)
            for axis in range(DIMENSIONS):
                a, b = coarse[z0, y0, axis], coarse[z0, y1, axis]
                c, d = coarse[z1, y0, axis], coarse[z1, y1, axis]
                for x in range(known):
                    line[x] = quarter * ((a[x] + b[x]) + (c[x] + d[x]))
                for x in range(known, needed + 1):
                    line[x] = line[known - 1]
                row = out[z, y, axis]
                if steps[2] == 1:
                    for x in range(width):
                        row[x] = line[x]
                else:
                    for x in range(width // 2):
                        row[2 * x] = line[x]
                        row[2 * x + 1] = half * (line[x] + line[x + 1])
                    if width % 2:
                        row[-1] = line[width // 2]
                for feature in range(len(stack)):
                    source, weight = stack[feature, z, y], weights[axis, feature]
                    for x in range(width):
                        row[x] += weight * source[x]
                if finish:
                    for x in range(width):
                        row[x] = _compress(row[x])
