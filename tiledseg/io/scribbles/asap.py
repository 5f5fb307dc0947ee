"""The XML annotations of ASAP."""

from collections import Counter
from collections.abc import Iterator
from xml.etree.ElementTree import Element

import shapely

from tiledseg.io.scribbles import curves
from tiledseg.io.scribbles.annotations import (
    POINTERS,
    area_within,
    as_feature,
    rectangle,
    xml_vertices,
)
from tiledseg.io.scribbles.outlines import cut_out
from tiledseg.json_types import Record

_NO_GROUP = "None"
_EXCLUSION = "exclusion"  # The CAMELYON slides' name for holes, which others have taken up.


def asap_features(root: Element, skipped: Counter[str]) -> Iterator[Record]:
    """Yield the shapes, whose class is their group, and count those that are left out."""
    colours = {group.get("Name"): group.get("Color", "") for group in root.iterfind("*/Group")}
    entries = []
    holes = []
    for entry in root.iterfind("Annotations/Annotation"):
        if entry.get("Type") == "Measurement":
            skipped[POINTERS] += 1
        elif entry.get("PartOfGroup", "").strip().lower() == _EXCLUSION:
            holes.append(_geometry(entry))
        else:
            entries.append(entry)
    shapes = cut_out([_geometry(entry) for entry in entries], holes, skipped)
    for entry, shape in zip(entries, shapes, strict=True):
        group = entry.get("PartOfGroup", _NO_GROUP)
        code = colours.get(group, "")
        colour = list(bytes.fromhex(code[1:])) if code.startswith("#") else None
        label = None if group == _NO_GROUP else group
        yield as_feature(shape, label, colour, name=entry.get("Name"))


def _geometry(entry: Element) -> shapely.Geometry:
    listed = entry.iterfind("Coordinates/Coordinate")
    points = xml_vertices(sorted(listed, key=lambda point: int(point.get("Order", 0))))
    match entry.get("Type"):
        case "Dot" | "PointSet":
            return shapely.MultiPoint(points)
        case "Spline":
            return area_within([curves.catmull_rom(points)])
        case "Rectangle":
            return rectangle(points)
    return area_within([points])
