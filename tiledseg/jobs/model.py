"""A trained model, and its stored form: a zarr group whose attributes hold the settings."""

import dataclasses
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import zarr

from tiledseg import old_formats
from tiledseg.algorithms.exposure.tones import Exposure, Patches
from tiledseg.algorithms.labelling.published import WideSmoothing
from tiledseg.classes import LabelClass, class_from_record
from tiledseg.classify.classifier import Classifier
from tiledseg.classify.codebook import Codebook
from tiledseg.classify.exposure import Adaptation, Decision, sample_images, type_gain
from tiledseg.classify.published import SmoothedScores
from tiledseg.classify.solution import Solution
from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.destination import Destination
from tiledseg.io.hashing import checksum, digest
from tiledseg.io.image import Image
from tiledseg.io.images import reading, zarr_array
from tiledseg.io.outputs.base import SOFTWARE
from tiledseg.jobs.input_spec import InputSpec
from tiledseg.options.declare import takes
from tiledseg.options.groups import FOR_APPLYING, Adapt, Options
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.features.choice import network_for
from tiledseg.pipeline.indexing.manifest import network_of
from tiledseg.pipeline.indexing.records import Pilot
from tiledseg.pipeline.source.chunked_image import ChunkedImage
from tiledseg.progress import Progress, silent
from tiledseg.results.result import Result

FORMAT = 3
KIND = "tiledseg model"
_UNHASHED = ("kind", "format", "name", "arrays", "network")


@dataclass(frozen=True)
class Model:
    """What strokes on a few images taught. Get one from `train` or `open_model`.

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
    """

    classes: tuple[LabelClass, ...]
    input_spec: InputSpec
    codebook: Codebook
    solution: Solution
    adaptation: Adaptation | None = None
    adapt: Adapt = "auto"
    location: str | None = None
    stored_hash: str | None = None

    @cached_property
    def content_hash(self) -> str:
        """A hash of the whole model."""
        return self.stored_hash or _hash(self._settings(), self._arrays())

    @property
    def held_out(self) -> list[float | None]:
        """Each training image's mean IoU on its strokes when it is left out, where it can be."""
        return [None if np.isnan(score) else float(score) for score in self.solution.by_image]

    @property
    def representatives(self) -> np.ndarray:
        """The points ``(n, 16)`` that stand for all pixels."""
        return self.codebook.representatives

    @takes(*FOR_APPLYING)
    def apply(self, image: object, *, progress: Progress = silent, **options: object) -> Result:
        """Label an image lazily, in one pass and without an index.

        The model fixes `level`, `mpp` and `channels`, and `spacing` is for an image that has none.

        Parameters
        ----------
        image : path, URL, or numpy, zarr, dask or xarray array
            It is brought to the model's resolution and stored type.
        progress : callable, optional

        Returns
        -------
        Result
        """
        from tiledseg.jobs.job import Job  # Imported late, since a job may take a model.

        return Job.of(image, self, Options.allowing(FOR_APPLYING, options), progress).run(progress)

    def open(self, image: object, options: Options, progress: Progress = silent) -> ChunkedImage:
        """Open an image as the model will see it, or refuse it."""
        if options.adapt == "always" and self.adaptation is None:
            raise InputError("this model is too old to know its exposure; train it again")
        return self.input_spec.open(image, options, progress)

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
    ) -> list[Patches | None]:
        """Return what `_decide` needs of each frame. If that is nothing, no pixel is read."""
        is_same_type = frames[0].image.dtype.name == self.input_spec.dtype
        if is_same_type and (self.adaptation is None or (adapt or self.adapt) == "never"):
            return [None] * len(frames)
        return sample_images(frames, executor)

    def _decide(
        self, samples: Sequence[Patches | None], image: Image, adapt: Adapt | None
    ) -> list[Decision]:
        """Return the exposure of each frame that was sampled."""
        gain = 1.0
        if image.dtype.name != self.input_spec.dtype:
            known = self.adaptation.known if self.adaptation else None
            gain = type_gain(
                next(filter(None, samples), None), self.codebook.pilot.mix.high.max(), known
            )
        start = Exposure.uniform(len(image.channels), gain)
        if self.adaptation is None:
            return [Decision(start)] * len(samples)
        return self.adaptation.decide(samples, start, adapt or self.adapt)

    def save(self, path: storage.PathLike, *, overwrite: bool = False) -> None:
        """Write the model as a folder. An existing one is replaced only if `overwrite` is set."""
        destination, arrays = Destination(storage.locate(path)), self._arrays()
        destination.check(overwrite, ())
        name = _hash(self._settings(), arrays)
        facts = {"kind": KIND, "format": FORMAT, "name": name, "arrays": list(arrays)}
        if network := self.input_spec.network:
            facts["network"] = network.to_record()
        attributes = {SOFTWARE: facts | self._settings()}
        with destination.claimed():
            destination.check(overwrite, ())
            group = zarr.create_group(destination.draft, zarr_format=2, attributes=attributes)
            for key, array in arrays.items():
                group.create_array(key, data=array)
            destination.publish(destination.draft)

    def _settings(self) -> dict[str, Any]:
        spec = dataclasses.asdict(self.input_spec)
        if network := spec.pop("network"):  # Where the weights lie is not part of the hash.
            spec["network"] = network["digest"]
        settings = {
            "classes": [dataclasses.asdict(entry) for entry in self.classes],
            "standard": spec,
            "adapt": self.adapt,
            **self.solution.settings,
            **self.codebook.pilot.settings,
        }
        return json.loads(json.dumps(settings))

    def _arrays(self) -> dict[str, np.ndarray]:
        arrays = self.codebook.pilot.arrays | {"representatives": self.representatives}
        return arrays | self.solution.arrays | (self.adaptation.arrays if self.adaptation else {})


def _hash(settings: dict[str, Any], arrays: dict[str, np.ndarray]) -> str:
    return digest(settings, checksum(*arrays.values()))


def model_record(location: str) -> dict[str, Any] | None:
    """Return a model's settings, or None if there is no model there."""
    attributes = storage.read_record(f"{location}/.zattrs")
    record = attributes.get(SOFTWARE) if isinstance(attributes, dict) else None
    return record if isinstance(record, dict) and record.get("kind") == KIND else None


def open_model(path: storage.PathLike, *, features: object = None) -> Model:
    """Open a model that `Model.save` or ``tiledseg train`` wrote.

    If it has a pretrained network, ``features="pretrained:FOLDER"`` names a copy of the weights.
    """
    location = storage.locate(path)
    if (record := model_record(location)) is None:
        problem = "is not a model" if storage.exists(location) else "does not exist"
        raise InputError(f"{location} {problem}; make one with tiledseg train")
    if record["format"] not in range(1, FORMAT + 1):
        raise InputError(
            f"{location} has model format {record['format']}, and this tiledseg reads up to "
            f"{FORMAT}; upgrade tiledseg"
        )
    network = network_of(record)
    if features is not None:
        given = network_for(features)
        if not (network and given and given.digest == network.digest):
            raise InputError(
                f"{location} was trained with {network or 'no network'}, not with the weights of "
                f"{given}; leave out `features=`, or train again"
            )
        network = given
    with reading(location):
        group: Any = zarr_array.open_node(location)
        arrays = {name: group[name][:] for name in record["arrays"]}
        settings = {key: value for key, value in record.items() if key not in _UNHASHED}
        if _hash(settings, arrays) != record["name"]:
            raise InputError(
                f"the model {location} is damaged or was edited; copy or train it again"
            )
        if record["format"] < FORMAT:
            record, arrays = old_formats.model(record, arrays)
        return Model(
            tuple(map(class_from_record, record["classes"])),
            InputSpec(**record["standard"] | {"network": network}),
            Codebook(Pilot.from_parts(record, arrays), arrays["representatives"]),
            _solution_of(record, arrays),
            Adaptation.from_arrays(arrays) if "tones_centres" in arrays else None,
            record["adapt"],
            location,
            record["name"],
        )


def _solution_of(record: dict[str, Any], arrays: dict[str, np.ndarray]) -> Solution:
    if smoothing := record.get("smoothing"):
        return SmoothedScores(arrays["scores"], arrays["nodes"], WideSmoothing(**smoothing))
    return Classifier.from_parts(record, arrays)
