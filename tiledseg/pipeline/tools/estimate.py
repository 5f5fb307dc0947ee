"""What a run will need, from its tiling and from timing a few chunks. Nothing is written."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from tiledseg.algorithms.connectivity import contract_chunk
from tiledseg.algorithms.labelling import WIDE_CHOICES, label_chunk
from tiledseg.algorithms.objects import APPEARANCE_ROUNDS, guided_weights
from tiledseg.algorithms.smoothing import forward_offsets
from tiledseg.box import Box
from tiledseg.io.block import Block
from tiledseg.io.chunk_files import ChunkFiles
from tiledseg.io.pyramid import Pyramid
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.execution.resources import thread_count
from tiledseg.pipeline.indexing.pilot import SampledChunk, fit_to_chunks
from tiledseg.pipeline.indexing.records import pack
from tiledseg.pipeline.indexing.select import Selection
from tiledseg.pipeline.indexing.store import IndexStore
from tiledseg.pipeline.source.chunked_image import ChunkedImage
from tiledseg.pipeline.source.tile_size import choose_tiles, task_memory

Outcome = TypeVar("Outcome")

SERIAL_SECONDS = 4
"""The part of a run's time that a command spends once: starting, the pilot and the solve."""

_READ_CHUNKS = 24
_WORKED_CHUNKS = 4
_PROCESS_BYTES = 300_000_000  # The interpreter, the libraries and the compiled kernels.
_DISK_BLOCK = 4096
_RECORD_SECONDS = 0.002
_FURTHER_THREAD = 0.8  # What each adds to the first, with which it shares caches and memory.
_OVERVIEW_SHARE = 0.15  # Of I_x.
_LABEL_COPIES = 2 * 4 / 3  # An OME-Zarr holds its pyramid as an image, and again as labels.


def estimate(
    chunked: ChunkedImage, tile: int | None, classes: int = 0, mode: str = "classes"
) -> dict[str, Any]:
    """Return a first run's tiles, tasks, memory, disk and time. No `classes` means indexing."""
    tiles, chunks, threads = choose_tiles(chunked, tile), chunked.chunks, thread_count()
    passes = 1 + bool(classes) + (mode == "objects")
    numbers = np.random.default_rng(0).choice(len(chunks), min(len(chunks), _READ_CHUNKS), False)
    reading, busy = [], []
    for number in numbers.tolist():
        block, seconds = _timed(chunked.read, chunks[number])
        reading.append(seconds * chunks[number].size / block.box.size)
        busy += [] if block.is_uniform else [number]
    costs = np.array(
        [passes * np.median(reading) + _RECORD_SECONDS, _DISK_BLOCK, _DISK_BLOCK * bool(classes)]
    )
    if worked := busy[:_WORKED_CHUNKS]:
        pilot = fit_to_chunks(
            [SampledChunk(chunked, n, 1) for n in worked], None, Executor(locally=True)
        )
        selection = Selection(chunked, pilot)
        # The first call loads the kernels, so that chunk is done twice.
        trials = [_trial(selection, chunks[n], classes, mode) for n in [worked[0], *worked]]
        costs += np.mean(trials[1:], axis=0) * len(busy) / len(numbers)
    seconds, index_bytes, label_bytes = costs * len(chunks)
    speedup = 1 + _FURTHER_THREAD * (min(threads, len(tiles)) - 1)
    return {
        "shape": chunked.image.grid.spatial_shape,
        "chunks": len(chunks),
        "tile_shape": tiles.cell[-chunked.image.grid.ndim :],
        "tiles": len(tiles),
        "tasks": passes * len(tiles),
        "workers": threads,
        "memory_per_worker_mb": (task_memory(chunked, tiles.cell) + _PROCESS_BYTES) // 10**6,
        "index_mb": float(index_bytes / 1e6),
        "labels_mb": float(label_bytes * _LABEL_COPIES / 1e6),
        "sampled_chunks": len(numbers),
        "of_which_with_content": len(busy),
        "cpu_seconds": float(SERIAL_SECONDS + seconds),
        "seconds": float(SERIAL_SECONDS + seconds / speedup),
    }


def _trial(selection: Selection, chunk: Box, classes: int, mode: str) -> np.ndarray:
    """Return a chunk's seconds, and its bytes in the index and in one raster of labels."""
    chunked, pilot = selection.chunked, selection.pilot
    window = chunked.read(chunk)
    (record, ids), seconds = _timed(selection, window, chunk)
    if ids is None:
        return np.array([seconds, 0, 0])
    as_ids, as_labels = IndexStore("").ids(chunked.chunks), Pyramid("", chunked.chunks, 3, "u1")
    packed, packing = _timed(as_ids.encode, ids)
    stored = len(packed) * (1 + _OVERVIEW_SHARE) + len(pack(record.novel)["base64"])
    if not classes:
        return np.array([seconds + packing, stored, 0])
    # In place of strokes, a few representatives each attract a class.
    points = np.r_[pilot.set.points[:2], pilot.set.points, record.novel]
    gaps = np.square(points - np.resize(points[2:], (classes, 1, points.shape[1]))).sum(axis=2)
    scores = (1 / (1 + gaps)).astype(np.float32)
    core, aspect = chunk.within(window.box), chunked.scales.aspect
    margins = zip(core.start, np.subtract(window.box.shape, core.stop), strict=True)
    ids = np.pad(ids, list(margins), "symmetric")
    given = ids, chunked.picture(window), core, scores, pilot.mix, aspect
    # The widest smoothing takes the most time, and the narrowest leaves the most to store.
    _, spent = _timed(label_chunk, *given, WIDE_CHOICES[-1])
    labels, _ = label_chunk(*given, WIDE_CHOICES[0])
    if mode == "objects":
        owners, connecting = _timed(_connect, selection, window, core, ids, scores)
        spent += connecting
        stored += len(ChunkFiles("", chunked.chunks, "<u4").encode(owners))
    return np.array([seconds + packing + spent, stored, len(as_labels.array(0).encode(labels))])


def _connect(
    selection: Selection, window: Block, core: Box, ids: np.ndarray, scores: np.ndarray
) -> np.ndarray:
    aspect = selection.chunked.scales.aspect
    near = core.grown([APPEARANCE_ROUNDS] * 3) & Box.of_shape(ids.shape)
    colour = selection.pilot.mix(selection.chunked.picture(window)[:, *near.slices])
    weights = guided_weights(colour, ids[near.slices], scores, core.within(near), aspect)
    seeds = np.zeros(core.shape, np.uint8)
    seeds[..., 0] = 1
    whole = Box.of_shape(core.shape)
    return contract_chunk(weights, forward_offsets(aspect), seeds, whole, core.shape, 1, False)[1]


def _timed(function: Callable[..., Outcome], *arguments: Any) -> tuple[Outcome, float]:
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start
