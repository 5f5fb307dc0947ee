"""Which planes of many channels the detail sees, and how broad each class is in them."""

import numpy as np

from tiledseg.algorithms.features.channels import ChannelMix
from tiledseg.algorithms.propagation.logistic import class_moments

_COMPONENTS = 3
_MOST_DISCRIMINANTS = 8
_NOISE = 1e-3  # A variance, in units where black to white is 100.
_SHRINKAGE = 0.001  # With more, a class is lost under variation that all channels share.
_LEAST_BREADTH = 0.1


def channel_basis(mix: ChannelMix) -> ChannelMix:
    """Return the planes that the detail starts from: the index's, or else every channel.

    The index keeps only the principal components of many channels, and a class may show in none.
    """
    channels = len(mix.low)
    if channels <= _COMPONENTS:
        return mix
    return ChannelMix(mix.low, mix.high, 100 * np.eye(channels), mix.knee)


def choose_planes(
    colours: np.ndarray, classes: np.ndarray, weights: np.ndarray, mix: ChannelMix
) -> np.ndarray:
    """Return the matrix from `channel_basis` to planes, of which the first is the index's.

    Many channels are reduced to some principal components and the classes' linear discriminants.
    `colours` are those of `Measurements`.
    """
    channels = colours.shape[2]
    if channels <= _COMPONENTS:
        return np.eye(channels, dtype=np.float32)
    components = (mix.matrix / 100).astype(np.float32)
    count = min(classes.max(), _MOST_DISCRIMINANTS)
    if len(components) == channels <= _COMPONENTS + count:
        return components
    means, whitening = _means_and_whitening(colours[:, 1], classes, weights, _SHRINKAGE)
    _, _, axes = np.linalg.svd((means - means.mean(axis=0)) @ whitening.T, full_matrices=False)
    directions = axes[:count] @ whitening
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    # An axis has no sign of its own, and the order of the classes must not choose one.
    directions *= np.where(directions.sum(axis=1, keepdims=True) < 0, -1, 1)
    return np.concatenate([components[:_COMPONENTS], directions], dtype=np.float32)


def breadths(colours: np.ndarray, classes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return ``(classes, blurs)``: the share of its contrast that each class keeps when blurred.

    The contrast is that with the most similar other class. A line keeps little of it.
    """
    _, whitening = _means_and_whitening(colours[:, 1], classes, weights, shrinkage=0.01)
    members = [classes == number for number in range(classes.max() + 1)]
    means = np.array([np.average(colours[rows], 0, weights[rows]) for rows in members])
    means = means @ whitening.T
    own = means[:, :1]
    gaps = np.linalg.norm(own - means[:, 0], axis=2)
    np.fill_diagonal(gaps, np.inf)
    contrast = gaps.min(axis=1, keepdims=True) + 0.5  # Keeps classes of one colour broad.
    return np.maximum(1 - np.linalg.norm(means - own, axis=2) / contrast, _LEAST_BREADTH)


def _means_and_whitening(
    values: np.ndarray, classes: np.ndarray, weights: np.ndarray, shrinkage: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the classes' means, and the matrix that makes their pooled covariance the identity."""
    means, covariances = class_moments(values, classes, weights)
    within = covariances.mean(axis=0)
    within += np.diag(shrinkage * within.diagonal() + _NOISE)
    return means, np.linalg.inv(np.linalg.cholesky(within))
