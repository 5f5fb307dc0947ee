"""What a cohort's folder remembers, in its hidden folder: the finished images, and the recipe."""

import json
from collections.abc import Sequence

import numpy as np

from tiledseg.io import storage
from tiledseg.json_types import Json, Record


def state_path(folder: str, name: str = "") -> str:
    """Return the location of an entry in the hidden folder."""
    return f"{folder}/.tiledseg/{name}".rstrip("/")


def applying_of(folder: str) -> Record | None:
    """Return the ``model`` and the ``options`` of the last `apply` to a folder, if it had files."""
    return storage.read_record(state_path(folder, "applying.json"))


def finished_images(folder: str) -> list[Record]:
    """Return the records of a cohort's finished images, with those that most need review first."""
    state = state_path(folder, "images")
    names = (name for name in storage.names_in(state) if name.endswith(".json"))
    records = (storage.read_record(f"{state}/{name}") for name in names)
    finished = [record for record in records if record and is_finished(record)]
    return sorted(finished, key=lambda record: -worst_row(record["rows"])["expected_error_percent"])


def is_finished(record: Record) -> bool:
    """Return whether an image's record has its rows of the table."""
    return "expected_error_percent" in record.get("rows", [{}])[0]


def worst_row(rows: Sequence[Record]) -> Record:
    """Return the row of an image's frame with the highest expected error."""
    return max(rows, key=lambda row: row["expected_error_percent"])


def as_json(value: object) -> Json:
    """Return a value as it will be once it has been stored and read."""
    return json.loads(json.dumps(value, default=lambda array: np.asarray(array).tolist()))
