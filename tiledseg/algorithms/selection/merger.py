"""Novelty selection over the representatives that the chunks have found."""

import math
from dataclasses import dataclass

import numpy as np

from tiledseg.algorithms.selection import block_search
from tiledseg.algorithms.selection.block_search import (
    NO_KEY,
    as_blocks,
    from_blocks,
    reach_of,
    with_room,
)
from tiledseg.algorithms.selection.embedding import UNIT, as_pairs
from tiledseg.algorithms.selection.novelty import LANES


@dataclass(frozen=True)
class Matches:
    """Points, and the nearest to each among the first `known` of a `Merger`'s set.

    Attributes
    ----------
    points : ndarray of shape (n, DIMENSIONS)
    known : int
    keys, ids : ndarray of int32, shape (n,)
        The nearest's key without its lane, and its position in the set.
    """

    points: np.ndarray
    known: int
    keys: np.ndarray
    ids: np.ndarray


class Merger:
    """Novelty selection over the chunks' representatives, up to `capacity` in all.

    The set only grows. So an earlier copy can `match` points on any worker, which is most of the
    work, and `absorb` gives the same result however old that copy was.
    """

    def __init__(self, pilot: np.ndarray, capacity: int) -> None:
        self._blocks = with_room(as_blocks(pilot), capacity - len(pilot))
        self._count = len(pilot)
        self._capacity = capacity

    def __reduce__(self) -> tuple[object, ...]:
        return Merger, (self.points, self._capacity)  # Pickled blocks would lose their alignment.

    @property
    def points(self) -> np.ndarray:
        """The representatives so far, of shape ``(n, DIMENSIONS)``."""
        return from_blocks(self._blocks, 0, self._count)

    def copy(self) -> "Merger":
        """Return the set as it is now, with no room to grow."""
        return Merger(self.points, self._count)

    def match(self, points: np.ndarray) -> Matches:
        """Find the nearest so far to each of ``(n, DIMENSIONS)`` points."""
        keys = np.full(len(points), NO_KEY, np.int32)
        ids = np.empty(len(points), np.int32)
        filled = self._blocks[: math.ceil(self._count / LANES)]
        block_search.match(as_pairs(points).T.copy(), filled, keys, ids)
        return Matches(points, self._count, keys, ids)

    def uncovered(self, points: np.ndarray, delta: float) -> np.ndarray:
        """Return those of ``(n, DIMENSIONS)`` points that have no representative within `delta`."""
        squares = np.square(points * UNIT, dtype=float).sum(axis=1)
        return points[self.match(points).keys + LANES * squares > reach_of(delta)]

    def absorb(self, matches: Matches, delta: float) -> np.ndarray | None:
        """Add the novel points, and return each point's nearest; None if the set is full."""
        ids = matches.ids.copy()
        self._count = block_search.absorb(
            row=as_pairs(matches.points).T.copy(),
            reach=reach_of(delta),
            blocks=self._blocks,
            known=matches.known,
            count=self._count,
            capacity=self._capacity,
            keys=matches.keys,
            ids=ids,
        )
        return ids if self._count >= 0 else None
