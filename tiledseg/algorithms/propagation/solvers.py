"""The two ways from labelled pixels to class scores for every representative."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from tiledseg.algorithms.kernels.jit import kernel
from tiledseg.algorithms.propagation.graph import NeighbourGraph, propagate
from tiledseg.algorithms.propagation.logistic import class_moments, fit_logistic, softmax
from tiledseg.algorithms.propagation.samples import LabelledPixels, hash_of, uniform
from tiledseg.algorithms.selection.embedding import MOST_COLOURS, Embedding
from tiledseg.algorithms.selection.novelty import nearest
from tiledseg.algorithms.selection.pilot import PilotSet

_BORDER_DISTANCES = (3.0, 45.0)  # Pixels.
_LANDMARKS = 384
_SHRINKAGE = 0.1
_DISCRIMINANT_WEIGHT = 0.7
_PENALTY = 5e-5
_ROUNDS = 12
_GUIDED_ALPHA = 0.7
_PUBLISHED_ALPHA = 0.9
_WIDTH = 0.7  # Of the kernel, as a share of the points' spread.


class Propagated(NamedTuple):
    """What the guided solver makes of the labelled pixels.

    Attributes
    ----------
    scores : ndarray of shape (fits, representatives, classes)
        They take all classes to be equally common.
    areas : ndarray of shape (classes,)
        The share of the image that each class wins.
    support : ndarray of shape (representatives, classes)
        The `colour_support` of all the pixels.
    """

    scores: np.ndarray
    areas: np.ndarray
    support: np.ndarray


def solve_published(
    graph: NeighbourGraph, embedding: Embedding, labelled: LabelledPixels
) -> np.ndarray:
    """Spread one-hot labels over the graph; return scores ``(representatives, classes)``."""
    nodes = embedding.of_points(labelled.features)
    one_hot = labelled.one_hot
    # A trace of the nearest labelled node decides the parts of the graph that no label reaches.
    closest, _ = nearest(graph.points, nodes, 1)
    fallback = 1e-12 * one_hot[closest[:, 0]]
    seeds = np.r_[fallback, one_hot / one_hot.sum(axis=0)]
    return _shares(propagate(graph.affinities(nodes), seeds, _PUBLISHED_ALPHA)[: len(graph.points)])


def solve_guided(
    graph: NeighbourGraph,
    pilot: PilotSet,
    labelled: LabelledPixels,
    examples: np.ndarray,
    weights: np.ndarray,
) -> Propagated:
    """Spread a kernel classifier's scores over the graph.

    Parameters
    ----------
    graph : NeighbourGraph
    pilot : PilotSet
    labelled : LabelledPixels
    examples : ndarray of shape (2 * n, DIMENSIONS)
        Their `training_points`.
    weights : ndarray of shape (fits, n)
        From `LabelledPixels.balanced`. Only the first fit, which is the one in use, is spread.
    """
    nodes = examples[: len(labelled.classes)]
    classes = np.tile(labelled.classes, 2)
    scores = kernel_scores(examples, classes, np.tile(weights, 2) / 2, pilot.points, graph.points)
    seeds = np.r_[scores[0], labelled.one_hot]
    affinities = graph.affinities(nodes, 2 * pilot.delta)
    scores[0] = _shares(propagate(affinities, seeds, _GUIDED_ALPHA)[: len(graph.points)])
    # A high power stands in for the winner, and keeps the areas continuous in the strokes.
    areas = pilot.weights @ _shares(scores[0, : len(pilot.weights)].astype(float) ** 8)
    supports = [
        colour_support(graph.points, nodes[kept], labelled.classes[kept], pilot.embedding.colours)
        for kept in weights > 0
    ]
    for of_fit, support in zip(scores, supports, strict=True):
        of_fit *= support
    return Propagated(_shares(scores), areas, supports[0])


def kernel_scores(
    examples: np.ndarray,
    classes: np.ndarray,
    weights: np.ndarray,
    typical: np.ndarray,
    queries: np.ndarray,
) -> np.ndarray:
    """Return kernel logistic regression's probabilities, as ``(fits, queries, classes)``.

    The kernel is Cauchy's, with distances stretched along the classes' linear discriminants. It is
    approximated by Nyström's method, on the class means and on some of the `typical` points.
    """
    means, covariances = class_moments(examples, classes, weights[0])
    within = covariances.mean(axis=0)
    within += (_SHRINKAGE * within.diagonal().mean() + 1e-6) * np.eye(len(within))
    directions = np.linalg.solve(within, (means - means.mean(axis=0)).T)
    variance = (np.r_[typical, means] @ directions).var(axis=0).sum()
    directions *= _DISCRIMINANT_WEIGHT / np.sqrt(variance + 1e-9)
    spread = max(float(typical.var(axis=0).sum()), 1.0)
    metric = np.linalg.cholesky(np.eye(len(within)) / spread + directions @ directions.T) / _WIDTH
    chosen = np.argsort(hash_of(np.arange(len(typical))))[:_LANDMARKS]
    landmarks = (np.r_[typical[chosen], means] @ metric).astype(np.float32)

    def similarities(points: np.ndarray) -> np.ndarray:
        squares = points @ (-2 * landmarks.T)
        squares += np.square(points).sum(axis=1, keepdims=True) + 1
        squares += np.square(landmarks, dtype=points.dtype).sum(axis=1)
        return np.reciprocal(np.maximum(squares, 1, out=squares), out=squares)

    gram = similarities(landmarks.astype(float)) + 1e-3 * np.eye(len(landmarks))
    whitening = np.linalg.inv(np.linalg.cholesky(gram)).T.astype(np.float32)
    known = similarities(examples @ metric.astype(np.float32))
    asked = similarities(queries @ metric.astype(np.float32))
    fitted = fit_logistic(known @ whitening, classes, weights, _PENALTY, _ROUNDS) @ whitening.T
    logits = (fitted.reshape(-1, len(landmarks)) @ asked.T).reshape(*fitted.shape[:2], -1)
    return softmax(logits, axis=1).swapaxes(1, 2)


def colour_support(
    points: np.ndarray, nodes: np.ndarray, classes: np.ndarray, colours: int
) -> np.ndarray:
    """Return ``(points, classes)`` weights: 1 where a class's strokes have a point's colour.

    This finds a class such as ink on any background, though its strokes lay on only one.
    """
    queries = np.zeros((MOST_COLOURS, len(points)), np.float32)
    known = np.zeros((len(nodes), MOST_COLOURS), np.float32)
    queries[:colours] = points[:, :colours].T
    known[:, :colours] = nodes[:, :colours]
    squares = np.full((classes.max() + 1, len(points)), np.inf, np.float32)
    _nearest_colours(queries, known, classes, squares)
    return (1 + squares.T) ** -2


@kernel
def _nearest_colours(
    queries: np.ndarray, known: np.ndarray, classes: np.ndarray, squares: np.ndarray
) -> None:
    """Lower each class's row to the squared distance from its nearest known colour."""
    a, b, c, d = queries[0], queries[1], queries[2], queries[3]
    for node in range(len(known)):
        p, q, r, s = known[node]
        least = squares[classes[node]]
        for i in range(len(least)):
            square = (a[i] - p) ** 2 + (b[i] - q) ** 2 + (c[i] - r) ** 2 + (d[i] - s) ** 2
            least[i] = min(square, least[i])


def training_points(embedding: Embedding, labelled: LabelledPixels) -> np.ndarray:
    """Embed the labelled pixels, followed by their boundary augmentation."""
    return embedding.of_points(np.r_[labelled.features, augment_boundaries(labelled)])


def augment_boundaries(labelled: LabelledPixels) -> np.ndarray:
    """Return the features that each labelled pixel would have near a border with another.

    People draw in the middle of regions, so a classifier never sees glass whose wide features
    overlap tissue, and calls it tissue. A straight border mixes each feature with the far side's
    by the share of its Gaussian that lies across.
    """
    means = np.where(labelled.roots, np.square(labelled.features), labelled.features)
    nearest_border, farthest = _BORDER_DISTANCES
    distances = nearest_border * (farthest / nearest_border) ** uniform(labelled.hashes, 1)
    across = ndtr(-distances[:, None] / np.maximum(labelled.sigmas, 1e-3))
    mixed = means + across * (means[labelled.partners] - means)
    return np.where(labelled.roots, np.sqrt(np.abs(mixed)), mixed)


def _shares(scores: np.ndarray) -> np.ndarray:
    return scores / scores.sum(axis=-1, keepdims=True)
