"""Stage 3: merge the chunks' representatives, in chunk order, with a global delta re-check."""

import itertools
import uuid
from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from tiledseg.algorithms.novelty import GROWTH
from tiledseg.algorithms.pixel_search import Matches, Merger
from tiledseg.pipeline.records import ChunkRecord, ChunkTable, Merged, Pilot, digest
from tiledseg.pipeline.resources import thread_count
from tiledseg.pipeline.runner import Runner
from tiledseg.pipeline.store import PAGE, IndexStore
from tiledseg.progress import Step

MAX_REPRESENTATIVES = 16_384

_RENEWAL = 8  # A copy of the set lasts until the pages done have grown by one part in this many.

Outcome = TypeVar("Outcome")
Page = list[tuple[ChunkRecord, Matches]]


def merge_chunks(store: IndexStore, pilot: Pilot, chunk_count: int, runner: Runner) -> Merged:
    """Write each chunk's table and the final set, which finishes the index.

    A set that outgrows its cap starts again with a larger delta. I_x is never rewritten.
    """
    store.mark_unfinished()
    merged = _first_to_fit(pilot, lambda delta: _merge(store, pilot, chunk_count, delta, runner))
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
    store: IndexStore, pilot: Pilot, chunk_count: int, delta: float, runner: Runner
) -> Merged | None:
    chosen = Merger(pilot.set.points, MAX_REPRESENTATIVES)
    build, content, widest = uuid.uuid4().hex, pilot.name, 0.0
    for page, matched in enumerate(_matched_pages(store, pilot.name, chunk_count, chosen, runner)):
        tables = []
        for record, matches in matched:
            if (ids := chosen.absorb(matches, delta)) is None:
                return None
            tables.append(ChunkTable(record.pixels, record.ids, (ids + 1).astype(np.uint16)))
            widest = max(widest, record.delta + delta * bool(len(ids)))
        store.write_tables(page, build, tables)
        content = digest(content, [(table.pixels, table.ids) for table in tables])
    return Merged(chosen.points, widest, content, build)


def _matched_pages(
    store: IndexStore, pilot: str, chunk_count: int, chosen: Merger, runner: Runner
) -> Iterator[Page]:
    """Yield each page's records, which workers have matched to a recent copy of `chosen`.

    What the copy lacks is searched serially. The set grows ever more slowly, so copies are renewed
    ever more rarely.
    """
    firsts, threads, done = range(0, chunk_count, PAGE), thread_count(), 0
    runner.progress(Step("Merging", 0, len(firsts)))
    while batch := firsts[done : done + threads * (1 + done // (_RENEWAL * threads))]:
        shared = store, pilot, chunk_count, chosen.copy()
        for page in runner.quiet().map("Merging", _match_page, shared, batch):
            yield page
            done += 1
            runner.progress(Step("Merging", done, len(firsts)))


def _match_page(shared: tuple[IndexStore, str, int, Merger], first: int) -> Page:
    store, pilot, chunk_count, chosen = shared
    page = []
    for number in range(first, min(first + PAGE, chunk_count)):
        if (record := store.read_chunk(number, pilot)) is None:
            raise store.damaged(f"the record of chunk {number}")
        page.append((record, chosen.match(record.novel)))
    return page
