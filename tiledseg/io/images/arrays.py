"""Arrays in memory (numpy, dask, xarray) and ``.npy`` files."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tiledseg.errors import InputError
from tiledseg.grid import Grid
from tiledseg.io.images.source import Source, axis_letters, calibration

NPY_SIGNATURE = b"\x93NUMPY"


@dataclass(frozen=True)
class MappedArray:
    """Uncompressed pixels in a file. Each read maps it afresh, so no pages stay resident."""

    path: str
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype
    fortran: bool = False

    def __getitem__(self, key: Any) -> np.ndarray:
        if self.fortran:
            return np.array(
                np.memmap(self.path, self.dtype, "r", self.offset, self.shape, "F")[key]
            )
        return np.array(np.memmap(self.path, self.dtype, "r", self.offset, self.shape)[key])


def open_npy(path: str) -> Source:
    """Open a ``.npy`` file."""
    array = np.load(path, mmap_mode="r")
    mapped = MappedArray(path, array.offset, array.shape, array.dtype, np.isfortran(array))
    return Source([mapped], "?" * array.ndim)


def is_xarray(array: Any) -> bool:
    """Return whether `array` is a DataArray, without importing xarray."""
    return hasattr(array, "dims") and hasattr(array, "coords")


def wrap_array(array: Any) -> Source:
    """Describe a numpy, dask or xarray array."""
    if not (hasattr(array, "shape") and hasattr(array, "dtype")):
        raise InputError(f"expected a path or an array, not {type(array).__name__}")
    if np.isnan(array.shape).any():
        raise InputError("the array's shape is unknown; call its compute_chunk_sizes() first")
    if not is_xarray(array):
        return Source([array], "?" * len(array.shape))
    axes, sizes = axis_letters(array.dims), {}
    for letter, name in zip(axes, array.dims, strict=True):
        ticks = array.coords.get(name)
        if letter in "zyx" and ticks is not None and ticks.size > 1 and ticks.dtype.kind in "iuf":
            step = abs(float(ticks[-1]) - float(ticks[0])) / (ticks.size - 1)
            sizes[letter] = (step, ticks.attrs.get("units"))
    nodata = array.attrs.get("_FillValue", array.attrs.get("nodata"))
    nodata = None if nodata is None else float(nodata)
    return Source([array.data], axes, nodata=nodata, **calibration(sizes))


def like_xarray(array: Any, original: Any, axes: str, grid: Grid, time: int) -> Any:
    """Return `array`, which is on `grid`, with the spatial coordinates of `original`."""
    names = [original.dims[axes.index(letter)] for letter in "zyx"[-grid.ndim :]]
    others = {
        name: time * (a == "t")
        for name, a in zip(original.dims, axes, strict=True)
        if name not in names
    }
    frame = original.isel(others).drop_vars(list(others), errors="ignore").transpose(*names)
    coordinates = frame.coords
    spans = zip(
        names, grid.corner[-grid.ndim :], grid.spatial_shape, grid.scale[-grid.ndim :], strict=True
    )
    if grid.shape != grid.level_shapes[0]:
        centres = {
            name: (start + np.arange(size) + 0.5) * scale - 0.5
            for name, start, size, scale in spans
        }
        coordinates = {
            name: np.interp(at, np.arange(frame.sizes[name]), frame[name])
            for name, at in centres.items()
        }
    return type(original)(array, dims=names, coords=coordinates)
