"""Lazy Dask arrays over an image's tiles."""

import functools
import uuid
from collections.abc import Callable
from typing import Any

import numpy as np

from tiledseg.box import Box, Tiling
from tiledseg.io.image import Image
from tiledseg.pipeline.runner import Opaque


def lazy_tiles(
    name: str,
    function: Callable[[Box], np.ndarray],
    tiles: Tiling,
    ndim: int,
    dtype: Any,
    leading: tuple[int, ...] = (),
) -> Any:
    """Return a dask array whose blocks are ``function(tile)``, one task each.

    It has the last `ndim` spatial axes, after any whole axes of the sizes in `leading`.
    """
    import dask
    import dask.array as da

    chunks = da.core.normalize_chunks(leading + tiles.cell[-ndim:], leading + tiles.shape[-ndim:])
    token = uuid.uuid4().hex
    # A key of its own sends the function, with its scores and strokes, to each worker only once.
    recipe = Opaque((function, tiles, ndim, leading))
    shared = dask.delayed(recipe, name=f"{name}-recipe-{token}", traverse=False)
    meta = np.empty((0,) * len(chunks), dtype)
    return da.map_blocks(_block, shared, chunks=chunks, meta=meta, name=f"{name}-{token}")


def lazy_pixels(image: Image, tiles: Tiling, keeper: object = None) -> Any:
    """Return an image's values as ``(channels, [z,] y, x)``. `keeper` lives as long as they do."""
    dtype = image.read_dtype
    read = functools.partial(_pixels, image, keeper)
    return lazy_tiles("pixels", read, tiles, image.grid.ndim, dtype, (len(image.channels),))


def _pixels(image: Image, keeper: object, tile: Box) -> np.ndarray:
    return image.read(tile).pixels


def _block(shared: Opaque, block_id: tuple[int, ...]) -> np.ndarray:
    function, tiles, ndim, leading = shared.value
    tile = tiles.at((0, *block_id[-ndim:])[-3:])
    return function(tile).reshape(leading + tile.shape[-ndim:])
