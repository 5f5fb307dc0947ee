"""Drawn shapes with their classes, as every annotation format yields them."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
import shapely

from tiledseg.classes import Colour, number_in, tidy_name
from tiledseg.errors import InputError
from tiledseg.io.scribbles.base import Canvas, ClassKey
from tiledseg.io.scribbles.stack_position import StackPosition

POINTERS = "arrows, measurements or texts"
"""The reason for skipping the shapes that mark nothing under them."""

_MAX_COORDINATE = 1e12
_MAX_NAME_LENGTH = 200
_JOINERS = {0x200C: None, 0x200D: None}  # Persian, Indic scripts and emoji need them.


@dataclass(frozen=True)
class Annotation:
    """A point, line or polygon of one class, on level-0 plane `z` and at `time`, if stated.

    `feature` is the position in the document of the object that it is a part of. With a
    `stack_position`, the image decides what `z` and `time` are.
    """

    geometry: shapely.Geometry
    key: ClassKey
    z: int | None = None
    time: int | None = None
    feature: int | None = None
    stack_position: StackPosition | None = None

    def at(self, position: StackPosition) -> "Annotation":
        """Return the shape at a place in a stack, taken for now as a volume of one channel."""
        z = position.z or position.plane or position.index
        time = position.frame - 1 if position.frame else None
        return replace(self, z=z - 1 if z else None, time=time, stack_position=position)


@dataclass
class Annotations:
    """A document's shapes, in its own coordinates.

    Attributes
    ----------
    name : str
    shapes : list of Annotation
    skipped : Counter
        Objects that are not strokes, by reason.
    crs : str or None
        The coordinate system that the document names.
    in_pixels : bool
        Whether the tool that wrote it always counts in pixels, as QuPath and labelme do.
    image_size : tuple of int, or None
        ``(height, width)`` of the picture that was drawn on, if recorded.
    from_corner : bool
        Whether pixels count from a slide's corner, and not from its bounds as in QuPath.
    """

    name: str
    shapes: list[Annotation] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    crs: str | None = None
    in_pixels: bool = False
    image_size: tuple[float, float] | None = None
    from_corner: bool = False

    def on(self, canvas: Canvas, needs_frames: bool = True) -> "Annotations":
        """Return the shapes with their planes as that image has them.

        With `needs_frames`, a shape that names no frame is on the first, as QuPath has it.
        """
        shapes = []
        for shape in self.shapes:
            if shape.stack_position is None:
                shapes.append(replace(shape, time=shape.time or 0) if needs_frames else shape)
            elif place := shape.stack_position.on(canvas, needs_frames):
                shapes.append(replace(shape, z=place[0], time=place[1], stack_position=None))
            else:
                raise InputError(
                    f"{self.name} has shapes that are tied to no slice or frame; in ImageJ's ROI "
                    "Manager, give each a position under Properties"
                )
        return replace(self, shapes=shapes)

    def at_time(self, time: int) -> "Annotations":
        """Return the shapes on one frame."""
        return replace(self, shapes=[shape for shape in self.shapes if shape.time == time])


def vertices(points: Any) -> np.ndarray:
    """Return a JSON list of points as ``(n, 2)`` floats, or raise ValueError."""
    if not isinstance(points, list) or not all(isinstance(p, list) and len(p) > 1 for p in points):
        raise ValueError("its coordinates are not a list of [x, y] points")
    pairs = [point[:2] for point in points]
    if not all(type(n) in (int, float) and abs(n) < _MAX_COORDINATE for p in pairs for n in p):
        raise ValueError("a coordinate is not a finite number")
    return np.array(pairs, np.float64).reshape(-1, 2)


def xml_vertices(elements: Sequence[Element]) -> np.ndarray:
    """Return elements' ``X`` and ``Y``, which slide viewers write in the computer's locale."""
    return vertices(
        [[float(one.attrib[axis].replace(",", ".")) for axis in "XY"] for one in elements]
    )


def path_through(points: np.ndarray) -> shapely.Geometry:
    """Return a line, or the point that a single click leaves."""
    return shapely.LineString(points) if len(points) > 1 else shapely.MultiPoint(points)


def area_within(rings: list[np.ndarray]) -> shapely.Geometry:
    """Return a polygon with holes, or a line where the outline encloses nothing."""
    if not rings or len(np.unique(rings[0], axis=0)) < 3:
        return path_through(rings[0] if rings else np.empty((0, 2)))
    return shapely.Polygon(rings[0], [hole for hole in rings[1:] if len(hole) > 2])


def ellipse(corners: np.ndarray) -> shapely.Geometry:
    """Return the ellipse within two opposite corners."""
    turn = np.linspace(0, 2 * np.pi, 256, endpoint=False)
    radii = (corners[1] - corners[0]) / 2
    return area_within([corners.mean(axis=0) + radii * np.c_[np.cos(turn), np.sin(turn)]])


def area_of_pixels(y: np.ndarray, x: np.ndarray) -> shapely.Geometry:
    """Return the area that some pixels cover."""
    y, x = np.unique(np.c_[y, x], axis=0).T
    starts = np.flatnonzero((np.diff(y, prepend=np.nan) != 0) | (np.diff(x, prepend=np.nan) != 1))
    lengths = np.diff(starts, append=len(x))
    return shapely.union_all(shapely.box(x[starts], y[starts], x[starts] + lengths, y[starts] + 1))


def as_feature(
    geometry: shapely.Geometry, label: Any, rgb: Any, **properties: Any
) -> dict[str, Any]:
    """Return a shape as a GeoJSON feature, so that all formats are classed and named alike."""
    properties["classification"] = label and {"name": label, "color": rgb}
    return {"geometry": json.loads(shapely.to_geojson(geometry)), "properties": properties}


def class_key(text: Any, colour: Colour | None = None) -> ClassKey:
    """Return the class of a name. A whole number is also its value: "007" has the value 7."""
    if not (name := class_name(text)):
        raise ValueError("a class has no name")
    return ClassKey(name, number_in(name) or 0, colour)


def class_name(text: Any) -> str:
    """Return a class's name without stray spaces, or raise ValueError if it cannot be one."""
    if not isinstance(text, str):
        raise ValueError(f"its class is {text!s:.40}, which is not a name")
    name = tidy_name(text)
    if len(name) > _MAX_NAME_LENGTH or not name.translate(_JOINERS).isprintable():
        raise ValueError(f"its class name {name[:40]!r} is too long or has control characters")
    return name
