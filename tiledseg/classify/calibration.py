"""Calibrating a classifier by check points, which are the fair test that strokes are not."""

import dataclasses
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tiledseg.algorithms.survey.calibration import cross_fitted, logits_of, mean_iou, refit
from tiledseg.classify.classifier import Classifier
from tiledseg.classify.solution import ClassPredictor
from tiledseg.pipeline.execution.executor import Executor

_FEWEST_POINTS = 10
_CHANCE_LOSS = 0.03  # Of mean IoU. So few points measure it only roughly.
_LEAST_KEPT = 0.25  # Of a class's area: of its true one, or its earlier one if that is less.
_DECIMALS = 4  # So that the last bits of a solver change no label.


class TrueClass(NamedTuple):
    """A check point: its key, its frame's predictor by number, and its pixel.

    `position` is that of its class in the table, and `weight` the pixels that it stands for.
    """

    key: Hashable
    predictor: int
    pixel: tuple[int, ...]
    position: int
    weight: float


@dataclass(frozen=True)
class Calibration:
    """New weights and offsets for a classifier.

    Attributes
    ----------
    values : ndarray of shape (weights + taught,)
    fitted, unseen : dict
        By each point's key: the position of the class that it gets from these values, and from
        those that were fitted without its answer.
    """

    values: np.ndarray
    fitted: dict[Hashable, int]
    unseen: dict[Hashable, int]

    @classmethod
    def of(
        cls, predictors: Sequence[ClassPredictor], points: Sequence[TrueClass], executor: Executor
    ) -> "Calibration | None":
        """Calibrate the solution that some frames share; None if it or the points will not do.

        They will not if, on points that the fit has not seen, it makes the classes clearly worse,
        or if it all but erases one.
        """
        classifier = predictors[0].solution
        if not isinstance(classifier, Classifier):
            return None
        taught = classifier.taught.tolist()
        points = [point for point in points if point.position in taught]
        if len(points) < _FEWEST_POINTS:
            return None
        parts = _parts_at(predictors, points, executor).astype(float)
        answers = np.array([taught.index(point.position) for point in points])
        shares = np.array([point.weight for point in points])
        start = classifier.sharpness * np.r_[list(classifier.weights.values()), classifier.bias]
        values = refit(parts, answers, shares, start).round(_DECIMALS)
        guesses = cross_fitted(parts, answers, shares, start)
        before = logits_of(parts, start).argmax(axis=0)
        after = logits_of(parts, values).argmax(axis=0)
        loss = mean_iou(before, answers, shares) - mean_iou(guesses, answers, shares)
        if loss > _CHANCE_LOSS or _erases_a_class(before, after, answers, shares):
            return None
        keys = [point.key for point in points]
        fitted = classifier.taught[after]
        unseen = classifier.taught[guesses]
        return cls(
            values,
            dict(zip(keys, fitted.tolist(), strict=True)),
            dict(zip(keys, unseen.tolist(), strict=True)),
        )

    def applied_to(self, classifier: Classifier) -> Classifier:
        """Return the classifier with these values."""
        values = (self.values / classifier.sharpness).astype(np.float32)
        weights, bias = np.split(values, [len(classifier.weights)])
        by_name = dict(zip(classifier.weights, weights.tolist(), strict=True))
        return dataclasses.replace(classifier, weights=by_name, bias=bias)


def _erases_a_class(
    before: np.ndarray, after: np.ndarray, answers: np.ndarray, shares: np.ndarray
) -> bool:
    """A classifier that tells little apart scores best by giving everything the commonest class."""
    for position in np.flatnonzero(np.bincount(answers) >= _FEWEST_POINTS):
        expected = min(shares @ (answers == position), shares @ (before == position))
        if shares @ (after == position) < _LEAST_KEPT * expected:
            return True
    return False


def _parts_at(
    predictors: Sequence[ClassPredictor], points: Sequence[TrueClass], executor: Executor
) -> np.ndarray:
    """Return `Classifier.parts_at` for points in any frames and chunks."""
    by_chunk: dict[tuple[int, int], list[int]] = {}
    for number, point in enumerate(points):
        chunks = predictors[point.predictor].source.chunked.chunks
        by_chunk.setdefault((point.predictor, chunks.number(point.pixel)), []).append(number)
    tasks = [
        (predictor, chunk, np.array([points[number].pixel for number in numbers]))
        for (predictor, chunk), numbers in by_chunk.items()
    ]
    parts = np.concatenate(list(executor.map("Calibrating", _in_chunk, predictors, tasks)), axis=2)
    return parts[..., np.argsort(np.concatenate(list(by_chunk.values())))]


def _in_chunk(
    predictors: Sequence[ClassPredictor], task: tuple[int, int, np.ndarray]
) -> np.ndarray:
    number, chunk_number, pixels = task
    predictor = predictors[number]
    assert isinstance(predictor.solution, Classifier)
    chunk = predictor.source.chunked.chunks[chunk_number]
    view = predictor.view_of(chunk)
    return predictor.solution.parts_at(view, predictor.drawn_in(view.ids), pixels)
