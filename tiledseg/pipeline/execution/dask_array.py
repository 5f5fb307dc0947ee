"""Lazy Dask arrays over an image's tiles."""

import contextlib
import functools
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from tiledseg.box import Tiling
from tiledseg.io.hashing import digest
from tiledseg.json_types import Json
from tiledseg.pipeline.execution.executor import Opaque
from tiledseg.pipeline.execution.resources import open_client

if TYPE_CHECKING:
    import dask.array
    import xarray
    from distributed import Client

LazyArray: TypeAlias = "dask.array.Array | xarray.DataArray"

Work = TypeVar("Work")

_POLL_SECONDS = 2


def lazy_tiles(
    name: str,
    identity: Json,
    function: Callable[..., object],
    tiles: Tiling,
    ndim: int,
    dtype: DTypeLike,
    leading: tuple[int, ...] = (),
    prepare: Callable[[], object] | None = None,
) -> "dask.array.Array":
    """Return a dask array whose blocks are ``function(tile)``, one task each.

    `identity` is JSON that is equal only for equal values, and makes the keys. The array has the
    last `ndim` spatial axes, after any whole axes of the sizes in `leading`. `prepare` runs once in
    each computation, and its result is then the function's first argument.
    """
    work = tile_work(name, identity, function, tiles, ndim, prepare)
    return from_tile_work(name, work, np.asarray, dtype, leading)


def tile_work(
    name: str,
    identity: Json,
    function: Callable[..., object],
    tiles: Tiling,
    ndim: int,
    prepare: Callable[[], object] | None = None,
) -> "dask.array.Array":
    """Return a dask array whose blocks are any objects, for several `from_tile_work` to share."""
    import dask
    import dask.array as da

    chunks = da.core.normalize_chunks(tiles.cell[-ndim:], tiles.shape[-ndim:])
    token = digest(name, identity, tiles.shape, tiles.cell)
    # A task of its own sends the function, with its scores and strokes, to each worker only once.
    recipe = _Recipe(_TileFunction(function, tiles, prepare), key=f"recipe-{token}")
    shared = dask.delayed(_bind, traverse=False)(recipe, dask_key_name=recipe.key)
    meta = np.empty((0,) * ndim, object)
    return da.map_blocks(_work, shared, chunks=chunks, meta=meta, name=f"{name}-tile-{token}")


def from_tile_work(
    name: str,
    work: "dask.array.Array",
    finish: Callable[[Work], np.ndarray],
    dtype: DTypeLike,
    leading: tuple[int, ...],
) -> "dask.array.Array":
    """Return a dask array of what `finish` makes of each block of `tile_work`."""
    import dask.array as da

    axes = tuple(range(len(leading) + work.ndim))
    return da.blockwise(
        functools.partial(_finish, finish, leading, work.ndim),
        axes,
        work,
        axes[len(leading) :],
        new_axes=dict(enumerate(leading)),
        meta=np.empty((0,) * len(axes), dtype),
        name=f"{name}-{digest(work.name, leading)}",
    )


def over_time(
    frames: list["dask.array.Array"], times: tuple[int, ...] | None
) -> "dask.array.Array":
    """Return the frames' arrays along a first axis; or without `times`, the only one."""
    import dask.array as da

    return frames[0] if times is None else da.stack(frames)


@dataclass(frozen=True)
class _TileFunction:
    function: Callable[..., object]
    tiles: Tiling
    prepare: Callable[[], object] | None = None


class _Recipe(Opaque[_TileFunction]):
    """Stays alive, with its temporary folders, for as long as a cluster has a copy of it."""

    def __init__(self, value: _TileFunction, key: str) -> None:
        super().__init__(value)
        self.key = key

    def __dask_tokenize__(self) -> str:
        return self.key

    def __reduce__(self) -> tuple[object, ...]:
        if client := open_client():
            threading.Thread(target=self._outlast, args=(client,), daemon=True).start()
        return Opaque, (self.value,)

    def _outlast(self, client: "Client") -> None:
        with contextlib.suppress(Exception):  # The cluster may close at any moment.
            while True:
                time.sleep(_POLL_SECONDS)
                statuses = client.sync(client.scheduler.get_task_status, keys=[self.key])
                if not statuses[self.key]:
                    return


def _bind(recipe: Opaque[_TileFunction]) -> Opaque[_TileFunction]:
    """Run any `prepare`, and make its result the function's first argument."""
    function = recipe.value.function
    if recipe.value.prepare:
        function = functools.partial(function, recipe.value.prepare())
    return Opaque(_TileFunction(function, recipe.value.tiles))


def _work(shared: Opaque[_TileFunction], block_id: tuple[int, ...]) -> object:
    position = (0, *block_id)[-3:]
    return shared.value.function(shared.value.tiles.at(position))


def _finish(
    finish: Callable[[Work], np.ndarray], leading: tuple[int, ...], ndim: int, work: Work
) -> np.ndarray:
    values = finish(work)
    return values.reshape(leading + values.shape[-ndim:])
