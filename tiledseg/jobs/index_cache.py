"""Where the commands and the viewers keep an index."""

import dataclasses

from tiledseg.algorithms.features.scales import Scales
from tiledseg.drawn.regions import Regions
from tiledseg.io import storage
from tiledseg.io.hashing import digest
from tiledseg.io.image import Image, reopened
from tiledseg.options.groups import Options
from tiledseg.pipeline.features.network import Network
from tiledseg.pipeline.indexing.store import IndexStore
from tiledseg.progress import Note


def default_location(image: Image, options: Options, folder: str) -> str:
    """Name an index after its image's path and the options that decide it, once they are read."""
    settings: list[tuple[str, object]] = []
    if options.stride:
        settings.append(("stride", options.stride))
    if isinstance(options.features, Network):
        settings.append(("features", options.features.digest))
    if isinstance(options.regions, Regions):
        settings.append(("regions", options.regions.content_hash))
    reading = image.options.given()
    if _is_only_a_unit(image):
        del reading["spacing"]
    name = digest(image.location, reading, options.delta, *settings)[:8]
    return storage.join(folder, f"{storage.stem(image.name)}-{name}.tsindex")


def _is_only_a_unit(image: Image) -> bool:
    """Return whether a pixel size was given, and changes neither the pixels nor their shape."""
    if not image.options.spacing or image.options.mpp:
        return False
    plain = reopened(image, dataclasses.replace(image.options, spacing=None)).grid
    return Scales.fit(plain.shape, plain.spacing) == Scales.fit(plain.shape, image.grid.spacing)


def options_of_index(location: str) -> Options | None:
    """Return how an index's image was read, and its delta, if there is an index."""
    manifest = IndexStore(location).read_manifest()
    if manifest is None:
        return None
    return Options(**manifest["images"][0]["options"], delta=manifest["settings"]["delta"])


def state_of(location: str) -> Note:
    """Say where an index is, and how far it has come."""
    if not storage.exists(location):
        state = "new: there is none yet for this image and these settings"
    elif IndexStore(location).read_merged():
        state = "found"
    else:
        state = "unfinished: resuming"
    return Note(f"Index: {location} ({state})")
