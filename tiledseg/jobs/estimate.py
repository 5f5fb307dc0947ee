"""What a run will need, from its tiling and from timing a few chunks. Nothing is written."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from tiledseg.algorithms.labelling.smoothing import forward_offsets
from tiledseg.algorithms.objects.appearance import APPEARANCE_ROUNDS, guided_weights
from tiledseg.algorithms.objects.connectivity import contract_chunk
from tiledseg.algorithms.propagation.graph import NeighbourGraph
from tiledseg.box import Box
from tiledseg.classes import LabelClass
from tiledseg.classify.fit import solve
from tiledseg.classify.samples import balance, sample_chunk
from tiledseg.classify.solution import ClassPredictor
from tiledseg.drawn.raster import ChunkStrokes
from tiledseg.io.block import Block
from tiledseg.io.chunk_files import ChunkFiles
from tiledseg.io.image import Image
from tiledseg.io.pyramid import Pyramid
from tiledseg.options.groups import Options
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.execution.resources import current_client, memory_per_thread, thread_count
from tiledseg.pipeline.indexing.ids import ChunkIds, ComputedIds
from tiledseg.pipeline.indexing.pilot import SampledChunk, fit_to_chunks
from tiledseg.pipeline.indexing.store import IndexStore
from tiledseg.pipeline.source.chunked_image import ChunkedImage
from tiledseg.pipeline.source.tile_size import choose_tiles, task_memory

Outcome = TypeVar("Outcome")

SERIAL_SECONDS = 3
"""The part of a run's time that a command spends once: starting, the pilot and the solve."""

_READ_CHUNKS = 24
_WORKED_CHUNKS = 4
_PROCESS_BYTES = 300_000_000  # The interpreter, the libraries and the compiled kernels.
_NETWORK_BYTES = 600_000_000  # Torch, and a network of the size of the default one.
_DISK_BLOCK = 4096
_PILOT_BYTES = 800_000  # With the merged set.
_RECORD_SECONDS = 0.0005
_RECORD_BYTES = 400
_FURTHER_THREAD = 0.8  # What each adds to the first, with which it shares caches and memory.
_OVERVIEW_SHARE = 0.1  # Of I_x.
_LABEL_COPIES = 2 * 4 / 3  # An OME-Zarr holds its pyramid as an image, and again as labels.


def estimate_indexing(image: Image, options: Options, classes: int = 0) -> dict[str, Any]:
    """Do `estimate` for an image that is to be indexed, and with `classes` labelled."""
    chunked = ChunkedImage.of(image, options.features, options.stride)
    return estimate(chunked, options.tile, classes, options.mode)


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
        [passes * np.median(reading) + _RECORD_SECONDS, _RECORD_BYTES, _DISK_BLOCK * bool(classes)]
    )
    network = np.zeros(3)
    if worked := busy[:_WORKED_CHUNKS]:
        pilot = fit_to_chunks(
            [SampledChunk(chunked, n, 1) for n in worked], None, Executor(locally=True)
        )
        source = ComputedIds(chunked, pilot, pilot.set.points, "")
        if tokens := source.tokens:
            (size, count), spent = _timed(tokens.trial, chunks[worked[0]])
            network = np.array([spent, size, 0]) * count / len(chunks) * tokens.share_to_run()
        predictor = _stand_in(source, worked[0], classes) if classes else None
        # The first call loads the kernels, so that chunk is done twice.
        trials = [_trial(source, predictor, chunks[n], mode) for n in [worked[0], *worked]]
        costs += np.mean(trials[1:], axis=0) * len(busy) / len(numbers)
    seconds, index_bytes, label_bytes = (costs + network) * len(chunks) * len(
        chunked.image.times or [0]
    ) + (
        0,
        _PILOT_BYTES,
        0,
    )
    speedup = 1 + _FURTHER_THREAD * (min(threads, len(tiles)) - 1)
    task = task_memory(chunked, tiles.cell) + _NETWORK_BYTES * bool(chunked.features.network)
    # Threads share one process, but each worker of a cluster has its own.
    needed = task + _PROCESS_BYTES // (1 if current_client() else threads)
    warning = needed > (limit := memory_per_thread()) and (
        f"each of the {threads} workers needs about {needed / 1e9:.1f} GB, and has "
        f"{limit / 1e9:.1f} GB; ask for more memory, or use fewer workers or a smaller tile"
    )
    return {
        "warning": warning or None,
        "shape": chunked.image.grid.spatial_shape,
        "chunks": len(chunks),
        "tile_shape": tiles.cell[-chunked.image.grid.ndim :],
        "tiles": len(tiles),
        "tasks": passes * len(tiles),
        "workers": threads,
        "memory_per_worker_mb": (task + _PROCESS_BYTES) // 10**6,
        "index_mb": float(index_bytes / 1e6),
        "labels_mb": float(label_bytes * _LABEL_COPIES / 1e6),
        "sampled_chunks": len(numbers),
        "of_which_with_content": len(busy),
        **(
            {"network_cpu_seconds": float(seconds * network[0] / (costs + network)[0])}
            if network[0]
            else {}
        ),
        "cpu_seconds": float(SERIAL_SECONDS + seconds),
        "seconds": float(SERIAL_SECONDS + seconds / speedup),
    }


def _stand_in(source: ComputedIds, number: int, classes: int) -> ClassPredictor | None:
    """Solve for made-up strokes, in which the classes are bands of local brightness."""
    chunk = source.chunked.chunks[number]
    found = source.of_block(source.read(chunk), (0, 0, 0))(chunk)
    ids, raster = found.at_pixels(chunk), np.zeros(chunk.shape, np.uint8)
    drawn = np.random.default_rng(0).permutation(np.flatnonzero(ids))[: 100 * classes]
    if len(drawn) < classes:
        return None
    brightness = source.representatives[ids.ravel()[drawn] - 1, 0]
    raster.ravel()[drawn[np.argsort(brightness)]] = 1 + np.arange(len(drawn)) * classes // len(
        drawn
    )
    keys = 1 + np.arange(classes)
    sample = sample_chunk(source, (number, ChunkStrokes.of(raster, keys, keys), None))
    assert sample is not None
    labelled = balance([sample.pixels], [LabelClass("", key, ()) for key in range(classes)])
    graph = NeighbourGraph.of(source.representatives)
    return ClassPredictor(
        source, solve(graph, source.pilot.set, labelled, source.chunked.scales, "guided", classes)
    )


def _trial(
    source: ComputedIds, predictor: ClassPredictor | None, chunk: Box, mode: str
) -> np.ndarray:
    """Return a chunk's seconds, and its bytes in the index and in one raster of labels."""
    chunked, window = source.chunked, source.read(chunk)
    (record, ids), seconds = _timed(source.selection, window, chunk)
    if ids is None:
        return np.array([seconds, 0, 0])
    packed = IndexStore("").ids(chunked.chunks, chunked.stride).encode(ids)
    stored = len(packed) * (1 + _OVERVIEW_SHARE) + len(str(record.to_record()))
    if predictor is None:
        return np.array([seconds, stored, 0])
    found = source.of_block(window, chunked.halo)(chunk)
    prediction, spent = _timed(predictor.of_block(window, chunk), chunk, lambda: found)
    if mode == "objects":
        owners, connecting = _timed(_connect, predictor, window, chunk, found)
        spent += connecting
        stored += len(ChunkFiles("", chunked.chunks, "<u4").encode(owners))
    labels = Pyramid("", chunked.chunks, 3, "u1").array(0).encode(prediction.classes)
    return np.array([seconds + spent, stored, len(labels)])


def _connect(predictor: ClassPredictor, window: Block, chunk: Box, found: ChunkIds) -> np.ndarray:
    chunked, near = predictor.source.chunked, chunk.grown([APPEARANCE_ROUNDS] * 3) & window.box
    colour, aspect = (
        predictor.source.pilot.mix(chunked.picture(window.view(near))),
        chunked.scales.aspect,
    )
    ids = np.ascontiguousarray(found.at_pixels(near))
    weights = guided_weights(colour, ids, predictor.solution.scores, chunk.within(near), aspect)
    seeds, whole = np.zeros(chunk.shape, np.uint8), Box.of_shape(chunk.shape)
    seeds[..., 0] = 1
    return contract_chunk(weights, forward_offsets(aspect), seeds, whole, chunk.shape, 1, False)[1]


def _timed(function: Callable[..., Outcome], *arguments: Any) -> tuple[Outcome, float]:
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start
