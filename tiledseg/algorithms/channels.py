"""From stored values of any type and channel count to a few planes on a common scale."""

from dataclasses import dataclass

import numpy as np

from tiledseg.algorithms.jit import kernel

MAX_PLANES = 8
"""More channels than this are reduced to their principal components."""

_STEPS = 4095
_CEILING = 64 * _STEPS  # Keeps hot pixels and infinities finite.
# Rounding to a common set of steps makes a picture's planes the same bits whether it was stored as
# 8-bit, 16-bit or float. No 8-bit value comes within a thousandth of a step of this threshold.
_ROUND_UP_FROM = 0.5 + 1 / 1020

# Lightness, red-green and yellow-blue: close to CIELAB's slopes at mid grey. sRGB's gamma already
# stands in for the cube root, and a matrix costs a fraction of the exact conversion.
_OPPONENT = np.array([[25.0, 67.0, 8.0], [70.0, -100.0, 30.0], [22.0, 68.0, -90.0]])


@dataclass(frozen=True)
class ChannelMix:
    """A linear map to planes whose first spans about 0 to 100, like CIELAB's lightness.

    Attributes
    ----------
    low, high : ndarray of shape (channels,)
        Stored values that count as black and as white.
    matrix : ndarray of shape (planes, channels)
        Applied to values scaled to 0..1.
    """

    low: np.ndarray
    high: np.ndarray
    matrix: np.ndarray

    @classmethod
    def fit(cls, samples: np.ndarray, rgb: bool | None) -> "ChannelMix":
        """Choose the range and the planes from `samples` of shape ``(channels, n)``.

        Where `rgb` is None, three channels of like brightness are taken as colour.
        """
        channels = len(samples)
        samples = samples[:, np.isfinite(samples).all(axis=0)].astype(np.float64)
        if not samples.size:
            samples = np.zeros((channels, 1))
        lows, highs = np.array([_robust_range(channel) for channel in samples]).T
        if rgb or (rgb is None and channels == 3 and highs.max() < 2.5 * highs.min()):
            low, high = _robust_range(samples.ravel())
            return cls(np.full(3, min(low, 0.0)), np.full(3, high), _OPPONENT)
        scaled = cls(lows, highs, np.eye(channels))(samples[:, None, None])[:, 0, 0]
        _, axes = principal_axes(np.clip(scaled.T, -1, 2))
        return cls(lows, highs, axes[:MAX_PLANES] * 100 / np.sqrt(channels))

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """Map ``(channels, z, y, x)`` to float32 ``(planes, z, y, x)``. NaN counts as black."""
        out = np.empty((len(self.matrix), *pixels.shape[1:]), np.float32)
        gain = _STEPS / (self.high - self.low)
        offset = 1 - _ROUND_UP_FROM - self.low * gain
        matrix = (self.matrix / _STEPS).astype(np.float32)
        _mix(np.ascontiguousarray(pixels), gain, offset, matrix, out)
        return out


def principal_axes(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the variances, largest first, and the unit axes as rows, of ``(n, d)`` points."""
    centred = points - points.mean(axis=0, dtype=np.float64)
    # einsum, unlike a BLAS product, gives the same bits for any number of threads.
    variances, columns = np.linalg.eigh(np.einsum("ni,nj->ij", centred, centred) / len(points))
    axes = columns.T[::-1]
    signs = np.where(axes.sum(axis=1, keepdims=True) < 0, -1, 1)
    return np.maximum(variances[::-1], 0), axes * signs


def planar(pixels: np.ndarray) -> np.ndarray:
    """Return ``(channels, z, y, x)`` as a contiguous array; fastest from interleaved RGB."""
    interleaved = np.moveaxis(pixels, 0, -1)
    if len(pixels) != 3 or not interleaved.flags.c_contiguous:
        return np.ascontiguousarray(pixels)
    out = np.empty(pixels.shape, pixels.dtype)
    _deinterleave(interleaved.ravel(), *out.reshape(3, -1))
    return out


@kernel
def _deinterleave(values: np.ndarray, red: np.ndarray, green: np.ndarray, blue: np.ndarray) -> None:
    for i in range(len(red)):
        red[i], green[i], blue[i] = values[3 * i], values[3 * i + 1], values[3 * i + 2]


def _robust_range(values: np.ndarray) -> tuple[float, float]:
    low, high = np.quantile(values, [0.001, 0.999], method="nearest")
    if low == high:  # Sparse marks on an even ground.
        low, high = values.min(), values.max()
    return float(low), float(high if high > low else low + max(abs(low), 1))


@kernel
def _mix(
    pixels: np.ndarray, gain: np.ndarray, offset: np.ndarray, matrix: np.ndarray, out: np.ndarray
) -> None:
    channels, depth, height, width = pixels.shape
    steps = np.empty(width, np.float32)
    for z in range(depth):
        for y in range(height):
            for channel in range(channels):
                row, slope, shift = pixels[channel, z, y], gain[channel], offset[channel]
                for x in range(width):
                    step = np.float32(np.floor(row[x] * slope + shift))
                    step = step if step == step else np.float32(0)
                    steps[x] = min(max(step, np.float32(-_CEILING)), np.float32(_CEILING))
                for plane in range(len(out)):
                    target, weight = out[plane, z, y], matrix[plane, channel]
                    if channel == 0:
                        for x in range(width):
                            target[x] = weight * steps[x]
                    else:
                        for x in range(width):
                            target[x] += weight * steps[x]
