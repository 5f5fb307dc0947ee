"""An image's files in a cohort's folder: their names, and whether they are still as written."""

import hashlib
import os
from collections.abc import Collection, Sequence

from tiledseg.cohort.records import image_records, is_finished, state_path, version_of
from tiledseg.io import storage, transfer
from tiledseg.io.hashing import digest
from tiledseg.io.names import file_and_series
from tiledseg.json_types import Record
from tiledseg.options.groups import OutputOptions

OUTDATED = "outdated"
"""The folder among the results that gets the earlier outputs of an image that has failed."""

_SPECIAL_NAMES = {
    "zarr": "labels.ome.zarr",
    "jpg": "overlay.jpg",
    "csv": "areas.csv",
    "xlsx": "areas.xlsx",
    "html": "report.html",
}


def contents_by_name(stem: str, formats: Sequence[str], others: OutputOptions) -> dict[str, str]:
    """Return what each of an image's files is to hold."""
    contents = {}
    for suffix in (*formats, "jpg"):
        ending = _SPECIAL_NAMES.get(suffix, f"labels.{suffix}")
        contents[f"{stem}.{ending}"] = "labels"
    of_each_image = others.updated(sample=None).files()
    for content, endings in ({"places": ["geojson"]} | of_each_image).items():
        for ending in endings:
            contents[f"{stem}.{_full_ending(ending, content)}"] = content
    return contents


def _full_ending(given: str, content: str) -> str:
    """Return ``NAME.SUFFIX``, from a suffix alone or from the end of a file's name."""
    if "." not in given:
        return f"{content}.{given}"
    name, _, suffix = os.path.basename(given).partition(".")
    return f"{name or content}.{suffix}"


def checksum_of(location: str) -> str | None:
    """Return a hash of a local file or folder that, unlike its signature, any copy shares."""
    if storage.is_remote(location) or not storage.exists(location):
        return None
    if storage.is_folder(location):
        names = storage.files_under(location)
        return digest({name: _hash_of_file(f"{location}/{name}") for name in names})
    return digest(_hash_of_file(location))


def _hash_of_file(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "blake2b").hexdigest()


def is_unedited(path: str, record: Record) -> bool:
    """Return whether an output is as the run of an image's record left it."""
    name = storage.split(path)[1]
    if name not in record["outputs"]:
        return False
    if record["outputs"][name] in (None, storage.signature(path)):  # A killed run leaves None.
        return True
    checksum = record.get("checksums", {}).get(name)
    return checksum is not None and checksum == checksum_of(path)


def was_copied(folder: str, record: Record) -> bool:
    """Return whether an image's outputs have lost their times, as a plain copy loses them.

    The overlay speaks for all, since every image has one and nobody edits it.
    """
    return any(
        signature != storage.signature(f"{folder}/{name}")
        for name, signature in record["outputs"].items()
        if name.endswith(_SPECIAL_NAMES["jpg"])
    )


def was_replaced(folder: str, record: Record) -> bool:
    """Return whether a finished image has changed since. In a plain copy, times cannot tell."""
    if not record.get("version") or version_of(record["image"]) in (None, record["version"]):
        return False
    return not was_copied(folder, record)


def set_aside(folder: str, failed: Collection[str], model_hash: str) -> list[str]:
    """Move failed images' outputs to `OUTDATED`, unless they still hold; return stems.

    They would pass for today's. They are not deleted, since they may never be made again.
    """
    moved = []
    for stem, record in image_records(folder).items():
        has_failed = record["image"] in failed or file_and_series(record["image"])[0] in failed
        is_own = is_finished(record) and record["model"] == model_hash
        if not has_failed or (is_own and not was_replaced(folder, record)):
            continue
        names = [name for name in record["outputs"] if storage.exists(f"{folder}/{name}")]
        for name in names:
            _move(f"{folder}/{name}", f"{folder}/{OUTDATED}/{name}")
        storage.remove(state_path(folder, f"images/{stem}.json"))
        if names:
            moved.append(stem)
    return moved


def _move(source: str, target: str) -> None:
    storage.remove(target)
    if not storage.is_remote(source):
        os.renames(source, target)
    elif storage.is_folder(source):
        transfer.move(source, target)
    else:
        transfer.copy_present([(source, target)])
        storage.remove(source)
