"""The select stage: novelty selection in each chunk, starting from the pilot set."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np

from tiledseg.algorithms.features import FeaturePyramid
from tiledseg.algorithms.novelty import DIMENSIONS
from tiledseg.algorithms.pixel_search import ChunkSelector
from tiledseg.box import Box, Tiling
from tiledseg.io.block import Block
from tiledseg.io.hashing import checksum
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.indexing.records import FIRST_ID, NO_DATA, ChunkRecord, Pilot
from tiledseg.pipeline.indexing.store import IndexStore
from tiledseg.pipeline.source.chunked_image import ChunkedImage

CHUNK_BUDGET = 2048
"""Most new representatives in one chunk."""

Features = Callable[[], tuple[Box, FeaturePyramid]]


@dataclass(frozen=True)
class Selection:
    """Indexes single chunks."""

    chunked: ChunkedImage
    pilot: Pilot
    _uniform: dict[str, ChunkRecord] = field(default_factory=dict)

    @cached_property
    def _selector(self) -> ChunkSelector:
        return ChunkSelector(self.pilot.set.points, self.pilot.set.tree)

    def __call__(
        self, window: Block, chunk: Box, features: Features | None = None
    ) -> tuple[ChunkRecord, np.ndarray | None]:
        """Return a chunk's record, and its I_x unless one id covers it.

        `features` may give those of a larger window, which neighbouring chunks share.
        """
        extractor, core = self.chunked.features, chunk.within(window.box)
        pixels = extractor.checksum(window)
        valid = None if window.valid is None else window.valid[core.slices]
        if valid is not None and not valid.any():
            nothing = np.empty((0, DIMENSIONS), np.float32)
            return ChunkRecord(pixels, NO_DATA, self.pilot.set.delta, nothing), None
        if window.is_uniform and extractor.is_local:
            if pixels not in self._uniform:  # One pixel stands for all windows of its colour.
                first = Box.of_shape((1, 1, 1))
                _, pyramid = self.features_of(Block(first, window.pixels[:, *first.slices]))
                self._uniform[pixels], _ = self._select(pyramid, first, None, pixels)
            return self._uniform[pixels], None
        box, pyramid = features() if features and extractor.is_local else self.features_of(window)
        return self._select(pyramid, chunk.within(box), valid, pixels)

    def features_of(self, window: Block) -> tuple[Box, FeaturePyramid]:
        """Return a window's box and features."""
        return window.box, self.chunked.features.pyramid(window, self.pilot.mix)

    def _select(
        self, pyramid: FeaturePyramid, core: Box, valid: np.ndarray | None, pixels: str
    ) -> tuple[ChunkRecord, np.ndarray | None]:
        points = self.pilot.set.embedding.of_window(pyramid, core)
        nearest, novel, delta = self._selector(points, valid, self.pilot.set.delta, CHUNK_BUDGET)
        ids = nearest.astype(np.uint16) + np.uint16(FIRST_ID)  # NOWHERE wraps round to NO_DATA.
        if ids.min() == ids.max():
            return ChunkRecord(pixels, int(ids.flat[0]), delta, novel), None
        return ChunkRecord(pixels, checksum(ids), delta, novel), ids


def select_chunks(
    store: IndexStore, chunked: ChunkedImage, pilot: Pilot, tiles: Tiling, executor: Executor
) -> int:
    """Index every chunk that has no sound record, and check the pixels of those that have.

    Returns the number of tiles that needed indexing.
    """
    store.ids(chunked.chunks).create()
    job = _Job(store, Selection(chunked, pilot), store.read_merged() is not None)
    stamp = chunked.stamp()  # Taken first, so that a write during the pass is noticed later.
    indexed = sum(executor.map("Indexing", _Job.index_tile, job, tiles))
    store.mark_verified(stamp, pilot.content_hash)
    return indexed


@dataclass(frozen=True)
class _Job:
    store: IndexStore
    selection: Selection
    was_finished: bool

    def index_tile(self, tile: Box) -> bool:
        self.store.require_visible()
        block, groups = self.selection.chunked.read(tile), self.selection.chunked.groups
        return sum(self._index_group(block, groups[n] & tile) for n in groups.touching(tile)) > 0

    def _index_group(self, block: Block, group: Box) -> int:
        store, chunked, pilot = self.store, self.selection.chunked, self.selection.pilot
        features = cache(lambda: self.selection.features_of(block.crop(chunked.window(group))))
        stored, indexed = store.ids(chunked.chunks), 0
        for number in chunked.chunks.touching(group):
            chunk, record = chunked.chunks[number], store.read_chunk(number, pilot.content_hash)
            window = block.crop(chunked.window(chunk))
            expected = record.pixels if record else pilot.checksums.get(number)
            if expected is not None:
                store.require_same(chunked.features.checksum(window), expected, chunk)
            if record and (
                isinstance(record.ids, int) or record.ids == checksum(stored.read_chunk(number))
            ):
                continue
            if self.was_finished:  # Another release or CPU may give the chunk other ids.
                store.mark_unfinished()
            record, ids = self.selection(window, chunk, features)
            if ids is not None:
                stored.write_chunk(number, ids)
            store.write_chunk(number, pilot.content_hash, record)
            indexed += 1
        return indexed
