"""Label propagation on the reduced set: local and global consistency (Zhou et al., 2003)."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from tiledseg.algorithms.selection.novelty import nearest

NEIGHBOURS = 10
_TOLERANCE = 1e-4
_MIN_DEGREE = 1e-3  # An outlier with no near neighbour keeps its own seed.


@dataclass(frozen=True)
class NeighbourGraph:
    """The representatives' k-nearest-neighbour graph, which no stroke changes.

    Attributes
    ----------
    points : ndarray of shape (n, d)
    neighbours, distances : ndarray of shape (n, k)
    """

    points: np.ndarray
    neighbours: np.ndarray
    distances: np.ndarray

    @classmethod
    def of(cls, points: np.ndarray) -> "NeighbourGraph":
        """Link each of the distinct `points` to its nearest others."""
        neighbours, distances = nearest(points, points, NEIGHBOURS + 1)
        return cls(points, neighbours[:, 1:], distances[:, 1:])

    def affinities(self, labelled: np.ndarray, widest: float = np.inf) -> sparse.csr_array:
        """Return symmetric Gaussian weights over the representatives followed by `labelled`.

        The Gaussian's width is the median link, but at most `widest`: in a set of a few points,
        the links span the whole set.
        """
        links, gaps = nearest(labelled, self.points, NEIGHBOURS)
        width = min(float(np.median(self.distances)) if self.distances.size else 1.0, widest)
        known = len(self.points)
        total = known + len(labelled)
        rows = np.r_[
            np.arange(known).repeat(self.neighbours.shape[1]),
            np.arange(known, total).repeat(links.shape[1]),
        ]
        columns = np.r_[self.neighbours.ravel(), links.ravel()]
        weights = np.exp(-2 * np.square(np.r_[self.distances.ravel(), gaps.ravel()] / width))
        directed = sparse.csr_array((weights, (rows, columns)), shape=(total, total))
        return directed.maximum(directed.T)


def propagate(affinities: sparse.csr_array, seeds: np.ndarray, alpha: float) -> np.ndarray:
    """Solve ``F = alpha S F + (1 - alpha) seeds``, with S the symmetrically normalised weights.

    Parameters
    ----------
    affinities : sparse array of shape (n, n)
    seeds : ndarray of shape (n, classes)
    alpha : float
        Between 0 and 1; the larger, the farther labels spread.

    Returns
    -------
    ndarray of shape (n, classes)
    """
    scale = sparse.diags_array(np.maximum(affinities.sum(axis=1), _MIN_DEGREE) ** -0.5)
    spread = sparse.csr_array(alpha * (scale @ affinities @ scale))
    scores = anchor = (1 - alpha) * seeds
    for _ in range(int(np.ceil(np.log(_TOLERANCE) / np.log(alpha)))):
        scores = spread @ scores + anchor
    return scores
