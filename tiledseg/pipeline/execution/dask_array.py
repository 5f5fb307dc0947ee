"""Lazy Dask arrays over an image's tiles."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from tiledseg.box import Box, Tiling
from tiledseg.io.hashing import digest
from tiledseg.pipeline.execution.executor import Opaque

TileFunction = Callable[[Box], np.ndarray]


def lazy_tiles(
    name: str,
    identity: Any,
    function: Callable[..., np.ndarray],
    tiles: Tiling,
    ndim: int,
    dtype: Any,
    leading: tuple[int, ...] = (),
    prepare: Callable[[], Any] | None = None,
) -> Any:
    """Return a dask array whose blocks are ``function(tile)``, one task each.

    `identity` is JSON that is equal only for equal values, and makes the keys. The array has the
    last `ndim` spatial axes, after any whole axes of the sizes in `leading`. `prepare` runs once in
    each computation, and its result is then the function's first argument.
    """
    import dask
    import dask.array as da

    chunks = da.core.normalize_chunks(leading + tiles.cell[-ndim:], leading + tiles.shape[-ndim:])
    token = digest(identity, tiles.shape, tiles.cell, leading)
    # A task of its own sends the function, with its scores and strokes, to each worker only once.
    recipe = Opaque((function, tiles, ndim, leading))
    shared = dask.delayed(_bind)(recipe, Opaque(prepare), dask_key_name=f"{name}-recipe-{token}")
    meta = np.empty((0,) * len(chunks), dtype)
    return da.map_blocks(_block, shared, chunks=chunks, meta=meta, name=f"{name}-{token}")


def over_time(frames: list[Any], times: Any) -> Any:
    """Return the frames' arrays along a first axis; or without `times`, the only one."""
    import dask.array as da

    return frames[0] if times is None else da.stack(frames)


def _bind(recipe: Opaque, prepare: Opaque) -> Opaque:
    function, *layout = recipe.value
    return (
        Opaque((functools.partial(function, prepare.value()), *layout)) if prepare.value else recipe
    )


def _block(shared: Opaque, block_id: tuple[int, ...]) -> np.ndarray:
    function, tiles, ndim, leading = shared.value
    tile = tiles.at((0, *block_id[-ndim:])[-3:])
    return function(tile).reshape(leading + tile.shape[-ndim:])
