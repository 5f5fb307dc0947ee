"""What is at a location: whether it exists, what a folder holds, and what a pattern matches."""

import contextlib
import errno
import glob
import os
import posixpath
import re
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

import fsspec
from fsspec import AbstractFileSystem

from tiledseg.errors import InputError
from tiledseg.io import s3, store_errors
from tiledseg.io.locations import PathLike, is_on_s3, is_remote, join, locate, split
from tiledseg.io.store_errors import DeniedAndMissingError, DeniedError, DeniedOrMissingError
from tiledseg.json_types import Record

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
        return "directory" if markers_in(location) else None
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


def markers_in(folder: str) -> dict[str, Record]:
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
    return sorted(map(posixpath.basename, markers_in(location)))


def names_like(location: str) -> set[str] | None:
    """Return, with one request, the names on S3 that start as this one does; None if unknown."""
    if not is_on_s3(location):
        return None
    system, path = filesystem(location)
    return s3.names_starting(system, os.path.splitext(path)[0])


def files_under(location: str) -> list[str]:
    """Return the paths of all files in and below a folder, relative to it."""
    if is_remote(location):
        with asking(location, "list") as (system, path):
            return [posixpath.relpath(entry, path) for entry in system.find(path)]
    return sorted(
        os.path.relpath(file, location).replace(os.sep, "/") for file in local_files(location)
    )


def local_files(folder: str) -> list[str]:
    """Return the files in and below a local folder. No part that cannot be listed is left out."""

    def refuse(error: OSError) -> None:
        if error.errno not in _NO_SUCH_NAME:
            raise error

    levels = os.walk(folder, onerror=refuse, followlinks=True)
    return [f"{top}/{name}" for top, _, names in levels for name in names if name not in STRAYS]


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
