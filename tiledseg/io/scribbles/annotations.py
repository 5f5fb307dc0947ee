"""Drawn shapes with their classes, as every annotation format yields them."""

import unicodedata
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import shapely

from tiledseg.io.scribbles.base import ClassKey

_MAX_COORDINATE = 1e12
_MAX_NAME_LENGTH = 200
_JOINERS = {0x200C: None, 0x200D: None}  # Persian, Indic scripts and emoji need them.


@dataclass(frozen=True)
class Annotation:
    """A point, line or polygon of one class, on level-0 plane `z` (None if not stated).

    `feature` is the position in the document of the object that it is a part of.
    """

    geometry: shapely.Geometry
    key: ClassKey
    z: int | None = None
    time: int = 0
    feature: int | None = None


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
    """

    name: str
    shapes: list[Annotation] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    crs: str | None = None
    in_pixels: bool = False
    image_size: tuple[float, float] | None = None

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


def path_through(points: np.ndarray) -> shapely.Geometry:
    """Return a line, or the point that a single click leaves."""
    return shapely.LineString(points) if len(points) > 1 else shapely.MultiPoint(points)


def area_within(rings: list[np.ndarray]) -> shapely.Geometry:
    """Return a polygon with holes, or a line where the outline encloses nothing."""
    if not rings or len(np.unique(rings[0], axis=0)) < 3:
        return path_through(rings[0] if rings else np.empty((0, 2)))
    return shapely.Polygon(rings[0], [hole for hole in rings[1:] if len(hole) > 2])


def class_name(text: Any) -> str:
    """Return a class's name without stray spaces, or raise ValueError if it cannot be one."""
    if not isinstance(text, str):
        raise ValueError(f"its class is {text!s:.40}, which is not a name")
    name = unicodedata.normalize("NFC", " ".join(text.split()))
    if len(name) > _MAX_NAME_LENGTH or not name.translate(_JOINERS).isprintable():
        raise ValueError(f"its class name {name[:40]!r} is too long or has control characters")
    return name
