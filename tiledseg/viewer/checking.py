"""A file of check points while it is being answered, and what its answers say so far."""

import dataclasses
import json
import threading
from collections.abc import Sequence

from tiledseg.classes import LabelClass, class_like
from tiledseg.cohort.names import first_free
from tiledseg.drawn.checks import is_answered, weights_of
from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.check_points import CheckPoint, short_hash
from tiledseg.io.outputs.check_points import encoded
from tiledseg.io.outputs.measures import Checked, ClassArea
from tiledseg.io.scribbles.check_files import CheckFile
from tiledseg.io.scribbles.documents import read_annotations
from tiledseg.json_types import Record
from tiledseg.label.findings import ADDED, Finding
from tiledseg.measuring.estimates import FEWEST_POINTS, Estimator
from tiledseg.viewer.events import Judged

SAMPLE_SIZE = 1000
"""Any first part of a sample is fair, so users stop when the intervals are narrow enough."""

FEWEST_ANSWERS = FEWEST_POINTS

SOMETHING_ELSE = "Other*"
"""The answer for what is of none of the map's classes."""


class Checking:
    """The points at `location`, which need not exist. Each answer is saved at once.

    Attributes
    ----------
    location : str
    points : list of CheckPoint
    problem : str
        Why the file cannot be used, if it cannot.
    """

    def __init__(self, location: str) -> None:
        self.location = location
        self.points: list[CheckPoint] = []
        self.problem = ""
        self._document: Record = {}
        self._features: dict[int, list[Record]] = {}  # By the points' numbers.
        self._stamp: object = None
        self._version = 0
        self._lock = threading.RLock()

    def version(self) -> int:
        """Read the file again if it has been written, and return a number that grows with that."""
        with self._lock:
            if (stamp := storage.file_stamp(self.location)) != self._stamp:
                self._stamp = stamp
                self._load()
            return self._version

    @property
    def has_answers(self) -> bool:
        """Whether any point has been given a class."""
        self.version()
        return any(map(is_answered, self.points))

    def set_aside(self) -> None:
        """Make room for a new sample. A file with anything to lose is kept under another name."""
        with self._lock:
            if self.has_answers or self.problem:
                free = first_free(self.location, ".geojson")
                storage.write_bytes(free, storage.read_bytes(self.location))
            storage.remove(self.location)

    def begin(self, sample: Record) -> None:
        """Save a new sample."""
        with self._lock:
            self.set_aside()
            storage.write_bytes(self.location, encoded(sample))

    def answer(self, sample: int, number: int, name: str) -> None:
        """Classify a point, if its sample is still the one in the file."""
        with self._lock:
            self.version()
            if (sample, number) not in {point.key for point in self.points}:
                raise InputError("new points have been drawn since; stop, and start checking again")
            self._save({number: name})

    def rename(self, old: str, new: str) -> None:
        """Follow a class that has been given another name."""
        with self._lock:
            self.version()
            before, after = short_hash(old), short_hash(new)
            is_merged = any(point.mapped == after for point in self.points)
            for point in self.points:
                if point.mapped == before and not is_merged:
                    for feature in self._features[point.number]:
                        numbers = dataclasses.replace(point, mapped=after).numbers
                        feature["properties"] |= numbers | {"measurements": numbers}
            if self.points:
                self._save({point.number: new for point in self.points if point.answer == old})
                self._load()

    def so_far(self, classes: Sequence[LabelClass], judged: Judged) -> Checked | None:
        """Estimate the shares without labelling anything.

        If `judged` is of today's answers, they are those of the export. Until then they are of all
        that the points were drawn from, and the accuracy is that of the map of the draw.
        """
        points = list(filter(is_answered, self.points))
        if not (points and classes):
            return None
        answers = {point.key: point.answer for point in points}
        findings = judged.findings or ()
        is_same = all(answers.get(one.point.key) == one.point.answer for one in findings)
        if judged.findings is None or judged.answers != len(points) or not is_same:
            findings = _as_drawn(self.points, classes)
        # Only the sum of these pixels enters an estimate.
        first = ClassArea(classes[0], points[0].all_pixels, None, None)
        areas = [first, *(ClassArea(entry, 0, None, None) for entry in classes[1:])]
        estimator = Estimator(findings, len(points), areas, regions=judged.regions)
        time, *other_times = {point.time for point in self.points}
        together = estimator.together() if other_times else estimator.in_frame(areas, time)
        return estimator.summary(together, len(points), is_calibrated=False)

    def _load(self) -> None:
        self._version += 1
        self.points = []
        self._features = {}
        self.problem = ""
        if self._stamp is None:
            return
        try:
            annotations = read_annotations(self.location, may_be_unanswered=True)
            points = CheckFile.of([annotations], self.location, []).points
            if len({point.sample for point in points}) != 1:
                raise InputError(f"{self.location} must hold the check points of one sample")
        except InputError as error:
            self.problem = str(error)
            return
        stored = json.loads(storage.read_bytes(self.location))
        is_list = isinstance(stored, list)
        self._document = {"type": "FeatureCollection", "features": stored} if is_list else stored
        features = self._document.get("features", [stored])
        for position, point in annotations.check_points.items():
            self._features.setdefault(point.number, []).append(features[position])
        self.points = points

    def _save(self, answers: dict[int, str]) -> None:
        for number, name in answers.items():
            for feature in self._features[number]:
                classification = {"name": name, "color": (128, 128, 128)}
                feature["properties"] |= {"classification": classification, "class": name}
        self._stamp = ()  # If the write fails, the file is read again.
        storage.write_bytes(self.location, encoded(self._document))
        self._stamp = storage.file_stamp(self.location)
        self.points = [
            point.answered(answers[point.number]) if point.number in answers else point
            for point in self.points
        ]
        self._version += 1


def _as_drawn(points: Sequence[CheckPoint], classes: Sequence[LabelClass]) -> list[Finding]:
    by_hash = {short_hash(name): name for name in (*(entry.name for entry in classes), ADDED)}
    weights = weights_of(points)  # The answered ones stand in for the others of their stratum.
    findings = []
    for point in filter(is_answered, points):
        entry = class_like(str(point.answer), classes)
        findings.append(
            Finding(
                point,
                truth=entry.name if entry else str(point.answer),
                weight=weights[point.stratum],
                label=by_hash.get(point.mapped),
                is_as_drawn=True,
                size=1.0,
                regions=[],
            )
        )
    return findings
