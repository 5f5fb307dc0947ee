"""A trained model, and its stored form: a zarr group whose attributes hold the settings."""

import dataclasses
import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Unpack

import numpy as np
import zarr

from tiledseg.algorithms.labelling import WideSmoothing
from tiledseg.classes import LabelClass
from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.block import checksum
from tiledseg.io.destination import Destination
from tiledseg.io.images import ome_zarr, reading
from tiledseg.io.options import ImageOptions
from tiledseg.io.outputs.base import SOFTWARE
from tiledseg.pipeline.classes_mode import Solution
from tiledseg.pipeline.matching import ModelResult
from tiledseg.pipeline.records import Pilot, digest
from tiledseg.pipeline.standard import Standard

FORMAT = 1
KIND = "tiledseg model"


@dataclass(frozen=True)
class Model:
    """What strokes on a few images taught. Get one from `train` or `open_model`.

    Attributes
    ----------
    classes : tuple of LabelClass
    standard : Standard
        The resolution, channels and stored type that it expects.
    pilot : Pilot
        The scaling, the embedding, and the set that each chunk starts from.
    representatives : ndarray of shape (n, 16)
    solution : Solution
    """

    classes: tuple[LabelClass, ...]
    standard: Standard
    pilot: Pilot
    representatives: np.ndarray
    solution: Solution

    @cached_property
    def name(self) -> str:
        """A digest of the whole model."""
        return digest(self._settings(), checksum(*self._arrays().values()))

    def apply(
        self, image: Any, *, tile: int | None = None, **options: Unpack[ImageOptions]
    ) -> ModelResult:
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
        return ModelResult(self, self.standard.reader(image, options), tile)

    def save(self, path: storage.PathLike, *, overwrite: bool = False) -> None:
        """Write the model as a folder. An existing one is replaced only if `overwrite` is set."""
        destination, arrays = Destination(storage.locate(path)), self._arrays()
        destination.check(overwrite, ())
        facts = {"kind": KIND, "format": FORMAT, "name": self.name, "arrays": list(arrays)}
        attributes = {SOFTWARE: facts | self._settings()}
        with destination.claimed():
            destination.check(overwrite, ())
            group = zarr.create_group(destination.draft, zarr_format=2, attributes=attributes)
            for name, array in arrays.items():
                group.create_array(name, data=array)
            destination.publish(destination.draft)

    def _settings(self) -> dict[str, Any]:
        settings = {
            "classes": [dataclasses.asdict(entry) for entry in self.classes],
            "standard": dataclasses.asdict(self.standard),
            "smoothing": dataclasses.asdict(self.solution.smoothing),
            "delta": self.pilot.set.delta,
            "colours": self.pilot.set.embedding.colours,
        }
        return json.loads(json.dumps(settings))

    def _arrays(self) -> dict[str, np.ndarray]:
        solved = {"scores": self.solution.scores, "nodes": self.solution.nodes}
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
    if record["format"] != FORMAT:
        raise InputError(
            f"{location} has model format {record['format']}, and this tiledseg reads {FORMAT}; "
            "upgrade tiledseg"
        )
    with reading(location):
        group = ome_zarr.open_node(location)
        arrays = {name: group[name][:] for name in record["arrays"]}
        model = Model(
            tuple(map(LabelClass.from_record, record["classes"])),
            Standard(**record["standard"]),
            Pilot.from_arrays(arrays, record["delta"], record["colours"], {}, ""),
            arrays["representatives"],
            Solution(arrays["scores"], WideSmoothing(**record["smoothing"]), arrays["nodes"]),
        )
    if model.name != record["name"]:
        raise InputError(f"the model {location} is damaged or was edited; copy or train it again")
    return model
