"""Arrays in memory (numpy, dask, xarray) and ``.npy`` files."""

import base64
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tiledseg.errors import InputError
from tiledseg.grid import Coordinates, Grid
from tiledseg.io import geo, storage
from tiledseg.io.images.source import Source, axis_letters, calibration
from tiledseg.io.images.timing import stamped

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
        order: Any = "F" if self.fortran else "C"
        return np.array(np.memmap(self.path, self.dtype, "r", self.offset, self.shape, order)[key])


@dataclass(frozen=True)
class RangedArray:
    """Uncompressed pixels in an object store. A read fetches whole rows of each plane it needs."""

    location: str
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype
    row_axis: int

    def __getitem__(self, key: tuple[slice, ...]) -> np.ndarray:
        outer, row = self.shape[: self.row_axis + 1], self.shape[self.row_axis + 1 :]
        *planes, rows = (range(*part.indices(n)) for part, n in zip(key, outer, strict=False))
        size = math.prod(row) * self.dtype.itemsize
        system, path = storage.filesystem(self.location)
        parts = []
        for plane in itertools.product(*planes):
            start = self.offset + size * int(np.ravel_multi_index((*plane, rows.start), outer))
            content = system.cat_file(path, start=start, end=start + size * len(rows))
            values = np.frombuffer(content, self.dtype).reshape(len(rows), *row)
            parts.append(values[:, *key[self.row_axis + 1 :]].copy())
        return np.reshape(parts, (*map(len, planes), *parts[0].shape))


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
    name = array.attrs.get("grid_mapping") or array.encoding.get("grid_mapping", "spatial_ref")
    crs = crs_in(array.attrs | (array[name].attrs if name in array.coords else {}), array.dims)
    position = placed(coordinates, array.shape, axes, crs)
    if (axis := channel_axis(axes)) is not None:
        position["channel_names"] = band_names(_labels_along(array, array.dims[axis]), array.attrs)
    if "t" in axes and (clock := array.dims[axes.index("t")]) in array.coords:
        position["timing"] = stamped(array[clock].values, array[clock].attrs.get("units"))
    return Source([array.data], axes, nodata=nodata_in(array.attrs), **position)


def channel_axis(axes: str) -> int | None:
    """Return the axis of channels; or else the only unknown one, which `axes=` may make so."""
    if "c" in axes:
        return axes.index("c")
    return axes.index("?") if axes.count("?") == 1 else None


def _labels_along(array: Any, dimension: Any) -> np.ndarray:
    """Return a dimension's coordinate, or where that is not text, another along it that is."""
    along = [one.values for one in array.coords.values() if one.dims == (dimension,)]
    own = [array[dimension].values] if dimension in array.coords else []
    texts = [values for values in own + along if values.dtype.kind in "OSTU"]
    return (texts or own or [np.empty(0)])[0]


def band_names(labels: np.ndarray, attributes: Mapping[str, Any]) -> tuple[str, ...]:
    """Return the names in a coordinate. rioxarray numbers the bands, and lists their names."""
    listed = attributes.get("long_name")
    is_listed = isinstance(listed, list | tuple) and labels.dtype.kind in "iu"
    if is_listed and set(labels.tolist()) <= set(range(1, len(listed or ()) + 1)):
        labels = np.array(listed, object)[labels - 1]
    return as_names(labels)


def as_names(values: np.ndarray) -> tuple[str, ...]:
    """Return an array of text, bytes or numbers as text."""
    names = ("" if name is None else name for name in values.tolist())
    return tuple(n.decode(errors="replace") if isinstance(n, bytes) else str(n) for n in names)


def crs_in(attributes: Mapping[str, Any], dimensions: Sequence[Any]) -> str | None:
    """Return the coordinate system that CF, rioxarray or GDAL names, or that the axes imply."""
    names = {str(name).lower() for name in dimensions}
    stated = (attributes.get(name) for name in ("crs_wkt", "spatial_ref", "crs"))
    in_degrees = names & {"lat", "latitude"} and names & {"lon", "longitude"}
    crs = next(filter(None, stated), None) or attributes.get("_CRS", {}).get("wkt")
    crs = crs or (in_degrees and "EPSG:4326")
    return geo.parse_crs(str(crs)).to_wkt() if crs else None


def along_ticks(ticks: np.ndarray, unit: Any) -> Coordinates | None:
    """Return an axis's `Coordinates` from each pixel's. The step is 0 if those are unsorted."""
    if ticks.size < 2 or ticks.dtype.kind not in "iuf":
        return None
    steps = np.diff(ticks.astype(float))
    is_sorted = (steps > 0).all() or (steps < 0).all()
    step = (float(ticks[-1]) - float(ticks[0])) / len(steps) if is_sorted else 0.0
    return float(ticks[0]), step, unit and str(unit)


def placed(
    coordinates: Mapping[str, Coordinates | None], shape: Any, axes: str, crs: str | None = None
) -> dict[str, Any]:
    """Return a `Source`'s position and pixel size. A z of one plane is left out."""
    known = {
        a: one for a, one in coordinates.items() if one and (a != "z" or shape[axes.index(a)] > 1)
    }
    if crs and all(letter in known and known[letter][1] for letter in "yx"):
        (y, dy, _), (x, dx, _) = known["y"], known["x"]
        return geo.on_map(crs, (dx, 0, x - dx / 2, 0, dy, y - dy / 2))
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


def like_xarray(array: Any, original: Any, axes: str, grid: Grid, time: int | Sequence[int]) -> Any:
    """Return `array`, which is on `grid`, with the coordinates of `original`.

    For a sequence of time points, its first axis is time. Any other leading axis is the classes'.
    """
    names = [original.dims[axes.index(letter)] for letter in "zyx"[-grid.ndim :]]
    others = {n: 0 for n in original.dims if n not in names}
    clock = original.dims[axes.index("t")] if "t" in axes else "time"
    leading = [] if isinstance(time, int) else [clock]
    chosen = {clock: np.array(time)} if clock in others else {}
    frame = original.isel(others | chosen).drop_vars(others.keys() - leading, errors="ignore")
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
            name: one for name, one in coordinates.items() if set(one.dims) <= {*leading}
        }
        for name, at in centres.items():
            ticks = frame[name].values
            if ticks.dtype.kind in "iuf":
                ticks = np.interp(at, np.arange(len(ticks)), ticks)
            else:  # Dates and text cannot be interpolated.
                ticks = ticks.take(np.rint(at).astype(np.intp), mode="clip")
            coordinates[name] = (name, ticks, frame[name].attrs)
    leading += ["class"] * (array.ndim - grid.ndim - len(leading))
    return type(original)(array, dims=leading + names, coords=coordinates)
