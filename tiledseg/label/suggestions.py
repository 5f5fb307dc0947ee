"""A regular subsample of an image's pixels, to say where to draw next."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from tiledseg.algorithms.propagation.familiarity import suggest_places
from tiledseg.box import Box, Tiling, Triple
from tiledseg.label.segmentation import ChunkPixels, LabelledFrame
from tiledseg.pipeline.source.chunked_image import ChunkedImage

_MOST_PIXELS = 2**20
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
    """

    ids: np.ndarray
    unfamiliarity: np.ndarray

    @classmethod
    def joined(
        cls, parts: Iterable[tuple[Box, list[np.ndarray]]], chunked: ChunkedImage
    ) -> "Subsample":
        """Put together what `subsample_chunk` returned for each chunk."""
        stride = subsample_stride(chunked)
        shape = Tiling(chunked.chunks.shape, stride).counts
        arrays = [np.zeros(shape, dtype) for dtype in ("u2", "f4")]
        for chunk, part in parts:
            for array, values in zip(arrays, part, strict=True):
                array[chunk.coarsened(stride).slices] = values
        return cls(*arrays)

    def places(self, segmentation: LabelledFrame) -> np.ndarray:
        """Return the pixels ``(n, 3)`` that are most worth a stroke, the best first."""
        source = segmentation.source
        stride, points, delta = (
            subsample_stride(source.chunked),
            source.representatives,
            source.pilot.set.delta,
        )
        patch = (1, *(max(_STROKE_PIXELS // step, 3) | 1 for step in stride[1:]))
        # A patch that is doubtful throughout counts too, though for less than an unfamiliar one.
        worth = self.unfamiliarity
        if (confidence := segmentation.by_id("confidence")) is not None:
            worth = np.maximum(worth, 1 - confidence[self.ids])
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
    """Return a chunk's part of the subsample."""
    arrays = [pixels.ids(), pixels.unfamiliarity()]
    return [array[pixels.chunk.every(subsample_stride(chunked))].copy() for array in arrays]


def subsample_tile(segmentation: LabelledFrame, tile: Box) -> list[tuple[Box, list[np.ndarray]]]:
    """Return each chunk of a tile, with its part of the subsample."""
    chunked = segmentation.source.chunked
    return [(one.chunk, subsample_chunk(chunked, one)) for one in segmentation.chunks_in(tile)]
