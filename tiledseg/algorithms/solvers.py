"""The two ways from labelled pixels to class scores for every representative."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from tiledseg.algorithms.channels import principal_axes
from tiledseg.algorithms.embedding import MOST_COLOURS, Embedding
from tiledseg.algorithms.extra_trees import tree_votes
from tiledseg.algorithms.jit import kernel
from tiledseg.algorithms.novelty import nearest
from tiledseg.algorithms.propagation import NeighbourGraph, propagate

_BORDER_DISTANCES = (3.0, 45.0)  # Pixels.
_SHRINKAGE = 0.1
_PRIOR_POWER = 0.5
_PRIOR_FLOOR = 0.01


@dataclass(frozen=True)
class LabelledPixels:
    """A sample of the scribbled pixels.

    Attributes
    ----------
    features : ndarray of shape (n, features)
    classes : ndarray of shape (n,)
        From 0; every class occurs.
    sigmas : ndarray of shape (features,)
        Each feature's blur in pixels, or 0 if unknown.
    roots : ndarray of bool, shape (features,)
        Features that are the square root of a local mean.
    """

    features: np.ndarray
    classes: np.ndarray
    sigmas: np.ndarray
    roots: np.ndarray

    @property
    def one_hot(self) -> np.ndarray:
        """Class membership, of shape ``(n, classes)``."""
        return np.eye(self.classes.max() + 1, dtype=np.float32)[self.classes]


def solve_published(
    graph: NeighbourGraph, embedding: Embedding, labelled: LabelledPixels
) -> np.ndarray:
    """Spread one-hot labels over the graph; return scores ``(representatives, classes)``."""
    nodes, one_hot = embedding.of_points(labelled.features), labelled.one_hot
    # A trace of the nearest labelled node decides the parts of the graph that no label reaches.
    fallback = 1e-12 * one_hot[nearest(graph.points, nodes, 1)[0][:, 0]]
    seeds = np.r_[fallback, one_hot / one_hot.sum(axis=0)]
    return _shares(propagate(graph.affinities(nodes), seeds, 0.9)[: len(graph.points)])


def solve_guided(
    graph: NeighbourGraph, embedding: Embedding, labelled: LabelledPixels, weights: np.ndarray
) -> np.ndarray:
    """Spread extra trees' scores over the graph; return scores ``(representatives, classes)``.

    `weights` are the shares of the image that the first representatives stand for. Strokes make
    all classes look equally common, so rare ones would claim every doubtful pixel; the square root
    of each class's estimated area corrects part of that.
    """
    examples = training_points(embedding, labelled)
    nodes = examples[: len(labelled.classes)]
    guesses = tree_scores(examples, np.tile(labelled.classes, 2), graph.points)
    seeds = np.r_[guesses, labelled.one_hot]
    scores = _shares(propagate(graph.affinities(nodes), seeds, 0.5)[: len(graph.points)])
    areas = np.bincount(scores[: len(weights)].argmax(axis=1), weights, scores.shape[1])
    scores *= colour_support(graph.points, nodes, labelled.classes, embedding.colours)
    return _shares(scores * (areas + _PRIOR_FLOOR) ** _PRIOR_POWER)


def colour_support(
    points: np.ndarray, nodes: np.ndarray, classes: np.ndarray, colours: int
) -> np.ndarray:
    """Return ``(points, classes)`` weights: 1 where a class's strokes have a point's colour.

    This finds a class such as ink on any background, where trees that saw one background fail.
    """
    queries = np.zeros((MOST_COLOURS, len(points)), np.float32)
    known = np.zeros((len(nodes), MOST_COLOURS), np.float32)
    queries[:colours], known[:, :colours] = points[:, :colours].T, nodes[:, :colours]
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
        (p, q, r, s), least = known[node], squares[classes[node]]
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
    rng = np.random.default_rng(0)
    means = np.where(labelled.roots, np.square(labelled.features), labelled.features)
    nearest_border, farthest = np.log(_BORDER_DISTANCES)
    distances = np.exp(rng.uniform(nearest_border, farthest, (len(means), 1)))
    across = ndtr(-distances / np.maximum(labelled.sigmas, 1e-3))
    mixed = means + across * (rng.permutation(means) - means)
    return np.where(labelled.roots, np.sqrt(np.abs(mixed)), mixed)


def tree_scores(examples: np.ndarray, classes: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Return class-balanced extra trees' probabilities, of shape ``(queries, classes)``.

    Trees split along axes, so each class's linear discriminant is offered as one more.
    """
    means = np.array([examples[classes == k].mean(axis=0) for k in range(classes.max() + 1)])
    variances, axes = principal_axes(examples - means[classes])
    precision = 1 / (variances + _SHRINKAGE * variances.mean() + 1e-6)
    discriminants = np.einsum("kd,ad,a,ae->ke", means - means.mean(axis=0), axes, precision, axes)

    def extended(points: np.ndarray) -> np.ndarray:
        return np.c_[points, np.einsum("nd,kd->nk", points, discriminants)]

    return tree_votes(extended(examples), classes, extended(queries))


def _shares(scores: np.ndarray) -> np.ndarray:
    return scores / scores.sum(axis=1, keepdims=True)
