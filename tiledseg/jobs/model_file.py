"""A model's stored form: a zarr group whose attributes hold the settings."""

from typing import cast

import numpy as np
import zarr

from tiledseg import old_formats
from tiledseg.algorithms.cells.rule import ObjectRule
from tiledseg.algorithms.labelling.published import WideSmoothing
from tiledseg.classes import class_from_record
from tiledseg.classify.classifier import Classifier
from tiledseg.classify.codebook import Codebook
from tiledseg.classify.exposure import Adaptation
from tiledseg.classify.published import SmoothedScores
from tiledseg.classify.solution import Solution
from tiledseg.classify.terms import STORED
from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.destination import Destination
from tiledseg.io.images import reading, zarr_array
from tiledseg.io.outputs.base import SOFTWARE
from tiledseg.jobs.input_spec import InputSpec
from tiledseg.jobs.trained import TrainedModel, hash_of
from tiledseg.json_types import Record
from tiledseg.pipeline.features.choice import network_for
from tiledseg.pipeline.features.network import Network
from tiledseg.pipeline.indexing.manifest import network_of
from tiledseg.pipeline.indexing.records import Pilot

FORMAT = 3
KIND = "tiledseg model"
_UNHASHED = ("kind", "format", "name", "arrays", "network", "trained_on")


def write_model(model: TrainedModel, path: storage.PathLike, overwrite: bool) -> None:
    """Do `Model.save`'s work."""
    destination = Destination(storage.locate(path))
    destination.check(overwrite, ())
    settings, arrays = model.settings, model.arrays
    name = hash_of(settings, arrays)
    facts: Record = {"kind": KIND, "format": FORMAT, "name": name, "arrays": list(arrays)}
    facts["trained_on"] = model.trained_on
    if model.input_spec.network:
        facts["network"] = model.input_spec.network.to_record()
    attributes = {SOFTWARE: facts | settings}
    with destination.claimed():
        destination.check(overwrite, ())
        group = zarr.create_group(destination.draft, zarr_format=2, attributes=attributes)
        for key, array in arrays.items():
            group.create_array(key, data=array)
        destination.publish(destination.draft)


def model_record(location: str) -> Record | None:
    """Return a model's settings, or None if there is no model there."""
    attributes = storage.read_record(f"{location}/.zattrs")
    record = attributes.get(SOFTWARE) if isinstance(attributes, dict) else None
    return record if isinstance(record, dict) and record.get("kind") == KIND else None


def read_model(path: storage.PathLike, features: object = None) -> TrainedModel:
    """Do `open_model`'s work."""
    location = storage.locate(path)
    record = model_record(location)
    if record is None:
        problem = "is not a model" if storage.exists(location) else "does not exist"
        raise InputError(f"{location} {problem}; make one with tiledseg train")
    _refuse_later_release(record, location)
    network = _network_of(record, location, features)
    with reading(location):
        group = cast(zarr.Group, zarr_array.open_node(location))  # Else `reading` reports it.
        arrays = {name: np.asarray(cast(zarr.Array, group[name])[:]) for name in record["arrays"]}
        settings = {key: value for key, value in record.items() if key not in _UNHASHED}
        if hash_of(settings, arrays) != record["name"]:
            raise InputError(
                f"the model {location} is damaged or was edited; copy or train it again"
            )
        if record["format"] < FORMAT:
            record, arrays = old_formats.model(record, arrays)
        return TrainedModel(
            classes=tuple(map(class_from_record, record["classes"])),
            input_spec=InputSpec(**record["standard"] | {"network": network}),
            codebook=Codebook(Pilot.from_parts(record, arrays), arrays["representatives"]),
            solution=_solution_of(record, arrays),
            adaptation=Adaptation.from_arrays(arrays) if "tones_centres" in arrays else None,
            adapt=record["adapt"],
            location=location,
            stored_hash=record["name"],
            trained_on=tuple(record.get("trained_on", ())),
            rule=ObjectRule.from_parts(record["objects"], arrays) if "objects" in record else None,
        )


def _refuse_later_release(record: Record, location: str) -> None:
    if record["format"] not in range(1, FORMAT + 1):
        raise InputError(
            f"{location} has model format {record['format']}, and this tiledseg reads up to "
            f"{FORMAT}; upgrade tiledseg"
        )
    if unknown := [name for name in record.get("terms") or () if name not in STORED]:
        raise InputError(
            f"{location} has the term {unknown[0]!r}, which this tiledseg does not know; "
            "upgrade tiledseg"
        )


def _network_of(record: Record, location: str, features: object) -> Network | None:
    """Return a model's network, or the copy of its weights that `features` names."""
    stored = network_of(record)
    if features is None:
        return stored
    given = network_for(features)
    if not (stored and given and given.digest == stored.digest):
        raise InputError(
            f"{location} was trained with {stored or 'no network'}, not with the weights of "
            f"{given}; leave out `features=`, or train again"
        )
    return given


def _solution_of(record: Record, arrays: dict[str, np.ndarray]) -> Solution:
    if smoothing := record.get("smoothing"):
        return SmoothedScores(arrays["scores"], arrays["nodes"], WideSmoothing(**smoothing))
    return Classifier.from_parts(record, arrays)
