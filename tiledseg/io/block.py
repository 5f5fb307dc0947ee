"""A window of pixels in memory."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import imagecodecs
import numpy as np

from tiledseg.box import Box


@dataclass
class Block:
    """The pixels of `box`.

    Attributes
    ----------
    box : Box
    pixels : ndarray of shape (channels, z, y, x)
    valid : ndarray of bool, shape (z, y, x), or None
        Which pixels have data; None if all do.
    """

    box: Box
    pixels: np.ndarray
    valid: np.ndarray | None = None

    def __post_init__(self) -> None:
        if self.valid is not None and self.valid.all():
            self.valid = None

    @cached_property
    def is_uniform(self) -> bool:
        """Whether all pixels are equal, or none has data."""
        if self.valid is not None:
            return not self.valid.any()
        # The first row settles most blocks.
        return all(p.min() == p.max() for part in (self.pixels[:, 0, 0], self.pixels) for p in part)

    def crop(self, box: Box) -> "Block":
        """Return a part, as a contiguous copy unless this block is uniform."""
        inner = box.within(self.box).slices
        valid = None if self.valid is None else self.valid[inner]
        if not self.is_uniform:
            return Block(box, np.ascontiguousarray(self.pixels[:, *inner]), valid)
        part = Block(box, self.pixels[:, *inner], valid)
        part.is_uniform = True
        return part

    @cached_property
    def checksum(self) -> str:
        """A digest that changes with any pixel."""
        if not self.is_uniform:
            return checksum(self.pixels, *(() if self.valid is None else (self.valid,)))
        return checksum(self.pixels[:, 0, 0, 0]) if self.valid is None else checksum()


def checksum(*arrays: np.ndarray) -> str:
    """Return a short digest of the arrays' shapes, types and values, at memory speed."""
    parts = []
    for array in arrays:
        content: Any = np.ascontiguousarray(array).view(np.uint8)
        parts.append((array.shape, array.dtype.str, imagecodecs.deflate_crc32(content)))
    return hashlib.blake2b(repr(parts).encode(), digest_size=8).hexdigest()
