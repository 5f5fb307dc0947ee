"""Finding the zarr that a dask or xarray array only wraps, so that it need not be copied."""

from typing import Any

import numpy as np
import zarr

from tiledseg.io.images import arrays, ome_zarr

_DECODED = {"scale_factor", "add_offset", "_Unsigned"}
_FACTS = ("axes", "spacing", "unit", "georeference", "coordinates", "channel_names")


def store_behind(array: Any) -> str | None:
    """Return where an unchanged ``from_zarr`` or ``open_zarr`` array can be opened again."""
    lazy = array.data if arrays.is_xarray(array) and array.chunks else array
    layers = getattr(getattr(lazy, "dask", None), "layers", {})
    if len(layers) != 2 or f"original-{lazy.name}" not in layers:
        return None
    held = layers[f"original-{lazy.name}"][f"original-{lazy.name}"]
    held = getattr(held, "value", held)
    # xarray wraps the zarr several times, and one of the wrappers may select a part of it.
    while hasattr(held, "array") and not isinstance(held, zarr.Array):
        if any(part != slice(None) for part in getattr(getattr(held, "key", None), "tuple", ())):
            return None
        held = held.array
    held = held.get_array() if hasattr(held, "get_array") else held
    if not isinstance(held, zarr.Array) or (held.shape, held.dtype) != (lazy.shape, lazy.dtype):
        return None
    if _DECODED & set(getattr(array, "encoding", ())) or not (
        location := ome_zarr.location_of(held)
    ):
        return None
    # Its names or coordinates may have been changed without a change to its graph.
    given, stored = arrays.wrap_array(array), ome_zarr.wrap_zarr(held, location)
    if arrays.is_xarray(array) and any(getattr(given, n) != getattr(stored, n) for n in _FACTS):
        return None
    is_masked = arrays.is_xarray(array) and "_FillValue" in array.encoding
    fill = (
        float(array.encoding["_FillValue"])
        if is_masked and array.encoding["_FillValue"] is not None
        else given.nodata
    )
    own, wanted = (None if v is None or np.isnan(v) else v for v in (stored.nodata, fill))
    return location if own == wanted else None
