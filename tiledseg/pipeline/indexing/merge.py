"""The merge stage: join the chunks' representatives in order, with a global delta re-check."""

import functools
import itertools
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from tiledseg.algorithms.selection.novelty import GROWTH
from tiledseg.algorithms.selection.pixel_search import Merger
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
    job = _Job(store, pilot.content_hash, pages, wanted)
    merged = _first_to_fit(pilot, lambda delta: _merge(job, pilot, delta, executor))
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


def _merge(job: "_Job", pilot: Pilot, delta: float, executor: Executor) -> Merged | None:
    """Select among the chunks' points in order, and then give each point its nearest.

    The set only grows, so a point that an earlier copy of it covers cannot be novel. Workers drop
    those, and only the rest are re-checked here. They soon become rare, so each round is several
    times as large as the last, and the set is exactly that of one pass over all points.
    """
    chosen, pages = Merger(pilot.set.points, MAX_REPRESENTATIVES), job.pages.holding(job.wanted)
    done, size = 0, 1
    while batch := pages[done : done + size]:
        executor.progress(Step("Merging", done, 2 * len(pages)))
        found = executor.quiet().map("Merging", _uncovered, (job, chosen.copy(), delta), batch)
        if chosen.absorb(chosen.match(np.concatenate(list(found))), delta) is None:
            return None
        done, size = done + size, _ROUND_GROWTH * size
    merge_id = uuid.uuid4().hex
    hashes, coverages = zip(
        *executor.map("Merging", _write_page, (job, chosen.copy(), delta, merge_id), pages),
        strict=True,
    )
    index_hash = digest(pilot.content_hash, hashes)
    return Merged(chosen.points, max(coverages), index_hash, merge_id, job.wanted)


@dataclass(frozen=True)
class _Job:
    store: IndexStore
    pilot: str
    pages: Pages
    wanted: frozenset[int] | None

    def records(self, page: int) -> Iterator[ChunkRecord | None]:
        """Yield the record at each place of a page; None where no chunk is wanted."""
        read = functools.cache(self.store.read_shard)
        for shard, number in self.pages.chunks_in(page):
            if number is None or (self.wanted is not None and number not in self.wanted):
                yield None
            elif (record := read(shard, self.pilot).get(number)) is None:
                raise self.store.damaged(f"the record of chunk {number}")
            else:
                yield record


def _uncovered(shared: tuple[_Job, Merger, float], page: int) -> np.ndarray:
    job, chosen, delta = shared
    return chosen.uncovered(np.concatenate([r.novel for r in job.records(page) if r]), delta)


def _write_page(shared: tuple[_Job, Merger, float, str], page: int) -> tuple[str, float]:
    """Write a page of tables, and return a hash of its chunks and their coverage."""
    job, chosen, delta, merge_id = shared
    records = list(job.records(page))
    tables = [
        ChunkTable(r.pixels, r.ids, (chosen.match(r.novel).ids + 1).astype(np.uint16))
        if r
        else UNINDEXED
        for r in records
    ]
    job.store.write_tables(page, merge_id, tables)
    coverage = max(r.delta + delta * bool(len(r.novel)) for r in records if r)
    return digest([(table.pixels, table.ids) for table in tables]), coverage
