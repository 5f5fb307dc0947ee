"""What the CF conventions, rioxarray and GDAL say in an array's attributes."""

import base64
from collections.abc import Iterable, Mapping

import numpy as np

from tiledseg.io import geo
from tiledseg.json_types import Json

Attributes = Mapping[str, Json]


def band_names(labels: np.ndarray, attributes: Attributes) -> tuple[str, ...]:
    """Return the names in a coordinate. rioxarray numbers the bands, and lists their names."""
    listed = attributes.get("long_name")
    if isinstance(listed, list | tuple) and labels.dtype.kind in "iu":
        band_numbers = range(1, len(listed) + 1)
        if set(labels.tolist()) <= set(band_numbers):
            labels = np.array(listed, object)[labels - 1]
    return as_names(labels)


def as_names(values: np.ndarray) -> tuple[str, ...]:
    """Return an array of text, bytes or numbers as text."""
    return tuple(map(_as_name, values.tolist()))


def _as_name(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return "" if value is None else str(value)


def crs_in(attributes: Attributes, dimensions: Iterable[object]) -> str | None:
    """Return the coordinate system that is named, or that the dimensions' names imply."""
    stated = (attributes.get(name) for name in ("crs_wkt", "spatial_ref", "crs"))
    crs = next(filter(None, stated), None) or attributes.get("_CRS", {}).get("wkt")
    names = {str(name).lower() for name in dimensions}
    if not crs and names & {"lat", "latitude"} and names & {"lon", "longitude"}:
        crs = "EPSG:4326"
    return geo.parse_crs(str(crs)).to_wkt() if crs else None


def nodata_in(attributes: Attributes) -> float | None:
    """Return the no-data value."""
    for name in ("_FillValue", "missing_value", "nodata", "nodatavals"):
        value = attributes.get(name)
        if isinstance(value, str) and name == "_FillValue":  # So xarray stores floats in zarr 3.
            return float(np.frombuffer(base64.b64decode(value), "<f8")[0])
        if value is not None and np.ravel(value)[0] is not None:
            return float(np.ravel(value)[0])
    return None
