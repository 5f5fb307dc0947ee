"""Figures about a result that come from a sample of its pixels: doubt and areas."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tiledseg.algorithms.labelling.published import look_up
from tiledseg.box import Box, Tiling, Triple
from tiledseg.drawn.strokes import raster_of
from tiledseg.label.frame import ChunkPixels, FrameTile, LabelledFrame
from tiledseg.label.suggestions import subsample_stride
from tiledseg.pipeline.execution.executor import Executor

CHUNKS_TRIED = 12
"""So many chunks are labelled to learn what labelling all would do."""

_CHUNKS_WITH_CONFIDENCE = 400
_GUESSING_FROM = 1.5  # Unfamiliarity. Most pixels just over 1 are still labelled rightly.
_GOLDEN = 0.6180339887498949  # Its multiples spread evenly between whole numbers.


@dataclass(frozen=True)
class Figures:
    """Sums over the subsample of some chunks.

    Attributes
    ----------
    pixels, unfamiliar : float
        Those with data, and those of them whose unfamiliarity is over 1.
    judged : float
        Those whose probabilities were computed.
    doubt, counted : float
        Of those: how many are expected to be wrong, and how many count towards the share.
    """

    pixels: float = 0
    unfamiliar: float = 0
    judged: float = 0
    doubt: float = 0
    counted: float = 0

    def __add__(self, other: "Figures") -> "Figures":
        return Figures(*np.add(dataclasses.astuple(self), dataclasses.astuple(other)).tolist())

    @property
    def unfamiliar_share(self) -> float:
        """Of the pixels with data."""
        return self.unfamiliar / max(self.pixels, 1)

    @property
    def expected_error(self) -> float:
        """The share of pixels that are expected to be wrong."""
        return self.doubt / max(self.counted, self.judged / 100, 1)


def lot_of(number: int) -> float:
    """Return a chunk's lot, from 0 to 1. Those below any threshold are spread over the image."""
    return number * _GOLDEN % 1


def chunk_figures(frame: LabelledFrame, pixels: ChunkPixels) -> Figures:
    """Return a chunk's figures. Probabilities are slow, so only some chunks get them.

    A pixel's chance of being right blends its probability with what the context alone gives its
    class, so it is low where the terms disagree. It falls to 0 as the pixel gets far from every
    stroke. A class such as ``Glass*`` counts only as far as it is in doubt, or it would hide
    every error.
    """
    chunks = frame.source.chunked.chunks
    cells = pixels.chunk.every(subsample_stride(frame.source.chunked))
    ids = pixels.ids()[cells]
    has_data = ids != 0
    unfamiliarity = pixels.unfamiliarity()[cells][has_data]
    figures = Figures(pixels=len(unfamiliarity), unfamiliar=int((unfamiliarity > 1).sum()))
    lot = lot_of(chunks.number(pixels.chunk.start))
    if lot * len(chunks) >= _CHUNKS_WITH_CONFIDENCE or not figures.pixels:
        return figures
    classes = pixels.classes()[cells][has_data].astype(np.intp) - 1
    right = pixels.probabilities()[:, *cells].max(axis=0)[has_data]
    if frame.predictor.scores is not None:
        right = (right + 3 * frame.id_table.shares[classes, ids[has_data]]) / 4
    doubt = np.maximum(1 - right, np.clip(unfamiliarity - _GUESSING_FROM, 0, 1))
    doubt[pixels.is_settled()[cells][has_data]] = 0
    counts = np.array([entry.counts_in_percentages for entry in frame.classes])[classes]
    counted = float(np.maximum(counts, doubt).sum())
    return dataclasses.replace(
        figures, judged=len(doubt), doubt=float(doubt.sum()), counted=counted
    )


def tile_figures(frames: Sequence[LabelledFrame], item: FrameTile) -> Figures:
    """Return the figures of one tile of one frame."""
    frame = frames[item.frame_number]
    return sum((chunk_figures(frame, pixels) for pixels in frame.chunks_in(item.tile)), Figures())


def estimated_pixels(frame: LabelledFrame, ids: np.ndarray) -> np.ndarray:
    """Estimate the pixels of 0 and of each class, from the subsample's ids.

    Ids alone miss the detail and the clean-up. So some chunks are labelled, and the others are
    taken to differ from their ids as those do.
    """
    chunks = frame.source.chunked.chunks
    stride = subsample_stride(frame.source.chunked)
    count = 1 + len(frame.classes)
    rough = look_up(frame.id_table.classes()[0, 0], ids)

    classes = np.zeros_like(rough)
    is_known = np.zeros(rough.shape, np.bool_)
    tried = [chunks[number] for number in _spread_over(rough, stride, chunks)]
    unedited = dataclasses.replace(frame, edits=())
    rasters = Executor().map("Estimating", _classes, unedited, tried)
    for chunk, raster in zip(tried, rasters, strict=True):
        cells = chunk.coarsened(stride).slices
        classes[cells] = raster[chunk.every(stride)]
        is_known[cells] = True
    pairs = rough[is_known].astype(np.intp) * count + classes[is_known]
    becomes = np.bincount(pairs, minlength=count**2).reshape(count, count) + 1e-6 * np.eye(count)

    for edits in frame.edits:
        for number in raster_of(edits).chunks:
            chunk = chunks[number]
            cells = chunk.coarsened(stride).slices
            drawn = np.asarray(edits.read(chunk))[chunk.every(stride)]
            is_edited = (drawn != 0) & (ids[cells] != 0)
            np.copyto(classes[cells], drawn, where=is_edited)
            is_known[cells] |= is_edited

    known = np.bincount(classes[is_known], minlength=count)
    others = np.bincount(rough[~is_known], minlength=count) / becomes.sum(axis=1) @ becomes
    pixels_per_cell = Box.of_shape(chunks.shape).size / ids.size
    return pixels_per_cell * (known + others)


def counted_pixels(frames: Sequence[LabelledFrame], item: FrameTile) -> np.ndarray:
    """Return the pixels of 0 and of each class in one tile of one frame."""
    return count_classes(frames[item.frame_number], item.tile)


def count_classes(frame: LabelledFrame, tile: Box) -> np.ndarray:
    """Return the pixels of 0 and of each class in a tile."""
    return np.bincount(_classes(frame, tile).ravel(), minlength=1 + len(frame.classes))


def _classes(frame: LabelledFrame, tile: Box) -> np.ndarray:
    classes = np.zeros(tile.shape, np.uint8)
    for pixels in frame.chunks_in(tile):
        classes[pixels.chunk.within(tile).slices] = pixels.classes()
    return classes


def _spread_over(rough: np.ndarray, stride: Triple, chunks: Tiling) -> list[int]:
    """Return all of a few chunks, or else some at even steps through each class's pixels."""
    if len(chunks) <= CHUNKS_TRIED:
        return list(range(len(chunks)))
    present = np.flatnonzero(np.bincount(rough.ravel())[1:]) + 1
    per_class = max(CHUNKS_TRIED // max(len(present), 1), 1)
    numbers: set[int] = set()
    for value in present:
        cells = np.flatnonzero(rough == value)
        picks = cells[((np.arange(per_class) + 0.5) * len(cells) / per_class).astype(int)]
        pixels = np.transpose(np.unravel_index(picks, rough.shape)) * stride
        numbers.update(map(chunks.number, pixels))
    return sorted(numbers)
