"""Lazy Dask arrays over an image's tiles."""

import contextlib
import functools
import threading
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from tiledseg.box import Tiling
from tiledseg.io.hashing import digest
from tiledseg.pipeline.execution.executor import Opaque
from tiledseg.pipeline.execution.resources import open_client

_POLL_SECONDS = 2


def lazy_tiles(
    name: str,
    identity: Any,
    function: Callable[..., Any],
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
    work = tile_work(name, identity, function, tiles, ndim, prepare)
    return from_tile_work(name, work, np.asarray, dtype, leading)


def tile_work(
    name: str,
    identity: Any,
    function: Callable[..., Any],
    tiles: Tiling,
    ndim: int,
    prepare: Callable[[], Any] | None = None,
) -> Any:
    """Return a dask array whose blocks are any objects, for several `from_tile_work` to share."""
    import dask
    import dask.array as da

    chunks = da.core.normalize_chunks(tiles.cell[-ndim:], tiles.shape[-ndim:])
    token = digest(name, identity, tiles.shape, tiles.cell)
    # A task of its own sends the function, with its scores and strokes, to each worker only once.
    recipe = _Recipe((function, tiles, prepare), key := f"recipe-{token}")
    shared = dask.delayed(_bind, traverse=False)(recipe, dask_key_name=key)
    meta = np.empty((0,) * ndim, object)
    return da.map_blocks(_work, shared, chunks=chunks, meta=meta, name=f"{name}-tile-{token}")


def from_tile_work(
    name: str, work: Any, finish: Callable[[Any], np.ndarray], dtype: Any, leading: tuple[int, ...]
) -> Any:
    """Return a dask array of what `finish` makes of each block of `tile_work`."""
    import dask.array as da

    axes, first = tuple(range(len(leading) + work.ndim)), len(leading)
    return da.blockwise(
        functools.partial(_finish, finish, leading, work.ndim),
        axes,
        work,
        axes[first:],
        new_axes=dict(enumerate(leading)),
        meta=np.empty((0,) * len(axes), dtype),
        name=f"{name}-{digest(work.name, leading)}",
    )


def over_time(frames: list[Any], times: Any) -> Any:
    """Return the frames' arrays along a first axis; or without `times`, the only one."""
    import dask.array as da

    return frames[0] if times is None else da.stack(frames)


class _Recipe(Opaque):
    """Stays alive, with its temporary folders, for as long as a cluster has a copy of it."""

    def __init__(self, value: Any, key: str) -> None:
        super().__init__(value)
        self.key = key

    def __dask_tokenize__(self) -> str:
        return self.key

    def __reduce__(self) -> tuple[Any, ...]:
        if client := open_client():
            threading.Thread(target=self._outlast, args=(client,), daemon=True).start()
        return Opaque, (self.value,)

    def _outlast(self, client: Any) -> None:
        with contextlib.suppress(Exception):  # The cluster may close at any moment.
            while True:
                time.sleep(_POLL_SECONDS)
                if not client.sync(client.scheduler.get_task_status, keys=[self.key])[self.key]:
                    return


def _bind(recipe: Opaque) -> Opaque:
    function, tiles, prepare = recipe.value
    return Opaque((functools.partial(function, prepare()) if prepare else function, tiles))


def _work(shared: Opaque, block_id: tuple[int, ...]) -> Any:
    function, tiles = shared.value
    return function(tiles.at((0, *block_id)[-3:]))


def _finish(
    finish: Callable[[Any], np.ndarray], leading: tuple[int, ...], ndim: int, work: Any
) -> np.ndarray:
    values = finish(work)
    return values.reshape(leading + values.shape[-ndim:])
