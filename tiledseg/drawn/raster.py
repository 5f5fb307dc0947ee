"""Strokes in memory, as one compressed raster for each chunk that they touch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import imagecodecs
import numpy as np

from tiledseg.algorithms.labelling.published import look_up
from tiledseg.box import Box, Tiling, Triple
from tiledseg.io.hashing import checksum


@dataclass(frozen=True)
class ChunkStrokes:
    """The strokes in one chunk.

    Attributes
    ----------
    raster : bytes
        Compressed uint8: 0, or 1 + a position in `keys`.
    keys : ndarray of shape (n,)
        Class keys as read, and later 1 + positions in the class table.
    pixels : ndarray of shape (n,)
        How many each key has.
    """

    raster: bytes
    keys: np.ndarray
    pixels: np.ndarray

    @classmethod
    def of(cls, raster: np.ndarray, keys: np.ndarray, pixels: np.ndarray) -> "ChunkStrokes":
        """Compress a raster."""
        content = imagecodecs.zstd_encode(cast(bytes, raster), level=1)  # Any buffer will do.
        return cls(bytes(content), keys, pixels)

    @classmethod
    def of_keys(cls, drawn: np.ndarray) -> "ChunkStrokes":
        """Compress a raster of uint8 that holds the keys themselves."""
        keys, pixels = np.unique(drawn[drawn > 0], return_counts=True)
        positions = np.zeros(256, np.uint8)
        positions[keys] = 1 + np.arange(len(keys))
        return cls.of(positions[drawn], keys.astype(np.intp), pixels)

    def unpack(self, shape: Sequence[int]) -> np.ndarray:
        """Return the raster."""
        return np.frombuffer(imagecodecs.zstd_decode(self.raster), np.uint8).reshape(shape)

    @cached_property
    def content_hash(self) -> str:
        """A checksum of the raster."""
        return checksum(np.frombuffer(self.raster, np.uint8))


@dataclass(frozen=True)
class StrokeRaster:
    """The `chunks` of a `tiling` that have strokes, by number."""

    tiling: Tiling
    chunks: dict[int, ChunkStrokes]

    @classmethod
    def of_points(cls, tiling: Tiling, points: np.ndarray, keys: np.ndarray) -> "StrokeRaster":
        """Return strokes of single pixels: each of `keys` at one of ``(n, 3)`` points."""
        numbers = np.array([tiling.number(point) for point in points], np.intp)
        chunks = {}
        for number in np.unique(numbers).tolist():
            chunk = tiling[number]
            drawn = np.zeros(chunk.shape, np.uint8)
            drawn[*(points[numbers == number] - chunk.start).T] = keys[numbers == number]
            chunks[number] = ChunkStrokes.of_keys(drawn)
        return cls(tiling, chunks)

    def read(self, box: Box) -> np.ndarray | None:
        """Return 0, or the key, for each pixel; None if no chunk there has strokes.

        The keys must be from 1 to 255, as `with_keys` makes them.
        """
        numbers = [number for number in self.tiling.touching(box) if number in self.chunks]
        if not numbers:
            return None
        drawn = np.zeros(box.shape, np.uint8)
        for number in numbers:
            chunk = self.tiling[number]
            strokes = self.chunks[number]
            overlap = chunk & box
            raster = strokes.unpack(chunk.shape)[overlap.within(chunk).slices]
            keys = np.r_[0, strokes.keys].astype(np.uint8)
            drawn[overlap.within(box).slices] = look_up(keys, raster)
        return drawn

    def retiled(
        self, tiling: Tiling, corner: Triple = (0, 0, 0), hidden: Box | None = None
    ) -> "StrokeRaster":
        """Return the strokes on other chunks, which start at `corner`, less those in `hidden`."""
        if tiling == self.tiling and not hidden:
            return self
        origin = Box(corner, corner)
        numbers: set[int] = set()
        for number in self.chunks:
            numbers.update(tiling.touching(self.tiling[number].within(origin)))
        chunks = {}
        for number in sorted(numbers):
            box = tiling[number].shifted(corner)
            drawn = self.read(box)
            assert drawn is not None
            if hidden and (box & hidden).size:
                drawn[(box & hidden).within(box).slices] = 0
            if drawn.any():
                chunks[number] = ChunkStrokes.of_keys(drawn)
        return StrokeRaster(tiling, chunks)

    def with_keys(self, new_keys: Mapping[int, int]) -> "StrokeRaster":
        """Return the same pixels, with a new key in the place of each."""
        chunks = {}
        for number, strokes in self.chunks.items():
            keys = np.array([new_keys[key] for key in strokes.keys.tolist()])
            chunks[number] = ChunkStrokes(strokes.raster, keys, strokes.pixels)
        return StrokeRaster(self.tiling, chunks)
