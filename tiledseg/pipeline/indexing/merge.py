"""The merge stage: join the chunks' representatives in order, with a global delta re-check."""

import functools
import itertools
import uuid
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from tiledseg.algorithms.novelty import GROWTH
from tiledseg.algorithms.pixel_search import Matches, Merger
from tiledseg.box import Tiling
from tiledseg.io.hashing import digest
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.execution.resources import thread_count
from tiledseg.pipeline.indexing.records import UNINDEXED, ChunkRecord, ChunkTable, Merged, Pilot
from tiledseg.pipeline.indexing.store import PAGE, IndexStore
from tiledseg.progress import Step

MAX_REPRESENTATIVES = 16_384

_CHUNKS_PER_TASK = 16
_TASKS_PER_THREAD = 4  # At least, for each copy of the set.

Outcome = TypeVar("Outcome")
Matched = tuple[ChunkRecord, Matches]


def merge_chunks(
    store: IndexStore,
    pilot: Pilot,
    layout: tuple[Tiling, Tiling],
    wanted: frozenset[int] | None,
    executor: Executor,
) -> Merged:
    """Write each chunk's table and the final set, which finishes the index.

    A set that outgrows its cap starts again with a larger delta. I_x is never rewritten.
    """
    store.mark_unfinished()
    merged = _first_to_fit(
        pilot, lambda delta: _merge(store, pilot, layout, wanted, delta, executor)
    )
    store.write_merged(merged)
    return merged


def merge_points(pilot: Pilot, novel: np.ndarray) -> np.ndarray:
    """Return the set that `merge_chunks` would make of novel points that are all in memory."""

    def attempt(delta: float) -> Merger | None:
        chosen = Merger(pilot.set.points, MAX_REPRESENTATIVES)
        return None if chosen.absorb(chosen.match(novel), delta) is None else chosen

    return _first_to_fit(pilot, attempt).points


def _first_to_fit(pilot: Pilot, attempt: Callable[[float], Outcome | None]) -> Outcome:
    return next(filter(None, (attempt(pilot.set.delta * GROWTH**n) for n in itertools.count())))


def _merge(
    store: IndexStore,
    pilot: Pilot,
    layout: tuple[Tiling, Tiling],
    wanted: frozenset[int] | None,
    delta: float,
    executor: Executor,
) -> Merged | None:
    chosen = Merger(pilot.set.points, MAX_REPRESENTATIVES)
    merge_id, index_hash, widest = uuid.uuid4().hex, pilot.content_hash, 0.0
    numbers = range(len(layout[0])) if wanted is None else sorted(wanted)
    matched = _matched_records(store, pilot.content_hash, layout, numbers, chosen, executor.quiet())
    pages = sorted({number // PAGE for number in numbers})
    executor.progress(Step("Merging", 0, len(pages)))
    for done, page in enumerate(pages, 1):
        tables = []
        for number in range(page * PAGE, min((page + 1) * PAGE, len(layout[0]))):
            if wanted is not None and number not in wanted:
                tables.append(UNINDEXED)
                continue
            record, matches = next(matched)
            if (ids := chosen.absorb(matches, delta)) is None:
                return None
            tables.append(ChunkTable(record.pixels, record.ids, (ids + 1).astype(np.uint16)))
            widest = max(widest, record.delta + delta * bool(len(ids)))
        store.write_tables(page, merge_id, tables)
        index_hash = digest(index_hash, [(table.pixels, table.ids) for table in tables])
        executor.progress(Step("Merging", done, len(pages)))
    return Merged(chosen.points, widest, index_hash, merge_id, wanted)


def _matched_records(
    store: IndexStore,
    pilot: str,
    layout: tuple[Tiling, Tiling],
    chunks: Sequence[int],
    chosen: Merger,
    executor: Executor,
) -> Iterator[Matched]:
    """Yield each chunk's record, which a worker has matched to a recent copy of `chosen`.

    Representatives that are newer than the copy are searched on the client. Few are added late in
    the merge, so the copy is renewed less and less often.
    """
    done = 0
    tasks = [
        chunks[first : first + _CHUNKS_PER_TASK]
        for first in range(0, len(chunks), _CHUNKS_PER_TASK)
    ]
    while batch := tasks[done : done + max(_TASKS_PER_THREAD * thread_count(), done // 2)]:
        for part in executor.map(
            "Merging", _match_chunks, (store, pilot, layout, chosen.copy()), batch
        ):
            yield from part
        done += len(batch)


def _match_chunks(
    shared: tuple[IndexStore, str, tuple[Tiling, Tiling], Merger], numbers: Sequence[int]
) -> list[Matched]:
    store, pilot, (chunks, shards), chosen = shared
    read = functools.cache(store.read_shard)
    matched = []
    for number in numbers:
        if (record := read(shards.number(chunks[number].start), pilot).get(number)) is None:
            raise store.damaged(f"the record of chunk {number}")
        matched.append((record, chosen.match(record.novel)))
    return matched
