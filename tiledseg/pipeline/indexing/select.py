"""The select stage: novelty selection in each chunk, starting from the pilot set."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property, partial

import numpy as np

from tiledseg.algorithms.selection.novelty import DIMENSIONS
from tiledseg.algorithms.selection.pixel_search import ChunkSelector
from tiledseg.box import Box, Tiling
from tiledseg.io.block import Block
from tiledseg.io.hashing import checksum
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.indexing.records import FIRST_ID, NO_DATA, ChunkRecord, Pilot
from tiledseg.pipeline.indexing.store import IndexStore
from tiledseg.pipeline.source.chunked_image import ChunkedImage
from tiledseg.pipeline.source.tile_size import in_whole_shards

CHUNK_BUDGET = 2048
"""Most new representatives in one chunk."""

Embedded = Callable[[], tuple[Box, np.ndarray]]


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
        self, window: Block, box: Box, embedded: Embedded | None = None
    ) -> tuple[ChunkRecord, np.ndarray | None]:
        """Return the record of a chunk, or of any `box` in `window`, and its I_x unless uniform.

        `embedded` may give `embed` of a larger box, which neighbouring chunks share.
        """
        extractor = self.chunked.features
        stride = self.chunked.stride
        pixels = extractor.checksum(window)
        valid = window.valid_in(box)
        if valid is not None:
            valid = valid[box.every(stride)]
        if valid is not None and not valid.any():
            nothing = np.empty((0, DIMENSIONS), np.float32)
            return ChunkRecord(pixels, NO_DATA, self.pilot.set.delta, nothing), None
        if window.is_uniform and extractor.is_local:
            if pixels not in self._uniform:  # One pixel stands for all windows of its colour.
                first = Box.of_shape((1, 1, 1))
                _, point = self.embed(Block(first, window.pixels[first.index]), first)
                self._uniform[pixels], _ = self._select(point, None, pixels)
            return self._uniform[pixels], None
        cells, points = embedded() if embedded and extractor.is_local else self.embed(window, box)
        z, y, x = box.coarsened(stride).within(cells).slices
        return self._select(np.ascontiguousarray(points[z, y, :, x]), valid, pixels)

    def embed(self, window: Block, box: Box) -> tuple[Box, np.ndarray]:
        """Return the cells of `box` on the grid of ids, and `Embedding.of_window` for them."""
        stride = self.chunked.stride
        step = self.chunked.step
        pyramid = self.chunked.features.pyramid(window, self.pilot.mix, step)
        points = self.pilot.set.embedding.of_window(pyramid, box.within(window.box).coarsened(step))
        z, y, x = box.coarsened(step).every(np.floor_divide(stride, step).tolist())
        return box.coarsened(stride), points[z, y, :, x]

    def _select(
        self, points: np.ndarray, valid: np.ndarray | None, pixels: str
    ) -> tuple[ChunkRecord, np.ndarray | None]:
        nearest, novel, delta = self._selector(points, valid, self.pilot.set.delta, CHUNK_BUDGET)
        # NOWHERE wraps round to NO_DATA.
        ids: np.ndarray = nearest.astype(np.uint16) + np.uint16(FIRST_ID)
        if ids.min() == ids.max():
            return ChunkRecord(pixels, int(ids.flat[0]), delta, novel), None
        return ChunkRecord(pixels, checksum(ids), delta, novel), ids


def select_chunks(
    store: IndexStore,
    selection: Selection,
    shards: Tiling,
    tiles: Tiling,
    wanted: frozenset[int] | None,
    executor: Executor,
) -> int:
    """Index the `wanted` chunks, or all, that have no sound record, and check the others' pixels.

    A task takes whole shards, and reads them one of `tiles` at a time. Returns the number of those
    tiles that needed indexing.
    """
    chunked = selection.chunked
    store.ids(shards, chunked.stride).create()
    was_finished = store.read_merged() is not None
    indexer = _ShardIndexer(store, selection, shards, tiles, wanted, was_finished)
    groups = in_whole_shards(tiles, shards)
    if wanted is None:
        boxes = list(groups)
    else:
        numbers = {groups.number(chunked.chunks[number].start) for number in wanted}
        boxes = [groups[number] for number in sorted(numbers)]
    stamp = chunked.stamp()  # Taken first, so that a write during the pass is noticed later.
    indexed = set().union(*executor.map("Indexing", _ShardIndexer.index_shards, indexer, boxes))
    store.mark_verified(stamp, selection.pilot.content_hash)
    return len(indexed)


@dataclass(frozen=True)
class _ShardIndexer:
    store: IndexStore
    selection: Selection
    shards: Tiling
    tiles: Tiling
    wanted: frozenset[int] | None
    was_finished: bool

    def index_shards(self, box: Box) -> set[int]:
        """Index the shards in `box`, and return the numbers of the tiles that needed it."""
        store = self.store
        chunked = self.selection.chunked
        pilot_hash = self.selection.pilot.content_hash
        store.require_visible()
        stored = store.ids(self.shards, chunked.stride)
        old: dict[int, ChunkRecord] = {}
        for shard in self.shards.touching(box):
            old |= store.read_shard(shard, pilot_hash)
        cells = box.coarsened(chunked.stride)
        ids = stored.read(cells) if old else np.zeros(cells.shape, np.uint16)
        new = dict(self._index_chunks(box, old, ids))
        known = old | new
        for shard in sorted({self.shards.number(chunked.chunks[number].start) for number in new}):
            numbers = chunked.chunks.touching(self.shards[shard])
            records = {number: known[number] for number in numbers if number in known}
            if self.was_finished:  # Another release or CPU may give the chunks other ids.
                store.mark_unfinished()
            if not all(isinstance(record.ids, int) for record in records.values()):
                stored.write_chunk(shard, ids[stored.chunks[shard].within(cells).slices])
            store.write_shard(shard, pilot_hash, records)
        return {self.tiles.number(chunked.chunks[number].start) for number in new}

    def _wanted_in(self, box: Box) -> list[int]:
        numbers = self.selection.chunked.chunks.touching(box)
        return [number for number in numbers if self.wanted is None or number in self.wanted]

    def _index_chunks(
        self, box: Box, old: dict[int, ChunkRecord], ids: np.ndarray
    ) -> Iterator[tuple[int, ChunkRecord]]:
        """Yield a record for each chunk that lacks a sound one, and fill in its part of `ids`."""
        chunked = self.selection.chunked
        cells = box.coarsened(chunked.stride)
        for number, window, embedded in self._windows(box):
            chunk = chunked.chunks[number]
            record = old.get(number)
            expected = record.pixels if record else self.selection.pilot.checksums.get(number)
            if expected:
                self.store.require_same(chunked.features.checksum(window), expected, chunk)
            of_chunk = ids[chunk.coarsened(chunked.stride).within(cells).slices]
            if record and (isinstance(record.ids, int) or record.ids == checksum(of_chunk)):
                continue
            record, selected = self.selection(window, chunk, embedded)
            of_chunk[:] = record.ids if selected is None else selected
            yield number, record

    def _windows(self, box: Box) -> Iterator[tuple[int, Block, Embedded]]:
        """Yield each wanted chunk's number, its pixels with their halo, and its group's points."""
        chunked = self.selection.chunked
        for tile in self.tiles.cells_in(box):
            tile = chunked.chunks.around(self._wanted_in(tile & box))
            if not tile.size:
                continue
            block = chunked.read(tile)
            for group in chunked.groups.cells_in(tile):
                group &= tile
                around = block.view(chunked.window(group))
                embedded = cache(partial(self.selection.embed, around, group))
                for number in self._wanted_in(group):
                    yield number, block.crop(chunked.window(chunked.chunks[number])), embedded
