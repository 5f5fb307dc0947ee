"""An open image: its session, and all that the page is told about it."""

import functools
import itertools
import uuid
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely

from tiledseg.browser import settings
from tiledseg.browser.folder import Folder
from tiledseg.browser.pictures import default_channels
from tiledseg.browser.reports import Reports
from tiledseg.classes import LabelClass, as_hex
from tiledseg.cohort.study import Study
from tiledseg.drawn.outlines import FEWEST
from tiledseg.io import storage
from tiledseg.io.outputs.areas import area_rows
from tiledseg.io.outputs.readable import area_table, with_interval, without_plain_percent
from tiledseg.json_types import Record
from tiledseg.viewer.checking import FEWEST_ANSWERS, Checking
from tiledseg.viewer.counting import Counted
from tiledseg.viewer.drawing import Kind
from tiledseg.viewer.events import Event, Exported, Figures, Judged, Place, Refined, Shown, Solved
from tiledseg.viewer.session import Session
from tiledseg.viewer.sketch import Mark, Plane
from tiledseg.viewer.work import LANES


class _Status(NamedTuple):
    """A stamp, and what was running when it was made."""

    stamp: str
    lanes: list[str]
    is_study_working: bool


class Document:
    """One image, which any number of tabs share.

    Attributes
    ----------
    name : str
        Random. The page drops all that it holds when this changes.
    session : Session
    folder : Folder or None
        That whose study it is a part of.
    study : Study or None
        The cohort, if the image is under review.
    drawing_version, labels_version : int
    """

    def __init__(self, session: Session, folder: Folder | None, study: Study | None) -> None:
        self.name = uuid.uuid4().hex[:12]
        self.session = session
        self.folder = folder
        self.study = study
        self.reports = Reports()
        self.shown = Shown("labels")
        self.counted = Counted()
        self.exported: Exported | None = None
        self.drawing_version = 0
        self.labels_version = 0
        self.is_closed = False
        self.display = settings.load_settings(self.strokes).values.get("display")
        self._channels = default_channels(session.picture)
        self._figures = Figures()
        self._is_preview = False
        self._place: Record | None = None
        self._judged = Judged()
        self._counting: Record | None = None
        self._counted_version = 0
        self._checks: tuple[object, Record] = None, {}

    @property
    def strokes(self) -> str:
        """Where the strokes are saved."""
        return self.session.drawing.sketches["strokes"].location

    @property
    def checking(self) -> Checking:
        """The image's own check points; under review, those of the whole study."""
        checking = self.folder.checking if self.folder and self.study else self.session.checking
        assert checking is not None
        return checking

    def close(self) -> None:
        """Stop its work, and tell the tabs that wait for it."""
        self.is_closed = True
        self.session.close()

    def solve(self) -> None:
        """Label the image as it is drawn and set now."""
        self._place = None
        self.session.solve()
        self.reports.clear("solve")
        if self._counting is not None:
            self.count(self._counting)

    def count(self, wanted: Record | None) -> None:
        """Count now and after each solve, with what `object_keywords` takes; or with None stop."""
        self._counting = wanted
        self.session.count(
            None if wanted is None else functools.partial(self.object_keywords, wanted)
        )

    def object_keywords(self, wanted: Record, classes: Sequence[LabelClass]) -> Record:
        """Return those of `Result.instances`. In `wanted`, ``split`` only says whether to."""
        if not wanted["split"]:
            return wanted | {"split": None}
        outlines = self.session.drawing.sketches["outlines"]
        taught = {"outlines": outlines.location} if len(outlines.contents.marks) >= FEWEST else {}
        split = [entry.name for entry in classes if entry.counts_in_percentages]
        return wanted | {"split": split} | taught

    def mark_change(self) -> Record:
        """Return by what a page can tell that a `state` is from after a change of its own."""
        self.drawing_version += 1
        return {"document": self.name, "version": self.drawing_version}

    def stamp(self) -> str:
        """Take in the session's events, and return a text that changes whenever `state` does."""
        return self._status().stamp

    def state(self) -> Record:
        """Return all that the page shows, but for the pictures and the marks."""
        version = self.drawing_version  # First, so that the state never claims more than it holds.
        status = self._status()
        session = self.session
        drawing = session.drawing
        return {
            "name": self.name,
            "stamp": status.stamp,
            "running": status.lanes,
            "isStopped": session.is_stopped,
            **self.reports.record,
            "image": self._image(),
            "options": settings.texts_of(session.options),
            "display": self.display,
            "strokesFile": self.strokes,
            "model": session.model_location,
            "isReview": self.study is not None,
            "isPreview": self._is_preview,
            "usesIndex": session.uses_index,
            "hasResult": session.has_result,
            "quantity": self.shown.quantity,
            "drawingVersion": version,
            "labelsVersion": self.labels_version,
            "canUndo": drawing.can_undo,
            "canRedo": drawing.can_redo,
            "planes": drawing.planes(),
            "names": {kind: self._names(kind) for kind in drawing.sketches},
            "place": self._place,
            "checks": self._of_checks() | {"isDrawing": status.is_study_working},
            "counted": {
                "version": self._counted_version,
                "classes": self.counted.by_class,
                "problem": self.counted.problem,
            },
            "exportStem": session.export_stem,
            "exported": self._export(),
        }

    def marks(self, plane: Plane) -> Record:
        """Return what is drawn on a plane, with each mark as rings, lines or single points."""
        version = self.drawing_version  # First, so that it never claims more than it holds.
        marks = [
            {"kind": kind, "name": mark.name, **_paths(mark)}
            for kind, contents in self.session.drawing.state.items()
            for mark in contents.marks
            if kind == "regions" or mark.is_on(plane)
        ]
        return {"version": version, "marks": marks}

    def _status(self) -> _Status:
        version = self.drawing_version
        # Before the events, so that all those of finished work are taken.
        lanes = [lane for lane in LANES if self.session.is_running(lane)]
        while not self.session.events.empty():
            self._take(self.session.events.get())
        checks = self.checking.version()
        is_study_working = bool(self.study and self.folder and self.folder.work.is_running())
        parts = [self.name, self.reports.version, version, checks, is_study_working]
        return _Status("-".join(map(str, [*parts, *(lanes or ["idle"])])), lanes, is_study_working)

    def _of_checks(self) -> Record:
        """Return what the answers say so far. It is computed again only when they change."""
        checking = self.checking
        # A class has the same key for checking as for drawing.
        places = {name: place for place, name in enumerate(self.session.drawing.colours("strokes"))}
        classes = sorted(self.session.classes, key=lambda one: places.get(one.name, len(places)))
        key = checking.version(), classes, id(self._judged)
        if key != self._checks[0]:
            self._checks = key, _checks_record(checking, classes, self._judged)
        return self._checks[1]

    def _take(self, event: Event) -> None:
        self.reports.take(event)
        match event:
            case Shown():
                self.shown = event
                self.labels_version += 1
            case Refined():
                self.labels_version += 1
            case Counted():
                self.counted = event
                self._counted_version += 1
            case Figures():
                self._figures = event
            case Judged():
                self._judged = event
            case Solved():
                self._is_preview = event.is_preview
                self.reports.failures.pop("solve", None)
                self.reports.failures.pop("refine", None)
            case Exported():
                self.exported = event
            case Place():
                self._place = {"number": self.reports.version, **vars(event)}

    def _names(self, kind: Kind) -> list[Record]:
        drawing = self.session.drawing
        drawn = {mark.name for mark in drawing.state[kind].marks}
        has_figures = kind in ("strokes", "edits") and not self.session.model_location
        figures = self._figures if has_figures else Figures()
        return [
            {
                "name": name,
                "colour": as_hex(colour),
                "isDrawn": name in drawn,
                "share": figures.shares.get(name),
                "score": figures.scores.get(name),
            }
            for name, colour in drawing.colours(kind).items()
        ]

    def _image(self) -> Record:
        image = self.session.image
        picture = self.session.picture
        grid = image.grid
        names = dict(enumerate(image.channel_names))
        folder, name = storage.split(self.session.name)
        depth, height, width = grid.shape
        return {
            "path": self.session.name,
            "folder": folder,
            "name": name,
            "width": width,
            "height": height,
            "depth": depth,
            "times": list(image.times or [image.time]),
            "levels": len(picture.levels),
            "readyLevels": picture.ready,
            "pixelWidth": grid.spacing[2],
            "pixelHeight": grid.spacing[1],
            "planeDistance": grid.spacing[0],
            "unit": grid.unit,
            "measureUnit": grid.measure_unit,
            "toMap": self._to_map(),
            "channelNames": [names.get(number) or f"Channel {number}" for number in image.channels],
            "channels": [channel.record for channel in self._channels],
        }

    def _to_map(self) -> list[float] | None:
        grid = self.session.image.grid
        if not grid.georeference:
            return None
        return (grid.georeference.matrix @ grid.to_level0)[:2].ravel().tolist()

    def _export(self) -> Record | None:
        if self.exported is None:
            return None
        files = [
            {"path": path, "name": storage.split(path)[1], "isFile": not path.endswith(".zarr")}
            for path in self.exported.paths
        ]
        rows = area_rows(self.exported.areas, self.session.image.grid.measure_name)
        is_checked = "check_points" in rows[0]
        return {
            "rows": area_table(rows) if is_checked else without_plain_percent(rows),
            "files": files,
        }


def _checks_record(checking: Checking, classes: Sequence[LabelClass], judged: Judged) -> Record:
    checked = checking.so_far(classes, judged)
    shares = [area.estimated_percent for area in checked.areas] if checked else []
    summary = f"From {checked.answered} points." if checked else ""
    if checked and checked.left_out:
        summary += f" Another {checked.left_out} lie outside what is measured."
    if checked and checked.accuracy:
        which = "When they were drawn, the accuracy was" if checked.is_as_drawn else "Accuracy:"
        summary += f" {which} {with_interval(checked.accuracy.times(100), '%')}."
    return {
        "count": len(checking.points),
        "answered": checked.answered if checked else 0,
        "fewest": FEWEST_ANSWERS,
        "problem": checking.problem or judged.problem,
        "summary": summary,
        "classes": [
            {"name": entry.name, "share": share, "text": with_interval(share, "%")}
            for entry, share in itertools.zip_longest(classes, shares)
        ],
    }


def _paths(mark: Mark) -> Record:
    rings: list[list[float]] = []
    lines = []
    for part in shapely.get_parts(shapely.get_parts(mark.geometry)):
        if isinstance(part, shapely.Polygon):
            rings += map(_flat, shapely.get_rings(part))
        else:
            lines.append(_flat(part))
    return {"rings": rings, "lines": lines}


def _flat(geometry: shapely.Geometry) -> list[float]:
    return np.round(shapely.get_coordinates(geometry), 2).ravel().tolist()
