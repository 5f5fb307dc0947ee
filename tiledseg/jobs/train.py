"""Training: the stages of an index and a solve, over several images at once."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Unpack

import numpy as np

from tiledseg.algorithms.exposure.tones import Exposure, Patches
from tiledseg.classes import LabelClass, recoloured
from tiledseg.classify.exposure import (
    Adapt,
    Adaptation,
    check_adapt,
    class_colours,
    sample_images,
    type_gain,
)
from tiledseg.drawn.frames import join_classes, strokes_by_time
from tiledseg.drawn.strokes import Strokes
from tiledseg.errors import InputError
from tiledseg.io.options import ImageOptions
from tiledseg.io.scribbles import check_options
from tiledseg.io.scribbles.base import ScribbleOptions
from tiledseg.jobs.build import check_delta
from tiledseg.jobs.index import Solver, check_method, stride_for
from tiledseg.jobs.input_spec import InputSpec
from tiledseg.jobs.job import split_options
from tiledseg.jobs.learning import learn
from tiledseg.jobs.model import Model
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.execution.staging import shareable
from tiledseg.pipeline.features.choice import network_for
from tiledseg.pipeline.features.network import Network
from tiledseg.pipeline.source.chunked_image import ChunkedImage
from tiledseg.progress import Note, Progress, silent


class TrainOptions(ImageOptions, ScribbleOptions, total=False):
    """The options for the images and for the scribbles, together."""


@dataclasses.dataclass(frozen=True)
class TrainingSet:
    """Training pairs that have been read and checked. A movie counts as its frames with strokes."""

    input_spec: InputSpec
    images: list[ChunkedImage]
    strokes: list[Strokes]
    classes: tuple[LabelClass, ...]

    @classmethod
    def of(
        cls,
        pairs: Sequence[tuple[Any, Any]],
        options: Any,
        stride: int | None,
        network: Network | None,
        progress: Progress,
    ) -> "TrainingSet":
        """Open the pairs at one resolution, and join their classes by name."""
        if not pairs or not all(isinstance(p, tuple | list) and len(p) == 2 for p in pairs):
            raise InputError("give a list of one or more pairs: [(image, scribbles), ...]")
        for_image, reading = split_options(options)
        check_options(reading, *(scribbles for _, scribbles in pairs))
        spec = InputSpec.joined([InputSpec.of(image, for_image) for image, _ in pairs])
        for_image |= dict.fromkeys(("level", "mpp", "channels"))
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
            for time, drawn in strokes_by_time(scribbles, chunked.image, reading, progress).items():
                images.append(chunked.with_images([chunked.image.at_time(time)]))
                strokes.append(drawn.on_chunks(chunked.chunks))
                for note in drawn.notes():
                    progress(Note(f"{drawn.location or 'Strokes'}: {note.text}"))
        classes = join_classes(strokes, reading.get("classes") or {})
        return cls(spec, images, [one.among(classes) for one in strokes], classes)

    def learn(
        self,
        solver: Solver,
        adapt: Adapt,
        delta: float | None,
        tile: int | None,
        executor: Executor,
    ) -> Model:
        """Bring the images to one exposure as far as `adapt` allows, and fit a model."""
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
        found = learn(exposed, self.strokes, solver, delta, tile, executor, is_cohort=True)
        return Model(
            self.classes,
            self.input_spec,
            found.pilot,
            found.representatives,
            found.solution,
            adaptation,
            adapt,
        )

    def _starts(self, patches: list[Patches]) -> list[Exposure]:
        """Return the exposures that only bring all images to the model's stored type."""
        is_same = [chunked.image.dtype.name == self.input_spec.dtype for chunked in self.images]
        white = np.quantile(patches[is_same.index(True)].colours.max(axis=1), 0.998)
        return [
            Exposure.uniform(own.colours.shape[1], 1.0 if same else type_gain(own, white, None))
            for own, same in zip(patches, is_same, strict=True)
        ]


def train(
    pairs: Sequence[tuple[Any, Any]],
    *,
    solver: Solver = "guided",
    adapt: Adapt = "auto",
    delta: float | None = None,
    stride: int | None = None,
    features: str | None = None,
    colours: Mapping[str, Any] | None = None,
    tile: int | None = None,
    progress: Progress = silent,
    **options: Unpack[TrainOptions],
) -> Model:
    """Learn from strokes on a few images, for use on many.

    Parameters
    ----------
    pairs : sequence of (image, scribbles)
        Each as `segment` takes it. Classes are joined by name, and a pair need not have them all.
        The first calibrated image sets the resolution, to which the others are resampled.
    solver : {"guided", "published"}
    adapt : {"auto", "always", "never"}
        Whether images are matched in exposure; see `Model.apply`, whose default this becomes.
    delta, stride
        See `build_index`.
    features : str, optional
        ``"pretrained"`` or ``"pretrained:NAME"``.
    colours : mapping, optional
        See `ResultOptions`.
    tile : int, optional
        Side, in pixels, of one task's work. It changes nothing in the model.
    progress : callable, optional
    **options
        See `ImageOptions` and `ScribbleOptions`. `spacing` is for images that state none.

    Returns
    -------
    Model
    """
    check_method("classes", solver, network := network_for(features))
    check_delta(delta)
    check_adapt(adapt)
    found = TrainingSet.of(list(pairs), options, stride_for(solver, stride), network, progress)
    found = dataclasses.replace(found, classes=recoloured(found.classes, colours or {}))
    return found.learn(solver, adapt or "auto", delta, tile, Executor(progress))
