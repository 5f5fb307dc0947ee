"""Small models of each pixel's own neighbourhood, which add the detail that the index lacks.

There are four terms, each a log score for every class. Three are Student-t densities: of the
pixel's colour, of its difference from its surroundings, and of its curvature. The fourth is a
logistic regression on all of those measurements.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from tiledseg.algorithms.features.channels import ChannelMix
from tiledseg.algorithms.features.filters import blur, decimate
from tiledseg.algorithms.features.pyramid import FeatureLevel, sample_features
from tiledseg.algorithms.features.scales import Level, Scales
from tiledseg.algorithms.propagation.logistic import class_moments, fit_logistic
from tiledseg.algorithms.propagation.samples import LabelledPixels, uniform

PLANES = 3
"""Channels are reduced to this many planes, and padded to it with zeros."""
MEASUREMENTS = 10
TERMS = 4
FEATURES = 4 * PLANES + 4
"""The planes as they are and at three blurs, and the first plane's curvatures at two."""
DEGREES = 5
"""Of freedom. Heavy tails keep one odd value from overruling everything else."""
DECAY = (DEGREES + PLANES) / 2 * np.log(2)
"""How far a log density falls when the squared distance from its class doubles."""
FLOOR = 6.0
"""No term holds a class back by more than this, so none has a veto."""

_LEVELS = 4
_SHRINKAGE = 0.3
_NOISE = 0.01  # A variance, in units where black to white is 100.
_PENALTY = 1e-2
_ROUNDS = 30


@dataclass(frozen=True)
class DetailModel:
    """The four terms, fitted to strokes.

    Attributes
    ----------
    projection : ndarray of shape (planes, channels)
        From `channel_basis` to at most `PLANES` planes.
    whitening : ndarray of shape (3, classes, PLANES, PLANES + 1)
        For each density, a lower triangular matrix and an offset that standardise a class.
    peaks : ndarray of shape (3, classes)
        The log of each density's greatest value.
    linear : ndarray of shape (classes, FEATURES + 1)
    """

    projection: np.ndarray
    whitening: np.ndarray
    peaks: np.ndarray
    linear: np.ndarray

    @classmethod
    def of(cls, details: np.ndarray, classes: np.ndarray, weights: np.ndarray) -> "DetailModel":
        """Fit to `sample_details`, of which those with a weight of 0 are left out."""
        details, classes, weights = (a[weights > 0] for a in (details, classes, weights))
        projection = _projection(details[:, 1], classes, weights)
        features = detail_features(details, projection)
        whitening, peaks = zip(
            *(_student(v, classes, weights) for v in _density_inputs(features)), strict=True
        )
        means, covariances = class_moments(features, classes, weights)
        centre, scale = (
            means.mean(axis=0),
            np.sqrt(covariances.mean(axis=0).diagonal()) + np.sqrt(_NOISE),
        )
        standard = np.c_[(features - centre) / scale, np.full(len(features), 3)]
        (fitted,) = fit_logistic(standard, classes, weights[None], _PENALTY, _ROUNDS)
        slopes = fitted[:, :-1] / scale
        linear = np.c_[slopes, 3 * fitted[:, -1] - slopes @ centre]
        return cls(*(np.array(a, np.float32) for a in (projection, whitening, peaks, linear)))

    def mix(self, index_mix: ChannelMix) -> ChannelMix:
        """Return the map from stored values to this model's planes."""
        basis = channel_basis(index_mix)
        return ChannelMix(basis.low, basis.high, self.projection @ basis.matrix, basis.knee)

    def terms(self, details: np.ndarray) -> np.ndarray:
        """Return the log scores ``(TERMS, classes, n)`` of sampled pixels, the best class at 0."""
        features = detail_features(details, self.projection)
        terms = []
        for values, whitening, peaks in zip(
            _density_inputs(features), self.whitening, self.peaks, strict=True
        ):
            squares = np.square(whitening[..., :-1] @ values.T + whitening[..., -1:]).sum(axis=1)
            fraction, exponent = np.frexp(1 + squares / DEGREES)  # As `simd.rough_log2` does it.
            terms.append(peaks[:, None] - DECAY * (exponent + 2 * fraction - 2))
        scores = np.array([*terms, self.linear[:, :-1] @ features.T + self.linear[:, -1:]])
        return np.maximum(scores - scores.max(axis=1, keepdims=True), -FLOOR)


def channel_basis(mix: ChannelMix) -> ChannelMix:
    """Return the planes that a model starts from: the index's, or else every channel.

    The index keeps only the principal components of many channels, and a class may show in none.
    """
    channels = len(mix.low)
    return (
        mix
        if channels <= PLANES
        else ChannelMix(mix.low, mix.high, 100 * np.eye(channels), mix.knee)
    )


def detail_levels(scales: Scales) -> list[Level]:
    """Return the levels of the Gaussian pyramid that the measurements come from."""
    return scales.levels[:_LEVELS]


def blurs(planes: np.ndarray, valid: np.ndarray | None, scales: Scales) -> list[FeatureLevel]:
    """Return a window's planes at the first, second and last of `detail_levels`."""
    weight = None if valid is None else valid[None].astype(np.float32)
    levels, found, last = detail_levels(scales), [], None
    for level in levels:
        if last is not None:
            planes = decimate(planes, last.steps)
            weight = None if weight is None else blur(weight, last.taps, steps=last.steps)
        planes, last = blur(planes, level.taps, weight), level
        found.append(FeatureLevel(level.stride, planes, level.sigma))
    return [found[0], found[1], found[-1]]


def sample_details(
    planes: np.ndarray, valid: np.ndarray | None, scales: Scales, points: np.ndarray
) -> np.ndarray:
    """Return ``(n, MEASUREMENTS, planes)`` at ``(n, 3)`` pixels of a window.

    They are the planes as they are and at three blurs, and their second derivatives xx, yy and xy
    at the first two blurs. All are linear, so the planes can be projected afterwards.
    """
    levels = blurs(planes, valid, scales)
    measured = [planes[:, *points.T].T, *(sample_features([level], points) for level in levels)]
    for level in levels[:2]:
        last = np.array(planes.shape[1:]) - 1
        steps = np.array([(0, y, x) for y in (-1, 0, 1) for x in (-1, 0, 1)]) * level.stride
        around = sample_features([level], np.clip(points + steps[:, None], 0, last).reshape(-1, 3))
        (a, b, c), (d, e, f), (g, h, i) = around.reshape(3, 3, len(points), -1)
        measured += [d + f - 2 * e, b + h - 2 * e, (a + i - c - g) / 4]
    return np.stack(measured, axis=1)


def at_borders(details: np.ndarray, labelled: LabelledPixels, scales: Scales) -> np.ndarray:
    """Return the `sample_details` that each pixel would have right at a border with its partner."""
    levels = detail_levels(scales)
    sigmas = np.array([1e-3, levels[0].sigma, levels[1].sigma, levels[-1].sigma])
    distances = (0.5 + 2.5 * uniform(labelled.hashes, 2))[:, None] / sigmas
    details = details.copy()
    steps = details[labelled.partners, :4] - details[:, :4]
    details[:, :4] += ndtr(-distances)[..., None] * steps
    for level, xx in ((1, 4), (2, 7)):  # A blurred step bends along its normal.
        at = distances[:, level, None]
        spacing = levels[level - 1].stride[2] / sigmas[level]
        details[:, xx] += (
            steps[:, level] * spacing**2 * at * np.exp(-(at**2) / 2) / np.sqrt(2 * np.pi)
        )
    return details


def detail_features(details: np.ndarray, projection: np.ndarray) -> np.ndarray:
    """Turn `sample_details` into ``(n, FEATURES)``."""
    planes = np.zeros((*details.shape[:2], PLANES), np.float32)
    planes[..., : len(projection)] = details @ projection.T
    curvatures = []
    for xx, yy, xy in planes[:, 4:, 0].T.reshape(2, 3, -1):
        mean, spread = (xx + yy) / 2, np.hypot((xx - yy) / 2, xy)
        curvatures += [mean + spread, mean - spread]
    return np.c_[planes[:, :4].reshape(len(planes), -1), np.transpose(curvatures)]


def _density_inputs(features: np.ndarray) -> list[np.ndarray]:
    raw, fine, _, wide = features[:, : 4 * PLANES].reshape(-1, 4, PLANES).swapaxes(0, 1)
    larger, smaller, *coarser = features[:, 4 * PLANES :].T
    return [raw, fine - wide, np.c_[larger, smaller, coarser[0] + coarser[1]]]


def _projection(values: np.ndarray, classes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return all of a few channels, or else the linear discriminants of many, best first."""
    if values.shape[1] <= PLANES:
        return np.eye(values.shape[1])
    means, covariances = class_moments(values, classes, weights)
    within = covariances.mean(axis=0)
    within += np.diag(0.1 * within.diagonal() + _NOISE)
    whitening = np.linalg.inv(np.linalg.cholesky(within))
    _, _, axes = np.linalg.svd((means - means.mean(axis=0)) @ whitening.T, full_matrices=False)
    directions = axes[: min(len(means) - 1, PLANES)] @ whitening
    return directions / np.linalg.norm(directions, axis=1, keepdims=True)


def _student(
    values: np.ndarray, classes: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    means, covariances = class_moments(values, classes, weights)
    pooled = covariances.mean(axis=0)
    covariances += _SHRINKAGE * (pooled - covariances) + _NOISE * np.eye(PLANES)
    factors = np.linalg.cholesky(covariances)
    whitening = np.tril(np.linalg.inv(factors))
    peaks = -np.log(np.diagonal(factors, axis1=1, axis2=2)).sum(axis=1)
    return np.concatenate([whitening, -whitening @ means[..., None]], axis=2), peaks
