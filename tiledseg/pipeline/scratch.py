"""Temporary folders that last as long as something uses them."""

import atexit
import shutil
import tempfile
import weakref

import dask

from tiledseg.pipeline.resources import current_client


class Scratch:
    """A folder in Dask's ``temporary-directory``, deleted when this object is."""

    def __init__(self) -> None:
        parent = dask.config.get("temporary-directory", None)
        self.location = tempfile.mkdtemp(prefix="tiledseg-", dir=parent)
        if current_client():  # A graph that was sent to a cluster holds no reference here.
            atexit.register(shutil.rmtree, self.location, ignore_errors=True)
        else:
            weakref.finalize(self, shutil.rmtree, self.location, ignore_errors=True)
