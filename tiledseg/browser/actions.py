"""What the page can do to an open image."""

from collections.abc import Callable
from typing import get_args

import numpy as np
import shapely

from tiledseg.browser import settings
from tiledseg.browser.access import Access
from tiledseg.browser.document import Document
from tiledseg.browser.requests import Request
from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.json_types import Record
from tiledseg.options.groups import CellOptions
from tiledseg.quantities import QUANTITIES
from tiledseg.viewer.drawing import Kind, brush_area, circle_area, lasso_area, rectangle_area
from tiledseg.viewer.sketch import Plane, checked_name

SUFFIXES = (".ome.zarr", ".tif", ".geojson", ".gpkg", ".csv", ".xlsx", ".jpg", ".html")

_WIDEST_BRUSH = 100_000
_OUTLINES = {"lasso": lasso_area, "rectangle": rectangle_area, "circle": circle_area}
_MOST_DISPLAY_CHARACTERS = 200_000


def plane_of(document: Document, request: Request) -> Plane:
    """Return the time point and the plane that a request names."""
    image = document.session.image
    time = request.choice("time", image.times or [image.time])
    return time, request.whole("z", image.grid.shape[0])


def _draw(document: Document, request: Request) -> Record:
    """Paint or erase. The page says how large it took the image to be, in case that has changed."""
    drawing = document.session.drawing
    _, height, width = document.session.image.grid.shape
    kind: Kind = request.choice("kind", get_args(Kind))
    tool = request.choice("tool", ["brush", "eraser", *_OUTLINES])
    scale = np.array([width, height]) / np.maximum(request.points("extent")[0], 1)
    points = request.points("points") * scale
    if tool in _OUTLINES:
        area = _OUTLINES[tool](points)
    else:
        size = request.whole("size", _WIDEST_BRUSH + 1, start=1)
        area = brush_area(points, max(round(size * scale[0]), 1))
    area = area.intersection(shapely.box(0, 0, width, height))
    if not area.area:
        return {}
    plane = plane_of(document, request)
    name = request.text("name", "")
    if tool == "eraser":
        visible = drawing.colours(kind).keys() - request.texts("hidden")
        drawing.erase(kind, {name} if kind == "regions" else visible, area, plane)
        return {}
    return {"name": drawing.paint_with(kind, name, area, plane, is_outline=tool in _OUTLINES)}


def _named(document: Document, request: Request) -> tuple[Kind, str]:
    kind: Kind = request.choice("kind", get_args(Kind))
    return kind, request.choice("name", document.session.drawing.colours(kind))


def _add(document: Document, request: Request) -> Record:
    return {"name": document.session.drawing.add(request.choice("kind", get_args(Kind)))}


def _rename(document: Document, request: Request) -> Record:
    kind, name = _named(document, request)
    new = checked_name(request.text("to"))
    drawing = document.session.drawing
    if document.folder is None or kind in ("regions", "outlines"):
        return {"name": drawing.rename(kind, name, new)}
    # In a study this changes other images too, where undo would not reach.
    if new != name and new in drawing.colours("strokes"):
        raise InputError(f"this study has a class {new} already; choose another name")
    return {"name": drawing.rename(kind, name, new, is_final=True)}


def _recolour(document: Document, request: Request) -> None:
    document.session.drawing.recolour(*_named(document, request), request.colour("colour"))


def _remove(document: Document, request: Request) -> None:
    document.session.drawing.remove(*_named(document, request))


def _show(document: Document, request: Request) -> None:
    quantity = request.choice("quantity", QUANTITIES)
    document.session.screen.show(
        quantity, request.text("name") if quantity == "probabilities" else None
    )


def _resume(document: Document, request: Request) -> None:
    document.session.start()
    document.reports.clear("solve")


def _counting(request: Request) -> Record:
    wanted: Record = {"split": request.switch("split")}
    for name, option in CellOptions.declared().items():
        if text := request.text(name, "").strip():
            wanted[name] = option.read(name, text)
    return wanted


def _count(document: Document, request: Request) -> None:
    document.count(None)  # Wrong fields must not leave the last count on show.
    if request.switch("count"):
        document.count(_counting(request))


def _remember(document: Document, request: Request) -> None:
    display = request.part("display").values
    if len(str(display)) > _MOST_DISPLAY_CHARACTERS:
        raise InputError(
            f"the display's settings have over {_MOST_DISPLAY_CHARACTERS:,} characters"
        )
    settings.save_settings(document.strokes, {"display": display})
    document.display = display


Action = Callable[[Document, Request], Record | None]

ON_DRAWING: dict[str, Action] = {
    "draw": _draw,
    "add": _add,
    "rename": _rename,
    "recolour": _recolour,
    "remove": _remove,
    "undo": lambda document, _: document.session.drawing.undo(),
    "redo": lambda document, _: document.session.drawing.redo(),
}
ON_SESSION: dict[str, Action] = {
    "show": _show,
    "place": lambda document, _: document.session.screen.next_place(),
    "cancel": lambda document, _: document.session.cancel(),
    "resume": _resume,
    "count": _count,
    "remember": _remember,
}


def change_drawing(document: Document, action: Action, request: Request) -> Record:
    """Do one of `ON_DRAWING`, and solve again if it can change a label."""
    drawing = document.session.drawing
    before = drawing.what_counts()
    names = set(drawing.colours("strokes"))
    try:
        outcome = action(document, request) or {}
        _follow_renaming(document, names, outcome.get("name") if action is _rename else None)
    finally:
        if drawing.what_counts() != before:
            document.solve()
        changed = document.mark_change()
    return outcome | changed


def _follow_renaming(document: Document, before: set[str], new: str | None) -> None:
    """Give check points the new name of their class, also where undo or redo has changed it."""
    after = set(document.session.drawing.colours("strokes"))
    gone, come = before - after, {new} if new else after - before
    if len(gone) == len(come) == 1:
        folder = document.folder
        of_study = folder.checking if folder else None
        for checking in filter(None, [document.session.checking, of_study]):
            checking.rename(min(gone), min(come))


def outputs_of(document: Document, request: Request, access: Access) -> Record:
    """Return the keywords of an export, from the page's fields."""
    stem = request.text("stem").strip()
    if not stem:
        raise InputError("give the files a name")
    suffixes = [suffix for suffix in SUFFIXES if suffix in request.texts("suffixes")]
    if not suffixes:
        raise InputError("tick at least one format")
    outputs: Record = {"output": [access.checked(stem + suffix) for suffix in suffixes]}
    if request.switch("count"):
        endings: tuple[str, ...] = ("-objects.csv", "-objects.ome.zarr")
        if ".geojson" in suffixes and document.session.image.grid.ndim == 2:
            endings += ("-objects.geojson",)
        outputs["instances"] = [access.checked(stem + ending) for ending in endings]
        outputs |= document.object_keywords(_counting(request), document.session.classes)
    return outputs


def export(document: Document, request: Request, access: Access) -> Record:
    """Start an export and return its command, or else return the files that are in the way."""
    if document.study:
        raise InputError("a cohort's results are written by training again")
    outputs = outputs_of(document, request, access)
    paths = [*outputs["output"], *outputs.get("instances", ())]
    existing = [storage.split(path)[1] for path in paths if storage.exists(path)]
    command = document.session.command(outputs)
    if request.switch("isDryRun"):
        return {"command": command}
    if existing and not request.switch("overwrite"):
        return {"command": command, "existing": existing}
    document.exported = None
    document.session.export(outputs | {"overwrite": bool(existing)})
    document.reports.clear("export")
    return {"command": command, **document.mark_change()}
