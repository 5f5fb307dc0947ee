"""Novelty selection (Paiva and Tasdizen), and the nearest-neighbour searches under it.

A point becomes a representative only if it is farther than delta from all of them. The kernels
share this file because they inline one search primitive.
"""

import math
from typing import TypeAlias

import numpy as np

from tiledseg.algorithms.kernels.jit import aligned, inlined, kernel
from tiledseg.errors import InputError

DIMENSIONS = 16
"""Coordinates per point. Fixed, so that a distance compiles to straight-line vector code."""

LANES = 32
"""Points per block. A block, of shape ``(DIMENSIONS, LANES)``, is searched all at once."""

GROWTH = 1.25
"""Factor by which delta grows when a set outgrows its budget."""

_FAR = 1e15  # Fills unused lanes; its square is still a finite float32.
_LANE_BITS = LANES - 1
_CACHED_BLOCKS = 12  # So many stay in the first-level cache while all queries pass.

Key: TypeAlias = int | np.int32


class RepresentativeSet:
    """A set that grows by novelty selection, up to `capacity` points."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._count = 0
        self._blocks = _as_blocks(np.empty((0, DIMENSIONS)), capacity)

    @property
    def points(self) -> np.ndarray:
        """The representatives in order of selection, of shape ``(n, DIMENSIONS)``."""
        return _as_points(self._blocks, self._count)

    def absorb(self, points: np.ndarray, delta: float) -> np.ndarray | None:
        """Add the novel ones among `points`, and return each point's nearest representative.

        Returns None if the set filled up.
        """
        ids = np.empty(len(points), np.int32)
        return ids if self._absorb(points, delta, ids) else None

    def add_novel(self, points: np.ndarray, delta: float) -> bool:
        """Select as `absorb` does, and return whether all fitted. Without ids it is much faster."""
        return self._absorb(points, delta, np.empty(0, np.int32))

    def _absorb(self, points: np.ndarray, delta: float, ids: np.ndarray) -> bool:
        self._count, complete = _absorb(
            _padded(points), _limit(delta), self._blocks, self._count, self._capacity, ids
        )
        return complete


def select_novel(points: np.ndarray, delta: float) -> tuple[np.ndarray, np.ndarray]:
    """Reduce points to a representative set in one pass.

    Parameters
    ----------
    points : ndarray of shape (n, d)
        At most 16 dimensions.
    delta : float
        A point farther than this from every representative becomes one.

    Returns
    -------
    representatives : ndarray of shape (m, d)
    nearest : ndarray of shape (n,)
        I_x: each point's nearest representative among those selected before it.

    Examples
    --------
    >>> import tiledseg
    >>> representatives, nearest = tiledseg.select_novel([[0.0], [0.5], [3.0], [2.5]], delta=1)
    >>> representatives.tolist(), nearest.tolist()
    ([[0.0], [3.0]], [0, 0, 1, 1])
    """
    points = np.asarray(points)
    if points.ndim != 2 or points.shape[1] > DIMENSIONS or not (np.abs(points) < _FAR / 100).all():
        raise InputError(
            f"points must be finite, and of shape (n, at most {DIMENSIONS}); not {points.shape}"
        )
    if not delta >= 0:
        raise InputError(f"`delta=` must be 0 or more, not {delta}")
    chosen = RepresentativeSet(len(points))
    ids = chosen.absorb(points, delta)
    assert ids is not None
    return chosen.points[:, : points.shape[1]], ids


def choose_delta(points: np.ndarray, target: int, floor: float) -> float:
    """Return about the smallest delta, at least `floor`, that selects at most `target` points."""
    low, high = floor, floor + float(np.linalg.norm(np.ptp(points, axis=0)))
    if RepresentativeSet(target).add_novel(points, low):
        return low
    while high > 1.02 * low:
        middle = float(np.sqrt(low * high))
        if RepresentativeSet(target).add_novel(points, middle):
            high = middle
        else:
            low = middle
    return float(f"{high:.3g}")


def nearest(queries: np.ndarray, points: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the ids of, and the distances to, each query's `k` nearest points, as ``(n, k)``."""
    ids = np.zeros((len(queries), min(k, len(points))), np.int32)
    squares = np.full(ids.shape, np.inf, np.float32)
    padded = _padded(queries)
    blocks = _as_blocks(points, len(points))
    for first in range(0, len(blocks), _CACHED_BLOCKS):
        _nearest(padded, blocks[: first + _CACHED_BLOCKS], first, ids, squares)
    return ids, np.sqrt(squares)


def _padded(points: np.ndarray) -> np.ndarray:
    if points.shape[1] == DIMENSIONS:
        return np.ascontiguousarray(points, np.float32)
    padded = np.zeros((len(points), DIMENSIONS), np.float32)
    padded[:, : points.shape[1]] = points
    return padded


def _as_blocks(points: np.ndarray, capacity: int) -> np.ndarray:
    rows = np.full((math.ceil(capacity / LANES) * LANES, DIMENSIONS), _FAR, np.float32)
    rows[: len(points)] = _padded(points)
    return aligned(rows.reshape(-1, LANES, DIMENSIONS).transpose(0, 2, 1))


def _as_points(blocks: np.ndarray, count: int) -> np.ndarray:
    return blocks.transpose(0, 2, 1).reshape(-1, DIMENSIONS)[:count].copy()


def _limit(delta: float) -> int:
    """Return the largest key of `_closest` that is within `delta`."""
    return int(np.float32(min(delta, 1e12) ** 2).view(np.int32)) | _LANE_BITS


@inlined
def _closest(blocks: np.ndarray, block: int, points: np.ndarray, row: int) -> Key:
    """Search one block for ``points[row]``, and return a key.

    The key is the bits of the least squared distance with the lane in place of the last five, so
    one integer minimum finds both.
    """
    least = np.int32(2**31 - 1)
    for lane in range(LANES):
        square = np.float32(0)
        for axis in range(DIMENSIONS):
            gap = points[row, axis] - blocks[block, axis, lane]
            square += gap * gap
        least = min(least, np.int32(np.float32(square).view(np.int32) & ~_LANE_BITS | lane))
    return least


@kernel
def _absorb(
    points: np.ndarray,
    limit: int,
    blocks: np.ndarray,
    count: int,
    capacity: int,
    ids: np.ndarray,
) -> tuple[int, bool]:
    for i in range(len(points)):
        best: Key = 2**31 - 1
        closest: Key = 0
        for block in range((count + LANES - 1) // LANES):
            key = _closest(blocks, block, points, i)
            if key < best:
                best = key
                closest = block * LANES + (key & _LANE_BITS)
                if best <= limit and not len(ids):  # Then any that is near enough will do.
                    break
        if best > limit:
            if count == capacity:
                return count, False
            for axis in range(DIMENSIONS):
                blocks[count // LANES, axis, count % LANES] = points[i, axis]
            closest = count
            count += 1
        if len(ids):
            ids[i] = closest
    return count, True


@kernel
def _nearest(
    queries: np.ndarray, blocks: np.ndarray, first: int, ids: np.ndarray, squares: np.ndarray
) -> None:
    """Improve each query's list with the blocks from `first` on."""
    last = ids.shape[1] - 1
    sums = np.empty(LANES, np.float32)
    for i in range(len(queries)):
        for block in range(first, len(blocks)):
            key = _closest(blocks, block, queries, i) & ~_LANE_BITS
            if key > np.float32(squares[i, last]).view(np.int32):
                continue
            sums[:] = 0
            for axis in range(DIMENSIONS):
                value = queries[i, axis]
                for lane in range(len(sums)):
                    gap = value - blocks[block, axis, lane]
                    sums[lane] += gap * gap
            for lane in range(LANES):
                if sums[lane] < squares[i, last]:
                    rank = last
                    while rank and squares[i, rank - 1] > sums[lane]:
                        squares[i, rank], ids[i, rank] = squares[i, rank - 1], ids[i, rank - 1]
                        rank -= 1
                    squares[i, rank], ids[i, rank] = sums[lane], block * LANES + lane
