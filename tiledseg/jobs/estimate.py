"""What a run will need, from its tiling and from timing a few chunks. Nothing is written."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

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
from tiledseg.json_types import Record
from tiledseg.options.groups import Options, SolverOptions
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


@dataclass(frozen=True)
class _Cost:
    """CPU time, and bytes in the index and in one raster of labels."""

    seconds: float = 0
    index_bytes: float = 0
    label_bytes: float = 0

    def __add__(self, other: "_Cost") -> "_Cost":
        return _Cost(
            self.seconds + other.seconds,
            self.index_bytes + other.index_bytes,
            self.label_bytes + other.label_bytes,
        )

    def __mul__(self, factor: float) -> "_Cost":
        return _Cost(self.seconds * factor, self.index_bytes * factor, self.label_bytes * factor)


def estimate_indexing(image: Image, options: Options, classes: int = 0) -> Record:
    """Do `estimate` for an image that is to be indexed, and with `classes` labelled."""
    chunked = ChunkedImage.of(image, options.features, options.stride)
    return estimate(chunked, options.tile, classes, options.mode)


def estimate(
    chunked: ChunkedImage, tile: int | None, classes: int = 0, mode: str = "classes"
) -> Record:
    """Return a first run's tiles, tasks, memory, disk and time. No `classes` means indexing."""
    chunks = chunked.chunks
    tiles = choose_tiles(chunked, tile)
    passes = 2 if classes else 1  # To index, and to label.
    if mode == "objects":
        passes += 1

    rng = np.random.default_rng(0)
    sampled = rng.choice(len(chunks), min(len(chunks), _READ_CHUNKS), replace=False).tolist()
    read_seconds, busy = _time_reading(chunked, sampled)
    per_chunk = _Cost(
        seconds=passes * read_seconds + _RECORD_SECONDS,
        index_bytes=_RECORD_BYTES,
        label_bytes=_DISK_BLOCK if classes else 0,
    )
    network = _Cost()
    if busy:
        tried = busy[:_WORKED_CHUNKS]
        picks = [SampledChunk(chunked, number, weight=1) for number in tried]
        pilot = fit_to_chunks(picks, None, Executor(locally=True))
        source = ComputedIds(chunked, pilot, pilot.set.points, content_hash="")
        network = _network_cost(source, chunks[tried[0]])
        per_chunk += _busy_chunk_cost(source, tried, classes, mode) * (len(busy) / len(sampled))
    frames = len(chunked.image.times) if chunked.image.times else 1
    total = (per_chunk * len(chunks) + network) * frames + _Cost(index_bytes=_PILOT_BYTES)

    threads = thread_count()
    speedup = 1 + _FURTHER_THREAD * (min(threads, len(tiles)) - 1)
    task_bytes = task_memory(chunked, tiles.cell)
    if chunked.features.network:
        task_bytes += _NETWORK_BYTES
    facts = {
        "warning": _memory_warning(task_bytes, threads),
        "shape": chunked.image.grid.spatial_shape,
        "chunks": len(chunks),
        "tile_shape": tiles.cell[-chunked.image.grid.ndim :],
        "tiles": len(tiles),
        "tasks": passes * len(tiles),
        "workers": threads,
        "memory_per_worker_mb": (task_bytes + _PROCESS_BYTES) // 10**6,
        "index_mb": float(total.index_bytes / 1e6),
        "labels_mb": float(total.label_bytes * _LABEL_COPIES / 1e6),
        "sampled_chunks": len(sampled),
        "of_which_with_content": len(busy),
    }
    if network.seconds:
        facts["network_cpu_seconds"] = float(network.seconds * frames)
    facts["cpu_seconds"] = float(SERIAL_SECONDS + total.seconds)
    facts["seconds"] = float(SERIAL_SECONDS + total.seconds / speedup)
    return facts


def _memory_warning(task_bytes: int, threads: int) -> str | None:
    # Threads share one process, but each worker of a cluster has its own.
    needed = task_bytes + _PROCESS_BYTES // (1 if current_client() else threads)
    limit = memory_per_thread()
    if needed <= limit:
        return None
    return (
        f"each of the {threads} workers needs about {needed / 1e9:.1f} GB, and has "
        f"{limit / 1e9:.1f} GB; ask for more memory, or use fewer workers or a smaller tile"
    )


def _time_reading(chunked: ChunkedImage, numbers: list[int]) -> tuple[float, list[int]]:
    """Return the usual seconds to read a chunk without its halo, and the chunks with content."""
    times = []
    busy = []
    for number in numbers:
        chunk = chunked.chunks[number]
        block, seconds = _timed(chunked.read, chunk)
        times.append(seconds * chunk.size / block.box.size)
        if not block.is_uniform:
            busy.append(number)
    return float(np.median(times)), busy


def _network_cost(source: ComputedIds, chunk: Box) -> _Cost:
    """Return what a network costs for a whole frame, from its window at one chunk."""
    if source.tokens is None:
        return _Cost()
    (window_bytes, windows), seconds = _timed(source.tokens.trial, chunk)
    return _Cost(seconds, window_bytes) * (windows * source.tokens.share_to_run())


def _busy_chunk_cost(source: ComputedIds, numbers: list[int], classes: int, mode: str) -> _Cost:
    """Return the mean cost of some chunks with content, besides reading them."""
    predictor = _stand_in(source, numbers[0], classes) if classes else None
    chunks = [source.chunked.chunks[number] for number in numbers]
    _trial(source, predictor, chunks[0], mode)  # The first call loads the kernels.
    costs = [_trial(source, predictor, chunk, mode) for chunk in chunks]
    return sum(costs, _Cost()) * (1 / len(costs))


def _stand_in(source: ComputedIds, number: int, classes: int) -> ClassPredictor | None:
    """Solve for made-up strokes, in which the classes are bands of local brightness."""
    chunk = source.chunked.chunks[number]
    ids = source.of_block(source.read(chunk), (0, 0, 0))(chunk).at_pixels(chunk)
    drawn = np.random.default_rng(0).permutation(np.flatnonzero(ids))[: 100 * classes]
    if len(drawn) < classes:
        return None
    brightness = source.representatives[ids.ravel()[drawn] - 1, 0]
    bands = 1 + np.arange(len(drawn)) * classes // len(drawn)
    raster = np.zeros(chunk.shape, np.uint8)
    raster.ravel()[drawn[np.argsort(brightness)]] = bands
    keys = 1 + np.arange(classes)
    sample = sample_chunk(source, (number, ChunkStrokes.of(raster, keys, keys), None))
    assert sample is not None
    labelled = balance([sample.pixels], [LabelClass("", key, ()) for key in range(classes)])
    graph = NeighbourGraph.of(source.representatives)
    solution = solve(graph, source, labelled, SolverOptions(), classes)
    return solution.on(source)


def _trial(source: ComputedIds, predictor: ClassPredictor | None, chunk: Box, mode: str) -> _Cost:
    """Index one chunk, and with a predictor label it."""
    chunked = source.chunked
    window = source.read(chunk)
    (record, local_ids), seconds = _timed(source.selection, window, chunk)
    if local_ids is None:
        return _Cost(seconds)
    packed = IndexStore("").ids(chunked.chunks, chunked.stride).encode(local_ids)
    cost = _Cost(seconds, len(packed) * (1 + _OVERVIEW_SHARE) + len(str(record.to_record())))
    if predictor is None:
        return cost
    ids = source.of_block(window, chunked.halo)(chunk)
    prediction, seconds = _timed(predictor.of_block(window, chunk), chunk, lambda: ids)
    labels = Pyramid("", chunked.chunks, ndim=3, dtype="u1").array(0).encode(prediction.classes)
    cost += _Cost(seconds, label_bytes=len(labels))
    if mode == "objects":
        owners, seconds = _timed(_connect, predictor, window, chunk, ids)
        cost += _Cost(seconds, len(ChunkFiles("", chunked.chunks, "<u4").encode(owners)))
    return cost


def _connect(predictor: ClassPredictor, window: Block, chunk: Box, ids: ChunkIds) -> np.ndarray:
    """Contract a chunk as objects mode does, and return each pixel's node."""
    chunked = predictor.source.chunked
    aspect = chunked.scales.aspect
    near = chunk.grown([APPEARANCE_ROUNDS] * 3) & window.box
    colour = predictor.source.pilot.mix(chunked.picture(window.view(near)))
    by_pixel = np.ascontiguousarray(ids.at_pixels(near))
    weights = guided_weights(colour, by_pixel, predictor.scores, chunk.within(near), aspect)
    seeds = np.zeros(chunk.shape, np.uint8)
    seeds[..., 0] = 1
    whole = Box.of_shape(chunk.shape)
    offsets = forward_offsets(aspect)
    _, owners, _ = contract_chunk(weights, offsets, seeds, whole, chunk.shape, 1, per_class=False)
    return owners


def _timed(function: Callable[..., Outcome], *arguments: object) -> tuple[Outcome, float]:
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start
