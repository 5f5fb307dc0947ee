"""Locks that the operating system releases when their process dies."""

import contextlib
import os
from collections.abc import Callable, Iterator

import filelock

from tiledseg.errors import InputError
from tiledseg.io import storage


@contextlib.contextmanager
def locked(folder: str, name: str, on_wait: Callable[[], None] | None = None) -> Iterator[None]:
    """Hold `folder`'s lock. If another run has it, call `on_wait` and wait, or else refuse.

    Object stores have no locks, so there this does nothing.
    """
    if storage.is_remote(folder):
        yield
        return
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
