"""From representatives' scores to pixels' classes: look-up, smoothing and argmax."""

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from tiledseg.algorithms.features.channels import ChannelMix
from tiledseg.algorithms.features.scales import LONGEST_STEP, Scales
from tiledseg.algorithms.kernels.jit import kernel
from tiledseg.algorithms.labelling.smoothing import SPREAD_PER_ROUND, Neighbourhood
from tiledseg.box import Box, Triple, triple

ALPHA = 0.99
CONTRAST = 0.02
_WIDE_CONTRAST = 0.002
_FINE_ROUNDS = 4
_WIDE_STRIDE = 4
_SCATTERED = 12  # Samples around each scribbled pixel, for each choice.
_TOLERATED_LOSS = 0.12  # Of a class's scribbled pixels. Smaller losses are within the noise.
_LEVEL = np.float32(2)  # Added to differences, to keep them clear of denormal floats.


@dataclass(frozen=True)
class WideSmoothing:
    """LNP on a grid of every fourth pixel, blended into the scores before the fine rounds."""

    rounds: int
    share: float

    @property
    def sigma(self) -> float:
        """Reach in pixels, where no edge is in the way."""
        return _WIDE_STRIDE * float(np.sqrt(SPREAD_PER_ROUND * self.rounds))

    def reach(self, aspect: Sequence[float]) -> Triple:
        """Return the pixels around a chunk that this and the fine rounds take in."""
        wide = [3 * self.sigma / size + 1 if size else 0 for size in aspect]
        return triple(np.maximum(wide, _fine_reach(aspect)))


def _fine_reach(aspect: Sequence[float]) -> Triple:
    return tuple(_FINE_ROUNDS if 0 < size <= LONGEST_STEP else 0 for size in aspect)


WIDE_CHOICES = (
    WideSmoothing(0, 0.0),
    WideSmoothing(2, 0.5),
    WideSmoothing(8, 0.5),
    WideSmoothing(28, 0.5),
    WideSmoothing(28, 0.8),
)
"""From narrowest to widest."""


def choose_smoothing(
    scores: np.ndarray, surroundings: np.ndarray, classes: np.ndarray, scales: Scales
) -> WideSmoothing:
    """Return the widest smoothing that the strokes of every class survive.

    Glands gain from wide smoothing, and membranes vanish under it; the strokes show which it is.

    Parameters
    ----------
    scores : ndarray of shape (classes, representatives)
    surroundings : ndarray of shape (n, len(WIDE_CHOICES), samples)
        Representatives found around each scribbled pixel, at `scatter`'s offsets.
    classes : ndarray of shape (n,)
    scales : Scales
    """
    fine = scores[:, surroundings[:, 0]].mean(axis=2)
    sizes = np.maximum(np.bincount(classes), 1)
    recalls = []
    for number, choice in enumerate(WIDE_CHOICES):
        # The halo, and so the image, must be wide enough to hold the reach.
        if 3 * choice.sigma <= np.multiply(scales.halo, scales.aspect)[1:].min():
            wide = scores[:, surroundings[:, number]].mean(axis=2)
            winners = (fine + choice.share * (wide - fine)).argmax(axis=0)
            recalls.append(np.bincount(classes, winners == classes) / sizes)
    losses = (recalls[0] - np.array(recalls)).max(axis=1)
    return WIDE_CHOICES[np.flatnonzero(losses <= _TOLERATED_LOSS)[-1]]


def scatter(hashes: np.ndarray, aspect: Sequence[float]) -> np.ndarray:
    """Return offsets ``(n, len(WIDE_CHOICES), samples, 3)`` that mimic each choice's reach."""
    sigmas = np.hypot([c.sigma for c in WIDE_CHOICES], np.sqrt(SPREAD_PER_ROUND * _FINE_ROUNDS))
    per_pixel = [1 / size if size else 0 for size in aspect]
    patterns = np.random.default_rng(0).standard_normal((256, 1, _SCATTERED, 3))
    normal = patterns[hashes % np.uint64(len(patterns))]
    return np.rint(normal * sigmas[:, None, None] * per_pixel).astype(np.intp)


def label_chunk(
    ids: np.ndarray,
    pixels: np.ndarray,
    core: Box,
    scores: np.ndarray,
    mix: ChannelMix,
    aspect: Sequence[float],
    wide: WideSmoothing,
) -> tuple[np.ndarray, Callable[[], np.ndarray]]:
    """Label the `core` of a window.

    Parameters
    ----------
    ids : ndarray of uint16, shape (z, y, x)
        Columns of `scores`; 0 is no data.
    pixels : ndarray of shape (channels, z, y, x)
        Stored values, which `mix` turns into the colours that smoothing respects.
    core : Box
    scores : ndarray of float32, shape (classes, representatives + 1)
    mix : ChannelMix
    aspect : sequence of float
    wide : WideSmoothing

    Returns
    -------
    classes : ndarray of uint8
        1 + the winning row of `scores`, or 0 without data.
    probabilities : callable
        Returns the smoothed scores as ``(classes, z, y, x)``. They sum to 1 where there is data.
    """
    near = core.grown(_fine_reach(aspect)) & Box.of_shape(ids.shape)
    near_ids = np.ascontiguousarray(ids[near.slices])
    inner = core.within(near).slices
    stride = tuple(max(1, int(_WIDE_STRIDE / size + 0.3)) if size else 1 for size in aspect)
    # The coarse grid is anchored to the core, which starts on the same grid in every chunk.
    around = core.grown(wide.reach(aspect)) & Box.of_shape(ids.shape)
    first = triple(around.start + np.subtract(core.start, around.start) % stride)
    sparse = tuple(map(slice, first, around.stop, stride))
    far_ids = np.ascontiguousarray(ids[sparse]) if wide.rounds else near_ids[:0]
    present = _present(scores.shape[1], near_ids, far_ids)
    # A class that wins no pixel before smoothing is not worth a pass.
    rows = np.unique(scores[:, present].argmax(axis=0)).tolist()
    has_data = near_ids[inner] != 0

    @functools.cache
    def neighbourhoods() -> tuple[Neighbourhood, Neighbourhood | None]:
        fine = Neighbourhood.of(mix(pixels[:, *near.slices]), near_ids != 0, aspect, CONTRAST)
        if not wide.rounds:
            return fine, None
        cells = (np.multiply(aspect, stride) / _WIDE_STRIDE).tolist()
        return fine, Neighbourhood.of(mix(pixels[:, *sparse]), far_ids != 0, cells, _WIDE_CONTRAST)

    def smoothed(row: np.ndarray) -> np.ndarray:
        seeds = look_up(row, near_ids)
        fine, coarse = neighbourhoods()
        if coarse:
            spread = coarse.propagate(look_up(row, far_ids), wide.rounds, ALPHA)
            corner = np.subtract(near.start, first)
            _blend(spread, far_ids, np.array(stride), corner, np.float32(wide.share), seeds)
        return fine.propagate(seeds, _FINE_ROUNDS, ALPHA)

    def probabilities() -> np.ndarray:
        shares = np.zeros((len(scores), *core.shape), np.float32)
        for row, plane in zip(scores, shares, strict=True):
            plane[:] = smoothed(row)[inner]
        # A class that was not worth a pass must not come out ahead of the winner.
        others = np.setdiff1d(range(len(scores)), rows)
        shares[others] = np.minimum(shares[others], 0.999 * shares[rows].max(axis=0, initial=0))
        return shares * (has_data / np.maximum(shares.sum(axis=0), np.float32(1e-20)))

    if len(rows) <= 1:
        classes = np.full(core.shape, 1 + rows[0] if rows else 0, np.uint8)
    else:
        # Smoothing is linear, so the leads over the first class decide, and it needs no pass.
        base = scores[rows[0]]
        leads = ((row, smoothed(_LEVEL + scores[row] - base)) for row in rows[1:])
        level = rows[0], np.full(near.shape, _LEVEL)
        winners, _ = strongest(itertools.chain([level], leads), near.shape)
        classes = winners[inner].copy()
    classes[~has_data] = 0
    return classes, probabilities


def strongest(
    planes: Iterable[tuple[int, np.ndarray]], shape: Triple
) -> tuple[np.ndarray, np.ndarray]:
    """Return 1 + the argmax, and the maximum, of ``(class, scores)`` planes, one at a time."""
    classes = np.zeros(shape, np.uint8)
    best = np.full(shape, -1, np.float32)
    for row, plane in planes:
        _keep_larger(plane.ravel(), row + 1, best.ravel(), classes.ravel())
    return classes, best


def look_up(table: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Return ``table[ids]`` without numpy's copy of `ids` to 64 bits. The ids must be in range."""
    out = np.empty(ids.shape, table.dtype)
    _look_up(table, np.ascontiguousarray(ids).ravel(), out.ravel())
    return out


def _present(count: int, *id_arrays: np.ndarray) -> np.ndarray:
    present = np.zeros(count, np.bool_)
    for ids in id_arrays:
        _mark(ids.ravel(), present)
    return np.flatnonzero(present[1:]) + 1


@kernel
def _mark(ids: np.ndarray, present: np.ndarray) -> None:
    for i in range(len(ids)):
        present[ids[i]] = True


@kernel
def _look_up(table: np.ndarray, ids: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(ids)):
        out[i] = table[ids[i]]


@kernel
def _keep_larger(scores: np.ndarray, label: int, best: np.ndarray, classes: np.ndarray) -> None:
    for i in range(len(scores)):
        score, record, holder = scores[i], best[i], classes[i]
        # Arithmetic, because a choice becomes a masked store of bytes, which does not vectorise.
        classes[i] = holder + np.uint8(score > record) * np.uint8(label - holder)
        best[i] = max(score, record)


@kernel
def _blend(
    coarse: np.ndarray,
    coarse_ids: np.ndarray,
    stride: np.ndarray,
    corner: np.ndarray,
    share: np.float32,
    fine: np.ndarray,
) -> None:
    """Move `fine` towards the nearest cell of `coarse`, unless that cell has no data."""
    depth, height, width = fine.shape
    cells = np.minimum(
        (np.arange(width) + corner[2] + stride[2] // 2) // stride[2], coarse.shape[2] - 1
    )
    values, shares = np.empty(width, np.float32), np.empty(width, np.float32)
    for z in range(depth):
        k = min((z + corner[0] + stride[0] // 2) // stride[0], coarse.shape[0] - 1)
        last = -1
        for y in range(height):
            j = min((y + corner[1] + stride[1] // 2) // stride[1], coarse.shape[1] - 1)
            if j != last:
                last = j
                for x in range(width):
                    values[x] = coarse[k, j, cells[x]]
                    shares[x] = share if coarse_ids[k, j, cells[x]] else np.float32(0)
            row = fine[z, y]
            for x in range(width):
                row[x] += shares[x] * (values[x] - row[x])
