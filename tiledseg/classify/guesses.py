"""Guesses that keep the strokes of a single class from claiming all of their image or frame.

With no rival there, such strokes teach that whatever is particular to the frame means their class.
So the other frames' classifier adds examples of every class, after which that is no longer a clue.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tiledseg.algorithms.propagation.familiarity import unfamiliarity
from tiledseg.algorithms.propagation.samples import LabelledPixels, hash_of
from tiledseg.algorithms.selection.novelty import nearest
from tiledseg.classify.solution import ClassPredictor
from tiledseg.drawn.strokes import Strokes, points_like
from tiledseg.io import storage
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.progress import Note

_LEAST_RIVAL = 0.25  # Of a frame's commonest class. A dab of another one does not hold it back.
_CHUNKS = 24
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
    is_enough |= shares >= _LEAST_RIVAL * shares[frames, commonest, None]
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
    """A sample of the labels that the other frames' classifier gives a frame, with its strokes."""

    predictor: ClassPredictor
    sample: _Sample

    @classmethod
    def of(cls, predictor: ClassPredictor, executor: Executor) -> "Guesses":
        """Label some chunks."""
        chunks = predictor.source.chunked.chunks
        numbers = np.random.default_rng(0).choice(len(chunks), min(len(chunks), _CHUNKS), False)
        share = _PIXELS / sum(chunks[number].size for number in numbers)
        tasks = [(number, share) for number in numbers.tolist()]
        columns = zip(*executor.map("Comparing", _sample_chunk, predictor, tasks), strict=True)
        return cls(predictor, _Sample(*map(np.concatenate, columns)))

    @property
    def is_unfamiliar(self) -> bool:
        """Whether most of the frame resembles none of the other frames' strokes."""
        unfamiliar = self.sample.unfamiliarity > 1
        return bool(unfamiliar.sum() > _MOST_UNFAMILIAR_SHARE * len(unfamiliar))

    def beside(self, scribbled: LabelledPixels) -> Strokes:
        """Return some sure guesses of every class, to go with the sample of the frame's strokes.

        What resembles the strokes is guessed as no other class, since they may be correcting it.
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


def guesswork_note(images: Sequence[str]) -> Note:
    """Return the warning for images that are one-sided and unfamiliar."""
    names = ", ".join(dict.fromkeys(storage.split(image)[1] for image in images))
    return Note(
        "An image or frame that is unlike the others has strokes of almost only one class, so its "
        f"labels are largely guesses: {names}. Draw each class that it has.",
        is_warning=True,
    )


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
    own_ids = view.ids.at_pixels(chunk, own=True)[is_taken]
    embedded = np.r_[source.representatives, view.ids.novel][own_ids - 1]
    known = predictor.solution.training_points
    return _Sample(
        points=np.argwhere(is_taken) + chunk.start,
        classes=probabilities.argmax(axis=0),
        confidence=probabilities.max(axis=0),
        ids=ids[is_taken],
        unfamiliarity=unfamiliarity(embedded, known, source.pilot.set.delta),
    )
