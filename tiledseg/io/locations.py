"""A location's text: a local path, or a URL such as ``s3://bucket/key``. No file is touched.

Locations are plain strings, so they travel to workers without credentials.
"""

import os
import posixpath
import re
from typing import TypeGuard

PathLike = str | os.PathLike[str]


def is_path(target: object) -> TypeGuard[PathLike]:
    """Return whether `target` is a path or URL, and not an array."""
    return isinstance(target, str | os.PathLike)


def is_remote(location: str) -> bool:
    """Return whether `location` is a URL."""
    return "://" in location


def is_on_s3(location: str) -> bool:
    """Return whether `location` is an ``s3://`` URL."""
    return location.startswith("s3://")


def locate(path: PathLike) -> str:
    """Return a location that means the same from any working directory."""
    text = os.fspath(path).removeprefix("file://")
    return text.rstrip("/") if is_remote(text) else os.path.abspath(os.path.expanduser(text))


def split(location: str) -> tuple[str, str]:
    """Return the folder and the name."""
    return (posixpath if is_remote(location) else os.path).split(location)


def join(folder: str, name: str) -> str:
    """Return an entry of a folder. Keys are joined with ``/`` on every platform."""
    return (posixpath if is_remote(folder) else os.path).join(folder, name)


def stem(location: str) -> str:
    """Return the name without its suffix, taking ``.ome.tif`` and the like as one suffix.

    A field of a plate is named after the plate, its well and its number.
    """
    if field := re.search(r"([^/]+)/([A-Z]{1,2})/(\d+)/(\d+)$", location.replace("\\", "/")):
        plate, row, column, number = field.groups()
        return f"{stem(plate)}_{row}{column}_{number}"
    folder, name = split(location)
    name = os.path.splitext(name)[0].removesuffix(".ome").removesuffix(".nii")
    return re.sub(r"[*?]", "", name) or stem(folder or "images")
