"""The records of an index, and their form as JSON. Changing one changes the stored format."""

import base64
import hashlib
import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from tiledseg.algorithms.channels import ChannelMix
from tiledseg.algorithms.embedding import Embedding
from tiledseg.algorithms.pilot import PilotSet
from tiledseg.algorithms.pixel_search import CandidateTree

NO_DATA = 1
"""Not 0, which is I_x's fill value, so that a lost chunk cannot pass for pixels without data."""

FIRST_ID = 2
"""A chunk's ids count from here, through the pilot set and then its own representatives."""


def pack(array: np.ndarray) -> dict[str, Any]:
    """Return a small array as JSON."""
    data = base64.b64encode(array.tobytes()).decode()
    return {"dtype": array.dtype.str, "shape": array.shape, "base64": data}


def unpack(record: dict[str, Any]) -> np.ndarray:
    """Undo `pack`. numpy makes no object array from a buffer, so this cannot run code."""
    array = np.frombuffer(base64.b64decode(record["base64"]), record["dtype"])
    return array.reshape(record["shape"]).copy()


def digest(*parts: Any) -> str:
    """Return a short name for some JSON."""
    return hashlib.blake2b(json.dumps(parts, sort_keys=True).encode(), digest_size=8).hexdigest()


@dataclass(frozen=True)
class Pilot:
    """What the pilot stage learned.

    Attributes
    ----------
    mix : ChannelMix
    set : PilotSet
    checksums : dict
        Of the pixels of each chunk that was sampled, by chunk number.
    name : str
        A digest, which ties each chunk's record to the pilot that it started from.
    """

    mix: ChannelMix
    set: PilotSet
    checksums: dict[int, str]
    name: str

    @classmethod
    def named(cls, mix: ChannelMix, chosen: PilotSet, checksums: dict[int, str]) -> "Pilot":
        """Make a pilot, and name it after its content."""
        return cls(mix, chosen, checksums, digest(cls(mix, chosen, checksums, "").to_record()))

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """All of its arrays, by their stored names."""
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
        }

    def to_record(self) -> dict[str, Any]:
        """Return the JSON."""
        return {
            "name": self.name,
            "delta": self.set.delta,
            "colours": self.set.embedding.colours,
            "checksums": list(self.checksums.items()),
            "arrays": {name: pack(array) for name, array in self.arrays.items()},
        }

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Pilot":
        """Undo `to_record`."""
        arrays = {name: unpack(array) for name, array in record["arrays"].items()}
        checksums = dict(record["checksums"])
        return cls.from_arrays(
            arrays, record["delta"], record["colours"], checksums, record["name"]
        )

    @classmethod
    def from_arrays(
        cls,
        a: dict[str, np.ndarray],
        delta: float,
        colours: int,
        checksums: dict[int, str],
        name: str,
    ) -> "Pilot":
        """Make a pilot of its `arrays` and the rest."""
        tree = CandidateTree(a["axes"], a["thresholds"], a["candidates"])
        embedding = Embedding(a["projection"], a["offset"], colours)
        chosen = PilotSet(embedding, delta, a["points"], a["weights"], tree)
        mix = ChannelMix(a["low"], a["high"], a["mix"])
        return cls(mix, chosen, checksums, name)


@dataclass(frozen=True)
class ChunkRecord:
    """The proof that a chunk is indexed.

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


@dataclass(frozen=True)
class ChunkTable:
    """A chunk after the merge: `ChunkRecord`'s checksums, and the global id of each novel point."""

    pixels: str
    ids: str | int
    table: np.ndarray


@dataclass(frozen=True)
class Merged:
    """The final representative set. Global id 0 is no data, and id n is ``points[n - 1]``.

    Attributes
    ----------
    points : ndarray of shape (n, DIMENSIONS)
    coverage : float
        No pixel is farther than this from its representative.
    content : str
        A digest of the pilot and all chunks, the same whenever the index is.
    build : str
        Unique to this merge, so that tables from another are never taken for its own.
    """

    points: np.ndarray
    coverage: float
    content: str
    build: str
