"""The XML annotations of Aperio's ImageScope."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from xml.etree.ElementTree import Element

import numpy as np
import shapely

from tiledseg.io.scribbles.annotations import (
    POINTERS,
    area_within,
    as_feature,
    ellipse,
    rectangle,
    xml_vertices,
)
from tiledseg.io.scribbles.outlines import cut_out, join_pieces
from tiledseg.json_types import Record

_PEN, _RECTANGLE, _ELLIPSE, _ARROW, _RULER, _COUNTER = "012345"


@dataclass(frozen=True)
class _Region:
    """One shape of a layer, with its place in the file and the number that ImageScope shows."""

    place: int
    number: str
    text: str
    kind: str
    is_negative: bool
    points: np.ndarray

    @property
    def geometry(self) -> shapely.Geometry:
        """What it marks."""
        if self.kind == _COUNTER:
            return shapely.MultiPoint(self.points)
        if self.kind == _ELLIPSE and len(self.points) == 2:
            return ellipse(self.points)
        if self.kind == _RECTANGLE:
            return rectangle(self.points)
        return area_within([self.points])


def imagescope_features(root: Element, skipped: Counter[str]) -> Iterator[Record]:
    """Yield the shapes, whose class is their layer, and count those that are left out."""
    for layer in root.iterfind("Annotation"):
        attributes = (entry.get("Name") for entry in layer.iterfind("Attributes/Attribute"))
        named = (text for text in attributes if text != "Description")
        label = layer.get("Name", "").strip() or next(named, None) or f"Layer {layer.get('Id')}"
        colour = list((int(layer.get("LineColor", 0)) & 0xFFFFFF).to_bytes(3, "little"))
        regions = list(_regions(layer, skipped))
        positive = _joined([region for region in regions if not region.is_negative])
        negative = _joined([region for region in regions if region.is_negative])
        shapes = cut_out(
            [region.geometry for region in positive],
            [region.geometry for region in negative],
            skipped,
        )
        for region, shape in zip(positive, shapes, strict=True):
            yield as_feature(
                shape,
                label,
                colour if any(colour) else None,
                name=region.text or f"{label} {region.number}",
                Text=region.text or None,
            )


def _regions(layer: Element, skipped: Counter[str]) -> Iterator[_Region]:
    for place, region in enumerate(layer.iterfind("Regions/Region")):
        kind = region.get("Type", _PEN)
        if kind in (_ARROW, _RULER):
            skipped[POINTERS] += 1
        elif kind not in (_PEN, _RECTANGLE, _ELLIPSE, _COUNTER):
            skipped["of an unknown type"] += 1
        else:
            yield _Region(
                place=place,
                number=region.get("Id", ""),
                text=region.get("Text", ""),
                kind=kind,
                is_negative=region.get("NegativeROA") == "1",
                points=xml_vertices(region.findall("Vertices/Vertex")),
            )


def _joined(regions: list[_Region]) -> list[_Region]:
    """Return one region for each outline, since lifting the pen starts a new one in the file."""
    drawn = [region for region in regions if region.kind == _PEN]
    outlines = []
    pieces = [region.points for region in drawn]
    for members, points in join_pieces(pieces, names=[region.text for region in drawn]):
        text = next((drawn[number].text for number in members if drawn[number].text), "")
        outlines.append(replace(drawn[min(members)], text=text, points=points))
    others = [region for region in regions if region.kind != _PEN]
    return sorted([*outlines, *others], key=lambda region: region.place)
