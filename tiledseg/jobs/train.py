"""Training: the stages of an index and a solve, over several images at once."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from tiledseg.algorithms.exposure.tones import Exposure, Patches
from tiledseg.classes import LabelClass, recoloured
from tiledseg.classify.codebook import Codebook
from tiledseg.classify.exposure import Adaptation, class_colours, sample_images, type_gain
from tiledseg.classify.fit import fit
from tiledseg.drawn.frames import join_classes, strokes_by_time
from tiledseg.drawn.strokes import Strokes, among_classes, notes_on, on_chunks
from tiledseg.errors import InputError
from tiledseg.io.scribbles import check_options
from tiledseg.jobs.input_spec import InputSpec
from tiledseg.jobs.model import Model
from tiledseg.jobs.settings import resolved
from tiledseg.jobs.trained import TrainedModel
from tiledseg.options.declare import takes
from tiledseg.options.groups import FOR_TRAINING, Options
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.execution.staging import shareable
from tiledseg.pipeline.features.choice import network_for
from tiledseg.pipeline.source.chunked_image import ChunkedImage
from tiledseg.progress import Note, Progress, silent


@dataclasses.dataclass(frozen=True)
class TrainingSet:
    """Training pairs that have been read and checked. A movie counts as its frames with strokes."""

    input_spec: InputSpec
    images: list[ChunkedImage]
    strokes: list[Strokes]
    classes: tuple[LabelClass, ...]
    options: Options

    @classmethod
    def of(
        cls, pairs: Sequence[Sequence[object]], options: Options, progress: Progress
    ) -> "TrainingSet":
        """Open the pairs at one resolution, and join their classes by name."""
        options = resolved(options)
        network = network_for(options.features)
        are_pairs = all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs)
        if not (pairs and are_pairs):
            raise InputError("give a list of one or more pairs: [(image, scribbles), ...]")
        check_options(options, *(scribbles for _, scribbles in pairs))
        spec = InputSpec.joined([InputSpec.of(image, options) for image, _ in pairs])
        for_image = options.updated(level=None, mpp=None, channels=None)
        opened = [spec.open(image, for_image).image for image, _ in pairs]
        alone = [ChunkedImage.of(image, stride=options.stride) for image in opened]
        spec = dataclasses.replace(
            spec,
            network=network,
            depth=max(chunked.scales.depth for chunked in alone),
            stride=options.stride or max(max(chunked.stride) for chunked in alone),
        )
        images, strokes = [], []
        for image, scribbles in pairs:
            chunked = spec.open(image, for_image, progress)
            for time, drawn in strokes_by_time(scribbles, chunked.image, options, progress).items():
                images.append(chunked.with_images([chunked.image.at_time(time)]))
                strokes.append(on_chunks(drawn, chunked.chunks))
                for note in notes_on(drawn):
                    progress(Note(f"{drawn.location or 'Strokes'}: {note.text}"))
        classes = join_classes(strokes, options.classes or {})
        strokes = [among_classes(drawn, classes) for drawn in strokes]
        return cls(spec, images, strokes, recoloured(classes, options.colours or {}), options)

    def learn(self, executor: Executor) -> TrainedModel:
        """Bring the images to one exposure as far as `adapt` allows, and fit a model."""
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
        return TrainedModel(self.classes, self.input_spec, codebook, solution, adaptation, adapt)

    def _starts(self, samples: list[Patches]) -> list[Exposure]:
        """Return the exposures that only bring all images to the model's stored type."""
        has_type = [chunked.image.dtype.name == self.input_spec.dtype for chunked in self.images]
        white = np.quantile(samples[has_type.index(True)].colours.max(axis=1), 0.998)
        starts = []
        for patches, is_same_type in zip(samples, has_type, strict=True):
            gain = 1.0 if is_same_type else type_gain(patches, white, None)
            starts.append(Exposure.uniform(patches.colours.shape[1], gain))
        return starts


@takes(*FOR_TRAINING)
def train(
    pairs: Sequence[tuple[object, object]], *, progress: Progress = silent, **options: object
) -> Model:
    """Learn from strokes on a few images, for use on many.

    Parameters
    ----------
    pairs : sequence of (image, scribbles)
        Each as `segment` takes it. Classes are joined by name, and a pair need not have them all.
        The first calibrated image sets the resolution, to which the others are resampled.
    progress : callable, optional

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
    given = Options.allowing(FOR_TRAINING, options)
    return Model(TrainingSet.of(list(pairs), given, progress).learn(Executor(progress)))
