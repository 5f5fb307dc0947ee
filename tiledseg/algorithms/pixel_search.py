"""Finding every pixel's representative: a kd-tree whose leaves are searched in 16-bit vectors.

Coordinates are whole multiples of 1 / `UNIT`, so these integer distances are exact. They are held
in pairs, two to an int32, which is the form in which processors multiply and add them at once.

A block holds `LANES` representatives c as ``-2 c``, and in a last row ``|c|^2``, all times `LANES`
and with the lane added. Its product with a pixel p is ``LANES * (|c - p|^2 - |p|^2) + lane``: a
key, so that one integer minimum finds both the nearest and its distance.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from tiledseg.algorithms.embedding import PAIRS, UNIT, as_pairs, as_points
from tiledseg.algorithms.jit import aligned, inlined, intrinsic, kernel
from tiledseg.algorithms.novelty import GROWTH, LANES, nearest

NOWHERE = -1
"""The nearest representative of a pixel that has no data."""

_LANE_BITS = LANES - 1
_LARGEST_SQUARE = 2**31 // LANES - 1
_REPLACEABLE_LANES = 20
_POINTS_PER_LEAF = 16


@dataclass(frozen=True)
class CandidateTree:
    """A complete kd-tree whose leaves list the representatives most often nearest there.

    Attributes
    ----------
    axes, thresholds : ndarray of shape (leaves,)
        The split at each inner node, in heap order from entry 1.
    candidates : ndarray of shape (leaves, LANES)
        Ids of representatives.
    """

    axes: np.ndarray
    thresholds: np.ndarray
    candidates: np.ndarray

    @classmethod
    def grow(
        cls, pool: np.ndarray, owners: np.ndarray, points: np.ndarray, most_leaves: int
    ) -> "CandidateTree":
        """Split a `pool` of samples at medians. `owners` are their nearest among `points`."""
        leaves = 2 ** int(np.log2(np.clip(len(pool) / _POINTS_PER_LEAF, 1, most_leaves)))
        axes, thresholds = np.zeros(leaves, np.uint8), np.zeros(leaves, np.float32)
        members = {1: np.arange(len(pool))}
        for node in range(1, leaves):
            here = members.pop(node)
            axes[node] = pool[here[:: len(here) // 512 + 1]].var(axis=0).argmax()
            here = here[np.argsort(pool[here, axes[node]], kind="stable")]
            members[2 * node], members[2 * node + 1] = (
                here[: len(here) // 2],
                here[len(here) // 2 :],
            )
            thresholds[node] = pool[members[2 * node][-1], axes[node]]
        groups = list(members.values())
        nearby, _ = nearest(np.array([pool[group].mean(axis=0) for group in groups]), points, LANES)
        candidates = np.empty((leaves, LANES), np.int32)
        for leaf, group in enumerate(groups):
            voted, votes = np.unique(owners[group], return_counts=True)
            ranked = [*voted[np.argsort(-votes, kind="stable")].tolist(), *nearby[leaf].tolist()]
            candidates[leaf] = np.resize(list(dict.fromkeys(ranked)), LANES)
        return cls(axes, thresholds, candidates)


class ChunkSelector:
    """Novelty selection over a chunk's pixels, starting from the pilot set."""

    def __init__(self, pilot: np.ndarray, tree: CandidateTree) -> None:
        self._known, self._tree = len(pilot), tree
        self._thresholds = (tree.thresholds * UNIT).astype(np.int16)
        self._leaves = _as_blocks(pilot[tree.candidates.ravel()])
        self._blocks = _as_blocks(pilot)

    def __call__(
        self, pixels: np.ndarray, valid: np.ndarray | None, delta: float, budget: int
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """Give each pixel a representative within delta; whether it is novel is decided exactly.

        Parameters
        ----------
        pixels : ndarray of int32, shape (z, y, PAIRS, x)
        valid : ndarray of bool, shape (z, y, x), or None
        delta : float
        budget : int
            Most new representatives. Past it, selection starts again with a larger delta.

        Returns
        -------
        ids : ndarray of shape (z, y, x)
            Into the pilot set followed by `novel`; `NOWHERE` without data.
        novel : ndarray of shape (n, DIMENSIONS)
        delta : float
            The one that was reached.
        """
        rows = pixels.reshape(-1, *pixels.shape[2:])
        ids = np.zeros((len(rows), rows.shape[2]), np.int32)
        if valid is not None:
            ids[~valid.reshape(ids.shape)] = NOWHERE
        while True:
            blocks = _with_room(self._blocks, budget)
            count = _select_rows(
                rows,
                _reach(delta),
                self._tree.axes,
                self._thresholds,
                self._tree.candidates.copy(),
                aligned(self._leaves),
                blocks,
                self._known,
                self._known + budget,
                ids,
            )
            if count >= 0:
                novel = _from_blocks(blocks)[self._known : count]
                return ids.reshape(*pixels.shape[:2], -1), novel, delta
            delta *= GROWTH


class Merger:
    """Novelty selection over the chunks' representatives, up to `capacity` in all."""

    def __init__(self, pilot: np.ndarray, capacity: int) -> None:
        self._blocks = _with_room(_as_blocks(pilot), capacity - len(pilot))
        self._count, self._capacity = len(pilot), capacity

    @property
    def points(self) -> np.ndarray:
        """The representatives so far, of shape ``(n, DIMENSIONS)``."""
        return _from_blocks(self._blocks)[: self._count]

    def absorb(self, points: np.ndarray, delta: float) -> np.ndarray | None:
        """Add the novel ones among `points`, and return each one's nearest; None if it is full."""
        ids, row = np.empty(len(points), np.int32), as_pairs(points).T.copy()
        self._count = _absorb(row, _reach(delta), self._blocks, self._count, self._capacity, ids)
        return ids if self._count >= 0 else None


def _reach(delta: float) -> int:
    """Return the largest ``key + LANES * |p|^2`` that is within `delta`."""
    return int(min(min(delta, 1e6) ** 2 * UNIT**2, _LARGEST_SQUARE)) * LANES | _LANE_BITS


def _with_room(blocks: np.ndarray, count: int) -> np.ndarray:
    return aligned(np.pad(blocks, [(0, count // LANES + 1), (0, 0), (0, 0)]))


def _from_blocks(blocks: np.ndarray) -> np.ndarray:
    return as_points(blocks[:, :PAIRS].swapaxes(1, 2).reshape(-1, PAIRS)) / (-2 * LANES)


def _as_blocks(points: np.ndarray) -> np.ndarray:
    """Return ``(n, PAIRS + 1, LANES)``. Spare lanes repeat the last point, and lose the tie."""
    points = np.pad(points, [(0, -len(points) % LANES), (0, 0)], "edge")
    squares = (
        np.square(points * UNIT, dtype=float).sum(axis=1) * LANES + np.arange(len(points)) % LANES
    )
    rows = np.c_[as_pairs(points * (-2 * LANES)), squares.astype(np.int32)]
    return aligned(rows.reshape(-1, LANES, PAIRS + 1).swapaxes(1, 2))


@intrinsic
def _closest(context: Any, blocks: Any, block: Any, row: Any, x: Any) -> Any:
    """Return the least key of one block for the pixel ``row[:, x]``."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        blocks, row = (
            context.make_array(signature.args[i])(context, builder, arguments[i]) for i in (0, 2)
        )
        _, block, _, x = arguments
        int32, size, width = ir.IntType(32), x.type, builder.extract_value(row.shape, 1)
        lanes = ir.VectorType(int32, LANES)
        halves, wide = (ir.VectorType(ir.IntType(bits), 2 * LANES) for bits in (16, 32))
        first = builder.mul(block, size((PAIRS + 1) * LANES))

        def load(number: int, kind: Any) -> Any:
            address = builder.gep(blocks.data, [builder.add(first, size(number * LANES))])
            return builder.load(builder.bitcast(address, kind.as_pointer()), align=4)

        keys = load(PAIRS, lanes)
        for pair in range(PAIRS):
            at = builder.add(x, builder.mul(width, size(pair)))
            value = builder.load(builder.gep(row.data, [at]))
            value = builder.insert_element(lanes(ir.Undefined), value, int32(0))
            value = builder.bitcast(
                builder.shuffle_vector(value, value, lanes([0] * LANES)), halves
            )
            products = builder.mul(
                builder.sext(load(pair, halves), wide), builder.sext(value, wide)
            )
            even, odd = (
                builder.shuffle_vector(products, products, lanes(list(range(start, 2 * LANES, 2))))
                for start in (0, 1)
            )
            keys = builder.add(keys, builder.add(even, odd))
        name = f"llvm.vector.reduce.smin.v{LANES}i32"
        least = builder.module.declare_intrinsic(name, fnty=ir.FunctionType(int32, [lanes]))
        return builder.call(least, [keys])

    return types.int32(blocks, types.intp, row, types.intp), emit


@inlined
def _descend(row: np.ndarray, axes: np.ndarray, thresholds: np.ndarray, nodes: np.ndarray) -> None:
    """Find the leaf of every second pixel; features are smooth, so its neighbours share it.

    The whole row descends together, so that no pixel waits on its own last comparison.
    """
    halves = row.view(np.int16)
    nodes[:] = 1
    level = 1
    while level < len(axes):
        for i in range(len(nodes)):
            node = nodes[i]
            value = halves[np.uintp(axes[node] >> 1), np.uintp(4 * i + (axes[node] & 1))]
            nodes[i] = node + node + np.uint32(value > thresholds[node])
        level *= 2
    for i in range(len(nodes)):
        nodes[i] -= np.uint32(len(axes))


@inlined
def _measure(row: np.ndarray, squares: np.ndarray) -> None:
    """Set `squares` to each pixel's ``LANES * |p|^2``."""
    squares[:] = 0
    for pair in range(PAIRS):
        for x in range(len(squares)):
            low, high = np.int16(row[pair, x]), np.int16(row[pair, x] >> 16)
            squares[x] = np.int32(squares[x] + LANES * (low * low + high * high))


@inlined
def _add(pixel: np.ndarray, square: int, block: np.ndarray, first: int) -> None:
    """Put a pixel in lane `first` of a block, and in the spare lanes after it."""
    for lane in range(first, LANES):
        for pair in range(PAIRS):
            low, high = np.int16(pixel[pair]), np.int16(pixel[pair] >> 16)
            block[pair, lane] = (-2 * LANES * low) & 0xFFFF | (-2 * LANES * high) << 16
        block[PAIRS, lane] = square + lane


@kernel
def _absorb(
    row: np.ndarray, reach: int, blocks: np.ndarray, count: int, capacity: int, ids: np.ndarray
) -> int:
    """Like `_select_rows`, but each point is compared with the whole set."""
    squares = np.empty(len(ids), np.int32)
    _measure(row, squares)
    for x in range(len(ids)):
        best = 2**31 - 1
        for block in range((count + LANES - 1) // LANES):
            key = _closest(blocks, block, row, x)
            if key < best:
                best, ids[x] = key, block * LANES + (key & _LANE_BITS)
        if best > reach - squares[x]:
            if count == capacity:
                return -1
            _add(row[:, x], squares[x], blocks[count // LANES], count % LANES)
            ids[x] = count
            count += 1
    return count


@kernel
def _select_rows(
    rows: np.ndarray,
    reach: int,
    axes: np.ndarray,
    thresholds: np.ndarray,
    candidates: np.ndarray,
    leaves: np.ndarray,
    blocks: np.ndarray,
    count: int,
    capacity: int,
    ids: np.ndarray,
) -> int:
    """Fill `ids` and return the size of the set, or -1 if it would pass `capacity`."""
    height, _, width = rows.shape
    nodes = np.empty((width + 1) // 2, np.uint32)
    squares = np.empty(width, np.int32)
    evictions = np.zeros(len(leaves), np.intp)
    for y in range(height):
        row = rows[y]
        if y % 2 == 0:
            _descend(row, axes, thresholds, nodes)
        _measure(row, squares)
        for x in range(width):
            if ids[y, x] == NOWHERE:
                continue
            leaf, limit = np.uintp(nodes[x // 2]), reach - squares[x]
            key = _closest(leaves, leaf, row, x)
            found: Any = np.intp(candidates[leaf, np.uintp(key & _LANE_BITS)])
            if key > limit:
                for other in (ids[y, max(x - 1, 0)], ids[max(y - 1, 0), x]):
                    if key > limit and other != NOWHERE and other < count:
                        key = _closest(blocks, other // LANES, row, x)
                        found = other // LANES * LANES + (key & _LANE_BITS)
                block = (count - 1) // LANES
                while key > limit and block >= 0:  # The newest first: they are from nearby.
                    key = _closest(blocks, block, row, x)
                    found = block * LANES + (key & _LANE_BITS)
                    block -= 1
                if key > limit:
                    if count == capacity:
                        return -1
                    _add(row[:, x], squares[x], blocks[count // LANES], count % LANES)
                    found = count
                    count += 1
                # The leaf learns from its miss, at the cost of one of its least likely candidates.
                lane = _LANE_BITS - evictions[leaf] % _REPLACEABLE_LANES
                evictions[leaf] += 1
                candidates[leaf, lane] = found
                for pair in range(PAIRS + 1):
                    leaves[leaf, pair, lane] = blocks[found // LANES, pair, found % LANES]
                leaves[leaf, PAIRS, lane] += lane - found % LANES
            ids[y, x] = found
    return count
