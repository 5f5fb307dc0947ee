"""The training pixels: a bounded, class-balanced sample that is spread over all strokes."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from tiledseg.algorithms.features.pyramid import feature_roots, feature_sigmas, sample_features
from tiledseg.algorithms.labelling.published import scatter
from tiledseg.algorithms.propagation.samples import LabelledPixels, hash_of, lowest, uniform
from tiledseg.box import Box, Tiling, triple
from tiledseg.classes import LabelClass
from tiledseg.classify.connected import ChunkSample, at_seams, join_strokes, stroke_names
from tiledseg.classify.terms import LEARNERS
from tiledseg.classify.view import ChunkView
from tiledseg.drawn.raster import ChunkStrokes
from tiledseg.drawn.strokes import Strokes, beyond_region, on_chunks, raster_of, with_chunks
from tiledseg.errors import InputError
from tiledseg.io.block import Block
from tiledseg.io.image import Image
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.indexing.ids import ComputedIds, IdSource
from tiledseg.progress import Note, Progress

_PER_CLASS = 600
_IN_ALL = 9000
_CHUNKS_PER_CLASS = 200
_CHUNKS_IN_ALL = 1024
_FEWEST_CHUNKS = 32
_ENOUGH_PIXELS = 2**21  # Of a class. Sampling more of a filled mask costs more than labelling.
_CELL = 32  # Each cell that a class touches counts the same, so an area cannot outweigh a line.

SampleCache = dict[tuple[int, str], ChunkSample | None]
"""Samples by chunk number and raster, so that a correction computes only what it changed."""


def sample_frame(
    source: IdSource, strokes: Strokes, executor: Executor, cache: SampleCache
) -> list[LabelledPixels]:
    """Sample all of a frame's strokes, also those beyond the part that has ids."""
    chunked = source.chunked
    near: dict[int, ChunkStrokes] = {}
    far: dict[int, ChunkStrokes] = {}
    for number, part in raster_of(strokes).chunks.items():
        needed = chunked.chunks.touching(chunked.window(chunked.chunks[number]))
        (near if all(map(source.is_indexed, needed)) else far)[number] = part
    computed = ComputedIds(
        chunked, source.pilot, source.representatives, "", token_folder=source.token_folder
    )
    samples = _sample_chunks(source, with_chunks(strokes, near), executor, cache)
    samples += _sample_chunks(computed, with_chunks(strokes, far), executor, {})
    if beyond := beyond_region(strokes):
        samples += _sample_beyond(source, beyond.image, beyond.strokes, executor)
    return join_strokes(samples)


def _sample_chunks(
    source: IdSource,
    strokes: Strokes,
    executor: Executor,
    cache: SampleCache,
    region: Box | None = None,
) -> list[ChunkSample]:
    """Return a sample for each of some chunks with strokes. `cache` is left holding just those.

    `region` is a part of the image whose strokes are sampled elsewhere.
    """
    parts = raster_of(strokes).chunks
    wanted = {(n, parts[n].content_hash): parts[n] for n in _choose_chunks(strokes)}
    for key in cache.keys() - wanted.keys():
        del cache[key]
    missing = [key for key in wanted if key not in cache]
    tasks = [(number, parts[number], region) for number, _ in missing]
    sampled = executor.map("Stroke features", sample_chunk, source, tasks)
    cache.update(zip(missing, sampled, strict=True))
    found = ((cache[key], part.keys - 1) for key, part in wanted.items())
    return [one.with_classes(keys) for one, keys in found if one]


def _sample_beyond(
    source: IdSource, whole: Image, strokes: Strokes, executor: Executor
) -> list[ChunkSample]:
    """Sample the strokes outside the region that an image was cut to."""
    chunks = Tiling(whole.grid.shape, source.chunked.chunks.cell)
    chunked = dataclasses.replace(source.chunked, image=whole, chunks=chunks)
    if whole.location is None:  # An array is not sent to a cluster for a few chunks.
        executor = Executor(executor.progress, locally=True)
    computed = ComputedIds(chunked, source.pilot, source.representatives, "")
    grid = source.chunked.image.grid
    region = Box.of_shape(grid.shape).shifted(grid.corner)
    return _sample_chunks(computed, on_chunks(strokes, chunks), executor, {}, region)


def balance(
    samples: Sequence[LabelledPixels],
    classes: Sequence[LabelClass],
    progress: Progress | None = None,
) -> LabelledPixels:
    """Take as many pixels from each class, and put them in an order that ignores the classes.

    A class without a pixel is an error, unless two others remain and `progress` can be told.
    """
    present = {number for sample in samples for number in np.unique(sample.classes).tolist()}
    for number, label in enumerate(classes):
        if number not in present:
            problem = f"the strokes of class {label.name} lie only where the image has no data"
            if progress is None or len(present) < 2:
                raise InputError(f"{problem}; move them, or try `nodata='none'`")
            text = f"No pixel will get the class {label.name}, because {problem}."
            progress(Note(text, is_warning=True))
    pixels = LabelledPixels.joined(samples)
    kept = np.flatnonzero(pixels.first_of_each_class(_PER_CLASS, _IN_ALL))
    return pixels.take(kept[np.argsort(pixels.hashes[kept], kind="stable")])


def _choose_chunks(strokes: Strokes) -> list[int]:
    """Keep a bounded number of chunks for each class, thin strokes before filled areas."""
    limit = min(_CHUNKS_PER_CLASS, _CHUNKS_IN_ALL // len(strokes.classes))
    ranked: list[list[tuple[float, int, int]]] = [[] for _ in strokes.classes]
    for number, part in raster_of(strokes).chunks.items():
        lot = (number + 1) * 0.6180339887498949 % 1  # Spreads evenly, and is the same in every run.
        for key, pixels in zip(part.keys.tolist(), part.pixels.tolist(), strict=True):
            ranked[key - 1].append(((lot + 0.1) * (1 + pixels / 4096), number, pixels))
    chosen: set[int] = set()
    for entries in ranked:
        first = sorted(entries)[:limit]
        totals = np.cumsum([pixels for *_, pixels in first])
        enough = max(int(np.searchsorted(totals, _ENOUGH_PIXELS)), _FEWEST_CHUNKS)
        chosen.update(number for _, number, _ in first[:enough])
    return sorted(chosen)


def sample_chunk(
    source: IdSource, task: tuple[int, ChunkStrokes, Box | None]
) -> ChunkSample | None:
    """Sample a chunk's strokes. The classes are positions in the chunk's own keys."""
    number, strokes, region = task
    chunked = source.chunked
    chunk = chunked.chunks[number]
    block = source.read(chunk)
    raster = strokes.unpack(chunk.shape)
    if (valid := block.valid_in(chunk)) is not None:
        raster = np.where(valid, raster, 0)
    drawn = np.flatnonzero(raster)
    if not len(drawn):
        return None
    classes = raster.ravel()[drawn].astype(np.intp) - 1
    points = np.transpose(np.unravel_index(drawn, chunk.shape))
    hashes = hash_of(np.ravel_multi_index((points + chunk.start).T, chunked.chunks.shape))
    cells = np.ravel_multi_index((points // (1, _CELL, _CELL)).T, chunk.shape) * 256 + classes
    _, cell_of, crowds = np.unique(cells, return_inverse=True, return_counts=True)
    priorities = uniform(hashes, 0) * np.maximum(crowds[cell_of], _CELL)
    stroke_hashes = stroke_names(points, classes, hashes)
    grid = chunked.image.grid
    in_whole = points + chunk.start + grid.corner
    seams = [chunk.shifted(grid.corner), *([region] if region else [])]
    is_end = at_seams(in_whole, seams, Box.of_shape(grid.whole_shape))
    rows = lowest(priorities, classes, _PER_CLASS)
    points = points[rows] + chunk.start
    hashes = hashes[rows]

    view = ChunkView(source, block, chunk, source.of_block(block, chunked.halo)(chunk))
    around = points[:, None, None] + scatter(hashes, chunked.scales.aspect)
    nearest = (view.ids.nearest_cells(axis, around[..., axis]) for axis in range(3))
    window = _window_around(points, block, source)
    pyramid = chunked.features.pyramid(window, source.pilot.mix)
    for_terms = {term.name: term.sample(view, window, points, hashes) for term in LEARNERS}
    pixels = LabelledPixels(
        classes=classes[rows],
        hashes=hashes,
        strokes=stroke_hashes[rows],
        priorities=priorities[rows],
        features=sample_features(pyramid, points - window.box.start),
        surroundings=view.ids.ids[*nearest],
        images=np.zeros(len(points), np.intp),
        for_terms={name: values for name, values in for_terms.items() if values is not None},
        sigmas=feature_sigmas(pyramid),
        roots=feature_roots(pyramid),
    )
    return ChunkSample(pixels, in_whole[is_end], classes[is_end], stroke_hashes[is_end])


def _window_around(points: np.ndarray, block: Block, source: IdSource) -> Block:
    """Return as little of a chunk's window as gives `points` the same features."""
    chunked = source.chunked
    if not chunked.features.is_local:
        return block
    cell = np.array(chunked.features.stride)
    start = points.min(axis=0) // cell * cell
    stop = (points.max(axis=0) // cell + 1) * cell
    return block.crop(chunked.window(Box(triple(start), triple(stop))) & block.box)
