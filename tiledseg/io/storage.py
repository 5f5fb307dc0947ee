"""Files and folders by location: a local path, or a URL such as ``s3://bucket/key``.

Locations are plain strings, so they travel to workers without credentials.
"""

import contextlib
import errno
import glob
import io
import json
import os
import posixpath
import re
import shutil
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeGuard

import fsspec
import numpy as np
from fsspec import AbstractFileSystem

from tiledseg.errors import InputError
from tiledseg.io import s3, store_errors
from tiledseg.io.hashing import digest, hash_text
from tiledseg.io.store_errors import DeniedAndMissingError, DeniedError, DeniedOrMissingError
from tiledseg.json_types import Json, Record

PathLike = str | os.PathLike[str]

SIDECARS = (
    *(".aux.xml", ".tfw", ".pgw", ".wld", ".ovr"),  # Of a raster.
    *(".dbf", ".shx", ".prj", ".cpg", ".qix", ".shp.xml"),  # Of a shapefile.
    ".bak",
)
"""The ends of files that only go with another."""


MARKERS = (".zarray", ".zgroup", ".zattrs", "zarr.json", "index.json")
"""The files that say what a folder is. Any folder lacks most, so a denied one counts as missing."""

STRAYS = ("Thumbs.db", "desktop.ini", ".DS_Store")
"""What file managers leave in folders."""

_LIST = re.compile(r"\{.+\}")
_NO_SUCH_NAME = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG, errno.EINVAL)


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


def is_pattern(location: str) -> bool:
    """Return whether a location has wildcards, and is not itself a file's name."""
    if not (glob.has_magic(location) or _LIST.fullmatch(split(location)[1])) or exists(location):
        return False
    return location.endswith("}") or glob.has_magic(_after_folder(location)[1])


def _after_folder(pattern: str) -> tuple[str, str]:
    """Return the deepest local folder that exists, which has no wildcards; and the rest."""
    parents = () if is_remote(pattern) else Path(pattern).parents
    folder = next((str(parent) for parent in parents if os.path.isdir(parent)), None)
    return (folder, os.path.relpath(pattern, folder)) if folder else ("", pattern)


def pattern_of(paths: Sequence[PathLike]) -> str:
    """Return ``folder/{a,b}``, which matches just some files, in their order."""
    folders, names = zip(*(split(locate(path)) for path in paths), strict=True)
    if len(set(folders)) > 1 or any("," in name for name in names):
        raise InputError("a list of files must be in one folder, with no commas in their names")
    return join(folders[0], f"{{{','.join(names)}}}")


def matches(pattern: str) -> list[str]:
    """Return the locations that a pattern matches."""
    folder, name = split(pattern)
    if _LIST.fullmatch(name):
        return [join(folder, listed) for listed in name[1:-1].split(",")]
    if not is_remote(pattern):
        folder, rest = _after_folder(pattern)
        found = glob.glob(os.path.join(glob.escape(folder), rest))
        return sorted(path for path in found if not path.endswith(STRAYS))
    with asking(pattern, "list") as (system, path):
        return sorted(map(system.unstrip_protocol, system.glob(path)))


def names_like(location: str) -> set[str] | None:
    """Return, with one request, the names on S3 that start as this one does; None if unknown."""
    if not is_on_s3(location):
        return None
    system, path = filesystem(location)
    return s3.names_starting(system, os.path.splitext(path)[0])


def remote_options(location: str) -> dict[str, object] | None:
    """Return fsspec's options for a URL, and None for a path."""
    if is_on_s3(location):
        return s3.options()
    return {"use_listings_cache": False} if is_remote(location) else None


def filesystem(location: str) -> tuple[AbstractFileSystem, str]:
    """Return the fsspec file system and the path on it."""
    options = remote_options(location)
    if options is None:
        return fsspec.filesystem("file"), location
    return fsspec.url_to_fs(location, **options)


@contextlib.contextmanager
def asking(
    location: str, action: store_errors.Action = "read"
) -> Iterator[tuple[AbstractFileSystem, str]]:
    """Yield what `filesystem` returns, for requests whose failures are then put in words."""
    system, path = filesystem(location)
    with store_errors.asking(system, path, action):
        yield system, path


def may_list(folder: str) -> bool:
    """Return False for a folder on S3 whose files can at most be read by name."""
    return not is_on_s3(folder) or s3.may_list(*filesystem(folder))


def kind_of(location: str) -> str | None:
    """Return "file" or "directory", or None if there is no sign of either."""
    if not is_remote(location):
        return _local_kind_of(location)
    try:
        with asking(location) as (system, path):
            return system.info(path)["type"]
    except DeniedError:
        return "file"
    except (DeniedAndMissingError, DeniedOrMissingError):
        return "directory" if _markers_in(location) else None
    except FileNotFoundError:
        return None


def _local_kind_of(path: str) -> str | None:
    """Unlike `os.path.exists`, do not take a forbidden folder or a lost mount for absence."""
    try:
        return "directory" if stat.S_ISDIR(os.stat(path).st_mode) else "file"
    except OSError as error:
        if error.errno in _NO_SUCH_NAME:
            return None
        raise


def _markers_in(folder: str) -> dict[str, Record]:
    """Return the facts of the markers in a folder that may not be listed."""
    files = {}
    for name in MARKERS:
        with (
            asking(f"{folder}/{name}") as (system, path),
            contextlib.suppress(FileNotFoundError, PermissionError),
        ):
            files[path] = system.info(path)
    return files


def exists(location: str) -> bool:
    """Return whether a file or folder is there."""
    return kind_of(location) is not None


def is_folder(location: str) -> bool:
    """Return whether a folder is there."""
    return kind_of(location) == "directory"


def require_present(location: str) -> None:
    """Refuse an input that is missing, or hidden from us."""
    if exists(location):
        return
    if may_list(split(location)[0]):
        raise InputError(f"{location} does not exist")
    hint = "" if s3.has_credentials() else f". {store_errors.NO_CREDENTIALS}"
    raise InputError(f"{location} does not exist, or may not be read{hint}")


def is_plain_folder(location: str) -> bool:
    """Return whether a folder is there that is not a zarr."""
    return is_folder(location) and not {".zarray", ".zgroup", "zarr.json"} & set(names_in(location))


def is_writable(folder: PathLike) -> bool:
    """Return whether files can be made in an existing folder. On S3, that is a guess."""
    location = str(folder)
    if is_remote(location):
        return is_on_s3(location) and s3.has_credentials() and may_list(location)
    return os.path.isdir(folder) and os.access(folder, os.W_OK)


def require_writable(location: str) -> None:
    """Refuse a location that is sure not to take an output."""
    if is_on_s3(location) and not s3.has_credentials():
        raise InputError(f"cannot write {location}. {store_errors.NO_CREDENTIALS}")
    if not may_list(location):
        raise InputError(
            f"cannot write {location}: without the right to list it, nothing shows what would be "
            "replaced; grant s3:ListBucket"
        )
    if is_remote(location):
        return
    folder = next(parent for parent in Path(location).parents if parent.exists())
    if not is_writable(folder):
        raise InputError(f"cannot write {location}: {folder} is not a writable folder")


def names_in(location: str) -> list[str]:
    """Return a folder's entries; none if it does not exist."""
    with asking(location, "list") as (system, path):
        try:
            names = map(os.path.basename, system.ls(path, detail=False))
            return sorted(name for name in names if name not in STRAYS)
        except FileNotFoundError:
            return []
        except PermissionError:
            if may_list(location):
                raise
    return sorted(map(posixpath.basename, _markers_in(location)))


def files_under(location: str) -> list[str]:
    """Return the paths of all files in and below a folder, relative to it."""
    if is_remote(location):
        with asking(location, "list") as (system, path):
            return [posixpath.relpath(entry, path) for entry in system.find(path)]
    return sorted(os.path.relpath(file, location).replace(os.sep, "/") for file in _walk(location))


def _walk(folder: str) -> list[str]:
    """Return the files in and below a local folder. No part that cannot be listed is left out."""

    def refuse(error: OSError) -> None:
        if error.errno not in _NO_SUCH_NAME:
            raise error

    levels = os.walk(folder, onerror=refuse, followlinks=True)
    return [f"{top}/{name}" for top, _, names in levels for name in names if name not in STRAYS]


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
            files = _markers_in(location)
    facts = sorted(
        (name.removeprefix(path), file["size"], str(file.get("mtime", file.get("ETag"))))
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
    statuses = map(os.stat, _walk(location) or [location])
    return digest(sorted((s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in statuses))


def file_stamp(location: str) -> tuple[int | str, ...] | None:
    """Do the job of `stamp` for one file, and quickly. A missing one gives None."""
    try:
        if is_remote(location):
            with asking(location) as (system, path):
                facts = system.info(path, refresh=True)
            return facts["size"], str(facts.get("mtime", facts.get("ETag")))
        status = os.stat(location)
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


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
