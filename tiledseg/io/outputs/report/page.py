"""The parts of a report, and its HTML. The template escapes every text."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from PIL import Image as Pillow
from tornado.template import Loader

from tiledseg.classes import LabelClass
from tiledseg.io.outputs.pictures import as_jpeg
from tiledseg.io.outputs.report.of_objects import Drawn
from tiledseg.io.outputs.report.plots import Plot

MOST_ROWS = 2000


class Outline(NamedTuple):
    """A region: its name, its border as an SVG path, and where the name goes."""

    name: str
    path: str
    x: float
    y: float


class ScaleBar(NamedTuple):
    """A length in the picture's pixels, and what it stands for."""

    length: float
    text: str


@dataclass(frozen=True)
class Figure:
    """Pictures of one size that stand side by side, as `data_url` gives them."""

    pictures: Sequence[str]
    width: int
    height: int
    caption: str
    scale_bar: ScaleBar
    outlines: Sequence[Outline] = ()
    rings: Sequence[tuple[float, float]] = ()
    objects: Sequence[Drawn] = ()


class Table(NamedTuple):
    """A title, and rows of text that share their keys."""

    title: str
    rows: Sequence[dict[str, str]]


class ImageRow(NamedTuple):
    """One image of a cohort: its thumbnail if it has room for one, and its cells."""

    picture: str | None
    cells: dict[str, str]


@dataclass(frozen=True)
class Report:
    """All that a report shows, from the top."""

    title: str
    facts: str
    classes: Sequence[LabelClass]
    findings: Sequence[str]
    tables: Sequence[Table]
    plots: Sequence[Plot]
    methods: str
    command: str
    versions: str
    overview: Figure | None = None
    objects: Figure | None = None
    close_ups: Sequence[Figure] = ()
    images: Sequence[ImageRow] = ()

    def html(self) -> bytes:
        """Return the file's content."""
        template = Loader(str(Path(__file__).parent)).load("report.html")
        return template.generate(report=self, most_rows=MOST_ROWS)


def data_url(picture: Pillow.Image | bytes) -> str:
    """Return a picture, or the content of a JPEG, as an address that holds it."""
    content = as_jpeg(picture) if isinstance(picture, Pillow.Image) else picture
    return f"data:image/jpeg;base64,{base64.b64encode(content).decode()}"
