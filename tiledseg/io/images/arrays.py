"""Arrays in memory (numpy, dask, xarray) and ``.npy`` files."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tiledseg.errors import InputError
from tiledseg.grid import Coordinates, Grid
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
    axes = axis_letters(array.dims)
    coordinates = {
        letter: along_ticks(array[name].values, array[name].attrs.get("units"))
        for letter, name in zip(axes, array.dims, strict=True)
        if letter in "zyx" and name in array.coords
    }
    nodata = nodata_in(array.attrs)
    return Source([array.data], axes, nodata=nodata, **placed(coordinates, array.shape, axes))


def along_ticks(ticks: np.ndarray, unit: Any) -> Coordinates | None:
    """Return an axis's `Coordinates` from each pixel's. The step is 0 if those are unsorted."""
    if ticks.size < 2 or ticks.dtype.kind not in "iuf":
        return None
    steps = np.diff(ticks.astype(float))
    is_sorted = (steps > 0).all() or (steps < 0).all()
    step = (float(ticks[-1]) - float(ticks[0])) / len(steps) if is_sorted else 0.0
    return float(ticks[0]), step, unit and str(unit)


def placed(coordinates: Mapping[str, Coordinates | None], shape: Any, axes: str) -> dict[str, Any]:
    """Return a `Source`'s `coordinates`, `spacing` and `unit`. A z of one plane is left out."""
    known = {
        a: one for a, one in coordinates.items() if one and (a != "z" or shape[axes.index(a)] > 1)
    }
    sizes = {axis: (abs(step), unit) for axis, (_, step, unit) in known.items()}
    return {"coordinates": known, **calibration(sizes)}


def nodata_in(attributes: Mapping[str, Any]) -> float | None:
    """Return the no-data value that CF conventions or rioxarray put in an array's attributes."""
    for name in ("_FillValue", "missing_value", "nodata"):
        value = attributes.get(name)
        if isinstance(value, str) and name == "_FillValue":  # So xarray stores floats in zarr 3.
            return float(np.frombuffer(base64.b64decode(value), "<f8")[0])
        if value is not None:
            return float(np.ravel(value)[0])
    return None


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
