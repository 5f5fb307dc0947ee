"""Large test images made from one aerial scene: mirrored blocks, each with its own gain."""

from pathlib import Path

import numpy as np
import zarr
from PIL import Image

from benchmarks.cases import DATA

_BLOCK = 4096
_CHUNK = 512


def mosaic(side: int, folder: Path) -> tuple[Path, Path]:
    """Return a square RGB zarr and its sparse scribbles, making them if they are not there."""
    image_path, mask_path = folder / f"aerial-{side}.zarr", folder / f"strokes-{side}.zarr"
    if mask_path.exists():
        return image_path, mask_path
    scene = np.asarray(Image.open(DATA / "other/aerial-34mpx/image.jpg"))[:_BLOCK, :_BLOCK]
    strokes = np.asarray(Image.open(DATA / "other/aerial-34mpx/scribbles.png"))[:_BLOCK, :_BLOCK]
    image = zarr.create_array(
        image_path, shape=(side, side, 3), chunks=(_CHUNK, _CHUNK, 3), dtype="u1", overwrite=True
    )
    rng = np.random.default_rng(0)
    for row, column in np.ndindex(side // _BLOCK, side // _BLOCK):
        block = scene[:: -1 if row % 2 else 1, :: -1 if column % 2 else 1]
        gains = rng.uniform(0.9, 1.1) * rng.uniform(0.97, 1.03, 3) if row or column else np.ones(3)
        curves = np.clip(np.rint(gains[:, None] * np.arange(256)), 0, 255).astype(np.uint8)
        image[row * _BLOCK : (row + 1) * _BLOCK, column * _BLOCK : (column + 1) * _BLOCK] = (
            np.dstack([curve[block[..., band]] for band, curve in enumerate(curves)])
        )
    mask = zarr.create_array(mask_path, shape=(side, side), chunks=(_CHUNK, _CHUNK), dtype="u1")
    mask[:_BLOCK, :_BLOCK] = strokes
    return image_path, mask_path


def empty_like(source: zarr.Array, side: int, path: Path) -> zarr.Array:
    """Return a new square of zeros, with the channels and chunks of a mosaic or its strokes."""
    shape = (side, side, *source.shape[2:])
    return zarr.create_array(path, shape=shape, chunks=source.chunks, dtype="u1", overwrite=True)
