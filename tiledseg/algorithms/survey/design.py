"""Which pixels become check points: a stratified random sample that favours doubt and rarity.

A stratum is a class of the map at one level of doubt. Every pixel has a random lot, and a stratum's
points are its pixels with the lowest. Only the lowest few of each chunk are ever made.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tiledseg.algorithms.kernels.jit import kernel
from tiledseg.algorithms.morphology.rasters import count_values
from tiledseg.algorithms.propagation.samples import hash_of, ranks_in_runs, uniform

_AGREEMENTS = (0.6, 0.8, 0.95)  # The borders between the levels.
_ERROR_RATES = np.array([0.52, 0.32, 0.14, 0.04])  # What is allowed for at each level.
LEVELS = len(_ERROR_RATES)

_RARITY = 0.3  # The power by which a small class gets more than its share of the points.
_SMALLEST_SHARE = 0.002
_LEAST_SHARE_OF_POINTS = 0.025
_FEWEST_CANDIDATES = 16  # Of a class in a chunk, which may be the only one that has it.
_NEIGHBOURS = 24
_REACH = 16  # Pixels.
_GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))

CANDIDATE = np.dtype([("lot", "f8"), ("stratum", "i4"), ("frame", "i4"), ("pixel", "i4", 3)])


class Draw(NamedTuple):
    """The pixels ``(n, 3)`` of a chunk with the lowest lots, and each one's class from 0.

    `counts` are the pixels of each class.
    """

    pixels: np.ndarray
    classes: np.ndarray
    lots: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, labels: np.ndarray, classes: int, wanted: float, seed: list[int]) -> "Draw":
        """Draw about `wanted` pixels from a raster of 0 and 1 + each class."""
        rng = np.random.default_rng(seed)
        counts = count_values(labels, 1 + classes)[1:]
        sizes = np.ceil(wanted * np.sqrt(counts / labels.size)).astype(np.intp)
        sizes = np.minimum(np.maximum(sizes, _FEWEST_CANDIDATES), counts)
        ranks, lots = [], []
        for count, size in zip(counts.tolist(), sizes.tolist(), strict=True):
            ranks.append(np.sort(rng.choice(count, size, replace=False, shuffle=False)))
            # The lowest of so many exponential lots are sums of ever longer exponential gaps.
            lowest = np.cumsum(rng.exponential(size=size) / (count - np.arange(size)))
            lots.append(rng.permutation(lowest))
        flat = np.empty(sizes.sum(), np.intp)
        _find_ranks(labels.ravel(), np.concatenate(ranks), np.r_[0, np.cumsum(sizes)], flat)
        pixels = np.transpose(np.unravel_index(flat, labels.shape))
        return cls(pixels, np.repeat(np.arange(classes), sizes), np.concatenate(lots), counts)

    def neighbours(self, shape: tuple[int, ...]) -> list[np.ndarray]:
        """Return z, y and x of pixels around each, ``(n, neighbours)``; the nearer, the denser."""
        angles = _GOLDEN_ANGLE * np.arange(_NEIGHBOURS)
        spiral = np.geomspace(1, _REACH, _NEIGHBOURS) * [0 * angles, np.sin(angles), np.cos(angles)]
        axes = zip(self.pixels.T, np.rint(spiral).astype(np.intp), shape, strict=True)
        return [np.clip(along[:, None] + offsets, 0, size - 1) for along, offsets, size in axes]


@kernel
def _find_ranks(
    labels: np.ndarray, ranks: np.ndarray, starts: np.ndarray, positions: np.ndarray
) -> None:
    """Find each class's pixels of some rising ranks, which begin at its entry in `starts`."""
    seen = np.zeros(len(starts), np.intp)
    found = starts.copy()
    start = 0
    while start < len(labels):
        stop = start + 1
        while stop < len(labels) and labels[stop] == labels[start]:
            stop += 1
        if labels[start]:
            number = labels[start] - 1
            after = seen[number] + stop - start
            while found[number] < starts[number + 1] and ranks[found[number]] < after:
                positions[found[number]] = start + ranks[found[number]] - seen[number]
                found[number] += 1
            seen[number] = after
        start = stop


@dataclass(frozen=True)
class Pool:
    """What some chunks contribute to a sample. Pools can be joined in any order.

    Attributes
    ----------
    candidates : ndarray of `CANDIDATE`
        A stratum's number is ``class * LEVELS + level``.
    sizes : ndarray of shape (classes, LEVELS)
        The pixels of each stratum. A class's sum is exact, and its parts are from the candidates.
    limits : ndarray of shape (classes,)
        Every pixel with a lot up to this was made.
    """

    candidates: np.ndarray
    sizes: np.ndarray
    limits: np.ndarray

    @classmethod
    def empty(cls, classes: int) -> "Pool":
        """Return the pool of no chunk."""
        sizes = np.zeros((classes, LEVELS), np.int64)
        return cls(np.empty(0, CANDIDATE), sizes, np.full(classes, np.inf))

    @classmethod
    def of(cls, draw: Draw, agreements: np.ndarray, frame: int, corner: tuple[int, ...]) -> "Pool":
        """Sort a chunk's draw by how far each pixel's surroundings agree with its class."""
        candidates = np.empty(len(draw.lots), CANDIDATE)
        candidates["lot"] = draw.lots
        candidates["stratum"] = draw.classes * LEVELS + np.digitize(agreements, _AGREEMENTS)
        candidates["frame"] = frame
        candidates["pixel"] = draw.pixels + corner
        drawn = np.bincount(candidates["stratum"], minlength=len(draw.counts) * LEVELS)
        up_to = drawn.reshape(-1, LEVELS).cumsum(axis=1)
        # Whole numbers, so that no sum depends on its order.
        ends = np.rint(draw.counts[:, None] * up_to / np.maximum(up_to[:, -1:], 1))
        limits = np.zeros(len(draw.counts))
        np.maximum.at(limits, draw.classes, draw.lots)
        limits[up_to[:, -1] == draw.counts] = np.inf
        return cls(candidates, np.diff(ends.astype(np.int64), prepend=0), limits)

    @classmethod
    def joined(cls, pools: list["Pool"], most: int) -> "Pool":
        """Add pools, and keep only what a sample of `most` points could take."""
        limits = np.min([pool.limits for pool in pools], axis=0)
        candidates = np.concatenate([pool.candidates for pool in pools])
        candidates = candidates[candidates["lot"] <= limits[candidates["stratum"] // LEVELS]]
        candidates = candidates[np.lexsort([candidates["lot"], candidates["stratum"]])]
        sizes = np.sum([pool.sizes for pool in pools], axis=0)
        return cls(candidates[ranks_in_runs(candidates["stratum"]) < most], sizes, limits)

    def sample(self, size: int) -> np.ndarray:
        """Return up to `size` candidates of a `joined` pool, in the order of their checking.

        Each stratum's points come at its own even rate. So any first part is a fair sample too.
        """
        candidates = self.candidates
        jitter = uniform(hash_of(candidates["lot"].view(np.uint64)), 0)
        turns = (ranks_in_runs(candidates["stratum"]) + jitter) / self._rates[candidates["stratum"]]
        return candidates[np.argsort(turns, kind="stable")[:size]]

    @property
    def _rates(self) -> np.ndarray:
        """Each stratum's share of the points: Neyman's allocation, with more for rare classes."""
        shares = self.sizes / max(self.sizes.sum(), 1)
        rarity = (shares.sum(axis=1, keepdims=True) + _SMALLEST_SHARE) ** -_RARITY
        rates = shares * np.sqrt(_ERROR_RATES) * rarity
        of_class = rates.sum(axis=1, keepdims=True)
        least = rates.sum() * min(_LEAST_SHARE_OF_POINTS, 0.5 / len(rates))
        return (rates * np.maximum(least / np.maximum(of_class, 1e-300), 1)).ravel()
