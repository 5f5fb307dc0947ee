"""What an index records of the image and settings that it was built from."""

import json

import numpy as np

from tiledseg.algorithms.features.scales import Scales
from tiledseg.box import Tiling, triple
from tiledseg.errors import InputError
from tiledseg.io.image import Image
from tiledseg.json_types import Record
from tiledseg.options.groups import ImageOptions
from tiledseg.pipeline.features.network import Network
from tiledseg.pipeline.indexing.store import IndexStore
from tiledseg.pipeline.source.chunked_image import ChunkedImage
from tiledseg.pipeline.source.tile_size import chunks_per_shard


def settings_of(chunked: ChunkedImage, delta: float | None) -> Record:
    """Return, as JSON, all that decides an index besides the pixels' values."""
    image = chunked.image
    grid = image.grid
    settings = {
        "shape": grid.shape,
        "scale": grid.scale,
        "region": grid.corner,
        "channels": image.channels,
        "rgb": image.rgb,
        "series": image.options.series or 0,
        "time": image.time,
        "nodata": str(image.options.nodata),
        "aspect": chunked.scales.aspect,
        "depth": chunked.scales.depth,
        "chunk": chunked.chunks.cell,
        "stride": chunked.stride,
        "delta": delta,
        "features": chunked.features.spec(),
    }
    return json.loads(json.dumps(settings))


def manifest_of(store: IndexStore, chunked: ChunkedImage, delta: float | None) -> Record:
    """Return the manifest. An array is named by the place of its copy, inside the index."""
    images = []
    for number, image in enumerate(chunked.images):
        location = image.location and (store.entry_at(image.location) or image.location)
        images.append({"location": location or copy_name(number), "options": image.options.given()})
    network = chunked.features.network
    return {
        "images": images,
        "settings": settings_of(chunked, delta),
        "shard": chunks_per_shard(chunked.chunks),
        "network": network.to_record() if network else None,
    }


def network_of(manifest: Record | None) -> Network | None:
    """Return the pretrained network that an index or a model records, if any."""
    return Network(**manifest["network"]) if manifest and manifest.get("network") else None


def shards_of(chunked: ChunkedImage, manifest: Record) -> Tiling:
    """Return the groups of chunks that are stored together."""
    return Tiling(chunked.chunks.shape, triple(np.multiply(chunked.chunks.cell, manifest["shard"])))


def copy_name(number: int) -> str:
    """Return where, in an index, the copy of its image (0) or ready-made features (1) lies."""
    return f"copies/{number}.zarr"


def require_settings(store: IndexStore, stored: Record, wanted: Record) -> None:
    """Raise if an index was built with other settings."""
    for name, value in wanted.items():
        if stored.get(name) != value:
            raise store.stale(f"it was built with {name} {stored.get(name)}, not {value}")


def reopen(store: IndexStore, manifest: Record, image: object, features: object) -> ChunkedImage:
    """Open what an index was built from, with `image` and `features` in its place if given."""
    settings = manifest["settings"]
    opened = _reopen_image(store, manifest, 0, image)
    if len(manifest["images"]) > 1:
        features = _reopen_image(store, manifest, 1, features)
    if features is None:
        if settings["features"].startswith("function"):
            raise InputError(f"{store.location} was built with your own features; pass them again")
        features = network_of(manifest)
    chunked = ChunkedImage.of(
        opened,
        features,
        stride=tuple(settings["stride"]),
        scales=Scales(tuple(settings["aspect"]), settings["depth"]),
        chunk=tuple(settings["chunk"]),
    )
    require_settings(store, settings, settings_of(chunked, settings["delta"]))
    return chunked


def _reopen_image(store: IndexStore, manifest: Record, number: int, given: object) -> Image:
    """Open one of a manifest's images with its options, or what is `given` in its place."""
    if isinstance(given, Image):
        return given
    entry = manifest["images"][number]
    if given is None:
        is_copy = entry["location"] == copy_name(number)
        given = store.path(entry["location"]) if is_copy else entry["location"]
    return Image(given, ImageOptions(**entry["options"]))
