"""The kernels that search blocks of representatives in 16-bit vectors.

Coordinates are whole multiples of 1 / `UNIT`, so these integer distances are exact. They are held
in pairs, two to an int32, which is the form in which processors multiply and add them at once.

A block holds `LANES` representatives c as ``-2 c``, and in a last row ``|c|^2``, all times `LANES`
and with the lane added. Its product with a pixel p is ``LANES * (|c - p|^2 - |p|^2) + lane``: a
key, so that one integer minimum finds both the nearest and its distance.

Those of a chunk's selection and of the merge share this file because they inline one search.
"""

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from tiledseg.algorithms.kernels.jit import Llvm, aligned, empty_aligned, inlined, intrinsic, kernel
from tiledseg.algorithms.selection.embedding import PAIRS, UNIT, as_pairs, as_points
from tiledseg.algorithms.selection.novelty import LANES

NOWHERE = -1
"""The nearest representative of a pixel that has no data."""

_LANE_BITS = LANES - 1
_LARGEST_SQUARE = 2**31 // LANES - 1
NO_KEY = 2**31 - 1
_KEYS_HELD = 64  # Half of the registers of AVX2.
_REPLACEABLE_LANES = 20


def reach_of(delta: float) -> int:
    """Return the largest ``key + LANES * |p|^2`` that is within `delta`."""
    return int(min(min(delta, 1e6) ** 2 * UNIT**2, _LARGEST_SQUARE)) * LANES | _LANE_BITS


def with_room(blocks: np.ndarray, count: int) -> np.ndarray:
    """Return a copy of some blocks, with room for `count` more points."""
    roomy = empty_aligned((len(blocks) + count // LANES + 1, *blocks.shape[1:]), np.int32)
    roomy[: len(blocks)] = blocks
    roomy[len(blocks) :] = 0
    return roomy


def from_blocks(blocks: np.ndarray, start: int, stop: int) -> np.ndarray:
    """Return the points from `start` to `stop`, as ``(n, DIMENSIONS)``."""
    block, lane = np.divmod(np.arange(start, stop), LANES)
    return as_points(blocks[block, :PAIRS, lane]) / (-2 * LANES)


def as_blocks(points: np.ndarray) -> np.ndarray:
    """Return ``(n, PAIRS + 1, LANES)``. Spare lanes repeat the last point, which wins ties."""
    points = np.pad(points, [(0, -len(points) % LANES), (0, 0)], "edge")
    squares = np.square(points * UNIT, dtype=float).sum(axis=1)
    with_lanes = squares * LANES + np.arange(len(points)) % LANES
    rows = np.c_[as_pairs(points * (-2 * LANES)), with_lanes.astype(np.int32)]
    return aligned(rows.reshape(-1, LANES, PAIRS + 1).swapaxes(1, 2))


@intrinsic
def _closest(context: Llvm, blocks: Llvm, block: Llvm, pixels: Llvm, places: Llvm) -> Llvm:
    """Return the least key of one block for each of a tuple of pixels.

    `pixels` has the shape ``(..., PAIRS, x)``, and `places` are flat positions of first pairs.
    Fetching a block takes longer than searching it, so several pixels share one fetch. numba does
    not emit the paired 16-bit multiply, and without it a whole command takes a third longer.
    """

    def emit(context: Llvm, builder: Llvm, signature: Llvm, arguments: Llvm) -> Llvm:
        blocks = context.make_array(signature.args[0])(context, builder, arguments[0])
        block = arguments[1]
        pixels = context.make_array(signature.args[2])(context, builder, arguments[2])
        places = cgutils.unpack_tuple(builder, arguments[3])
        int32, size = ir.IntType(32), block.type
        count = min(LANES, _KEYS_HELD // len(places))
        *_, pairs, width = cgutils.unpack_tuple(builder, pixels.shape)
        lanes = ir.VectorType(int32, count)
        halves, wide = (ir.VectorType(ir.IntType(bits), 2 * count) for bits in (16, 32))
        first = builder.mul(block, size((PAIRS + 1) * LANES))

        def load(pair: Llvm, lane: int, kind: Llvm) -> Llvm:
            at = builder.add(builder.add(first, size(lane)), builder.mul(pair, size(LANES)))
            address = builder.bitcast(builder.gep(blocks.data, [at]), kind.as_pointer())
            return builder.load(address, align=4)

        def product(column: Llvm, place: Llvm, pair: Llvm) -> Llvm:
            value = builder.gep(pixels.data, [builder.add(place, builder.mul(width, pair))])
            value = builder.insert_element(lanes(ir.Undefined), builder.load(value), int32(0))
            value = builder.shuffle_vector(value, value, lanes([0] * count))
            value = builder.bitcast(value, halves)
            products = builder.mul(builder.sext(column, wide), builder.sext(value, wide))
            even, odd = (
                builder.shuffle_vector(products, products, lanes(list(range(start, 2 * count, 2))))
                for start in (0, 1)
            )
            return builder.add(even, odd)

        # Given a constant count, LLVM would unroll for several pixels and run out of registers.
        pairs = pairs if len(places) > 1 else size(PAIRS)
        least = [lanes([NO_KEY] * count)] * len(places)
        for lane in range(0, LANES, count):
            squares = load(size(PAIRS), lane, lanes)
            sums = [cgutils.alloca_once_value(builder, squares) for _ in places]
            with cgutils.for_range(builder, pairs) as loop:
                column = load(loop.index, lane, halves)
                for total, place in zip(sums, places, strict=True):
                    term = product(column, place, loop.index)
                    builder.store(builder.add(builder.load(total), term), total)
            least = [
                builder.select(builder.icmp_signed("<", a, b), a, b)
                for a, b in zip(map(builder.load, sums), least, strict=True)
            ]
        name = f"llvm.vector.reduce.smin.v{count}i32"
        reduce = builder.module.declare_intrinsic(name, fnty=ir.FunctionType(int32, [lanes]))
        minima = [builder.call(reduce, [keys]) for keys in least]
        return context.make_tuple(builder, signature.return_type, minima)

    keys, positions = (types.UniTuple(kind, len(places)) for kind in (types.int32, types.intp))
    return keys(blocks, types.intp, pixels, positions), emit


@inlined
def _descend(row: np.ndarray, axes: np.ndarray, thresholds: np.ndarray, nodes: np.ndarray) -> None:
    """Find the leaf of every second pixel; features are smooth, so its neighbours share it.

    The whole row descends together, so that the processor can overlap the pixels' comparisons.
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
    """Set `squares` to each pixel's ``LANES * |p|^2``. Floats hold it exactly, and are faster."""
    for x in range(len(squares)):
        total = np.float32(0)
        for pair in range(PAIRS):
            low = np.float32(np.int32(np.int32(row[pair, x] << 16) >> 16))
            high = np.float32(np.int32(row[pair, x] >> 16))
            total += low * low + high * high
        squares[x] = np.int32(total) * LANES


@inlined
def _add(pixel: np.ndarray, square: int, block: np.ndarray, first: int) -> None:
    """Put a pixel in lane `first` of a block, and in the spare lanes after it."""
    for lane in range(first, LANES):
        for pair in range(PAIRS):
            low, high = np.int16(pixel[pair]), np.int16(pixel[pair] >> 16)
            block[pair, lane] = (-2 * LANES * low) & 0xFFFF | (-2 * LANES * high) << 16
        block[PAIRS, lane] = square + lane


@kernel
def match(row: np.ndarray, blocks: np.ndarray, keys: np.ndarray, ids: np.ndarray) -> None:
    """Compare each point with all blocks. The lane is cleared, so ties go to the first."""
    last = len(ids) - 1
    for x in range(0, len(ids), 4):
        places = (x, min(x + 1, last), min(x + 2, last), min(x + 3, last))
        for block in range(len(blocks)):
            closest = _closest(blocks, block, row, places)
            for i in range(4):
                at = np.uintp(places[i])
                if closest[i] < keys[at]:
                    keys[at] = closest[i] & ~_LANE_BITS
                    ids[at] = block * LANES + (closest[i] & _LANE_BITS)


@kernel
def absorb(
    row: np.ndarray,
    reach: int,
    blocks: np.ndarray,
    known: int,
    count: int,
    capacity: int,
    keys: np.ndarray,
    ids: np.ndarray,
) -> int:
    """Finish `match` from representative `known` on; return the set's size, or -1 if full."""
    squares = np.empty(len(ids), np.int32)
    _measure(row, squares)
    for x in range(len(ids)):
        best = keys[x]
        for block in range(known // LANES, (count + LANES - 1) // LANES):
            (key,) = _closest(blocks, block, row, (x,))
            if key < best:
                best, ids[x] = key & ~_LANE_BITS, block * LANES + (key & _LANE_BITS)
        if best > reach - squares[x]:
            if count == capacity:
                return -1
            _add(row[:, x], squares[x], blocks[count // LANES], count % LANES)
            ids[x] = count
            count += 1
    return count


@kernel
def _search_leaves(
    rows: np.ndarray,
    nodes: np.ndarray,
    candidates: np.ndarray,
    leaves: np.ndarray,
    keys: np.ndarray,
    ids: np.ndarray,
) -> None:
    """Search the leaf of each square of four pixels, in one or two `rows`."""
    height, _, width = rows.shape
    below = (height - 1) * PAIRS * width
    for i in range(len(nodes)):
        leaf = nodes[i]
        left, right = 2 * i, min(2 * i + 1, width - 1)
        closest = _closest(leaves, leaf, rows, (left, right, below + left, below + right))
        for corner in range(4):
            x = np.uintp(2 * i + corner % 2)
            keys[corner // 2, x] = closest[corner]
            ids[corner // 2, x] = candidates[leaf, np.uintp(closest[corner] & _LANE_BITS)]


@kernel
def select_rows(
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
    keys, guesses = np.empty((2, width + 1), np.int32), np.empty((2, width + 1), np.int32)
    evictions = np.zeros(len(leaves), np.intp)
    for y in range(height):
        row = rows[y]
        half = y & 1
        if not half:
            _descend(row, axes, thresholds, nodes)
            _search_leaves(rows[y : y + 2], nodes, candidates, leaves, keys, guesses)
        _measure(row, squares)
        for x in range(width):
            ids[y, x] = NOWHERE if ids[y, x] == NOWHERE else guesses[half, x]
        for x in range(width):
            limit = reach - squares[x]
            if keys[half, x] <= limit or ids[y, x] == NOWHERE:
                continue
            leaf = np.uintp(nodes[x // 2])
            (key,) = _closest(leaves, leaf, row, (x,))  # The leaf may have changed.
            chosen: int | np.intp = np.intp(candidates[leaf, np.uintp(key & _LANE_BITS)])
            if key > limit:
                for other in (ids[y, max(x - 1, 0)], ids[max(y - 1, 0), x]):
                    if key > limit and other != NOWHERE:
                        (key,) = _closest(blocks, other // LANES, row, (x,))
                        chosen = other // LANES * LANES + (key & _LANE_BITS)
                block = (count - 1) // LANES
                while key > limit and block >= 0:  # Newest first: those came from nearby.
                    (key,) = _closest(blocks, block, row, (x,))
                    chosen = block * LANES + (key & _LANE_BITS)
                    block -= 1
                if key > limit:
                    if count == capacity:
                        return -1
                    _add(row[:, x], squares[x], blocks[count // LANES], count % LANES)
                    chosen = count
                    count += 1
                # Cache the match in this leaf, in place of one of its least likely candidates.
                lane = _LANE_BITS - evictions[leaf] % _REPLACEABLE_LANES
                evictions[leaf] += 1
                candidates[leaf, lane] = chosen
                for pair in range(PAIRS + 1):
                    leaves[leaf, pair, lane] = blocks[chosen // LANES, pair, chosen % LANES]
                leaves[leaf, PAIRS, lane] += lane - chosen % LANES
            ids[y, x] = chosen
    return count
