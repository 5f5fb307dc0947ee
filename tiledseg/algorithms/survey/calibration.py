"""Fitting a classifier's weights and offsets again, to answers at random points."""

import numpy as np
import scipy

from tiledseg.algorithms.propagation.logistic import softmax

# The pull towards what the strokes gave, in units of one point's log loss.
_WEIGHT_PENALTY = 20.0
_SHARPNESS_PENALTY = 1.0  # For all weights together, which changes no class.
_OFFSET_PENALTY = 2.0
_BALANCE = 0.3  # The power by which small classes count for more, as they do in the mean IoU.
_SMALLEST_SHARE = 0.005
_FOLDS = 10


def refit(
    parts: np.ndarray, answers: np.ndarray, shares: np.ndarray, start: np.ndarray
) -> np.ndarray:
    """Return the weights, none negative, followed by the classes' offsets.

    Parameters
    ----------
    parts : ndarray of shape (weights, classes, n)
    answers : ndarray of shape (n,)
        Each point's true class, from 0.
    shares : ndarray of shape (n,)
        In proportion to the area that each point stands for.
    start : ndarray of shape (weights + classes,)
    """
    count = len(parts)
    areas = np.bincount(answers, shares / shares.sum())
    importance = shares * (areas[answers] + _SMALLEST_SHARE) ** -_BALANCE
    importance *= len(answers) / importance.sum()
    is_answer = np.arange(parts.shape[1])[:, None] == answers
    along = start[:count] / max(float(np.linalg.norm(start[:count])), 1e-9)
    penalties = scipy.linalg.block_diag(
        _WEIGHT_PENALTY * np.eye(count)
        + (_SHARPNESS_PENALTY - _WEIGHT_PENALTY) * np.outer(along, along),
        _OFFSET_PENALTY * np.eye(parts.shape[1]),
    )

    def loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
        chances = softmax(logits_of(parts, values))
        pull = penalties @ (values - start)
        loss = -importance @ np.log((chances * is_answer).sum(axis=0) + 1e-300)
        errors = (chances - is_answer) * importance
        gradient = np.r_[(parts * errors).sum(axis=(1, 2)), errors.sum(axis=1)]
        return loss + pull @ (values - start) / 2, gradient + pull

    bounds = [(0, None)] * count + [(None, None)] * parts.shape[1]
    return scipy.optimize.minimize(loss_and_gradient, start, jac=True, bounds=bounds).x


def cross_fitted(
    parts: np.ndarray, answers: np.ndarray, shares: np.ndarray, start: np.ndarray
) -> np.ndarray:
    """Return the class that each point gets from a `refit` that has not seen its answer."""
    guesses = np.empty(len(answers), np.intp)
    for fold in range(min(_FOLDS, len(answers))):
        is_held = np.arange(len(answers)) % _FOLDS == fold
        values = refit(parts[..., ~is_held], answers[~is_held], shares[~is_held], start)
        guesses[is_held] = logits_of(parts[..., is_held], values).argmax(axis=0)
    return guesses


def logits_of(parts: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return ``(classes, n)`` log scores, for weights that are followed by offsets."""
    weights, offsets = np.split(values, [len(parts)])
    return np.einsum("w,wkn->kn", weights, parts) + offsets[:, None]


def mean_iou(guesses: np.ndarray, answers: np.ndarray, shares: np.ndarray) -> float:
    """Return it over the classes among the `answers`, with each point counted by its share."""
    classes = np.unique(answers)[:, None]
    found = guesses == classes
    true = answers == classes
    return float(np.mean((found & true) @ shares / ((found | true) @ shares)))
