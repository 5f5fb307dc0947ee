"""A kd-tree that leads from a point to a few representatives, which are searched at once."""

from dataclasses import dataclass

import numpy as np

from tiledseg.algorithms.selection.novelty import LANES, nearest

_POINTS_PER_LEAF = 16
_ENOUGH_FOR_VARIANCE = 512


@dataclass(frozen=True)
class CandidateTree:
    """A complete kd-tree whose leaves list the representatives most often nearest there.

    Attributes
    ----------
    axes, thresholds : ndarray of shape (leaves,)
        The split at each inner node, in heap order from entry 1.
    candidates : ndarray of shape (leaves, LANES)
        Ids of representatives.
    """

    axes: np.ndarray
    thresholds: np.ndarray
    candidates: np.ndarray

    @classmethod
    def grow(
        cls, pool: np.ndarray, owners: np.ndarray, points: np.ndarray, most_leaves: int
    ) -> "CandidateTree":
        """Split a `pool` of samples at medians. `owners` say which of `points` stands for each."""
        leaves = 2 ** int(np.log2(np.clip(len(pool) / _POINTS_PER_LEAF, 1, most_leaves)))
        axes = np.zeros(leaves, np.uint8)
        thresholds = np.zeros(leaves, np.float32)
        members = {1: np.arange(len(pool))}
        for node in range(1, leaves):
            here = members.pop(node)
            sample = pool[here[:: len(here) // _ENOUGH_FOR_VARIANCE + 1]]
            axes[node] = np.argmax(sample.var(axis=0))
            here = here[np.argsort(pool[here, axes[node]], kind="stable")]
            members[2 * node] = here[: len(here) // 2]
            members[2 * node + 1] = here[len(here) // 2 :]
            thresholds[node] = pool[members[2 * node][-1], axes[node]]
        groups = list(members.values())
        centres = np.array([pool[group].mean(axis=0) for group in groups])
        nearby, _ = nearest(centres, points, LANES)
        candidates = np.empty((leaves, LANES), np.int32)
        for leaf, group in enumerate(groups):
            voted, votes = np.unique(owners[group], return_counts=True)
            ranked = [*voted[np.argsort(-votes, kind="stable")].tolist(), *nearby[leaf].tolist()]
            candidates[leaf] = np.resize(list(dict.fromkeys(ranked)), LANES)
        return cls(axes, thresholds, candidates)
