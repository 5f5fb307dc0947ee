"""What the page is told of check points, and what it can do with them."""

from tiledseg.browser.document import Document
from tiledseg.browser.requests import Request
from tiledseg.drawn.checks import image_hash
from tiledseg.io.check_points import CANNOT_TELL
from tiledseg.io.names import file_and_series
from tiledseg.json_types import Record
from tiledseg.viewer.checking import SOMETHING_ELSE
from tiledseg.viewer.sketch import checked_name


def points(document: Document) -> Record:
    """Return the points in their order. Under review they are those of all of a study's images."""
    checking = document.checking
    checking.version()
    session = document.session
    images = {point.image: session.name for point in checking.points}
    if document.study:
        images = {}
        for path, _ in document.study.images:
            file, series = file_and_series(path)
            images[image_hash(file, series or document.study.options.get("series"))] = path
    listed = [
        {
            "sample": point.sample,
            "number": point.number,
            "image": images[point.image],
            "time": point.time,
            "z": point.z,
            "y": point.y,
            "x": point.x,
            "answer": point.answer,
        }
        for point in checking.points
        if point.image in images
    ]
    return {"points": listed, "somethingElse": SOMETHING_ELSE, "cannotTell": CANNOT_TELL}


def _sample(document: Document, request: Request) -> None:
    if document.study and document.folder:
        document.folder.sample()
    else:
        document.session.sample()
        document.reports.clear("export")


def _answer(document: Document, request: Request) -> None:
    sample, number = (request.whole(name, 2**31) for name in ("sample", "number"))
    document.checking.answer(sample, number, checked_name(request.text("name")))


def _calibrate(document: Document, request: Request) -> None:
    if document.study and document.folder:
        document.folder.update()
    else:
        document.solve()


ACTIONS = {"sample": _sample, "answer": _answer, "calibrate": _calibrate}
