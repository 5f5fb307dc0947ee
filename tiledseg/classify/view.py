"""One chunk as the classifier's terms see it, in training and in labelling alike."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tiledseg.algorithms.labelling.context import Cells
from tiledseg.box import Box
from tiledseg.io.block import Block
from tiledseg.pipeline.indexing.ids import ChunkIds, IdSource


@dataclass(frozen=True)
class ChunkView:
    """A chunk, a block of pixels that holds its halo, and the ids around it."""

    source: IdSource
    block: Block
    chunk: Box
    ids: ChunkIds

    @cached_property
    def part(self) -> Box:
        """The chunk on the grid of ids, with the next cell along each axis to interpolate to."""
        own = self.chunk.coarsened(self.source.chunked.stride)
        return Box(own.start, tuple(stop + 1 for stop in own.stop)) & self.ids.cells

    @cached_property
    def cells(self) -> Cells:
        """The window on the grid of ids. It takes scores `by_own_id`."""
        chunked = self.source.chunked
        box = self.ids.box
        pixels = self.pixels(box)[:, *box.every(chunked.stride)]
        sizes = np.multiply(chunked.scales.aspect, chunked.stride).tolist()
        mix = self.source.pilot.mix
        return Cells(self.ids.own_ids, pixels, mix, self.ids.cells, sizes, chunked.scales.reach)

    def by_own_id(self, scores: np.ndarray, doubt: float) -> np.ndarray:
        """Add a column to ``(classes, ids)`` scores for each point that only borrows an id.

        Beyond delta, a lender says little about such a point. So its scores are flattened by the
        power `doubt` of the distance, and the pixel's own colour decides.
        """
        novel, lenders = self.ids.novel, self.ids.lenders
        if not len(novel):
            return scores
        delta = self.source.pilot.set.delta
        gaps = np.linalg.norm(novel - self.source.representatives[lenders - 1], axis=1)
        trust = (delta / np.maximum(gaps, delta)) ** doubt
        flattened = scores[:, lenders] ** trust.astype(np.float32)
        return np.c_[scores, flattened / flattened.sum(axis=0)]

    def pixels(self, box: Box) -> np.ndarray:
        """Return the stored values ``(channels, z, y, x)`` of a part of the block."""
        return self.source.chunked.picture(self.block)[box.within(self.block.box).index]
