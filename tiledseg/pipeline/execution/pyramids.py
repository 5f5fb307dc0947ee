"""Building the coarser levels of a pyramid: of a result, of an index's ids, or of an image."""

import dataclasses
import itertools
from collections.abc import Callable

import numpy as np

from tiledseg.algorithms.morphology.rasters import halve
from tiledseg.box import Box, Tiling, triple
from tiledseg.io.hashing import checksum
from tiledseg.io.pyramid import Pyramid
from tiledseg.pipeline.execution.executor import Executor

_CHUNKS_PER_TASK = (1, 2, 2)


def build_levels(
    pyramid: Pyramid,
    halving: str,
    executor: Executor,
    stage: str,
    first: int = 1,
    read_finer: Callable[[Box], np.ndarray] | None = None,
) -> dict[int, dict[int, str]]:
    """Write each level from `first` on, by halving the one before it.

    `read_finer` reads the level before `first`, if that is not stored in `pyramid`. Returns the
    checksum of each chunk that was written, by level and chunk number.
    """
    checksums: dict[int, dict[int, str]] = {}
    for level, chunks in list(enumerate(pyramid.levels))[first:]:
        pyramid.array(level).create()
        tiles = Tiling(chunks.shape, triple(np.multiply(chunks.cell, _CHUNKS_PER_TASK)))
        shared = pyramid, level, halving, read_finer if level == first else None
        items = list(itertools.product(range(pyramid.frames or 1), tiles))
        written = executor.map(stage, _write_tile, shared, items)
        checksums[level] = {number: one for tile in written for number, one in tile.items()}
    return checksums


def read_halved(
    read: Callable[[Box], np.ndarray], finer: Tiling, halving: str, box: Box
) -> np.ndarray:
    """Return a window of the level after the one that `read` reads, whose chunks are `finer`."""
    return halve(read(finer.clip(box.scaled((1, 2, 2)))), halving)


def _write_tile(
    shared: tuple[Pyramid, int, str, Callable[[Box], np.ndarray] | None], item: tuple[int, Box]
) -> dict[int, str]:
    (pyramid, level, halving, read), (frame, tile) = shared, item
    pyramid = dataclasses.replace(pyramid, frame=frame)
    read = read or pyramid.array(level - 1).read
    array, checksums = pyramid.array(level), {}
    for number in array.chunks.touching(tile):
        values = read_halved(read, pyramid.levels[level - 1], halving, array.chunks[number])
        array.write_chunk(number, values)
        checksums[number] = checksum(values)
    return checksums
