"""Locks that end with their process: the operating system's, or a lease in an object store."""

import contextlib
import os
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from typing import NamedTuple

import filelock

from tiledseg.errors import InputError, StorageError, TiledsegError
from tiledseg.io import storage
from tiledseg.io.store_errors import asking, code_of, is_denial
from tiledseg.json_types import Record

_RENEW_SECONDS = 2.0
_LEASE_SECONDS = 15.0
_MOST_CONFLICTS = 5  # S3 may refuse a sound write while a waiting run's is on its way.
_UNMET = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")
_NO_TAG = f'"{"0" * 32}"'

_leases: dict[tuple[str, int], "_Lease"] = {}


@contextlib.contextmanager
def locked(folder: str, name: str, on_wait: Callable[[], None] | None = None) -> Iterator[None]:
    """Hold `folder`'s lock. If another run has it, call `on_wait` and wait, or else refuse."""
    lock: _Lease | filelock.BaseFileLock
    if storage.is_remote(folder):
        lock = _Lease(folder)
    else:
        os.makedirs(folder, exist_ok=True)
        lock = filelock.FileLock(f"{folder}/lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        if on_wait is None:
            raise InputError(f"another run is writing {name}; wait for it to end") from None
        on_wait()
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def require_held(folder: str) -> None:
    """Stop a run that was stalled for so long that another took its lease on `folder`."""
    lease = _leases.get((folder, threading.get_ident()))
    if lease and not lease.renew():
        raise TiledsegError(f"another run has taken over {folder}, because this one was stalled")


class _Version(NamedTuple):
    """One write of a lease: its ETag, and a text that starts with its holder's name."""

    tag: str
    mark: str


class _Lease:
    """An object that its holder keeps rewriting, always on condition that nobody else has.

    One that stays unchanged for long belongs to a run that died. No two clocks are compared.
    The object names its holder, because an answer can be lost: a client then repeats a write that
    succeeded, and is refused on account of that very write.
    """

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._system, self._path = storage.filesystem(f"{folder}/lock")
        self._key = (folder, threading.get_ident())
        self._holder = uuid.uuid4().hex
        self._tag = ""
        self._writing = threading.Lock()
        self._released = threading.Event()

    def acquire(self, blocking: bool = True) -> None:
        self._take(blocking)
        if not self._are_conditions_obeyed():
            self._delete()
            raise self._unfit_store()
        _leases[self._key] = self
        threading.Thread(target=self._keep, daemon=True).start()

    def renew(self) -> bool:
        """Return whether the lease was still ours."""
        with self._writing:
            return not self._released.is_set() and self._rewrite()

    def release(self) -> None:
        del _leases[self._key]
        self._released.set()
        with self._writing, contextlib.suppress(StorageError):  # Then it lapses.
            if self._rewrite():
                self._delete()

    def _take(self, blocking: bool) -> None:
        """Return once the object is ours, because there was none or its holder has died."""
        seen = None
        since = time.monotonic()
        while not self._write(IfNoneMatch="*"):
            version = self._look()
            if version and version != seen:
                if seen and not blocking:
                    raise filelock.Timeout(self._path)
                seen = version
                since = time.monotonic()
            has_lapsed = time.monotonic() - since > _LEASE_SECONDS
            if version and has_lapsed and self._write(IfMatch=version.tag):
                return
            time.sleep(_RENEW_SECONDS / 4)

    def _are_conditions_obeyed(self) -> bool:
        """Try the two writes that the store must refuse, now that the object is there."""
        return not self._write(IfNoneMatch="*") and not self._write(IfMatch=_NO_TAG)

    def _keep(self) -> None:
        while not self._released.wait(_RENEW_SECONDS):
            with contextlib.suppress(StorageError):  # The next renewal may get through.
                self.renew()

    def _rewrite(self) -> bool:
        for _ in range(_MOST_CONFLICTS):
            # Some servers ignore the condition if the object has been deleted, so look first.
            version = self._look()
            if version is None or not version.mark.startswith(self._holder):
                return False
            if self._write(IfMatch=version.tag):
                return True
        raise self._unfit_store()

    def _write(self, **condition: str) -> bool:
        """Return whether a new version was stored, whatever the answer said."""
        mark = f"{self._holder}-{uuid.uuid4().hex}"
        content = {"Body": mark.encode(), "Metadata": {"mark": mark}}
        with asking(self._system, self._path, "write"):
            try:
                self._tag = self._request("put_object", **content, **condition)["ETag"]
            except Exception as error:
                if code_of(error) == "NotImplemented":
                    raise self._unfit_store() from error
                if is_denial(error):
                    raise
                version = self._look()
                if version and version.mark == mark:
                    self._tag = version.tag
                elif code_of(error) in _UNMET:
                    return False
                else:
                    raise
        return True

    def _look(self) -> _Version | None:
        with contextlib.suppress(FileNotFoundError), asking(self._system, self._path):
            answer = self._request("head_object")
            # Servers differ in the case of the entry's name.
            metadata = {name.lower(): text for name, text in answer["Metadata"].items()}
            return _Version(answer["ETag"], metadata.get("mark", ""))
        return None

    def _delete(self) -> None:
        """Delete our last version. Were a lost request repeated, it could delete the next run's."""
        with asking(self._system, self._path, "delete"):
            try:
                self._request("delete_object", IfMatch=self._tag)
            except OSError as error:
                if code_of(error) == "NotImplemented":
                    self._request("delete_object")
                elif code_of(error) not in _UNMET:
                    raise

    def _request(self, method: str, **options: object) -> Record:
        bucket, key, _ = self._system.split_path(self._path)
        return self._system.call_s3(method, Bucket=bucket, Key=key, **options)

    def _unfit_store(self) -> StorageError:
        return StorageError(
            f"cannot lock {self._folder}: its store does not obey conditional writes (If-Match and "
            "If-None-Match), so two runs could overwrite each other; write to a local folder, and "
            "upload that"
        )
