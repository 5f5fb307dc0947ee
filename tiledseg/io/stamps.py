"""Telling whether files have changed, without reading them."""

import os

from tiledseg.io.hashing import digest, hash_text
from tiledseg.io.listing import (
    STRAYS,
    asking,
    is_folder,
    is_pattern,
    local_files,
    markers_in,
    matches,
    may_list,
)
from tiledseg.io.locations import is_remote
from tiledseg.json_types import Record


def signature(location: str) -> str:
    """Return a hash of the names, sizes and times of a file, or of all files in a folder."""
    if is_pattern(location):
        return digest(matches(location))
    resolved = location if is_remote(location) else os.path.realpath(location)
    with asking(resolved) as (system, path):
        if is_remote(location) and not is_folder(location):
            files = {path: system.info(path)}
        elif may_list(location):
            files = system.find(path, detail=True)
        else:
            files = markers_in(location)
    facts = sorted(
        (name.removeprefix(path), *_size_and_version(file))
        for name, file in files.items()
        if not name.endswith(STRAYS)
    )
    return hash_text(repr(facts))


def stamp(location: str) -> str:
    """Return a hash that changes whenever a file, or any file in a folder, is written or moved.

    Unlike `signature`, it also notices a write that restores the modification time, except on
    Windows, whose `st_ctime` is the time of creation.
    """
    if is_remote(location) or is_pattern(location):
        return signature(location)
    return digest(sorted(map(_local_facts, local_files(location) or [location])))


def file_stamp(location: str) -> tuple[int | str, ...] | None:
    """Do the job of `stamp` for one file, and quickly. A missing one gives None."""
    try:
        if not is_remote(location):
            return _local_facts(location)
        with asking(location) as (system, path):
            return _size_and_version(system.info(path, refresh=True))
    except FileNotFoundError:
        return None


def _local_facts(path: str) -> tuple[int, ...]:
    status = os.stat(path)
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _size_and_version(facts: Record) -> tuple[int, str]:
    """Return them from what fsspec knows of a file."""
    return facts["size"], str(facts.get("mtime", facts.get("ETag")))
