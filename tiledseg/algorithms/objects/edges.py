"""Weights of the edges between neighbouring pixels, as 16-bit floats that sort as integers."""

import itertools
import math
import operator
from collections.abc import Iterable, Sequence

import numpy as np

from tiledseg.algorithms.kernels.jit import kernel
from tiledseg.algorithms.labelling.smoothing import flat_jumps
from tiledseg.algorithms.objects.spanning import HEAD, NAME, TAIL, UNREACHED, WEIGHT
from tiledseg.box import Triple

_DROPPED_BITS = 15  # Leaves a float32's exponent and eight bits of its fraction.
_LAST_RESORT = 0xFE00


def edge_weights(
    planes: Iterable[np.ndarray], valid: np.ndarray | None, shape: Triple, offsets: Sequence[Triple]
) -> np.ndarray:
    """Return squared distances between neighbours, of shape ``(len(offsets), z, y, x)``.

    `planes` are the coordinates, each ``(z, y, x)``, and are held one at a time. An edge that
    touches a pixel without data is the heaviest of all, so that an island still gets a class.
    """
    jumps = flat_jumps(offsets, shape)
    squares = np.zeros((len(offsets), math.prod(shape)), np.float32)
    for plane in planes:
        _add_squares(np.ascontiguousarray(plane, np.float32).ravel(), jumps, squares)
    bits = squares.view(np.uint32)
    bits >>= _DROPPED_BITS
    weights = bits.astype(np.uint16).reshape(len(offsets), *shape)
    for along, step, jump in zip(weights, offsets, jumps, strict=True):
        if valid is not None:
            along[~(valid & np.roll(valid, -jump))] = _LAST_RESORT
        for axis in np.flatnonzero(step):
            along.swapaxes(0, axis)[-1 if step[axis] > 0 else 0] = UNREACHED
    return weights


def candidate_edges(
    weights: np.ndarray, offsets: Sequence[Triple], nodes: np.ndarray
) -> np.ndarray:
    """List the edges that may be in the minimum spanning tree, as `contract` takes them.

    The heaviest edge of a triangle never is, which rules out two in three. `nodes` has the node
    of each pixel. An edge's name is its pixel's flat position times ``len(offsets)``, plus the
    number of its offset, and edges are in order of name.
    """
    # An offset that points backwards has no edge, since it leaves a box that is one pixel thick.
    jumps = np.maximum(flat_jumps(offsets, weights.shape[1:]), 0)
    flat = weights.reshape(len(offsets), len(nodes))
    is_kept = flat != UNREACHED
    for first, second in itertools.permutations(range(len(offsets)), 2):
        both = tuple(map(operator.add, offsets[first], offsets[second]))
        if both in offsets:
            # In order of name, so that the last of equal weights is the heaviest.
            size = max(len(nodes) - jumps[first], 0)
            early = np.s_[first, :size]
            middle = np.s_[offsets.index(both), :size]
            late = np.s_[second, jumps[first] :]
            is_kept[early] &= flat[early] <= np.maximum(flat[middle], flat[late])
            is_kept[middle] &= (flat[middle] < flat[early]) | (flat[middle] <= flat[late])
            is_kept[late] &= flat[late] < np.maximum(flat[early], flat[middle])
    room = np.empty((int(np.count_nonzero(is_kept)) + 1, 4), np.uint32)
    return _listed(flat, is_kept, tuple(jumps.tolist()), nodes, room)


def decode(weights: np.ndarray) -> np.ndarray:
    """Return weights as float32 squared distances."""
    bits = np.minimum(weights, _LAST_RESORT).astype(np.uint32) << _DROPPED_BITS
    return bits.view(np.float32)


@kernel
def _add_squares(plane: np.ndarray, jumps: np.ndarray, squares: np.ndarray) -> None:
    for number in range(len(jumps)):
        ahead = plane[max(jumps[number], 0) :]
        total = squares[number]
        for i in range(len(ahead)):
            gap = ahead[i] - plane[i]
            total[i] += gap * gap


@kernel
def _listed(
    weights: np.ndarray,
    is_kept: np.ndarray,
    jumps: tuple[int, ...],
    nodes: np.ndarray,
    edges: np.ndarray,
) -> np.ndarray:
    """Fill `edges`, and return the rows used. A tuple has its length compiled in, for speed."""
    count = np.uint64(0)
    last = len(nodes) - 1
    for pixel in range(len(nodes)):
        for number in range(len(jumps)):
            head, tail = nodes[pixel], nodes[np.uint32(min(pixel + jumps[number], last))]
            edges[count, HEAD], edges[count, TAIL] = head, tail
            edges[count, WEIGHT] = weights[number, pixel]
            edges[count, NAME] = pixel * len(jumps) + number
            count += np.uint64(is_kept[number, pixel] & (head != tail))  # This saves a branch.
    return edges[:count]
