"""A model's guesses on a frame, which keep strokes of a single class from claiming all of it.

With no rival on their frame, such strokes teach that whatever is particular to the frame means
their class. Once every class has examples there, that is no longer a clue.
"""

import dataclasses
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tiledseg.algorithms.selection.novelty import nearest
from tiledseg.drawn.strokes import Strokes, raster_of, with_points
from tiledseg.jobs.trained import TrainedModel
from tiledseg.label.figures import lot_of
from tiledseg.label.frame import ChunkPixels, LabelledFrame
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.indexing.ids import IdSource

_CHUNKS = 64
_PIXELS = 32_768
_SCRIBBLED_CHUNKS = 16
_SCRIBBLED_PIXELS = 300
_NEIGHBOURS = 15  # Of those, by which a pixel's likeness to the strokes is measured.
_LIKE_THE_STROKES = 0.65  # A pixel is, if it lies nearer to them than this quantile of their own.
_SUREST_SHARE = 0.6  # Of each class. The very surest would teach nothing about its borders.
_PER_SCRIBBLED_PIXEL = 0.3  # Of each class. With more, the guesses would undo a correction.
_MOST_PER_CLASS = 600
# Another stain or scanner gives nearly 1, and a like image under 0.2.
_MOST_UNFAMILIAR_SHARE = 0.5


class _Sample(NamedTuple):
    """Random pixels with data. `classes` are positions in the model's, and `points` ``(n, 3)``."""

    points: np.ndarray
    classes: np.ndarray
    confidence: np.ndarray
    ids: np.ndarray
    unfamiliarity: np.ndarray


@dataclass(frozen=True)
class Guesses:
    """A frame under a model, and a sample of its labels."""

    frame: LabelledFrame
    sample: _Sample

    @classmethod
    def of(cls, model: TrainedModel, source: IdSource, executor: Executor) -> "Guesses":
        """Label some chunks of a frame whose ids come from the model's codebook."""
        solution = model.solution
        frame = LabelledFrame(source, solution.on(source), model.classes, solution.training_points)
        chunks = source.chunked.chunks
        numbers = sorted(range(len(chunks)), key=lot_of)[:_CHUNKS]
        share = min(_PIXELS / sum(chunks[number].size for number in numbers), 1)
        tasks = [(number, share) for number in numbers]
        columns = zip(*executor.map("Comparing", _sample_chunk, frame, tasks), strict=True)
        return cls(frame, _Sample(*map(np.concatenate, columns)))

    @property
    def is_unfamiliar(self) -> bool:
        """Whether most of the frame resembles none of the model's strokes."""
        unfamiliar = self.sample.unfamiliarity > 1
        return bool(unfamiliar.sum() > _MOST_UNFAMILIAR_SHARE * len(unfamiliar))

    def added_to(self, strokes: Strokes, executor: Executor) -> Strokes:
        """Return strokes of one class, and with them some sure guesses of every class.

        What resembles the strokes is guessed as no other class, since they may be correcting it.
        """
        sample = self.sample
        is_like = self._is_like(strokes, executor)
        wanted = min(math.ceil(_PER_SCRIBBLED_PIXEL * sum(strokes.pixels)), _MOST_PER_CLASS)
        positions = {entry.name: position for position, entry in enumerate(strokes.classes)}
        rng = np.random.default_rng(0)
        keys = np.zeros(len(sample.points), np.uint8)
        for number, entry in enumerate(self.frame.classes):
            if entry.name not in positions:
                continue
            position = positions[entry.name]
            is_fit = (sample.classes == number) & (sample.unfamiliarity <= 1)
            if not strokes.pixels[position]:
                is_fit &= ~is_like
            rows = np.flatnonzero(is_fit)
            surest_first = rows[np.argsort(-sample.confidence[rows], kind="stable")]
            surest = surest_first[: int(_SUREST_SHARE * len(rows))]
            keys[rng.permutation(surest)[:wanted]] = 1 + position
        return with_points(strokes, sample.points[keys != 0], keys[keys != 0])

    def _is_like(self, strokes: Strokes, executor: Executor) -> np.ndarray:
        """Return which pixels of the sample resemble the scribbled ones."""
        numbers = sorted(raster_of(strokes).chunks, key=lot_of)[:_SCRIBBLED_CHUNKS]
        frame = dataclasses.replace(self.frame, strokes=strokes)
        found = list(executor.map("Comparing", _scribbled_ids, frame, numbers))
        if not any(map(len, found)):
            return np.zeros(len(self.sample.ids), np.bool_)
        scribbled = np.random.default_rng(0).choice(np.concatenate(found), _SCRIBBLED_PIXELS)
        points = self.frame.source.representatives
        _, distances = nearest(points, points[scribbled - 1], _NEIGHBOURS)
        gaps = distances.mean(axis=1)
        return gaps[self.sample.ids - 1] <= np.quantile(gaps[scribbled - 1], _LIKE_THE_STROKES)


def _pixels_of(frame: LabelledFrame, number: int) -> ChunkPixels:
    (pixels,) = frame.chunks_in(frame.source.chunked.chunks[number])
    return pixels


def _sample_chunk(frame: LabelledFrame, task: tuple[int, float]) -> _Sample:
    """Sample a share of the pixels of the chunk with a number."""
    number, share = task
    pixels = _pixels_of(frame, number)
    ids = pixels.ids()
    is_taken = (np.random.default_rng(number).random(ids.shape) < share) & (ids != 0)
    probabilities = pixels.probabilities()[:, is_taken]
    return _Sample(
        points=np.argwhere(is_taken) + pixels.chunk.start,
        classes=probabilities.argmax(axis=0),
        confidence=probabilities.max(axis=0),
        ids=ids[is_taken],
        unfamiliarity=pixels.unfamiliarity()[is_taken],
    )


def _scribbled_ids(frame: LabelledFrame, number: int) -> np.ndarray:
    assert frame.strokes
    pixels = _pixels_of(frame, number)
    ids = pixels.ids()
    return ids[(frame.strokes.read(pixels.chunk) != 0) & (ids != 0)]
