"""Counting, tile by tile, how the classes of a truth meet the labels of one frame."""

import collections
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tiledseg.accuracy.labels import Labels
from tiledseg.box import Box, Tiling
from tiledseg.grid import Grid, apply_matrix
from tiledseg.io import geo
from tiledseg.io.image import open_image
from tiledseg.io.scribbles import is_document, open_scribbles
from tiledseg.io.scribbles.base import UNSCRIBBLED, Canvas, Scribbles
from tiledseg.io.scribbles.mask import MaskScribbles
from tiledseg.io.scribbles.shapes import ShapeScribbles
from tiledseg.io.source_handle import SourceHandle
from tiledseg.options.groups import ScribbleOptions
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.progress import Note

Counts = collections.Counter[tuple[int, int]]
"""How often each key of the truth meets each value of the result."""

_ToResult = Callable[[np.ndarray], np.ndarray]
"""Maps ``(n, 3)`` positions on a truth's own grid to the result's."""

_TRUTH_TILE = (1, 1024, 1024)


class Comparison(NamedTuple):
    """An opened truth, the pixels of the grid that it is counted on, and each tile's counts."""

    truth: Scribbles
    pixels: int
    tiles: Iterator[Counts]


def compare(
    labels: Labels, given: object, options: ScribbleOptions, executor: Executor
) -> Comparison:
    """Open a truth and compare it with one frame. A mask is counted in its own pixels."""
    grid = labels.canvas.grid
    if _is_mask_on_map(given) and grid.georeference:
        truth_grid = open_image(given).grid
        truth = open_scribbles(given, Canvas(truth_grid), options)
        assert isinstance(truth, MaskScribbles)
        to_result = functools.partial(_across_maps, truth_grid, grid)
        return _compare_mapped(labels, truth, to_result, executor)
    truth = open_scribbles(given, labels.canvas, options)
    if isinstance(truth, MaskScribbles) and truth.layout.factors != (1, 1, 1):
        to_result = functools.partial(_rescaled, truth.layout.factors, truth.layout.corner)
        return _compare_mapped(labels, truth.unscaled(), to_result, executor)
    return Comparison(truth, math.prod(grid.shape), _compare_on_grid(labels, truth, executor))


def drop_values(counts: Counts, values: set[int]) -> int:
    """Take some of the result's values out of the counts, and return how many pixels had them."""
    return sum(counts.pop((key, value)) for key, value in list(counts) if value in values)


def _is_mask_on_map(truth: object) -> bool:
    return not is_document(truth) and bool(SourceHandle(truth, is_mask=True).open().georeference)


def _compare_on_grid(labels: Labels, truth: Scribbles, executor: Executor) -> Iterator[Counts]:
    points = truth.take_points() if isinstance(truth, ShapeScribbles) else []
    if points:
        pixels = np.array([pixel for pixel, _ in points])
        keys = np.array([key for _, key in points])
        counts = _count(keys, labels.at(pixels))
        missed = drop_values(counts, {0})
        if missed:
            text = f"{missed:,} check points lie where there is no label, or are excluded."
            executor.progress(Note(text))
        yield counts
    boxes = [labels.chunks[number] for number in truth.cells(labels.chunks)]
    yield from executor.map("Comparing", _count_chunk, (labels, truth), boxes)


def _count_chunk(shared: tuple[Labels, Scribbles], box: Box) -> Counts:
    labels, truth = shared
    keys = truth.read(box)
    return _count(keys, labels.counted(box)) if (keys != UNSCRIBBLED).any() else Counts()


def _compare_mapped(
    labels: Labels, truth: MaskScribbles, to_result: _ToResult, executor: Executor
) -> Comparison:
    tiles = Tiling(truth.layout.shape, _TRUTH_TILE)
    boxes = [tiles[number] for number in truth.cells(tiles)]
    counts = executor.map("Comparing", _count_mapped, (labels, truth, to_result), boxes)
    return Comparison(truth, math.prod(tiles.shape), counts)


def _count_mapped(shared: tuple[Labels, Scribbles, _ToResult], box: Box) -> Counts:
    labels, truth, to_result = shared
    keys = truth.read(box)
    is_marked = keys != UNSCRIBBLED
    centres = np.argwhere(is_marked) + box.start + 0.5
    on_result = np.nan_to_num(to_result(centres), posinf=-1, neginf=-1)
    return _count(keys[is_marked], labels.at(np.floor(on_result).astype(np.int64)))


def _rescaled(factors: Sequence[float], corner: Sequence[int], centres: np.ndarray) -> np.ndarray:
    return centres / factors - corner


def _across_maps(source: Grid, target: Grid, centres: np.ndarray) -> np.ndarray:
    on_map = apply_matrix(source.to_annotations, centres[:, :0:-1])
    if source.crs and target.crs:
        on_map = geo.reproject(on_map, source.crs, target.crs)
    x, y = apply_matrix(np.linalg.inv(target.to_annotations), on_map).T
    return np.c_[centres[:, 0], y, x]


def _count(keys: np.ndarray, values: np.ndarray) -> Counts:
    """Count the pairs of a key and a value, which both fit 32 bits, as one number each."""
    is_marked = keys != UNSCRIBBLED
    high = keys[is_marked].astype(np.uint64) << np.uint64(32)
    low = values[is_marked].clip(0).astype(np.uint64)
    codes, counts = np.unique(high | low, return_counts=True)
    pairs = (divmod(code, 2**32) for code in codes.tolist())
    return Counts(dict(zip(pairs, counts.tolist(), strict=True)))
