"""Telling whether somebody has changed a cohort's tables since they were written."""

import hashlib
from collections.abc import Mapping

from tiledseg.cohort.records import state_path
from tiledseg.errors import InputError
from tiledseg.io import storage

_RECORD = "summaries.json"
# A run may be killed between the record and the files, and another may be writing meanwhile.
_VERSIONS_KEPT = 16


def write_summaries(folder: str, contents: Mapping[str, bytes]) -> None:
    """Write files by their names, and remember what they held."""
    record = storage.read_record(state_path(folder, _RECORD)) or {}
    for name, content in contents.items():
        versions = [*record.get(name, ()), _hash_of(content)]
        record[name] = versions[-_VERSIONS_KEPT:]
    storage.write_record(state_path(folder, _RECORD), record)
    for name, content in contents.items():
        storage.write_bytes(f"{folder}/{name}", content)


def require_unedited(folder: str, name: str) -> None:
    """Refuse a file that is not as `write_summaries` left it."""
    path = f"{folder}/{name}"
    if not storage.exists(path):
        return
    found = _hash_of(storage.read_bytes(path))
    record = storage.read_record(state_path(folder, _RECORD)) or {}
    if found not in record.get(name, [found]):  # Earlier releases kept no record.
        raise InputError(
            f"{path} has been changed since tiledseg wrote it; move it, or give `overwrite=True`"
        )


def _hash_of(content: bytes) -> str:
    return hashlib.blake2b(content, digest_size=8).hexdigest()
