"""Mu and Zhou's method as the paper states it: slow, dense and obvious."""

import itertools

import numpy as np


def squared_steps(colour, valid=None):
    """Eq. 1's distance between 8- or 26-neighbours, and infinity between all other pixels."""
    shape = colour.shape[1:]
    pixels = list(np.ndindex(shape))
    steps = np.full((len(pixels),) * 2, np.inf)
    for (i, p), (j, q) in itertools.permutations(enumerate(pixels), 2):
        if np.abs(np.subtract(p, q)).max() == 1 and (valid is None or (valid[p] and valid[q])):
            steps[i, j] = np.square(colour[:, *p] - colour[:, *q], dtype=float).sum()
    return steps


def connectivity_distances(steps):
    """Eq. 2: the least, over all paths, of the longest step."""
    distances = steps.copy()
    np.fill_diagonal(distances, 0)
    for via in range(len(steps)):
        distances = np.minimum(distances, np.maximum(distances[:, [via]], distances[[via]]))
    return distances


def propagation_matrix(steps, contrast):
    weights = np.exp(-contrast * steps)
    totals = weights.sum(axis=1, keepdims=True)
    return np.divide(weights, totals, out=np.eye(len(steps)), where=totals > 0)


def lnp(matrix, seeds, alpha, rounds):
    """Eq. 5."""
    scores = seeds
    for _ in range(rounds):
        scores = alpha * matrix @ scores + (1 - alpha) * seeds
    return scores


def lnp_limit(matrix, seeds, alpha):
    """Theorem 2.2."""
    return (1 - alpha) * np.linalg.inv(np.eye(len(matrix)) - alpha * matrix) @ seeds
