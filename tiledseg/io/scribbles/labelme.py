"""Annotations from labelme."""

import base64

import numpy as np
import shapely

from tiledseg.errors import InputError
from tiledseg.io.images import reading
from tiledseg.io.images.picture import Picture
from tiledseg.io.scribbles.annotations import (
    Annotation,
    Annotations,
    area_of_pixels,
    area_within,
    class_key,
    class_name,
    path_through,
    rectangle,
    vertices,
)
from tiledseg.json_types import Record


def parse_labelme(document: Record, name: str) -> Annotations:
    """Collect the shapes of a labelme file."""
    annotations = Annotations(name, in_pixels=True)
    match document:
        case {"imageHeight": int() | float() as height, "imageWidth": int() | float() as width}:
            annotations.image_size = (height, width)
    if not isinstance(document["shapes"], list):
        raise InputError(f"{name}: 'shapes' is not a list")
    for number, shape in enumerate(document["shapes"], 1):
        try:
            if not isinstance(shape, dict):
                raise ValueError("it is not an object")
            label = "" if shape.get("label") is None else class_name(shape["label"])
            if label in ("", "__ignore__"):
                annotations.skipped["marked __ignore__" if label else "without a class"] += 1
                continue
            geometry = _geometry(shape)
            if geometry.is_empty:
                annotations.skipped["without a shape"] += 1
            else:
                annotations.shapes.append(
                    Annotation(geometry, class_key(label), feature=number - 1)
                )
        except ValueError as error:
            raise InputError(f"{name}: shape {number} cannot be used: {error}") from error
    return annotations


def _geometry(shape: Record) -> shapely.Geometry:
    points = vertices(shape.get("points"))
    match shape.get("shape_type") or "polygon", len(points):
        case ("polygon" | "oriented_rectangle", _) | ("rectangle", 4):
            return area_within([points])
        case "line" | "linestrip", _:
            return path_through(points)
        case "point" | "points", _:
            return shapely.MultiPoint(points)
        case "rectangle", 2:
            return rectangle(points)
        case "circle", 2:
            centre, on_rim = points
            radius = max(np.hypot(*(on_rim - centre)), 0.5)
            return shapely.Point(centre).buffer(radius, quad_segs=64)
        case "mask", 2 if isinstance(shape.get("mask"), str):
            return _mask_outline(shape["mask"], np.floor(points.min(axis=0)))
        case kind, count:
            raise ValueError(f"a {kind!s:.40} of {count} points is not a shape that labelme draws")


def _mask_outline(encoded: str, corner: np.ndarray) -> shapely.Geometry:
    with reading("its mask"):
        bitmap = Picture(base64.b64decode(encoded), "its mask", keep_indices=True)[:, :]
    y, x = np.nonzero(np.atleast_3d(bitmap)[..., 0])
    left, top = corner
    return area_of_pixels(y + top, x + left)
