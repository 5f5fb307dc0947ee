"""Shapefiles and GeoPackages, through GDAL."""

import datetime
import json
import math
import os

import numpy as np
import shapely

from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.extras import require
from tiledseg.io.images import reading
from tiledseg.io.scribbles.encoding import unstated_text
from tiledseg.json_types import Json, Record

SUFFIXES = (".shp", ".gpkg")


def read_layer(location: str, layer: str | None) -> Record:
    """Return one layer of a file as GeoJSON."""
    if not storage.is_remote(location):
        stem = os.path.splitext(location)[0]
        has_cpg = any(storage.exists(stem + suffix) for suffix in (".cpg", ".CPG"))
        return _read(location, location, layer, member=location, has_cpg=has_cpg)
    if _is_shapefile(location):
        raise InputError(f"{location}: on S3, zip a shapefile, or use a GeoPackage")
    return _read(storage.read_bytes(location), location, layer, member=location)


def read_zipped(location: str, names: list[str], layer: str | None) -> Record:
    """Return one of the shapefiles or the GeoPackage among the `names` that a zip holds."""
    members = [name for name in names if name.lower().endswith(SUFFIXES)]
    member = members[0]
    inner_layer = layer
    if len(members) > 1:
        stems = [storage.stem(member) for member in members]
        member = members[stems.index(_chosen(stems, layer, location))]
        inner_layer = None
    has_cpg = f"{os.path.splitext(member)[0]}.cpg".lower() in map(str.lower, names)
    if storage.is_remote(location):
        return _read(storage.read_bytes(location), location, layer, member, has_cpg)
    return _read(f"/vsizip/{location}/{member}", location, inner_layer, member, has_cpg)


def _is_shapefile(name: str) -> bool:
    return name.lower().endswith(".shp")


def _reread(value: Json) -> Json:
    """Decode text anew that GDAL took for Latin-1, as it does where no .cpg says otherwise."""
    if isinstance(value, str) and max(value, default="") <= "\xff":
        return unstated_text(value.encode("latin-1"))
    return value


def _chosen(names: list[str], wanted: str | None, location: str) -> str:
    if wanted in names or (wanted is None and len(names) == 1):
        return wanted or names[0]
    raise InputError(
        f"{location} has the layers {', '.join(names[:20]) or '(none)'}; choose one with `layer=`, "
        "or by adding |layername=NAME to its path"
    )


def _read(
    target: str | bytes, location: str, layer: str | None, member: str, has_cpg: bool = False
) -> Record:
    """Return a layer of `target`, which is the file `member` or a zip that holds it."""
    pyogrio = require("pyogrio", "geo", location)
    with reading(location):
        names = [name for name, kind in pyogrio.list_layers(target) if kind]
        facts, _, shapes, columns = pyogrio.raw.read(
            target, layer=_chosen(names, layer, location), force_2d=True
        )
        geometries = shapely.to_geojson(shapely.from_wkb(shapes))
    is_shapefile = _is_shapefile(member)
    if is_shapefile and not len(facts["fields"]):
        raise InputError(f"{location} has no attributes; its .dbf file must lie beside it")
    # GDAL gives a record that is cut off no shape, as it does one that never had any.
    if is_shapefile and len(geometries) and geometries[-1] is None:
        raise InputError(f"{location} has no shape for its last record; is it truncated?")
    fields = list(facts["fields"])
    columns = [np.asarray(column, object).tolist() for column in columns]
    if is_shapefile and not has_cpg:
        fields = [_reread(name) for name in fields]
        columns = [[_reread(value) for value in column] for column in columns]
    features = []
    for number, text in enumerate(geometries):
        properties = _properties(fields, [column[number] for column in columns])
        features.append({"geometry": json.loads(text) if text else None, "properties": properties})
    crs = facts["crs"]
    is_named = crs and "Undefined" not in crs[:40]
    return {"features": features, "crs": {"properties": {"name": crs}} if is_named else None}


def _properties(fields: list[str], values: list[Json]) -> Record:
    properties = {}
    for field, value in zip(fields, values, strict=True):
        is_missing = isinstance(value, float) and math.isnan(value)
        value = value.isoformat() if isinstance(value, datetime.date) else value
        if type(value) in (str, int, float, bool) and not is_missing:
            if field.lower() == "class":  # Many tools write a shapefile's fields in capitals.
                properties["class"] = value
            properties[field] = value
    return properties
