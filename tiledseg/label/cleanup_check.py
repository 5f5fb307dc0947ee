"""Refusing a clean-up that would erase a class, as one size for all classes easily does."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from tiledseg.drawn.strokes import raster_of
from tiledseg.errors import InputError
from tiledseg.label.figures import CHUNKS_TRIED, count_classes, lot_of
from tiledseg.label.frame import FrameTile, LabelledFrame
from tiledseg.pipeline.execution.executor import Executor

_FRAMES_TRIED = 3
_SURELY_ERASED = 0.25  # Of a class is left in the chunks tried, where half would be too little.
_STRAY_SHARE = 0.001
_ENOUGH_PIXELS = 1000


def try_cleanup(frames: Sequence[LabelledFrame]) -> None:
    """Refuse a clean-up that erases a class in some chunks, before any lazy label shows it."""
    first = frames[0]
    if not (first.cleanup and first.cleanup.protected):
        return
    chunks = first.source.chunked.chunks
    labelled = first.regions.chunks_near(chunks, (0, 0, 0)) if first.regions else range(len(chunks))
    frame_numbers = np.unique(np.linspace(0, len(frames) - 1, _FRAMES_TRIED, dtype=int)).tolist()
    sampled = sorted(labelled, key=lot_of)[: CHUNKS_TRIED // len(frame_numbers)]
    # A rare class may be in none of those, but it is where it was drawn.
    scribbled = raster_of(first.strokes).chunks.items() if first.strokes else ()
    homes = {key: number for number, strokes in scribbled for key in strokes.keys.tolist()}
    tried = [chunks[number] for number in {*sampled, *homes.values()}]
    items = [FrameTile(number, chunk) for number in frame_numbers for chunk in tried]
    counts = list(Executor().map("Checking", _before_and_after, frames, items))
    before, after = np.sum(counts, axis=0)
    if len(items) < len(labelled) * len(frames):
        is_sure = (before >= _ENOUGH_PIXELS) & (after < _SURELY_ERASED * before)
        after = np.where(is_sure, after, before)
    require_classes_kept(first, before, after)


def _before_and_after(frames: Sequence[LabelledFrame], item: FrameTile) -> np.ndarray:
    frame = dataclasses.replace(frames[item.frame_number], edits=())
    before = count_classes(frame.without_cleanup(), item.tile)
    after = count_classes(frame, item.tile)
    return np.array([before[1:], after[1:]])


def require_classes_kept(frame: LabelledFrame, before: np.ndarray, after: np.ndarray) -> None:
    """Refuse a clean-up that took most of a class, from each class's pixels before and after it."""
    if frame.cleanup is None:
        return
    for number in frame.cleanup.protected:
        predicted, kept = before[number - 1], after[number - 1]
        # A negative control has a few specks of a class, which together would not make one object.
        is_stray = predicted < min(frame.cleanup.min_sizes[number], _STRAY_SHARE * before.sum())
        if 2 * kept < predicted and not is_stray:
            name = frame.classes[number - 1].name
            raise InputError(
                f"the clean-up would remove {1 - kept / predicted:.0%} of "
                f"the class {name}, as specks or as holes in another class. Use a smaller size, or "
                f"give `min_area=` and `fill_holes=` by class, as in {name}=0 or {name}=SIZE"
            )
