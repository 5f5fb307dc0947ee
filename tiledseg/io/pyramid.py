"""A raster and its halvings in y and x, as the zarr arrays of an OME-Zarr 0.4 image."""

from dataclasses import dataclass

import numcodecs
import numpy as np
import zarr

from tiledseg.box import Box, Tiling, Triple

_SMALLEST_SIDE = 512


@dataclass(frozen=True)
class Pyramid:
    """Arrays ``0``, ``1``, ... in the folder at `location`.

    Attributes
    ----------
    location : str
    chunks : Tiling
        Level 0. One task must write each chunk, or zarr silently loses pixels.
    ndim : int
        Axes stored: 2 or 3.
    dtype : str
    """

    location: str
    chunks: Tiling
    ndim: int
    dtype: str

    @property
    def levels(self) -> list[Tiling]:
        """The shape and chunks of each level."""
        levels = [self.chunks]
        while max(levels[-1].shape[1:]) > _SMALLEST_SIDE:
            depth, height, width = levels[-1].shape
            levels.append(Tiling((depth, -(-height // 2), -(-width // 2)), self.chunks.cell))
        return levels

    def create(self) -> None:
        """Make the empty arrays."""
        for number, level in enumerate(self.levels):
            zarr.create_array(
                f"{self.location}/{number}",
                shape=level.shape[-self.ndim :],
                chunks=level.cell[-self.ndim :],
                dtype=self.dtype,
                fill_value=0,
                compressors=numcodecs.Blosc("zstd", 1, numcodecs.Blosc.NOSHUFFLE),
                chunk_key_encoding={"name": "v2", "separator": "/"},
                zarr_format=2,
            )

    def read(self, level: int, box: Box) -> np.ndarray:
        """Read ``(z, y, x)``."""
        return np.reshape(self._open(level, "r")[box.slices[-self.ndim :]], box.shape)

    def write(self, level: int, box: Box, values: np.ndarray) -> None:
        """Write ``(z, y, x)`` to whole chunks."""
        self._open(level, "r+")[box.slices[-self.ndim :]] = values.reshape(box.shape[-self.ndim :])

    def chunk_key(self, level: int, corner: Triple) -> str:
        """Return the path, within the folder, of the chunk that starts at `corner`."""
        position = np.floor_divide(corner, self.chunks.cell)[-self.ndim :]
        return "/".join(map(str, [level, *position]))

    def _open(self, level: int, mode: str) -> zarr.Array:
        return zarr.open_array(f"{self.location}/{level}", mode=mode, zarr_format=2)
