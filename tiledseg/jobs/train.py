"""Training: the stages of an index and a solve, over several images at once."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from tiledseg.algorithms.exposure.tones import Exposure, Patches
from tiledseg.classes import LabelClass, recoloured
from tiledseg.classify.classifier import Classifier
from tiledseg.classify.codebook import Codebook
from tiledseg.classify.exposure import Adaptation, class_colours, sample_images, type_gain
from tiledseg.classify.fit import fit
from tiledseg.classify.solution import Solution
from tiledseg.drawn.checks import Checks
from tiledseg.drawn.frames import join_classes, strokes_by_time
from tiledseg.drawn.outlines import Outlines
from tiledseg.drawn.strokes import Strokes, among_classes, notes_on, on_chunks
from tiledseg.errors import InputError
from tiledseg.io.image import Image
from tiledseg.io.scribbles import check_options
from tiledseg.io.scribbles.check_files import CheckFile
from tiledseg.jobs.input_spec import InputSpec, unfixed
from tiledseg.jobs.model import Model
from tiledseg.jobs.settings import resolved
from tiledseg.jobs.trained import TrainedModel, fingerprint
from tiledseg.label.findings import CheckedFrames, calibration_by
from tiledseg.label.frame import LabelledFrame
from tiledseg.measuring.learning import Teaching, learn
from tiledseg.measuring.population import classes_to_split
from tiledseg.measuring.scene import Scene
from tiledseg.options.declare import refuse_unknown, takes
from tiledseg.options.groups import FOR_TRAINING, Options, TeachingOptions
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.execution.staging import shareable
from tiledseg.pipeline.features.choice import network_for
from tiledseg.pipeline.indexing.ids import IdSource
from tiledseg.pipeline.source.chunked_image import ChunkedImage
from tiledseg.progress import Note, Progress, reporter, silent

_LEAST_IOU = 0.6
_LEAST_RECALL = 0.5


@dataclasses.dataclass(frozen=True)
class TrainingSet:
    """Training pairs that have been read and checked. A movie counts as its frames with strokes.

    `checks` and `outlines` are those of each of `images`.
    """

    input_spec: InputSpec
    images: list[ChunkedImage]
    strokes: list[Strokes]
    classes: tuple[LabelClass, ...]
    options: Options
    checks: list[Checks | None]
    split: list[LabelClass]
    outlines: list[Outlines | None]

    @classmethod
    def of(
        cls,
        pairs: Sequence[Sequence[object]],
        options: Options,
        progress: Progress,
        teaching: TeachingOptions | None = None,
    ) -> "TrainingSet":
        """Open the pairs at one resolution, and join their classes by name."""
        options = resolved(options)
        network = network_for(options.features)
        are_pairs = all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs)
        if not (pairs and are_pairs):
            raise InputError("give a list of one or more pairs: [(image, scribbles), ...]")
        check_options(options, *(scribbles for _, scribbles in pairs))
        spec = InputSpec.joined([InputSpec.of(image, options) for image, _ in pairs])
        for_image = unfixed(options)
        opened = [spec.open(image, for_image).image for image, _ in pairs]
        alone = [ChunkedImage.of(image, stride=options.stride) for image in opened]
        spec = dataclasses.replace(
            spec,
            network=network,
            depth=max(chunked.scales.depth for chunked in alone),
            stride=options.stride or max(max(chunked.stride) for chunked in alone),
        )
        teaching = teaching or TeachingOptions()
        given_outlines = _outlines_by_pair(teaching, len(pairs))
        images = []
        strokes = []
        outlines = []
        for number, (image, scribbles) in enumerate(pairs):
            given = given_outlines[number]
            chunked = spec.open(image, for_image, progress)
            outlined = None if given is None else Outlines.read(given, chunked.image)
            for frame, drawn in drawn_frames(chunked, scribbles, options, progress):
                images.append(frame)
                strokes.append(drawn)
                outlines.append(outlined)
                for note in notes_on(drawn):
                    progress(Note(f"{drawn.location or 'Strokes'}: {note.text}"))
        classes = join_classes(strokes, options.classes or {})
        strokes = [among_classes(drawn, classes) for drawn in strokes]
        checks = _checks_of([chunked.image for chunked in images], classes, options)
        classes = recoloured(classes, options.colours or {})
        split = classes_to_split(teaching.split or (), classes)
        return cls(spec, images, strokes, classes, options, checks, split, outlines)

    def learn(self, executor: Executor) -> TrainedModel:
        """Fit a model."""
        model, sources = self._classified(executor)
        if caution := _caution(model.solution, self.classes):
            executor.progress(caution)
        solution = self._calibrated(model.solution, sources, executor)
        rule = None
        if self.split:
            scenes = [Scene.computed(self._frame(solution, source)) for source in sources]
            rule = learn(list(map(Teaching, scenes, self.outlines)), self.split, executor.progress)
        return dataclasses.replace(model, solution=solution, rule=rule)

    def _classified(self, executor: Executor) -> tuple[TrainedModel, Sequence[IdSource]]:
        """Bring the images to one exposure as far as `adapt` allows, and fit the classifier."""
        options = self.options
        adapt = options.adapt or "auto"
        images = [chunked.with_images([shareable(chunked.image)]) for chunked in self.images]
        samples = [patches for patches in sample_images(images, executor) if patches]
        if len(samples) < len(images):
            raise InputError("an image has no pixel with data; if it has, try `nodata='none'`")
        starts = self._starts(samples)
        colours = class_colours(images, self.strokes, starts)
        adaptation, exposures = Adaptation.aligning(samples, starts, colours, adapt)
        exposed = [
            dataclasses.replace(chunked, exposure=exposure)
            for chunked, exposure in zip(images, exposures, strict=True)
        ]
        codebook = Codebook.of(exposed, self.strokes, options.delta, options.tile, executor)
        sources = [codebook.ids_of(chunked) for chunked in exposed]
        solution = fit(sources, self.strokes, options, executor, is_cohort=True)
        trained_on = tuple(fingerprint(chunked.image) for chunked in images)
        model = TrainedModel(
            self.classes,
            self.input_spec,
            codebook,
            solution,
            adaptation,
            adapt,
            trained_on=trained_on,
        )
        return model, sources

    def _frame(self, solution: Solution, source: IdSource) -> LabelledFrame:
        return LabelledFrame(source, solution.on(source), self.classes, solution.training_points)

    def _calibrated(
        self, solution: Solution, sources: Sequence[IdSource], executor: Executor
    ) -> Solution:
        if self.options.checks is None:
            return solution
        checked = [
            CheckedFrames([self._frame(solution, source)], checks)
            for source, checks in zip(sources, self.checks, strict=True)
            if checks
        ]
        if not (isinstance(solution, Classifier) and any(one.checks.answers for one in checked)):
            raise InputError(
                "`checks=` calibrate only the default solver, and need answered points on the "
                "images that have strokes"
            )
        calibration = calibration_by(checked, executor)
        if calibration is None:
            text = "The checks are too few, or do not improve the model, so it is not calibrated."
            executor.progress(Note(text, is_warning=True))
            return solution
        executor.progress(Note(f"Calibrated by {len(calibration.fitted):,} check points."))
        return calibration.applied_to(solution)

    def _starts(self, samples: list[Patches]) -> list[Exposure]:
        """Return the exposures that only bring all images to the model's stored type."""
        has_type = [chunked.image.dtype.name == self.input_spec.dtype for chunked in self.images]
        white = np.quantile(samples[has_type.index(True)].colours.max(axis=1), 0.998)
        starts = []
        for patches, is_same_type in zip(samples, has_type, strict=True):
            gain = 1.0 if is_same_type else type_gain(patches, white, None)
            starts.append(Exposure.uniform(patches.colours.shape[1], gain))
        return starts


def drawn_frames(
    chunked: ChunkedImage, scribbles: object, options: Options, progress: Progress
) -> Iterator[tuple[ChunkedImage, Strokes]]:
    """Yield each frame of a pair that has strokes, and those strokes on its chunks."""
    for time, drawn in strokes_by_time(scribbles, chunked.image, options, progress).items():
        yield chunked.with_images([chunked.image.at_time(time)]), on_chunks(drawn, chunked.chunks)


def _outlines_by_pair(teaching: TeachingOptions, pairs: int) -> list[object]:
    given = teaching.outlines
    if given is not None and not teaching.split:
        raise InputError("`outlines=` needs `split=`, with the classes that they are objects of")
    match given:
        case [{"geometry": _}, *_]:  # The features of one document.
            listed: list[object] = [given]
        case list() | tuple():
            listed = list(given)
        case _:
            listed = [given]
    if len(listed) > pairs:
        raise InputError(
            f"`outlines=` has {len(listed)} files for {pairs} pairs; give one for each"
        )
    return listed + [None] * (pairs - len(listed))


def _checks_of(
    images: Sequence[Image], classes: Sequence[LabelClass], options: Options
) -> list[Checks | None]:
    if options.checks is None:
        return [None] * len(images)
    is_for_many = len({image.name for image in images}) > 1
    file = dataclasses.replace(CheckFile.read(options.checks), is_for_many=is_for_many)
    file.require_answers()
    return [Checks.of(file, image, classes, options.classes or ()) for image in images]


def _caution(solution: Solution, classes: Sequence[LabelClass]) -> Note | None:
    """Say so if the model fails even on strokes, which lie where it is easy."""
    by_image = solution.by_image[~np.isnan(solution.by_image)]
    scores = zip(classes, solution.held_out, strict=False)
    weak = [f"{entry.name} {score:.0%}" for entry, score in scores if score < _LEAST_RECALL]
    if len(by_image) and by_image.mean() < _LEAST_IOU:
        found = f"a left-out image's strokes have a mean IoU of only {by_image.mean():.2f}"
    elif weak:
        found = f"of the strokes that it has not seen, it gets only {', '.join(weak)} right"
    else:
        return None
    return Note(
        f"This model's scores are too low to use it: {found}. Draw more strokes, of every class on "
        "every image; or try `adapt='always'` if the exposures differ, or `features='pretrained'`.",
        is_warning=True,
    )


@takes(*FOR_TRAINING, TeachingOptions)
def train(
    pairs: Sequence[tuple[object, object]], *, progress: Progress | bool = silent, **options: object
) -> Model:
    """Learn from strokes on a few images, for use on many.

    Parameters
    ----------
    pairs : sequence of (image, scribbles)
        Each as `segment` takes it. Classes are joined by name, and a pair need not have them all.
        Beside a single class, the other pairs' guesses on that image are learned too.
        The first calibrated image sets the resolution, to which the others are resampled.
    progress : callable or True, optional

    Returns
    -------
    Model

    Examples
    --------
    >>> import numpy as np, tiledseg
    >>> image = np.tile(np.repeat([1, 2], 32), (64, 1))  # Two halves, and a diagonal stroke.
    >>> scribbles = image * np.eye(64, dtype=int)
    >>> model = tiledseg.train([(image, scribbles), (image.T, scribbles.T)])
    >>> [entry.name for entry in model.classes]
    ['1', '2']
    """
    progress = reporter(progress)
    refuse_unknown(options, *FOR_TRAINING, TeachingOptions)
    given = Options.among(options).only(*FOR_TRAINING)
    teaching = TeachingOptions.among(options)
    return Model(TrainingSet.of(list(pairs), given, progress, teaching).learn(Executor(progress)))
