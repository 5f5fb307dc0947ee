"""A quick preview of training a model again, for strokes that are being drawn."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tiledseg.classify.fit import Memory, fit
from tiledseg.drawn.frames import join_classes
from tiledseg.drawn.strokes import Strokes, among_classes
from tiledseg.jobs.guesses import Guesses
from tiledseg.jobs.input_spec import unfixed
from tiledseg.jobs.lone_strokes import lone_frames
from tiledseg.jobs.train import drawn_frames
from tiledseg.jobs.trained import TrainedModel
from tiledseg.options.groups import Options
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.indexing.ids import IdSource
from tiledseg.progress import Progress


class _Frame(NamedTuple):
    """A frame that has strokes. `key` is its image and its time."""

    pair_number: int
    key: tuple[str, int]
    strokes: Strokes


class Refit:
    """Fits a model's classifier again, and keeps its representatives and its known exposures.

    `pairs` are those that stay as they are, and `options` those of `train`.
    """

    def __init__(
        self, model: TrainedModel, pairs: Sequence[Sequence[str]], options: Options
    ) -> None:
        self._model = model
        self._pairs = pairs
        self._options = options
        self._memory = Memory()
        self._sources: dict[tuple[str, int], IdSource] = {}
        self._known: list[_Frame] | None = None
        self._guesses: dict[tuple[str, int], Guesses] = {}

    def with_pair(self, image: str, scribbles: object, progress: Progress) -> TrainedModel:
        """Return the model that also learns from this pair."""
        if self._known is None:
            self._known = [
                frame
                for number, (other, drawn) in enumerate(self._pairs)
                for frame in self._read(number, other, drawn, progress)
            ]
        frames = [*self._known, *self._read(len(self._pairs), image, scribbles, progress)]
        sources = [self._sources[frame.key] for frame in frames]
        classes = join_classes([frame.strokes for frame in frames], self._options.classes or {})
        strokes = [among_classes(frame.strokes, classes) for frame in frames]
        executor = Executor(progress, locally=True)
        for lone in lone_frames(strokes, [frame.pair_number for frame in frames]):
            key = frames[lone].key
            if key not in self._guesses:
                self._guesses[key] = Guesses.of(self._model, sources[lone], executor)
            strokes[lone] = self._guesses[key].added_to(strokes[lone], executor)
        solution = fit(
            sources, strokes, self._options, executor, is_cohort=True, memory=self._memory
        )
        return dataclasses.replace(
            self._model, classes=classes, solution=solution, stored_hash=None
        )

    def _read(
        self, pair_number: int, image: str, scribbles: object, progress: Progress
    ) -> Iterator[_Frame]:
        """Yield each frame of a pair that has strokes, and keep its source of ids."""
        chunked = self._model.open(image, unfixed(self._options))
        for frame, drawn in drawn_frames(chunked, scribbles, self._options, progress):
            key = image, frame.image.time
            if key not in self._sources:
                self._sources[key] = self._model.ids_of(frame, Executor(locally=True))
            yield _Frame(pair_number, key, drawn)
