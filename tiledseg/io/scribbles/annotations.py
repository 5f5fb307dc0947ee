"""Drawn shapes with their classes, as every annotation format yields them."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from xml.etree.ElementTree import Element

import numpy as np
import shapely

from tiledseg.classes import Colour, number_in, tidy_name
from tiledseg.errors import InputError
from tiledseg.io.check_points import CheckPoint
from tiledseg.io.scribbles.base import Canvas, ClassKey
from tiledseg.io.scribbles.stack_position import StackPosition
from tiledseg.json_types import Json, Record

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
        number = position.z or position.plane or position.index
        z = number - 1 if number else None
        time = position.frame - 1 if position.frame else None
        return replace(self, z=z, time=time, stack_position=position)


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
    is_own : bool
        Whether it has polygons of labels that tiledseg wrote.
    is_table : bool
        Whether it is a table of points, which says little of what its columns mean.
    check_points : dict of CheckPoint
        By feature: those that tiledseg drew, without their answers.
    dates : dict of set
        The values of each field whose name speaks of time. They choose no frame.
    """

    name: str
    shapes: list[Annotation] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    crs: str | None = None
    in_pixels: bool = False
    image_size: tuple[float, float] | None = None
    from_corner: bool = False
    is_own: bool = False
    is_table: bool = False
    check_points: dict[int, CheckPoint] = field(default_factory=dict)
    dates: dict[str, set[str]] = field(default_factory=dict)

    def on(self, canvas: Canvas, needs_frames: bool = True) -> "Annotations":
        """Return the shapes with their planes as that image has them.

        With `needs_frames`, a shape that names no frame is on the first, as QuPath has it. A GIS
        layer cannot name one, so it is on the frame that was chosen.
        """
        is_gis = canvas.grid.georeference and not self.in_pixels
        is_timeless = is_gis and all(shape.time is None for shape in self.shapes)
        default_time = canvas.time if is_timeless else 0
        shapes = []
        for shape in self.shapes:
            if self.is_table:
                shape = self._from_table(shape, canvas)
            if shape.stack_position is None:
                if needs_frames and shape.time is None:
                    shape = replace(shape, time=default_time)
                shapes.append(shape)
                continue
            place = shape.stack_position.on(canvas, needs_frames)
            if place is None:
                raise InputError(
                    f"{self.name} has shapes that are tied to no slice or frame; in ImageJ's ROI "
                    "Manager, give each a position under Properties"
                )
            z, time = place
            shapes.append(replace(shape, z=z, time=time, stack_position=None))
        return replace(self, shapes=shapes)

    def _from_table(self, shape: Annotation, canvas: Canvas) -> Annotation:
        """Take z and time for planes only if the image has such; else they are heights or dates."""
        is_volume = canvas.grid.ndim == 3
        is_movie = canvas.size("t") > 1
        if is_volume and shape.z is None:
            raise InputError(f"{self.name} needs a column z, with each point's plane from 0")
        if is_movie and shape.time is None:
            raise InputError(f"{self.name} needs a column t, with each point's frame from 0")
        return replace(shape, z=shape.z if is_volume else 0, time=shape.time if is_movie else None)

    def by_time(self) -> dict[int | None, "Annotations"]:
        """Return the shapes on each frame that has any."""
        frames = defaultdict(list)
        for shape in self.shapes:
            frames[shape.time].append(shape)
        return {time: replace(self, shapes=shapes) for time, shapes in frames.items()}


def vertices(points: Json) -> np.ndarray:
    """Return a JSON list of points as ``(n, 2)`` floats, or raise ValueError."""
    are_lists = isinstance(points, list) and set(map(type, points)) <= {list}
    if not are_lists or min(map(len, points), default=2) < 2:
        raise ValueError("its coordinates are not a list of [x, y] points")
    numbers = [number for point in points for number in point[:2]]
    are_numbers = set(map(type, numbers)) <= {int, float}
    if not (are_numbers and all(abs(number) < _MAX_COORDINATE for number in numbers)):
        raise ValueError("a coordinate is not a finite number")
    return np.array(numbers, np.float64).reshape(-1, 2)


def xml_vertices(elements: Sequence[Element]) -> np.ndarray:
    """Return elements' ``X`` and ``Y``, which slide viewers write in the computer's locale."""
    points = [
        [float(element.attrib[axis].replace(",", ".")) for axis in "XY"] for element in elements
    ]
    return vertices(points)


def path_through(points: np.ndarray) -> shapely.Geometry:
    """Return a line, or the point that a single click leaves."""
    return shapely.LineString(points) if len(points) > 1 else shapely.MultiPoint(points)


def area_within(rings: list[np.ndarray]) -> shapely.Geometry:
    """Return a polygon with holes, or a line where the outline encloses nothing."""
    if not rings or len(set(map(tuple, rings[0].tolist()))) < 3:
        return path_through(rings[0] if rings else np.empty((0, 2)))
    holes = [shapely.linearrings(hole) for hole in rings[1:] if len(hole) > 2]
    return shapely.polygons(shapely.linearrings(rings[0]), holes or None)


def rectangle(corners: np.ndarray) -> shapely.Geometry:
    """Return the rectangle within two opposite corners, or a turned one within all four."""
    points = shapely.MultiPoint(corners)
    return points.envelope if len(corners) == 2 else points.convex_hull


def ellipse(corners: np.ndarray) -> shapely.Geometry:
    """Return the ellipse within two opposite corners."""
    turn = np.linspace(0, 2 * np.pi, 256, endpoint=False)
    radii = (corners[1] - corners[0]) / 2
    return area_within([corners.mean(axis=0) + radii * np.c_[np.cos(turn), np.sin(turn)]])


def area_of_pixels(y: np.ndarray, x: np.ndarray) -> shapely.Geometry:
    """Return the area that some pixels cover."""
    y, x = np.unique(np.c_[y, x], axis=0).T
    starts_a_run = (np.diff(y, prepend=np.nan) != 0) | (np.diff(x, prepend=np.nan) != 1)
    starts = np.flatnonzero(starts_a_run)
    lengths = np.diff(starts, append=len(x))
    runs = shapely.box(x[starts], y[starts], x[starts] + lengths, y[starts] + 1)
    return shapely.union_all(runs)


def as_feature(
    geometry: shapely.Geometry, label: str | int | None, rgb: list[int] | None, **properties: object
) -> Record:
    """Return a shape as a GeoJSON feature, so that all formats are classed and named alike."""
    properties["classification"] = {"name": label, "color": rgb} if label else label
    return {"geometry": json.loads(shapely.to_geojson(geometry)), "properties": properties}


def class_key(text: object, colour: Colour | None = None) -> ClassKey:
    """Return the class of a name. A whole number is also its value: "007" has the value 7."""
    name = class_name(text)
    if not name:
        raise ValueError("a class has no name")
    return ClassKey(name, number_in(name) or 0, colour)


def class_name(text: object) -> str:
    """Return a class's name without stray spaces, or raise ValueError if it cannot be one."""
    if not isinstance(text, str):
        raise ValueError(f"its class is {text!s:.40}, which is not a name")
    name = tidy_name(text)
    if len(name) > _MAX_NAME_LENGTH or not name.translate(_JOINERS).isprintable():
        raise ValueError(f"its class name {name[:40]!r} is too long or has control characters")
    return name
