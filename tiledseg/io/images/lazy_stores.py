"""Finding the zarr that a dask or xarray array only wraps, so that it need not be copied."""

from typing import Any

import numpy as np
import zarr

from tiledseg.io.images import arrays, zarr_array

_DECODED = {"scale_factor", "add_offset", "_Unsigned"}
_FACTS = ("axes", "spacing", "unit", "georeference", "coordinates", "channel_names")


def store_behind(array: object) -> str | None:
    """Return where an unchanged ``from_zarr`` or ``open_zarr`` array can be opened again."""
    lazy = array.data if arrays.is_xarray(array) and array.chunks else array
    held = _zarr_in_graph(lazy)
    if held is None or _DECODED & set(getattr(array, "encoding", ())):
        return None
    location = zarr_array.location_of(held)
    if not location:
        return None
    given = arrays.wrap_array(array)
    stored = zarr_array.wrap_zarr(held, location)
    nodata = given.nodata
    if arrays.is_xarray(array):
        # Its names or coordinates may have been changed without a change to its graph.
        if any(getattr(given, name) != getattr(stored, name) for name in _FACTS):
            return None
        if array.encoding.get("_FillValue") is not None:
            nodata = float(array.encoding["_FillValue"])
    return location if _unless_nan(stored.nodata) == _unless_nan(nodata) else None


def _zarr_in_graph(lazy: Any) -> zarr.Array | None:
    """Return the zarr that is all of a Dask array's graph. `lazy` may be any other object, too."""
    graph = getattr(lazy, "dask", None)
    layers = getattr(graph, "layers", {})
    if len(layers) != 2:
        return None
    key = f"original-{lazy.name}"
    if key not in layers:
        return None
    held = layers[key][key]
    held = getattr(held, "value", held)
    # xarray wraps the zarr several times, and one of the wrappers may select a part of it.
    while hasattr(held, "array") and not isinstance(held, zarr.Array):
        indexer = getattr(held, "key", None)
        if any(along != slice(None) for along in getattr(indexer, "tuple", ())):
            return None
        held = held.array
    if hasattr(held, "get_array"):
        held = held.get_array()
    if isinstance(held, zarr.Array) and held.shape == lazy.shape and held.dtype == lazy.dtype:
        return held
    return None


def _unless_nan(nodata: float | None) -> float | None:
    return None if nodata is None or np.isnan(nodata) else nodata
