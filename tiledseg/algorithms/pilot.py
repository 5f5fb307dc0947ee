"""What is learned from a sample of pixels before any chunk is indexed."""

from dataclasses import dataclass

import numpy as np

from tiledseg.algorithms.embedding import Embedding
from tiledseg.algorithms.novelty import (
    LANES,
    CandidateTree,
    RepresentativeSet,
    choose_delta,
    nearest,
)

_TARGET_SIZE = 2000
_MAX_SIZE = 8192  # Reached only when the user sets a small delta.
_MIN_DELTA = 0.25  # On a constant or two-valued image, anything smaller only selects rounding.
_MAX_TREE_DEPTH = 10
_FLAT_BELOW = 0.06  # Of the 99th percentile of local contrast.
_MAX_FLAT_SHARE = 0.25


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
    """Fit the embedding, choose delta unless given, and select the first representatives.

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
    chosen.absorb(pool, delta)
    points = chosen.points
    owners = nearest(pool, points, 1)[0][:, 0]
    weights = np.bincount(owners, minlength=len(points)) / len(pool)
    return PilotSet(embedding, delta, points, weights, _grow_tree(pool, owners, points))


def _without_excess_flat(contrast: np.ndarray) -> np.ndarray:
    """Return a shuffled choice of samples in which glass or padding cannot outweigh content."""
    order = np.random.default_rng(0).permutation(len(contrast))
    flat = contrast[order] < _FLAT_BELOW * np.quantile(contrast, 0.99)
    allowed = np.count_nonzero(~flat) * _MAX_FLAT_SHARE / (1 - _MAX_FLAT_SHARE)
    return order[~flat | (np.cumsum(flat) <= allowed)]


def _grow_tree(pool: np.ndarray, owners: np.ndarray, points: np.ndarray) -> CandidateTree:
    leaves = 2 ** int(np.clip(np.log2(len(pool) / 16), 0, _MAX_TREE_DEPTH))
    axes, thresholds = np.zeros(leaves, np.uint8), np.zeros(leaves, np.float32)
    members = {1: np.arange(len(pool))}
    for node in range(1, leaves):
        here = members.pop(node)
        axes[node] = pool[here].var(axis=0).argmax()
        here = here[np.argsort(pool[here, axes[node]], kind="stable")]
        members[2 * node], members[2 * node + 1] = np.array_split(here, 2)
        thresholds[node] = pool[members[2 * node][-1], axes[node]]
    groups = list(members.values())
    nearby, _ = nearest(np.array([pool[group].mean(axis=0) for group in groups]), points, LANES)
    candidates = np.empty((leaves, LANES), np.int32)
    for leaf, group in enumerate(groups):
        voted, votes = np.unique(owners[group], return_counts=True)
        ranked = [*voted[np.argsort(-votes, kind="stable")].tolist(), *nearby[leaf].tolist()]
        candidates[leaf] = np.resize(list(dict.fromkeys(ranked)), LANES)
    return CandidateTree(axes, thresholds, candidates)
