"""The strokes being drawn: a GeoJSON file that is saved at every change, with undo."""

import dataclasses
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely

from tiledseg.classes import Colour, default_colour
from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.image import Image
from tiledseg.io.scribbles.annotations import Annotation, area_within, class_name, path_through
from tiledseg.io.scribbles.documents import read_annotations
from tiledseg.io.scribbles.placement import Placement

Shape = tuple[str, np.ndarray]
"""napari's shape type, and vertices ``(n, [z,] y, x)`` in which whole numbers are pixel centres."""


@dataclass(frozen=True, eq=False)
class Mark:
    """One shape on the screen.

    `feature` is the loaded object that it is a part of, if any. `holes`, in the grid's ``(x, y)``,
    are not shown, since napari's polygons have none.
    """

    name: str
    shape: Shape
    geometry: dict[str, Any]
    feature: int | None = None
    holes: tuple[np.ndarray, ...] = ()


class Sketch:
    """Strokes on one image. Objects in the file that are not edited are saved as they were read.

    Attributes
    ----------
    marks : tuple of Mark
    colours : dict
        Of each class, by name.
    """

    def __init__(self, location: str, image: Image) -> None:
        self.location, self._grid, self._time = location, image.grid, image.time
        self.colours: dict[str, Colour] = {}
        self._history: list[tuple[Mark, ...]] = []
        self._header, self._loaded = _load(location)
        self._saved = storage.exists(location) and storage.signature(location)
        found = read_annotations(self._header | {"features": self._loaded})
        self._placement = Placement.of(found, self._grid)
        # Beside GIS features, QuPath's tag would make the whole file count in pixels.
        self._is_qupath = found.in_pixels or not self._grid.georeference
        strokes = [shape for shape in found.shapes if shape.time == self._time]
        self._numbered = {stroke.key.name for stroke in strokes if stroke.key.value}
        for stroke in strokes:
            self.add_class(stroke.key.name, stroke.key.colour)
        self.marks = self._original = tuple(map(self._loaded_mark, strokes))
        self._original_colours = dict(self.colours)

    def add_class(self, name: str, colour: Colour | None = None) -> str:
        """Add a class unless it is there, and return its name as it will be saved."""
        try:
            name = class_name(name)
        except ValueError as error:
            raise InputError(f"this class cannot be added: {error}") from error
        if not name:
            raise InputError("a class needs a name")
        self.colours.setdefault(name, colour or default_colour(len(self.colours) + 1))
        return name

    def recolour(self, name: str, colour: Colour) -> None:
        """Change a class's colour."""
        self.colours[name] = colour
        self.save()

    def rename(self, old: str, new: str) -> str:
        """Rename a class, which joins it to one that has that name."""
        if (new := self.add_class(new, self.colours[old])) != old:
            self._change(
                [dataclasses.replace(m, name=new) if m.name == old else m for m in self.marks]
            )
            del self.colours[old]
        return new

    def remove_class(self, name: str) -> None:
        """Delete a class and its strokes."""
        self._change([mark for mark in self.marks if mark.name != name])
        del self.colours[name]

    def update(self, shapes: Sequence[Shape], current: str) -> bool:
        """Take the shapes now on the screen, and return whether they differ from the marks.

        A new shape gets the `current` class, and an edited one keeps its own.
        """
        known: dict[bytes, list[Mark]] = {}
        for mark in reversed(self.marks):
            known.setdefault(_key(mark.shape), []).append(mark)
        marks = []
        for number, shape in enumerate(shapes):
            if same := known.get(_key(shape)):
                marks.append(same.pop())
            elif len(shapes) == len(self.marks):
                marks.append(self._edited_mark(self.marks[number], shape))
            else:
                marks.append(self._drawn_mark(current, shape))
        return self._change(marks)

    def undo(self) -> None:
        """Take back the last change to the strokes."""
        if self._history:
            self.marks = self._history.pop()
            for mark in self.marks:
                self.add_class(mark.name, self._original_colours.get(mark.name))
            self.save()

    def document(self) -> dict[str, Any]:
        """Return the GeoJSON."""
        present = {
            m for m in self.marks if self.colours[m.name] == self._original_colours.get(m.name)
        }
        edited = {mark.feature for mark in self._original if mark not in present}
        features = [feature for n, feature in enumerate(self._loaded) if n not in edited]
        features += [
            self._feature(m) for m in self.marks if m.feature is None or m.feature in edited
        ]
        return self._header | {"features": features}

    def save(self) -> None:
        """Write the file, whole or not at all. If another program has changed it, keep a copy."""
        if storage.exists(self.location) and storage.signature(self.location) != self._saved:
            theirs = f"{self.location}.{storage.signature(self.location)}.bak"
            storage.write_bytes(theirs, storage.read_bytes(self.location))
        storage.write_record(self.location, self.document())
        self._saved = storage.signature(self.location)

    def _change(self, marks: Sequence[Mark]) -> bool:
        if tuple(marks) == self.marks:
            return False
        self._history.append(self.marks)
        self.marks = tuple(marks)
        self.save()
        return True

    def _feature(self, mark: Mark) -> dict[str, Any]:
        properties = {"objectType": "annotation"} if self._is_qupath else {}
        if mark.feature is not None:
            properties = self._loaded[mark.feature]["properties"]
        # A GIS file's whole numbers must stay numbers, to keep their values in the output.
        name = int(mark.name) if mark.name in self._numbered else mark.name
        named = {"classification": {"name": name, "color": self.colours[mark.name]}}
        return {"type": "Feature", "geometry": mark.geometry, "properties": properties | named}

    def _loaded_mark(self, stroke: Annotation) -> Mark:
        is_area = stroke.geometry.geom_type == "Polygon"
        points = shapely.get_coordinates(stroke.geometry.exterior if is_area else stroke.geometry)
        vertices = self._placement.to_grid(points[:-1] if is_area else points)[:, ::-1] - 0.5
        if len(vertices) == 1:  # napari draws no path of one point.
            vertices = vertices + np.array([[0, -0.4], [0, 0.4]])
        if self._grid.ndim == 3:
            z = ((stroke.z or 0) + 0.5) // self._grid.scale[0]
            vertices = np.c_[np.full(len(vertices), z), vertices]
        shape = ("polygon" if is_area else "path", vertices)
        rings = stroke.geometry.interiors if is_area else ()
        holes = tuple(self._placement.to_grid(shapely.get_coordinates(ring)) for ring in rings)
        geometry = self._geometry(stroke.geometry, stroke.z or 0)
        return Mark(stroke.key.name, shape, geometry, stroke.feature, holes)

    def _edited_mark(self, before: Mark, shape: Shape) -> Mark:
        """Holes go along with a shape that was moved, and stay put in one that was reshaped."""
        holes = before.holes
        if np.shape(shape[1]) == before.shape[1].shape:
            moves = (shape[1] - before.shape[1])[:, :-3:-1]
            holes = tuple(hole + moves[0] * np.allclose(moves, moves[0], 0, 0.1) for hole in holes)
        return dataclasses.replace(
            self._drawn_mark(before.name, shape, holes), feature=before.feature
        )

    def _drawn_mark(self, name: str, shape: Shape, holes: tuple[np.ndarray, ...] = ()) -> Mark:
        kind, vertices = shape[0], np.array(shape[1], float)
        points = vertices[:, :-3:-1] + 0.5
        if kind == "ellipse":  # Given by the corners of its box.
            angles = np.linspace(0, 2 * np.pi, 48, endpoint=False)[:, None]
            across, down = (points[1] - points[0]) / 2, (points[3] - points[0]) / 2
            points = points.mean(axis=0) + np.cos(angles) * across + np.sin(angles) * down
        rings = [self._placement.to_document(ring) for ring in (points, *holes)]
        drawn = path_through(rings[0]) if kind in ("path", "line") else area_within(rings)
        if not drawn.is_valid:  # A lasso often crosses itself, and QuPath refuses that.
            drawn = shapely.make_valid(drawn, method="structure")
        z = int((round(vertices[0, 0]) + 0.5) * self._grid.scale[0]) if self._grid.ndim == 3 else 0
        return Mark(name, (kind, vertices), self._geometry(drawn, z), None, holes)

    def _geometry(self, geometry: shapely.Geometry, z: int) -> dict[str, Any]:
        plane = {"plane": {"c": -1, "z": z, "t": self._time}} if z or self._time else {}
        return json.loads(shapely.to_geojson(geometry)) | plane


def _key(shape: Shape) -> bytes:
    return shape[0].encode() + np.asarray(shape[1], np.float32).tobytes()


def _load(location: str) -> tuple[dict[str, Any], list[Any]]:
    """Return a collection's other members, and its features."""
    refusal = InputError(f"{location}: the viewer keeps its strokes in plain GeoJSON")
    header = {"type": "FeatureCollection"}
    if not location.lower().endswith((".geojson", ".json")):
        raise refusal
    if not storage.exists(location):
        storage.require_writable(location)
        return header, []
    read_annotations(location)  # For its refusals.
    match json.loads(storage.read_bytes(location)):
        case {"shapes": _}:
            raise refusal
        case {"features": features, **others}:
            return {str(key): value for key, value in others.items()}, features
        case lone:
            return header, lone if isinstance(lone, list) else [lone]
