"""The training pixels: a bounded, class-balanced sample of pixels, spread over all strokes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tiledseg.algorithms.features import feature_roots, feature_sigmas, sample_features
from tiledseg.algorithms.labelling import scatter
from tiledseg.algorithms.solvers import LabelledPixels
from tiledseg.classes import LabelClass
from tiledseg.errors import InputError
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.indexing.ids import IdSource
from tiledseg.pipeline.strokes.rasterize import ChunkStrokes
from tiledseg.pipeline.strokes.strokes import Strokes

_PER_CLASS = 800
_IN_ALL = 6000
_PER_CHUNK = 400
_LEAST_PER_CHUNK = 8
_CHUNKS_PER_CLASS = 200
_CHUNKS_IN_ALL = 1024
_CELL = (
    32  # Each cell that a class touches counts the same, so a filled area cannot outweigh a line.
)
_MOST_CELLS = 32


@dataclass(frozen=True)
class ChunkSample:
    """Pixels of one class in one chunk, ordered so that the first few are well spread.

    Attributes
    ----------
    pixels : LabelledPixels
    surroundings : ndarray
        Ids around each, for `choose_smoothing`.
    cells : int
        How much of the chunk the strokes reach.
    """

    pixels: LabelledPixels
    surroundings: np.ndarray
    cells: int


SampleCache = dict[tuple[int, str], list[ChunkSample]]
"""Samples by chunk number and raster, so that a correction computes only what it changed."""


def sample_strokes(
    source: IdSource, strokes: Strokes, executor: Executor, cache: SampleCache
) -> list[list[ChunkSample]]:
    """Return each class's samples. `cache` is left holding just those."""
    wanted = {
        (number, strokes.chunks[number].content_hash): number for number in _choose_chunks(strokes)
    }
    for key in cache.keys() - wanted.keys():
        del cache[key]
    missing = [key for key in wanted if key not in cache]
    tasks = [(number, strokes.chunks[number]) for number, _ in missing]
    cache.update(
        zip(missing, executor.map("Stroke features", _sample_chunk, source, tasks), strict=True)
    )
    by_class: list[list[ChunkSample]] = [[] for _ in strokes.classes]
    for key, number in wanted.items():
        for position, sample in zip(strokes.chunks[number].keys, cache[key], strict=True):
            if sample.cells:
                by_class[position - 1].append(sample)
    return by_class


def balance(
    by_class: Sequence[Sequence[ChunkSample]], classes: Sequence[LabelClass]
) -> tuple[LabelledPixels, np.ndarray]:
    """Take about as many pixels from each class; return them, and their surroundings."""
    quota = min(_PER_CLASS, _IN_ALL // len(by_class))
    features, surroundings, numbers = [], [], []
    for number, (samples, label) in enumerate(zip(by_class, classes, strict=True)):
        if not samples:
            raise InputError(
                f"the strokes of class {label.name} lie only where the image has no data; "
                "move them, or try `nodata='none'`"
            )
        cells = sum(sample.cells for sample in samples)
        for sample in samples:
            count = max(quota * sample.cells // cells, _LEAST_PER_CHUNK)
            features.append(sample.pixels.features[:count])
            surroundings.append(sample.surroundings[:count])
            numbers.append(np.full(len(features[-1]), number))
    first = by_class[0][0].pixels
    pixels = LabelledPixels(
        np.concatenate(features), np.concatenate(numbers), first.sigmas, first.roots
    )
    return pixels, np.concatenate(surroundings)


def _choose_chunks(strokes: Strokes) -> list[int]:
    """Keep a bounded number of chunks for each class, thin strokes before filled areas."""
    limit = min(_CHUNKS_PER_CLASS, _CHUNKS_IN_ALL // len(strokes.classes))
    ranked: list[list[tuple[float, int]]] = [[] for _ in strokes.classes]
    for number, part in strokes.chunks.items():
        lot = (number + 1) * 0.6180339887498949 % 1  # Spreads evenly, and stays put between runs.
        for key, pixels in zip(part.keys.tolist(), part.pixels.tolist(), strict=True):
            ranked[key - 1].append(((lot + 0.1) * (1 + pixels / 4096), number))
    return sorted({number for entries in ranked for _, number in sorted(entries)[:limit]})


def _sample_chunk(source: IdSource, task: tuple[int, ChunkStrokes]) -> list[ChunkSample]:
    number, strokes = task
    chunk = source.chunked.chunks[number]
    block = source.read(chunk)
    found = source.of_block(block, (0, 0, 0))(chunk)
    ids = found.ids[chunk.within(found.box).slices]
    pyramid = source.chunked.features.pyramid(block, source.pilot.mix)
    sigmas, roots = feature_sigmas(pyramid), feature_roots(pyramid)
    raster = strokes.unpack(chunk.shape) * (ids != 0)
    drawn = np.flatnonzero(raster)
    rng, samples = np.random.default_rng(number), []
    for key in range(1, len(strokes.keys) + 1):
        points = np.transpose(np.unravel_index(drawn[raster.ravel()[drawn] == key], chunk.shape))
        cell = np.ravel_multi_index((points // (1, _CELL, _CELL)).T, chunk.shape)
        _, member_of, crowd = np.unique(cell, return_inverse=True, return_counts=True)
        points = points[np.argsort(rng.exponential(crowd[member_of]))[:_PER_CHUNK]]
        features = sample_features(pyramid, points + chunk.within(block.box).start)
        around = points[:, None, None] + scatter(len(points), source.chunked.scales.aspect)
        surroundings = ids[*np.moveaxis(np.clip(around, 0, np.array(chunk.shape) - 1), -1, 0)]
        pixels = LabelledPixels(features, np.zeros(len(points), np.intp), sigmas, roots)
        samples.append(ChunkSample(pixels, surroundings, min(len(crowd), _MOST_CELLS)))
    return samples
