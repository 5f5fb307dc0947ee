"""A regular subsample of an image's pixels, to say where to draw next."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from tiledseg.algorithms.propagation.familiarity import suggest_places
from tiledseg.box import Box, Tiling, Triple
from tiledseg.label.frame import ChunkPixels, LabelledFrame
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
    def of_chunk(cls, frame: LabelledFrame, pixels: ChunkPixels) -> "Subsample":
        """Return a chunk's share of the subsample."""
        cells = pixels.chunk.every(subsample_stride(frame.source.chunked))
        return cls(pixels.ids()[cells].copy(), pixels.unfamiliarity()[cells].copy())

    @classmethod
    def joined(
        cls, by_chunk: Iterable[tuple[Box, "Subsample"]], chunked: ChunkedImage
    ) -> "Subsample":
        """Put the chunks' subsamples together."""
        stride = subsample_stride(chunked)
        shape = Tiling(chunked.chunks.shape, stride).counts
        whole = cls(np.zeros(shape, np.uint16), np.zeros(shape, np.float32))
        for chunk, subsample in by_chunk:
            cells = chunk.coarsened(stride).slices
            whole.ids[cells] = subsample.ids
            whole.unfamiliarity[cells] = subsample.unfamiliarity
        return whole

    def places(self, frame: LabelledFrame) -> np.ndarray:
        """Return the pixels ``(n, 3)`` that are most worth a stroke, the best first."""
        source = frame.source
        stride = subsample_stride(source.chunked)
        odd_sides = [max(_STROKE_PIXELS // step, 3) | 1 for step in stride[1:]]
        patch = (1, *odd_sides)
        # A patch that is doubtful throughout counts too, though for less than an unfamiliar one.
        worth = self.unfamiliarity
        confidence = frame.by_id("confidence")
        if confidence is not None:
            worth = np.maximum(worth, 1 - confidence[self.ids])
        delta = source.pilot.set.delta
        cells = suggest_places(self.ids, worth, source.representatives, delta, patch, _PLACES)
        return cells * stride


def subsample_stride(chunked: ChunkedImage) -> Triple:
    """Return powers of two, equal in y and x, that leave about a million pixels at most."""
    planes = side = 1
    while True:
        cells = Tiling(chunked.chunks.shape, (planes, side, side))
        if len(cells) <= _MOST_PIXELS:
            return cells.cell
        depth, rows, columns = cells.counts
        is_z_finest = planes * chunked.scales.aspect[0] <= side
        if depth > 1 and (is_z_finest or rows * columns == 1):
            planes *= 2
        else:
            side *= 2


def subsample_tile(frame: LabelledFrame, tile: Box) -> list[tuple[Box, Subsample]]:
    """Return each chunk of a tile, with its share of the subsample."""
    return [(pixels.chunk, Subsample.of_chunk(frame, pixels)) for pixels in frame.chunks_in(tile)]
