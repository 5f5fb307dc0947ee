"""A bonus near each stroke, so that a correction mends its own region."""

from collections.abc import Mapping, Sequence

import numpy as np

from tiledseg.classify.terms.base import CellTerm, Term
from tiledseg.classify.view import ChunkView

_STRENGTH = 1.5


def nearness_weight(terms: Sequence[Term], weights: Mapping[str, float]) -> float:
    """Return a weight that overcomes the coarse terms, as far as they and not the detail decide.

    Where the detail decides, regions are small, and a bonus would spill over their borders.
    """
    coarse = [term for term in terms if isinstance(term, CellTerm)]
    of_coarse = sum(weights[name] for term in coarse for name in term.weight_names())
    return _STRENGTH * of_coarse**2 / max(sum(weights.values()), 1e-6)


def nearness(view: ChunkView, scores: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    """Return ``(classes, z, y, x)`` over `view.part`.

    `drawn` is 0, or 1 + a row of `scores`, for each pixel of the ids' window.
    """
    ids = view.ids
    bonus = np.zeros((len(scores), *view.part.shape), np.float32)
    # The distance from strokes is measured through the narrow context of the whole window.
    narrow = view.cells.narrow(scores, ids.cells)
    flat = np.flatnonzero(drawn if ids.valid is None else np.where(ids.valid, drawn, 0))
    points = np.unravel_index(flat, drawn.shape)
    cells = np.transpose([ids.nearest_cells(a, points[a] + ids.box.start[a]) for a in range(3)])
    z, y, x = points
    colours = view.source.pilot.mix(view.pixels(ids.box)[:, z, y, x][:, None, None])[:, 0, 0]
    classes = drawn[points]
    for number in np.unique(classes):
        members = classes == number
        closeness = view.cells.closeness(narrow, cells[members], colours[:, members])
        bonus[number - 1] = closeness[view.part.within(ids.cells).slices]
    return bonus
