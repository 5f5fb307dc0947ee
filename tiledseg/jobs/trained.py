"""What strokes on a few images taught, and how another image is brought to it."""

import dataclasses
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tiledseg.algorithms.cells.rule import ObjectRule
from tiledseg.algorithms.exposure.tones import Exposure, Patches
from tiledseg.box import Box, triple
from tiledseg.classes import LabelClass
from tiledseg.classify.codebook import Codebook
from tiledseg.classify.exposure import Adaptation, Decision, FrameSamples, type_gain
from tiledseg.classify.solution import Solution
from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.hashing import checksum, digest
from tiledseg.io.image import Image
from tiledseg.jobs.input_spec import InputSpec
from tiledseg.json_types import Record
from tiledseg.options.groups import Adapt, Options
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.source.chunked_image import ChunkedImage
from tiledseg.progress import Note, Progress, silent

_PATCH = (1, 64, 64)


@dataclass(frozen=True)
class TrainedModel:
    """What lies behind a `Model`.

    Attributes
    ----------
    classes : tuple of LabelClass
    input_spec : InputSpec
        The resolution, channels and stored type that it expects.
    codebook : Codebook
        The scaling, the embedding and the representatives.
    solution : Solution
    adaptation : Adaptation or None
        The training images' tones. The oldest models have none.
    adapt : {"auto", "always", "never"}
        The default of `apply`.
    location : str or None
        Where it was opened from.
    stored_hash : str or None
        The hash that it had there, which an earlier format defines otherwise.
    trained_on : tuple of str
        The `fingerprint` of each training image. Earlier releases kept none.
    rule : ObjectRule or None
        How objects are parted, if it has learned that.
    """

    classes: tuple[LabelClass, ...]
    input_spec: InputSpec
    codebook: Codebook
    solution: Solution
    adaptation: Adaptation | None = None
    adapt: Adapt = "auto"
    location: str | None = None
    stored_hash: str | None = None
    trained_on: tuple[str, ...] = ()
    rule: ObjectRule | None = None

    @cached_property
    def content_hash(self) -> str:
        """A hash of the whole model."""
        return self.stored_hash or hash_of(self.settings, self.arrays)

    @property
    def held_out(self) -> list[float | None]:
        """Each training image's mean IoU on its strokes when it is left out, where it can be."""
        return [None if np.isnan(score) else float(score) for score in self.solution.by_image]

    @property
    def settings(self) -> Record:
        """All but its arrays, as it is stored."""
        spec = dataclasses.asdict(self.input_spec)
        if network := spec.pop("network"):  # Where the weights lie is not part of the hash.
            spec["network"] = network["digest"]
        settings = {
            "classes": [dataclasses.asdict(entry) for entry in self.classes],
            "standard": spec,
            "adapt": self.adapt,
            **self.solution.settings,
            **self.codebook.pilot.settings,
            **({"objects": self.rule.settings} if self.rule else {}),
        }
        return json.loads(json.dumps(settings))

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """Its arrays, by their stored names."""
        return {
            **self.codebook.pilot.arrays,
            "representatives": self.codebook.representatives,
            **self.solution.arrays,
            **(self.adaptation.arrays if self.adaptation else {}),
            **(self.rule.arrays if self.rule else {}),
        }

    def was_trained_on(self, image: Image) -> bool | None:
        """Return whether an image, as `open` gives it, had strokes; None if that is not known."""
        return fingerprint(image) in self.trained_on if self.trained_on else None

    def open(self, image: object, options: Options, progress: Progress = silent) -> ChunkedImage:
        """Open an image as the model will see it, or refuse it."""
        if options.adapt == "always" and self.adaptation is None:
            raise InputError("this model is too old to know its exposure; train it again")
        chunked = self.input_spec.open(image, options, progress)
        if caution := self._caution(options.adapt, chunked.image):
            progress(Note(caution, is_warning=True))
        return chunked

    def _caution(self, adapt: Adapt | None, image: Image) -> str | None:
        """Return how `adapt` is at odds with the way that the training images were matched."""
        if self.adaptation is None:
            return None
        if self.adaptation.degree == 0:
            if adapt != "always" or image.times:
                return None
            return (
                "This model was trained to leave a still image's exposure as it is. To match it, "
                "train again with `adapt='always'`."
            )
        # One training image is matched to itself, which changes nothing.
        if adapt or self.adaptation.known.is_measured or len(self.solution.by_image) < 2:
            return None
        return (
            "An earlier release trained this model on images whose exposures it had matched, which "
            "is no longer the default. Train it again, or give `adapt='always'` for the labels "
            "that it gave, if every image has every class."
        )

    def exposures(
        self,
        frames: Sequence[ChunkedImage],
        adapt: Adapt | None,
        executor: Executor,
        shared: Exposure | None = None,
    ) -> list[Decision]:
        """Return each frame's exposure. A tile of a mosaic has the one that all tiles share."""
        samples = self._sample(frames, adapt, executor)
        if shared and self.adaptation:
            return [self.adaptation.doubting(samples[0], shared)]
        return self._decide(samples, frames[0].image, adapt)

    def shared_exposure(self, tiles: Sequence[ChunkedImage], adapt: Adapt | None) -> Exposure:
        """Return one exposure for the tiles of a mosaic."""
        samples = list(filter(None, self._sample(tiles, adapt, Executor())))
        pooled = Patches.joined(samples) if samples else None
        return self._decide([pooled], tiles[0].image, adapt)[0].exposure

    def _sample(
        self, frames: Sequence[ChunkedImage], adapt: Adapt | None, executor: Executor
    ) -> Sequence[Patches | None]:
        """Return what `_decide` needs of each frame. If that is nothing, no pixel is read."""
        is_same_type = frames[0].image.dtype.name == self.input_spec.dtype
        if is_same_type and (self.adaptation is None or (adapt or self.adapt) == "never"):
            return [None] * len(frames)
        return FrameSamples(frames, executor)

    def _decide(
        self, samples: Sequence[Patches | None], image: Image, adapt: Adapt | None
    ) -> list[Decision]:
        """Return the exposure of each frame that was sampled."""
        gain = 1.0
        if image.dtype.name != self.input_spec.dtype:
            known = self.adaptation.known if self.adaptation else None
            first_with_data = next(filter(None, samples), None)
            gain = type_gain(first_with_data, self.codebook.pilot.mix.high.max(), known)
        start = Exposure.uniform(len(image.channels), gain)
        if self.adaptation is None:
            return [Decision(start)] * len(samples)
        return self.adaptation.decide(samples, start, adapt or self.adapt)


def fingerprint(image: Image) -> str:
    """Return a hash of an image's shape and of a few of its patches, which gives no name away."""
    shape = np.array(image.grid.shape)
    whole = Box.of_shape(image.grid.shape)
    corners = [triple(shape * share) for share in (1 / 4, 1 / 2, 3 / 4)]
    first = image.at_time(0)
    patches = [first.read(Box.of_shape(_PATCH).shifted(at) & whole).pixels for at in corners]
    # Where those are blank, as glass or padding may be, only the name can tell.
    name = storage.stem(image.name) if all(np.ptp(patch) == 0 for patch in patches) else None
    return digest(image.grid.shape, checksum(*patches), name)


def hash_of(settings: Record, arrays: dict[str, np.ndarray]) -> str:
    """Return the hash of a model's `settings` and `arrays`."""
    return digest(settings, checksum(*arrays.values()))
