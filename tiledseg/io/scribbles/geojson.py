"""GeoJSON as QuPath and GIS tools write it."""

import ast
import contextlib
import json
import re
from collections.abc import Iterator

import shapely

from tiledseg.classes import MAX_VALUE, Colour
from tiledseg.errors import InputError
from tiledseg.io.check_points import PREFIX, CheckPoint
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
from tiledseg.json_types import Json, Record

OWN_TAG = "tiledseg"
"""Marks exported objects, in their metadata and their measurements, so that QuPath keeps one."""

_CLASS_FIELDS = ("classification", "class")
_TIME_FIELDS = ("t", "time", "frame", "date", "datetime", "year")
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
_NUMPY_REPR = re.compile(r"array\((\[[^]]*\])[^)]*\)")
_PARSING_ERRORS = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)
_MAX_NESTING = 8
_LONGEST_FLATTENED = 100_000


def parse_geojson(
    document: Json,
    name: str,
    class_field: str | None,
    are_regions: bool = False,
    may_be_unanswered: bool = False,
) -> Annotations:
    """Collect the classified annotations of a collection, a list, a feature or a geometry."""
    annotations = Annotations(name)
    features = document
    if not _is_geojson(document):
        raise foreign.refusal(name, foreign.kind_of_json(document))
    if isinstance(document, dict):
        features = document.get("features", [document])
        annotations.crs = _named_crs(document.get("crs"), name)
    fields: set[str] = set()
    for position, feature in enumerate(features):
        try:
            properties = _properties(feature)
            annotations.is_own |= _is_own(properties)
            is_ours = _is_own(properties) or f"{PREFIX}number" in properties
            if {"objectType", "object_type"} & set(properties) and not is_ours:
                annotations.in_pixels = True  # QuPath wrote it.
            if numbers := _check_numbers(properties):
                annotations.check_points[position] = CheckPoint.from_numbers(numbers)
            reason = _reason_to_skip(feature, properties, are_regions)
            if reason:
                annotations.skipped[reason] += 1
            elif are_regions:
                key = _name_of(properties, class_field, position)
                _add_shapes(annotations, feature, key, position)
            else:
                _add_shapes(annotations, feature, _class_of(properties, class_field), position)
        except ValueError as error:
            raise InputError(f"{name}: object {position + 1} cannot be used: {error}") from error
        fields |= {field for field, value in properties.items() if type(value) in (str, int)}
        for field, value in properties.items():
            if str(field).lower() in _TIME_FIELDS and value is not None:
                annotations.dates.setdefault(field, set()).add(str(value))
    # geopandas calls all coordinates degrees unless it is told otherwise, even QuPath's pixels.
    if annotations.in_pixels and re.search("(CRS84|EPSG:+4326)$", annotations.crs or ""):
        annotations.crs = None
    if not annotations.shapes and annotations.skipped["without a class"] and not may_be_unanswered:
        raise _without_classes(name, class_field, fields)
    return annotations


def _without_classes(name: str, class_field: str | None, fields: set[str]) -> InputError:
    """Return the error for a document with no class, whose objects have these `fields`."""
    choices = sorted(fields - {"objectType"}, key=lambda field: (field != "name", field))
    advice = "omit `class_field=`" if class_field else "classify them in the tool that drew them"
    if choices:
        advice += f", or name the property that holds the class: `class_field={choices[0]!r}`"
    if choices[1:]:
        advice += f" (or {', '.join(choices[1:8])})"
    lacking = f"a class in the property {class_field!r}" if class_field else "a class"
    return InputError(f"no object in {name} has {lacking}; {advice}")


def _is_geojson(document: Json) -> bool:
    match document:
        case {"geometryType": _} | {"features": [{"attributes": _}, *_], "spatialReference": _}:
            return False
        case {"features": features}:
            return isinstance(features, list)
        case list():
            return not document or any(map(_is_feature, document))
    return _is_feature(document)


def _is_feature(entry: Json) -> bool:
    return isinstance(entry, dict) and bool({"geometry", "coordinates", "geometries"} & set(entry))


def _named_crs(member: Json, name: str) -> str | None:
    match member:
        case None:
            return None
        case {"properties": {"name": str(text)}}:
            return text
    raise InputError(f"{name} has a 'crs' with no name")


def _properties(feature: Json) -> Record:
    if not _is_feature(feature):
        raise ValueError("it is not a GeoJSON feature")
    properties = feature.get("properties") or {}
    if not isinstance(properties, dict):
        raise ValueError("its properties are not an object")
    nested = {name: _unflattened(properties[name]) for name in _NESTED if name in properties}
    return properties | nested


def _unflattened(value: Json) -> Json:
    """Undo the text that geopandas and GDAL make of a nested property: JSON, or Python's repr."""
    if isinstance(value, str) and value.startswith("{") and len(value) < _LONGEST_FLATTENED:
        with_lists = _NUMPY_REPR.sub(r"\1", value)
        for parse in (json.loads, ast.literal_eval):
            with contextlib.suppress(*_PARSING_ERRORS):
                return parse(with_lists)
    return value


def _reason_to_skip(feature: Record, properties: Record, are_regions: bool) -> str | None:
    """Say why a feature is no annotation, whatever its class and its shape."""
    kind = properties.get("objectType") or properties.get("object_type") or feature.get("id")
    if _is_own(properties) and not are_regions:
        return "exported by tiledseg"
    if kind in _DETECTIONS:
        return "detections"
    if properties.get("isMissing") in _TRUE:
        return "cores marked as missing"
    return None


def _add_shapes(
    annotations: Annotations, feature: Record, key: ClassKey | None, position: int
) -> None:
    """Add a feature's parts, or count it as skipped."""
    if key is None:
        annotations.skipped["without a class"] += 1
        return
    if key.name == _REGION_CLASS:
        annotations.skipped[f"of the class {_REGION_CLASS}"] += 1
        return
    geometry = feature.get("geometry", feature)
    parts = [part for part in _parts(geometry, depth=0) if not part.is_empty]
    if not parts:
        annotations.skipped["without a shape"] += 1
        return
    z, time = _plane(geometry)
    annotations.shapes += [Annotation(part, key, z, time, feature=position) for part in parts]


def _is_own(properties: Record) -> bool:
    holders = (properties.get("metadata"), properties.get("measurements"))
    return any(isinstance(holder, dict) and OWN_TAG in holder for holder in holders)


def _check_numbers(properties: Record) -> Record:
    """Return what a check point carries: as a GIS's fields, or as QuPath's measurements."""
    measurements = properties.get("measurements")
    if isinstance(measurements, list):  # Before QuPath 0.4.
        entries = (entry for entry in measurements if isinstance(entry, dict))
        measurements = {str(entry.get("name")): entry.get("value") for entry in entries}
    stated = (measurements if isinstance(measurements, dict) else {}).items()
    return {
        name.lower(): value
        for name, value in (*stated, *properties.items())
        if name.lower().startswith(PREFIX) and value is not None
    }


def _name_of(properties: Record, field: str | None, position: int) -> ClassKey:
    """Name a region by the given field, or else by its name, its class or its position."""
    if field is not None:
        key = _class_of(properties, field)
        if key is None:
            raise ValueError(f"it has no {field!r}; its properties are {', '.join(properties)}")
        return key
    keys = (_class_of(properties, name) for name in ("name", "Name", "NAME", None))
    named = (key for key in keys if key and key.name != _REGION_CLASS)
    return next(named, ClassKey(f"Region {position + 1}"))


def _class_of(properties: Record, class_field: str | None) -> ClassKey | None:
    fields = _CLASS_FIELDS if class_field is None else (class_field,)
    stated = (properties.get(field) for field in fields)
    entry: Json = next((value for value in stated if value not in (None, "")), None)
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


def _colour(entry: Json) -> Colour | None:
    if type(entry) is int:  # Java's packed, signed ARGB.
        return tuple((entry & 0xFFFFFF).to_bytes(3))
    rgb = entry[:3] if isinstance(entry, list) else []
    usable = [int(value) for value in rgb if type(value) in (int, float) and 0 <= value < 256]
    return tuple(usable) if len(usable) == 3 else None


def _plane(geometry: Record) -> tuple[int | None, int | None]:
    match geometry.get("plane"):
        case None:
            return None, None
        case dict(plane) if all(type(plane.get(axis, 0)) is int for axis in "zt"):
            return plane.get("z"), plane.get("t")
    raise ValueError("its plane is not given in whole numbers")


def _parts(geometry: Json, depth: int) -> Iterator[shapely.Geometry]:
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
                single = {"type": kind.removeprefix("Multi"), "coordinates": member}
                yield from _parts(single, depth)
        case {"type": "GeometryCollection", "geometries": list(members)} if depth < _MAX_NESTING:
            for member in members:
                yield from _parts(member, depth + 1)
        case _:
            raise ValueError("its geometry is not a point, line or polygon with coordinates")
