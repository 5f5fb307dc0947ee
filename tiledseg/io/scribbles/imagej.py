"""ImageJ's ROI files and sets."""

import functools
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import shapely

from tiledseg.io.extras import require
from tiledseg.io.images import reading
from tiledseg.io.scribbles.annotations import (
    Annotations,
    area_within,
    as_feature,
    ellipse,
    path_through,
)
from tiledseg.io.scribbles.geojson import parse_geojson

_AUTOMATIC_NAME = re.compile(r"(?:(\d+)-)?\d{4,}-\d{4,}(-\d{1,3})?")  # Any slice, then y and x.
_LINES = ("LINE", "FREELINE", "POLYLINE", "ANGLE")


def parse_rois(
    files: Mapping[str, bytes], name: str, class_field: str | None, are_regions: bool
) -> Annotations:
    """Collect ROIs by file name. The class is the name without a count, or else group or colour."""
    roifile, features, has_plain_slices = require("roifile", "microscopy", name), [], False
    for file, content in files.items():
        with reading(f"{file} in {name}"):
            roi = roifile.ImagejRoi.frombytes(content)
            geometry = None if roi.subtype.name in ("TEXT", "ARROW", "IMAGE") else _geometry(roi)
        own, colour = roi.name or file, roi.stroke_color and roi.stroke_color[1:]
        automatic = _AUTOMATIC_NAME.fullmatch(own)
        label = None if automatic else re.sub(r"(?<=\S)-\d+$", "", own)
        facts = {"name": file if are_regions else own, "group": roi.group or None}
        facts["colour"] = colour and f"#{colour.hex()}"
        kind = label or facts["group"] or facts["colour"]
        number = roi.position or int((automatic and automatic[1]) or 0)
        has_plain_slices |= bool(number)
        z = max(roi.z_position, 1) if roi.t_position or roi.c_position else roi.z_position or number
        plane = {"z": z - 1, "t": max(roi.t_position - 1, 0)} if z else None
        features.append(as_feature(geometry, kind, colour and list(colour), plane, **facts))
    found = parse_geojson(features, name, class_field, are_regions)
    found.in_pixels = found.from_corner = found.states_planes = True
    found.z_may_be_time = has_plain_slices
    return found


def _geometry(roi: Any) -> shapely.Geometry:
    if roi.multi_coordinates is not None:  # A composite's outlines add and subtract in turn.
        outlines = (shapely.make_valid(area_within([one])) for one in roi.coordinates(multi=True))
        return functools.reduce(shapely.symmetric_difference, outlines)
    points = np.asarray(roi.coordinates(), float)
    if (kind := roi.roitype.name) == "OVAL":
        return ellipse(np.array([(roi.left, roi.top), (roi.right, roi.bottom)]))
    if kind == "POINT":
        return shapely.MultiPoint(points)
    if kind not in _LINES:
        return area_within([points])
    width = roi.float_stroke_width or roi.stroke_width
    return path_through(points + 0.5).buffer(width / 2) if width > 1 else path_through(points)
