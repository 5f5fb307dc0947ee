"""From stored values of any type and channel count to a few planes on a common scale."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tiledseg.algorithms.kernels.jit import by_rows, empty_aligned, inlined, kernel
from tiledseg.algorithms.kernels.simd import (
    LANES,
    Vector,
    absolute,
    larger,
    load_steps,
    load_whole,
    rough_log2,
    scratch,
    smaller,
    store,
    with_sign_of,
)

MAX_PLANES = 8
"""More channels than this are reduced to their principal components."""

_KNEE = 1.5
_OUTLIER_GAP = 4  # Times the span of all values on the other side.
_MOST_OUTLIERS = 0.1
_STEPS = 4095
_CEILING = 64 * _STEPS  # Keeps hot pixels and infinities finite.
# Rounding to a common set of steps makes a picture's planes the same bits whether it was stored as
# 8-bit, 16-bit or float. No 8-bit value comes within a thousandth of a step of this threshold.
_ROUND_UP_FROM = 0.5 + 1 / 1020

# Lightness, red-green and yellow-blue: close to CIELAB's slopes at mid grey. sRGB's gamma already
# stands in for the cube root, and a matrix costs a fraction of the exact conversion.
_OPPONENT = np.array([[25.0, 67.0, 8.0], [70.0, -100.0, 30.0], [22.0, 68.0, -90.0]])


class _Coefficients(NamedTuple):
    """A `ChannelMix` in units of `_STEPS`, as the kernel takes it."""

    gain: np.ndarray
    offset: np.ndarray
    knee: np.float32
    matrix: np.ndarray
    bytes_reach_knee: bool


@dataclass(frozen=True)
class ChannelMix:
    """A linear map to planes whose first spans about 0 to 100, like CIELAB's lightness.

    Attributes
    ----------
    low, high : ndarray of shape (channels,)
        Stored values that count as black and as white.
    matrix : ndarray of shape (planes, channels)
        Applied to values scaled to 0..1.
    knee : float
        Scaled values farther than this from 0 grow only logarithmically, so that a hot pixel does
        not swamp the filters around it. With 0, all are linear.
    """

    low: np.ndarray
    high: np.ndarray
    matrix: np.ndarray
    knee: float = 0.0

    @classmethod
    def fit(cls, samples: np.ndarray, rgb: bool | None) -> "ChannelMix":
        """Choose the range and the planes from `samples` of shape ``(channels, n)``.

        Where `rgb` is None, three channels of like range are taken as colour. An offset in any
        channel changes nothing.
        """
        channels = len(samples)
        samples = samples[:, np.isfinite(samples).all(axis=0)].astype(np.float64)
        if not samples.size:
            samples = np.zeros((channels, 1))
        lows, highs = np.array([_robust_range(channel) for channel in samples]).T
        spans = highs - lows
        if rgb or (rgb is None and channels == 3 and spans.max() < 2.5 * spans.min()):
            varies = np.ptp(samples, axis=1) > 0
            span = spans[varies].max() if varies.any() else spans.max()
            return cls(lows, lows + span, _OPPONENT, _KNEE)
        unmixed = cls(lows, highs, np.eye(channels), _KNEE)
        scaled = unmixed(samples[:, None, None])[:, 0, 0]
        _, axes = principal_axes(np.clip(scaled.T, -1, 2))
        return cls(lows, highs, axes[:MAX_PLANES] * 100 / np.sqrt(channels), _KNEE)

    @property
    def is_colour(self) -> bool:
        """Whether the channels were taken as red, green and blue."""
        return np.array_equal(self.matrix, _OPPONENT)

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """Map ``(channels, z, y, x)`` to float32 ``(planes, z, y, x)``. NaN counts as black."""
        out = empty_aligned((len(self.matrix), *pixels.shape[1:]))
        gain, offset, knee, matrix, bytes_reach_knee = self._coefficients
        if pixels.dtype == np.uint8 and not bytes_reach_knee:
            knee = np.float32(0)  # The kernel then skips it.
        _mix(by_rows(pixels), gain, offset, knee, matrix, out)
        return out

    @cached_property
    def _coefficients(self) -> _Coefficients:
        gain = _STEPS / (self.high - self.low)
        offset = 1 - _ROUND_UP_FROM - self.low * gain
        knee = np.float32(self.knee * _STEPS)
        matrix = (self.matrix / _STEPS).astype(np.float32)
        farthest_byte = np.abs([offset, offset + 255 * gain]).max()
        return _Coefficients(gain, offset, knee, matrix, bool(farthest_byte >= knee))


def principal_axes(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the variances, largest first, and the unit axes as rows, of ``(n, d)`` points."""
    centred = points - points.mean(axis=0, dtype=np.float64)
    variances, columns = np.linalg.eigh(centred.T @ centred / len(points))
    axes = columns.T[::-1]
    signs = np.where(axes.sum(axis=1, keepdims=True) < 0, -1, 1)
    return np.maximum(variances[::-1], 0), axes * signs


def copy_planar(pixels: np.ndarray, out: np.ndarray) -> None:
    """Copy ``(channels, z, y, x)`` into separate planes; fastest from interleaved RGB."""
    interleaved = np.moveaxis(pixels, 0, -1)
    if len(pixels) == 3 and interleaved.flags.c_contiguous and out[0].flags.c_contiguous:
        _deinterleave(interleaved.ravel(), *(plane.ravel() for plane in out))
    else:
        out[:] = pixels


@kernel
def _deinterleave(values: np.ndarray, red: np.ndarray, green: np.ndarray, blue: np.ndarray) -> None:
    for i in range(len(red)):
        red[i], green[i], blue[i] = values[3 * i], values[3 * i + 1], values[3 * i + 2]


def _robust_range(values: np.ndarray) -> tuple[float, float]:
    """Return the range of all but the extremes, and of no saturated or dead pixels far from it."""
    values = np.sort(values)
    for _ in range(2):  # The top end, and then the bottom end, each as the last values.
        first = round(len(values) * _MOST_OUTLIERS)
        tail = round(len(values) * (1 - _MOST_OUTLIERS))
        spans = np.abs(values[tail:-1] - values[first - 1])
        gaps = np.abs(np.diff(values[tail:]))
        beyond = np.flatnonzero((gaps > _OUTLIER_GAP * spans) & (spans > 0))
        if len(beyond):
            values = values[: tail + 1 + beyond[0]]
        values = values[::-1]
    low, high = np.quantile(values, [0.001, 0.999], method="nearest")
    if low == high:  # Sparse marks on an even ground.
        low, high = values.min(), values.max()
    return float(low), float(high if high > low else low + max(abs(low), 1))


@inlined
def _steps(
    pixels: np.ndarray, at: tuple[int, ...], slope: float, shift: float, knee: np.float32
) -> Vector:
    steps = smaller(larger(load_steps(pixels, at, slope, shift), -_CEILING), _CEILING)
    if knee:  # Past it, each doubling of the excess adds an eighth.
        unit = knee * np.float32(1 / 8)
        size = absolute(steps)
        excess = unit * rough_log2(1 + larger(size - knee, 0) * (1 / unit))
        steps = with_sign_of(smaller(size, knee) + excess, steps)
    return steps


@kernel
def _mix(
    pixels: np.ndarray,
    gain: np.ndarray,
    offset: np.ndarray,
    knee: np.float32,
    matrix: np.ndarray,
    out: np.ndarray,
) -> None:
    channels, depth, height, width = pixels.shape
    steps = scratch(channels, LANES)
    for z in range(depth):
        for y in range(height):
            for x in range(0, width, LANES):
                if channels == 3:  # Colour stays in registers.
                    a = _steps(pixels, (0, z, y, x), gain[0], offset[0], knee)
                    b = _steps(pixels, (1, z, y, x), gain[1], offset[1], knee)
                    c = _steps(pixels, (2, z, y, x), gain[2], offset[2], knee)
                    for p in range(len(out)):
                        mixed = matrix[p, 0] * a + matrix[p, 1] * b + matrix[p, 2] * c
                        store(out, (p, z, y, x), mixed)
                    continue
                for n in range(channels):
                    store(steps, (n, 0), _steps(pixels, (n, z, y, x), gain[n], offset[n], knee))
                for p in range(len(out)):
                    total = matrix[p, 0] * load_whole(steps, (0, 0))
                    for n in range(1, channels):
                        total = total + matrix[p, n] * load_whole(steps, (n, 0))
                    store(out, (p, z, y, x), total)
