"""Weighing several scores by how well their sum predicts the classes."""

from typing import NamedTuple

import numpy as np

from tiledseg.algorithms.propagation.logistic import softmax
from tiledseg.algorithms.propagation.samples import LabelledPixels

_LEAST_LOSS = 0.005  # Below this, a smaller loss on the strokes says nothing about the image.
_NEWTON_ROUNDS = 10
_STRAY = 0.67  # Of an even share. A pixel whose class gets this much counts half.
_LEAST_TRUST = 0.02
_REWEIGHINGS = 3


class _Trial(NamedTuple):
    """Some weights, with their objective, their log loss and the probabilities that they give."""

    weights: np.ndarray
    objective: float
    loss: float
    shares: np.ndarray


def fit_weights_robustly(
    terms: np.ndarray,
    labelled: LabelledPixels,
    importance: np.ndarray,
    usual: np.ndarray,
    penalty: float,
) -> np.ndarray:
    """Do `fit_weights`, but give less say to the pixels and strokes that the weights get wrong.

    Such pixels have strayed over a border. Such strokes are corrections, which are drawn just where
    the leading terms fail. Taken at their word, they would talk down the terms that serve best.
    """
    classes = labelled.classes
    _, strokes = np.unique(labelled.strokes, return_inverse=True)
    weights = fit_weights(terms, classes, importance, usual, penalty)
    for _ in range(_REWEIGHINGS):
        shares = softmax(np.tensordot(weights.astype(np.float32), terms, 1))
        own = shares[classes, np.arange(len(classes))]
        by_stroke = _LEAST_TRUST + np.bincount(strokes, own) / np.bincount(strokes)
        trusted = importance * by_stroke[strokes] * own / (own + _STRAY / len(shares))
        trusted /= len(shares) * np.bincount(classes, trusted)[classes]
        weights = fit_weights(terms, classes, trusted, usual, penalty)
    return weights


def fit_weights(
    terms: np.ndarray,
    classes: np.ndarray,
    importance: np.ndarray,
    usual: np.ndarray,
    penalty: float,
) -> np.ndarray:
    """Return the weights, none negative, of ``(terms, classes, n)`` that predict the classes best.

    The objective is the log of the log loss, plus `penalty` times the squared distance from the
    `usual` weights. With the log, halving a small loss is worth as much as halving a large one, so
    weights move far when some terms are nearly perfect, and little when all are mediocre.
    """
    rows = np.arange(len(classes))
    own = terms[:, classes, rows]

    def evaluate(weights: np.ndarray) -> _Trial:
        shares = softmax(np.tensordot(weights.astype(np.float32), terms, 1))
        loss = _LEAST_LOSS - importance @ np.log(shares[classes, rows])
        objective = np.log(loss) + penalty * np.square(weights - usual).sum()
        return _Trial(weights, objective, loss, shares)

    best = evaluate(usual.copy())
    for _round in range(_NEWTON_ROUNDS):
        weights, _, loss, shares = best
        expected = (terms * shares).sum(axis=1)
        gradient = (expected - own) @ importance + 2 * penalty * loss * (weights - usual)
        spread = (terms - expected[:, None]) * np.sqrt(shares * importance, dtype=np.float32)
        spread = spread.reshape(len(terms), -1)
        hessian = spread @ spread.T + 2 * penalty * loss * np.eye(len(terms))
        free = (weights > 0) | (gradient < 0)
        step = np.zeros(len(terms))
        step[free] = np.linalg.solve(hessian[free][:, free], gradient[free])
        trials = (evaluate(np.maximum(weights - length * step, 0)) for length in (1, 1 / 4, 1 / 16))
        better = next((trial for trial in trials if trial.objective < best.objective), None)
        if better is None:
            break
        best = better
    return best.weights
