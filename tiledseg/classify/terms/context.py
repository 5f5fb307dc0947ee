"""The papers' part: the propagated scores of the ids around a pixel, smoothed by LNP."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tiledseg.classify.terms.base import FLOOR, CellTerm, Fitted, Lesson
from tiledseg.classify.view import ChunkView
from tiledseg.io.block import Block

_USUAL = (0.3, 0.6)
_USUAL_BESIDE_A_NETWORK = (0.3, 0.3)  # A network takes over a part of the context's work.
_USUAL_IN_A_COHORT_WITH_A_NETWORK = (0.2, 0.2)


@dataclass(frozen=True)
class Context(CellTerm):
    """Smoothed over a few pixels, and over tens. It learns nothing besides the scores."""

    name = "context"
    parts = ("narrow", "wide")

    @classmethod
    def sample(
        cls, view: ChunkView, window: Block, points: np.ndarray, hashes: np.ndarray
    ) -> np.ndarray:
        """Return the ids whose mean scores are each pixel's context."""
        own = view.cells.sources(points / view.source.chunked.stride, hashes)
        known = np.arange(1 + len(view.source.representatives))
        return np.r_[known, view.ids.lenders].astype(np.uint16)[own]

    @classmethod
    def fit(cls, samples: np.ndarray, lesson: Lesson) -> Fitted[Self]:
        """Score each pixel by the fit that has not seen it."""
        total = np.full((*samples.shape[:2], lesson.scores.shape[2]), 1e-6, np.float32)
        for ids in np.moveaxis(samples.astype(np.intp), 2, 0):
            scores = lesson.scores[lesson.held_out_by[:, None], ids - 1]
            scores[ids == 0] = 0
            total += scores
        shares = (total / total.sum(axis=2, keepdims=True)).transpose(1, 2, 0)
        usual = _USUAL
        if "network" in lesson.labelled.for_terms:
            is_model = lesson.labelled.images.any()
            usual = _USUAL_IN_A_COHORT_WITH_A_NETWORK if is_model else _USUAL_BESIDE_A_NETWORK
        return Fitted(cls(), *lesson.of_coarse(shares), usual)

    def on_cells(self, view: ChunkView, scores: np.ndarray) -> np.ndarray:
        """Smooth the scores."""
        shares = [view.cells.narrow(scores, view.part), view.cells.wide(scores, view.part)]
        return np.log(np.stack(shares) + FLOOR)
