"""Grouping chunks into the tiles that tasks handle. No result depends on the grouping."""

import math

import numpy as np

from tiledseg.box import Tiling, Triple, triple
from tiledseg.errors import InputError
from tiledseg.io.image import reader_of
from tiledseg.pipeline.execution.resources import memory_per_thread, thread_count
from tiledseg.pipeline.source.chunked_image import ChunkedImage

TASK_PIXELS = 2048 * 4096
"""Half a second of work at most. Twice as many would save 2% of the time, for 100 MB more."""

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
    chunks = chunked.chunks
    limit = memory_per_thread()
    if side is None:
        tile = _grown_tile(chunked, pixels, _MEMORY_SHARE * limit)
    else:
        aspect = np.maximum(chunked.scales.aspect, 1)
        tile = triple(np.ceil(side / aspect / chunks.cell) * chunks.cell)
    needed = task_memory(chunked, tile)
    if needed > limit:
        raise InputError(
            f"a task needs about {needed / 1e9:.1f} GB, and each worker thread has "
            f"{limit / 1e9:.1f} GB; use a smaller `tile=`, fewer workers or fewer `channels=`"
        )
    return Tiling(chunks.shape, tile)


def _grown_tile(chunked: ChunkedImage, pixels: int, memory: float) -> Triple:
    """Double a chunk's shortest side while it fits, and while every thread has several tiles."""
    shape = chunked.chunks.shape
    aspect = np.maximum(chunked.scales.aspect, 1)
    enough = _TILES_PER_THREAD * thread_count()
    tile = chunked.chunks.cell
    while short := [axis for axis in (2, 1, 0) if tile[axis] < shape[axis]]:
        # A strip is decoded across its whole width, so there a tile grows sideways first.
        sideways = 2 in short and tile[2] < reader_of(chunked.image).block_shape[1]
        axis = 2 if sideways else min(short, key=lambda axis: tile[axis] * aspect[axis])
        larger = (*tile[:axis], 2 * tile[axis], *tile[axis + 1 :])
        most_pixels = 4 * pixels if sideways else pixels
        if math.prod(larger) > most_pixels or len(Tiling(shape, larger)) < enough:
            break
        if task_memory(chunked, larger) > memory:
            break
        tile = larger
    return tile


def chunks_per_shard(chunks: Tiling) -> Triple:
    """Return how many chunks are stored together along each axis. A small image needs no shards."""
    shard = [1, 1, 1]
    while math.prod(shard) < _MOST_CHUNKS:
        shards = Tiling(chunks.counts, tuple(shard))
        if len(shards) <= _ENOUGH_SHARDS:
            break
        divided = [axis for axis in (2, 1, 0) if shards.counts[axis] > 1]
        shortest = min(divided, key=lambda axis: shard[axis])
        shard[shortest] *= 2
    return tuple(shard)


def shard_tiling(chunks: Tiling) -> Tiling:
    """Return the shards of `chunks_per_shard`."""
    return Tiling(chunks.shape, triple(np.multiply(chunks.cell, chunks_per_shard(chunks))))


def in_whole_shards(tiles: Tiling, shards: Tiling) -> Tiling:
    """Round tiles up, so that no two tasks write to one shard."""
    shards_per_tile = Tiling(tiles.cell, shards.cell).counts
    return Tiling(shards.shape, triple(np.multiply(shards_per_tile, shards.cell)))


def task_memory(chunked: ChunkedImage, tile: Triple) -> int:
    """Estimate the bytes that one task holds."""

    def with_halo(shape: Triple) -> int:
        grown = np.add(shape, np.multiply(2, chunked.halo))
        return math.prod(triple(np.minimum(grown, chunked.chunks.shape)))

    stored = sum(reader_of(image).bytes_per_pixel for image in chunked.images)
    group = triple(np.minimum(chunked.groups.cell, tile))
    thinning = min(math.prod(chunked.step), 4)
    for_tile = with_halo(tile) * (stored + _BYTES_PER_TILE_PIXEL)
    for_features = with_halo(group) * chunked.features.bytes_per_pixel // thinning
    for_chunk = with_halo(chunked.chunks.cell) * (stored + _BYTES_PER_WINDOW_PIXEL)
    return for_tile + for_features + for_chunk
