"""Building the coarser levels of a pyramid: of a result, of an index's ids, or of an image."""

import dataclasses
import itertools
from collections.abc import Callable
from dataclasses import dataclass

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
        writer = _LevelWriter(pyramid, level, halving, read_finer if level == first else None)
        items = list(itertools.product(range(pyramid.frames or 1), tiles))
        checksums[level] = {}
        for written in executor.map(stage, _LevelWriter.write_tile, writer, items):
            checksums[level] |= written
    return checksums


def read_halved(
    read: Callable[[Box], np.ndarray], finer: Tiling, halving: str, box: Box
) -> np.ndarray:
    """Return a window of the level after the one that `read` reads, whose chunks are `finer`."""
    return halve(read(finer.clip(box.scaled((1, 2, 2)))), halving)


@dataclass(frozen=True)
class _LevelWriter:
    pyramid: Pyramid
    level: int
    halving: str
    read_finer: Callable[[Box], np.ndarray] | None

    def write_tile(self, item: tuple[int, Box]) -> dict[int, str]:
        """Write a tile of the frame of some number, and return its chunks' checksums."""
        frame_number, tile = item
        pyramid = dataclasses.replace(self.pyramid, frame=frame_number)
        finer = pyramid.array(self.level - 1)
        read = self.read_finer or finer.read
        array = pyramid.array(self.level)
        checksums = {}
        for number in array.chunks.touching(tile):
            values = read_halved(read, finer.chunks, self.halving, array.chunks[number])
            array.write_chunk(number, values)
            checksums[number] = checksum(values)
        return checksums
