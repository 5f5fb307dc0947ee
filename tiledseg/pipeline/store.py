"""An index on disk: zarr for I_x, and JSON for the rest."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from tiledseg.box import Box, Tiling
from tiledseg.errors import DamagedIndexError, InputError, StaleIndexError
from tiledseg.io import storage
from tiledseg.io.block import Block
from tiledseg.io.chunk_files import ChunkFiles
from tiledseg.pipeline.records import (
    ChunkRecord,
    ChunkTable,
    Merged,
    Pilot,
    pack,
    unpack,
)
from tiledseg.pipeline.runner import require_visible

FORMAT = 1
KIND = "tiledseg index"
PAGE = 64
"""Chunks per folder of records, and per file of tables."""

_MANIFEST = "index.json"
_OWN_NAMES = {
    _MANIFEST,
    "pilot.json",
    "merged.json",
    "ids.zarr",
    "chunks",
    "tables",
    "copies",
    "overview",
    "forests",
}


@dataclass(frozen=True)
class IndexStore:
    """The files of one index. `keeper`, if any, deletes a temporary one when no longer used."""

    location: str
    keeper: object = field(default=None, compare=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return IndexStore, (self.location,)

    def path(self, name: str) -> str:
        """Return the location of an entry."""
        return f"{self.location}/{name}"

    def read_manifest(self) -> dict[str, Any] | None:
        """Return what the index was built from, or None if there is no readable manifest."""
        manifest = storage.read_record(self.path(_MANIFEST))
        if not isinstance(manifest, dict) or manifest.get("kind") != KIND:
            return None
        if manifest.get("format") != FORMAT:
            raise InputError(
                f"{self.location} has index format {manifest.get('format')}, and this tiledseg "
                f"reads {FORMAT}; upgrade tiledseg, or choose another `index=`"
            )
        return manifest

    def write_manifest(self, content: dict[str, Any]) -> None:
        """Record what the index is built from."""
        storage.write_record(self.path(_MANIFEST), {"kind": KIND, "format": FORMAT, **content})

    def refuse_foreign(self) -> None:
        """Refuse a location that holds anything but an index, whole or in part."""
        if not storage.exists(self.location):
            return storage.require_writable(self.location)
        if storage.is_folder(self.location):
            if self.read_manifest() is not None:
                return
            names = {n for n in storage.names_in(self.location) if not _is_scratch(n)}
            if not names or ({"pilot.json", "ids.zarr"} <= names <= _OWN_NAMES):
                return
        raise InputError(f"{self.location} exists and is not an index; choose another name")

    def require_visible(self) -> None:
        """Stop a worker that joined late, and would write to a folder of its own."""
        require_visible(self.path(_MANIFEST), self.location)

    def require_same(self, window: Block, chunk: Box, expected: str) -> None:
        """Raise unless the window around `chunk` has the checksum that was recorded for it."""
        if window.checksum() != expected:
            raise self.stale(f"the pixels in or around {chunk} have changed")

    def clear(self) -> None:
        """Delete all that was computed, starting with what vouches for the rest."""
        for name in (
            "merged.json",
            "pilot.json",
            "tables",
            "overview",
            "forests",
            "chunks",
            "ids.zarr",
            "copies",
        ):
            storage.remove(self.path(name))

    def read_pilot(self) -> Pilot | None:
        """Return the pilot, if it is finished."""
        record = storage.read_record(self.path("pilot.json"))
        return record and Pilot.from_record(record)

    def write_pilot(self, pilot: Pilot) -> None:
        """Store the pilot."""
        storage.write_record(self.path("pilot.json"), pilot.to_record())

    def ids(self, chunks: Tiling) -> ChunkFiles:
        """Return I_x, unchecked; what is lost reads as 0."""
        return ChunkFiles(self.path("ids.zarr"), chunks, "<u2")

    def read_chunk(self, number: int, pilot: str) -> ChunkRecord | None:
        """Return a chunk's record, if it was indexed from the pilot of that name."""
        record = storage.read_record(self._chunk_path(number))
        if record is None or record["pilot"] != pilot:
            return None
        return ChunkRecord(
            record["pixels"], record["ids"], record["delta"], unpack(record["novel"])
        )

    def write_chunk(self, number: int, pilot: str, chunk: ChunkRecord) -> None:
        """Record a chunk as done. Its I_x must be written first."""
        facts = {"pilot": pilot, "pixels": chunk.pixels, "ids": chunk.ids, "delta": chunk.delta}
        storage.write_record(self._chunk_path(number), facts | {"novel": pack(chunk.novel)})

    def read_table(self, number: int, build: str) -> ChunkTable:
        """Return a chunk's table from the merge `build`."""
        return _read_page(self.location, number // PAGE, build)[number % PAGE]

    def has_tables(self, chunk_count: int) -> bool:
        """Return whether every page of tables is there."""
        pages = {f"{page}.json" for page in range(-(-chunk_count // PAGE))}
        return pages <= set(storage.names_in(self.path("tables")))

    def write_tables(self, page: int, build: str, tables: Sequence[ChunkTable]) -> None:
        """Store a page of tables."""
        rows = [[entry.pixels, entry.ids, pack(entry.table)] for entry in tables]
        storage.write_record(self.path(f"tables/{page}.json"), {"build": build, "chunks": rows})

    def read_merged(self) -> Merged | None:
        """Return the final set, if the index is finished."""
        r = storage.read_record(self.path("merged.json"))
        return r and Merged(unpack(r["points"]), r["coverage"], r["content"], r["build"])

    def write_merged(self, merged: Merged) -> None:
        """Mark the index as finished."""
        facts = {"coverage": merged.coverage, "content": merged.content, "build": merged.build}
        storage.write_record(self.path("merged.json"), facts | {"points": pack(merged.points)})

    def mark_unfinished(self) -> None:
        """Make the next build check every chunk, and merge again."""
        storage.remove(self.path("merged.json"))

    def damaged(self, what: str, build: str | None = None) -> DamagedIndexError:
        """Return the error to raise for a part of the merge `build`, and mark that unfinished."""
        merged = self.read_merged()
        if build and merged and merged.build == build and storage.is_writable(self.location):
            self.mark_unfinished()
        return DamagedIndexError(
            f"{what} of the index {self.location} is missing or corrupt, or was rebuilt while in "
            "use; build the index again, which redoes that part alone"
        )

    def stale(self, reason: str) -> StaleIndexError:
        """Return the error for an index that no longer matches its image or settings."""
        return StaleIndexError(f"the index {self.location} is out of date: {reason}")

    def _chunk_path(self, number: int) -> str:
        return self.path(f"chunks/{number // PAGE}/{number}.json")


def _is_scratch(name: str) -> bool:
    return name == "lock" or name.startswith("probe-") or name.endswith(".partial")


@functools.lru_cache(maxsize=128)
def _read_page(location: str, page: int, build: str) -> list[ChunkTable]:
    store = IndexStore(location)
    record = storage.read_record(store.path(f"tables/{page}.json"))
    if record is not None and record["build"] == build:
        return [ChunkTable(pixels, ids, unpack(table)) for pixels, ids, table in record["chunks"]]
    store.require_visible()
    raise store.damaged(f"table {page}", build)
