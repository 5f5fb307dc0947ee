"""Objects mode: a class spreads only to what is connected to its strokes."""

import collections
import contextlib
import functools
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from tiledseg.algorithms.labelling.published import look_up, strongest
from tiledseg.algorithms.labelling.smoothing import forward_offsets
from tiledseg.algorithms.objects import appearance as objects
from tiledseg.box import Box, Triple
from tiledseg.classify.classifier import Classifier
from tiledseg.classify.fit import Memory, nodes_among
from tiledseg.classify.prediction import ChunkPredictor, Prediction
from tiledseg.classify.samples import balance, sample_frame
from tiledseg.classify.solution import Solution
from tiledseg.drawn.strokes import Strokes, raster_of, strokes_hash
from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.block import Block
from tiledseg.io.hashing import checksum, digest
from tiledseg.label.spanning_tree import ChunkTree, SpanningTrees, join_levels, require_join_fits
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.execution.resources import memory_per_thread
from tiledseg.pipeline.execution.shared_storage import require_shared
from tiledseg.pipeline.indexing.ids import ChunkIds, StoredIds
from tiledseg.pipeline.indexing.store import IndexStore
from tiledseg.pipeline.source.chunked_image import ChunkedImage
from tiledseg.pipeline.source.tile_size import VIEW_PIXELS, choose_tiles

_KEPT_STROKE_SETS = 2  # Another process may be using the one before ours.
_in_use: weakref.WeakValueDictionary[int, SpanningTrees] = weakref.WeakValueDictionary()
"""The trees that this process's results still read, which are never discarded."""


def require_objects_fit(chunked: ChunkedImage, strokes: Strokes, solver: str) -> int:
    """Return the bytes that the largest join needs, or refuse if a worker has fewer."""
    with_strokes = raster_of(strokes).chunks
    drawn = {key for in_chunk in with_strokes.values() for key in in_chunk.keys.tolist()}
    if len(drawn) < 2:
        raise InputError("objects mode needs strokes of at least two classes inside `region=`")
    groups = join_levels(chunked.chunks)[1]
    seeds = collections.Counter[int]()
    for number, in_chunk in with_strokes.items():
        seeds[groups.number(chunked.chunks[number].start)] += int(in_chunk.pixels.sum())
    columns = len(strokes.classes) if solver == "published" else 0
    return require_join_fits(chunked.chunks, columns, max(seeds.values()), memory_per_thread())


@dataclass(frozen=True)
class StrokedGraph:
    """The `PixelGraph` of an indexed image. `appearance` is None for the published solver."""

    source: StoredIds
    strokes: Strokes
    appearance: np.ndarray | None

    @property
    def offsets(self) -> list[Triple]:
        """The steps from a pixel to half of its 8 or 26 neighbours."""
        return forward_offsets(self.source.chunked.scales.aspect)

    def check(self, tile: Box) -> None:
        """Raise if the tile's pixels have changed."""
        self.source.read(tile)

    def cells(self, tile: Box, boxes: list[Box]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each box's weights and seeds."""
        chunked = self.source.chunked
        aspect = chunked.scales.aspect
        block = self.source.read(tile)
        ids_of = self.source.of_block(block, (0, 0, 0))
        for box in boxes:
            window = box.grown([objects.APPEARANCE_ROUNDS] * 3) & block.box
            inner = box.within(window)
            colour = self.source.pilot.mix(chunked.picture(block)[window.within(block.box).index])
            chunk = chunked.chunks[chunked.chunks.number(box.start)]
            ids = np.ascontiguousarray(ids_of(chunk).at_pixels(window))
            if self.appearance is None:
                weights = objects.published_weights(colour, ids, inner, aspect)
            else:
                weights = objects.guided_weights(colour, ids, self.appearance, inner, aspect)
            seeds = self.strokes.read(box)
            if seeds is None:
                seeds = np.zeros(box.shape, np.uint8)
            seeds[ids[inner.slices] == 0] = 0  # A stroke on no data is no seed.
            yield weights, seeds


@dataclass(frozen=True)
class ObjectPredictor:
    """The `Predictor` of objects mode."""

    source: StoredIds
    trees: SpanningTrees
    content_hash: str
    margin: Triple = (0, 0, 0)
    scores: None = None  # Pixels that look alike may be different objects.

    def of_block(self, block: Block, tile: Box) -> ChunkPredictor:
        """Give each pixel the label of the tree node that it joined, and smooth."""
        rounds = objects.ROUNDS["published" if self.trees.per_class else "guided"]
        reach = tile.grown([rounds] * 3) & block.box
        trees = functools.cache(lambda: list(self.trees.read(reach)))

        def predict(chunk: Box, ids: Callable[[], ChunkIds]) -> Prediction:
            window = block.crop(chunk.grown([rounds] * 3) & block.box)
            inner = chunk.within(window.box).slices
            has_data = True if window.valid is None else window.valid[inner]

            def probabilities() -> np.ndarray:
                shares = np.zeros((self.trees.classes, *chunk.shape), np.float32)
                for row, plane in self._smoothed(trees(), window, rounds):
                    shares[row] = plane[inner]
                shares /= np.maximum(shares.sum(axis=0), np.float32(1e-20))
                return np.where(has_data, shares, 0)

            classes, _ = strongest(self._smoothed(trees(), window, rounds), window.box.shape)
            return Prediction(np.where(has_data, classes[inner], 0), probabilities)

        return predict

    def _smoothed(
        self, trees: list[ChunkTree], window: Block, rounds: int
    ) -> Iterable[tuple[int, np.ndarray]]:
        """Return a score plane for each class that is near, with the class's row."""
        if self.trees.per_class:
            planes = (
                (row, objects.similarity(_pixel_labels(trees, window.box, row)))
                for row in range(self.trees.classes)
            )
        else:
            chosen = _pixel_labels(trees, window.box)
            low, high = int(chosen.min()), int(chosen.max())
            if low == high:  # One class alone needs no smoothing.
                return [(low - 1, np.ones(chosen.shape, np.float32))]
            masks = ((value - 1, chosen == value) for value in range(low, high + 1))
            planes = ((row, mask.astype(np.float32)) for row, mask in masks if mask.any())
        chunked = self.source.chunked
        colour = self.source.pilot.mix(chunked.picture(window))
        return objects.smooth_labels(planes, colour, window.valid, chunked.scales.aspect, rounds)


def _pixel_labels(trees: list[ChunkTree], box: Box, column: int | None = None) -> np.ndarray:
    """Return each pixel's class or, with `column`, its distance to that class."""
    labels = np.empty(box.shape, np.uint8 if column is None else np.uint16)
    for tree in trees:
        shared = tree.box & box
        if not shared.size:
            continue
        inside = shared.within(tree.box).slices
        by_node = tree.node_labels if column is None else tree.node_labels[:, column].copy()
        values = look_up(by_node, tree.owners[inside])
        if tree.heights is not None:
            values = np.maximum(values, tree.heights[inside])
        labels[shared.within(box).slices] = values
    return labels


def connect(
    source: StoredIds,
    strokes: Strokes,
    solution: Solution,
    memory: Memory,
    tile: int | None,
    executor: Executor,
) -> ObjectPredictor:
    """Run the full pass for one set of strokes, resuming if it was begun before."""
    # Here every class needs a pixel to spread from.
    labelled = balance(sample_frame(source, strokes, executor, memory.samples[0]), strokes.classes)
    appearance = None
    if isinstance(solution, Classifier) and solution.mild_scores is not None:
        embedding = source.pilot.set.embedding
        nodes = labelled.take(nodes_among(labelled))
        appearance = objects.appearance_table(
            solution.mild_scores, source.representatives, embedding, nodes
        )
    graph = StrokedGraph(source, strokes, appearance)
    tiles = choose_tiles(source.chunked, tile, 4 * VIEW_PIXELS)
    appearance_hash = None if appearance is None else checksum(appearance)
    name = digest(source.content_hash, strokes_hash(strokes), appearance_hash)
    store = IndexStore.temporary() if source.store.is_read_only else source.store
    require_shared(store.location, source.chunked.locations)
    trees = SpanningTrees(
        store.path(f"forests/{name}"),
        source.chunked.chunks,
        classes=len(strokes.classes),
        per_class=appearance is None,
        owner=store.owner,
    )
    _in_use[id(trees)] = trees
    storage.write_record(f"{trees.location}/used.json", time.time())
    _discard_old_trees(store.path("forests"))
    trees.build(graph, tiles, executor)
    return ObjectPredictor(source, trees, name)


def _discard_old_trees(folder: str) -> None:
    """Remove the trees of all but the latest sets of strokes, and of those that are in use."""
    locations = [f"{folder}/{name}" for name in storage.names_in(folder)]
    locations.sort(key=lambda location: storage.read_record(f"{location}/used.json") or 0)
    in_use = {trees.location for trees in _in_use.values()}
    for location in set(locations[:-_KEPT_STROKE_SETS]) - in_use:
        with contextlib.suppress(OSError):  # Another run is discarding it too.
            storage.remove(location)
