"""Shapefiles and GeoPackages, through GDAL."""

import json
from typing import Any

import numpy as np
import shapely

from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.extras import require
from tiledseg.io.images import reading

SUFFIXES = (".shp", ".gpkg")


def read_layer(location: str, layer: str | None) -> dict[str, Any]:
    """Return one layer of a file, or of a zip of shapefiles, as GeoJSON."""
    if not storage.is_remote(location):
        return _read(location, location, layer)
    if location.lower().endswith(".shp"):
        raise InputError(f"{location}: on S3, zip a shapefile, or use a GeoPackage")
    return _read(storage.read_bytes(location), location, layer)


def read_zipped(location: str, members: list[str], layer: str | None) -> dict[str, Any]:
    """Return one of the shapefiles or the GeoPackage that a zip holds, in any of its folders."""
    if storage.is_remote(location):
        return read_layer(location, layer)
    if len(members) > 1:
        names = [storage.stem(member) for member in members]
        members, layer = [members[names.index(_chosen(names, layer, location))]], None
    return _read(f"/vsizip/{location}/{members[0]}", location, layer)


def _chosen(names: list[str], wanted: str | None, location: str) -> str:
    if wanted in names or (wanted is None and len(names) == 1):
        return wanted or names[0]
    raise InputError(
        f"{location} has the layers {', '.join(names[:20]) or '(none)'}; choose one with `layer=`, "
        "or by adding |layername=NAME to its path"
    )


def _read(target: str | bytes, location: str, layer: str | None) -> dict[str, Any]:
    pyogrio = require("pyogrio", "geo", location)
    with reading(location):
        names = [name for name, kind in pyogrio.list_layers(target) if kind]
        facts, _, shapes, columns = pyogrio.raw.read(
            target, layer=_chosen(names, layer, location), force_2d=True
        )
        geometries = shapely.to_geojson(shapely.from_wkb(shapes))
    is_shapefile = isinstance(target, str) and target.lower().endswith(".shp")
    if is_shapefile and not len(facts["fields"]):
        raise InputError(f"{location} has no attributes; its .dbf file must lie beside it")
    # GDAL gives a record that is cut off no shape, as it does one that never had any.
    if is_shapefile and len(geometries) and geometries[-1] is None:
        raise InputError(f"{location} has no shape for its last record; is it truncated?")
    # Many tools write the names of a shapefile's fields in capitals.
    fields = ["class" if name.lower() == "class" else name for name in facts["fields"]]
    rows = zip(*(np.asarray(column, object).tolist() for column in columns), strict=True)
    features = [
        {
            "geometry": text and json.loads(text),
            "properties": {
                name: value
                for field, own, value in zip(fields, facts["fields"], next(rows, ()), strict=False)
                for name in (field, own)
                if type(value) in (str, int, float) and value == value
            },
        }
        for text in geometries
    ]
    is_named = facts["crs"] and "Undefined" not in facts["crs"][:40]
    return {
        "features": features,
        "crs": {"properties": {"name": facts["crs"]}} if is_named else None,
    }
