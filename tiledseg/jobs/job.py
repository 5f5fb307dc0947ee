"""The one route to a result, for Python, the command line and the viewers.

    options ──> Job ──> sources of ids ──> fit ──> Solution.on(frame) ──> Result

A still image is one frame, whose ids an index keeps. A movie has several, whose ids are computed
as they are needed. A model brings its own representatives and solution.
"""

import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from tiledseg.algorithms.exposure.tones import Exposure
from tiledseg.classify.codebook import Codebook
from tiledseg.classify.exposure import Adaptation, Decision, FrameSamples, class_colours, doubts
from tiledseg.classify.fit import fit
from tiledseg.classify.prediction import Predictor
from tiledseg.classify.solution import Solution
from tiledseg.drawn.frames import join_classes, strokes_by_time
from tiledseg.drawn.rasterize import RasterCache
from tiledseg.drawn.regions import Regions
from tiledseg.drawn.strokes import Strokes, among_classes, on_chunks, strokes_hash, strokes_on
from tiledseg.errors import InputError
from tiledseg.io.hashing import digest
from tiledseg.io.image import Image, image_with
from tiledseg.io.recipe import Recipe, file_name, shown_options
from tiledseg.io.scribbles import check_options
from tiledseg.jobs import lazy_input
from tiledseg.jobs.settings import resolved
from tiledseg.jobs.stages import index_for, repairing
from tiledseg.jobs.stored_index import StoredIndex
from tiledseg.jobs.trained import TrainedModel
from tiledseg.label.coverage import require_indexed
from tiledseg.label.finishing import Finishing
from tiledseg.label.frame import LabelledFrame
from tiledseg.label.image import LabelledImage
from tiledseg.label.objects import connect, require_objects_fit
from tiledseg.options.groups import FOR_APPLYING, IndexOptions, Options, ResultOptions
from tiledseg.pipeline.execution import staging
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.indexing.ids import IdSource
from tiledseg.pipeline.source.chunked_image import ChunkedImage
from tiledseg.progress import Progress
from tiledseg.results.result import Result

Outcome = TypeVar("Outcome")

_FRAMES_SAMPLED = 4  # Besides those with strokes, so that the embedding knows what appears later.


@dataclass(frozen=True)
class Job:
    """An image, what teaches its classes, and the options: all read and checked.

    Attributes
    ----------
    chunked : ChunkedImage
    options : Options
    finishing : Finishing
    strokes : dict of Strokes
        By time point; none if there is a model.
    model : TrainedModel or None
    exposure : Exposure or None
        For a tile of a mosaic: that of all the tiles.
    """

    chunked: ChunkedImage
    options: Options
    finishing: Finishing
    strokes: dict[int, Strokes]
    model: TrainedModel | None = None
    exposure: Exposure | None = None

    @classmethod
    def of(
        cls,
        image: object,
        teacher: object,
        options: Options,
        progress: Progress,
        index: StoredIndex | None = None,
    ) -> "Job":
        """Read everything, or refuse it, before any slow work begins.

        The teacher is scribbles or a model. An `index` of the image saves reading them again.
        """
        model = teacher if isinstance(teacher, TrainedModel) else None
        strokes = {}
        if model:
            if unused := options.given().keys() - options.only(*FOR_APPLYING).given().keys():
                raise InputError(f"`{min(unused)}=` does not apply to a model")
            chunked = model.open(image, options, progress)
            classes = model.classes
        else:
            options = resolved(options)
            chunked = index.ids.chunked if index else ChunkedImage.of(image_with(image, options))
            cache = index.rasters if index else None
            strokes = _read_strokes(teacher, chunked, options, progress, cache)
            classes = next(iter(strokes.values())).classes
        opened = image if isinstance(image, Image) and not model else chunked.image
        chunked = dataclasses.replace(chunked, image=opened)
        names = options.part(ResultOptions).given()
        taught = [(time, strokes_hash(drawn)) for time, drawn in strokes.items()]
        recipe = Recipe(
            image=file_name(opened),
            teacher=file_name(teacher),
            teacher_kind="model" if model else "strokes",
            teacher_hash=model.content_hash if model else digest(taught),
            options=shown_options(options.given()),
        )
        finishing = Finishing(classes, rule=model.rule if model else None, recipe=recipe)
        finishing = finishing.updated(options, names, opened, progress)
        job = cls(chunked, options, finishing, strokes, model)
        job._refuse_idle_options()
        return job

    @property
    def image(self) -> Image:
        """The image, with all of its frames."""
        return self.chunked.image

    @property
    def times(self) -> tuple[int, ...]:
        """The time points to label."""
        return self.image.times or (self.image.time,)

    @property
    def uses_index(self) -> bool:
        """Whether there is just one frame, which its own strokes teach."""
        return tuple(self.strokes) == self.times and len(self.times) == 1

    @property
    def inputs(self) -> list[str]:
        """The files that are read, which no output may replace."""
        drawn = [strokes.location for strokes in self.strokes.values()]
        others = [*drawn, self.model.location if self.model else None]
        return [*self.image.files, *self.finishing.files, *filter(None, others)]

    @property
    def index_options(self) -> Options:
        """Those that decide the index."""
        options = self.options.only(IndexOptions)
        return options.updated(regions=self._regions_to_index, tile=self.options.tile)

    @property
    def join_bytes(self) -> int:
        """The memory that objects mode needs for its largest join."""
        return require_objects_fit(self.chunked, self.strokes[self.times[0]], self.options.solver)

    def index(self, progress: Progress, overwrite: bool = False) -> StoredIndex:
        """Build the index, or open it. Labelling checks every tile, so this checks none."""
        still = self.image.at_time(self.image.time) if self.image.times else self.image
        location = self.options.index
        return index_for(
            still, location, self.index_options, progress, overwrite=overwrite, verify=False
        )

    def run(
        self, progress: Progress, index: StoredIndex | None = None, solution: Solution | None = None
    ) -> Result:
        """Return the lazy result. What is given is not built or solved again."""
        label = functools.partial(self._labelled, progress, index, solution)
        # Even finding its exposure would compute much of a lazy input, so a model waits with that.
        waits = self.model and lazy_input.is_lazy(self.image)
        return Result(self.image, self.finishing.classes, label if waits else label())

    def _labelled(
        self, progress: Progress, index: StoredIndex | None, solution: Solution | None
    ) -> LabelledImage:
        executor = Executor(progress)
        if self.uses_index:
            index = index or self.index(progress)
            require_indexed(index.ids, self._regions_to_index)
            sources: dict[int, IdSource] = {self.times[0]: index.ids}
        else:
            index = None
            sources = self._computed_sources(executor)
        strokes = {
            time: on_chunks(drawn, sources[time].chunked.chunks)
            for time, drawn in self.strokes.items()
        }

        if self.model:
            solution = self.model.solution
        elif solution is None:
            solution = fit(
                [sources[time] for time in strokes],
                list(strokes.values()),
                self.options,
                executor,
                memory=index.memory if index else None,
            )

        frames = []
        for time in self.times:
            # Strokes favour their class around them. Among frames, that would look like a change.
            drawn = strokes.get(time) if len(self.times) == 1 else None
            predictor: Predictor = solution.on(sources[time], drawn)
            if index and drawn and self.options.mode == "objects":
                predictor = connect(
                    index.ids, drawn, solution, index.memory, self.options.tile, executor
                )
            frame = LabelledFrame(
                sources[time], predictor, self.finishing.predicted, solution.training_points, drawn
            )
            frames.append(frame)

        return LabelledImage(
            self.image,
            frames,
            self.finishing,
            inputs=[*self.inputs, index.location] if index else self.inputs,
            tile=self.options.tile,
            id_pyramid=index.id_pyramid if index else None,
        )

    def run_repairing(
        self, work: Callable[[Result], Outcome], progress: Progress, rebuild: bool
    ) -> tuple[StoredIndex | None, Outcome]:
        """Do some work on the result, and repair the index if that proves it damaged.

        An index of other pixels or settings is replaced only if `rebuild` is set.
        """
        if not self.uses_index:
            return None, work(self.run(progress))
        return repairing(
            lambda overwrite: self.index(progress, overwrite),
            lambda index: work(self.run(progress, index)),
            progress,
            rebuild,
        )

    @property
    def _regions_to_index(self) -> Regions | None:
        """None for the whole image, as in objects mode, where any pixel may connect two others."""
        return self.finishing.regions if self.options.mode == "classes" else None

    def _refuse_idle_options(self) -> None:
        if self.options.adapt and not (self.model or self.image.times):
            raise InputError("`adapt=` is for a model or a movie; one image has one exposure")
        if self.options.index is not None and not self.uses_index:
            raise InputError("a movie is labelled without an index; leave out `index=`")
        if self.options.mode != "objects":
            return
        if not self.uses_index:
            raise InputError(
                "objects mode labels one frame from its own strokes; choose one `time=`"
            )
        require_objects_fit(self.chunked, self.strokes[self.times[0]], self.options.solver)

    def _computed_sources(self, executor: Executor) -> dict[int, IdSource]:
        """Return the ids of each frame that is labelled or drawn on, at its own exposure."""
        times = sorted({*self.times, *self.strokes})
        movie = self.image.at_times(times) if self.image.times else self.image
        shared = lazy_input.readable(movie)
        first = self.chunked.with_images([shared.at_time(times[0])])
        if not self.model:
            first = ChunkedImage.of(first.image, self.options.features, self.options.stride)
        if first.features.inputs:
            raise InputError("ready-made features are of one frame; for a movie, give a function")
        if first.features.network:
            first.features.network.fetch()
        frames = {time: first.with_images([shared.at_time(time)]) for time in times}

        if self.model:
            images = list(frames.values())
            decisions = self.model.exposures(images, self.options.adapt, executor, self.exposure)
        else:
            samples = FrameSamples(list(frames.values()), executor)
            decisions = self._movie_exposures(frames, samples)
        for note in doubts(decisions, movie):
            executor.progress(note)
        for time, decision in zip(times, decisions, strict=True):
            frames[time] = dataclasses.replace(frames[time], exposure=decision.exposure)

        if self.model:
            codebook = self.model.codebook
        else:
            with_data = {time: frames[time] for n, time in enumerate(times) if samples.has_data(n)}
            codebook = self._movie_codebook(with_data, executor)
        name = staging.identity(self.image)
        return {time: codebook.ids_of(frames[time], digest(name, time)) for time in times}

    def _movie_exposures(
        self, frames: dict[int, ChunkedImage], samples: FrameSamples
    ) -> list[Decision]:
        """Judge each frame against the first of those that have strokes of the most classes."""
        reference = max(
            sorted(self.strokes), key=lambda time: np.count_nonzero(self.strokes[time].pixels)
        )
        first = list(frames).index(reference)
        patches = samples[first]
        if patches is None:
            raise InputError(f"time point {reference} has strokes, but no pixel with data")
        same = Exposure.uniform(len(self.image.channels))
        scribbled = [frames[time] for time in self.strokes]
        colours = class_colours(scribbled, self._strokes_on(frames), [same] * len(scribbled))
        adaptation = Adaptation.of([patches], colours)
        adapt = self.options.adapt or "auto"
        return adaptation.decide(samples, same, adapt, first)

    def _movie_codebook(self, frames: dict[int, ChunkedImage], executor: Executor) -> Codebook:
        """Select in those of some frames that have strokes, and in a few at even steps."""
        final = len(self.times) - 1
        steps = range(_FRAMES_SAMPLED)
        spread = [self.times[final * step // (_FRAMES_SAMPLED - 1)] for step in steps]
        chosen = dict.fromkeys([*self.strokes, *spread])
        images = [frames[time] for time in chosen if time in frames]
        strokes = self._strokes_on(frames)
        return Codebook.of(images, strokes, self.options.delta, self.options.tile, executor)

    def _strokes_on(self, frames: dict[int, ChunkedImage]) -> list[Strokes]:
        return [
            on_chunks(drawn, frames[time].chunks)
            for time, drawn in self.strokes.items()
            if time in frames
        ]


def _read_strokes(
    scribbles: object,
    chunked: ChunkedImage,
    options: Options,
    progress: Progress,
    cache: RasterCache | None,
) -> dict[int, Strokes]:
    """Return the strokes of each frame that has any, with one class table."""
    check_options(options, scribbles, edits=options.edits)
    image = chunked.image
    if image.times is None:
        return {image.time: strokes_on(scribbles, chunked, options, progress, 2, cache)}
    strokes = strokes_by_time(scribbles, image, options, progress)
    classes = join_classes(list(strokes.values()), options.classes or {})
    return {time: among_classes(drawn, classes) for time, drawn in strokes.items()}
