"""What is learned from a sample of pixels before any chunk is indexed."""

from dataclasses import dataclass

import numpy as np

from tiledseg.algorithms.selection.candidate_tree import CandidateTree
from tiledseg.algorithms.selection.embedding import UNIT, Embedding
from tiledseg.algorithms.selection.merger import Merger
from tiledseg.algorithms.selection.novelty import RepresentativeSet, choose_delta

_TARGET_SIZE = 2000
_MAX_SIZE = 8192  # Reached only when the user sets a small delta.
_MIN_DELTA = 0.25  # On a constant or two-valued image, anything smaller only selects rounding.
_MOST_LEAVES = 1024
_FLAT_BELOW = 0.06  # Of the 99th percentile of local contrast.
_MAX_FLAT_SHARE = 0.1


@dataclass(frozen=True)
class PilotSet:
    """The representatives that every chunk starts from.

    Attributes
    ----------
    embedding : Embedding
    delta : float
    points : ndarray of shape (n, DIMENSIONS)
    weights : ndarray of shape (n,)
        Share of the sample that each stands for.
    tree : CandidateTree
    """

    embedding: Embedding
    delta: float
    points: np.ndarray
    weights: np.ndarray
    tree: CandidateTree


def fit_pilot_set(
    features: np.ndarray, contrast: np.ndarray, colours: int, noise: float, delta: float | None
) -> PilotSet:
    """Fit the embedding, choose delta unless given, and select and centre the first set.

    Parameters
    ----------
    features : ndarray of shape (n, features)
    contrast : ndarray of shape (n,)
        Local contrast at each sample.
    colours, noise
        See `Embedding.fit`.
    delta : float or None
    """
    features = features[_without_excess_flat(contrast)]
    embedding = Embedding.fit(features, colours, noise)
    pool = embedding.of_points(features)
    if delta is None:
        delta = choose_delta(pool, min(_TARGET_SIZE, max(len(pool) // 6, 1)), _MIN_DELTA)
    chosen = RepresentativeSet(_MAX_SIZE)
    chosen.add_novel(pool, delta)
    # Half as many again are drawn at random, and so divide the cells where most pixels are.
    novel = chosen.points
    drawn = pool[::-1][: min(len(novel) // 2, _MAX_SIZE - len(novel))]
    points, owners = _centred(pool, np.r_[novel, drawn])
    weights = np.bincount(owners, minlength=len(points)) / len(pool)
    tree = CandidateTree.grow(pool, owners, points, _MOST_LEAVES)
    return PilotSet(embedding, delta, points, weights, tree)


def _centred(pool: np.ndarray, seeds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Move seeds to the means of their samples; return the distinct ones, and each sample's.

    A novel point lies at the edge of the samples that it represents, so a class score at that point
    would fit them poorly.
    """
    _, owners = np.unique(Merger(seeds, len(seeds)).match(pool).ids, return_inverse=True)
    means = np.transpose([np.bincount(owners, axis) / np.bincount(owners) for axis in pool.T])
    points, merged = np.unique(np.rint(means * UNIT) / UNIT, axis=0, return_inverse=True)
    return points.astype(np.float32), merged.ravel()[owners]


def _without_excess_flat(contrast: np.ndarray) -> np.ndarray:
    """Return a shuffled choice of samples in which glass or padding cannot outweigh content."""
    order = np.random.default_rng(0).permutation(len(contrast))
    flat = contrast[order] < _FLAT_BELOW * np.quantile(contrast, 0.99)
    allowed = np.count_nonzero(~flat) * _MAX_FLAT_SHARE / (1 - _MAX_FLAT_SHARE)
    return order[~flat | (np.cumsum(flat) <= allowed)]
