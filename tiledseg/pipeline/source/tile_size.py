"""Grouping chunks into the tiles that tasks handle. No result depends on the grouping."""

import math

import numpy as np

from tiledseg.box import Tiling, Triple, triple
from tiledseg.errors import InputError
from tiledseg.io.image import reader_of
from tiledseg.pipeline.execution.resources import memory_per_thread, thread_count
from tiledseg.pipeline.source.chunked_image import ChunkedImage

TASK_PIXELS = 4096 * 4096
"""Under a second of work, which keeps the halo's and the scheduler's costs small."""

VIEW_PIXELS = 1024 * 1024
"""The tile of a lazy array, where a view should cost little more than it shows."""

_ENOUGH_SHARDS = 100
_MOST_CHUNKS = 16
_TILES_PER_THREAD = 4
_MEMORY_SHARE = 0.4
_BYTES_PER_TILE_PIXEL = 8  # Ids and labels, and their copies on the way to the store.
_BYTES_PER_WINDOW_PIXEL = 100  # Embedding and smoothing weights of one chunk.


def choose_tiles(chunked: ChunkedImage, side: int | None, pixels: int = TASK_PIXELS) -> Tiling:
    """Round `side` up to whole chunks, or grow a tile to `pixels` as far as memory allows."""
    chunks, limit = chunked.chunks, memory_per_thread()
    aspect = np.maximum(chunked.scales.aspect, 1)
    if side is not None:
        tile = triple(np.ceil(side / aspect / chunks.cell) * chunks.cell)
    else:
        tile, enough = chunks.cell, _TILES_PER_THREAD * thread_count()
        while short := [axis for axis in (2, 1, 0) if tile[axis] < chunks.shape[axis]]:
            # A strip is decoded across its whole width, so there a tile grows sideways first.
            sideways = 2 in short and tile[2] < reader_of(chunked.image).block_shape[1]
            axis = 2 if sideways else min(short, key=lambda axis: tile[axis] * aspect[axis])
            larger = triple(size * (2 if n == axis else 1) for n, size in enumerate(tile))
            too_large = math.prod(larger) > pixels * (4 if sideways else 1)
            if too_large or len(Tiling(chunks.shape, larger)) < enough:
                break
            if task_memory(chunked, larger) > _MEMORY_SHARE * limit:
                break
            tile = larger
    if (needed := task_memory(chunked, tile)) > limit:
        raise InputError(
            f"a task needs about {needed / 1e9:.1f} GB, and each worker thread has "
            f"{limit / 1e9:.1f} GB; use a smaller `tile=`, fewer workers or fewer `channels=`"
        )
    return Tiling(chunks.shape, tile)


def chunks_per_shard(chunks: Tiling) -> Triple:
    """Return how many chunks are stored together along each axis. A small image needs no shards."""
    shard = [1, 1, 1]
    while (
        len(grid := Tiling(chunks.counts, tuple(shard))) > _ENOUGH_SHARDS
        and math.prod(shard) < _MOST_CHUNKS
    ):
        shard[
            min((axis for axis in (2, 1, 0) if grid.counts[axis] > 1), key=shard.__getitem__)
        ] *= 2
    return tuple(shard)


def shard_tiling(chunks: Tiling) -> Tiling:
    """Return the shards of `chunks_per_shard`."""
    return Tiling(chunks.shape, triple(np.multiply(chunks.cell, chunks_per_shard(chunks))))


def in_whole_shards(tiles: Tiling, shards: Tiling) -> Tiling:
    """Round tiles up, so that no two tasks write to one shard."""
    return Tiling(
        shards.shape, triple(np.multiply(Tiling(tiles.cell, shards.cell).counts, shards.cell))
    )


def task_memory(chunked: ChunkedImage, tile: Triple) -> int:
    """Estimate the bytes that one task holds."""

    def with_halo(shape: Triple) -> int:
        return math.prod(
            triple(np.minimum(np.add(shape, np.multiply(2, chunked.halo)), chunked.chunks.shape))
        )

    stored = sum(reader_of(image).bytes_per_pixel for image in chunked.images)
    per_tile = with_halo(tile) * (stored + _BYTES_PER_TILE_PIXEL)
    per_group = (
        with_halo(triple(np.minimum(chunked.groups.cell, tile)))
        * chunked.features.bytes_per_pixel
        // min(math.prod(chunked.step), 4)
    )
    return (
        per_tile + per_group + with_halo(chunked.chunks.cell) * (stored + _BYTES_PER_WINDOW_PIXEL)
    )
