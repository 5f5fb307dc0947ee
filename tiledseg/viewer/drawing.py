"""All that is drawn on an image, with one history of undo and redo."""

import itertools
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Literal

import numpy as np
import shapely

from tiledseg.classes import IGNORED, Colour
from tiledseg.cohort.names import beside_strokes
from tiledseg.io.image import Image
from tiledseg.viewer.sketch import Contents, Mark, Plane, Sketch, checked_name

Kind = Literal["strokes", "edits", "regions", "outlines"]
State = dict[Kind, Contents]


_GREY = (128, 128, 128)
_OUTLINED = "Outlined object"
_YELLOW = (255, 230, 0)


class Drawing:
    """The strokes, and in files beside theirs the edits, regions and outlines."""

    def __init__(self, location: str, image: Image) -> None:
        self.sketches: dict[Kind, Sketch] = {
            "strokes": Sketch(location, image),
            "edits": Sketch(beside_strokes(location, "edits"), image, is_optional=True),
            "regions": Sketch(
                beside_strokes(location, "regions"), image, is_optional=True, are_regions=True
            ),
            "outlines": Sketch(beside_strokes(location, "outlines"), image, is_optional=True),
        }
        self._past: list[State] = []
        self._future: list[State] = []

    @property
    def state(self) -> State:
        """The contents of each file."""
        return {kind: sketch.contents for kind, sketch in self.sketches.items()}

    @property
    def can_undo(self) -> bool:
        """Whether there is a change to take back."""
        return bool(self._past)

    @property
    def can_redo(self) -> bool:
        """Whether a change has been taken back."""
        return bool(self._future)

    def colours(self, kind: Kind) -> dict[str, Colour]:
        """Return the names that can be drawn with, and their colours."""
        own = self.state[kind].colours
        if kind == "outlines":
            return own or {_OUTLINED: _YELLOW}
        if kind != "edits":
            return own
        classes = self.state["strokes"].colours
        others = {IGNORED: _GREY} | own
        return classes | {name: colour for name, colour in others.items() if name not in classes}

    def planes(self) -> list[Plane]:
        """Return the planes that have strokes or edits."""
        return sorted(
            {mark.plane for mark in self.state["strokes"].marks + self.state["edits"].marks}
        )

    def what_counts(self) -> list[list[tuple[Mark, Colour]]]:
        """Return the marks and their colours. An empty class changes no label."""
        return [
            [(mark, contents.colours[mark.name]) for mark in contents.marks]
            for contents in self.state.values()
        ]

    def offer(self, colours: Mapping[str, Colour]) -> None:
        """List some classes first, in their order. They are saved with the next change."""
        strokes = self.sketches["strokes"]
        for name, colour in colours.items():
            strokes.contents = strokes.contents.with_name(name, colour)
        known = strokes.contents.colours
        in_order = {name: known[name] for name in (*colours, *known)}
        strokes.contents = replace(strokes.contents, colours=in_order)

    def new_name(self, kind: Kind) -> str:
        """Return a numbered name for a class or a region that is not taken."""
        word = "Region" if kind == "regions" else "Class"
        taken = self.colours(kind)
        first = len(taken) if kind == "edits" else len(taken) + 1  # Edits always list `IGNORED`.
        numbered = (f"{word} {number}" for number in itertools.count(first))
        return next(name for name in numbered if name not in taken)

    def add(self, kind: Kind) -> str:
        """Add an empty class or region, and return its name."""
        name = self.new_name(kind)
        self._change(_sharing_names(kind)[:1], lambda contents: contents.with_name(name))
        return name

    def rename(self, kind: Kind, old: str, new: str, is_final: bool = False) -> str:
        """Rename a class or a region, and return its name as it is saved.

        If it `is_final`, undo keeps the new name.
        """
        new = checked_name(new)

        def renamed(state: State) -> State:
            return state | {one: state[one].renamed(old, new) for one in _sharing_names(kind)}

        if is_final:
            self._past = list(map(renamed, self._past))
            self._future = list(map(renamed, self._future))
            self._restore(renamed(self.state))
        else:
            self._change(_sharing_names(kind), lambda contents: contents.renamed(old, new))
        return new

    def recolour(self, kind: Kind, name: str, colour: Colour) -> None:
        """Change a class's or a region's colour."""
        self._change(_sharing_names(kind), lambda contents: contents.recoloured(name, colour))

    def remove(self, kind: Kind, name: str) -> None:
        """Delete a class or a region, with all that is drawn in it."""
        self._change(_sharing_names(kind), lambda contents: contents.without(name))

    def paint(self, kind: Kind, name: str, area: shapely.Geometry, plane: Plane) -> None:
        """Draw an area. It covers other classes, but regions may overlap."""
        colours = self.colours(kind)
        covered: Collection[str] = colours.keys() - {name}
        if kind == "regions":
            plane = (0, 0)
            covered = ()
        elif kind == "outlines":  # Each is an object of its own.
            covered = colours.keys()

        def painted(contents: Contents) -> Contents:
            contents = contents.with_name(name, colours.get(name)).erased(covered, area, plane)
            return contents.painted(name, area, plane)

        self._change([kind], painted)

    def paint_with(
        self, kind: Kind, name: str | None, area: shapely.Geometry, plane: Plane, is_outline: bool
    ) -> str:
        """Paint with the class or region in hand, or else a new one, and return its name.

        Each outline makes a region of its own. The brush adds to the one in hand.
        """
        is_taken = any(mark.name == name for mark in self.state["regions"].marks)
        if not name or (kind == "regions" and is_outline and is_taken):
            name = self.new_name(kind)
        self.paint(kind, checked_name(name), area, plane)
        return name

    def erase(
        self, kind: Kind, names: Collection[str], area: shapely.Geometry, plane: Plane
    ) -> None:
        """Cut an area out of some classes or regions."""
        plane = (0, 0) if kind == "regions" else plane
        self._change([kind], lambda contents: contents.erased(names, area, plane))

    def undo(self) -> None:
        """Take back the last change."""
        if self._past:
            self._future.append(self.state)
            self._restore(self._past.pop())

    def redo(self) -> None:
        """Make the change that was last taken back."""
        if self._future:
            self._past.append(self.state)
            self._restore(self._future.pop())

    def _change(self, kinds: list[Kind], change: Callable[[Contents], Contents]) -> None:
        before = self.state
        if (after := before | {kind: change(before[kind]) for kind in kinds}) != before:
            self._past.append(before)
            self._future.clear()
            self._restore(after)

    def _restore(self, state: State) -> None:
        for kind, contents in state.items():
            if contents != self.sketches[kind].contents:
                self.sketches[kind].change(contents)


def brush_area(points: np.ndarray, size: float) -> shapely.Geometry:
    """Return what a round brush covers along ``(n, 2)`` points in the grid's ``(x, y)``."""
    # From pixel centres, a brush of size n is n pixels wide, and one of 1 marks an unbroken line.
    centres = np.floor(points + 0.5) if size % 2 == 0 else np.floor(points) + 0.5
    path = shapely.LineString(np.r_[centres, centres[-1:]]).simplify(size / 10)
    return path.buffer(size / 2 + 0.01, quad_segs=4)


def lasso_area(points: np.ndarray) -> shapely.Geometry:
    """Return what an outline encloses, though it may cross itself."""
    outline = shapely.Polygon(np.r_[points, points[-1:], points[-1:], points[:1]])
    return shapely.make_valid(outline, method="structure", keep_collapsed=False)


def rectangle_area(points: np.ndarray) -> shapely.Geometry:
    """Return the whole pixels between the first point and the last."""
    return shapely.envelope(shapely.multipoints(np.rint(points[[0, -1]])))


def circle_area(points: np.ndarray) -> shapely.Geometry:
    """Return the disc around the first point that reaches the last."""
    return shapely.Point(points[0]).buffer(np.linalg.norm(points[-1] - points[0]), quad_segs=32)


def _sharing_names(kind: Kind) -> list[Kind]:
    return [kind] if kind in ("regions", "outlines") else ["strokes", "edits"]
