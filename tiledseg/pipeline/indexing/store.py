"""An index on disk: zarr for I_x, and JSON for the rest."""

import functools
import operator
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import zict

from tiledseg import old_formats
from tiledseg.box import Box, Tiling, Triple
from tiledseg.errors import DamagedIndexError, InputError, StaleIndexError
from tiledseg.io import storage
from tiledseg.io.chunk_files import ChunkFiles
from tiledseg.json_types import Record
from tiledseg.pipeline.execution.shared_storage import require_visible
from tiledseg.pipeline.execution.tempdir import TempDir
from tiledseg.pipeline.indexing.records import (
    ChunkRecord,
    ChunkTable,
    Merged,
    Pilot,
    pack,
    unpack,
    unpack_all,
)

FORMAT = 2
KIND = "tiledseg index"
PAGE = 64
"""Shards per folder of records, and chunks per file of tables."""

_pages = zict.LRU[tuple[str, int, str], list[ChunkTable]](128, {})
_pages_lock = threading.Lock()
_MANIFEST = "index.json"
# In the order of deletion: the completion markers go before what they mark as complete.
_CONTENTS = (
    "merged.json",
    "pilot.json",
    "verified.json",
    "tables",
    "overview",
    "forests",
    "chunks",
    "ids.zarr",
    "tokens",
    "copies",
)


@dataclass(frozen=True)
class Pages:
    """Where each chunk's table lies. Tables are in the order of the shards, `PAGE` to a file."""

    chunks: Tiling
    shards: Tiling

    def place(self, number: int) -> int:
        """Return a chunk's place among all tables."""
        position = self.chunks.position(number)
        in_shard = [*map(operator.mod, position, self._one_shard.shape)]
        within = self._one_shard.number(in_shard)
        return self._grid.number(position) * len(self._one_shard) + within

    def holding(self, numbers: Iterable[int] | None) -> Sequence[int]:
        """Return the pages of some chunks, or of all."""
        if numbers is None:
            return range(1 + self.place(len(self.chunks) - 1) // PAGE)
        return sorted({self.place(number) // PAGE for number in numbers})

    def chunks_in(self, page: int) -> Iterator[tuple[int, int | None]]:
        """Yield the shard and the chunk at each place of a page; None beyond the image's edge."""
        places = len(self.shards) * len(self._one_shard)
        for place in range(page * PAGE, min((page + 1) * PAGE, places)):
            shard, within = divmod(place, len(self._one_shard))
            position = self._one_shard[within].shifted(self._grid[shard].start).start
            chunk = self.chunks.at(position)
            yield shard, self.chunks.number(chunk.start) if chunk.size else None

    @functools.cached_property
    def _one_shard(self) -> Tiling:
        """A cell for each chunk of a shard."""
        return Tiling(Tiling(self.shards.cell, self.chunks.cell).counts, (1, 1, 1))

    @functools.cached_property
    def _grid(self) -> Tiling:
        """The shards, measured in chunks."""
        return Tiling(self.chunks.counts, self._one_shard.shape)


@dataclass(frozen=True)
class IndexStore:
    """The files of one index. `owner` is its folder, if it is temporary."""

    location: str
    owner: TempDir | None = field(default=None, compare=False)

    @classmethod
    def temporary(cls) -> "IndexStore":
        """Return a store that is deleted when nothing uses it."""
        folder = TempDir()
        return cls(folder.location, folder)

    @property
    def is_read_only(self) -> bool:
        """Whether the folder exists, and cannot be written to."""
        return storage.exists(self.location) and not storage.is_writable(self.location)

    def path(self, name: str) -> str:
        """Return the location of an entry."""
        return f"{self.location}/{name}"

    def entry_at(self, location: str) -> str | None:
        """Undo `path`, also where Windows has turned the slashes; None for what lies outside."""
        folder, inner = (text.replace("\\", "/") for text in (self.path(""), location))
        return inner.removeprefix(folder) if inner.startswith(folder) else None

    def read_manifest(self) -> Record | None:
        """Return what the index was built from, or None if there is no readable manifest."""
        manifest = storage.read_record(self.path(_MANIFEST))
        if not isinstance(manifest, dict) or manifest.get("kind") != KIND:
            return None
        if manifest.get("format") not in range(1, FORMAT + 1):
            raise InputError(
                f"{self.location} has index format {manifest.get('format')}, and this tiledseg "
                f"reads up to {FORMAT}; upgrade tiledseg, or choose another `index=`"
            )
        return old_formats.index_manifest(manifest)

    def write_manifest(self, content: Record) -> None:
        """Record what the index is built from."""
        storage.write_record(self.path(_MANIFEST), content | {"kind": KIND, "format": FORMAT})

    def refuse_foreign(self) -> None:
        """Refuse a location that holds anything but an index, whole or in part."""
        if not storage.exists(self.location):
            return storage.require_writable(self.location)
        if storage.is_folder(self.location):
            if self.read_manifest() is not None:
                return
            names = {name for name in storage.names_in(self.location) if not _is_transient(name)}
            has_lost_manifest = {"pilot.json", "ids.zarr"} <= names <= {_MANIFEST, *_CONTENTS}
            if not names or has_lost_manifest:
                return
        raise InputError(f"{self.location} exists and is not an index; choose another name")

    def require_visible(self) -> None:
        """Stop a task that cannot see the index, and would write to a folder of its own."""
        if self.owner:
            self.owner.require_present()
        require_visible(self.path(_MANIFEST), self.location)

    def require_writable(self) -> None:
        """Refuse to go on building in a read-only folder."""
        if self.is_read_only:
            raise InputError(
                f"the index {self.location} is unfinished or damaged, and its folder is "
                "read-only; copy it to a writable folder, and build it again there"
            )

    def require_same(self, actual: str, expected: str, chunk: Box) -> None:
        """Raise unless the window around `chunk` has the checksum that was recorded for it."""
        pixels, *features = expected.split()
        if not actual.startswith(pixels):
            raise self.stale(f"the pixels in or around {chunk} have changed")
        if features and actual != expected:
            raise self.stale(f"the feature function gives other values in or around {chunk}")

    def clear(self) -> None:
        """Delete all that was computed."""
        for name in _CONTENTS:
            storage.remove(self.path(name))

    def read_pilot(self) -> Pilot | None:
        """Return the pilot, if it is finished and intact."""
        try:
            record = storage.read_record(self.path("pilot.json"))
            pilot = Pilot.from_parts(record, unpack_all(record["arrays"]))
            return pilot if pilot.content_hash == record["name"] else None
        except (TypeError, KeyError, ValueError):
            return None

    def write_pilot(self, pilot: Pilot) -> None:
        """Store the pilot."""
        storage.write_record(self.path("pilot.json"), pilot.to_record(pilot.content_hash))

    def ids(self, shards: Tiling, stride: Triple) -> ChunkFiles:
        """Return I_x, with a file for each shard. It is unchecked, and what is lost reads as 0."""
        shape, cell = (Tiling(sizes, stride).counts for sizes in (shards.shape, shards.cell))
        return ChunkFiles(self.path("ids.zarr"), Tiling(shape, cell), "<u2")

    def read_shard(self, number: int, pilot: str) -> dict[int, ChunkRecord]:
        """Return the records, by chunk number, that a shard has from the pilot of that hash."""
        record = _read_checked(self.location, self._shard_path(number))
        if record is None or record["pilot"] != pilot:
            return {}
        entries = old_formats.shard(record, number)["chunks"]
        return {n: ChunkRecord.from_record(entry) for n, entry in entries}

    def write_shard(self, number: int, pilot: str, records: dict[int, ChunkRecord]) -> None:
        """Record a shard's chunks as done. Their I_x must be written first."""
        entries = [(n, record.to_record()) for n, record in records.items()]
        storage.write_checked(self._shard_path(number), {"pilot": pilot, "chunks": entries})

    def read_table(self, place: int, merge_id: str) -> ChunkTable:
        """Return the table at one of `Pages`' places, from that merge."""
        page, row = divmod(place, PAGE)
        tables = _read_page(self.location, page, merge_id)
        if tables is None or row >= len(tables):
            self.require_visible()
            raise self.damaged(f"table {page}", merge_id)
        return tables[row]

    def has_tables(self, pages: Iterable[int]) -> bool:
        """Return whether these pages of tables are there."""
        return {f"{page}.json" for page in pages} <= set(storage.names_in(self.path("tables")))

    def write_tables(self, page: int, merge_id: str, tables: Sequence[ChunkTable]) -> None:
        """Store a page of tables."""
        rows = [[entry.pixels, entry.ids, pack(entry.table)] for entry in tables]
        storage.write_checked(self.path(f"tables/{page}.json"), {"build": merge_id, "chunks": rows})

    def read_merged(self) -> Merged | None:
        """Return the final set, if the index is finished."""
        record = _read_checked(self.location, self.path("merged.json"))
        if record is None:
            return None
        chunks = frozenset(record["chunks"]) if "chunks" in record else None
        points = unpack(record["points"])
        return Merged(points, record["coverage"], record["content"], record["build"], chunks)

    def write_merged(self, merged: Merged) -> None:
        """Mark the index as finished."""
        record: Record = {
            "coverage": merged.coverage,
            "content": merged.index_hash,
            "build": merged.merge_id,
        }
        if merged.chunks is not None:
            record["chunks"] = sorted(merged.chunks)
        record["points"] = pack(merged.points)
        storage.write_checked(self.path("merged.json"), record)

    def is_verified(self, stamp: str, pilot: str) -> bool:
        """Return whether every chunk was checked while the image's files had this stamp."""
        return storage.read_record(self.path("verified.json")) == [stamp, pilot]

    def mark_verified(self, stamp: str, pilot: str) -> None:
        """Remember that every chunk has been checked, where the folder allows."""
        if not self.is_read_only and not self.is_verified(stamp, pilot):
            storage.write_record(self.path("verified.json"), [stamp, pilot])

    def mark_unfinished(self) -> None:
        """Make the next build check every chunk, and merge again."""
        self.require_writable()
        storage.remove(self.path("merged.json"))

    def damaged(self, what: str, merge_id: str | None = None) -> DamagedIndexError:
        """Return the error to raise for a part of that merge, and mark the merge unfinished."""
        merged = self.read_merged()
        if merged and merged.merge_id == merge_id and not self.is_read_only:
            self.mark_unfinished()
        return DamagedIndexError(
            f"{what} of the index {self.location} is missing or corrupt, or was rebuilt meanwhile",
            "build the index again, which redoes that part alone",
        )

    def stale(self, reason: str) -> StaleIndexError:
        """Return the error for an index that no longer matches its image or settings."""
        return StaleIndexError(f"the index {self.location} is out of date: {reason}")

    def _shard_path(self, number: int) -> str:
        return self.path(f"chunks/{number // PAGE}/{number}.json")


def _is_transient(name: str) -> bool:
    return name == "lock" or name.startswith("probe-") or name.endswith(".partial")


def _read_checked(index: str, location: str) -> Record | None:
    """Return a record of an index, unless it is missing, damaged or edited."""
    if (record := storage.read_checked(location)) is not None:
        return record
    record = storage.read_record(location)
    if not isinstance(record, dict) or "checksum" in record:
        return None
    pilot = storage.read_record(f"{index}/pilot.json")
    return record if old_formats.lacks_checksums(pilot) else None


def _read_page(index: str, page: int, merge_id: str) -> list[ChunkTable] | None:
    """Return the tables that a merge wrote to a page. Those that are found are remembered."""
    key = index, page, merge_id
    with _pages_lock:
        if key in _pages:
            return _pages[key]
    record = _read_checked(index, f"{index}/tables/{page}.json")
    if record is None or record["build"] != merge_id:
        return None
    tables = [ChunkTable(pixels, ids, unpack(table)) for pixels, ids, table in record["chunks"]]
    with _pages_lock:
        _pages[key] = tables
    return tables
