"""Stage 2: novelty selection in each chunk, starting from the pilot set."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tiledseg.algorithms.novelty import DIMENSIONS, ChunkSelector
from tiledseg.box import Box, Tiling
from tiledseg.io.block import Block, checksum
from tiledseg.pipeline.reader import Reader
from tiledseg.pipeline.records import FIRST_ID, MISSING, NO_DATA, ChunkRecord, Pilot
from tiledseg.pipeline.runner import Runner
from tiledseg.pipeline.store import IndexStore

CHUNK_BUDGET = 2048
"""Most new representatives in one chunk."""


@dataclass(frozen=True)
class Selection:
    """Indexes single chunks."""

    reader: Reader
    pilot: Pilot

    @cached_property
    def _selector(self) -> ChunkSelector:
        return ChunkSelector(self.pilot.set.points, self.pilot.set.tree)

    def __call__(self, window: Block, chunk: Box) -> tuple[ChunkRecord, np.ndarray | None]:
        """Return a chunk's record, and its I_x unless one id covers it."""
        pixels, chosen = window.checksum(), self.pilot.set
        core = chunk.within(window.box)
        if window.valid is not None and not window.valid[core.slices].any():
            nothing = np.empty((0, DIMENSIONS), np.float32)
            return ChunkRecord(pixels, NO_DATA, chosen.delta, nothing), None
        if window.is_uniform and self.reader.features is None:
            core = Box.of_shape((1, 1, 1))
            window = Block(core, window.pixels[:, *core.slices])
        points = chosen.embedding.of_window(self.reader.pyramid(window, self.pilot.mix), core)
        valid = None if window.valid is None else window.valid[core.slices]
        nearest, novel, delta = self._selector(points, valid, chosen.delta, CHUNK_BUDGET)
        ids = nearest.astype(np.uint16) + np.uint16(FIRST_ID)  # NOWHERE wraps round to NO_DATA.
        if ids.min() == ids.max():
            return ChunkRecord(pixels, int(ids.flat[0]), delta, novel), None
        return ChunkRecord(pixels, checksum(ids), delta, novel), ids


def select_chunks(
    store: IndexStore, reader: Reader, pilot: Pilot, tiles: Tiling, runner: Runner
) -> int:
    """Index every chunk that has no sound record, and check the pixels of those that have.

    Returns the number of tiles that needed indexing.
    """
    store.create_ids(reader.chunks)
    return sum(runner.map("Indexing", _index_tile, (store, Selection(reader, pilot)), tiles))


def _index_tile(shared: tuple[IndexStore, Selection], tile: Box) -> bool:
    store, selection = shared
    reader, pilot = selection.reader, selection.pilot
    store.require_visible()
    block = reader.read(tile)
    records = {n: store.read_chunk(n, pilot.name) for n in reader.chunks.touching(tile)}
    any_stored = any(record and isinstance(record.ids, str) for record in records.values())
    ids = store.read_ids(tile) if any_stored else np.full(tile.shape, MISSING, np.uint16)
    fresh = {}
    for number, record in records.items():
        chunk = reader.chunks[number]
        window, place = block.crop(reader.window(chunk)), chunk.within(tile).slices
        expected = record.pixels if record else pilot.checksums.get(number)
        if expected is not None and expected != window.checksum():
            raise store.stale(f"the pixels in or around {chunk} have changed")
        if record is None or (isinstance(record.ids, str) and record.ids != checksum(ids[place])):
            fresh[number], chunk_ids = selection(window, chunk)
            ids[place] = MISSING if chunk_ids is None else chunk_ids
    if any(isinstance(record.ids, str) for record in fresh.values()):
        store.write_ids(tile, ids)
    for number, record in fresh.items():
        store.write_chunk(number, pilot.name, record)
    return bool(fresh)
