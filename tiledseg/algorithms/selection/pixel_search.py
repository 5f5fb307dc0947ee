"""Finding a representative for every pixel of a chunk."""

import numpy as np

from tiledseg.algorithms.kernels.jit import aligned
from tiledseg.algorithms.selection import block_search
from tiledseg.algorithms.selection.block_search import (
    NOWHERE,
    as_blocks,
    from_blocks,
    reach_of,
    with_room,
)
from tiledseg.algorithms.selection.candidate_tree import CandidateTree
from tiledseg.algorithms.selection.embedding import UNIT
from tiledseg.algorithms.selection.novelty import GROWTH


class ChunkSelector:
    """Novelty selection over a chunk's pixels, starting from the pilot set."""

    def __init__(self, pilot: np.ndarray, tree: CandidateTree) -> None:
        self._known = len(pilot)
        self._tree = tree
        self._thresholds = (tree.thresholds * UNIT).astype(np.int16)
        self._leaves = as_blocks(pilot[tree.candidates.ravel()])
        self._blocks = as_blocks(pilot)

    def __call__(
        self, pixels: np.ndarray, valid: np.ndarray | None, delta: float, budget: int
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """Give each pixel a representative within delta; whether it is novel is decided exactly.

        Parameters
        ----------
        pixels : ndarray of int32, shape (z, y, PAIRS, x)
        valid : ndarray of bool, shape (z, y, x), or None
        delta : float
        budget : int
            Most new representatives. Past it, selection starts again with a larger delta.

        Returns
        -------
        ids : ndarray of shape (z, y, x)
            Into the pilot set followed by `novel`; `NOWHERE` without data.
        novel : ndarray of shape (n, DIMENSIONS)
        delta : float
            The one that was reached.
        """
        rows = pixels.reshape(-1, *pixels.shape[2:])
        ids = np.zeros((len(rows), rows.shape[2]), np.int32)
        if valid is not None:
            ids[~valid.reshape(ids.shape)] = NOWHERE
        while True:
            blocks = with_room(self._blocks, budget)
            count = block_search.select_rows(
                rows,
                reach=reach_of(delta),
                axes=self._tree.axes,
                thresholds=self._thresholds,
                candidates=self._tree.candidates.copy(),
                leaves=aligned(self._leaves),
                blocks=blocks,
                count=self._known,
                capacity=self._known + budget,
                ids=ids,
            )
            if count >= 0:
                novel = from_blocks(blocks, self._known, count)
                return ids.reshape(*pixels.shape[:2], -1), novel, delta
            delta *= GROWTH
