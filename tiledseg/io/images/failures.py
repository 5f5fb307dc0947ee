"""Why a read failed: the file, the right to read it, or the way to it."""

import contextlib
import errno
import io
from collections.abc import Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING

from tiledseg.errors import InputError, StorageError, TiledsegError
from tiledseg.io import storage, store_errors

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

# A decoder that follows a damaged offset gets these from the system.
_CAUSED_BY_DAMAGE = (None, errno.EINVAL, errno.EOVERFLOW)

_failed_fetches: ContextVar[list[Exception]] = ContextVar("failed_fetches")


@contextlib.contextmanager
def reading(name: str) -> Iterator[None]:
    """Report any failure to read as bad input; each library has error classes of its own."""
    failures: list[Exception] = []
    token = _failed_fetches.set(failures)
    try:
        yield
    except Exception as error:
        if failures:
            raise _explained(failures[0], name) from error
        if isinstance(error, TiledsegError | MemoryError) and not isinstance(error, StorageError):
            raise
        raise _explained(error, name) from error
    finally:
        _failed_fetches.reset(token)
    if failures:
        raise _explained(failures[0], name) from failures[0]


@contextlib.contextmanager
def fetching() -> Iterator[None]:
    """Tell `reading` of a failure that a library would hide.

    GDAL and tifffile take a failed fetch for a short file, and go on without the rest of it.
    """
    try:
        yield
    except Exception as error:
        _failed_fetches.get([]).append(error)
        raise


def require_local(location: str) -> None:
    """Refuse a URL, for a library that opens files only by their paths."""
    if storage.is_remote(location):
        raise InputError(f"{location} is in a format whose library needs a local file")


def open_for_library(location: str) -> io.BufferedReader:
    """Open a file for another library to read."""
    file = storage.open_binary(location)
    return watched(file) if storage.is_remote(location) else file


def watched(file: io.BufferedReader, may_raise: bool = True) -> io.BufferedReader:
    """Return a remote file whose every read is `fetching`.

    Unless it `may_raise`, a failure only ends the file early: one inside GDAL aborts the process.
    """
    return io.BufferedReader(_Watched(file, may_raise))


class _Watched(io.RawIOBase):
    def __init__(self, file: io.BufferedReader, may_raise: bool) -> None:
        self._file = file
        self._may_raise = may_raise

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        return self._file.seek(offset, whence)

    def readinto(self, buffer: "WriteableBuffer") -> int:
        try:
            with fetching():
                return self._file.readinto(buffer)
        except Exception:
            if self._may_raise:
                raise
            return 0


def _explained(error: Exception, name: str) -> TiledsegError:
    if isinstance(error, ExceptionGroup):  # zarr fetches the parts of a shard together.
        return _explained(error.exceptions[0], name)
    if isinstance(error, StorageError):
        return InputError(str(error))
    if isinstance(error, TiledsegError):
        return error
    if reason := store_errors.reason_for(error):
        return InputError(f"cannot read {name}: {reason}")
    if isinstance(error, PermissionError):
        return InputError(f"no permission to read {name}: {error}")
    if isinstance(error, FileNotFoundError):
        return InputError(f"cannot read {name}, because a file is missing: {error}")
    if _is_outside_the_file(error):
        return InputError(
            f"cannot read {name}, because the network, its server or the disk failed; "
            f"try again ({type(error).__name__}: {error})"
        )
    if isinstance(error, NotImplementedError):
        return InputError(f"{name} is stored in a way that cannot be decoded: {error}")
    return InputError(f"cannot read {name}; is it truncated or damaged? ({error})")


def _is_outside_the_file(error: BaseException) -> bool:
    if store_errors.reason_for(error):
        return True
    if isinstance(error, OSError) and error.errno not in _CAUSED_BY_DAMAGE:
        return True
    return error.__cause__ is not None and _is_outside_the_file(error.__cause__)
