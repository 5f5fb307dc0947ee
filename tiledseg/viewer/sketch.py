"""Shapes on one image, in a GeoJSON file that is saved at every change."""

import collections
import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import shapely

from tiledseg.classes import Colour, default_colour
from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.image import Image
from tiledseg.io.scribbles.annotations import Annotation, class_key
from tiledseg.io.scribbles.documents import read_annotations
from tiledseg.io.scribbles.geojson import OWN_TAG
from tiledseg.io.scribbles.placement import Placement
from tiledseg.json_types import Record

Plane = tuple[int, int]
"""A time point, and a plane of the working grid."""

_LEAST_AREA = 0.05  # Of a pixel. Erasing leaves such slivers, which would each mark a whole pixel.


@dataclass(frozen=True, eq=False)
class Mark:
    """One object, in the working grid's ``(x, y)``. `feature` is its place in the loaded file."""

    name: str
    geometry: shapely.Geometry
    plane: Plane
    feature: int | None = None
    on_all_frames: bool = False

    def is_on(self, plane: Plane) -> bool:
        """Return whether it shows on a plane."""
        return self.plane[1] == plane[1] and (self.on_all_frames or self.plane[0] == plane[0])


@dataclass(frozen=True)
class Contents:
    """All that undo brings back: the marks, and each class's or region's colour by name."""

    marks: tuple[Mark, ...] = ()
    colours: dict[str, Colour] = field(default_factory=dict)

    def with_name(self, name: str, colour: Colour | None = None) -> "Contents":
        """Return this with a class, unless it is there."""
        if name in self.colours:
            return self
        palette = map(default_colour, range(1, len(self.colours) + 2))
        unused = next((c for c in palette if c not in self.colours.values()), default_colour(1))
        return replace(self, colours=self.colours | {name: colour or unused})

    def recoloured(self, name: str, colour: Colour) -> "Contents":
        """Return this with another colour for a class, if it has the class."""
        return replace(
            self, colours={n: colour if n == name else c for n, c in self.colours.items()}
        )

    def renamed(self, old: str, new: str) -> "Contents":
        """Return this with a class renamed, which joins it to any that has that name."""
        marks = tuple(replace(m, name=new) if m.name == old else m for m in self.marks)
        names = [new if name == old else name for name in self.colours]
        return Contents(
            marks, {name: self.colours.get(name) or self.colours[old] for name in names}
        )

    def without(self, name: str) -> "Contents":
        """Return this without a class and its marks."""
        marks = tuple(mark for mark in self.marks if mark.name != name)
        return Contents(marks, {n: colour for n, colour in self.colours.items() if n != name})

    def painted(self, name: str, area: shapely.Geometry, plane: Plane) -> "Contents":
        """Return this with one more mark."""
        return replace(self.with_name(name), marks=(*self.marks, Mark(name, area, plane)))

    def erased(self, names: Collection[str], area: shapely.Geometry, plane: Plane) -> "Contents":
        """Return this with an area cut out of the marks of some classes."""
        marks = []
        for mark in self.marks:
            if (
                mark.name not in names
                or not mark.is_on(plane)
                or not area.intersects(mark.geometry)
            ):
                marks.append(mark)
                continue
            parts = shapely.get_parts(shapely.get_parts(mark.geometry.difference(area)))
            kept = [p for p in parts if not (p.is_empty or 0 < p.area < _LEAST_AREA)]
            marks += [replace(mark, geometry=shapely.union_all(kept))] if kept else []
        return replace(self, marks=tuple(marks))


class Listing(NamedTuple):
    """A file's classes or regions with their colours, and those of them that have marks."""

    colours: dict[str, Colour]
    drawn: frozenset[str]


def listing_of(location: str, are_regions: bool = False) -> Listing:
    """Return what a file holds, without opening its image."""
    header, features = _load(location, are_regions)
    shapes = read_annotations(header | {"features": features}, None, are_regions).shapes
    return Listing(_colours_of(header, shapes), frozenset(shape.key.name for shape in shapes))


def checked_name(text: str) -> str:
    """Return a class's name as it will be read back, or refuse it."""
    try:
        return class_key(text).name
    except ValueError as error:
        raise InputError(f"this name cannot be used: {error}") from error


class Sketch:
    """Strokes, edits or regions. Objects in the file that are not changed are saved as they were.

    An optional file is made only once there is a mark.

    Attributes
    ----------
    location : str
    contents : Contents
    class_field : str or None
        A property that is to hold the class as well.
    """

    def __init__(
        self, location: str, image: Image, is_optional: bool = False, are_regions: bool = False
    ) -> None:
        self.location = location
        self._grid = image.grid
        self._is_optional = is_optional
        self._are_regions = are_regions
        self.class_field: str | None = None
        self._header, self._loaded = _load(location, are_regions)
        self._saved = storage.signature(location) if storage.exists(location) else None
        found = read_annotations(self._header | {"features": self._loaded}, None, are_regions)
        self._placement = Placement.of(found, self._grid)
        # Beside GIS features, QuPath's tag would make the whole file count in pixels.
        self._is_qupath = found.in_pixels or not self._grid.georeference
        self._is_movie = image.frame_count > 1
        colours = _colours_of(self._header, found.shapes)
        self.contents = self._original = Contents(self._marks_of(found.shapes), colours)

    def document(self) -> Record:
        """Return the GeoJSON. A member of its own lists the classes, so that empty ones last."""
        colours = self.contents.colours
        marks = self.contents.marks
        unchanged = {m for m in marks if colours[m.name] == self._original.colours.get(m.name)}
        changed = {mark.feature for mark in self._original.marks if mark not in unchanged}
        features = [feature for n, feature in enumerate(self._loaded) if n not in changed]
        features += [self._feature(m) for m in marks if m.feature is None or m.feature in changed]
        listed = [{"name": name, "color": colour} for name, colour in colours.items()]
        return self._header | {"features": features, OWN_TAG: {"classes": listed}}

    def change(self, contents: Contents) -> None:
        """Take new contents, and write the file. If another program has changed it, keep a copy."""
        self.contents = _one_mark_each(contents) if self._are_regions else contents
        is_there = storage.exists(self.location)
        if self._is_optional and not (is_there or self._saved or contents.marks):
            return
        if is_there and storage.signature(self.location) != self._saved:
            theirs = f"{self.location}.{storage.signature(self.location)}.bak"
            storage.write_bytes(theirs, storage.read_bytes(self.location))
        storage.write_record(self.location, self.document())
        self._saved = storage.signature(self.location)

    def _marks_of(self, shapes: Sequence[Annotation]) -> tuple[Mark, ...]:
        """Return one mark for the shapes of each feature."""
        may_span_frames = self._is_optional and not self._are_regions
        objects = collections.defaultdict(list)
        for shape in shapes:
            z = int(((shape.z or 0) + 0.5) // self._grid.scale[0])
            plane = (0, 0) if self._are_regions else (shape.time or 0, z)
            on_all_frames = may_span_frames and shape.time is None
            part = shapely.transform(shape.geometry, self._placement.to_grid)
            part = shapely.make_valid(part, method="structure")
            objects[shape.key.name, plane, shape.feature, on_all_frames].append(part)
        return tuple(
            Mark(name, shapely.union_all(parts), plane, feature, on_all_frames)
            for (name, plane, feature, on_all_frames), parts in objects.items()
        )

    def _feature(self, mark: Mark) -> Record:
        properties: Record = {"objectType": "annotation"} if self._is_qupath else {}
        if mark.feature is not None:
            properties = dict(self._loaded[mark.feature].get("properties") or {})
        if self._are_regions:
            properties["name"] = mark.name
        else:
            properties["classification"] = {
                "name": mark.name,
                "color": self.contents.colours[mark.name],
            }
            properties |= {self.class_field: mark.name} if self.class_field else {}
        placed = shapely.transform(mark.geometry, self._placement.to_document)
        geometry = json.loads(shapely.to_geojson(placed))
        time, z = mark.plane
        names_frame = (time or self._is_movie) and not (mark.on_all_frames or self._are_regions)
        if z or names_frame:
            geometry["plane"] = {"c": -1, "z": int((z + 0.5) * self._grid.scale[0])}
            if not mark.on_all_frames:
                geometry["plane"]["t"] = time
        return {"type": "Feature", "geometry": geometry, "properties": properties}


def _one_mark_each(contents: Contents) -> Contents:
    """Join the marks of each name, since a region is one object."""
    marks = []
    for name in contents.colours:
        own = [mark for mark in contents.marks if mark.name == name]
        if len(own) > 1:
            own = [replace(own[0], geometry=shapely.union_all([mark.geometry for mark in own]))]
        marks += own
    return replace(contents, marks=tuple(marks))


def _colours_of(header: Record, shapes: Sequence[Annotation]) -> dict[str, Colour]:
    """Return the classes that a file lists, and then any others that its shapes have."""
    match header.get(OWN_TAG):
        case {"classes": list(listed)}:
            point = {"type": "Point", "coordinates": [0, 0]}
            features = [{"geometry": point, "properties": {"class": entry}} for entry in listed]
            shapes = [*read_annotations(features).shapes, *shapes]
    contents = Contents()
    for shape in shapes:
        contents = contents.with_name(shape.key.name, shape.key.colour)
    return contents.colours


def _load(location: str, are_regions: bool) -> tuple[Record, list[Record]]:
    """Return a collection's other members, and its features."""
    refusal = InputError(f"{location}: the viewer keeps its strokes in plain GeoJSON")
    header = {"type": "FeatureCollection"}
    if not location.lower().endswith((".geojson", ".json")):
        raise refusal
    if not storage.exists(location):
        storage.require_writable(location)
        return header, []
    read_annotations(location, None, are_regions)  # For its refusals.
    match json.loads(storage.read_bytes(location)):
        case {"features": features, **others}:
            return {str(key): value for key, value in others.items()}, features
        case {"shapes": _} | {"images": _} | {"interval": _}:
            raise refusal
        case lone:
            return header, lone if isinstance(lone, list) else [lone]
