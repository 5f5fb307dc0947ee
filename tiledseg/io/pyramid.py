"""A raster and its halvings in y and x, as the zarr arrays of an OME-Zarr 0.4 image."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from tiledseg.box import Box, Tiling
from tiledseg.io.chunk_files import ChunkFiles

_SMALLEST_SIDE = 512


def halvings(chunks: Tiling) -> list[Tiling]:
    """Return a grid and its halvings in y and x, down to the size of a thumbnail."""
    levels = [chunks]
    while max(levels[-1].shape[1:]) > _SMALLEST_SIDE:
        halved_shape = Tiling(levels[-1].shape, (1, 2, 2)).counts
        levels.append(Tiling(halved_shape, chunks.cell))
    return levels


@dataclass(frozen=True)
class Pyramid:
    """Arrays ``0``, ``1``, ... in the folder at `location`.

    Attributes
    ----------
    location : str
    chunks : Tiling
        Level 0.
    ndim : int
        Axes stored: 2 or 3.
    dtype : str
    compression, channels, frames, frame
        See `ChunkFiles`.
    """

    location: str
    chunks: Tiling
    ndim: int
    dtype: str
    compression: str = "zstd"
    channels: int = 0
    frames: int = 0
    frame: int = 0

    @property
    def levels(self) -> list[Tiling]:
        """The shape and chunks of each level."""
        return halvings(self.chunks)

    def each_frame(self) -> list["Pyramid"]:
        """Return this pyramid for each frame; without a time axis, there is one."""
        return [dataclasses.replace(self, frame=frame) for frame in range(self.frames or 1)]

    def array(self, level: int) -> ChunkFiles:
        """Return one level."""
        return ChunkFiles(
            location=f"{self.location}/{level}",
            chunks=self.levels[level],
            dtype=self.dtype,
            ndim=self.ndim,
            compression=self.compression,
            channels=self.channels,
            frames=self.frames,
            frame=self.frame,
        )

    def read(self, level: int, box: Box) -> np.ndarray:
        """Read ``(z, y, x)``."""
        return self.array(level).read(box)
