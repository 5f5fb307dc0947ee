"""Windows of a grid that is coarser or finer than the one stored."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from tiledseg.box import Box, Tiling, Triple, triple
from tiledseg.io.block import Block

_PIECE_SIDE = 2048  # Stored pixels read at a time, however large the reduction.


class _Filter(NamedTuple):
    """Along one axis: the stored pixels that are read, and each new pixel's weights on them."""

    start: int
    stop: int
    weights: sparse.csr_array | None


def resample(
    read: Callable[[Box], Block], shape: Triple, factors: Sequence[float], box: Box
) -> Block:
    """Return `box` of a grid whose pixels span `factors` of those stored, as float32.

    A triangle filter as wide as the larger pixel weighs the stored pixels that have data.
    """
    pieces = {piece: _weighted_sums(read, shape, factors, piece) for piece in _pieces(box, factors)}
    planes = len(next(iter(pieces.values())))
    sums = np.empty((planes, *box.shape), np.float32)
    for piece, values in pieces.items():
        sums[piece.within(box).index] = values
    weight = sums[-1]
    return Block(box, sums[:-1] / np.maximum(weight, 1e-6), weight >= 0.5)


def _weighted_sums(
    read: Callable[[Box], Block], shape: Triple, factors: Sequence[float], box: Box
) -> np.ndarray:
    """Return ``(channels + 1, z, y, x)``: each channel's sums, and the weight that has data."""
    filters = list(map(_triangle, box.start, box.stop, factors, shape))
    start = triple(along.start for along in filters)
    stop = triple(along.stop for along in filters)
    stored = read(Box(start, stop))
    sums = np.empty((len(stored.pixels) + 1, *box.shape), np.float32)
    for channel, out in zip(stored.pixels, sums, strict=False):
        values = channel if stored.valid is None else np.where(stored.valid, channel, 0)
        out[:] = _filtered(values, filters)
    sums[-1] = _filtered(np.ones((1, 1, 1)) if stored.valid is None else stored.valid, filters)
    return sums


def _filtered(values: np.ndarray, filters: Sequence[_Filter]) -> np.ndarray:
    """Filter ``(z, y, x)`` along each axis. One of length 1 stands for values that repeat."""
    for axis, along in enumerate(filters):
        if along.weights is not None:
            turned = np.moveaxis(values, axis, 0)
            turned = np.broadcast_to(turned, (along.stop - along.start, *turned.shape[1:]))
            product = along.weights @ turned.astype(np.float32, "C").reshape(len(turned), -1)
            values = np.moveaxis(product.reshape(-1, *turned.shape[1:]), 0, axis)
    return values


def pool_largest(
    read: Callable[[Box], np.ndarray], shape: Triple, factors: Sequence[float], box: Box
) -> np.ndarray:
    """Like `resample` for a mask: each pixel takes the largest value under it, so lines survive."""
    pooled = np.empty(box.shape, np.int64)
    for piece in _pieces(box, factors):
        edges = list(map(_pool_edges, piece.start, piece.stop, factors, shape))
        start = triple(along[0] for along in edges)
        stop = triple(along[-1] for along in edges)
        values = read(Box(start, stop))
        for axis, along in enumerate(edges):
            values = np.maximum.reduceat(values, along[:-1] - along[0], axis)
        pooled[piece.within(box).slices] = values
    return pooled


def pick_nearest(
    read: Callable[[Box], np.ndarray], shape: Triple, factors: Sequence[float], box: Box
) -> np.ndarray:
    """Like `resample` for labels: each pixel takes the value under its centre."""
    parts = {}
    for piece in _pieces(box, factors):
        axes = zip(piece.start, piece.stop, factors, shape, strict=True)
        under = [
            np.minimum((np.arange(start, stop) + 0.5) * factor, size - 1).astype(np.intp)
            for start, stop, factor, size in axes
        ]
        values = read(Box(triple(at[0] for at in under), triple(at[-1] + 1 for at in under)))
        for axis in (2, 1, 0):
            values = values.take(under[axis] - under[axis][0], axis)
        parts[piece] = values
    picked = np.empty(box.shape, values.dtype)
    for piece, values in parts.items():
        picked[piece.within(box).slices] = values
    return picked


def _pool_edges(start: int, stop: int, factor: float, size: int) -> np.ndarray:
    """Return the first stored pixel under each new one, and the end of those under the last."""
    edges = np.floor(np.arange(start, stop + 1) * factor + min(factor, 1) / 2).astype(np.intp)
    edges[:-1] = np.minimum(edges[:-1], size - 1)
    edges[-1] = np.clip(edges[-1], edges[-2] + 1, size)
    return edges


def _pieces(box: Box, factors: Sequence[float]) -> Iterator[Box]:
    cell = triple(max(_PIECE_SIDE / max(factor, 1), 1) for factor in factors)
    return (piece.shifted(box.start) for piece in Tiling(box.shape, cell))


def _triangle(start: int, stop: int, factor: float, size: int) -> _Filter:
    if factor == 1:
        return _Filter(start, stop, None)
    width = max(factor, 1)
    centres = (np.arange(start, stop)[:, None] + 0.5) * factor - 0.5
    taps = np.floor(centres - width).astype(np.intp) + 1 + np.arange(int(np.ceil(2 * width)))
    weights = np.maximum(1 - np.abs(taps - centres) / width, 0)
    weights /= weights.sum(axis=1, keepdims=True)
    taps = np.clip(taps, 0, size - 1)
    starts = np.arange(len(taps) + 1) * taps.shape[1]
    matrix = sparse.csr_array((np.float32(weights.ravel()), taps.ravel() - taps.min(), starts))
    return _Filter(int(taps.min()), int(taps.max()) + 1, matrix)
