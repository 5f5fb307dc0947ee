"""The two sources of each pixel's representative: an index's store, and selection on the fly."""

import abc
import functools
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from tiledseg.algorithms.kernels.interpolation import fill_gaps
from tiledseg.algorithms.labelling.published import look_up
from tiledseg.algorithms.selection.novelty import DIMENSIONS, nearest
from tiledseg.box import Box, Tiling, Triple, triple
from tiledseg.io.block import Block
from tiledseg.io.hashing import checksum
from tiledseg.pipeline.indexing.records import FIRST_ID, NO_DATA, UNINDEXED, ChunkTable, Pilot
from tiledseg.pipeline.indexing.select import Selection
from tiledseg.pipeline.indexing.store import IndexStore, Pages
from tiledseg.pipeline.indexing.tokens import Tokens
from tiledseg.pipeline.source.chunked_image import ChunkedImage


@dataclass(frozen=True)
class ChunkIds:
    """The ids in and around one chunk. 0 is no data, and n is representative ``n - 1``.

    Attributes
    ----------
    box : Box
        In pixels.
    stride : tuple of int
    valid : ndarray of bool, or None
        Which pixels of `box` have data, if not all.
    ids : ndarray of uint16, shape (z, y, x)
        Of the pixels in `box` that lie on multiples of `stride`.
    own_ids : ndarray of uint16, shape (z, y, x)
        The same, but counting on through `novel` for pixels that only borrow a representative.
    novel : ndarray of shape (n, DIMENSIONS)
        Points that are far from all of a model's representatives. An index has none.
    lenders : ndarray of shape (n,)
        The id that each of those borrows.
    """

    box: Box
    stride: Triple
    valid: np.ndarray | None
    ids: np.ndarray
    own_ids: np.ndarray
    novel: np.ndarray = field(default_factory=lambda: np.empty((0, DIMENSIONS), np.float32))
    lenders: np.ndarray = field(default_factory=lambda: np.empty(0, np.intp))

    @property
    def cells(self) -> Box:
        """Where `ids` lie on the grid of ids."""
        return self.box.coarsened(self.stride)

    def nearest_cells(self, axis: int, pixels: np.ndarray) -> np.ndarray:
        """Return the positions in `ids` that are nearest to coordinates along one axis."""
        step = self.stride[axis]
        cells = (pixels + (step - 1) // 2) // step - self.cells.start[axis]
        return np.clip(cells, 0, self.ids.shape[axis] - 1)

    def at_pixels(self, box: Box, own: bool = False) -> np.ndarray:
        """Give every pixel of `box` that has data the nearest id that has data too."""
        ids = self.own_ids if own else self.ids
        if self.stride == (1, 1, 1):
            return ids[box.within(self.box).slices]
        if self.valid is not None:
            ids = fill_gaps(ids, ids != 0) if ids.any() else np.ones_like(ids)
        for axis in (2, 1, 0):
            pixels = np.arange(box.start[axis], box.stop[axis])
            ids = ids.take(self.nearest_cells(axis, pixels), axis)
        if self.valid is not None:
            ids[~self.valid[box.within(self.box).slices]] = 0
        return ids


@dataclass(frozen=True)
class IdSource(abc.ABC):
    """An image whose pixels have representatives. It is small enough to send to every worker.

    `content_hash` changes whenever a pixel or an id might. `token_folder` holds stored `tokens`.
    """

    chunked: ChunkedImage
    pilot: Pilot
    representatives: np.ndarray
    content_hash: str
    token_folder: str | None = field(default=None, kw_only=True)

    @functools.cached_property
    def tokens(self) -> Tokens | None:
        """The features of a pretrained network, if there is one."""
        network = self.chunked.features.network
        if not (network and self.pilot.tokens):
            return None
        return Tokens(self.chunked, network, self.pilot.tokens, self.token_folder)

    def read(self, tile: Box) -> Block:
        """Read whole chunks with their halo."""
        return self.chunked.read(tile)

    def is_indexed(self, number: int) -> bool:
        """Return whether a chunk has ids."""
        return True

    def check(self, box: Box) -> None:  # noqa: B027
        """Raise if pixels in `box` have changed. Without an index, `content_hash` covers that."""

    @abc.abstractmethod
    def of_block(self, block: Block, margin: Triple) -> Callable[[Box], ChunkIds]:
        """Return what gives the ids of any chunk in `block`, and of at least `margin` around it."""


@dataclass(frozen=True)
class StoredIds(IdSource):
    """A finished index. Pixels and ids are checked against their checksums as they are read."""

    store: IndexStore
    shards: Tiling
    merge_id: str
    indexed: frozenset[int] | None

    def is_indexed(self, number: int) -> bool:
        """Return whether a chunk has ids. An index for some regions lacks the others."""
        return self.indexed is None or number in self.indexed

    def read(self, tile: Box) -> Block:
        """Read whole chunks with their halo; raise if they are not the pixels that were indexed."""
        chunked = self.chunked
        block = chunked.read(tile)
        for number in filter(self.is_indexed, chunked.chunks.touching(tile)):
            chunk = chunked.chunks[number]
            expected = self._table(number).pixels
            actual = chunked.features.checksum(block.crop(chunked.window(chunk)))
            self.store.require_same(actual, expected, chunk)
        return block

    def check(self, box: Box) -> None:
        """Raise if any pixel of the chunks that `box` touches has changed."""
        for group in self.chunked.groups.cells_in(box):
            if any(map(self.is_indexed, self.chunked.chunks.touching(group))):
                self.read(group)

    def of_block(self, block: Block, margin: Triple) -> Callable[[Box], ChunkIds]:
        """Read the ids of the whole block, when the first chunk asks for them."""
        stride = self.chunked.stride
        cells = block.box.coarsened(stride)
        whole = functools.cache(lambda: self.read_ids(cells))

        def of_chunk(chunk: Box) -> ChunkIds:
            box = self.chunked.window(chunk)
            ids = whole()[box.coarsened(stride).within(cells).slices]
            return ChunkIds(box, stride, block.valid_in(box), ids, ids)

        return of_chunk

    @functools.cached_property
    def _pages(self) -> Pages:
        return Pages(self.chunked.chunks, self.shards)

    def _table(self, number: int) -> ChunkTable:
        return self.store.read_table(self._pages.place(number), self.merge_id)

    def read_ids(self, box: Box) -> np.ndarray:
        """Return the global ids in any window of the grid of ids."""
        chunks = self.chunked.chunks
        stride = self.chunked.stride
        stored = self.store.ids(self.shards, stride)
        read_shard = functools.cache(stored.read_chunk)
        of_pilot = np.r_[np.zeros(FIRST_ID), 1 : len(self.pilot.set.points) + 1].astype(np.uint16)
        ids = np.empty(box.shape, np.uint16)
        for number in chunks.touching(box.scaled(stride)):
            entry = self._table(number) if self.is_indexed(number) else UNINDEXED
            to_global = np.concatenate([of_pilot, entry.table])
            if to_global.max() > len(self.representatives):  # Kernels would read out of bounds.
                raise self.store.damaged("the set of representatives", self.merge_id)
            cells = chunks[number].coarsened(stride)
            wanted = cells & box
            if isinstance(entry.ids, int):
                ids[wanted.within(box).slices] = to_global[entry.ids]
                continue
            shard = stored.chunks.number(cells.start)
            local = read_shard(shard)[cells.within(stored.chunks[shard]).slices]
            if checksum(local) != entry.ids:
                raise self.store.damaged(f"I_x at or around {chunks[number]}", self.merge_id)
            ids[wanted.within(box).slices] = look_up(to_global, local[wanted.within(cells).slices])
        return ids


@dataclass(frozen=True)
class ComputedIds(IdSource):
    """A model's view of an image: each chunk is selected afresh, and nothing is kept."""

    @classmethod
    def of(
        cls, chunked: ChunkedImage, pilot: Pilot, points: np.ndarray, name: str = ""
    ) -> "ComputedIds":
        """Return the ids of an image that may have an exposure of its own."""
        return cls(chunked, replace(pilot, mix=chunked.own_mix(pilot.mix)), points, name)

    @functools.cached_property
    def selection(self) -> Selection:
        """Selects from the model's pilot set."""
        return Selection(self.chunked, self.pilot)

    def of_block(self, block: Block, margin: Triple) -> Callable[[Box], ChunkIds]:
        """Select in each chunk and its own margin, so that no id depends on the tile."""
        stride = np.array(self.chunked.features.stride)
        margin = triple(np.ceil(margin / stride) * stride)

        def of_chunk(chunk: Box) -> ChunkIds:
            window = block.crop(self.chunked.window(chunk))
            box = chunk.grown(margin) & window.box
            record, local = self.selection(window, box)
            if local is None:
                local = np.full(box.coarsened(self.chunked.stride).shape, record.ids, np.uint16)
            local = local - np.uint16(NO_DATA)
            of_pilot = np.arange(1 + len(self.pilot.set.points))
            closest, _ = nearest(record.novel, self.representatives, 1)
            lenders = 1 + closest[:, 0]
            of_novel = 1 + len(self.representatives) + np.arange(len(record.novel))
            return ChunkIds(
                box,
                self.chunked.stride,
                block.valid_in(box),
                ids=look_up(np.r_[of_pilot, lenders].astype(np.uint16), local),
                own_ids=look_up(np.r_[of_pilot, of_novel].astype(np.uint16), local),
                novel=record.novel,
                lenders=lenders,
            )

        return of_chunk
