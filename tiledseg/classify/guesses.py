"""Guesses that keep the strokes of a single class from claiming all of their image or frame.

With no rival there, such strokes teach that whatever is particular to the frame means their class.
So the other frames' classifier adds examples of every class, after which that is no longer a clue.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from tiledseg.algorithms.propagation.familiarity import unfamiliarity
from tiledseg.algorithms.propagation.samples import LabelledPixels, hash_of
from tiledseg.algorithms.selection.novelty import nearest
from tiledseg.classify.solution import ClassPredictor
from tiledseg.drawn.strokes import Strokes, points_like, raster_of
from tiledseg.pipeline.execution.executor import Executor

_LEAST_RIVAL = 0.25  # Of a frame's commonest class. A dab of another one does not hold it back.
_DAB = 30  # Pixels.
_CHUNKS = 24
_OBJECTIONS = 15  # So many strokes on a class that is guessed everywhere show that it is absent.
_LEAST_SHARE = 0.02  # Of a frame. Less of a class may be debris on an empty one.
_LEAST_OVERLAP = 0.25  # Of a stroke, for it to object to a class.
_PIXELS = 32_768
_SCRIBBLED_PIXELS = 300
_NEIGHBOURS = 15  # Of those, by which a pixel's likeness to the strokes is measured.
_LIKE_WITHIN = 0.8  # In deltas, as the mean distance to those.
_SUREST_SHARE = 0.6  # Of each class. The very surest would teach nothing about its borders.
_PER_SCRIBBLED_PIXEL = 0.3  # Of each class. With more, the guesses would undo a correction.
_MOST_PER_CLASS = 600
# Another stain or scanner gives nearly 1, and a like image under 0.2.
_MOST_UNFAMILIAR_SHARE = 0.5


def one_sided_frames(counts: np.ndarray) -> list[int]:
    """Return the frames whose strokes are nearly all of a class that has rivals on another frame.

    `counts` ``(frames, classes)`` are the sampled pixels. A class that is drawn little on every
    frame is a rival all the same, so it must also fall short by its share of all its pixels.
    """
    frames = np.arange(len(counts))
    commonest = counts.argmax(axis=1)
    shares = counts / np.maximum(counts.sum(axis=0), 1)
    is_enough = counts >= _LEAST_RIVAL * counts[frames, commonest, None]
    is_enough |= (shares >= _LEAST_RIVAL * shares[frames, commonest, None]) & (counts > _DAB)
    classes_shown = (is_enough & (counts > 0)).sum(axis=1)
    is_rivalled = counts[classes_shown > 1].any(axis=0)
    return frames[(classes_shown == 1) & is_rivalled[commonest]].tolist()


class _Sample(NamedTuple):
    """Random pixels that have data and no stroke. `points` are ``(n, 3)``."""

    points: np.ndarray
    classes: np.ndarray
    confidence: np.ndarray
    ids: np.ndarray
    unfamiliarity: np.ndarray


@dataclass(frozen=True)
class Guesses:
    """What the other frames' classifier makes of a frame.

    Attributes
    ----------
    predictor : ClassPredictor
        That classifier, with the frame's strokes.
    sample : _Sample
    objections : ndarray of shape (classes,)
        How many strokes of another class lie on each class's labels.
    """

    predictor: ClassPredictor
    sample: _Sample
    objections: np.ndarray

    @classmethod
    def of(cls, predictor: ClassPredictor, executor: Executor) -> "Guesses":
        """Label some chunks at random, and some that have strokes."""
        assert predictor.strokes
        rng = np.random.default_rng(0)
        chunks = predictor.source.chunked.chunks
        numbers = rng.choice(len(chunks), min(len(chunks), _CHUNKS), replace=False).tolist()
        share = _PIXELS / sum(chunks[number].size for number in numbers)
        tasks = [(number, share) for number in numbers]
        columns = zip(*executor.map("Comparing", _sample_chunk, predictor, tasks), strict=True)
        sample = _Sample(*map(np.concatenate, columns))
        scribbled = rng.permutation(sorted(raster_of(predictor.strokes).chunks))[:_CHUNKS].tolist()
        objections = np.zeros(len(predictor.scores), int)
        for in_chunk in executor.map("Comparing", _objections_in, predictor, scribbled):
            objections += in_chunk
        return cls(predictor, sample, objections)

    @property
    def is_unfamiliar(self) -> bool:
        """Whether most of the frame resembles none of the other frames' strokes."""
        unfamiliar = self.sample.unfamiliarity > 1
        return bool(unfamiliar.sum() > _MOST_UNFAMILIAR_SHARE * len(unfamiliar))

    def beside(self, scribbled: LabelledPixels) -> Strokes:
        """Return some sure guesses of every class, to go with the sample of the frame's strokes.

        What resembles the strokes is guessed as no other class, since they may be correcting it.
        A class is not guessed at all if it is scarce, or if strokes object to it often for its
        size. The frame may truly lack it, and its user could otherwise never be rid of it.
        """
        sample = self.sample
        drawn = np.bincount(scribbled.classes).argmax()
        is_like = self._is_like(scribbled.take(scribbled.classes == drawn))
        wanted = min(math.ceil(_PER_SCRIBBLED_PIXEL * len(scribbled.classes)), _MOST_PER_CLASS)
        rng = np.random.default_rng(0)
        keys = np.zeros(len(sample.points), np.uint8)
        for number in np.unique(sample.classes):
            rows = np.flatnonzero(sample.classes == number)
            if number != drawn:
                share = len(rows) / len(keys)
                if share < _LEAST_SHARE or self.objections[number] >= _OBJECTIONS * share:
                    continue
                rows = rows[~is_like[rows]]
            surest_first = rows[np.argsort(-sample.confidence[rows], kind="stable")]
            surest = surest_first[: int(_SUREST_SHARE * len(rows))]
            keys[rng.permutation(surest)[:wanted]] = 1 + number
        assert self.predictor.strokes
        return points_like(self.predictor.strokes, sample.points[keys != 0], keys[keys != 0])

    def _is_like(self, scribbled: LabelledPixels) -> np.ndarray:
        """Return which pixels of the sample resemble the scribbled ones, by representative."""
        source = self.predictor.source
        points = source.representatives
        rows = np.resize(np.argsort(hash_of(scribbled.hashes)), _SCRIBBLED_PIXELS)
        embedded = source.pilot.set.embedding.of_points(scribbled.features[rows])
        under_strokes = nearest(embedded, points, 1)[0][:, 0]
        _, distances = nearest(points, points[under_strokes], _NEIGHBOURS)
        gaps = distances.mean(axis=1)
        return gaps[self.sample.ids - 1] <= _LIKE_WITHIN * source.pilot.set.delta


def _objections_in(predictor: ClassPredictor, number: int) -> np.ndarray:
    """Return, for each class, the strokes of another class that lie on its labels in a chunk."""
    chunk = predictor.source.chunked.chunks[number]
    drawn = predictor.strokes.read(chunk) if predictor.strokes else None
    assert drawn is not None
    labels = predictor.solution.predict(predictor.view_of(chunk), None).classes
    strokes, count = ndimage.label(drawn, np.ones((3, 3, 3)))
    is_wrong = (drawn != 0) & (labels != drawn)
    overlaps = np.zeros((1 + count, 1 + len(predictor.scores)))
    np.add.at(overlaps, (strokes[is_wrong], labels[is_wrong]), 1)
    sizes = np.bincount(strokes.ravel())
    return (overlaps[1:, 1:] >= _LEAST_OVERLAP * sizes[1:, None]).sum(axis=0)


def _sample_chunk(predictor: ClassPredictor, task: tuple[int, float]) -> _Sample:
    """Sample a share of the pixels of the chunk with a number."""
    number, share = task
    source = predictor.source
    chunk = source.chunked.chunks[number]
    view = predictor.view_of(chunk)
    is_taken = np.random.default_rng(number).random(chunk.shape) < share
    ids = view.ids.at_pixels(chunk)
    is_taken &= ids != 0
    if predictor.strokes and (drawn := predictor.strokes.read(chunk)) is not None:
        is_taken &= drawn == 0
    probabilities = predictor.solution.predict(view, None).probabilities()[:, is_taken]
    own_ids, rows = np.unique(view.ids.at_pixels(chunk, own=True)[is_taken], return_inverse=True)
    embedded = np.r_[source.representatives, view.ids.novel][own_ids - 1]
    known = predictor.solution.training_points
    return _Sample(
        points=np.argwhere(is_taken) + chunk.start,
        classes=probabilities.argmax(axis=0),
        confidence=probabilities.max(axis=0),
        ids=ids[is_taken],
        unfamiliarity=unfamiliarity(embedded, known, source.pilot.set.delta)[rows],
    )
