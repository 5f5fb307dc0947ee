"""Linear neighbourhood propagation (LNP; Mu and Zhou, eq. 5) on the pixel grid."""

import itertools
import operator
from collections.abc import Sequence

import numpy as np

from tiledseg.algorithms.features.scales import LONGEST_STEP
from tiledseg.algorithms.kernels.jit import empty_aligned, kernel
from tiledseg.algorithms.kernels.simd import (
    LANES,
    load_whole,
    scratch,
    store,
    vector,
    where_greater,
)
from tiledseg.box import Triple

SPREAD_PER_ROUND = 0.75
"""The variance, in cells squared, that one round adds along an axis."""

_STRIP = 1024  # Pixels that pass through all rounds together, so that they stay in cache.
_MIN_WEIGHT = 1e-6  # Keeps every row of W defined, and products clear of denormal floats.


def forward_offsets(aspect: Sequence[float], longest: float = np.inf) -> list[Triple]:
    """Return one of each opposite pair of steps to the 8 or 26 neighbours.

    Axes of one pixel (`aspect` 0), and those whose pixels are over `longest`, are not crossed.
    """
    moves = [(-1, 0, 1) if 0 < size <= longest else (0,) for size in aspect]
    return [offset for offset in itertools.product(*moves) if offset > (0, 0, 0)]


def flat_jumps(offsets: Sequence[Triple], shape: Triple) -> np.ndarray:
    """Return how far each offset moves in a flattened array of `shape`."""
    return np.array([(z * shape[1] + y) * shape[2] + x for z, y, x in offsets], np.intp)


class Neighbourhood:
    """The propagation matrix W of a window: ``exp(-contrast * colour distance ** 2)`` by row.

    Parameters
    ----------
    colour : ndarray of shape (planes, z, y, x)
    valid : ndarray of bool, shape (z, y, x), or None
        Nothing spreads to or from the other pixels.
    offsets : sequence of (z, y, x)
        From `forward_offsets`.
    contrast : float
    """

    def __init__(
        self,
        colour: np.ndarray,
        valid: np.ndarray | None,
        offsets: Sequence[Triple],
        contrast: float,
    ) -> None:
        self._shape = shape = colour.shape[1:]
        offsets = [step for step in offsets if all(map(operator.lt, map(abs, step), shape))]
        self._jumps = flat_jumps(offsets, shape)
        # Planes are flat, with a margin at both ends so that the kernels need no edge cases.
        self._margin = margin = _whole_vectors(self._jumps.max(initial=1))
        size = _whole_vectors(colour[0].size) + 2 * margin
        self._weights = empty_aligned((len(offsets), size))
        self._scales = np.zeros(size, np.float32)
        flat = np.ascontiguousarray(colour).reshape(len(colour), -1)
        has_data = np.ones(0, np.bool_) if valid is None else valid.ravel()
        steps = np.array(offsets, np.intp).reshape(-1, 3)
        _link(
            flat,
            has_data,
            shape,
            steps,
            self._jumps,
            np.float32(contrast),
            margin,
            self._weights,
            self._scales,
        )

    @classmethod
    def of(
        cls, colour: np.ndarray, valid: np.ndarray | None, aspect: Sequence[float], contrast: float
    ) -> "Neighbourhood":
        """Link the pixels that are physically adjacent, which those of distant planes are not."""
        valid = None if valid is None or valid.all() else valid
        return cls(colour, valid, forward_offsets(aspect, LONGEST_STEP), contrast)

    def propagate(self, seeds: np.ndarray, rounds: int, alpha: float) -> np.ndarray:
        """Iterate ``Y = alpha W Y + (1 - alpha) seeds`` from the seeds, for one ``(z, y, x)``.

        A pixel with no neighbour keeps its seed.
        """
        return self.propagate_all(seeds[None], rounds, alpha)[0]

    def propagate_all(
        self, seeds: np.ndarray, rounds: int, alpha: float, ids: np.ndarray | None = None
    ) -> np.ndarray:
        """Propagate each of ``(planes, z, y, x)``, or with `ids` each row of a table by id."""
        out = np.empty((len(seeds), *self._shape), np.float32)
        flat = np.ascontiguousarray(seeds, np.float32).reshape(len(seeds), -1)
        by_id = np.zeros(0, np.uint16) if ids is None else ids.ravel()
        graph = self._weights, self._jumps, self._scales, self._margin
        _propagate_all(*graph, flat, by_id, rounds, np.float32(alpha), out.reshape(len(out), -1))
        return out

    def walk(self, starts: np.ndarray, rounds: int, alpha: float, lots: np.ndarray) -> np.ndarray:
        """Return where random walks from flat positions end. `lots` are their seeds, as uint64.

        The mean of any plane at the ends of many walks is what `propagate` gives at their start.
        """
        ends = starts.astype(np.intp).ravel()
        _walk(self._weights, self._jumps, self._margin, rounds, alpha, lots.ravel(), ends)
        return ends.reshape(starts.shape)


@kernel
def _walk(
    weights: np.ndarray,
    jumps: np.ndarray,
    margin: int,
    rounds: int,
    alpha: float,
    lots: np.ndarray,
    at: np.ndarray,
) -> None:
    edges = np.empty(2 * len(jumps))
    for n in range(len(at)):
        state = lots[n]
        for _ in range(rounds):
            state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            lot = (state >> np.uint64(11)) * 2.0**-53 / alpha
            if lot >= 1:
                break
            total = 0.0
            for step in range(len(jumps)):
                for side in range(2):
                    total += weights[step, margin + at[n] - side * jumps[step]]
                    edges[2 * step + side] = total
            if total > 0:
                chosen = 0
                for edge in edges:  # Without branches, which would be mispredicted.
                    chosen += edge <= lot * total
                at[n] += jumps[chosen // 2] * (1 - 2 * (chosen % 2))


def _whole_vectors(count: int | np.integer) -> int:
    return -(-int(count) // LANES) * LANES


@kernel
def _link(
    colour: np.ndarray,
    valid: np.ndarray,
    shape: Triple,
    steps: np.ndarray,
    jumps: np.ndarray,
    contrast: np.float32,
    margin: int,
    weights: np.ndarray,
    scales: np.ndarray,
) -> None:
    """Fill the weight of each pixel's edge along each step, and the inverse of its degree."""
    weights[:] = 0
    for n in range(len(steps)):
        along = weights[n, margin : margin + colour.shape[1]]
        _affinities(colour, jumps[n], contrast, along)
        for i in range(len(valid) - jumps[n]):
            along[i] *= valid[i] & valid[i + jumps[n]]
        grid = along.reshape(shape)  # Edges that would leave it wrap round in the flat array.
        if steps[n, 0]:
            grid[-1] = 0
        if steps[n, 1]:
            grid[:, -1 if steps[n, 1] > 0 else 0] = 0
        if steps[n, 2]:
            grid[:, :, -1 if steps[n, 2] > 0 else 0] = 0
    _inverse_degrees(weights, jumps, margin, scales)


@kernel
def _propagate_all(
    weights: np.ndarray,
    jumps: np.ndarray,
    scales: np.ndarray,
    margin: int,
    seeds: np.ndarray,
    ids: np.ndarray,
    rounds: int,
    alpha: np.float32,
    out: np.ndarray,
) -> None:
    planes = scratch(3, len(scales))
    # The last plane holds the seeds, and the rounds write to the other two in turn.
    start = planes[2, margin:]
    end = planes[(rounds - 1) % 2 if rounds else 2, margin:]
    for k in range(len(seeds)):
        given, result = seeds[k], out[k]
        if len(ids):
            for i in range(len(ids)):
                start[i] = given[ids[i]]
        else:
            for i in range(len(given)):
                start[i] = given[i]
        _propagate(weights, jumps, scales, margin, planes, rounds, alpha)
        for i in range(len(result)):
            result[i] = end[i]


@kernel
def _affinities(colour: np.ndarray, jump: int, contrast: np.float32, out: np.ndarray) -> None:
    size = colour.shape[1] - jump
    for start in range(0, size, _STRIP):
        stop = min(start + _STRIP, size)
        strip = out[start:stop]
        for plane in range(len(colour)):
            here, there = colour[plane, start:stop], colour[plane, start + jump : stop + jump]
            for i in range(len(strip)):
                gap = here[i] - there[i]
                strip[i] += gap * gap
        for i in range(len(strip)):
            # exp(-x) as (1 - x / 1024) ** 1024, which vectorises where a call to exp does not.
            power = np.float32(1) - min(contrast * strip[i], np.float32(16)) * np.float32(1 / 1024)
            for _ in range(10):
                power *= power
            strip[i] = max(power, np.float32(_MIN_WEIGHT))


@kernel
def _inverse_degrees(weights: np.ndarray, jumps: np.ndarray, margin: int, out: np.ndarray) -> None:
    total = out[margin:-margin]
    for step in range(len(jumps)):
        ahead, behind = weights[step, margin:], weights[step, margin - jumps[step] :]
        for i in range(len(total)):
            total[i] += ahead[i] + behind[i]
    for i in range(len(total)):
        total[i] = np.float32(1) / total[i] if total[i] > 0 else np.float32(0)


@kernel
def _propagate(
    weights: np.ndarray,
    jumps: np.ndarray,
    scales: np.ndarray,
    margin: int,
    planes: np.ndarray,
    rounds: int,
    alpha: np.float32,
) -> None:
    """Run the rounds as a wavefront: each trails the last by `margin`, the longest jump."""
    end = len(scales) - margin
    for front in range(margin, end + rounds * margin, _STRIP):
        for turn in range(rounds):
            start = front - turn * margin
            source = (turn - 1) % 2 if turn else 2
            out = turn % 2
            for at in range(max(start, margin), min(start + _STRIP, end), LANES):
                total = vector(0)
                for step in range(len(jumps)):
                    on = at + jumps[step]
                    back = at - jumps[step]
                    ahead = load_whole(weights, (step, at)) * load_whole(planes, (source, on))
                    behind = load_whole(weights, (step, back)) * load_whole(planes, (source, back))
                    total = total + (ahead + behind)
                seed = load_whole(planes, (2, at))
                scale = load_whole(scales, (at,))
                mean = where_greater(scale, 0, total * scale, seed)
                store(planes, (out, at), seed + alpha * (mean - seed))
