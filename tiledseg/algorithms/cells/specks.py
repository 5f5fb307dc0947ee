"""Telling specks from the smallest objects, by how many parts there are of each size.

Sizes are counted on a logarithmic scale. One kind of object then has one peak, however wide. Noise
has its peak at a single pixel, and debris has one of its own, with a valley before the objects'.
Contrast would not tell them apart, since the specks in a stained tissue have as much as its nuclei.
"""

import numpy as np

_DUST = 4  # Pixels.
_LITTLE_DUST = 0.1  # Of the small parts.
_LONGEST_TAIL = 12  # The small parts, over those that are up to twice as large as their limit.
_BIN = 3  # Its largest size over its least. Narrower ones have valleys by chance.
_RISE = 2  # A peak of small parts, over the foot where the noise ends.
_STEEP = 3  # The geometric mean of two peaks, over a valley between them.
_NO_CHANCE = 2  # Between the square roots of two counts. That is almost three standard errors.


def start_of_tail(sizes: np.ndarray, least: float) -> float | None:
    """Return the size from which the parts under `least` pixels are objects; None if none are.

    `sizes` are those of all parts, in rising order.
    """
    small = sizes[sizes < least]
    starts = 2 ** np.arange(0, np.log2(sizes[-1]) + 0.5, 0.5)  # Of bins that overlap.
    counts = np.searchsorted(sizes, _BIN * starts) - np.searchsorted(sizes, starts)

    start = float(_DUST)
    if np.count_nonzero(small <= _DUST) >= _LITTLE_DUST * len(small):
        # Noise only falls off. Where the counts rise again, something else begins.
        of_small = counts[_BIN * starts <= least]
        peaks = _peaks_after(of_small)
        feet = np.flatnonzero((peaks > _RISE * of_small) & _is_surely_more(peaks, of_small))
        if not len(feet):
            return None
        start = max(start, float(starts[feet[of_small[feet].argmin()]]))

    next_larger = np.count_nonzero((sizes >= least) & (sizes < 2 * least))
    if np.count_nonzero(small >= start) > _LONGEST_TAIL * next_larger:
        return None
    counts = np.where(starts >= start, counts, 0)
    before = np.maximum.accumulate(np.where(starts < least, counts, 0))
    after = _peaks_after(counts)
    is_deep = np.sqrt(before * after) > _STEEP * counts
    if (is_deep & _is_surely_more(np.minimum(before, after), counts)).any():
        return None
    return max(start, _DUST + 1)


def _peaks_after(counts: np.ndarray) -> np.ndarray:
    return np.maximum.accumulate(counts[::-1])[::-1]


def _is_surely_more(counts: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.sqrt(counts) - np.sqrt(others) > _NO_CHANCE
