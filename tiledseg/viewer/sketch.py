"""Shapes on one image, in a GeoJSON file that is saved at every change."""

import collections
import json
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import shapely

from tiledseg.classes import Colour, default_colour
from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.image import Image
from tiledseg.io.scribbles.annotations import class_key
from tiledseg.io.scribbles.documents import read_annotations
from tiledseg.io.scribbles.geojson import OWN_TAG
from tiledseg.io.scribbles.placement import Placement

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
    contents = Contents()
    for key in [*_listed_classes(header), *(shape.key for shape in shapes)]:
        contents = contents.with_name(key.name, key.colour)
    return Listing(contents.colours, frozenset(shape.key.name for shape in shapes))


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
        self._is_optional = is_optional
        self.location, self._grid, self._are_regions = location, image.grid, are_regions
        self.class_field: str | None = None
        self._header, self._loaded = _load(location, are_regions)
        self._saved = storage.exists(location) and storage.signature(location)
        found = read_annotations(self._header | {"features": self._loaded}, None, are_regions)
        self._placement = Placement.of(found, self._grid)
        # Beside GIS features, QuPath's tag would make the whole file count in pixels.
        self._is_qupath = found.in_pixels or not self._grid.georeference
        self._is_movie = image.frame_count > 1
        are_edits = is_optional and not are_regions
        contents, objects = Contents(), collections.defaultdict(list)
        for key in [*_listed_classes(self._header), *(shape.key for shape in found.shapes)]:
            contents = contents.with_name(key.name, key.colour)
        for shape in found.shapes:
            plane = shape.time or 0, int(((shape.z or 0) + 0.5) // self._grid.scale[0])
            part = shapely.transform(shape.geometry, self._placement.to_grid)
            part = shapely.make_valid(part, method="structure")
            place = (
                (0, 0) if are_regions else plane,
                shape.feature,
                are_edits and shape.time is None,
            )
            objects[shape.key.name, place].append(part)
        marks = (Mark(name, shapely.union_all(parts), *at) for (name, at), parts in objects.items())
        self.contents = self._original = replace(contents, marks=tuple(marks))

    def document(self) -> dict[str, Any]:
        """Return the GeoJSON. A member of its own lists the classes, so that empty ones last."""
        colours, marks = self.contents.colours, self.contents.marks
        unchanged = {m for m in marks if colours[m.name] == self._original.colours.get(m.name)}
        changed = {mark.feature for mark in self._original.marks if mark not in unchanged}
        features = [feature for n, feature in enumerate(self._loaded) if n not in changed]
        features += [self._feature(m) for m in marks if m.feature is None or m.feature in changed]
        listed = [{"name": name, "color": colour} for name, colour in colours.items()]
        return self._header | {"features": features, OWN_TAG: {"classes": listed}}

    def change(self, contents: Contents) -> None:
        """Take new contents, and write the file. If another program has changed it, keep a copy."""
        self.contents = _one_mark_each(contents) if self._are_regions else contents
        if (
            not (self._saved or contents.marks or storage.exists(self.location))
            and self._is_optional
        ):
            return
        if storage.exists(self.location) and storage.signature(self.location) != self._saved:
            theirs = f"{self.location}.{storage.signature(self.location)}.bak"
            storage.write_bytes(theirs, storage.read_bytes(self.location))
        storage.write_record(self.location, self.document())
        self._saved = storage.signature(self.location)

    def _feature(self, mark: Mark) -> dict[str, Any]:
        properties: dict[str, Any] = {"objectType": "annotation"} if self._is_qupath else {}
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
        geometry, (time, z) = json.loads(shapely.to_geojson(placed)), mark.plane
        names_frame = (time or self._is_movie) and not (mark.on_all_frames or self._are_regions)
        if z or names_frame:
            geometry["plane"] = {"c": -1, "z": int((z + 0.5) * self._grid.scale[0])}
            if not mark.on_all_frames:
                geometry["plane"]["t"] = time
        return {"type": "Feature", "geometry": geometry, "properties": properties}


def _one_mark_each(contents: Contents) -> Contents:
    """Join the marks of each name, since a region is one object."""
    groups = ([mark for mark in contents.marks if mark.name == name] for name in contents.colours)
    marks = (
        replace(own[0], geometry=shapely.union_all([m.geometry for m in own]))
        if own[1:]
        else own[0]
        for own in groups
        if own
    )
    return replace(contents, marks=tuple(marks))


def _listed_classes(header: dict[str, Any]) -> list[Any]:
    match header.get(OWN_TAG):
        case {"classes": list(listed)}:
            point = {"type": "Point", "coordinates": [0, 0]}
            features = [{"geometry": point, "properties": {"class": entry}} for entry in listed]
            return [shape.key for shape in read_annotations(features).shapes]
    return []


def _load(location: str, are_regions: bool) -> tuple[dict[str, Any], list[Any]]:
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
