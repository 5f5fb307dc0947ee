"""Each chunk's candidates for check points, which are taken while it is labelled."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tiledseg.algorithms.labelling.published import look_up
from tiledseg.algorithms.survey.design import CANDIDATE, Draw, Pool
from tiledseg.json_types import Record
from tiledseg.label.finishing import Finishing
from tiledseg.label.frame import ChunkPixels, LabelledFrame
from tiledseg.pipeline.indexing.records import pack, unpack

_CANDIDATES = 2**15
_FEWEST_IN_AN_IMAGE = 2**10
_SPARSE_BELOW = 1 / 8  # The share of pixels with data under which too few candidates are made.


@dataclass(frozen=True)
class Sampling:
    """How a pass takes candidates.

    Attributes
    ----------
    size : int
        The points that are wanted.
    seed : int
    classes : tuple of int
        `Finishing.sampled_classes`.
    count : int
        The classes that a pool has room for.
    rate : float
        Candidates for each pixel.
    pixels : int
        Those of the chunks that are labelled, with data or not.
    """

    size: int
    seed: int
    classes: tuple[int, ...]
    count: int
    rate: float
    pixels: int

    @classmethod
    def of(
        cls,
        frames: Sequence[LabelledFrame],
        finishing: Finishing,
        size: int,
        seed: int,
        images: int,
    ) -> "Sampling":
        """Spread the candidates over an image's frames, which may be one of some `images`."""
        chunks = filter(frames[0].is_labelled, frames[0].source.chunked.chunks)
        pixels = len(frames) * sum(chunk.size for chunk in chunks)
        candidates = max(_CANDIDATES // images, _FEWEST_IN_AN_IMAGE)
        count = len(finishing.predicted) + 1
        return cls(size, seed, finishing.sampled_classes, count, candidates / pixels, pixels)

    def denser(self, pool: Pool) -> "Sampling | None":
        """Return how to sample again, if that pool shows that few pixels have data."""
        share = pool.sizes.sum() / self.pixels
        if not 0 < share < _SPARSE_BELOW:
            return None
        return dataclasses.replace(self, rate=float(self.rate / share))

    def joined(self, pools: list[Pool]) -> Pool:
        """Add some pools, of which there may be none."""
        return Pool.joined([Pool.empty(self.count), *pools], self.size)

    def pool_of(self, frame: LabelledFrame, frame_number: int, pixels: ChunkPixels) -> Pool:
        """Draw a chunk's candidates, and judge each by the labels and the ids around it."""
        chunked, chunk = frame.source.chunked, pixels.chunk
        classes = pixels.classes()
        if frame.edits:
            classes = look_up(np.array(self.classes, np.uint8), classes)
        seed = [self.seed, chunked.image.time, chunked.chunks.number(chunk.start)]
        draw = Draw.of(classes, self.count, self.rate * chunk.size, seed)
        around = draw.neighbours(chunk.shape)
        own = draw.classes[:, None]
        agreements = (classes[*around] == 1 + own).mean(axis=1)
        if frame.predictor.scores is not None and len(own):
            scores = frame.id_table.shares[own, pixels.ids_at(around)]
            agreements = (agreements + scores.mean(axis=1)) / 2
        return Pool.of(draw, agreements, frame_number, chunk.start)


def pool_record(pool: Pool) -> Record:
    """Return a pool as JSON."""
    candidates = pool.candidates.view(np.uint8)
    return {"candidates": pack(candidates), "sizes": pack(pool.sizes), "limits": pack(pool.limits)}


def pool_from_record(record: Record) -> Pool:
    """Undo `pool_record`."""
    candidates = unpack(record["candidates"]).view(CANDIDATE)
    return Pool(candidates, unpack(record["sizes"]), unpack(record["limits"]))
