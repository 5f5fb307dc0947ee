"""Paths as a study's records hold them, so that the study can be moved as a whole."""

import os
from collections.abc import Callable
from pathlib import Path

from tiledseg.io import storage
from tiledseg.json_types import Record

_OPTIONS_WITH_FILES = ("regions", "edits", "checks", "outlines")


def portable(location: str, folder: str) -> str:
    """Return a location relative to a folder, if it lies within that folder's parent."""
    if storage.is_remote(location) or storage.is_remote(folder):
        return location
    if not Path(location).is_relative_to(Path(folder).parent):
        return location
    return Path(os.path.relpath(location, folder)).as_posix()


def resolved(stored: str, folder: str) -> str:
    """Undo `portable`."""
    is_whole = storage.is_remote(stored) or os.path.isabs(stored)
    return stored if is_whole else os.path.normpath(os.path.join(folder, stored))


def with_paths(options: Record, change: Callable[[str, str], str], folder: str) -> Record:
    """Return options whose input files have been through `portable` or `resolved`."""
    changed = dict(options)
    for name in options.keys() & _OPTIONS_WITH_FILES:
        given = options[name]
        is_list = isinstance(given, list)
        changed[name] = (
            [change(one, folder) for one in given] if is_list else given and change(given, folder)
        )
    return changed
