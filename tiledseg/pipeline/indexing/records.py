"""The records of an index, and their form as JSON. Changing one changes the stored format."""

import base64
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tiledseg import old_formats
from tiledseg.algorithms.features.channels import ChannelMix
from tiledseg.algorithms.pretrained.token_space import TokenSpace
from tiledseg.algorithms.selection.candidate_tree import CandidateTree
from tiledseg.algorithms.selection.embedding import Embedding, as_pairs, as_points
from tiledseg.algorithms.selection.pilot import PilotSet
from tiledseg.io.hashing import digest
from tiledseg.json_types import Record

NO_DATA = 1
"""Not 0, which is I_x's fill value, so that a lost chunk is never read as no data."""

FIRST_ID = 2
"""A chunk's ids count from here, through the pilot set and then its own representatives."""


def pack(array: np.ndarray) -> Record:
    """Return a small array as JSON."""
    data = base64.b64encode(array.tobytes()).decode()
    return {"dtype": array.dtype.str, "shape": array.shape, "base64": data}


def unpack(record: Record) -> np.ndarray:
    """Undo `pack`. numpy makes no object array from a buffer, so this cannot run code."""
    array = np.frombuffer(base64.b64decode(record["base64"]), record["dtype"])
    return array.reshape(record["shape"]).copy()


def unpack_all(records: Record) -> dict[str, np.ndarray]:
    """Undo `pack` for some arrays by name."""
    return {name: unpack(record) for name, record in records.items()}


@dataclass(frozen=True)
class Pilot:
    """What the pilot stage learned. An index and a model both hold one.

    Attributes
    ----------
    mix : ChannelMix
    set : PilotSet
    checksums : dict
        Of the pixels of each chunk that was sampled, by chunk number. A model keeps none.
    tokens : TokenSpace or None
        For a pretrained network.
    """

    mix: ChannelMix
    set: PilotSet
    checksums: dict[int, str]
    tokens: TokenSpace | None = None

    @classmethod
    def from_parts(cls, settings: Record, arrays: dict[str, np.ndarray]) -> "Pilot":
        """Undo `settings` and `arrays`."""
        tree = CandidateTree(arrays["axes"], arrays["thresholds"], arrays["candidates"])
        embedding = Embedding(arrays["projection"], arrays["offset"], settings["colours"])
        chosen = PilotSet(embedding, settings["delta"], arrays["points"], arrays["weights"], tree)
        knee = old_formats.pilot_settings(settings)["knee"]
        mix = ChannelMix(arrays["low"], arrays["high"], arrays["mix"], knee)
        tokens = TokenSpace.from_arrays(arrays) if "token_axes" in arrays else None
        return cls(mix, chosen, dict(settings.get("checksums", ())), tokens)

    @property
    def settings(self) -> Record:
        """Its numbers, by their stored names."""
        settings = {"delta": self.set.delta, "colours": self.set.embedding.colours}
        return old_formats.stored_pilot_settings(settings | {"knee": self.mix.knee})

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """Its arrays, by their stored names."""
        return {
            "low": self.mix.low,
            "high": self.mix.high,
            "mix": self.mix.matrix,
            "projection": self.set.embedding.matrix,
            "offset": self.set.embedding.offset,
            "points": self.set.points,
            "weights": self.set.weights,
            "axes": self.set.tree.axes,
            "thresholds": self.set.tree.thresholds,
            "candidates": self.set.tree.candidates,
            **(self.tokens.arrays if self.tokens else {}),
        }

    @cached_property
    def content_hash(self) -> str:
        """Ties each chunk's record to the pilot that it started from."""
        return digest(self.to_record(""))

    def to_record(self, content_hash: str) -> Record:
        """Return the JSON of an index's pilot."""
        arrays = {name: pack(array) for name, array in self.arrays.items()}
        checksums = list(self.checksums.items())
        return {"name": content_hash, **self.settings, "checksums": checksums, "arrays": arrays}


@dataclass(frozen=True)
class ChunkRecord:
    """The record that marks a chunk as indexed.

    Attributes
    ----------
    pixels : str
        Checksum of the chunk and its halo: all that its ids depend on.
    ids : str or int
        Checksum of its I_x; or, if all pixels have one id, that id, and no I_x is stored.
    delta : float
    novel : ndarray of shape (n, DIMENSIONS)
    """

    pixels: str
    ids: str | int
    delta: float
    novel: np.ndarray

    @classmethod
    def from_record(cls, record: Record) -> "ChunkRecord":
        """Undo `to_record`."""
        novel = unpack(record["novel"])
        novel = novel if old_formats.holds_plain_points(novel) else as_points(novel)
        return cls(record["pixels"], record["ids"], record["delta"], novel)

    def to_record(self) -> Record:
        """Return the JSON."""
        return vars(self) | {"novel": pack(as_pairs(self.novel))}


@dataclass(frozen=True)
class ChunkTable:
    """A chunk after the merge: `ChunkRecord`'s checksums, and the global id of each novel point."""

    pixels: str
    ids: str | int
    table: np.ndarray


UNINDEXED = ChunkTable("", NO_DATA, np.empty(0, np.uint16))


@dataclass(frozen=True)
class Merged:
    """The final representative set. Global id 0 is no data, and id n is ``points[n - 1]``.

    Attributes
    ----------
    points : ndarray of shape (n, DIMENSIONS)
    coverage : float
        No pixel is farther than this from its representative.
    index_hash : str
        A hash of the pilot and all chunks. Equal indexes have equal hashes.
    merge_id : str
        Unique to this merge, so that the tables of another merge are recognised.
    chunks : frozenset of int, or None
        The chunks that are indexed, if not all. The others count as having no data.
    """

    points: np.ndarray
    coverage: float
    index_hash: str
    merge_id: str
    chunks: frozenset[int] | None = None

    def covers(self, numbers: Collection[int] | None) -> bool:
        """Return whether these chunks, or with None all chunks, are indexed."""
        return self.chunks is None or (numbers is not None and self.chunks.issuperset(numbers))
