"""A bonus near each stroke, so that a correction mends its own region."""

import numpy as np

from tiledseg.classify.view import ChunkView


def nearness(view: ChunkView, scores: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    """Return ``(classes, z, y, x)`` over `view.part`.

    `drawn` is 0, or 1 + a row of `scores`, for each pixel of the ids' window.
    """
    ids = view.ids
    bonus = np.zeros((len(scores), *view.part.shape), np.float32)
    # The distance from strokes is measured through the narrow context of the whole window.
    narrow = view.cells.narrow(scores, ids.cells)
    flat = np.flatnonzero(drawn if ids.valid is None else drawn * ids.valid)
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
