"""Files and folders by location: a local path, or a URL such as ``s3://bucket/key``.

Locations are plain strings, so they travel to workers without credentials.
"""

import contextlib
import io
import json
import os
import re
import shutil
from pathlib import Path
from typing import IO, Any

import fsspec
import numpy as np

from tiledseg.errors import InputError
from tiledseg.io.extras import require
from tiledseg.io.hashing import digest, hash_text

PathLike = str | os.PathLike[str]

SIDECARS = (".aux.xml", ".tfw", ".pgw", ".wld", ".ovr", ".dbf", ".shx", ".prj", ".cpg", ".bak")
"""The ends of files that only go with another."""

_READ_AHEAD = 2**20  # Tiles are read out of order, and s3fs would fetch 50 MB for each.


def is_path(target: object) -> bool:
    """Return whether `target` is a path or URL, and not an array."""
    return isinstance(target, str | os.PathLike)


def is_remote(location: str) -> bool:
    """Return whether `location` is a URL."""
    return "://" in location


def locate(path: PathLike) -> str:
    """Return a location that means the same from any working directory."""
    text = os.fspath(path).removeprefix("file://")
    return text.rstrip("/") if is_remote(text) else os.path.abspath(os.path.expanduser(text))


def split(location: str) -> tuple[str, str]:
    """Return the folder and the name."""
    return os.path.split(location)


def stem(location: str) -> str:
    """Return the name without its suffix, taking ``.ome.tif`` and the like as one suffix."""
    return os.path.splitext(split(location)[1])[0].removesuffix(".ome")


def filesystem(location: str) -> tuple[Any, str]:
    """Return the fsspec file system and the path on it."""
    if not is_remote(location):
        return fsspec.filesystem("file"), location
    if location.startswith("s3://"):
        require("s3fs", "s3", location)
    # Other processes write here too, so a remembered listing would be wrong.
    return fsspec.url_to_fs(location, use_listings_cache=False)


def exists(location: str) -> bool:
    """Return whether a file or folder is there."""
    system, path = filesystem(location)
    return bool(system.exists(path))


def is_folder(location: str) -> bool:
    """Return whether a folder is there."""
    system, path = filesystem(location)
    return bool(system.isdir(path))


def is_plain_folder(location: str) -> bool:
    """Return whether a folder is there that is not a zarr."""
    return is_folder(location) and not {".zarray", ".zgroup", "zarr.json"} & set(names_in(location))


def namesake(location: str, folder: str, suffixes: tuple[str, ...] = ()) -> str | None:
    """Return the file in `folder` that is named after an image or a result, if there is one.

    With `suffixes`, the file with the first of them is taken. Otherwise there may be only one.
    """

    def bare(name: str) -> str:
        return re.sub(r"(\.\w{3,4})?\.strokes$|\.(labels|geojson)$", "", stem(name))

    names = [name for name in names_in(folder) if not name.endswith(SIDECARS)]
    found = [name for name in names if bare(name) == bare(location)]
    if suffixes:
        found = [name for end in suffixes for name in found if name.lower().endswith(end)][:1]
    if len(found) > 1:
        raise InputError(f"{folder} has both {found[0]} and {found[1]}; keep one")
    return f"{folder}/{found[0]}" if found else None


def is_writable(folder: PathLike) -> bool:
    """Return whether files can be made in an existing folder; in an object store, assume so."""
    return is_remote(str(folder)) or (os.path.isdir(folder) and os.access(folder, os.W_OK))


def require_writable(location: str) -> None:
    """Refuse a local path whose nearest existing folder cannot be written to."""
    if is_remote(location):
        return
    folder = next(parent for parent in Path(location).parents if parent.exists())
    if not is_writable(folder):
        raise InputError(f"cannot write {location}: {folder} is not a writable folder")


def names_in(location: str) -> list[str]:
    """Return a folder's entries; none if it does not exist."""
    system, path = filesystem(location)
    try:
        return sorted(os.path.basename(entry) for entry in system.ls(path, detail=False))
    except FileNotFoundError:
        return []


def files_under(location: str) -> list[str]:
    """Return the paths of all files in and below a folder, relative to it."""
    system, path = filesystem(location)
    return [os.path.relpath(entry, path).replace(os.sep, "/") for entry in system.find(path)]


def signature(location: str) -> str:
    """Return a hash of the names, sizes and times of a file, or of all files in a folder."""
    system, path = filesystem(location if is_remote(location) else os.path.realpath(location))
    found = system.find(path, detail=True).items()
    facts = sorted(
        (n.removeprefix(path), f["size"], str(f.get("mtime", f.get("ETag")))) for n, f in found
    )
    return hash_text(repr(facts))


def stamp(location: str) -> str:
    """Return a hash that changes whenever a file, or any file in a folder, is written or moved.

    Unlike `signature`, it also notices a write that restores the modification time.
    """
    if is_remote(location):
        return signature(location)
    paths = [f"{top}/{name}" for top, _, names in os.walk(location) for name in names] or [location]
    return hash_text(
        repr(sorted((s.st_ino, s.st_size, s.st_ctime_ns) for s in map(os.stat, paths)))
    )


def open_binary(location: str) -> IO[bytes]:
    """Open a file for reading."""
    system, path = filesystem(location)
    return system.open(path, "rb", _READ_AHEAD) if is_remote(location) else open(path, "rb")


def read_bytes(location: str) -> bytes:
    """Return a file's contents."""
    if not is_remote(location):  # Every chunk comes this way, and fsspec is slow to start.
        with open(location, "rb", buffering=0) as file:
            return file.read()
    system, path = filesystem(location)
    return system.cat_file(path)


def write_bytes(location: str, content: bytes) -> None:
    """Write a file whole or not at all, making its folder if need be."""
    if is_remote(location):
        system, path = filesystem(location)
        system.pipe_file(path, content)
        return
    if not os.path.isdir(folder := os.path.dirname(location) or "."):
        os.makedirs(folder, exist_ok=True)
    draft = f"{location}.{os.urandom(16).hex()}.partial"
    try:
        with open(draft, "wb") as file:
            file.write(content)
        os.replace(draft, location)
    except BaseException:
        remove(draft)
        raise


def read_record(location: str) -> Any:
    """Return the JSON that tiledseg wrote there, or None if it is missing or damaged."""
    try:
        return json.loads(read_bytes(location))
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None


def write_record(location: str, content: Any) -> None:
    """Write JSON whole or not at all."""
    write_bytes(location, json.dumps(content).encode())


def read_array(location: str) -> np.ndarray:
    """Return what `write_array` wrote."""
    return np.load(io.BytesIO(read_bytes(location)))


def write_array(location: str, array: np.ndarray) -> None:
    """Write a ``.npy`` file whole or not at all."""
    np.save(content := io.BytesIO(), array)
    write_bytes(location, content.getvalue())


def read_checked(location: str) -> Any:
    """Return an object that `write_checked` wrote, or None if it is missing, damaged or edited."""
    record = read_record(location)
    if not isinstance(record, dict):
        return None
    stated = record.pop("checksum", None)  # The records of index format 1 have none.
    return record if stated in (None, digest(record)) else None


def write_checked(location: str, content: dict[str, Any]) -> None:
    """Write a JSON object with a checksum of itself."""
    write_record(location, content | {"checksum": digest(content)})


def remove(location: str) -> None:
    """Delete a file or a folder, if it is there."""
    with contextlib.suppress(FileNotFoundError):
        if is_remote(location):
            system, path = filesystem(location)
            for entry in system.find(path):  # One by one, because `rm` expands wildcards.
                system.rm_file(entry)
        elif os.path.isdir(location) and not os.path.islink(location):
            shutil.rmtree(location)
        else:
            os.unlink(location)


def move(source: str, target: str) -> None:
    """Move a file or folder. Object stores have no rename, so there the metadata goes last."""
    if not is_remote(target):
        os.replace(source, target)
        return
    system, path = filesystem(target)
    if not is_remote(source):
        system.put_file(source, path)
    else:
        origin = filesystem(source)[1]
        entries = sorted(system.find(origin), key=lambda e: (-e.count("/"), e.endswith(".zattrs")))
        for entry in entries:
            system.cp_file(entry, path + entry.removeprefix(origin))
    remove(source)
