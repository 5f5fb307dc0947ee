"""ImageJ's ROI files and sets: the class of each ROI, and its place in a stack."""

import collections
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import shapely

from tiledseg.io.extras import require
from tiledseg.io.images import reading
from tiledseg.io.scribbles.annotations import POINTERS, Annotations, as_feature
from tiledseg.io.scribbles.geojson import parse_geojson
from tiledseg.io.scribbles.imagej_shapes import pixels_at, shape_of
from tiledseg.io.scribbles.stack_position import StackPosition
from tiledseg.json_types import Record

if TYPE_CHECKING:
    from roifile import ImagejRoi

_AUTOMATIC_NAME = re.compile(r"(?:(\d+)-)?\d{4,}-\d{4,}(-\d{1,3})?")  # Any slice, then y and x.
_DEFAULT_COLOUR = "#ffff00"


@dataclass(frozen=True)
class _Part:
    """An ROI, or those points of a multi-point that share a counter and a slice."""

    file: str
    name: str
    group: int | None
    colour: str | None
    geometry: shapely.Geometry
    position: StackPosition
    counter: int | None = None

    @property
    def kind(self) -> str | int | None:
        """The name without the count that ImageJ adds to a copy, or else the group or colour."""
        if _AUTOMATIC_NAME.fullmatch(self.name):
            return self.group or self.colour
        return re.sub(r"(?<=\S)-\d+$", "", self.name)


def parse_rois(
    files: Mapping[str, bytes], name: str, class_field: str | None, are_regions: bool
) -> Annotations:
    """Collect ROIs by file name."""
    roifile = require("roifile", "microscopy", name)
    parts: list[_Part] = []
    pointers = 0
    for file, content in files.items():
        with reading(f"{file} in {name}"):
            roi = roifile.ImagejRoi.frombytes(content)
            if roi.subtype.name in ("TEXT", "ARROW", "IMAGE") or roi.roitype.name == "ANGLE":
                pointers += 1
            else:
                parts += _parts(roi, file)
    labelled = zip(parts, _labels(parts), strict=True)
    features = [_feature(part, label, are_regions) for part, label in labelled]
    annotations = parse_geojson(features, name, class_field, are_regions)
    positions = dict[int | None, StackPosition](enumerate(part.position for part in parts))
    annotations.shapes = [shape.at(positions[shape.feature]) for shape in annotations.shapes]
    annotations.skipped[POINTERS] += pointers
    annotations.in_pixels = annotations.from_corner = True
    return annotations


def _parts(roi: "ImagejRoi", file: str) -> Iterator[_Part]:
    name = roi.name or file
    argb = roi.stroke_color or b""
    colour = f"#{argb[1:].hex()}" if any(argb) else None
    position = _position(roi, name)
    whole = _Part(file, name, roi.group or None, colour, shapely.MultiPoint(), position)
    if roi.roitype.name != "POINT":
        yield replace(whole, geometry=shape_of(roi))
        return
    points = pixels_at(np.asarray(roi.coordinates()))
    unset = np.zeros(len(points), int)
    counters = unset if roi.counters is None else roi.counters
    indices = unset if roi.counter_positions is None else roi.counter_positions
    # A position that was given to all of the points at once outweighs where they were clicked.
    is_placed = position.z or position.frame or roi.position not in (0, *indices[:1])
    is_moved = is_placed and len(set(indices)) == 1
    groups = collections.defaultdict(list)
    for point, counter, index in zip(points, counters.tolist(), indices.tolist(), strict=True):
        place = StackPosition(index=index) if index and not is_moved else position
        groups[counter, place].append(point)
    for (counter, place), members in groups.items():
        yield replace(whole, geometry=shapely.MultiPoint(members), position=place, counter=counter)


def _position(roi: "ImagejRoi", name: str) -> StackPosition:
    if roi.c_position or roi.t_position:
        return StackPosition(z=roi.z_position, frame=roi.t_position)
    plane = roi.z_position or roi.position
    if plane > 0:
        return StackPosition(plane=plane)
    automatic = _AUTOMATIC_NAME.fullmatch(name)
    return StackPosition(index=int(automatic[1] or 0) if automatic else 0)


def _labels(parts: list[_Part]) -> list[str | int | None]:
    """Return each part's class. Where points of one kind differ in their counter, that is it."""
    counters = collections.defaultdict(set)
    for part in parts:
        if part.counter is not None:
            counters[part.kind].add(part.counter)
    counted = {kind for kind, used in counters.items() if len(used) > 1}
    is_by_colour = any(part.colour and part.kind == part.colour for part in parts)
    labels: list[str | int | None] = []
    for part in parts:
        if part.counter is not None and part.kind in counted:
            prefix = f"{part.kind}: " if part.kind and len(counted) > 1 else ""
            labels.append(f"{prefix}Counter {part.counter}")
        else:
            labels.append(part.kind or (_DEFAULT_COLOUR if is_by_colour else None))
    return labels


def _feature(part: _Part, label: str | int | None, are_regions: bool) -> Record:
    # Counters share their ROI's colour, which would make their classes look alike.
    rgb = list(bytes.fromhex(part.colour[1:])) if part.colour and label == part.kind else None
    return as_feature(
        part.geometry,
        label,
        rgb,
        name=part.file if are_regions else part.name,
        group=part.group,
        colour=part.colour,
        counter=None if part.counter is None else f"Counter {part.counter}",
    )
