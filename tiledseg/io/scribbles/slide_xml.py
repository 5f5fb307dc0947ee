"""The XML annotations of Aperio's ImageScope and of ASAP."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import shapely

from tiledseg.errors import InputError
from tiledseg.io.safe_xml import parse_xml
from tiledseg.io.scribbles.annotations import (
    Annotations,
    area_within,
    as_feature,
    ellipse,
    vertices,
)
from tiledseg.io.scribbles.geojson import parse_geojson

_NEGATIVE_GROUPS = ("exclusion", "exclude", "negative")


def parse_slide_xml(
    content: bytes, name: str, class_field: str | None, are_regions: bool
) -> Annotations:
    """Collect the shapes. The class is ImageScope's layer or ASAP's group."""
    root = parse_xml(content, name)
    if not (parse := {"Annotations": _imagescope, "ASAP_Annotations": _asap}.get(root.tag)):
        raise InputError(f"{name} is XML, but neither ImageScope's nor ASAP's annotations")
    try:
        features = list(parse(root))
    except (ValueError, KeyError) as error:
        raise InputError(f"{name} has a shape that cannot be used: {error}") from error
    found = parse_geojson(features, name, class_field, are_regions)
    found.in_pixels = found.from_corner = True
    return found


def _imagescope(root: Any) -> Iterator[dict[str, Any]]:
    for layer in root.iterfind("Annotation"):
        attributes = (entry.get("Name") for entry in layer.iterfind("Attributes/Attribute"))
        named = (text for text in attributes if text != "Description")
        label = layer.get("Name", "").strip() or next(named, None) or f"Layer {layer.get('Id')}"
        colour = list((int(layer.get("LineColor", 0)) & 0xFFFFFF).to_bytes(3, "little"))
        shapes = []
        for region in layer.iterfind("Regions/Region"):
            points, kind = (
                _points(list(region.iterfind("Vertices/Vertex"))),
                region.get("Type", "0"),
            )
            geometry = None  # Arrows and rulers mark no tissue.
            if kind == "2" and len(points) == 2:
                geometry = ellipse(points)
            elif kind in ("0", "1", "2", "5"):
                geometry = shapely.MultiPoint(points) if kind == "5" else area_within([points])
            shapes.append((region, geometry))
        holes = [geometry for region, geometry in shapes if region.get("NegativeROA") == "1"]
        for region, geometry in shapes:
            if region.get("NegativeROA") != "1":
                text = region.get("Text") or f"{label} {region.get('Id')}"
                own = {"name": text, "Text": region.get("Text") or None}
                yield as_feature(
                    _without(geometry, holes), label, colour if any(colour) else None, **own
                )


def _asap(root: Any) -> Iterator[dict[str, Any]]:
    groups, shapes = {group.get("Name"): group for group in root.iterfind("*/Group")}, []
    for entry in root.iterfind("Annotations/Annotation"):
        listed = entry.iterfind("Coordinates/Coordinate")
        points = _points(sorted(listed, key=lambda point: int(point.get("Order", 0))))
        geometry = (
            shapely.MultiPoint(points)
            if entry.get("Type") in ("Dot", "PointSet")
            else area_within([points])
        )
        shapes.append(
            (
                entry,
                entry.get("PartOfGroup", "None"),
                None if entry.get("Type") == "Measurement" else geometry,
            )
        )
    holes = [geometry for _, group, geometry in shapes if group.lower() in _NEGATIVE_GROUPS]
    for entry, group, geometry in shapes:
        if group.lower() not in _NEGATIVE_GROUPS:
            code = groups[group].get("Color", "") if group in groups else ""
            colour = list(bytes.fromhex(code[1:])) if code.startswith("#") else None
            label = None if group == "None" else group
            yield as_feature(_without(geometry, holes), label, colour, name=entry.get("Name"))


def _points(elements: list[Any]) -> np.ndarray:
    # Both programs write numbers in the computer's locale.
    return vertices(
        [[float(one.attrib[axis].replace(",", ".")) for axis in "XY"] for one in elements]
    )


def _without(area: shapely.Geometry | None, holes: list[Any]) -> shapely.Geometry | None:
    """Cut negative regions out of an area, unless it is an island within one."""
    near = [hole for hole in holes if area and hole and hole.envelope.intersects(area.envelope)]
    for hole in (shapely.make_valid(one, method="structure") for one in near):
        if not hole.covers(area := shapely.make_valid(area, method="structure")):
            area = area.difference(hole)
    return area
