"""A logistic regression on a pretrained network's tokens."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tiledseg.algorithms.propagation.logistic import fit_logistic, softmax
from tiledseg.box import Box
from tiledseg.classify.terms.base import FLOOR, CellTerm, Fitted, Lesson
from tiledseg.classify.view import ChunkView
from tiledseg.io.block import Block

_USUAL = 0.3
_USUAL_IN_A_COHORT = 0.7  # Tokens change less from one image to the next than colours do.
_PENALTY = 2e-4
_ROUNDS = 30


@dataclass(frozen=True)
class NetworkTerm(CellTerm):
    """`coefficients` has shape ``(classes, components + 1)``, with the intercepts last."""

    name = "network"
    parts = ("network",)
    is_translation_free = False

    coefficients: np.ndarray

    @classmethod
    def sample(
        cls, view: ChunkView, window: Block, points: np.ndarray, hashes: np.ndarray
    ) -> np.ndarray | None:
        """Return the tokens, if there is a network."""
        return view.source.tokens.at(points) if view.source.tokens else None

    @classmethod
    def fit(cls, samples: np.ndarray, lesson: Lesson) -> Fitted[Self]:
        """Fit every fold at once."""
        tokens = np.c_[samples, np.ones(len(samples), np.float32)]
        fitted = fit_logistic(tokens, lesson.labelled.classes, lesson.fits, _PENALTY, _ROUNDS)
        shares = softmax(np.einsum("nkf,nf->kn", fitted[lesson.held_out_by], tokens))
        is_model = lesson.labelled.images.any()
        if not is_model:  # Other images of a cohort have other areas.
            fitted[0, :, -1] += np.log(lesson.areas)
        usual = _USUAL_IN_A_COHORT if is_model else _USUAL
        return Fitted(cls(fitted[0]), *lesson.of_coarse(shares[None]), (usual,))

    def on_cells(self, view: ChunkView, scores: np.ndarray) -> np.ndarray:
        """Score the tokens around the chunk, and interpolate that to the ids."""
        tokens = view.source.tokens
        assert tokens is not None
        corner = view.chunk.start
        steps = zip(corner, view.source.chunked.stride, view.part.shape, strict=True)
        z, y, x = (start + step * np.arange(count) for start, step, count in steps)
        cells, features = tokens.around(Box(corner, tuple(int(at[-1]) + 1 for at in (z, y, x))))
        slopes, intercepts = self.coefficients[:, :-1], self.coefficients[:, -1, None, None, None]
        logits = np.einsum("kf,fzyx->kzyx", slopes, features[:, z - corner[0]]) + intercepts
        left, right, share = tokens.windows.neighbours(2, x, cells)
        logits = logits.take(left, 3) * (1 - share) + logits.take(right, 3) * share
        up, down, share = tokens.windows.neighbours(1, y, cells)
        logits = logits.take(up, 2) * (1 - share[:, None]) + logits.take(down, 2) * share[:, None]
        return np.log(softmax(logits) + FLOOR)[None]
