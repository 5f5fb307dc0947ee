"""A pyramid's levels as the arrays of an OME-Zarr: chunk files copied, or joined into shards."""

import dataclasses
import itertools
import math
import os
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import zarr
from zarr.abc.buffer import Buffer
from zarr.codecs import BloscCodec

from tiledseg.box import Box, Tiling, triple
from tiledseg.io import storage, transfer
from tiledseg.io.chunk_files import ChunkFiles
from tiledseg.io.outputs.base import Export
from tiledseg.io.pyramid import Pyramid

_STAGE = "Writing OME-Zarr"
_CHUNKS_PER_TASK = 128
_CHUNKS_PER_SHARD: dict[int, tuple[int, ...]] = {2: (1, 16, 16), 3: (4, 4, 4)}
_MOST_SHARD_BYTES = 2**26


@dataclass(frozen=True)
class _Levels:
    """A pyramid, the letters of its axes, and the groups that each get a copy of it."""

    pyramid: Pyramid
    axes: str
    groups: list[str]

    def array(self, level: int, frame: int) -> ChunkFiles:
        return dataclasses.replace(self.pyramid.array(level), frame=frame)


class _ChunkTask(NamedTuple):
    frame: int
    level: int
    numbers: range


class _ShardTask(NamedTuple):
    frame: int
    level: int
    box: Box


def write_chunks(export: Export, groups: list[str]) -> None:
    """Copy the pyramid's files into each group, as zarr 2."""
    pyramid = export.pyramid
    levels = _Levels(pyramid, export.axes, groups)
    tasks = []
    for frame in range(pyramid.frames or 1):
        for level, chunks in enumerate(pyramid.levels):
            for first in range(0, len(chunks), _CHUNKS_PER_TASK):
                numbers = range(first, min(first + _CHUNKS_PER_TASK, len(chunks)))
                tasks.append(_ChunkTask(frame, level, numbers))
    list(export.map(_STAGE, _copy_chunks, levels, tasks))
    _copy(levels, [f"{level}/.zarray" for level in range(len(pyramid.levels))])


def _copy_chunks(levels: _Levels, task: _ChunkTask) -> None:
    array = levels.array(task.level, task.frame)
    _copy(levels, [f"{task.level}/{array.key(number)}" for number in task.numbers])


def _copy(levels: _Levels, keys: list[str]) -> None:
    source = levels.pyramid.location
    pairs = [(f"{source}/{key}", f"{group}/{key}") for key in keys for group in levels.groups]
    if not storage.is_remote(source) and not storage.is_remote(levels.groups[0]):
        pairs = [pair for pair in pairs if not _link(*pair)]
    transfer.copy_present(pairs)  # A chunk outside all regions is not stored, and reads as 0.


def _link(staged: str, target: str) -> bool:
    """Give a staged file a second name in place of a copy, and return whether that was done.

    It never gets a third, or a program that edits one array of the outputs would alter another.
    """
    try:
        if os.stat(staged).st_nlink > 1:
            return False
        os.makedirs(os.path.dirname(target), exist_ok=True)
        os.link(staged, target)
    except OSError:  # As on another disk, or one that has no links.
        return False
    return True


def write_shards(export: Export, groups: list[str]) -> None:
    """Write the pyramid into each group, as sharded zarr 3."""
    pyramid = export.pyramid
    levels = _Levels(pyramid, export.axes, groups)
    arrays = [pyramid.array(level) for level in range(len(pyramid.levels))]
    tasks = [
        _ShardTask(frame, level, box)
        for level, array in enumerate(arrays)
        for frame in range(pyramid.frames or 1)
        for box in _shards(array)
    ]
    list(export.map(_STAGE, _write_shard, levels, tasks))
    for level, array in enumerate(arrays):
        files: dict[str, Buffer] = {}
        _create_sharded(files, array, export.axes)
        for group in groups:
            storage.write_bytes(f"{group}/{level}/zarr.json", files["zarr.json"].to_bytes())


def _shards(array: ChunkFiles) -> Tiling:
    chunk_bytes = math.prod(array.chunk_shape) * np.dtype(array.dtype).itemsize
    counts = _CHUNKS_PER_SHARD[array.ndim]
    while math.prod(counts) > 1 and math.prod(counts) * chunk_bytes > _MOST_SHARD_BYTES:
        counts = tuple(max(count // 2, 1) for count in counts)
    chunks = array.chunks
    return Tiling(chunks.shape, triple(np.minimum(counts, chunks.counts) * chunks.cell))


def _create_sharded(files: dict[str, Buffer], array: ChunkFiles, axes: str) -> zarr.Array:
    """Return a zarr like `array`, which keeps its files in memory."""
    return zarr.create_array(
        files,
        shape=array.shape,
        dtype=array.dtype,
        chunks=array.chunk_shape,
        shards=array.chunk_shape[: -array.ndim] + _shards(array).cell[-array.ndim :],
        dimension_names=tuple(axes),
        compressors=BloscCodec(cname="zstd", clevel=1, shuffle="noshuffle"),
    )


def _write_shard(levels: _Levels, task: _ShardTask) -> None:
    """Have zarr encode a shard in memory, and then write it whole."""
    array = levels.array(task.level, task.frame)
    values = array.read(task.box).reshape(array.leading + task.box.shape[-array.ndim :])
    time = (task.frame,) if array.frames else ()
    files: dict[str, Buffer] = {}
    sharded = _create_sharded(files, array, levels.axes)
    sharded[*time, ..., *task.box.slices[-array.ndim :]] = values
    del files["zarr.json"]
    for (key, content), group in itertools.product(files.items(), levels.groups):
        storage.write_bytes(f"{group}/{task.level}/{key}", content.to_bytes())
