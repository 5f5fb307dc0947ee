"""Multinomial logistic regression, fitted to several weightings of the same examples at once."""

import numpy as np


def fit_logistic(
    features: np.ndarray, classes: np.ndarray, weights: np.ndarray, penalty: float, rounds: int
) -> np.ndarray:
    """Minimise the weighted log loss plus `penalty` times the squared coefficients.

    Nesterov's method runs for a fixed number of rounds, preconditioned by Böhning's bound on the
    Hessian. It has no line search and no stopping rule, so the coefficients change smoothly with
    the examples, and a small edit to the strokes makes a small change to the labels.

    Parameters
    ----------
    features : ndarray of shape (n, m)
    classes : ndarray of shape (n,)
        From 0; every class occurs.
    weights : ndarray of shape (fits, n)
        Each row sums to 1.
    penalty : float
    rounds : int

    Returns
    -------
    ndarray of shape (fits, classes, m)
    """
    features, weights = features.astype(np.float32), weights.astype(np.float32)
    count = int(classes.max()) + 1
    size = features.shape[1]
    bound = 0.5 * (features.T * weights.max(axis=0)) @ features + 2 * penalty * np.eye(size)
    step = np.linalg.inv(bound).astype(np.float32)
    one_hot = (classes == np.arange(count)[:, None]).astype(np.float32)
    current = ahead = np.zeros((len(weights) * count, size), np.float32)
    for turn in range(rounds):
        errors = softmax((ahead @ features.T).reshape(len(weights), count, -1), axis=1)
        errors -= one_hot
        errors *= weights[:, None]
        gradient = errors.reshape(len(ahead), -1) @ features + np.float32(2 * penalty) * ahead
        current, previous = ahead - gradient @ step, current
        ahead = current + np.float32(turn / (turn + 3)) * (current - previous)
    return current.reshape(len(weights), count, size)


def softmax(logits: np.ndarray, axis: int = 0) -> np.ndarray:
    """Return probabilities along `axis`. None is small enough to be a slow, denormal float."""
    shares = logits - logits.max(axis, keepdims=True)
    np.exp(np.maximum(shares, -40, out=shares), out=shares)
    shares /= shares.sum(axis, keepdims=True)
    return shares


def class_moments(
    points: np.ndarray, classes: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the class means ``(classes, d)`` and covariances ``(classes, d, d)``."""
    means, covariances = [], []
    for k in range(classes.max() + 1):
        members = points[classes == k].astype(np.float64)
        shares = weights[classes == k]
        means.append(shares @ members / shares.sum())
        centred = members - means[-1]
        covariances.append((centred.T * shares) @ centred / shares.sum())
    return np.array(means), np.array(covariances)
