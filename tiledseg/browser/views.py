"""The pictures and the marks that the page asks for."""

import numpy as np

from tiledseg.box import Box
from tiledseg.browser import pictures
from tiledseg.browser.actions import plane_of
from tiledseg.browser.document import Document
from tiledseg.browser.requests import Request
from tiledseg.errors import InputError
from tiledseg.json_types import Record
from tiledseg.viewer.events import Shown
from tiledseg.viewer.refining import Viewport

MOST_LABELS = 2**25
"""Pixels in one view. An 8K screen has as many."""


def marks(document: Document, request: Request) -> Record:
    """Return what is drawn on a plane."""
    return document.marks(plane_of(document, request))


def tile(document: Document, request: Request) -> bytes:
    """Return a tile of the image."""
    picture = document.session.picture
    time, z = plane_of(document, request)
    level = request.whole("level", picture.ready)
    _, height, width = picture.levels[level].shape
    top = pictures.TILE * request.whole("row", (height - 1) // pictures.TILE + 1)
    left = pictures.TILE * request.whole("column", (width - 1) // pictures.TILE + 1)
    box = Box.of_shape((1, pictures.TILE, pictures.TILE)).shifted((z, top, left))
    count = len(picture.image.channels)
    channels = [pictures.Channel.of(part, count) for part in request.parts("channels")[:count]]
    pixels = picture.read(level, time, picture.levels[level].clip(box))[:, 0]
    return pictures.tile_picture(pixels, channels, request.switch("isLossless"))


def viewport(document: Document, request: Request) -> Viewport:
    """Return what is on the screen. The page gives it in pixels of its level."""
    session = document.session
    time, z = plane_of(document, request)
    level = request.whole("level", len(session.picture.levels))
    _, height, width = session.picture.levels[level].shape
    top = request.whole("top", height)
    left = request.whole("left", width)
    bottom = request.whole("bottom", height + 1, start=top + 1)
    right = request.whole("right", width + 1, start=left + 1)
    box = Box((z, top, left), (z + 1, bottom, right))
    if box.size > MOST_LABELS:
        raise InputError(f"a view may have {MOST_LABELS:,} pixels; make the window smaller")
    frame = session.image.times.index(time) if session.image.times else 0
    whole = session.picture.levels[0]
    return Viewport(frame, whole.clip(box.scaled((1, 2**level, 2**level))), level)


def labels(shown: Shown, view: Viewport, request: Request) -> bytes | None:
    """Return the result in a view, as far as it is known."""
    if shown.pyramid is None:
        return None
    box = view.box.coarsened((1, 2**view.level, 2**view.level))
    (values,) = shown.pyramid.read(view.level, view.frame, box)
    if shown.quantity != "labels":
        return pictures.heat_picture(values, shown.quantity)
    hidden = request.texts("hidden")
    return pictures.label_picture(values, shown.classes, hidden, request.switch("isOutlined"))


def objects(document: Document, request: Request) -> Record:
    """Return the table and the outlines of the objects on the screen, unless they are too many."""
    view = viewport(document, request)
    found = document.counted.in_view(view.frame, view.box)
    if found is None:
        return {}
    table, rows, polygons = found
    outlines = [
        {"row": row, "rings": [ring.ravel().tolist() for ring in rings]}
        for row, rings in zip(rows.tolist(), polygons.rings(), strict=True)
    ]
    # JSON has no NaN.
    cells = {
        title: np.where(one == one, one, np.array(None)).tolist() for title, one in table.items()
    }
    return {"table": cells, "outlines": outlines}
