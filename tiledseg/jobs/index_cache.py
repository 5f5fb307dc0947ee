"""Where the commands and the viewer keep an index, and their one way to open and repair it."""

from collections.abc import Callable
from typing import Any, TypeVar

from tiledseg.errors import DamagedIndexError, InputError, StaleIndexError
from tiledseg.io import storage
from tiledseg.io.hashing import digest
from tiledseg.io.image import Image
from tiledseg.jobs.build import build_index
from tiledseg.jobs.index import Index
from tiledseg.pipeline.indexing.store import IndexStore
from tiledseg.progress import Note, Progress

Outcome = TypeVar("Outcome")

_ATTEMPTS = 3


def default_location(image: Image, settings: dict[str, Any], folder: str) -> str:
    """Name an index after its image's path and its settings."""
    given = {name: value for name, value in settings.items() if value is not None}
    if regions := given.get("regions"):
        given["regions"] = regions.content_hash
    if network := given.get("features"):
        given["features"] = network.digest
    name = digest(image.handle.location, image.options, given.pop("delta", None), *given.items())[
        :8
    ]
    return storage.join(folder, f"{storage.stem(image.handle.name)}-{name}.tsindex")


def with_index(
    work: Callable[[Index], Outcome],
    image: Image,
    location: str,
    progress: Progress,
    *,
    rebuild: bool,
    **settings: Any,
) -> tuple[Index, Outcome]:
    """Build or reuse an index and do `work` on it, repairing it if it proves damaged.

    An index of other pixels or settings is replaced only if `rebuild` is set.
    """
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
            if overwrite and not rebuild:
                raise InputError(
                    f"{error}; choose another index, or give `overwrite=True`"
                ) from error
            if not attempts_left:
                raise
            progress(Note(f"Indexing again, because {str(error).split('; ')[0]}."))
    return index, outcome


def settings_of_index(location: str) -> tuple[dict[str, Any], float | None] | None:
    """Return the image options and the delta that an index was built with, if there is one."""
    manifest = IndexStore(location).read_manifest()
    return (manifest["images"][0]["options"], manifest["settings"]["delta"]) if manifest else None


def _state(location: str) -> str:
    if not storage.exists(location):
        return "new: there is none yet for this image and these settings"
    return "found" if IndexStore(location).read_merged() else "unfinished: resuming"
