"""The two sources of each pixel's representative: an index's store, and selection on the fly."""

import abc
import functools
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from tiledseg.algorithms.labelling import look_up
from tiledseg.algorithms.novelty import DIMENSIONS, nearest
from tiledseg.box import Box, Triple, triple
from tiledseg.io.block import Block
from tiledseg.io.hashing import checksum
from tiledseg.pipeline.indexing.records import FIRST_ID, NO_DATA, Pilot
from tiledseg.pipeline.indexing.select import Selection
from tiledseg.pipeline.indexing.store import IndexStore
from tiledseg.pipeline.source.chunked_image import ChunkedImage


@dataclass(frozen=True)
class ChunkIds:
    """The ids in and around one chunk. 0 is no data, and n is representative ``n - 1``.

    Attributes
    ----------
    box : Box
    ids : ndarray of uint16, shape (z, y, x)
    own_ids : ndarray of uint16, shape (z, y, x)
        The same, but counting on through `novel` for pixels that only borrow a representative.
    novel : ndarray of shape (n, DIMENSIONS)
        Points that are far from all of a model's representatives. An index has none.
    """

    box: Box
    ids: np.ndarray
    own_ids: np.ndarray
    novel: np.ndarray = field(default_factory=lambda: np.empty((0, DIMENSIONS), np.float32))


@dataclass(frozen=True)
class IdSource(abc.ABC):
    """An image whose pixels have representatives. It is small enough to send to every worker.

    `content_hash` changes whenever a pixel or an id might.
    """

    chunked: ChunkedImage
    pilot: Pilot
    representatives: np.ndarray
    content_hash: str

    def read(self, tile: Box) -> Block:
        """Read whole chunks with their halo."""
        return self.chunked.read(tile)

    @abc.abstractmethod
    def of_block(self, block: Block, margin: Triple) -> Callable[[Box], ChunkIds]:
        """Return what gives the ids of any chunk in `block`, and of at least `margin` around it."""


@dataclass(frozen=True)
class StoredIds(IdSource):
    """A finished index. Pixels and ids are checked against their checksums as they are read."""

    store: IndexStore
    merge_id: str

    def read(self, tile: Box) -> Block:
        """Read whole chunks with their halo; raise if they are not the pixels that were indexed."""
        chunked, block = self.chunked, self.chunked.read(tile)
        for number in chunked.chunks.touching(tile):
            chunk, table = chunked.chunks[number], self.store.read_table(number, self.merge_id)
            found = chunked.features.checksum(block.crop(chunked.window(chunk)))
            self.store.require_same(found, table.pixels, chunk)
        return block

    def check(self, box: Box) -> None:
        """Raise if any pixel of the chunks that `box` touches has changed."""
        for group in self.chunked.groups.cells_in(box):
            self.read(group)

    def of_block(self, block: Block, margin: Triple) -> Callable[[Box], ChunkIds]:
        """Read the ids of the whole block, when the first chunk asks for them."""
        whole = functools.cache(lambda: self.read_ids(block.box))

        def of_chunk(chunk: Box) -> ChunkIds:
            box = self.chunked.window(chunk)
            ids = whole()[box.within(block.box).slices]
            return ChunkIds(box, ids, ids)

        return of_chunk

    def read_ids(self, box: Box) -> np.ndarray:
        """Return the global ids of any window."""
        chunks, ids = self.chunked.chunks, np.empty(box.shape, np.uint16)
        stored = self.store.ids(chunks)
        shared = np.r_[np.zeros(FIRST_ID), 1 : len(self.pilot.set.points) + 1].astype(np.uint16)
        for number in chunks.touching(box):
            chunk, entry = chunks[number], self.store.read_table(number, self.merge_id)
            table, part = np.concatenate([shared, entry.table]), chunk & box
            if table.max() > len(self.representatives):  # Kernels would read out of bounds.
                raise self.store.damaged("the set of representatives", self.merge_id)
            if isinstance(entry.ids, int):
                ids[part.within(box).slices] = table[entry.ids]
                continue
            local = stored.read_chunk(number)
            if checksum(local) != entry.ids:
                raise self.store.damaged(f"I_x at or around {chunk}", self.merge_id)
            ids[part.within(box).slices] = look_up(table, local[part.within(chunk).slices])
        return ids


@dataclass(frozen=True)
class ComputedIds(IdSource):
    """A model's view of an image: each chunk is selected afresh, and nothing is kept."""

    @functools.cached_property
    def selection(self) -> Selection:
        """Selects from the model's pilot set."""
        return Selection(self.chunked, self.pilot)

    def of_block(self, block: Block, margin: Triple) -> Callable[[Box], ChunkIds]:
        """Select in each chunk and its own margin, so that no id depends on the tile."""
        stride = np.array(self.chunked.features.stride)
        margin = triple(-(np.negative(margin) // stride) * stride)

        def of_chunk(chunk: Box) -> ChunkIds:
            window = block.crop(self.chunked.window(chunk))
            box = chunk.grown(margin) & window.box
            record, found = self.selection(window, box)
            local = np.full(box.shape, record.ids, np.uint16) if found is None else found
            local = local - np.uint16(NO_DATA)
            known = np.arange(1 + len(self.pilot.set.points))
            borrowed = 1 + nearest(record.novel, self.representatives, 1)[0][:, 0]
            own = 1 + len(self.representatives) + np.arange(len(record.novel))
            tables = (np.r_[known, added].astype(np.uint16) for added in (borrowed, own))
            ids, own_ids = (look_up(table, local) for table in tables)
            return ChunkIds(box, ids, own_ids, record.novel)

        return of_chunk
