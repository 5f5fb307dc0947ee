"""What an index records of the image and settings that it was built from."""

import json
from typing import Any

import numpy as np

from tiledseg.algorithms.features.scales import Scales
from tiledseg.box import Tiling, triple
from tiledseg.errors import InputError
from tiledseg.io.image import Image
from tiledseg.options.groups import ImageOptions
from tiledseg.pipeline.features.network import Network
from tiledseg.pipeline.indexing.store import IndexStore
from tiledseg.pipeline.source.chunked_image import ChunkedImage
from tiledseg.pipeline.source.tile_size import chunks_per_shard


def settings_of(chunked: ChunkedImage, delta: float | None) -> dict[str, Any]:
    """Return, as JSON, all that decides an index besides the pixels' values."""
    image, grid = chunked.image, chunked.image.grid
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


def manifest_of(store: IndexStore, chunked: ChunkedImage, delta: float | None) -> dict[str, Any]:
    """Return the manifest. An array is named by the place of its copy, inside the index."""
    images = [
        {
            "location": (image.location or "").removeprefix(store.path("")) or copy_name(number),
            "options": image.options.given(),
        }
        for number, image in enumerate(chunked.images)
    ]
    return {
        "images": images,
        "settings": settings_of(chunked, delta),
        "shard": chunks_per_shard(chunked.chunks),
        "network": chunked.features.network and chunked.features.network.to_record(),
    }


def network_of(manifest: dict[str, Any] | None) -> Network | None:
    """Return the pretrained network that an index or a model records, if any."""
    return Network(**manifest["network"]) if manifest and manifest.get("network") else None


def shards_of(chunked: ChunkedImage, manifest: dict[str, Any]) -> Tiling:
    """Return the groups of chunks that are stored together."""
    return Tiling(chunked.chunks.shape, triple(np.multiply(chunked.chunks.cell, manifest["shard"])))


def copy_name(number: int) -> str:
    """Return where, in an index, the copy of its image (0) or ready-made features (1) lies."""
    return f"copies/{number}.zarr"


def require_settings(store: IndexStore, stored: dict[str, Any], wanted: dict[str, Any]) -> None:
    """Raise if an index was built with other settings."""
    for name, value in wanted.items():
        if stored.get(name) != value:
            raise store.stale(f"it was built with {name} {stored.get(name)}, not {value}")


def reopen(store: IndexStore, manifest: dict[str, Any], image: Any, features: Any) -> ChunkedImage:
    """Open what an index was built from, with `image` and `features` in its place if given."""
    settings, opened = manifest["settings"], [image, features]
    for number, entry in enumerate(manifest["images"]):
        given, location = opened[number], entry["location"]
        if given is None:
            given = store.path(location) if location == copy_name(number) else location
        opened[number] = (
            given if isinstance(given, Image) else Image(given, ImageOptions(**entry["options"]))
        )
    if settings["features"].startswith("function") and features is None:
        raise InputError(f"{store.location} was built with your own features; pass them again")
    opened[1] = network_of(manifest) if opened[1] is None else opened[1]
    scales = Scales(tuple(settings["aspect"]), settings["depth"])
    chunked = ChunkedImage.of(
        opened[0], opened[1], tuple(settings["stride"]), scales, tuple(settings["chunk"])
    )
    require_settings(store, settings, settings_of(chunked, settings["delta"]))
    return chunked
