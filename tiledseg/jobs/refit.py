"""A quick preview of training a model again, for strokes that are being drawn."""

import dataclasses
from collections.abc import Iterator, Sequence

from tiledseg.classify.fit import Memory, fit
from tiledseg.drawn.frames import join_classes
from tiledseg.drawn.strokes import Strokes, among_classes
from tiledseg.jobs.input_spec import unfixed
from tiledseg.jobs.train import drawn_frames
from tiledseg.jobs.trained import TrainedModel
from tiledseg.options.groups import Options
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.indexing.ids import IdSource
from tiledseg.progress import Progress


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
        self._known: list[tuple[IdSource, Strokes]] | None = None

    def with_pair(self, image: str, scribbles: object, progress: Progress) -> TrainedModel:
        """Return the model that also learns from this pair."""
        if self._known is None:
            self._known = [
                frame
                for other, drawn in self._pairs
                for frame in self._read(other, drawn, progress)
            ]
        frames = [*self._known, *self._read(image, scribbles, progress)]
        sources = [source for source, _ in frames]
        classes = join_classes([drawn for _, drawn in frames], self._options.classes or {})
        strokes = [among_classes(drawn, classes) for _, drawn in frames]
        executor = Executor(progress, locally=True)
        solution = fit(
            sources, strokes, self._options, executor, is_cohort=True, memory=self._memory
        )
        return dataclasses.replace(
            self._model, classes=classes, solution=solution, stored_hash=None
        )

    def _read(
        self, image: str, scribbles: object, progress: Progress
    ) -> Iterator[tuple[IdSource, Strokes]]:
        """Yield the ids of each frame of a pair that has strokes, and those strokes."""
        model = self._model
        chunked = model.open(image, unfixed(self._options))
        for frame, drawn in drawn_frames(chunked, scribbles, self._options, progress):
            key = image, frame.image.time
            if key not in self._sources:
                (decision,) = model.exposures([frame], None, Executor(locally=True))
                exposed = dataclasses.replace(frame, exposure=decision.exposure)
                self._sources[key] = model.codebook.ids_of(exposed)
            yield self._sources[key], drawn
