"""Figures about a result that come from a part of its pixels: doubt, areas and clean-up."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tiledseg.algorithms.labelling.published import look_up
from tiledseg.box import Box
from tiledseg.drawn.strokes import raster_of
from tiledseg.errors import InputError
from tiledseg.label.segmentation import ChunkPixels, LabelledFrame
from tiledseg.label.suggestions import subsample_stride
from tiledseg.pipeline.execution.executor import Executor

_CHUNKS_WITH_CONFIDENCE = 400
_GUESSING_FROM = 1.5  # Unfamiliarity. Most pixels just over 1 are still labelled rightly.
_CHUNKS_TRIED = 12
_FRAMES_TRIED = 3
_SURELY_ERASED = 0.25  # Of a class is left in the chunks tried, where half would be too little.
_STRAY_SHARE = 0.001
_ENOUGH_PIXELS = 1000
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
    found = Figures(len(unfamiliarity), int((unfamiliarity > 1).sum()))
    lot = chunks.number(pixels.chunk.start) * _GOLDEN % 1
    if lot * len(chunks) >= _CHUNKS_WITH_CONFIDENCE or not found.pixels:
        return found
    classes = pixels.classes()[cells][has_data].astype(np.intp) - 1
    right = pixels.probabilities()[:, *cells].max(axis=0)[has_data]
    if frame.predictor.scores is not None:
        right = (right + 3 * frame.id_table.shares[classes, ids[has_data]]) / 4
    doubt = np.maximum(1 - right, np.clip(unfamiliarity - _GUESSING_FROM, 0, 1))
    doubt[pixels.is_settled()[cells][has_data]] = 0
    counts = np.array([entry.counts_in_percentages for entry in frame.classes])[classes]
    counted = float(np.maximum(counts, doubt).sum())
    return dataclasses.replace(found, judged=len(doubt), doubt=float(doubt.sum()), counted=counted)


def tile_figures(frames: Sequence[LabelledFrame], item: tuple[int, Box]) -> Figures:
    """Return the figures of one tile of one frame."""
    number, tile = item
    frame = frames[number]
    return sum((chunk_figures(frame, pixels) for pixels in frame.chunks_in(tile)), Figures())


def estimated_pixels(frame: LabelledFrame, ids: np.ndarray) -> np.ndarray:
    """Estimate the pixels of 0 and of each class, from the subsample's ids.

    Ids alone miss the detail and the clean-up. So some chunks are labelled, and the others are
    taken to differ from their ids as those do.
    """
    chunks, stride = frame.source.chunked.chunks, subsample_stride(frame.source.chunked)
    count = 1 + len(frame.classes)
    rough = look_up(frame.id_table.classes()[0, 0], ids)
    classes, is_known = np.zeros_like(rough), np.zeros(rough.shape, np.bool_)
    tried = [chunks[number] for number in _spread_over(rough, stride, frame)]
    unedited = dataclasses.replace(frame, edits=())
    for chunk, found in zip(
        tried, Executor().map("Estimating", _classes, unedited, tried), strict=True
    ):
        classes[chunk.coarsened(stride).slices] = found[chunk.every(stride)]
        is_known[chunk.coarsened(stride).slices] = True
    pairs = rough[is_known].astype(np.intp) * count + classes[is_known]
    becomes = np.bincount(pairs, minlength=count**2).reshape(count, count) + 1e-6 * np.eye(count)
    for edits in frame.edits:
        for chunk in map(chunks.__getitem__, raster_of(edits).chunks):
            cells = chunk.coarsened(stride).slices
            drawn = np.asarray(edits.read(chunk))[chunk.every(stride)] * (ids[cells] != 0)
            np.copyto(classes[cells], drawn, where=drawn != 0)
            is_known[cells] |= drawn != 0
    others = np.bincount(rough[~is_known], minlength=count) / becomes.sum(axis=1) @ becomes
    cell = Box.of_shape(chunks.shape).size / ids.size
    return cell * (np.bincount(classes[is_known], minlength=count) + others)


def counted_pixels(frames: Sequence[LabelledFrame], item: tuple[int, Box]) -> np.ndarray:
    """Return the pixels of 0 and of each class in one tile of one frame."""
    number, tile = item
    return np.bincount(_classes(frames[number], tile).ravel(), minlength=1 + len(frames[0].classes))


def _classes(frame: LabelledFrame, tile: Box) -> np.ndarray:
    classes = np.zeros(tile.shape, np.uint8)
    for pixels in frame.chunks_in(tile):
        classes[pixels.chunk.within(tile).slices] = pixels.classes()
    return classes


def _spread_over(rough: np.ndarray, stride: Sequence[int], frame: LabelledFrame) -> list[int]:
    """Return all of a few chunks, or else some at even steps through each class's pixels."""
    chunks = frame.source.chunked.chunks
    if len(chunks) <= _CHUNKS_TRIED:
        return list(range(len(chunks)))
    present = np.flatnonzero(np.bincount(rough.ravel())[1:]) + 1
    each = max(_CHUNKS_TRIED // max(len(present), 1), 1)
    numbers = set()
    for value in present:
        cells = np.flatnonzero(rough == value)
        picks = cells[((np.arange(each) + 0.5) * len(cells) / each).astype(int)]
        numbers |= {
            chunks.number(at) for at in np.transpose(np.unravel_index(picks, rough.shape)) * stride
        }
    return sorted(numbers)


def try_cleanup(frames: Sequence[LabelledFrame]) -> None:
    """Refuse a clean-up that erases a class in some chunks, before any lazy label shows it."""
    first, chunks = frames[0], frames[0].source.chunked.chunks
    if not (first.cleanup and first.cleanup.protected):
        return
    numbers = (
        range(len(chunks)) if not first.regions else first.regions.chunks_near(chunks, (0, 0, 0))
    )
    times = np.unique(np.linspace(0, len(frames) - 1, _FRAMES_TRIED, dtype=int)).tolist()
    everything = len(numbers) * len(frames)
    numbers = sorted(numbers, key=lambda number: number * _GOLDEN % 1)[
        : _CHUNKS_TRIED // len(times)
    ]
    # A rare class may be in none of those, but it is where it was drawn.
    drawn = raster_of(first.strokes).chunks.items() if first.strokes else ()
    homes = {key: number for number, part in drawn for key in part.keys.tolist()}
    items = [(time, chunks[number]) for time in times for number in {*numbers, *homes.values()}]
    before, after = np.sum(list(Executor().map("Checking", _before_and_after, frames, items)), 0)
    if len(items) >= everything:
        return require_classes_kept(first, before, after)
    is_sure = (before >= _ENOUGH_PIXELS) & (after < _SURELY_ERASED * before)
    require_classes_kept(first, before, np.where(is_sure, after, before))


def _before_and_after(frames: Sequence[LabelledFrame], item: tuple[int, Box]) -> np.ndarray:
    number, chunk = item
    frame = dataclasses.replace(frames[number], edits=())
    return np.array(
        [counted_pixels([one], (0, chunk))[1:] for one in (frame.without_cleanup(), frame)]
    )


def require_classes_kept(frame: LabelledFrame, before: np.ndarray, after: np.ndarray) -> None:
    """Refuse a clean-up that took most of a class, from each class's pixels before and after it."""
    if (cleanup := frame.cleanup) is None:
        return
    for number in cleanup.protected:
        # A negative control has a few specks of a class, which together would not make one object.
        is_stray = before[number - 1] < min(cleanup.min_sizes[number], _STRAY_SHARE * before.sum())
        if 2 * after[number - 1] < before[number - 1] and not is_stray:
            name = frame.classes[number - 1].name
            raise InputError(
                f"the clean-up would remove {1 - after[number - 1] / before[number - 1]:.0%} of "
                f"the class {name}, as specks or as holes in another class. Use a smaller size, or "
                f"give `min_area=` and `fill_holes=` by class, as in {name}=0 or {name}=SIZE"
            )
