"""A regular subsample of an image's pixels, to say what is unfamiliar and where to draw next."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from tiledseg.algorithms.familiarity import suggest_places
from tiledseg.box import Box, Tiling, Triple
from tiledseg.pipeline.predict.segmentation import ChunkPixels, Segmentation
from tiledseg.pipeline.source.chunked_image import ChunkedImage

_MOST_PIXELS = 2**20
_CHUNKS_WITH_CONFIDENCE = 400
_GUESSING_FROM = 1.5  # Unfamiliarity. Most pixels just over 1 are still labelled rightly.
_PLACES = 6
_STROKE_PIXELS = 15


@dataclass(frozen=True)
class Subsample:
    """Every `subsample_stride`-th pixel.

    Attributes
    ----------
    ids : ndarray of uint16
        0 without data.
    unfamiliarity : ndarray of float32
    classes, confidence : ndarray, or None
        Both are 0 but in a bounded number of chunks, and None if the ids were only looked up.
    """

    ids: np.ndarray
    unfamiliarity: np.ndarray
    classes: np.ndarray | None = None
    confidence: np.ndarray | None = None

    @classmethod
    def joined(
        cls, parts: Iterable[tuple[Box, list[np.ndarray]]], chunked: ChunkedImage
    ) -> "Subsample":
        """Put together what `subsample_chunk` returned for each chunk."""
        stride = subsample_stride(chunked)
        shape = Tiling(chunked.chunks.shape, stride).counts
        arrays = [np.zeros(shape, dtype) for dtype in ("u2", "f4", "u1", "f4")]
        for chunk, part in parts:
            for array, values in zip(arrays, part, strict=False):
                array[chunk.coarsened(stride).slices] = values
        return cls(*arrays)

    @property
    def unfamiliar_share(self) -> float:
        """Of the pixels with data."""
        return int((self.unfamiliarity > 1).sum()) / max(int((self.ids != 0).sum()), 1)

    def expected_error(self, segmentation: Segmentation) -> float:
        """Estimate the share of pixels that are wrong.

        A pixel's chance of being right blends its probability with what the context alone gives its
        class, so it is low where the terms disagree. It falls to 0 as the pixel gets far from every
        stroke. A class such as ``Glass*`` counts only as far as it is in doubt, or it would hide
        every error.
        """
        assert self.classes is not None
        assert self.confidence is not None
        classes, right = self.classes[known := self.classes != 0], self.confidence[known]
        if (context := segmentation.by_id(ChunkPixels.probabilities)) is not None:
            second = context[classes - 1, self.ids[known]]
            right = np.where(
                second > 0, (right + 3 * second) / 4, right
            )  # An edit's class has none.
        doubt = np.maximum(1 - right, np.clip(self.unfamiliarity[known] - _GUESSING_FROM, 0, 1))
        counts = np.array([entry.counts_in_percentages for entry in segmentation.classes])
        return float(
            doubt.sum() / max(np.maximum(counts[classes - 1], doubt).sum(), len(doubt) / 100, 1)
        )

    def places(self, segmentation: Segmentation) -> np.ndarray:
        """Return the pixels ``(n, 3)`` that are most worth a stroke, the best first."""
        source = segmentation.source
        stride, points, delta = (
            subsample_stride(source.chunked),
            source.representatives,
            source.pilot.set.delta,
        )
        patch = (1, *(max(_STROKE_PIXELS // step, 3) | 1 for step in stride[1:]))
        # A patch that is doubtful throughout counts too, though for less than an unfamiliar one.
        doubt = segmentation.by_id(lambda pixels: 1 - pixels.probabilities().max(axis=0))
        worth = (
            self.unfamiliarity if doubt is None else np.maximum(self.unfamiliarity, doubt[self.ids])
        )
        return suggest_places(self.ids, worth, points, delta, patch, _PLACES) * stride


def subsample_stride(chunked: ChunkedImage) -> Triple:
    """Return powers of two, equal in y and x, that leave about a million pixels at most."""
    planes, side, shape, aspect = 1, 1, chunked.chunks.shape, chunked.scales.aspect
    while len(cells := Tiling(shape, (planes, side, side))) > _MOST_PIXELS:
        if cells.counts[0] > 1 and (planes * aspect[0] <= side or math.prod(cells.counts[1:]) == 1):
            planes *= 2
        else:
            side *= 2
    return planes, side, side


def subsample_chunk(chunked: ChunkedImage, pixels: ChunkPixels) -> list[np.ndarray]:
    """Return a chunk's part of the subsample. Probabilities are slow, so only some get them."""
    arrays = [pixels.ids(), pixels.unfamiliarity()]
    lot = chunked.chunks.number(pixels.chunk.start) * 0.6180339887498949 % 1  # Spreads evenly.
    if lot * len(chunked.chunks) < _CHUNKS_WITH_CONFIDENCE:
        arrays += [pixels.classes(), pixels.probabilities().max(axis=0)]
    return [array[pixels.chunk.every(subsample_stride(chunked))].copy() for array in arrays]


def subsample_tile(segmentation: Segmentation, tile: Box) -> list[tuple[Box, list[np.ndarray]]]:
    """Return each chunk of a tile, with its part of the subsample."""
    chunked = segmentation.source.chunked
    return [(one.chunk, subsample_chunk(chunked, one)) for one in segmentation.chunks_in(tile)]
