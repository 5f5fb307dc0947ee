"""Shapefiles and GeoPackages, through GDAL."""

import json
import os
from typing import Any

import numpy as np
import shapely

from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.extras import require
from tiledseg.io.images import reading
from tiledseg.io.scribbles.encoding import unstated_text

SUFFIXES = (".shp", ".gpkg")


def read_layer(location: str, layer: str | None) -> dict[str, Any]:
    """Return one layer of a file as GeoJSON."""
    if not storage.is_remote(location):
        stem = os.path.splitext(location)[0]
        has_cpg = any(storage.exists(stem + suffix) for suffix in (".cpg", ".CPG"))
        return _read(location, location, layer, location, has_cpg)
    if _is_shapefile(location):
        raise InputError(f"{location}: on S3, zip a shapefile, or use a GeoPackage")
    return _read(storage.read_bytes(location), location, layer, location)


def read_zipped(location: str, names: list[str], layer: str | None) -> dict[str, Any]:
    """Return one of the shapefiles or the GeoPackage among the `names` that a zip holds."""
    members = [name for name in names if name.lower().endswith(SUFFIXES)]
    member, inner_layer = members[0], layer
    if len(members) > 1:
        stems = [storage.stem(member) for member in members]
        member, inner_layer = members[stems.index(_chosen(stems, layer, location))], None
    has_cpg = f"{os.path.splitext(member)[0]}.cpg".lower() in map(str.lower, names)
    if storage.is_remote(location):
        return _read(storage.read_bytes(location), location, layer, member, has_cpg)
    return _read(f"/vsizip/{location}/{member}", location, inner_layer, member, has_cpg)


def _is_shapefile(name: str) -> bool:
    return name.lower().endswith(".shp")


def _reread(value: Any) -> Any:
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
) -> dict[str, Any]:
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
    own_fields = list(facts["fields"])
    columns = [np.asarray(column, object).tolist() for column in columns]
    if is_shapefile and not has_cpg:
        own_fields = [_reread(name) for name in own_fields]
        columns = [[_reread(value) for value in column] for column in columns]
    # Many tools write the names of a shapefile's fields in capitals.
    fields = ["class" if name.lower() == "class" else name for name in own_fields]
    rows = zip(*columns, strict=True)
    features = [
        {
            "geometry": text and json.loads(text),
            "properties": {
                name: value
                for field, own, value in zip(fields, own_fields, next(rows, ()), strict=False)
                for name in (field, own)
                if type(value) in (str, int, float, bool) and value == value
            },
        }
        for text in geometries
    ]
    is_named = facts["crs"] and "Undefined" not in facts["crs"][:40]
    return {
        "features": features,
        "crs": {"properties": {"name": facts["crs"]}} if is_named else None,
    }
