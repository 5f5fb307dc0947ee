"""Weights of the edges between neighbouring pixels, as 16-bit floats that sort as integers."""

from collections.abc import Iterable, Sequence

import numpy as np

from tiledseg.algorithms.kernels.jit import kernel
from tiledseg.algorithms.labelling.smoothing import flat_jumps
from tiledseg.algorithms.objects.spanning import UNREACHED
from tiledseg.box import Triple

_DROPPED_BITS = 15  # Leaves a float32's exponent and eight bits of its fraction.
_LAST_RESORT = 0xFE00


def edge_weights(
    planes: Iterable[np.ndarray], valid: np.ndarray | None, shape: Triple, offsets: Sequence[Triple]
) -> np.ndarray:
    """Return squared distances between neighbours, of shape ``(z, y, x, len(offsets))``.

    `planes` are the coordinates, each ``(z, y, x)``, and are held one at a time. An edge that
    touches a pixel without data is the heaviest of all, so that an island still gets a class.
    """
    jumps = flat_jumps(offsets, shape)
    squares = np.zeros((len(offsets), np.prod(shape)), np.float32)
    for plane in planes:
        _add_squares(np.ascontiguousarray(plane, np.float32).ravel(), jumps, squares)
    weights = np.empty((*shape, len(offsets)), np.uint16)
    _encode(squares.view(np.uint32), weights.reshape(-1, len(offsets)))
    for number, (step, jump) in enumerate(zip(offsets, jumps, strict=True)):
        along = weights[..., number]
        if valid is not None:
            along[~(valid & np.roll(valid, -jump))] = _LAST_RESORT
        for axis in np.flatnonzero(step):
            along.swapaxes(0, axis)[-1 if step[axis] > 0 else 0] = UNREACHED
    return weights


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
def _encode(bits: np.ndarray, weights: np.ndarray) -> None:
    for i in range(len(weights)):
        for number in range(len(bits)):
            weights[i, number] = bits[number, i] >> _DROPPED_BITS
