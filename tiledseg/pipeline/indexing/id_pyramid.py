"""An index's ids at every 2nd, 4th, ... pixel, which make a zoomed-out view a mere look-up."""

import dataclasses
import functools
from dataclasses import dataclass

import numpy as np

from tiledseg.box import Box, Tiling, Triple, triple
from tiledseg.io import storage
from tiledseg.io.chunk_files import assemble
from tiledseg.io.hashing import checksum
from tiledseg.io.pyramid import Pyramid
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.execution.pyramids import build_levels
from tiledseg.pipeline.indexing.ids import StoredIds
from tiledseg.pipeline.indexing.store import IndexStore
from tiledseg.pipeline.source.tile_size import choose_tiles

_LEVELS_FROM_IDS = 2  # These are read from I_x nearly as fast as from files of their own.
_RECORD = "overview/levels.json"


@dataclass(frozen=True)
class IdPyramid:
    """Level n holds the global id nearest to every ``2 ** n``-th pixel in y and x.

    Attributes
    ----------
    ids : StoredIds
    store : IndexStore
        The index or, if that is read-only, a temporary folder.
    stamp : str
        Of the image's files, when all of its pixels were last found to be those of the index.
    checksums : dict
        Of each chunk of each stored level.
    """

    ids: StoredIds
    store: IndexStore
    stamp: str
    checksums: dict[int, list[str]]

    @classmethod
    def of(cls, ids: StoredIds, executor: Executor) -> "IdPyramid":
        """Check the image if its files have changed, and build the levels if they are missing."""
        store = ids.store
        stamp = ids.chunked.stamp()
        if not store.is_verified(stamp, ids.pilot.content_hash):
            tiles = choose_tiles(ids.chunked, None)
            executor.each("Checking the image", StoredIds.check, ids, tiles)
            store.mark_verified(stamp, ids.pilot.content_hash)
        record = storage.read_checked(store.path(_RECORD))
        if record and record["index"] == ids.content_hash:
            return cls(ids, store, stamp, dict(record["checksums"]))
        if store.is_read_only:
            store = IndexStore.temporary()
            executor = Executor(executor.progress, locally=True)
        empty = cls(ids, store, stamp, {})
        first = empty.first_level + _LEVELS_FROM_IDS
        finer = functools.partial(empty.read, first - 1)
        written = build_levels(
            empty._files,
            halving="first",
            executor=executor,
            stage="Overview",
            first=first,
            read_finer=finer,
        )
        checksums = {
            level: [by_chunk[number] for number in sorted(by_chunk)]
            for level, by_chunk in written.items()
        }
        record = {"index": ids.content_hash, "checksums": list(checksums.items())}
        storage.write_checked(store.path(_RECORD), record)
        return dataclasses.replace(empty, checksums=checksums)

    @property
    def levels(self) -> list[Tiling]:
        """The shape and chunks of each level."""
        return self._files.levels

    @property
    def first_level(self) -> int:
        """The finest level that has an id of its own for each pixel."""
        return (max(self.ids.chunked.stride[1:]) - 1).bit_length()

    def read(self, level: int, box: Box) -> np.ndarray:
        """Return a window of a level."""
        if level in self.checksums:
            return assemble(self.levels[level], box, lambda number: self._read_chunk(level, number))
        steps = (1, 2**level, 2**level)
        spans = zip(box.start, box.stop, steps, self.ids.chunked.stride, strict=True)
        cells = [np.arange(start, stop) * step // stride for start, stop, step, stride in spans]
        window = Box(triple(at[0] for at in cells), triple(at[-1] + 1 for at in cells))
        ids = self.ids.read_ids(window)
        for axis, at in enumerate(cells):
            ids = ids.take(at - at[0], axis)
        return ids

    def require_fresh(self, stamp: str, level: int, box: Box) -> None:
        """Raise if the pixels under a window have changed. `stamp` is that of the files now."""
        if stamp != self.stamp:
            self.ids.check(box.scaled((1, 2**level, 2**level)))

    def sample(self, stride: Triple) -> np.ndarray:
        """Return the whole image at a stride of powers of two, equal in y and x."""
        level = min(stride[2].bit_length(), len(self.levels)) - 1
        step = (stride[0], stride[1] >> level, stride[2] >> level)
        whole = self.levels[level]
        self.require_fresh(self.ids.chunked.stamp(), level, Box.of_shape(whole.shape))
        ids = np.zeros(Tiling(whole.shape, step).counts, np.uint16)
        for chunk in whole:
            place = chunk.coarsened(step)
            if place.size:
                ids[place.slices] = self.read(level, chunk)[chunk.every(step)]
        return ids

    @property
    def _files(self) -> Pyramid:
        location = self.store.path("overview")
        return Pyramid(location, self.ids.chunked.chunks, ndim=3, dtype="<u2", compression="lz4")

    def _read_chunk(self, level: int, number: int) -> np.ndarray:
        ids = self._files.array(level).read_chunk(number)
        if checksum(ids) != self.checksums[level][number]:
            if not self.store.is_read_only:
                storage.remove(self.store.path(_RECORD))
            raise self.store.damaged("the overview")
        return ids
