"""A window of pixels in memory."""

from dataclasses import dataclass, field

import numpy as np

from tiledseg.box import Box
from tiledseg.io.hashing import checksum


@dataclass
class Block:
    """The pixels of `box`.

    Attributes
    ----------
    box : Box
    pixels : ndarray of shape (channels, z, y, x)
    valid : ndarray of bool, shape (z, y, x), or None
        Which pixels have data; None if all do.
    features : ndarray or None
        Where a user's feature function keeps its output, so that it runs once for each block.
    """

    box: Box
    pixels: np.ndarray
    valid: np.ndarray | None = None
    features: np.ndarray | None = None
    # Not `cached_property`, which before Python 3.12 has one lock for all blocks and threads.
    _is_uniform: bool | None = field(default=None, init=False)
    _checksum: str = field(default="", init=False)

    def __post_init__(self) -> None:
        if self.valid is not None and self.valid.all():
            self.valid = None

    @property
    def is_uniform(self) -> bool:
        """Whether all pixels are equal, or none has data."""
        if self._is_uniform is None:
            if self.valid is None:
                first_row = self.pixels[:, 0, 0]  # It settles most blocks.
                self._is_uniform = _is_constant(first_row) and _is_constant(self.pixels)
            else:
                self._is_uniform = not self.valid.any()
        return self._is_uniform

    def valid_in(self, box: Box) -> np.ndarray | None:
        """Return which pixels of a part have data, or None if all do."""
        valid = None if self.valid is None else self.valid[box.within(self.box).slices]
        return None if valid is None or valid.all() else valid

    def view(self, box: Box) -> "Block":
        """Return a part, without copying."""
        return Block(box, self.pixels[box.within(self.box).index], self.valid_in(box))

    def crop(self, box: Box) -> "Block":
        """Return a part, as a contiguous copy unless this block is uniform."""
        inner = box.within(self.box).slices
        valid = None if self.valid is None else self.valid[inner]
        if not self.is_uniform:
            return Block(box, np.ascontiguousarray(self.pixels[:, *inner]), valid)
        cropped = Block(box, self.pixels[:, *inner], valid)
        cropped._is_uniform = True
        return cropped

    def checksum(self) -> str:
        """Return a hash that changes with any pixel."""
        if not self._checksum:
            self._checksum = checksum(*self._content())
        return self._checksum

    def _content(self) -> list[np.ndarray]:
        if self.is_uniform:
            return [self.pixels[:, 0, 0, 0]] if self.valid is None else []
        return [self.pixels] if self.valid is None else [self.pixels, self.valid]


def _is_constant(channels: np.ndarray) -> bool:
    return all(channel.min() == channel.max() for channel in channels)
