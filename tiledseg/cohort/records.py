"""What a cohort's folder remembers, in its hidden folder: the finished images, and the recipe."""

import collections
import dataclasses
import itertools
import json
from collections.abc import Sequence

import numpy as np

from tiledseg.cohort.paths import portable, resolved, with_paths
from tiledseg.export.staged import Measured
from tiledseg.io import storage
from tiledseg.io.hashing import digest
from tiledseg.io.names import file_and_series
from tiledseg.io.outputs.areas import area_rows
from tiledseg.json_types import Json, Record
from tiledseg.label.image import LabelledImage


def state_path(folder: str, name: str = "") -> str:
    """Return the location of an entry in the hidden folder."""
    return f"{folder}/.tiledseg/{name}".rstrip("/")


def applying_of(folder: str) -> Record | None:
    """Return the ``model`` and the ``options`` of the last `apply` to a folder, if it had files."""
    recipe = storage.read_record(state_path(folder, "applying.json"))
    if not recipe:
        return None
    options = with_paths(recipe["options"], resolved, folder)
    return {"model": resolved(recipe["model"], folder), "options": options}


def write_applying(folder: str, model: str, options: Record) -> None:
    """Store what `applying_of` returns."""
    recipe = {"model": portable(model, folder), "options": with_paths(options, portable, folder)}
    storage.write_record(state_path(folder, "applying.json"), recipe)


def read_image_record(folder: str, stem: str) -> Record:
    """Return what is known of the outputs with a stem, which may be nothing."""
    record = storage.read_record(state_path(folder, f"images/{stem}.json"))
    return record | {"image": resolved(record["image"], folder)} if record else {}


def write_image_record(folder: str, stem: str, record: Record) -> None:
    """Store what `read_image_record` returns."""
    stored = record | {"image": portable(record["image"], folder)}
    storage.write_record(state_path(folder, f"images/{stem}.json"), stored)


def image_records(folder: str) -> dict[str, Record]:
    """Return, by stem, the records of all images that were begun."""
    names = storage.names_in(state_path(folder, "images"))
    stems = (name.removesuffix(".json") for name in names if name.endswith(".json"))
    return {stem: record for stem in stems if (record := read_image_record(folder, stem))}


def finished_images(folder: str, model_hash: str) -> list[Record]:
    """Return the records of a model's finished images, with those that most need review first.

    An image is no longer in the study once all its outputs are deleted, or under a former name.
    """
    records = image_records(folder).values()
    present = set(storage.names_in(folder)) if records else set()
    finished = [
        one
        for one in records
        if is_finished(one) and one["model"] == model_hash and present & one["outputs"].keys()
    ]
    return sorted(
        _without_former_names(finished),
        key=lambda record: -worst_row(record["rows"])["expected_error_percent"],
    )


def _without_former_names(records: Sequence[Record]) -> list[Record]:
    """Drop an image that is gone, if another with its pixels is there."""
    alike: dict[str, set[str]] = collections.defaultdict(set)
    for record in records:
        if "fingerprint" in record:
            alike[record["fingerprint"]].add(record["image"])
    former: set[str] = set()
    for images in (images for images in alike.values() if len(images) > 1):
        gone = {image for image in images if version_of(image) is None}
        if gone < images:
            former |= gone
    return [record for record in records if record["image"] not in former]


def version_of(image: str) -> str | None:
    """Return a hash that changes when an image's file is replaced; None if that is gone.

    A zarr has too many files to ask each, so its metadata speak for it.
    """
    file, _ = file_and_series(image)
    if storage.is_pattern(file):
        parts = list(filter(storage.exists, storage.matches(file)))
        return digest([version_of(part) for part in parts]) if parts else None
    if not storage.exists(file):
        return None
    if not storage.is_folder(file) or storage.is_plain_folder(file):
        return storage.signature(file)
    markers = [f"{file}/{name}" for name in storage.MARKERS]
    return digest([storage.signature(marker) for marker in markers if storage.exists(marker)])


def is_finished(record: Record) -> bool:
    """Return whether an image's record has its rows of the table."""
    return "expected_error_percent" in record.get("rows", [{}])[0]


def worst_row(rows: Sequence[Record]) -> Record:
    """Return the row of an image's frame with the highest expected error."""
    return max(rows, key=lambda row: row["expected_error_percent"])


def findings_record(stem: str, labelled: LabelledImage, measured: Measured) -> Record:
    """Return what an image's record keeps for the summaries: its rows, and any checks."""
    image = labelled.image
    by_time = dict(zip(image.times or [None], labelled.figures(), strict=True))
    rows = []
    for time, of_frame in itertools.groupby(measured.areas, lambda area: area.time):
        percentages = {
            "unfamiliar_percent": round(100 * by_time[time].unfamiliar_share, 3),
            "expected_error_percent": round(100 * by_time[time].expected_error, 3),
        }
        own = area_rows(list(of_frame), image.grid.measure_name, percentages)
        rows += [{"image": stem, **row} for row in own]
    record: Record = {"rows": rows, "unit": image.grid.measure_unit}
    if (checks := labelled.finishing.checks) and measured.checked:
        record["checks"] = {
            "points": len(checks.points),
            "last_point": max((point.number for point in checks.points), default=0),
            "answers": len(checks.answers),
            "findings": [dataclasses.asdict(finding) for finding in measured.findings],
            "areas": [dataclasses.asdict(area) for area in measured.checked.areas],
            "cut_out": [entry.name for entry in labelled.finishing.cut_out],
            "measure_name": image.grid.measure_name,
            "calibration": labelled.calibration and labelled.calibration.values.tolist(),
        }
    return record


def as_json(value: object) -> Json:
    """Return a value as it will be once it has been stored and read."""
    return json.loads(json.dumps(value, default=lambda array: np.asarray(array).tolist()))
