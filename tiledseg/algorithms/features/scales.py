"""The pyramid of scales, and the chunk shape, that suit an image's size and voxel spacing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tiledseg.algorithms.features.filters import BINOMIAL, IDENTITY, LIGHT, Taps, radius
from tiledseg.box import Triple, triple

TEXTURE_LEVELS = 4
"""Band-pass texture is measured on at most this many of the finest levels."""

LONGEST_STEP = 2.0
"""Smoothing does not cross an axis whose pixels are more than this many times the finest."""

_MAX_LEVELS = 6
_STRIDE = 4
_FEWEST_IDS = 32
_CHUNK_PIXELS = 512 * 512
_MAX_WINDOW_PIXELS = 3_000_000  # A chunk with its halo; in a volume the halo soon dwarfs the chunk.
_MIN_HALO = 20  # The most rounds of smoothing, each of which reaches one pixel.


@dataclass(frozen=True)
class Level:
    """One level of a Gaussian pyramid.

    Attributes
    ----------
    stride : tuple of int
        Image pixels per cell of this level.
    taps : tuple of Taps
        The blur on each axis.
    steps : tuple of int
        Decimation, 1 or 2, on the way to the next level.
    sigma : float
        Total blur so far, in pixels of the finest axis.
    """

    stride: Triple
    taps: tuple[Taps, ...]
    steps: Triple
    sigma: float


@dataclass(frozen=True)
class Scales:
    """A pyramid whose blur is about the same physical width along every axis.

    Attributes
    ----------
    aspect : tuple of float
        Pixel size along z, y and x over the finest of them; 0 for an axis of one pixel.
    depth : int
        Number of levels. The blur doubles with each, from sigma 1.
    """

    aspect: tuple[float, ...]
    depth: int

    @classmethod
    def fit(cls, shape: Triple, spacing: Sequence[float]) -> "Scales":
        """Return the deepest pyramid that the image's extent can fill and a worker can hold."""
        sized = list(zip(shape, spacing, strict=True))
        finest = min((step for size, step in sized if size > 1), default=1.0)
        aspect = tuple(round(step / finest, 3) if size > 1 else 0.0 for size, step in sized)
        side = min(shape[1] * aspect[1], shape[2] * aspect[2])
        for depth in range(_MAX_LEVELS, 2, -1):
            scales = cls(aspect, depth)
            window = np.minimum(np.add(scales.chunk(shape), np.multiply(2, scales.halo)), shape)
            if scales.levels[-1].sigma * 10 <= side and window.prod() <= _MAX_WINDOW_PIXELS:
                return scales
        return cls(aspect, 2)

    @cached_property
    def levels(self) -> list[Level]:
        """The levels, finest first."""
        levels = []
        stride = (1, 1, 1)
        for level in range(self.depth):
            cells = [a * b for a, b in zip(self.aspect, stride, strict=True)]
            widths = [2**level / cell if cell else 0 for cell in cells]
            taps = tuple(map(_taps_for, widths))
            steps = tuple(2 if axis == BINOMIAL else 1 for axis in taps)
            sigma = math.sqrt((4 ** (level + 1) - 1) / 3)
            levels.append(Level(stride, taps, steps, sigma))
            stride = (stride[0] * steps[0], stride[1] * steps[1], stride[2] * steps[2])
        return levels

    @cached_property
    def halo(self) -> Triple:
        """Pixels around a chunk that its features and smoothing read; whole coarsest cells."""
        levels = self.levels
        radii = [[radius(taps) for taps in level.taps] for level in levels]
        reaches = np.multiply(radii, [level.stride for level in levels])
        # Texture is blurred twice at the level where it is measured; the far side of a chunk
        # interpolates towards a cell one pixel outside it.
        reach = reaches.sum(axis=0) + reaches[min(self.depth - 2, TEXTURE_LEVELS - 1)] + 1
        floor = [_MIN_HALO if size <= LONGEST_STEP else 1 for size in self.aspect]
        stride = np.array(levels[-1].stride)
        halo = np.ceil(np.maximum(reach, floor) / stride) * stride
        return triple(np.where(self.aspect, halo, 0))

    @property
    def reach(self) -> float:
        """The halo in y and x, in pixels of the finest axis."""
        in_plane = zip(self.halo[1:], self.aspect[1:], strict=True)
        return min((halo * size for halo, size in in_plane if size), default=_MIN_HALO)

    def stride(self, shape: Triple, given: int | None) -> Triple:
        """Return the pixels between ids along each axis, for `given` along the finest.

        The default is 4, but less along an axis that would otherwise have few ids.
        """
        steps = []
        for pixel_size, pixels in zip(self.aspect, shape, strict=True):
            step = max(int((given or _STRIDE) / pixel_size + 0.3), 1) if pixel_size else 1
            if given is None:
                limit = min(step, max(pixels // _FEWEST_IDS, 1))
                step = 2 ** (limit.bit_length() - 1)
            steps.append(step)
        return triple(steps)

    def chunk(self, shape: Triple, stride: Triple = (1, 1, 1)) -> Triple:
        """Return the unit of selection: 512 squared, or twice as many voxels in a physical cube.

        It is rounded to hold whole cells of every level, and of the grid of ids.
        """
        cell = np.lcm(self.levels[-1].stride, stride)
        return triple(np.maximum(np.rint(self._plain_chunk(shape) / cell), 1) * cell)

    def _plain_chunk(self, shape: Triple) -> Triple:
        if shape[0] == 1:
            return (1, 512, 512)
        chunk = list(self.levels[-1].stride)
        while math.prod(chunk) < 2 * _CHUNK_PIXELS:
            short = [axis for axis in (2, 1, 0) if chunk[axis] < shape[axis]]
            if not short:
                break
            chunk[min(short, key=lambda axis: chunk[axis] * self.aspect[axis])] *= 2
        return triple(chunk)


def _taps_for(width: float) -> Taps:
    """Return the filter whose sigma is nearest to a width in cells."""
    if width > 0.7:
        return BINOMIAL
    return LIGHT if width > 0.35 else IDENTITY
