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
        extractor, stride = self.chunked.features, self.chunked.stride
        pixels, valid = extractor.checksum(window), window.valid_in(box)
        valid = None if valid is None else valid[box.every(stride)]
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
        stride, step = self.chunked.stride, self.chunked.step
        pyramid = self.chunked.features.pyramid(window, self.pilot.mix, step)
        points = self.pilot.set.embedding.of_window(pyramid, box.within(window.box).coarsened(step))
        z, y, x = box.coarsened(step).every(np.floor_divide(stride, step).tolist())
        return box.coarsened(stride), points[z, y, :, x]

    def _select(
        self, points: np.ndarray, valid: np.ndarray | None, pixels: str
    ) -> tuple[ChunkRecord, np.ndarray | None]:
        nearest, novel, delta = self._selector(points, valid, self.pilot.set.delta, CHUNK_BUDGET)
        ids = nearest.astype(np.uint16) + np.uint16(FIRST_ID)  # NOWHERE wraps round to NO_DATA.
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
    job = _Job(store, selection, shards, tiles, wanted, store.read_merged() is not None)
    tasks = in_whole_shards(tiles, shards)
    numbers = (
        range(len(tasks))
        if wanted is None
        else {tasks.number(chunked.chunks[n].start) for n in wanted}
    )
    stamp = chunked.stamp()  # Taken first, so that a write during the pass is noticed later.
    indexed = set().union(
        *executor.map("Indexing", _Job.index_shards, job, [tasks[n] for n in sorted(numbers)])
    )
    store.mark_verified(stamp, selection.pilot.content_hash)
    return len(indexed)


@dataclass(frozen=True)
class _Job:
    store: IndexStore
    selection: Selection
    shards: Tiling
    tiles: Tiling
    wanted: frozenset[int] | None
    was_finished: bool

    def index_shards(self, box: Box) -> set[int]:
        """Index the shards in `box`, and return the numbers of the tiles that needed it."""
        store, chunked, pilot = (
            self.store,
            self.selection.chunked,
            self.selection.pilot.content_hash,
        )
        store.require_visible()
        stored = store.ids(self.shards, chunked.stride)
        old = {
            n: r
            for shard in self.shards.touching(box)
            for n, r in store.read_shard(shard, pilot).items()
        }
        cells = box.coarsened(chunked.stride)
        ids = stored.read(cells) if old else np.zeros(cells.shape, np.uint16)
        new = dict(self._index_chunks(box, old, ids))
        for shard in sorted({self.shards.number(chunked.chunks[number].start) for number in new}):
            numbers = chunked.chunks.touching(self.shards[shard])
            records = {n: record for n in numbers if (record := new.get(n) or old.get(n))}
            if self.was_finished:  # Another release or CPU may give the chunks other ids.
                store.mark_unfinished()
            if not all(isinstance(record.ids, int) for record in records.values()):
                stored.write_chunk(shard, ids[stored.chunks[shard].within(cells).slices])
            store.write_shard(shard, pilot, records)
        return {self.tiles.number(chunked.chunks[number].start) for number in new}

    def _wanted_in(self, box: Box) -> list[int]:
        numbers = self.selection.chunked.chunks.touching(box)
        return [number for number in numbers if self.wanted is None or number in self.wanted]

    def _index_chunks(
        self, box: Box, old: dict[int, ChunkRecord], ids: np.ndarray
    ) -> Iterator[tuple[int, ChunkRecord]]:
        """Yield a record for each chunk that lacks a sound one, and fill in its part of `ids`."""
        chunked, cells = self.selection.chunked, box.coarsened(self.selection.chunked.stride)
        for tile in self.tiles.cells_in(box):
            if not (tile := chunked.chunks.around(self._wanted_in(tile & box))).size:
                continue
            block = chunked.read(tile)
            for group in chunked.groups.cells_in(tile):
                group &= tile
                embedded = cache(
                    partial(self.selection.embed, block.view(chunked.window(group)), group)
                )
                for number in self._wanted_in(group):
                    chunk, record = chunked.chunks[number], old.get(number)
                    window = block.crop(chunked.window(chunk))
                    part = ids[chunk.coarsened(chunked.stride).within(cells).slices]
                    if (
                        expected := record.pixels
                        if record
                        else self.selection.pilot.checksums.get(number)
                    ):
                        self.store.require_same(chunked.features.checksum(window), expected, chunk)
                    if not (
                        record and (isinstance(record.ids, int) or record.ids == checksum(part))
                    ):
                        record, found = self.selection(window, chunk, embedded)
                        part[:] = record.ids if found is None else found
                        yield number, record
