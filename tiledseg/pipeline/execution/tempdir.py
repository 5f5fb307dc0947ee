"""Temporary folders that last as long as something uses them."""

import os
import shutil
import tempfile
import weakref
from typing import Any

import dask

from tiledseg.errors import InputError
from tiledseg.pipeline.execution.resources import open_client

_pickled: set["TempDir"] = set()


class TempDir:
    """A folder in Dask's ``temporary-directory``, deleted when this object is.

    What is sent to a cluster is kept alive by its sender. Nothing can tell when any other pickled
    copy is no longer needed, so that keeps the folder until the process ends.
    """

    def __init__(self) -> None:
        parent = dask.config.get("temporary-directory", None)
        self.location = tempfile.mkdtemp(prefix="tiledseg-", dir=parent)
        weakref.finalize(self, shutil.rmtree, self.location, ignore_errors=True)

    def __getstate__(self) -> dict[str, Any]:
        if not open_client():
            _pickled.add(self)
        return self.__dict__

    def require_present(self) -> None:
        """Raise if the folder has gone, as it has for a copy that outlives its process."""
        if not os.path.isdir(self.location):
            raise InputError(
                f"the temporary folder {self.location} is on another machine, or was deleted when "
                "the process that made it ended; keep the index on shared storage with `index=`"
            )
