"""Arrays in memory (numpy, dask and xarray), and results with an xarray's coordinates."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, TypeGuard

import numpy as np

from tiledseg.errors import InputError
from tiledseg.grid import Grid
from tiledseg.io.images import calibration
from tiledseg.io.images.attributes import band_names, crs_in, nodata_in
from tiledseg.io.images.axes import axis_letters, channel_axis
from tiledseg.io.images.source import LazyArray, Source
from tiledseg.io.images.timing import Timing, stamped

if TYPE_CHECKING:
    from xarray import DataArray

_OF_SYSTEM = ("crs", "grid_mapping")


def is_xarray(array: object) -> "TypeGuard[DataArray]":
    """Return whether `array` is a DataArray, without importing xarray."""
    return hasattr(array, "dims") and hasattr(array, "coords")


def _is_array(array: object) -> TypeGuard[LazyArray]:
    return hasattr(array, "shape") and hasattr(array, "dtype")


def wrap_array(array: object) -> Source:
    """Describe a numpy, dask or xarray array."""
    if not _is_array(array):
        raise InputError(f"expected a path or an array, not {type(array).__name__}")
    if np.isnan(array.shape).any():
        raise InputError("the array's shape is unknown; call its compute_chunk_sizes() first")
    if is_xarray(array):
        return _wrap_xarray(array)
    return Source([array], "?" * len(array.shape))


def _wrap_xarray(array: "DataArray") -> Source:
    axes = axis_letters(array.dims)
    coordinates = {
        letter: calibration.along_ticks(array[name].values, array[name].attrs.get("units"))
        for letter, name in zip(axes, array.dims, strict=True)
        if letter in "zyx" and name in array.coords
    }
    mapping = array.attrs.get("grid_mapping") or array.encoding.get("grid_mapping", "spatial_ref")
    of_mapping = array[mapping].attrs if mapping in array.coords else {}
    crs = crs_in(array.attrs | of_mapping, array.dims)
    return Source(
        [array.data],
        axes,
        channel_names=_channel_names(array, axes),
        timing=_timing(array, axes),
        nodata=nodata_in(array.attrs),
        **calibration.from_coordinates(coordinates, array.shape, axes, crs),
    )


def _channel_names(array: "DataArray", axes: str) -> tuple[str, ...]:
    axis = channel_axis(axes)
    if axis is None:
        return ()
    return band_names(_labels_along(array, array.dims[axis]), array.attrs)


def _labels_along(array: "DataArray", dimension: Hashable) -> np.ndarray:
    """Return a dimension's coordinate, or where that is not text, another along it that is."""
    main = array[dimension].values if dimension in array.coords else np.empty(0)
    others = [other.values for other in array.coords.values() if other.dims == (dimension,)]
    return next((labels for labels in (main, *others) if labels.dtype.kind in "OSTU"), main)


def _timing(array: "DataArray", axes: str) -> Timing | None:
    if "t" not in axes:
        return None
    clock = array.dims[axes.index("t")]
    if clock not in array.coords:
        return None
    times = array[clock].to_index().values  # This turns dates with a time zone into UTC.
    return stamped(times, array[clock].attrs.get("units"))


def like_xarray(
    array: LazyArray, original: "DataArray", axes: str, grid: Grid, time: int | Sequence[int]
) -> "DataArray":
    """Return `array`, which is on `grid`, with the coordinates of `original`.

    For a sequence of time points, its first axis is time. Any other leading axis is the classes'.
    """
    spatial = [original.dims[axes.index(letter)] for letter in "zyx"[-grid.ndim :]]
    clock = original.dims[axes.index("t")] if "t" in axes else "time"
    leading = [] if isinstance(time, int) else [clock]
    others = [name for name in original.dims if name not in spatial]
    selection = {name: np.array(time) if name == clock else 0 for name in others}
    frame = original.isel(selection).drop_vars(set(others) - set(leading), errors="ignore")
    is_unchanged = grid.shape == grid.level_shapes[0]
    coordinates = frame.coords if is_unchanged else _on_grid(frame, spatial, grid)
    if len(array.shape) > len(leading) + len(spatial):
        leading.append("class")
    # A transform is that of the original's pixels, so it holds for no other grid.
    kept = (*_OF_SYSTEM, "transform") if is_unchanged else _OF_SYSTEM
    attributes = {name: original.attrs[name] for name in kept if name in original.attrs}
    return type(original)(array, dims=leading + spatial, coords=coordinates, attrs=attributes)


def _without_transform(coordinate: "DataArray") -> "DataArray":
    """Rioxarray keeps a transform beside the CRS, and believes it over the pixels' coordinates."""
    plain = coordinate.copy()
    plain.attrs = {name: value for name, value in plain.attrs.items() if name != "GeoTransform"}
    return plain


def _on_grid(frame: "DataArray", spatial: list[Hashable], grid: Grid) -> dict[Hashable, object]:
    """Return the coordinates of a grid that is cut or resampled, along its `spatial` dimensions."""
    coordinates: dict[Hashable, object] = {
        name: _without_transform(along)
        for name, along in frame.coords.items()
        if set(along.dims).isdisjoint(spatial)
    }
    for axis, name in enumerate(spatial, 3 - grid.ndim):
        centres = (grid.corner[axis] + np.arange(grid.shape[axis]) + 0.5) * grid.scale[axis] - 0.5
        ticks = frame[name].values
        if ticks.dtype.kind in "iuf":
            ticks = np.interp(centres, np.arange(len(ticks)), ticks)
        else:  # Dates and text cannot be interpolated.
            ticks = ticks.take(np.rint(centres).astype(np.intp), mode="clip")
        coordinates[name] = (name, ticks, frame[name].attrs)
    return coordinates
