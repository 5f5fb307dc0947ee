"""S3 through s3fs, with or without credentials and the right to list."""

import contextlib
import functools
import io
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

import fsspec
import zict
from fsspec import AbstractFileSystem

from tiledseg.box import divide_up
from tiledseg.errors import InputError, StorageError
from tiledseg.io import store_errors
from tiledseg.io.extras import require
from tiledseg.io.store_errors import asking

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_AT_ONCE = 32
_KEYS_PER_DELETE = 1000
_BLOCK = 2**16
_READ_AHEAD = 16  # Blocks. The next tile of a row most often follows in the file.
_CACHED_BYTES = 2**25


def options() -> dict[str, object]:
    """Return s3fs's options. Other processes write too, so a remembered listing would be wrong."""
    require("s3fs", "s3", "an s3:// URL")
    # With more concurrency, s3fs asks for an object's size before every read.
    chosen: dict[str, object] = {"use_listings_cache": False, "max_concurrency": 1}
    if not has_credentials():
        chosen["anon"] = True
    return chosen


@functools.cache
def has_credentials() -> bool:
    """Return whether fsspec's settings, or AWS's usual places, have any."""
    configured = {"key", "profile", "client_kwargs", "anon"} & set(fsspec.config.conf.get("s3", ()))
    session = require("botocore.session", "s3", "an s3:// URL").get_session()
    try:
        return bool(configured) or session.get_credentials() is not None
    except Exception as error:  # Each source of credentials has errors of its own.
        raise InputError(f"cannot load the AWS credentials: {error}") from error


def may_list(system: AbstractFileSystem, folder: str) -> bool:
    """Return whether a folder may be listed. If not, S3 refuses a key that is merely missing."""
    bucket, key, _ = system.split_path(folder)
    prefix = f"{key}/" if key else ""
    return store_errors.list_some(system, bucket, prefix) is not None


def names_starting(system: AbstractFileSystem, prefix: str) -> set[str] | None:
    """Return the names in a folder that have a prefix; None if that takes more than one listing."""
    bucket, key, _ = system.split_path(prefix)
    answer = store_errors.listing(system, bucket, key, Delimiter="/")
    if answer is None or answer["IsTruncated"]:
        return None
    return {entry["Key"].rpartition("/")[2] for entry in answer.get("Contents", ())}


def copy_present(system: AbstractFileSystem, pairs: Sequence[tuple[str, str]]) -> None:
    """Copy small objects on the server, many at once. s3fs's `cp` would take two requests each."""

    def copy(pair: tuple[str, str]) -> None:
        source, target = pair
        request = {"CopySource": _place(system, source), **_place(system, target)}
        with contextlib.suppress(FileNotFoundError), asking(system, source, "copy"):
            system.call_s3("copy_object", **request)

    with ThreadPoolExecutor(_AT_ONCE) as pool:
        list(pool.map(copy, pairs))


def delete(system: AbstractFileSystem, paths: Sequence[str]) -> None:
    """Delete objects of one bucket, a thousand at a time. s3fs's `rm` would expand wildcards."""
    for first in range(0, len(paths), _KEYS_PER_DELETE):
        places = [_place(system, path) for path in paths[first : first + _KEYS_PER_DELETE]]
        bucket = places[0]["Bucket"]
        request = {"Objects": [{"Key": place["Key"]} for place in places], "Quiet": True}
        answer = system.call_s3("delete_objects", Bucket=bucket, Delete=request)
        for refusal in answer.get("Errors", ()):
            raise StorageError(
                f"cannot delete s3://{bucket}/{refusal['Key']}: "
                f"S3 answered {refusal['Code']} ({refusal['Message']})"
            )


def _place(system: AbstractFileSystem, path: str) -> dict[str, str]:
    bucket, key, _ = system.split_path(path)
    return {"Bucket": bucket, "Key": key}


class CachedObject:
    """An object that many readers open. They share its recent blocks, and so its header."""

    def __init__(self, system: AbstractFileSystem, path: str) -> None:
        self._system = system
        self._path = path
        with asking(system, path):
            facts = system.info(path)
        if facts["type"] != "file":
            raise FileNotFoundError(path)
        self.size = facts["size"]
        self._blocks = zict.LRU[int, bytes](_CACHED_BYTES // _BLOCK, {})

    def open(self) -> io.BufferedReader:
        """Return a file with a position of its own."""
        return io.BufferedReader(_Reader(self))

    def read(self, start: int, stop: int) -> bytes:
        """Return some bytes, with at most one request."""
        numbers = range(start // _BLOCK, divide_up(min(stop, self.size), _BLOCK))
        blocks = {}
        for number in numbers:
            if (block := self._blocks.get(number)) is not None:
                blocks[number] = block
        missing = [number for number in numbers if number not in blocks]
        if missing:
            blocks |= self._fetch(missing[0], missing[-1] + _READ_AHEAD)
            self._blocks.update(blocks)
        skipped = start % _BLOCK
        return b"".join(blocks[number] for number in numbers)[skipped : skipped + stop - start]

    def _fetch(self, first: int, stop: int) -> dict[int, bytes]:
        """Return a run of blocks by number."""
        end = min(stop * _BLOCK, self.size)
        with asking(self._system, self._path):
            content = self._system.cat_file(self._path, start=first * _BLOCK, end=end)
        offsets = range(0, len(content), _BLOCK)
        return {first + offset // _BLOCK: content[offset : offset + _BLOCK] for offset in offsets}


class _Reader(io.RawIOBase):
    def __init__(self, source: CachedObject) -> None:
        self._source = source
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._source.size}
        self._position = origins[whence] + offset
        return self._position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        room = memoryview(buffer)
        content = self._source.read(self._position, self._position + len(room))
        room[: len(content)] = content
        self._position += len(content)
        return len(content)
