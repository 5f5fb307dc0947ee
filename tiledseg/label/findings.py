"""Check points against a result: its calibration by them, and what it says at each."""

import collections
import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tiledseg.box import Box
from tiledseg.classify.calibration import Calibration, TrueClass
from tiledseg.classify.classifier import Classifier
from tiledseg.classify.solution import ClassPredictor
from tiledseg.drawn.checks import Answer, Checks, region_hashes
from tiledseg.io import geo
from tiledseg.io.check_points import CheckPoint, short_hash
from tiledseg.json_types import Record
from tiledseg.label.frame import LabelledFrame
from tiledseg.pipeline.execution.executor import Executor

ADDED = ""
"""In place of a name: any class that edits have added, which is no prediction."""


@dataclass(frozen=True)
class Finding:
    """An answered check point on a labelled pixel.

    Attributes
    ----------
    point : CheckPoint
    truth : str
        The name of its true class.
    weight : float
        The pixels that it stands for.
    label : str or None
        The class that the map gives it, without having learned its answer. It is `ADDED` for a
        class that edits added, and None for one that has been renamed.
    is_as_drawn : bool
        Whether that is the map of the draw, because the map since then may have been mended here.
    size : float
        The pixel's area or volume.
    regions : list of int
        The hashes of those that hold it.
    """

    point: CheckPoint
    truth: str
    weight: float
    label: str | None
    is_as_drawn: bool
    size: float
    regions: list[int]

    @classmethod
    def from_record(cls, record: Record) -> "Finding":
        """Undo `dataclasses.asdict` and JSON."""
        return dataclasses.replace(cls(**record), point=CheckPoint(**record["point"]))


class CheckedFrames(NamedTuple):
    """The frames of one image, and its checks."""

    frames: Sequence[LabelledFrame]
    checks: Checks


def calibration_by(images: Sequence[CheckedFrames], executor: Executor) -> Calibration | None:
    """Calibrate the classifier of some images by all of their checks, if there is one."""
    predictors: list[ClassPredictor] = []
    points = []
    for frames, checks in images:
        for frame, answers in _by_frame(frames, checks):
            if not isinstance(frame.predictor, ClassPredictor):
                return None
            positions = {entry.name: number for number, entry in enumerate(frame.classes)}
            for point, name, weight in answers:
                if name in positions:
                    true = TrueClass(
                        point.key, len(predictors), point.pixel, positions[name], weight
                    )
                    points.append(true)
            predictors.append(frame.predictor)
    return Calibration.of(predictors, points, executor) if points else None


def calibrated(frame: LabelledFrame, calibration: Calibration | None) -> LabelledFrame:
    """Return a frame that is predicted with a calibration's values."""
    predictor = frame.predictor
    if calibration is None:
        return frame
    assert isinstance(predictor, ClassPredictor)
    assert isinstance(predictor.solution, Classifier)
    solution = calibration.applied_to(predictor.solution)
    return dataclasses.replace(frame, predictor=dataclasses.replace(predictor, solution=solution))


def findings_of(
    checked: CheckedFrames,
    predicted: int,
    calibration: Calibration | None,
    origin: int,
    executor: Executor,
) -> list[Finding]:
    """Label the answered points. `origin` is the hash of what has made the map.

    Of the frames' classes, the first `predicted` are not of edits.
    """
    findings = []
    for frame, answers in _by_frame(*checked):
        names = [entry.name for entry in frame.classes[:predicted]]
        by_hash = {short_hash(name): name for name in (*names, ADDED)}
        hashes = region_hashes(frame.regions)
        positions = _positions_at(frame, [answer.point.pixel for answer in answers], executor)
        for (point, truth, weight), position in zip(answers, positions.tolist(), strict=True):
            if position < 0:
                continue
            label: str | None = ADDED
            if frame.classes[position] in frame.taken_out and position >= predicted:
                truth = frame.classes[position].name  # It is no part of the sample, whatever it is.
            elif point.origin != origin:
                label = by_hash.get(point.mapped)
            elif calibration and calibration.fitted.get(point.key) == position:
                label = names[calibration.unseen[point.key]]
            else:
                label = frame.classes[position].name
            box = Box.of_shape((1, 1, 1)).shifted(point.pixel)
            size = float(np.mean(geo.pixel_areas(frame.source.chunked.image.grid, box)))
            regions = [hashes[number] for number in _regions_holding(frame, point)]
            is_as_drawn = point.origin != origin
            findings.append(Finding(point, truth, weight, label, is_as_drawn, size, regions))
    return findings


def _by_frame(
    frames: Sequence[LabelledFrame], checks: Checks
) -> Iterator[tuple[LabelledFrame, list[Answer]]]:
    """Yield each frame that has answers within its regions, with those."""
    by_time = collections.defaultdict(list)
    for answer in checks.answers:
        by_time[answer.point.time].append(answer)
    for frame in frames:
        answers = by_time[frame.source.chunked.image.time]
        if frame.regions:
            answers = [one for one in answers if _regions_holding(frame, one.point)]
        if answers:
            yield frame, answers


def _regions_holding(frame: LabelledFrame, point: CheckPoint) -> list[int]:
    return frame.regions.holding(point.pixel) if frame.regions else []


def _positions_at(
    frame: LabelledFrame, pixels: Sequence[Sequence[int]], executor: Executor
) -> np.ndarray:
    """Return the final class of some pixels, from 0; or -1 without data."""
    chunks = frame.source.chunked.chunks
    numbers = np.array([chunks.number(pixel) for pixel in pixels])
    present = np.unique(numbers).tolist()
    tasks = [(chunks[number], np.array(pixels)[numbers == number]) for number in present]
    by_chunk = executor.map("Checking", _in_chunk, frame, tasks)
    positions = np.empty(len(pixels), np.intp)
    for number, classes in zip(present, by_chunk, strict=True):
        positions[numbers == number] = classes
    return positions - 1


def _in_chunk(frame: LabelledFrame, task: tuple[Box, np.ndarray]) -> np.ndarray:
    chunk, pixels = task
    return next(frame.chunks_in(chunk)).classes()[*(pixels - chunk.start).T]
