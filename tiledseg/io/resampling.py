"""Windows of a grid that is coarser or finer than the one stored."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from scipy import sparse

from tiledseg.box import Box, Tiling, Triple, triple
from tiledseg.io.block import Block

_PIECE_SIDE = 2048  # Stored pixels read at a time, however large the reduction.


def resample(
    read: Callable[[Box], Block], shape: Triple, factors: Sequence[float], box: Box
) -> Block:
    """Return `box` of a grid whose pixels span `factors` of those stored, as float32.

    A triangle filter as wide as the larger pixel weighs the stored pixels that have data.
    """
    blocks = []
    for piece in _pieces(box, factors):
        filters = [
            _triangle(*axis) for axis in zip(piece.start, piece.stop, factors, shape, strict=True)
        ]
        stored = read(Box(*map(triple, zip(*(span for span, _ in filters), strict=True))))
        pixels = stored.pixels.astype(np.float32)
        weight = np.ones((1, *stored.box.shape), np.float32)
        if stored.valid is not None:
            pixels[:, ~stored.valid], weight[0] = 0, stored.valid
        stack = np.concatenate([pixels, weight])
        for axis, (_, matrix) in enumerate(filters, 1):
            if factors[axis - 1] != 1:
                turned = np.moveaxis(stack, axis, 0)
                product = matrix @ turned.reshape(len(turned), -1)
                stack = np.moveaxis(product.reshape(-1, *turned.shape[1:]), 0, axis)
        blocks.append((piece, stack))
    out = np.empty((len(blocks[0][1]), *box.shape), np.float32)
    for piece, stack in blocks:
        out[:, *piece.within(box).slices] = stack
    return Block(box, out[:-1] / np.maximum(out[-1], 1e-6), out[-1] >= 0.5)


def pool_largest(
    read: Callable[[Box], np.ndarray], shape: Triple, factors: Sequence[float], box: Box
) -> np.ndarray:
    """Like `resample` for a mask: each pixel takes the largest value under it, so lines survive."""
    out = np.empty(box.shape, np.int64)
    for piece in _pieces(box, factors):
        firsts, stop = [], []
        for a, b, factor, size in zip(piece.start, piece.stop, factors, shape, strict=True):
            edges = np.floor(np.arange(a, b + 1) * factor + min(factor, 1) / 2).astype(np.intp)
            firsts.append(np.minimum(edges[:-1], size - 1))
            stop.append(np.clip(edges[-1], firsts[-1][-1] + 1, size))
        values = read(Box(triple(first[0] for first in firsts), triple(stop)))
        for axis, first in enumerate(firsts):
            values = np.maximum.reduceat(values, first - first[0], axis)
        out[piece.within(box).slices] = values
    return out


def _pieces(box: Box, factors: Sequence[float]) -> Iterator[Box]:
    cell = triple(max(_PIECE_SIDE / max(factor, 1), 1) for factor in factors)
    return (piece.shifted(box.start) for piece in Tiling(box.shape, cell))


def _triangle(start: int, stop: int, factor: float, size: int) -> tuple[Triple, sparse.csr_array]:
    """Return the span of stored pixels that are read, and the weights of each new pixel on it."""
    if factor == 1:
        return (start, stop), sparse.csr_array((0, 0))
    width = max(factor, 1)
    centres = (np.arange(start, stop)[:, None] + 0.5) * factor - 0.5
    taps = np.floor(centres - width).astype(np.intp) + 1 + np.arange(int(np.ceil(2 * width)))
    weights = np.maximum(1 - np.abs(taps - centres) / width, 0)
    weights /= weights.sum(axis=1, keepdims=True)
    taps = np.clip(taps, 0, size - 1)
    starts = np.arange(len(taps) + 1) * taps.shape[1]
    matrix = sparse.csr_array((np.float32(weights.ravel()), taps.ravel() - taps.min(), starts))
    return (int(taps.min()), int(taps.max()) + 1), matrix
