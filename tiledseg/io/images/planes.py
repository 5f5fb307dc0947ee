"""Arrays whose libraries read one plane at a time."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tiledseg.errors import InputError

MAX_WHOLE_BYTES = 2**30
"""The most that is decoded at once, for formats that cannot be read in smaller parts."""


@dataclass(frozen=True)
class Planes:
    """A `LazyArray`. `read` takes a place on the `leading` axes, and slices of the rest."""

    shape: tuple[int, ...]
    dtype: np.dtype
    leading: int
    read: Callable[[tuple[int, ...], tuple[slice, ...]], np.ndarray]

    def __getitem__(self, key: tuple[slice, ...]) -> np.ndarray:
        spans = [range(*part.indices(size)) for part, size in zip(key, self.shape, strict=True)]
        window = tuple(slice(span.start, span.stop) for span in spans[self.leading :])
        out = np.empty([len(span) for span in spans], self.dtype)
        for place in np.ndindex(out.shape[: self.leading]):
            part = self.read(tuple(s[n] for s, n in zip(spans, place, strict=False)), window)
            out = np.ma.asarray(out) if np.ma.is_masked(part) else out
            out[place] = part
        return out


def require_small(shape: tuple[int, ...], dtype: np.dtype, what: str, remedy: str) -> None:
    """Refuse what would have to be decoded whole, if it is too large."""
    if (size := math.prod(shape) * dtype.itemsize) > MAX_WHOLE_BYTES:
        raise InputError(
            f"{what} takes {size:,} bytes and can only be decoded whole, for which the limit is "
            f"{MAX_WHOLE_BYTES:,}; {remedy}"
        )
