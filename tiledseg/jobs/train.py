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
        network, stride = network_for(options.features), options.stride
        if not pairs or not all(isinstance(p, tuple | list) and len(p) == 2 for p in pairs):
            raise InputError("give a list of one or more pairs: [(image, scribbles), ...]")
        check_options(options, *(scribbles for _, scribbles in pairs))
        spec = InputSpec.joined([InputSpec.of(image, options) for image, _ in pairs])
        for_image = options.updated(level=None, mpp=None, channels=None)
        alone = [
            ChunkedImage.of(spec.open(image, for_image).image, stride=stride) for image, _ in pairs
        ]
        depth = max(one.scales.depth for one in alone)
        spec = dataclasses.replace(
            spec,
            network=network,
            depth=depth,
            stride=stride or max(max(one.stride) for one in alone),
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
        strokes = [among_classes(one, classes) for one in strokes]
        return cls(spec, images, strokes, recoloured(classes, options.colours or {}), options)

    def learn(self, executor: Executor) -> Model:
        """Bring the images to one exposure as far as `adapt` allows, and fit a model."""
        options, adapt = self.options, self.options.adapt or "auto"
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
        solution = fit(sources, self.strokes, options.solver, executor, is_cohort=True)
        return Model(self.classes, self.input_spec, codebook, solution, adaptation, adapt)

    def _starts(self, patches: list[Patches]) -> list[Exposure]:
        """Return the exposures that only bring all images to the model's stored type."""
        is_same = [chunked.image.dtype.name == self.input_spec.dtype for chunked in self.images]
        white = np.quantile(patches[is_same.index(True)].colours.max(axis=1), 0.998)
        return [
            Exposure.uniform(own.colours.shape[1], 1.0 if same else type_gain(own, white, None))
            for own, same in zip(patches, is_same, strict=True)
        ]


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
    """
    given = Options.allowing(FOR_TRAINING, options)
    return TrainingSet.of(list(pairs), given, progress).learn(Executor(progress))
