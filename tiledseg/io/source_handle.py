"""A file or array that any process can open, and the reading of its windows."""

import copy
import dataclasses
import functools
import gc
import os
import threading
import uuid

import numpy as np
import zarr

from tiledseg.box import Box
from tiledseg.io import storage
from tiledseg.io.images import arrays, open_source, zarr_array
from tiledseg.io.images.lazy_stores import store_behind
from tiledseg.io.images.orientation import oriented
from tiledseg.io.images.series import require_first_series
from tiledseg.io.images.source import LazyArray, Source

_TYPES_FOR_NUMBA = {"bool": "u1", "float16": "f4", "float128": "f8"}

_opening = threading.Lock()


class SourceHandle:
    """A file or an array. A file travels as its location, and each process opens it once.

    `orientation` is the option of that name, and `is_mask` is as for `open_source`.
    """

    def __init__(
        self,
        target: object,
        series: int | None = None,
        orientation: str | None = None,
        is_mask: bool = False,
    ) -> None:
        self.location = _location_of(target)
        self._series = series
        self._orientation = orientation
        self._is_mask = is_mask
        self._token = uuid.uuid4().hex
        if self.location is None:
            require_first_series(series, self.name)
            if isinstance(target, zarr.Array):
                self._held = zarr_array.wrap_zarr(target, None)
            else:
                self._held = arrays.wrap_array(target)

    @property
    def name(self) -> str:
        """What to call it in a message."""
        return self.location or "the array"

    def holding(self, array: LazyArray) -> "SourceHandle":
        """Return the handle of an array in memory, with another of the same values in its place."""
        handle = copy.copy(self)
        handle._held = dataclasses.replace(self._held, levels=[array])
        return handle

    def open(self) -> Source:
        """Return the source, reopened if the file has changed."""
        if self.location is None:
            return self._held
        # A forked process would share its parent's position in the open file.
        stamp: tuple[object, ...] = (self._token, os.getpid())
        if os.path.isfile(self.location):
            status = os.stat(self.location)
            stamp += (status.st_mtime_ns, status.st_size, status.st_ino)
        with _opening:
            return _open_once(self.location, self._series, self._is_mask, self._orientation, stamp)


def _location_of(target: object) -> str | None:
    if storage.is_path(target):
        return storage.locate(target)
    if isinstance(target, list | tuple) and target and all(map(storage.is_path, target)):
        return storage.pattern_of(target)
    if isinstance(target, zarr.Array):
        return zarr_array.location_of(target)
    return store_behind(target)


@functools.lru_cache(maxsize=3)
def _open_once(
    location: str, series: int | None, is_mask: bool, orientation: str | None, stamp: object
) -> Source:
    return oriented(open_source(location, series, is_mask), orientation)


def close_files() -> None:
    """Close those that no thread is reading. Windows cannot replace a file that is open."""
    _open_once.cache_clear()
    gc.collect()  # Some libraries' objects refer to each other.


def read_window(
    array: LazyArray, axes: str, box: Box, time: int = 0, channels: slice = slice(None)
) -> np.ndarray:
    """Read ``(channels, z, y, x)`` in native byte order, and in a type that numba takes.

    The result is a masked array if the source gives one.
    """
    by_letter = dict(zip("zyx", box.slices, strict=True), t=slice(time, time + 1), c=channels)
    pixels = array[tuple(by_letter.get(letter, slice(None)) for letter in axes)]
    if hasattr(pixels, "dask"):
        pixels = pixels.compute()
    if not np.ma.isMaskedArray(pixels):
        pixels = np.asarray(pixels)
    order = sorted(range(len(axes)), key=lambda axis: "t?czyx".index(axes[axis]))
    pixels = pixels.transpose(order).reshape(-1, *box.shape)
    return pixels.astype(usable_dtype(pixels.dtype), copy=False)


def usable_dtype(dtype: np.dtype) -> np.dtype:
    """Return the type in which `read_window` gives values of this one."""
    native = dtype.newbyteorder("=")
    return np.dtype(_TYPES_FOR_NUMBA.get(native.name, native))
