"""What a file's no-data value and alpha channel mean, which only its pixels can tell.

Writers tag any fourth channel as alpha, and use 0 for no data in images where 0 is also black.
Arrays often keep a fill value such as -9999, and lose the tag that declared it.
"""

import itertools
from collections.abc import Callable

import numpy as np

from tiledseg.box import Box

_WINDOWS = 4  # Along y and along x.
_WINDOW_SIDE = 256
_FLOAT_LIMIT = float(np.finfo(np.float32).max)
_NEAR = 0.05  # Of a channel's range.
_OPAQUE = (1, 100, 255, 4095, 32767, 65535)

# The greatest whole numbers are not here, since saturated pixels have them too.
_USUAL_FILLS = np.array(
    [
        *(-999, -999.9, -9999, -9999.9, -99999, -999999, -9999999),
        *(-32768, -32767, -(2**31), 1 - 2**31),
        *(1e20, 1e30, -1e30, 9.969209968386869e36),  # Of climate models, and of netCDF.
    ]
)
_HIGHEST_LOW_FILL = -999
_LOWEST_HIGH_FILL = 1e19
_LEAST_FLOAT_FILL = 3.39e38  # Writers round the limit of float32 as far as to 3.4e38.


def sample_pixels(read: Callable[[Box], np.ndarray], box: Box) -> np.ndarray:
    """Return ``(channels, n)`` values from a fixed lattice of windows that spans `box`."""
    rows = _spans(box.start[1], box.shape[1])
    columns = _spans(box.start[2], box.shape[2])
    z = (box.start[0] + box.stop[0]) // 2
    samples = []
    for (top, bottom), (left, right) in itertools.product(rows, columns):
        window = np.ma.getdata(read(Box((z, top, left), (z + 1, bottom, right))))
        samples.append(window.reshape(len(window), -1))
    return np.concatenate(samples, axis=1)


def _spans(start: int, size: int) -> list[tuple[int, int]]:
    if size <= _WINDOWS * _WINDOW_SIDE:
        return [(start, start + size)]
    firsts = np.linspace(start, start + size - _WINDOW_SIDE, _WINDOWS, dtype=int).tolist()
    return [(first, first + _WINDOW_SIDE) for first in firsts]


def varies_like_data(samples: np.ndarray, channel: int, opaque_share: float) -> bool:
    """Return whether a channel tagged as alpha is data. True alpha is mostly opaque or 0."""
    alpha = samples[channel]
    visible = alpha[alpha > 0]
    if not len(visible):  # An empty channel, unless the others are as empty.
        return bool(np.ptp(samples, axis=1).any())
    if len(visible) == len(alpha) and not np.ptp(visible):
        return False
    # Whole numbers may fade out at an edge. Floats that do so are more often probabilities.
    least = 0.999 if alpha.dtype.kind == "f" else opaque_share
    return bool(visible.max() not in _OPAQUE or np.mean(visible == visible.max()) < least)


def differs_from(values: np.ndarray, nodata: float) -> np.ndarray:
    """Return where values are not `nodata`. Writers round the least and greatest float32."""
    if values.dtype.kind == "f" and np.isclose(abs(nodata), _FLOAT_LIMIT, rtol=1e-5):
        return values * np.sign(nodata) < _FLOAT_LIMIT * (1 - 1e-5)
    return values != nodata


def usual_fills(values: np.ndarray) -> np.ndarray | None:
    """Return where values are such as commonly stand for no data, or None if none is."""
    if values.dtype.kind not in "if" or values.itemsize < 2:
        return None
    are_wide_floats = values.dtype.kind == "f" and values.itemsize > 2  # Halves end at 65,504.
    is_fill = values <= _HIGHEST_LOW_FILL
    if are_wide_floats:
        is_fill |= values >= _LOWEST_HIGH_FILL
    if not is_fill.any():
        return None
    far = values[is_fill].astype(float)
    fills = np.union1d(_USUAL_FILLS, _USUAL_FILLS.astype(np.float32))
    matches = np.isin(far, fills) | (np.abs(far) >= _LEAST_FLOAT_FILL)
    is_fill[is_fill] = matches
    return is_fill if matches.any() else None


def real_range(samples: np.ndarray, nodata: float | None) -> tuple[float, float]:
    """Return the range, with a margin, in which a value that looks like a fill may be real."""
    is_real = np.isfinite(samples)
    if nodata is not None:
        is_real &= differs_from(samples, nodata)
    if (is_fill := usual_fills(samples)) is not None:
        is_real &= ~is_fill
    if not is_real.any():
        return 0, 0
    low = float(samples[is_real].min())
    high = float(samples[is_real].max())
    margin = max(_NEAR * (high - low), 1)
    return low - margin, high + margin


def decisive_channels(samples: np.ndarray, nodata: float, is_photograph: bool) -> list[int]:
    """Return the channels in which `nodata` alone marks a pixel, as no real value comes near it."""
    if is_photograph and nodata == 0:  # Pure colours have a channel at 0.
        return []
    return [channel for channel, values in enumerate(samples) if _is_apart(nodata, values)]


def _is_apart(nodata: float, values: np.ndarray) -> bool:
    if abs(nodata) > 255:  # Nobody chooses -9999 or 65535 as a real value.
        return True
    real = values[(values != nodata) & np.isfinite(values)].astype(float)
    if not len(real) or real.min() < nodata < real.max():
        return False
    step = 1 if values.dtype.kind in "iu" else 0
    return bool(np.abs(real - nodata).min() > max(_NEAR * np.ptp(real), step))
