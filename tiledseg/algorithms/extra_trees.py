"""Extremely randomised trees (Geurts et al., 2006), grown and applied in one pass.

The queries are known in advance, so they descend with the examples and no tree is kept. With that,
and no library to import, a correction takes a third of the time that scikit-learn's trees need.
"""

import numpy as np

from tiledseg.algorithms.jit import inlined, kernel

_TREES = 40
_TRIALS = 6  # Axes tried at each node.


def tree_votes(examples: np.ndarray, classes: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Return each class's share of the votes, as ``(queries, classes)``. Classes weigh the same.

    Parameters
    ----------
    examples : ndarray of shape (n, d)
    classes : ndarray of shape (n,)
        From 0; every class occurs.
    queries : ndarray of shape (m, d)
    """
    weights = 1 / np.bincount(classes)
    votes = np.zeros((len(queries), len(weights)))
    known, asked = (np.ascontiguousarray(points.T, np.float32) for points in (examples, queries))
    for tree in range(_TREES):
        _grow(known, classes.astype(np.uint8), weights, asked, tree, votes)
    return votes / _TREES


@inlined
def _partition(members: np.ndarray, values: np.ndarray, threshold: float) -> int:
    """Move the members whose value is at most `threshold` to the front, and count them."""
    count = 0
    for i in range(len(members)):  # Without a branch, which would be mispredicted half the time.
        member = members[i]
        members[i], members[count] = members[count], member
        count += values[member] <= threshold
    return count


@kernel
def _grow(
    known: np.ndarray,
    classes: np.ndarray,
    weights: np.ndarray,
    asked: np.ndarray,
    seed: int,
    votes: np.ndarray,
) -> None:
    np.random.seed(seed)  # Numba's generator is its own, and there is one for each thread.
    all_examples = np.arange(known.shape[1]).astype(np.uint32)
    all_queries = np.arange(asked.shape[1]).astype(np.uint32)
    axes, mass = np.arange(len(known)), np.empty(len(weights))
    left = np.empty(len(weights), np.intp)  # Adding to one bin again and again is slow in floats.
    pending = [(0, len(all_examples), 0, len(all_queries))]
    while pending:
        first, last, start, stop = pending.pop()
        examples, queries = all_examples[first:last], all_queries[start:stop]
        mass[:] = 0
        for example in examples:
            mass[classes[example]] += weights[classes[example]]
        best, best_axis, best_threshold = -1.0, 0, 0.0
        trials = _TRIALS if len(queries) and np.count_nonzero(mass) > 1 else 0
        for drawn in range(len(axes)):
            if not trials:
                break
            other = np.random.randint(drawn, len(axes))
            axes[drawn], axes[other] = axes[other], axes[drawn]
            values = known[axes[drawn]]
            low = high = values[examples[0]]
            for example in examples:
                low, high = min(low, values[example]), max(high, values[example])
            threshold = low + np.random.random() * (np.float64(high) - low)
            if threshold >= high:
                continue
            trials -= 1
            left[:] = 0
            for example in examples:
                left[classes[example]] += values[example] <= threshold
            # Gini's impurity, but for a constant and the sign.
            left_sum = right_sum = left_squares = right_squares = 0.0
            for k in range(len(mass)):
                part, rest = left[k] * weights[k], mass[k] - left[k] * weights[k]
                left_sum, left_squares = left_sum + part, left_squares + part * part
                right_sum, right_squares = right_sum + rest, right_squares + rest * rest
            purity = left_squares / left_sum + right_squares / right_sum
            if purity > best:
                best, best_axis, best_threshold = purity, axes[drawn], threshold
        if best < 0:
            mass /= mass.sum()
            for k in range(len(mass)):
                for query in queries if mass[k] else queries[:0]:
                    votes[query, k] += mass[k]
        else:
            middle = first + _partition(examples, known[best_axis], best_threshold)
            cut = start + _partition(queries, asked[best_axis], best_threshold)
            pending.append((first, middle, start, cut))
            pending.append((middle, last, cut, stop))
