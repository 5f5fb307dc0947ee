"""Where the commands and the viewer keep an index, and how they mend one."""

import os
from collections.abc import Callable
from typing import Any, TypeVar

from tiledseg.errors import DamagedIndexError, StaleIndexError
from tiledseg.io import storage
from tiledseg.io.image import Image
from tiledseg.pipeline.building import build_index
from tiledseg.pipeline.index import Index
from tiledseg.pipeline.records import digest
from tiledseg.pipeline.store import IndexStore
from tiledseg.progress import Note, Progress

Outcome = TypeVar("Outcome")

_ATTEMPTS = 3


def default_location(image: Image, delta: float | None, folder: str) -> str:
    """Name an index after its image's path and its settings."""
    name = digest(image.handle.location, image.options, delta)[:8]
    return os.path.join(folder, f"{storage.stem(image.handle.name)}-{name}.tsindex")


def with_index(
    work: Callable[[Index], Outcome],
    image: Image,
    location: str,
    progress: Progress,
    *,
    rebuild: bool = True,
    **settings: Any,
) -> tuple[Index, Outcome]:
    """Build or reuse an index and do `work` on it, mending it if it proves stale or damaged."""
    progress(Note(f"Index: {location} ({_state(location)})"))
    overwrite, indexed = False, 0
    for attempts_left in reversed(range(_ATTEMPTS)):
        try:
            index = build_index(image, location, overwrite=overwrite, progress=progress, **settings)
            index.tiles_indexed = indexed = indexed + index.tiles_indexed
            outcome = work(index)
            break
        except (StaleIndexError, DamagedIndexError) as error:
            overwrite = isinstance(error, StaleIndexError)
            if not attempts_left or (overwrite and not rebuild):
                raise
            progress(Note(f"Indexing again, because {str(error).split('; ')[0]}."))
    return index, outcome


def _state(location: str) -> str:
    if not storage.exists(location):
        return "new: there is none yet for this image and these settings"
    return "found" if IndexStore(location).read_merged() else "unfinished: resuming"
