"""A trained model, and its stored form: a zarr group whose attributes hold the settings."""

import dataclasses
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Unpack

import numpy as np
import zarr

from tiledseg.algorithms.exposure.tones import Exposure, Patches
from tiledseg.algorithms.labelling.published import WideSmoothing
from tiledseg.algorithms.labelling.stacking import Stack
from tiledseg.classes import LabelClass
from tiledseg.classify.classifier import Solution
from tiledseg.classify.exposure import (
    Adapt,
    Adaptation,
    Decision,
    check_adapt,
    doubts,
    sample_images,
    type_gain,
)
from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.destination import Destination
from tiledseg.io.hashing import checksum, digest
from tiledseg.io.image import Image
from tiledseg.io.images import ome_zarr, reading
from tiledseg.io.options import ImageOptions
from tiledseg.io.outputs.base import SOFTWARE
from tiledseg.jobs.input_spec import InputSpec
from tiledseg.jobs.learning import Learned
from tiledseg.label.finishing import Finishing, ResultOptions, take_result_options
from tiledseg.pipeline.execution import staging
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


class ApplyOptions(ImageOptions, ResultOptions, total=False):
    """The options for the image and for the result, together."""


@dataclass(frozen=True)
class Model:
    """What strokes on a few images taught. Get one from `train` or `open_model`.

    Attributes
    ----------
    classes : tuple of LabelClass
    input_spec : InputSpec
        The resolution, channels and stored type that it expects.
    pilot : Pilot
        The scaling, the embedding, and the set that each chunk starts from.
    representatives : ndarray of shape (n, 16)
    solution : Solution
    adaptation : Adaptation or None
        The training images' tones. A model of format 1 has none.
    adapt : {"auto", "always", "never"}
        The default of `apply`.
    location : str or None
        Where it was opened from.
    stored_hash : str or None
        The hash that it had there, which an earlier format defines otherwise.
    """

    classes: tuple[LabelClass, ...]
    input_spec: InputSpec
    pilot: Pilot
    representatives: np.ndarray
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
        if not isinstance(stack := self.solution.method, Stack):
            return []
        return [None if np.isnan(score) else float(score) for score in stack.by_image]

    def apply(
        self,
        image: Any,
        *,
        adapt: Adapt | None = None,
        tile: int | None = None,
        progress: Progress = silent,
        **options: Unpack[ApplyOptions],
    ) -> Result:
        """Label an image lazily, in one pass and without an index.

        Parameters
        ----------
        image : path, URL, or numpy, zarr, dask or xarray array
            It is brought to the model's resolution and stored type.
        adapt : {"auto", "always", "never"}, optional
            Whether it is matched to the training images' exposure. ``auto`` does so only if all of
            its tones have moved together. The default is what the model was trained with.
        tile : int, optional
            Side, in pixels, of one task's work. It changes no label.
        progress : callable, optional
        **options
            See `ImageOptions` and `ResultOptions`. The model fixes `level`, `mpp` and `channels`,
            and `spacing` is for an image that states none.

        Returns
        -------
        Result
        """
        return self.label(image, dict(options, adapt=adapt), tile, progress)

    def label(
        self,
        image: Any,
        options: Any,
        tile: int | None,
        progress: Progress,
        decided: Decision | None = None,
    ) -> Result:
        """Do `apply`'s work. A tile of a mosaic has the exposure that was `decided` for all."""
        chunked, finishing = self.open(image, options, progress)
        if self.input_spec.network:
            self.input_spec.network.fetch()
        opened, shared = chunked.image, staging.shareable(chunked.image)
        times = opened.times or [opened.time]
        frames = [chunked.with_images([shared.at_time(time)]) for time in times]
        samples = self.sample(frames, options.get("adapt"), Executor(progress))
        if decided and self.adaptation:
            decisions = [self.adaptation.doubting(samples[0], decided.exposure)]
        else:
            decisions = self.decide(samples, opened, options.get("adapt"))
        for note in doubts(decisions, opened):
            progress(note)
        name = digest(self.content_hash, staging.identity(opened))
        learned = Learned(self.classes, self.pilot, self.representatives, self.solution)
        segmentations = [
            learned.on(dataclasses.replace(frame, exposure=decision.exposure), digest(name, time))
            for time, frame, decision in zip(times, frames, decisions, strict=True)
        ]
        return Result(opened, segmentations, (), tile, None, finishing)

    def open(
        self, image: Any, options: Any, progress: Progress = silent
    ) -> tuple[ChunkedImage, Finishing]:
        """Read and check what `apply` is given."""
        given = take_result_options(options := dict(options))
        check_adapt(adapt := options.pop("adapt", None))
        if adapt == "always" and self.adaptation is None:
            raise InputError("this model is too old to know its exposure; train it again")
        chunked = self.input_spec.open(image, options, progress)
        return chunked, Finishing(self.classes).updated(given, chunked.image, {}, progress)

    def sample(
        self, frames: Sequence[ChunkedImage], adapt: Adapt | None, executor: Executor
    ) -> list[Patches | None]:
        """Return what `decide` needs of each frame. If that is nothing, no pixel is read."""
        is_same_type = frames[0].image.dtype.name == self.input_spec.dtype
        if is_same_type and (self.adaptation is None or (adapt or self.adapt) == "never"):
            return [None] * len(frames)
        return sample_images(frames, executor)

    def decide(
        self, samples: Sequence[Patches | None], image: Image, adapt: Adapt | None
    ) -> list[Decision]:
        """Return the exposure of each frame that was sampled."""
        gain = 1.0
        if image.dtype.name != self.input_spec.dtype:
            known = self.adaptation.known if self.adaptation else None
            gain = type_gain(next(filter(None, samples), None), self.pilot.mix.high.max(), known)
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
        spec, method = dataclasses.asdict(self.input_spec), self.solution.method
        if network := spec.pop("network"):  # Where the weights lie is not part of the hash.
            spec["network"] = network["digest"]
        settings = {
            "classes": [dataclasses.asdict(entry) for entry in self.classes],
            "standard": spec,
            "adapt": self.adapt,
            "smoothing": dataclasses.asdict(method) if isinstance(method, WideSmoothing) else None,
            **self.pilot.settings,
        }
        return json.loads(json.dumps(settings))

    def _arrays(self) -> dict[str, np.ndarray]:
        solved = {"scores": self.solution.scores, "nodes": self.solution.training_points}
        if isinstance(self.solution.method, Stack):
            solved |= self.solution.method.arrays
        solved |= self.adaptation.arrays if self.adaptation else {}
        return {**self.pilot.arrays, "representatives": self.representatives, **solved}


def _hash(settings: dict[str, Any], arrays: dict[str, np.ndarray]) -> str:
    return digest(settings, checksum(*arrays.values()))


def model_record(location: str) -> dict[str, Any] | None:
    """Return a model's settings, or None if there is no model there."""
    attributes = storage.read_record(f"{location}/.zattrs")
    record = attributes.get(SOFTWARE) if isinstance(attributes, dict) else None
    return record if isinstance(record, dict) and record.get("kind") == KIND else None


def open_model(path: storage.PathLike, *, features: str | None = None) -> Model:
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
        group = ome_zarr.open_node(location)
        arrays = {name: group[name][:] for name in record["arrays"]}
        settings = {key: value for key, value in record.items() if key not in _UNHASHED}
        if _hash(settings, arrays) != record["name"]:
            raise InputError(
                f"the model {location} is damaged or was edited; copy or train it again"
            )
        method = (
            WideSmoothing(**record["smoothing"])
            if record["smoothing"]
            else Stack.from_arrays(arrays)
        )
        return Model(
            tuple(map(LabelClass.from_record, record["classes"])),
            InputSpec(**record["standard"] | {"network": network}),
            Pilot.from_parts(record, arrays),
            arrays["representatives"],
            Solution(arrays["scores"], method, arrays["nodes"]),
            Adaptation.from_arrays(arrays) if "tones_centres" in arrays else None,
            record.get("adapt", "auto"),
            location,
            record["name"],
        )
