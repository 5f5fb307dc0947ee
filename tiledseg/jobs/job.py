"""The one route to a result, for Python, the command line and the viewers.

    options ──> Job ──> sources of ids ──> fit ──> Solution.on(frame) ──> Result

A still image is one frame, whose ids an index keeps. A movie has several, whose ids are computed
as they are needed. A model brings its own representatives and solution.
"""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from tiledseg.algorithms.exposure.tones import Exposure
from tiledseg.classify.codebook import Codebook
from tiledseg.classify.exposure import Adaptation, Decision, class_colours, doubts, sample_images
from tiledseg.classify.fit import fit
from tiledseg.classify.prediction import Predictor
from tiledseg.classify.solution import Solution
from tiledseg.drawn.frames import join_classes, strokes_by_time
from tiledseg.drawn.rasterize import RasterCache
from tiledseg.drawn.strokes import Strokes, among_classes, on_chunks, strokes_on
from tiledseg.errors import DamagedIndexError, InputError, StaleIndexError
from tiledseg.io.hashing import digest
from tiledseg.io.image import Image, image_with
from tiledseg.io.scribbles import check_options
from tiledseg.jobs.build import index_for
from tiledseg.jobs.index import Index
from tiledseg.jobs.model import Model
from tiledseg.jobs.settings import resolved
from tiledseg.label.finishing import Finishing
from tiledseg.label.objects import connect, require_objects_fit
from tiledseg.label.segmentation import LabelledFrame
from tiledseg.options.groups import FOR_APPLYING, IndexOptions, Options, ResultOptions
from tiledseg.pipeline.execution import staging
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.indexing.ids import IdSource
from tiledseg.pipeline.source.chunked_image import ChunkedImage
from tiledseg.progress import Note, Progress
from tiledseg.results.result import Result, require_indexed

Outcome = TypeVar("Outcome")

_FRAMES_SAMPLED = 4  # Besides those with strokes, so that the embedding knows what appears later.
_ATTEMPTS = 3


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
    model : Model or None
    exposure : Exposure or None
        For a tile of a mosaic: that of all the tiles.
    """

    chunked: ChunkedImage
    options: Options
    finishing: Finishing
    strokes: dict[int, Strokes]
    model: Model | None = None
    exposure: Exposure | None = None

    @classmethod
    def of(
        cls,
        image: object,
        teacher: object,
        options: Options,
        progress: Progress,
        index: Index | None = None,
    ) -> "Job":
        """Read everything, or refuse it, before any slow work begins.

        The teacher is scribbles or a `Model`. An `index` of the image saves reading them again.
        """
        model, strokes = None, {}
        if isinstance(teacher, Model):
            if unused := options.given().keys() - options.only(*FOR_APPLYING).given().keys():
                raise InputError(f"`{min(unused)}=` does not apply to a model")
            model, classes = teacher, teacher.classes
            chunked = model.open(image, options, progress)
        else:
            options = resolved(options)
            chunked = index.ids.chunked if index else ChunkedImage.of(image_with(image, options))
            strokes = _read_strokes(
                teacher, chunked, options, progress, index.rasters if index else None
            )
            classes = next(iter(strokes.values())).classes
        opened = image if isinstance(image, Image) and not model else chunked.image
        chunked = dataclasses.replace(chunked, image=opened)
        names = options.part(ResultOptions).given()
        finishing = Finishing(classes).updated(options, names, opened, progress)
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
        """Those that decide the index. An object may be connected through any pixel."""
        regions = self.finishing.regions if self.options.mode == "classes" else None
        return self.options.only(IndexOptions).updated(regions=regions, tile=self.options.tile)

    @property
    def join_bytes(self) -> int:
        """The memory that objects mode needs for its largest join."""
        return require_objects_fit(self.chunked, self.strokes[self.times[0]], self.options.solver)

    def index(self, progress: Progress, overwrite: bool = False) -> Index:
        """Build the index, or open it. Labelling checks every tile, so this checks none."""
        frame = self.image.at_time(self.image.time) if self.image.times else self.image
        return index_for(frame, self.options.index, self.index_options, progress, overwrite, False)

    def run(
        self, progress: Progress, index: Index | None = None, solution: Solution | None = None
    ) -> Result:
        """Return the lazy result. What is given is not built or solved again."""
        executor = Executor(progress)
        if self.uses_index:
            index = index or self.index(progress)
            require_indexed(
                index.ids, self.finishing.regions if self.options.mode == "classes" else None
            )
            sources: dict[int, IdSource] = {self.times[0]: index.ids}
        else:
            index, sources = None, self._computed_sources(executor)
        strokes = {t: on_chunks(one, sources[t].chunked.chunks) for t, one in self.strokes.items()}
        if self.model:
            solution = self.model.solution
        elif solution is None:
            taught = [sources[time] for time in strokes], list(strokes.values())
            solution = fit(
                *taught, self.options.solver, executor, memory=index.memory if index else None
            )
        frames = []
        for time in self.times:
            # Strokes favour their class around them. Among frames, that would look like a change.
            own = strokes.get(time) if len(self.times) == 1 else None
            predictor: Predictor = solution.on(sources[time], own)
            if index and own and self.options.mode == "objects":
                predictor = connect(
                    index.ids, own, solution, index.memory, self.options.tile, executor
                )
            classes, points = self.finishing.predicted, solution.training_points
            frames.append(LabelledFrame(sources[time], predictor, classes, points, own))
        inputs = [*self.inputs, *([index.location] if index else [])]
        pyramid = index.id_pyramid if index else None
        return Result(self.image, frames, inputs, self.options.tile, pyramid, self.finishing)

    def run_repairing(
        self, work: Callable[[Result], Outcome], progress: Progress, rebuild: bool
    ) -> tuple[Index | None, Outcome]:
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

    def _refuse_idle_options(self) -> None:
        if self.options.adapt and not (self.model or self.image.times):
            raise InputError("`adapt=` is for a model or a movie; one image has one exposure")
        if self.options.index is not None and not self.uses_index:
            raise InputError("a movie is labelled without an index; leave out `index=`")
        if self.options.mode == "objects" and not self.uses_index:
            raise InputError(
                "objects mode labels one frame from its own strokes; choose one `time=`"
            )
        if self.options.mode == "objects":
            self.join_bytes  # noqa: B018  It refuses what will not fit.

    def _computed_sources(self, executor: Executor) -> dict[int, IdSource]:
        """Return the ids of each frame that is labelled or drawn on, at its own exposure."""
        times = sorted({*self.times, *self.strokes})
        movie = self.image.at_times(times) if self.image.times else self.image
        shared = staging.shareable(movie)
        first = self.chunked.with_images([shared.at_time(times[0])])
        if not self.model:
            first = ChunkedImage.of(first.image, self.options.features, self.options.stride)
        if first.features.inputs:
            raise InputError("ready-made features are of one frame; for a movie, give a function")
        if first.features.network:
            first.features.network.fetch()
        frames = {time: first.with_images([shared.at_time(time)]) for time in times}
        decisions, has_data = self._exposures(frames, executor)
        for note in doubts(decisions, movie):
            executor.progress(note)
        for time, decision in zip(times, decisions, strict=True):
            frames[time] = dataclasses.replace(frames[time], exposure=decision.exposure)
        codebook = self.model.codebook if self.model else self._codebook(frames, has_data, executor)
        name = staging.identity(self.image)
        return {time: codebook.ids_of(one, digest(name, time)) for time, one in frames.items()}

    def _exposures(
        self, frames: dict[int, ChunkedImage], executor: Executor
    ) -> tuple[list[Decision], set[int]]:
        """Judge each frame against a model's images, or else the first frame that has strokes."""
        if self.model:
            return self.model.exposures(
                list(frames.values()), self.options.adapt, executor, self.exposure
            ), set()
        samples = sample_images(list(frames.values()), executor)
        reference = list(frames).index(min(self.strokes))
        if (patches := samples[reference]) is None:
            raise InputError(f"time point {min(self.strokes)} has strokes, but no pixel with data")
        same = Exposure.uniform(len(self.image.channels))
        drawn = [on_chunks(one, frames[time].chunks) for time, one in self.strokes.items()]
        colours = class_colours([frames[time] for time in self.strokes], drawn, [same] * len(drawn))
        adaptation = Adaptation.of([patches], colours)
        decisions = adaptation.decide(samples, same, self.options.adapt or "auto", reference)
        return decisions, {time for time, one in zip(frames, samples, strict=True) if one}

    def _codebook(
        self, frames: dict[int, ChunkedImage], has_data: set[int], executor: Executor
    ) -> Codebook:
        last = len(self.times) - 1
        spread = [self.times[last * n // (_FRAMES_SAMPLED - 1)] for n in range(_FRAMES_SAMPLED)]
        chosen = [time for time in dict.fromkeys([*self.strokes, *spread]) if time in has_data]
        drawn = [on_chunks(self.strokes[t], frames[t].chunks) for t in chosen if t in self.strokes]
        images = [frames[time] for time in chosen]
        return Codebook.of(images, drawn, self.options.delta, self.options.tile, executor)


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
    return {time: among_classes(one, classes) for time, one in strokes.items()}


def repairing(
    build: Callable[[bool], Index],
    work: Callable[[Index], Outcome],
    progress: Progress,
    rebuild: bool,
) -> tuple[Index, Outcome]:
    """Do some work on an index, again if need be. `build` is told whether to overwrite it."""
    overwrite, indexed = False, 0
    for attempts_left in reversed(range(_ATTEMPTS)):
        try:
            index = build(overwrite)
            index.tiles_indexed = indexed = indexed + index.tiles_indexed
            outcome = work(index)
            break
        except (StaleIndexError, DamagedIndexError) as error:
            overwrite = isinstance(error, StaleIndexError)
            if overwrite and not rebuild:
                raise InputError(
                    f"{error}; choose another index, or give `overwrite=True`"
                ) from error
            if not attempts_left:
                raise
            progress(Note(f"Indexing again, because {error.args[0]}."))
    return index, outcome
