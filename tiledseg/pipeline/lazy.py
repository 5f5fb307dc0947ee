"""Lazy Dask arrays over an image's tiles."""

import uuid
from collections.abc import Callable
from typing import Any

import numpy as np

from tiledseg.box import Box, Tiling


def lazy_tiles(
    name: str, function: Callable[[Box], np.ndarray], tiles: Tiling, ndim: int, dtype: Any
) -> Any:
    """Return a dask array whose blocks are ``function(tile)``, one task each."""
    import dask
    import dask.array as da

    chunks = da.core.normalize_chunks(tiles.cell[-ndim:], tiles.shape[-ndim:])
    token = uuid.uuid4().hex
    # A key of its own sends the function, with its scores and strokes, to each worker only once.
    shared = dask.delayed(
        _TileFunction(function, tiles), name=f"{name}-recipe-{token}", traverse=False
    )
    meta = np.empty((0,) * ndim, dtype)
    return da.map_blocks(_block, shared, chunks=chunks, meta=meta, name=f"{name}-{token}")


class _TileFunction:
    def __init__(self, function: Callable[[Box], np.ndarray], tiles: Tiling) -> None:
        self.function, self.tiles = function, tiles


def _block(shared: _TileFunction, block_id: tuple[int, ...]) -> np.ndarray:
    tile = shared.tiles.at((0, *block_id)[-3:])
    return shared.function(tile).reshape(tile.shape[-len(block_id) :])
