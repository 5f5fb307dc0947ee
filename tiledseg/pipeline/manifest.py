"""What an index records of the image and settings that it was built from."""

import json
from typing import Any

import numpy as np

from tiledseg.algorithms.channels import ChannelMix
from tiledseg.algorithms.scales import Scales
from tiledseg.box import Box, Tiling
from tiledseg.errors import InputError
from tiledseg.io.block import Block, checksum
from tiledseg.io.image import Image
from tiledseg.pipeline.reader import Reader, TileFeatures
from tiledseg.pipeline.store import IndexStore

_PROBE_SIDE = 64


def settings_of(reader: Reader, delta: float | None) -> dict[str, Any]:
    """Return, as JSON, all that decides an index besides the pixels' values."""
    image, grid = reader.image, reader.image.grid
    settings = {
        "shape": grid.shape,
        "scale": grid.scale,
        "region": grid.corner,
        "channels": image.channels,
        "rgb": image.rgb,
        "series": image.options.get("series") or 0,
        "time": image.time,
        "nodata": str(image.options.get("nodata")),
        "aspect": reader.scales.aspect,
        "depth": reader.scales.depth,
        "chunk": reader.chunks.cell,
        "delta": delta,
        "features": _name_features(reader),
    }
    return json.loads(json.dumps(settings))


def manifest_of(store: IndexStore, reader: Reader, delta: float | None) -> dict[str, Any]:
    """Return the manifest. An array is named by the place of its copy, inside the index."""
    images = [
        {
            "location": (image.handle.location or "").removeprefix(store.path(""))
            or copy_name(number),
            "options": image.options,
        }
        for number, image in enumerate(reader.images)
    ]
    return {"images": images, "settings": settings_of(reader, delta)}


def copy_name(number: int) -> str:
    """Return where, in an index, the copy of its image (0) or ready-made features (1) lies."""
    return f"copies/{number}.zarr"


def require_settings(store: IndexStore, stored: dict[str, Any], wanted: dict[str, Any]) -> None:
    """Raise if an index was built with other settings."""
    for name, value in wanted.items():
        if stored.get(name) != value:
            raise store.stale(f"it was built with {name} {stored.get(name)}, not {value}")


def reader_from(
    store: IndexStore, manifest: dict[str, Any], image: Any, features: TileFeatures | Image | None
) -> Reader:
    """Reopen what an index was built from, with `image` and `features` in place if given."""
    settings, images = manifest["settings"], []
    for number, entry in enumerate(manifest["images"]):
        given = (image, features)[number]
        location = entry["location"]
        if given is None:
            given = store.path(location) if location == copy_name(number) else location
        images.append(given if isinstance(given, Image) else Image(given, entry["options"]))
    if settings["features"].startswith("function") and features is None:
        raise InputError(f"{store.location} was built with your own features; pass them again")
    scales = Scales(tuple(settings["aspect"]), settings["depth"])
    chunks = Tiling(images[0].grid.shape, tuple(settings["chunk"]))
    reader = Reader(images[0], scales, chunks, features).with_images(images)
    require_settings(store, settings, settings_of(reader, settings["delta"]))
    return reader


def _name_features(reader: Reader) -> str:
    """Name a user's function by what it makes of a test pattern, since an index holds no code."""
    if reader.features is None:
        return "built-in"
    if isinstance(reader.features, Image):
        return f"array of {len(reader.features.channels)}"
    box = reader.chunks.clip(Box.of_shape((_PROBE_SIDE,) * 3))
    pattern = np.random.default_rng(0).integers(0, 128, (len(reader.image.channels), *box.shape))
    dtype = reader.image.read_dtype
    unused = ChannelMix(*np.zeros((3, 1)))
    planes = reader.pyramid(Block(box, pattern.astype(dtype)), unused)[0].planes
    return f"function {checksum(*planes)} with halo {reader.features.halo}"
