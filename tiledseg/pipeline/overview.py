"""An index's subsampled pyramid of global ids, which makes a zoomed-out view a mere look-up."""

from dataclasses import dataclass

import numpy as np

from tiledseg.box import Box, Tiling, Triple
from tiledseg.io import storage
from tiledseg.io.block import checksum
from tiledseg.io.chunk_files import ChunkFiles, assemble
from tiledseg.io.pyramid import halvings
from tiledseg.pipeline.glance import sampled
from tiledseg.pipeline.lookup import Lookup
from tiledseg.pipeline.records import pack, unpack
from tiledseg.pipeline.runner import Runner
from tiledseg.pipeline.scratch import Scratch
from tiledseg.pipeline.store import IndexStore

_FIRST_STORED = 2  # Finer levels are read from I_x nearly as fast.


@dataclass(frozen=True)
class Overview:
    """Level n holds every ``2 ** n``-th pixel in y and x.

    Attributes
    ----------
    lookup : Lookup
    store : IndexStore
        The index or, if that is read-only, a temporary folder.
    checksums : dict
        Of each chunk of each stored level.
    counts : ndarray of shape (1 + representatives,)
        About how many pixels have each id.
    """

    lookup: Lookup
    store: IndexStore
    checksums: dict[int, list[str]]
    counts: np.ndarray

    @classmethod
    def of(cls, lookup: Lookup, content: str, representatives: int, runner: Runner) -> "Overview":
        """Open the overview of the index whose digest is `content`, building it if need be."""
        store = lookup.store
        record = storage.read_record(store.path("overview/overview.json"))
        if record and record["content"] == content:
            return cls(lookup, store, dict(record["checksums"]), unpack(record["counts"]))
        if not storage.is_writable(store.location):
            scratch = Scratch()
            store = IndexStore(scratch.location, scratch)
            runner = Runner(runner.progress, locally=True)
        overview = cls(lookup, store, {}, np.zeros(1 + representatives, np.int64))
        levels = overview.levels
        for level in range(min(_FIRST_STORED, len(levels) - 1), len(levels)):
            overview._array(level).create()
            checksums = []
            numbers = range(len(levels[level]))
            for name, counts in runner.map("Overview", _write_chunk, (overview, level), numbers):
                checksums.append(name)
                if not overview.checksums:
                    overview.counts[: len(counts)] += counts * 4**level
            overview.checksums[level] = checksums
        facts = {"checksums": list(overview.checksums.items()), "counts": pack(overview.counts)}
        storage.write_record(store.path("overview/overview.json"), facts | {"content": content})
        return overview

    @property
    def levels(self) -> list[Tiling]:
        """The shape and chunks of each level."""
        return halvings(self.lookup.reader.chunks)

    def read(self, level: int, box: Box) -> np.ndarray:
        """Return a window of a level."""
        if level in self.checksums:
            return assemble(self.levels[level], box, lambda number: self._read_chunk(level, number))
        if not level:
            return self.lookup.ids(box)
        finer = self.levels[level - 1].clip(box.scaled((1, 2, 2)))
        return np.ascontiguousarray(self.read(level - 1, finer)[:, ::2, ::2])

    def sample(self, stride: Triple) -> np.ndarray:
        """Return the whole image at a stride of powers of two, equal in y and x."""
        level = min(stride[2].bit_length(), len(self.levels)) - 1
        step = (stride[0], stride[1] >> level, stride[2] >> level)
        ids = np.zeros(Tiling(self.levels[level].shape, step).counts, np.uint16)
        for chunk in self.levels[level]:
            place = Box(Tiling(chunk.start, step).counts, Tiling(chunk.stop, step).counts)
            if place.size:
                ids[place.slices] = self.read(level, chunk)[sampled(chunk, step)]
        return ids

    def _array(self, level: int) -> ChunkFiles:
        return ChunkFiles(self.store.path(f"overview/{level}"), self.levels[level], "<u2")

    def _read_chunk(self, level: int, number: int) -> np.ndarray:
        ids = self._array(level).read_chunk(number)
        if checksum(ids) != self.checksums[level][number]:
            storage.remove(self.store.path("overview/overview.json"))
            raise self.store.damaged("the overview")
        return ids


def _write_chunk(shared: tuple[Overview, int], number: int) -> tuple[str, np.ndarray]:
    overview, level = shared
    ids = overview.read(level, overview.levels[level][number])
    overview._array(level).write_chunk(number, ids)
    return checksum(ids), np.bincount(ids.ravel())
