"""Copying and moving files, on a disk or in an object store."""

import contextlib
import functools
import os
from collections.abc import Sequence

from tiledseg.io import s3, storage


def copy_present(pairs: Sequence[tuple[str, str]]) -> None:
    """Copy small files, given as pairs of source and target. Missing ones are skipped."""
    if not pairs:
        return
    first_source, first_target = pairs[0]
    if storage.is_on_s3(first_source) and storage.is_on_s3(first_target):
        system, _ = storage.filesystem(first_source)
        s3.copy_present(system, pairs)
        return
    read = functools.lru_cache(1)(storage.read_bytes)  # A source may have several targets in a row.
    contents = {}
    for source, target in pairs:
        with contextlib.suppress(FileNotFoundError):
            contents[target] = read(source)
    if contents and storage.is_remote(first_target):
        with storage.asking(first_target, "write") as (system, _):
            system.pipe(contents)
    else:
        for target, content in contents.items():
            storage.write_bytes(target, content)


def move(source: str, target: str) -> None:
    """Move a file or folder. Object stores have no rename, so there the metadata goes last."""
    if not storage.is_remote(target):
        os.replace(source, target)
        return
    if storage.is_remote(source):
        names = storage.files_under(source)
        below = [name for name in names if "/" in name]
        at_top = [name for name in names if "/" not in name]
        for batch in (below, at_top):
            copy_present([(f"{source}/{name}", f"{target}/{name}") for name in batch])
    else:
        with storage.asking(target, "write") as (system, path):
            system.put_file(source, path)
    storage.remove(source)
