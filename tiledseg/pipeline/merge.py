"""Stage 3: merge the chunks' representatives, in chunk order, with a global delta re-check."""

import itertools
import uuid

import numpy as np

from tiledseg.algorithms.novelty import GROWTH
from tiledseg.algorithms.pixel_search import Merger
from tiledseg.pipeline.records import ChunkRecord, ChunkTable, Merged, Pilot, digest
from tiledseg.pipeline.runner import Runner
from tiledseg.pipeline.store import PAGE, IndexStore

MAX_REPRESENTATIVES = 16_384


def merge_chunks(store: IndexStore, pilot: Pilot, chunk_count: int, runner: Runner) -> Merged:
    """Write each chunk's table and the final set, which finishes the index.

    A set that outgrows its cap starts again with a larger delta. I_x is never rewritten.
    """
    store.mark_unfinished()
    attempts = (_merge(store, pilot, chunk_count, GROWTH**n, runner) for n in itertools.count())
    merged = next(filter(None, attempts))
    store.write_merged(merged)
    return merged


def _merge(
    store: IndexStore, pilot: Pilot, chunk_count: int, stretch: float, runner: Runner
) -> Merged | None:
    chosen = Merger(pilot.set.points, MAX_REPRESENTATIVES)
    delta, widest = stretch * pilot.set.delta, 0.0
    build, content = uuid.uuid4().hex, pilot.name
    pages = range(0, chunk_count, PAGE)
    loaded = runner.map("Merging", _read_records, (store, pilot.name, chunk_count), pages)
    for page, records in enumerate(loaded):
        tables = []
        for record in records:
            if (ids := chosen.absorb(record.novel, delta)) is None:
                return None
            tables.append(ChunkTable(record.pixels, record.ids, (ids + 1).astype(np.uint16)))
            widest = max(widest, record.delta + delta * bool(len(ids)))
        store.write_tables(page, build, tables)
        content = digest(content, [(table.pixels, table.ids) for table in tables])
    return Merged(chosen.points, widest, content, build)


def _read_records(shared: tuple[IndexStore, str, int], first: int) -> list[ChunkRecord]:
    store, pilot, chunk_count = shared
    records = []
    for number in range(first, min(first + PAGE, chunk_count)):
        if (record := store.read_chunk(number, pilot)) is None:
            raise store.damaged(f"the record of chunk {number}")
        records.append(record)
    return records
