"""The objects that a report draws: all of those in one part of the last frame."""

from typing import NamedTuple

import numpy as np

from tiledseg.box import Box
from tiledseg.io.outputs import readable
from tiledseg.io.outputs.base import Export
from tiledseg.io.outputs.pictures import square_around

_SIDE = 640
_MOST_OBJECTS = 3000
_MOST_FIGURES = 40
_GRADE_COLOURS = ("#56b4e9", "#f0e442", "#e69f00", "#d50000", "#999999")  # The last: ungraded.
_UNSHOWN = ("id", "name", "value", "x_min", "x_max", "y_min", "y_max")


class Drawn(NamedTuple):
    """An object: its outline as an SVG path, its colour, and its figures line by line."""

    path: str
    colour: str
    lines: list[str]


def drawn_objects(export: Export) -> tuple[Box, list[Drawn], str] | None:
    """Return a box amid the objects, those that lie in it, and a caption."""
    if export.detections is None:
        return None
    by_name = {entry.name: entry.hex_colour for entry in export.classes}
    box = None
    drawn: list[Drawn] = []
    is_graded = False
    for batch in export.detections():
        table = batch.table
        if batch.time != export.last_time:
            continue
        box = box or _amid(table["y"], table["x"], export.grid.shape)
        (_, top, left), (_, bottom, right) = box.start, box.stop
        y, x = table["y"], table["x"]
        is_in = (y >= top) & (y < bottom) & (x >= left) & (x < right)
        is_graded = "grade" in table
        for row in np.flatnonzero(is_in)[: _MOST_OBJECTS - len(drawn)].tolist():
            cells = {title: column.item(row) for title, column in table.items()}
            colour = _GRADE_COLOURS[cells["grade"]] if is_graded else by_name[cells["name"]]
            rings = [(ring - (left, top)).ravel().tolist() for ring in batch.polygons.rings_of(row)]
            path = "".join(f"M{' '.join(map(str, ring))}Z" for ring in rings)
            drawn.append(Drawn(path, colour, [f"{cells['name']} {cells['id']}", *_figures(cells)]))
    if box is None:
        return None
    colours = "grade: blue is negative, and yellow to red positive" if is_graded else "class"
    caption = (
        f"{len(drawn):,} of the objects, from x {box.start[2]:,}, y {box.start[1]:,}, coloured by "
        f"{colours}. Rest the pointer on one for its figures."
    )
    return box, drawn, caption


def _amid(y: np.ndarray, x: np.ndarray, shape: tuple[int, ...]) -> Box:
    """Return a box around the object that is nearest to the middle of all."""
    nearest = np.hypot(y - np.median(y), x - np.median(x)).argmin()
    return square_around((0, int(y[nearest]), int(x[nearest])), _SIDE, shape)


def _figures(cells: dict[str, object]) -> list[str]:
    shown = {title: cell for title, cell in cells.items() if title not in _UNSHOWN}
    return [
        f"{title}: {readable.cell_text(cell)}"
        for title, cell in list(shown.items())[:_MOST_FIGURES]
    ]
