"""A trained model, and its stored form: a zarr group whose attributes hold the settings."""

import dataclasses
import json
import uuid
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Unpack

import numpy as np
import zarr

from tiledseg.algorithms.labelling import WideSmoothing
from tiledseg.algorithms.stacking import Stack
from tiledseg.classes import LabelClass
from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.destination import Destination
from tiledseg.io.hashing import checksum, digest
from tiledseg.io.images import ome_zarr, reading
from tiledseg.io.options import ImageOptions
from tiledseg.io.outputs.base import SOFTWARE
from tiledseg.pipeline.api.input_spec import InputSpec
from tiledseg.pipeline.api.result import Result
from tiledseg.pipeline.execution.staging import shareable
from tiledseg.pipeline.indexing.ids import ComputedIds
from tiledseg.pipeline.indexing.records import Pilot
from tiledseg.pipeline.predict.classes import ClassPredictor, Solution
from tiledseg.pipeline.predict.segmentation import Segmentation

FORMAT = 2
KIND = "tiledseg model"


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
    """

    classes: tuple[LabelClass, ...]
    input_spec: InputSpec
    pilot: Pilot
    representatives: np.ndarray
    solution: Solution

    @cached_property
    def content_hash(self) -> str:
        """A hash of the whole model."""
        return digest(self._settings(), checksum(*self._arrays().values()))

    def apply(
        self, image: Any, *, tile: int | None = None, **options: Unpack[ImageOptions]
    ) -> Result:
        """Label an image lazily, in one pass and without an index.

        Parameters
        ----------
        image : path, URL, or numpy, zarr, dask or xarray array
            It is resampled to the model's resolution.
        tile : int, optional
            Side, in pixels, of one task's work. It changes no label.
        **options
            See `ImageOptions`. The model fixes `level`, `mpp` and `channels`, and `spacing` is
            for an image that states none.

        Returns
        -------
        Result
        """
        chunked = self.input_spec.open(image, options)
        opened = chunked.image
        pixels = opened.signature() if opened.files else uuid.uuid4().hex
        name = digest(self.content_hash, opened.handle.location, pixels, opened.options)
        chunked = chunked.with_images([shareable(opened)])
        source = ComputedIds(chunked, self.pilot, self.representatives, name)
        predictor = ClassPredictor(source, self.solution)
        return Result(
            Segmentation(source, predictor, self.classes, self.solution.training_points), (), tile
        )

    def save(self, path: storage.PathLike, *, overwrite: bool = False) -> None:
        """Write the model as a folder. An existing one is replaced only if `overwrite` is set."""
        destination, arrays = Destination(storage.locate(path)), self._arrays()
        destination.check(overwrite, ())
        facts = {"kind": KIND, "format": FORMAT, "name": self.content_hash, "arrays": list(arrays)}
        attributes = {SOFTWARE: facts | self._settings()}
        with destination.claimed():
            destination.check(overwrite, ())
            group = zarr.create_group(destination.draft, zarr_format=2, attributes=attributes)
            for name, array in arrays.items():
                group.create_array(name, data=array)
            destination.publish(destination.draft)

    def _settings(self) -> dict[str, Any]:
        spec, method = dataclasses.asdict(self.input_spec), self.solution.method
        if spec["stride"] == 1:  # Left out as in format 1, so that those models keep their hash.
            del spec["stride"]
        settings = {
            "classes": [dataclasses.asdict(entry) for entry in self.classes],
            "standard": spec,
            "smoothing": dataclasses.asdict(method) if isinstance(method, WideSmoothing) else None,
            **self.pilot.settings,
        }
        return json.loads(json.dumps(settings))

    def _arrays(self) -> dict[str, np.ndarray]:
        solved = {"scores": self.solution.scores, "nodes": self.solution.training_points}
        if isinstance(self.solution.method, Stack):
            solved |= self.solution.method.arrays
        return {**self.pilot.arrays, "representatives": self.representatives, **solved}


def model_record(location: str) -> dict[str, Any] | None:
    """Return a model's settings, or None if there is no model there."""
    attributes = storage.read_record(f"{location}/.zattrs")
    record = attributes.get(SOFTWARE) if isinstance(attributes, dict) else None
    return record if isinstance(record, dict) and record.get("kind") == KIND else None


def open_model(path: storage.PathLike) -> Model:
    """Open a model that `Model.save` or ``tiledseg train`` wrote."""
    location = storage.locate(path)
    if (record := model_record(location)) is None:
        problem = "is not a model" if storage.exists(location) else "does not exist"
        raise InputError(f"{location} {problem}; make one with tiledseg train")
    if record["format"] not in (1, FORMAT):
        raise InputError(
            f"{location} has model format {record['format']}, and this tiledseg reads up to "
            f"{FORMAT}; upgrade tiledseg"
        )
    with reading(location):
        group = ome_zarr.open_node(location)
        arrays = {name: group[name][:] for name in record["arrays"]}
        method = (
            WideSmoothing(**record["smoothing"])
            if record["smoothing"]
            else Stack.from_arrays(arrays)
        )
        model = Model(
            tuple(map(LabelClass.from_record, record["classes"])),
            InputSpec(**record["standard"]),
            Pilot.from_parts(record, arrays),
            arrays["representatives"],
            Solution(arrays["scores"], method, arrays["nodes"]),
        )
    if model.content_hash != record["name"]:
        raise InputError(f"the model {location} is damaged or was edited; copy or train it again")
    return model
