"""Reading a finished index: global ids and pixels, both checked against their checksums."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from tiledseg.algorithms.channels import ChannelMix
from tiledseg.algorithms.labelling import look_up
from tiledseg.box import Box
from tiledseg.io.block import Block, checksum
from tiledseg.pipeline.reader import Reader
from tiledseg.pipeline.records import FIRST_ID
from tiledseg.pipeline.store import IndexStore


class Indexed(Protocol):
    """An image whose pixels have representatives, stored or not."""

    @property
    def reader(self) -> Reader:
        """The image."""

    @property
    def mix(self) -> ChannelMix:
        """The scaling of its channels."""

    def pixels(self, tile: Box) -> Block:
        """Read whole chunks with their halo."""

    def ids(self, box: Box) -> np.ndarray:
        """Return a chunk's global ids."""


@dataclass(frozen=True)
class Lookup:
    """All that a task needs of an index; small enough to send to every worker."""

    store: IndexStore
    reader: Reader
    mix: ChannelMix
    pilot_size: int
    build: str

    def pixels(self, tile: Box) -> Block:
        """Read whole chunks with their halo; raise if they are not the pixels that were indexed."""
        block = self.reader.read(tile)
        for number in self.reader.chunks.touching(tile):
            chunk = self.reader.chunks[number]
            expected = self.store.read_table(number, self.build).pixels
            self.store.require_same(block.crop(self.reader.window(chunk)), chunk, expected)
        return block

    def ids(self, box: Box) -> np.ndarray:
        """Return each pixel's global id: 0 for no data, else 1 + its representative."""
        chunks, ids = self.reader.chunks, np.empty(box.shape, np.uint16)
        stored = self.store.ids(chunks)
        shared = np.r_[np.zeros(FIRST_ID), 1 : self.pilot_size + 1].astype(np.uint16)
        for number in chunks.touching(box):
            chunk, entry = chunks[number], self.store.read_table(number, self.build)
            table, part = np.concatenate([shared, entry.table]), chunk & box
            place = part.within(box).slices
            if isinstance(entry.ids, int):
                ids[place] = table[entry.ids]
                continue
            local = stored.read_chunk(number)
            if checksum(local) != entry.ids:
                raise self.store.damaged(f"I_x at or around {chunk}", self.build)
            ids[place] = look_up(table, local[part.within(chunk).slices])
        return ids
