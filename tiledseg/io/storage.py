"""Reading, writing and deleting files, locally or in a store.

It is also the one door to `locations`, `listing` and `stamps`, so callers import only this.
"""

import contextlib
import io
import json
import os
import shutil

import numpy as np

from tiledseg.io import s3
from tiledseg.io.hashing import digest
from tiledseg.io.listing import (
    MARKERS,
    SIDECARS,
    asking,
    exists,
    files_under,
    filesystem,
    is_folder,
    is_pattern,
    is_plain_folder,
    is_writable,
    kind_of,
    matches,
    may_list,
    names_in,
    names_like,
    pattern_of,
    remote_options,
    require_present,
    require_writable,
)
from tiledseg.io.locations import PathLike, is_on_s3, is_path, is_remote, join, locate, split, stem
from tiledseg.io.stamps import file_stamp, signature, stamp
from tiledseg.io.store_errors import DeniedOrMissingError
from tiledseg.json_types import Json, Record


def open_binary(location: str) -> io.BufferedReader:
    """Open a file for reading."""
    if is_remote(location):
        return s3.CachedObject(*filesystem(location)).open()
    return open(location, "rb")


def read_bytes(location: str) -> bytes:
    """Return a file's contents."""
    if not is_remote(location):  # Every chunk comes this way, and fsspec is slow to start.
        with open(location, "rb", buffering=0) as file:
            return file.read()
    with asking(location) as (system, path):
        return system.cat_file(path)


def write_bytes(location: str, content: bytes) -> None:
    """Write a file whole or not at all, making its folder if need be."""
    if is_remote(location):
        with asking(location, "write") as (system, path):
            system.pipe_file(path, content)
        return
    folder = os.path.dirname(location) or "."
    if not os.path.isdir(folder):
        os.makedirs(folder, exist_ok=True)
    draft = f"{location}.{os.urandom(16).hex()}.partial"
    try:
        with open(draft, "wb") as file:
            file.write(content)
        os.replace(draft, location)
    except BaseException:
        remove(draft)
        raise


def read_record(location: str) -> Json:
    """Return the JSON that tiledseg wrote there, or None if it is missing or damaged."""
    try:
        content = read_bytes(location)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except DeniedOrMissingError:
        if split(location)[1] in MARKERS:
            return None
        raise
    try:
        return json.loads(content)
    except ValueError:
        return None


def write_record(location: str, content: Json) -> None:
    """Write JSON whole or not at all."""
    write_bytes(location, json.dumps(content).encode())


def read_array(location: str) -> np.ndarray:
    """Return what `write_array` wrote."""
    return np.load(io.BytesIO(read_bytes(location)))


def write_array(location: str, array: np.ndarray) -> None:
    """Write a ``.npy`` file whole or not at all."""
    content = io.BytesIO()
    np.save(content, array)
    write_bytes(location, content.getvalue())


def read_checked(location: str) -> Json:
    """Return an object that `write_checked` wrote, or None if it is missing, damaged or edited."""
    record = read_record(location)
    if not isinstance(record, dict):
        return None
    checksum = record.pop("checksum", None)
    return record if checksum == digest(record) else None


def write_checked(location: str, content: Record) -> None:
    """Write a JSON object with a checksum of itself."""
    write_record(location, content | {"checksum": digest(content)})


def remove(location: str) -> None:
    """Delete a file or a folder, if it is there."""
    with contextlib.suppress(FileNotFoundError):
        if is_remote(location):
            with asking(location, "delete") as (system, path):
                # The metadata at the top goes first, so that no half of a zarr can be opened.
                s3.delete(system, sorted(system.find(path), key=lambda entry: entry.count("/")))
        elif os.path.isdir(location) and not os.path.islink(location):
            shutil.rmtree(location)
        else:
            os.unlink(location)
