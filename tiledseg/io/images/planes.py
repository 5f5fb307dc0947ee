"""Arrays whose libraries read one plane at a time."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tiledseg.errors import InputError
from tiledseg.io.images.source import Window, spans_of

MAX_WHOLE_BYTES = 2**30
"""The most that is decoded at once, for formats that cannot be read in smaller parts."""


@dataclass(frozen=True)
class Planes:
    """A `LazyArray`. `read` takes a place on the `leading` axes, and slices of the rest."""

    shape: tuple[int, ...]
    dtype: np.dtype
    leading: int
    read: Callable[[tuple[int, ...], Window], np.ndarray]

    def __getitem__(self, window: Window) -> np.ndarray:
        spans = spans_of(window, self.shape)
        in_plane = tuple(slice(span.start, span.stop) for span in spans[self.leading :])
        values = np.empty([len(span) for span in spans], self.dtype)
        for offsets in np.ndindex(values.shape[: self.leading]):
            place = tuple(spans[axis][offset] for axis, offset in enumerate(offsets))
            plane = self.read(place, in_plane)
            if np.ma.is_masked(plane):
                values = np.ma.asarray(values)
            values[offsets] = plane
        return values


def require_small(shape: tuple[int, ...], dtype: np.dtype, what: str, remedy: str) -> None:
    """Refuse what would have to be decoded whole, if it is too large."""
    size = math.prod(shape) * dtype.itemsize
    if size > MAX_WHOLE_BYTES:
        raise InputError(
            f"{what} takes {size:,} bytes and can only be decoded whole, for which the limit is "
            f"{MAX_WHOLE_BYTES:,}; {remedy}"
        )
