"""Counting, tile by tile, how the classes of a truth meet the labels of one frame."""

import collections
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tiledseg.accuracy.labels import Labels
from tiledseg.box import Box, Tiling, divide_up, triple
from tiledseg.grid import Grid
from tiledseg.io import geo
from tiledseg.io.chunk_files import assemble
from tiledseg.io.image import open_image
from tiledseg.io.scribbles import open_scribbles
from tiledseg.io.scribbles.base import UNSCRIBBLED, Canvas, Scribbles
from tiledseg.io.scribbles.mask import MaskScribbles
from tiledseg.io.scribbles.shapes import ShapeScribbles
from tiledseg.io.source_handle import SourceHandle
from tiledseg.options.groups import ScribbleOptions
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.progress import Note

Counts = collections.Counter[tuple[int, int]]
"""How often each key of the truth meets each value of the result."""

_Positions = Sequence[np.ndarray]
"""The z, y and x of a box's pixels, as arrays that broadcast to its shape."""

_ToResult = Callable[[_Positions, np.ndarray], _Positions]
"""Maps a truth's own positions to the result's; of those in a mask of the box, at least."""

_TRUTH_TILE = (1, 1024, 1024)
_TASK_TILE = (64, 4096, 4096)  # Of the result. A task has at most twice that side of the truth.
_MOST_WINDOW_PIXELS = 2**23
_KEPT_PIXELS = 2**25


class Comparison(NamedTuple):
    """An opened truth, the pixels of the grid that it is counted on, and each tile's counts."""

    truth: Scribbles
    pixels: int
    tiles: Iterator[Counts]


def compare(
    labels: Labels, given: object, options: ScribbleOptions, executor: Executor
) -> Comparison:
    """Compare annotations, or a mask's handle, with a frame. A mask is counted in its pixels."""
    grid = labels.canvas.grid
    if isinstance(given, SourceHandle) and given.open().georeference and grid.georeference:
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
    by_place = collections.defaultdict(list)
    for box in boxes:
        corner = [np.full((1, 1, 1), float(start)) for start in box.start]
        on_result = np.ravel(to_result(corner, np.ones((1, 1, 1), np.bool_)))
        places = np.r_[np.nan_to_num(on_result) / _TASK_TILE, np.divide(box.start, _TASK_TILE) / 2]
        by_place[triple(places)].append(box)
    tasks = list(by_place.values())
    counts = executor.map("Comparing", _count_mapped, (labels, truth, to_result), tasks)
    return Comparison(truth, math.prod(tiles.shape), counts)


def _count_mapped(shared: tuple[Labels, Scribbles, _ToResult], boxes: list[Box]) -> Counts:
    labels, truth, to_result = shared
    chunks = labels.chunks

    @functools.lru_cache(_KEPT_PIXELS // math.prod(chunks.cell))
    def read_chunk(number: int) -> np.ndarray:
        return labels.counted(chunks[number])

    def count_in(box: Box, keys: np.ndarray) -> Counts:
        is_marked = keys != UNSCRIBBLED
        if not is_marked.any():
            return Counts()
        pixels = _pixels_under(box, is_marked, to_result, chunks)
        window = _span(pixels, chunks)
        if not window.size:
            return _count(keys, np.zeros(keys.shape, np.uint8))
        if window.size > _MOST_WINDOW_PIXELS:  # The truth is far coarser than the result.
            parts = Tiling(box.shape, triple(divide_up(size, 2) for size in box.shape))
            return sum((count_in(p.shifted(box.start), keys[p.slices]) for p in parts), Counts())
        # What lies off the result takes the 0 that is added after each axis.
        values = np.pad(assemble(chunks, window, read_chunk), (0, 1))
        axes = zip(pixels, window.start, strict=True)
        within = tuple(np.where(along < 0, -1, along - start) for along, start in axes)
        return _count(keys, np.broadcast_to(values[within], keys.shape))

    return sum((count_in(box, truth.read(box)) for box in boxes), Counts())


def _pixels_under(box: Box, wanted: np.ndarray, to_result: _ToResult, chunks: Tiling) -> _Positions:
    """Return the result's pixels under those of a box of the truth, with -1 where off its grid."""
    centres = [along + 0.5 for along in np.ogrid[box.slices]]
    axes = zip(to_result(centres, wanted), chunks.shape, strict=True)
    return [np.where((at >= 0) & (at < size), at, -1).astype(np.intp) for at, size in axes]


def _span(pixels: _Positions, chunks: Tiling) -> Box:
    """Return the smallest box that holds those of some pixels that are on the grid."""
    axes = zip(pixels, chunks.shape, strict=True)
    start = triple(along.min(where=along >= 0, initial=size) for along, size in axes)
    return Box(start, triple(along.max() + 1 for along in pixels))


def _rescaled(
    factors: Sequence[float], corner: Sequence[int], centres: _Positions, _: np.ndarray
) -> _Positions:
    axes = zip(centres, factors, corner, strict=True)
    return [along / factor - start for along, factor, start in axes]


def _across_maps(source: Grid, target: Grid, centres: _Positions, wanted: np.ndarray) -> _Positions:
    z, y, x = centres
    x, y = _transformed(source.to_annotations, x, y)
    if source.crs and target.crs and geo.parse_crs(source.crs) != geo.parse_crs(target.crs):
        points = np.stack([np.broadcast_to(along, wanted.shape)[wanted] for along in (x, y)], 1)
        moved = np.full((2, *wanted.shape), np.nan)
        moved[:, wanted] = geo.reproject(points, source.crs, target.crs).T
        x, y = moved
    x, y = _transformed(np.linalg.inv(target.to_annotations), x, y)
    return z, y, x


def _transformed(matrix: np.ndarray, x: np.ndarray, y: np.ndarray) -> list[np.ndarray]:
    """Apply an affine map. Unless it turns the grid, a row stays a row and a column a column."""
    results = []
    for of_x, of_y, offset in matrix[:2]:
        terms = [factor * along for factor, along in ((of_x, x), (of_y, y)) if factor]
        with np.errstate(invalid="ignore"):  # What cannot be reprojected is infinite.
            results.append(sum(terms) + offset)
    return results


def _count(keys: np.ndarray, values: np.ndarray) -> Counts:
    """Count the pairs of a key and a value, which both fit 32 bits, as one number for each run."""
    keys, values = keys.ravel(), values.ravel()
    changes = (keys[1:] != keys[:-1]) | (values[1:] != values[:-1])
    starts = np.flatnonzero(np.r_[True, changes])
    lengths = np.diff(starts, append=len(keys))
    is_marked = keys[starts] != UNSCRIBBLED
    starts = starts[is_marked]
    high = keys[starts].astype(np.uint64) << np.uint64(32)
    low = values[starts].clip(0).astype(np.uint64)
    codes, of_run = np.unique(high | low, return_inverse=True)
    counts = np.bincount(of_run, lengths[is_marked]).astype(np.int64)
    pairs = (divmod(code, 2**32) for code in codes.tolist())
    return Counts(dict(zip(pairs, counts.tolist(), strict=True)))
