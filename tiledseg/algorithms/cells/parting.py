"""Parting a mask into objects of a typical size, and finding that size."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from tiledseg.algorithms.cells.specks import start_of_tail
from tiledseg.algorithms.cells.watershed import distances, flood
from tiledseg.algorithms.features.filters import BINOMIAL, IDENTITY, blur
from tiledseg.algorithms.morphology.components import Components

# Shares of the typical object's size.
_SPECK = 0.12
_HOLE = 0.1
_FRAGMENT = 0.3  # A smaller part joins its neighbour.
# Shares of its radius.
_BLUR = 0.1
_BLUR_OF_BRIGHTNESS = 0.12
_DEPTH = 0.03  # By which a peak must rise over the neck beside it.
_BRIGHTNESS = 0.7

# Where sizes are mixed, small objects hold a share of the mask that specks do not.
_MOST_IN_SPECKS = 0.05
_BELOW_SMALL_OBJECTS = 0.6  # Of the size that is reached at that share.

_LEAST_DEPTH = 0.55  # Pixels.
_FIRST_HOLES = 30  # Pixels. They are filled before any size is known.
_SMALLEST_SIZE = 8.0
_GIANTS = 4
_CLUMP = 2.5  # A clump holds at least so many objects that its brightness shows.
_FAINT = 0.25  # The objects' contrast, over twice the spread within them.
_CELLS_IN_COLONIES = (3.0, 4.5)  # Their size, in discs as large as a median pixel is deep.
_CROWDED = 0.15  # Of the image. Objects that cover less seldom lie in clumps without necks.


class Sample(NamedTuple):
    """A window's mask ``(z, y, x)``, its pixels with labels, and its ``(planes, z, y, x)``."""

    mask: np.ndarray
    is_labelled: np.ndarray
    planes: np.ndarray


@dataclass(frozen=True)
class Parting:
    """A watershed on the distance to a mask's edge, and in clumps on the image too.

    Attributes
    ----------
    size : float
        The pixels of a typical object.
    brightness : tuple of float
        Weights on the planes that make the objects about 1 brighter than the rest. Without any,
        only the mask's shape counts.
    small : float
        The pixels of the smallest thing that is known to be an object.
    """

    size: float
    brightness: tuple[float, ...] = ()
    small: float = math.inf

    @property
    def least(self) -> float:
        """The pixels under which a part is a speck."""
        return min(_SPECK * self.size, _BELOW_SMALL_OBJECTS * self.small)

    @classmethod
    def fit(cls, samples: Sequence[Sample], aspect: Sequence[float]) -> "Parting":
        """Find the objects' size, and whether they lie in clumps that only the image can part.

        `aspect` is a pixel's size along each axis, in pixels of the finest; 0 for a flat axis.
        """
        masks = [filled(sample.mask, _FIRST_HOLES) for sample in samples]
        heights = [smoothed(distances(mask, aspect), 1, aspect) for mask in masks]
        first = [flood(*pair, _LEAST_DEPTH, 0) for pair in zip(heights, masks, strict=True)]
        rough = cls(_typical(_sizes_in(first)))
        by_shape = rough._refitted(samples, aspect)
        covered = sum(int(one.mask.sum()) for one in samples)
        if not _CROWDED < covered / sum(int(one.is_labelled.sum()) for one in samples) < 1:
            return by_shape
        by_image = cls(rough.size / 2, brightness_of(samples))._refitted(samples, aspect)
        if _CLUMP * by_image.size >= by_shape.size:
            return by_shape
        if np.dot(by_image.brightness, _contrast(samples)) >= _FAINT or aspect[0]:
            return by_image
        # The image of faint cells, as in DIC, shows their grain more than their size. They grow in
        # colonies that are a few cells thick.
        colonies = [ndimage.binary_fill_holes(mask[0])[None] for mask in masks]
        depth = np.median(np.concatenate([distances(one, aspect)[one] for one in colonies]))
        least, most = np.multiply(_CELLS_IN_COLONIES, math.pi * depth**2 / math.prod(aspect[1:]))
        return cls(float(np.clip(by_image.size, least, most)), by_image.brightness, by_image.small)

    def radius(self, aspect: Sequence[float]) -> float:
        """Return that of a round object of the typical size, in pixels of the finest axis."""
        measure = self.size * math.prod(filter(None, aspect))
        return (3 * measure / (4 * math.pi)) ** (1 / 3) if aspect[0] else (measure / math.pi) ** 0.5

    def scaled(self, factor: float) -> "Parting":
        """Return this for a grid on which each object has `factor` times as many pixels."""
        return Parting(factor * self.size, self.brightness, factor * self.small)

    def __call__(
        self, mask: np.ndarray, planes: np.ndarray | None, aspect: Sequence[float], least: float = 0
    ) -> np.ndarray:
        """Return a number for each object of a mask, with its small holes; and 0 elsewhere.

        `planes` are needed with `brightness`. No object is cut into a part of under `least` pixels.
        """
        radius = self.radius(aspect)
        mask = filled(mask, _HOLE * self.size)
        height = smoothed(distances(mask, aspect), max(_BLUR * radius, 1), aspect)
        if self.brightness:
            assert planes is not None
            # Far from the edge, the distance says nothing of the objects.
            height = radius / 2 * np.tanh(2 * height / radius)
            bright = np.einsum("p,p...", np.array(self.brightness, np.float32), planes)
            bright = smoothed(bright, max(_BLUR_OF_BRIGHTNESS * radius, 2), aspect)
            height += _BRIGHTNESS * radius * (bright - bright.min())
        depth = max(_DEPTH * radius, _LEAST_DEPTH)
        return flood(height, mask, depth, max(_FRAGMENT * self.size, least))

    def _refitted(self, samples: Sequence[Sample], aspect: Sequence[float]) -> "Parting":
        parted = [self(sample.mask, sample.planes, aspect) for sample in samples]
        sizes = _sizes_in(parted)
        small = sizes[np.searchsorted(sizes.cumsum(), _MOST_IN_SPECKS * sizes.sum())]
        parting = Parting(_typical(sizes), self.brightness, float(small))
        if start := start_of_tail(sizes, parting.least):
            small = min(small, start / _BELOW_SMALL_OBJECTS)
            return Parting(parting.size, self.brightness, float(small))
        return parting


def brightness_of(samples: Sequence[Sample]) -> tuple[float, ...]:
    """Return `Parting.brightness`. It is less where the objects vary more than they stand out."""
    contrast = _contrast(samples)
    inside = np.concatenate([one.planes[:, one.mask] for one in samples], axis=1)
    scale = max(contrast @ contrast, 2 * np.einsum("p,pn", contrast, inside).std(), 1e-9)
    return tuple((contrast / scale).round(9).tolist())


def _contrast(samples: Sequence[Sample]) -> np.ndarray:
    """Return how much higher each plane is in the objects than around them."""
    inside = np.concatenate([one.planes[:, one.mask] for one in samples], axis=1)
    around = [one.planes[:, one.is_labelled & ~one.mask] for one in samples]
    outside = np.concatenate(around, axis=1)
    if not (inside.size and outside.size):
        return np.zeros(len(inside))
    return inside.mean(axis=1, dtype=float) - outside.mean(axis=1, dtype=float)


def _sizes_in(rasters: Sequence[np.ndarray]) -> np.ndarray:
    by_raster = [Components.of(raster) for raster in rasters]
    return np.sort(np.concatenate([found.sizes[found.values != 0] for found in by_raster]))


def _typical(sizes: np.ndarray) -> float:
    """Return the size at the median pixel, which specks do not sway. Nor do a few giants."""
    weights = np.minimum(sizes, sizes[-min(_GIANTS + 1, len(sizes))])
    if weights[-1] < _SMALLEST_SIZE * _GIANTS:  # All but the giants are specks.
        weights = sizes
    return max(float(sizes[np.searchsorted(weights.cumsum(), weights.sum() / 2)]), _SMALLEST_SIZE)


def filled(mask: np.ndarray, largest: float) -> np.ndarray:
    """Return a mask without its holes of under so many pixels."""
    parts = Components.of(mask.view(np.uint8))
    return parts.paint((parts.values != 0) | (parts.sizes < largest))


def smoothed(values: np.ndarray, sigma: float, aspect: Sequence[float]) -> np.ndarray:
    """Blur ``(z, y, x)`` by about `sigma` pixels of the finest axis."""
    rounds = [round((sigma / size) ** 2) if size else 0 for size in aspect]
    stack = np.asarray(values, np.float32)[None]
    for done in range(max(rounds)):
        stack = blur(stack, [BINOMIAL if done < count else IDENTITY for count in rounds])
    return stack[0]
