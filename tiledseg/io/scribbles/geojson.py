"""GeoJSON as QuPath and GIS tools write it."""

import ast
import contextlib
import functools
import json
import re
from collections.abc import Iterator
from typing import Any

import shapely

from tiledseg.classes import MAX_VALUE, Colour
from tiledseg.errors import InputError
from tiledseg.io.scribbles import foreign
from tiledseg.io.scribbles.annotations import (
    Annotation,
    Annotations,
    area_within,
    class_key,
    class_name,
    path_through,
    vertices,
)
from tiledseg.io.scribbles.base import ClassKey

OWN_TAG = "tiledseg"
"""Marks exported objects, in their metadata and their measurements, so that QuPath keeps one."""

_CLASS_FIELDS = ("classification", "class")
_DETECTIONS = (
    "detection",
    "cell",
    "tile",
    "PathDetectionObject",
    "PathCellObject",
    "PathTileObject",
)
_REGION_CLASS = "Region*"  # QuPath outlines a region of interest with it, and never trains on it.
_NESTED = ("classification", "metadata", "measurements")
_TRUE = (True, "true", "True", "1")  # As QuPath writes it, or after a round trip through a GIS.
_MAX_NESTING = 8
_LONGEST_FLATTENED = 100_000


def parse_geojson(
    document: Any, name: str, class_field: str | None, are_regions: bool = False
) -> Annotations:
    """Collect the classified annotations of a collection, a list, a feature or a geometry."""
    found = Annotations(name)
    features = document
    if not _is_geojson(document):
        raise foreign.refusal(name, foreign.kind_of_json(document))
    if isinstance(document, dict):
        features = document.get("features", [document])
        found.crs = _named_crs(document.get("crs"), name)
    fields: set[str] = set()
    for number, feature in enumerate(features, 1):
        try:
            fields |= _add_feature(feature, number - 1, class_field, found, are_regions)
        except ValueError as error:
            raise InputError(f"{name}: object {number} cannot be used: {error}") from error
    # geopandas calls all coordinates degrees unless it is told otherwise, even QuPath's pixels.
    if found.in_pixels and re.search("(CRS84|EPSG:+4326)$", found.crs or ""):
        found.crs = None
    if not found.shapes and found.skipped["without a class"]:
        choices = sorted(fields - {"objectType"}, key=lambda field: (field != "name", field))
        advice = (
            "omit `class_field=`" if class_field else "classify them in the tool that drew them"
        )
        if choices:
            advice += f", or name the property that holds the class: `class_field={choices[0]!r}`"
        if choices[1:]:
            advice += f" (or {', '.join(choices[1:8])})"
        lacking = f"a class in the property {class_field!r}" if class_field else "a class"
        raise InputError(f"no object in {name} has {lacking}; {advice}")
    return found


def _is_geojson(document: Any) -> bool:
    match document:
        case {"geometryType": _} | {"features": [{"attributes": _}, *_], "spatialReference": _}:
            return False
        case {"features": features}:
            return isinstance(features, list)
        case list():
            return not document or any(map(_is_feature, document))
    return _is_feature(document)


def _is_feature(entry: Any) -> bool:
    return isinstance(entry, dict) and bool({"geometry", "coordinates", "geometries"} & set(entry))


def _named_crs(member: Any, name: str) -> str | None:
    match member:
        case None:
            return None
        case {"properties": {"name": str(text)}}:
            return text
    raise InputError(f"{name} has a 'crs' with no name")


def _add_feature(
    feature: Any, position: int, class_field: str | None, found: Annotations, are_regions: bool
) -> set[str]:
    """Add one object, and return the properties that could serve as its class."""
    if not _is_feature(feature):
        raise ValueError("it is not a GeoJSON feature")
    geometry, properties = feature.get("geometry", feature), feature.get("properties") or {}
    if not isinstance(properties, dict):
        raise ValueError("its properties are not an object")
    properties = properties | {n: _unflattened(properties[n]) for n in _NESTED if n in properties}
    kind = properties.get("objectType") or properties.get("object_type") or feature.get("id")
    found.in_pixels |= bool({"objectType", "object_type"} & set(properties)) and not _is_own(
        properties
    )
    naming = functools.partial(_name_of, position=position) if are_regions else _class_of
    if _is_own(properties) and not are_regions:
        found.skipped["exported by tiledseg"] += 1
    elif kind in _DETECTIONS:
        found.skipped["detections"] += 1
    elif properties.get("isMissing") in _TRUE:
        found.skipped["cores marked as missing"] += 1
    elif (key := naming(properties, class_field)) is None:
        found.skipped["without a class"] += 1
    elif key.name == _REGION_CLASS:
        found.skipped[f"of the class {_REGION_CLASS}"] += 1
    elif parts := [part for part in _parts(geometry, 0) if not part.is_empty]:
        found.shapes += [Annotation(part, key, *_plane(geometry), position) for part in parts]
    else:
        found.skipped["without a shape"] += 1
    return {field for field, value in properties.items() if type(value) in (str, int)}


def _unflattened(value: Any) -> Any:
    """Undo the text that geopandas and GDAL make of a nested property: JSON, or Python's repr."""
    if isinstance(value, str) and value.startswith("{") and len(value) < _LONGEST_FLATTENED:
        for parse in (json.loads, ast.literal_eval):
            with contextlib.suppress(
                ValueError, SyntaxError, TypeError, RecursionError, MemoryError
            ):
                return parse(re.sub(r"array\((\[[^]]*\])[^)]*\)", r"\1", value))
    return value


def _is_own(properties: dict[str, Any]) -> bool:
    holders = (properties.get("metadata"), properties.get("measurements"))
    return any(isinstance(holder, dict) and OWN_TAG in holder for holder in holders)


def _name_of(properties: dict[str, Any], field: str | None, position: int) -> ClassKey:
    """Name a region by the given field, or else by its name, its class or its position."""
    if field is not None:
        if (key := _class_of(properties, field)) is None:
            raise ValueError(f"it has no {field!r}; its properties are {', '.join(properties)}")
        return key
    keys = (_class_of(properties, name) for name in ("name", "Name", "NAME", None))
    named = (key for key in keys if key and key.name != _REGION_CLASS)
    return next(named, ClassKey(f"Region {position + 1}"))


def _class_of(properties: dict[str, Any], class_field: str | None) -> ClassKey | None:
    fields = _CLASS_FIELDS if class_field is None else (class_field,)
    entry: Any = next((properties[f] for f in fields if properties.get(f) is not None), None)
    colour = None
    if isinstance(entry, dict):
        colour = _colour(entry.get("color", entry.get("colorRGB")))
        names = entry.get("names")
        entry = ": ".join(map(class_name, names)) if isinstance(names, list) else entry.get("name")
    if entry is None:
        return None
    if type(entry) in (int, float):
        if not 0 <= entry <= MAX_VALUE or entry != int(entry):
            raise ValueError(f"its class is {entry}, not a whole number from 0 to {MAX_VALUE}")
        return ClassKey(str(int(entry)), int(entry), colour)
    return class_key(entry, colour) if class_name(entry) else None


def _colour(entry: Any) -> Colour | None:
    if type(entry) is int:  # Java's packed, signed ARGB.
        return tuple((entry & 0xFFFFFF).to_bytes(3))
    parts = entry[:3] if isinstance(entry, list) else []
    usable = [int(part) for part in parts if type(part) in (int, float) and 0 <= part < 256]
    return tuple(usable) if len(usable) == 3 else None


def _plane(geometry: dict[str, Any]) -> tuple[int | None, int | None]:
    match geometry.get("plane"):
        case None:
            return None, None
        case dict(plane) if all(type(plane.get(axis, 0)) is int for axis in "zt"):
            return plane.get("z", 0), plane.get("t")
    raise ValueError("its plane is not given in whole numbers")


def _parts(geometry: Any, depth: int) -> Iterator[shapely.Geometry]:
    match geometry:
        case None:
            return
        case {"type": "Point", "coordinates": list(point)}:
            yield path_through(vertices([point] if point else []))
        case {"type": "LineString", "coordinates": points}:
            yield path_through(vertices(points))
        case {"type": "Polygon", "coordinates": list(rings)}:
            yield area_within([vertices(ring) for ring in rings])
        case {
            "type": "MultiPoint" | "MultiLineString" | "MultiPolygon" as kind,
            "coordinates": list(members),
        }:
            for member in members:
                yield from _parts(
                    {"type": kind.removeprefix("Multi"), "coordinates": member}, depth
                )
        case {"type": "GeometryCollection", "geometries": list(members)} if depth < _MAX_NESTING:
            for member in members:
                yield from _parts(member, depth + 1)
        case _:
            raise ValueError("its geometry is not a point, line or polygon with coordinates")
