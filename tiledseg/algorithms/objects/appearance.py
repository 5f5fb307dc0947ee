"""Objects mode's per-pixel steps: what counts as an edge, and the smoothing of the labels."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from scipy import sparse

from tiledseg.algorithms.features.filters import IDENTITY, LIGHT, blur
from tiledseg.algorithms.features.scales import LONGEST_STEP
from tiledseg.algorithms.labelling.published import ALPHA, CONTRAST, look_up
from tiledseg.algorithms.labelling.smoothing import Neighbourhood, forward_offsets
from tiledseg.algorithms.objects.edges import decode, edge_weights
from tiledseg.algorithms.propagation.samples import LabelledPixels
from tiledseg.algorithms.propagation.solvers import colour_support
from tiledseg.algorithms.selection.embedding import Embedding
from tiledseg.algorithms.selection.novelty import nearest
from tiledseg.box import Box

ROUNDS = {"guided": 6, "published": 20}
"""Of LNP on the labels. The forest's borders need little; tied distances need more."""

APPEARANCE_ROUNDS = 5
_COLOUR_SCALE = 300.0  # The colour step that weighs as much as a whole class's score.
_SAME_COLOUR = 3.0
_SIGMA = 10.0  # Of eq. 3.
_FLOOR = np.float32(1e-9)  # Keeps smoothing clear of denormal floats.
_FOREIGN = 0.02


def appearance_table(
    scores: np.ndarray, points: np.ndarray, embedding: Embedding, labelled: LabelledPixels
) -> np.ndarray:
    """Turn classes mode's scores into coordinates whose steps are the edges worth following.

    Look-alikes share a row, since whatever tells them apart is chance and would put false edges
    inside them. A last row marks colours that no stroke has, such as the gap between two of them.

    Parameters
    ----------
    scores : ndarray of shape (classes, 1 + representatives)
    points : ndarray of shape (representatives, DIMENSIONS)
    embedding : Embedding
    labelled : LabelledPixels
    """
    colours = embedding.colours
    if not colours:
        return scores
    drawn = labelled.features[:, :colours]
    by_class = [labelled.classes == row for row in range(len(scores))]
    gaps = np.empty((len(drawn), len(by_class)), np.float32)  # From each pixel to each class.
    for column, members in enumerate(by_class):
        _, distances = nearest(drawn, drawn[members], 1)
        gaps[:, column] = distances[:, 0]
    alike = np.array([np.quantile(gaps[rows], 0.9, axis=0) < _SAME_COLOUR for rows in by_class])
    count, groups = sparse.csgraph.connected_components(alike & alike.T)
    nodes = embedding.of_points(labelled.features)
    support = colour_support(points, nodes, labelled.classes, colours).max(axis=1)
    known = np.r_[1, support / (support + _FOREIGN)]
    rows = [scores[groups == group].sum(axis=0) * known for group in range(count)]
    return np.array([*rows, 1 - known], np.float32) + _FLOOR


def guided_weights(
    colour: np.ndarray, ids: np.ndarray, table: np.ndarray, box: Box, aspect: Sequence[float]
) -> np.ndarray:
    """Return `edge_weights` over `box`, from steps in colour and in smoothed appearance.

    `colour` and `ids` must reach `APPEARANCE_ROUNDS` beyond it. Appearance only says where the
    edges are, and never which class a pixel is.
    """
    valid = None if ids.all() else ids != 0
    neighbourhood = Neighbourhood.of(colour, valid, aspect, CONTRAST)
    taps = [LIGHT if 0 < size <= LONGEST_STEP else IDENTITY for size in aspect]

    def planes() -> Iterator[np.ndarray]:
        weight = None if valid is None else valid[None].astype(np.float32)
        yield from blur(colour, taps, weight)[:, *box.slices] * np.float32(1 / _COLOUR_SCALE)
        for row in table:
            (plane,) = neighbourhood.propagate_all(row[None], APPEARANCE_ROUNDS, ALPHA, ids)
            yield plane[box.slices]

    inside = None if valid is None else valid[box.slices]
    return edge_weights(planes(), inside, box.shape, forward_offsets(aspect))


def published_weights(
    colour: np.ndarray, ids: np.ndarray, box: Box, aspect: Sequence[float]
) -> np.ndarray:
    """Return `edge_weights` over `box`: the squared colour distances of eq. 1."""
    valid = None if ids.all() else ids[box.slices] != 0
    return edge_weights(colour[:, *box.slices], valid, box.shape, forward_offsets(aspect))


def similarity(distances: np.ndarray) -> np.ndarray:
    """Return eq. 3's connectivity similarity, from minimax distances in `edge_weights`' form."""
    return look_up(np.exp(decode(np.arange(2**16)) / np.float32(-2 * _SIGMA**2)), distances)


def smooth_labels(
    planes: Iterable[tuple[int, np.ndarray]],
    colour: np.ndarray,
    valid: np.ndarray | None,
    aspect: Sequence[float],
    rounds: int,
) -> Iterator[tuple[int, np.ndarray]]:
    """Run LNP on ``(class, similarity)`` planes, one at a time."""
    neighbourhood = Neighbourhood.of(colour, valid, aspect, CONTRAST)
    for row, plane in planes:
        yield row, neighbourhood.propagate(plane + _FLOOR, rounds, ALPHA)
