"""Temporary folders that last as long as something uses them, in any process."""

import atexit
import contextlib
import multiprocessing
import os
import shutil
import tempfile
import uuid
import weakref
from pathlib import Path

import dask

from tiledseg.errors import InputError
from tiledseg.pipeline.execution.resources import is_inside_task, open_client

_IN_TRANSIT = "in-transit"

_pickled: set["TempDir"] = set()
_sent: set[str] = set()


class TempDir:
    """A folder in Dask's ``temporary-directory``, deleted when the last copy that holds it is.

    What a worker pickles, it hands over: the receiver holds the folder too, and in between a hold
    stands for the pickle. Each hold is a file, so that any process can be the last.

    What the user's process pickles, it only lends, because a scheduler keeps its copies for long
    after their tasks. What is sent to a cluster is kept alive by its sender. Nothing can tell when
    any other pickled copy is no longer needed, so that keeps the folder until the process ends.
    """

    def __init__(self) -> None:
        parent = dask.config.get("temporary-directory", None)
        self._root = tempfile.mkdtemp(prefix="tiledseg-", dir=parent)
        self._is_from_task = is_inside_task()
        os.mkdir(self.location)
        os.mkdir(f"{self._root}/holds")
        self._hold()
        if not self._is_on_worker:  # A worker that is killed leaves its holds behind.
            atexit.register(shutil.rmtree, self._root, ignore_errors=True)

    @property
    def location(self) -> str:
        """The folder's path."""
        return os.path.join(self._root, "files")

    @property
    def _is_on_worker(self) -> bool:
        # A task's result is pickled on another thread, once the task has ended.
        return self._is_from_task or multiprocessing.parent_process() is not None

    def __getstate__(self) -> tuple[str, bool]:
        if self._is_on_worker:
            with contextlib.suppress(FileNotFoundError):  # `require_present` reports it.
                Path(self._root, "holds", _IN_TRANSIT).touch()
                _sent.add(self._root)
        elif not open_client():
            _pickled.add(self)
        return self._root, self._is_on_worker

    def __setstate__(self, state: tuple[str, bool]) -> None:
        self._root, is_handed_over = state
        self._is_from_task = False
        if is_handed_over:
            with contextlib.suppress(FileNotFoundError):
                self._hold()
                _release(self._root, _IN_TRANSIT)

    def require_present(self) -> None:
        """Raise if the folder has gone, as it has for a copy that outlives its process."""
        if not os.path.isdir(self.location):
            raise InputError(
                f"the temporary folder {self.location} is on another machine, or was deleted when "
                "the process that made it ended; keep the index on shared storage with `index=`"
            )

    def _hold(self) -> None:
        name = uuid.uuid4().hex
        Path(self._root, "holds", name).touch()
        weakref.finalize(self, _release, self._root, name)


def _release(root: str, hold: str) -> None:
    with contextlib.suppress(OSError):
        Path(root, "holds", hold).unlink(missing_ok=True)
        os.rmdir(f"{root}/holds")  # It fails while any hold is left, and none can be taken after.
        shutil.rmtree(root, ignore_errors=True)


@atexit.register
def _release_sent() -> None:
    for root in _sent:
        _release(root, _IN_TRANSIT)
