"""The merge stage: join the chunks' representatives in order, with a global delta re-check."""

import functools
import itertools
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from tiledseg.algorithms.selection.merger import Merger
from tiledseg.algorithms.selection.novelty import GROWTH
from tiledseg.io.hashing import digest
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.indexing.records import UNINDEXED, ChunkRecord, ChunkTable, Merged, Pilot
from tiledseg.pipeline.indexing.store import IndexStore, Pages
from tiledseg.progress import Step

MAX_REPRESENTATIVES = 16_384

_ROUND_GROWTH = 4

Outcome = TypeVar("Outcome")


def merge_chunks(
    store: IndexStore,
    pilot: Pilot,
    pages: Pages,
    wanted: frozenset[int] | None,
    executor: Executor,
) -> Merged:
    """Write each chunk's table and the final set, which finishes the index.

    A set that outgrows its cap starts again with a larger delta. I_x is never rewritten.
    """
    store.mark_unfinished()
    records = _Records(store, pilot.content_hash, pages, wanted)
    merged = _first_to_fit(pilot, lambda delta: _merge(records, pilot, delta, executor))
    store.write_merged(merged)
    return merged


def merge_points(pilot: Pilot, novel: np.ndarray) -> np.ndarray:
    """Return the set that `merge_chunks` would make of novel points that are all in memory."""

    def attempt(delta: float) -> Merger | None:
        chosen = Merger(pilot.set.points, MAX_REPRESENTATIVES)
        return None if chosen.absorb(chosen.match(novel), delta) is None else chosen

    return _first_to_fit(pilot, attempt).points


def _first_to_fit(pilot: Pilot, attempt: Callable[[float], Outcome | None]) -> Outcome:
    """Return the outcome of the first attempt that is not None, with ever larger deltas."""
    deltas = (pilot.set.delta * GROWTH**step for step in itertools.count())
    return next(filter(None, map(attempt, deltas)))


def _merge(records: "_Records", pilot: Pilot, delta: float, executor: Executor) -> Merged | None:
    """Select among the chunks' points in order, and then give each point its nearest.

    The set only grows, so a point that an earlier copy of it covers cannot be novel. Workers drop
    those, and only the rest are re-checked here. They soon become rare, so each round is several
    times as large as the last, and the set is exactly that of one pass over all points.
    """
    chosen = Merger(pilot.set.points, MAX_REPRESENTATIVES)
    pages = records.pages.holding(records.wanted)
    done = 0
    size = 1
    while batch := pages[done : done + size]:
        executor.progress(Step("Merging", done, 2 * len(pages)))
        so_far = _Round(records, chosen.copy(), delta)
        novel = list(executor.quiet().map("Merging", _Round.uncovered, so_far, batch))
        if chosen.absorb(chosen.match(np.concatenate(novel)), delta) is None:
            return None
        done += size
        size *= _ROUND_GROWTH
    final = _Round(records, chosen.copy(), delta, merge_id=uuid.uuid4().hex)
    hashes, coverages = zip(*executor.map("Merging", _Round.write_page, final, pages), strict=True)
    index_hash = digest(pilot.content_hash, hashes)
    return Merged(chosen.points, max(coverages), index_hash, final.merge_id, records.wanted)


@dataclass(frozen=True)
class _Records:
    """The stored records of the `wanted` chunks, or of all."""

    store: IndexStore
    pilot_hash: str
    pages: Pages
    wanted: frozenset[int] | None

    def on_page(self, page: int) -> Iterator[ChunkRecord | None]:
        """Yield the record at each place of a page; None where no chunk is wanted."""
        read = functools.cache(self.store.read_shard)
        for shard, number in self.pages.chunks_in(page):
            if number is None or (self.wanted is not None and number not in self.wanted):
                yield None
                continue
            record = read(shard, self.pilot_hash).get(number)
            if record is None:
                raise self.store.damaged(f"the record of chunk {number}")
            yield record


@dataclass(frozen=True)
class _Round:
    """The set as it stands, against which workers check the pages of one round."""

    records: _Records
    chosen: Merger
    delta: float
    merge_id: str = ""

    def uncovered(self, page: int) -> np.ndarray:
        """Return a page's points that have no representative within delta."""
        novel = [record.novel for record in self.records.on_page(page) if record]
        return self.chosen.uncovered(np.concatenate(novel), self.delta)

    def write_page(self, page: int) -> tuple[str, float]:
        """Write a page of tables, and return a hash of its chunks and their coverage."""
        tables = []
        coverages = []
        for record in self.records.on_page(page):
            if record is None:
                tables.append(UNINDEXED)
                continue
            global_ids = (self.chosen.match(record.novel).ids + 1).astype(np.uint16)
            tables.append(ChunkTable(record.pixels, record.ids, global_ids))
            coverages.append(record.delta + self.delta if len(record.novel) else record.delta)
        self.records.store.write_tables(page, self.merge_id, tables)
        return digest([(table.pixels, table.ids) for table in tables]), max(coverages)
