"""Locks that end with their process: the operating system's, or a lease in an object store."""

import contextlib
import os
import threading
import time
import uuid
from collections.abc import Callable, Iterator

import filelock

from tiledseg.errors import InputError, TiledsegError
from tiledseg.io import storage

_RENEW_SECONDS = 2.0
_LEASE_SECONDS = 15.0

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
    if (lease := _leases.get((folder, threading.get_ident()))) and not lease.renew():
        raise TiledsegError(f"another run has taken over {folder}, because this one was stalled")


class _Lease:
    """An object that its holder keeps rewriting, always on condition that nobody else has.

    One that stays unchanged for long belongs to a run that died. No two clocks are compared.
    """

    def __init__(self, folder: str) -> None:
        self._system, self._path = storage.filesystem(f"{folder}/lock")
        self._key, self._tag = (folder, threading.get_ident()), ""
        self._writing, self._released = threading.Lock(), threading.Event()

    def acquire(self, blocking: bool = True) -> None:
        seen, since = "", time.monotonic()
        while not self._write({"IfNoneMatch": "*"}):
            try:
                tag = self._system.info(self._path, refresh=True)["ETag"]
            except FileNotFoundError:
                continue
            if tag != seen:
                if seen and not blocking:
                    raise filelock.Timeout(self._path)
                seen, since = tag, time.monotonic()
            elif time.monotonic() - since > _LEASE_SECONDS and self._write({"IfMatch": tag}):
                break
            time.sleep(_RENEW_SECONDS / 4)
        _leases[self._key] = self
        threading.Thread(target=self._keep, daemon=True).start()

    def renew(self) -> bool:
        """Return whether the lease was still ours."""
        with self._writing:
            # Some servers ignore the condition if the object has been deleted.
            is_there = not self._released.is_set() and self._system.exists(self._path)
            return is_there and self._write({"IfMatch": self._tag})

    def release(self) -> None:
        del _leases[self._key]
        is_ours = self.renew()
        with self._writing:
            self._released.set()
        if is_ours:
            self._system.rm_file(self._path)

    def _keep(self) -> None:
        while not self._released.wait(_RENEW_SECONDS):
            with contextlib.suppress(OSError):  # The next renewal may get through.
                self.renew()

    def _write(self, condition: dict[str, str]) -> bool:
        bucket, key, _ = self._system.split_path(self._path)
        request = {"Bucket": bucket, "Key": key, "Body": uuid.uuid4().bytes, **condition}
        try:
            self._tag = self._system.call_s3("put_object", **request)["ETag"]
        except OSError as error:
            code = getattr(error.__cause__, "response", {}).get("Error", {}).get("Code")
            if code not in ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey"):
                raise
            return False
        return True
