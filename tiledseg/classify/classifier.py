"""The default solver's classifier: a weighted sum of named terms.

For each class, the log score of a pixel is::

    bias
    + sum of weight[part] * score[part], over the parts of the terms on the grid of ids
    + (the nearness's weight) * nearness to the class's strokes
    + sum of weight[part] * score[part], over the parts of the detail

The first three lines are computed on the grid of ids, and enlarged. The class with the greatest
sum wins, and the probabilities are the softmax of ``sharpness`` times the sums.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tiledseg.algorithms.kernels.interpolation import enlarge, fill_gaps
from tiledseg.algorithms.labelling.context import WIDE_REACH
from tiledseg.algorithms.labelling.published import look_up
from tiledseg.algorithms.propagation.logistic import softmax
from tiledseg.box import Box, Triple
from tiledseg.classify.prediction import Prediction
from tiledseg.classify.solution import Solution
from tiledseg.classify.terms import STORED
from tiledseg.classify.terms.base import CellTerm, PixelTerm, Term
from tiledseg.classify.terms.nearness import nearness
from tiledseg.classify.view import ChunkView
from tiledseg.json_types import Record


@dataclass(frozen=True)
class Classifier(Solution):
    """A `Solution` that adds other terms to the propagated scores.

    Attributes
    ----------
    terms : tuple of Term
        At most one is a `PixelTerm`.
    weights : dict
        By `Term.weight_names`, and "nearness".
    bias : ndarray of shape (taught,)
    sharpness : float
    doubt : float
        How quickly the context fades for pixels that are unlike every representative.
    taught : ndarray of shape (taught,)
        The positions of the classes that the terms score. Any other had no pixel to learn from.
    """

    terms: tuple[Term, ...]
    weights: dict[str, float]
    bias: np.ndarray
    sharpness: float
    doubt: float
    taught: np.ndarray

    def predict(self, view: ChunkView, drawn: np.ndarray | None) -> Prediction:
        """Sum the terms over a chunk."""
        coarse = self._coarse(view, drawn)
        valid = view.block.valid_in(view.chunk)

        def probabilities() -> np.ndarray:
            _, logits = self._at_pixels(coarse, view, with_logits=True)
            shares = self._for_all_classes(softmax(logits * np.float32(self.sharpness)))
            return shares if valid is None else shares * valid

        # Where one class leads everywhere by more than the detail can add, as on glass, it wins.
        leader = int(coarse[:, 0, 0, 0].argmax())
        reach = self._detail.reach * self._weights_of(self._detail).sum() if self._detail else 0
        needed = coarse[leader] - reach - 1e-3
        if all((plane < needed).all() for k, plane in enumerate(coarse) if k != leader):
            classes = np.full(view.chunk.shape, leader + 1, np.uint8)
        else:
            classes, _ = self._at_pixels(coarse, view, with_logits=False)
        if len(self.taught) < len(self.scores):
            classes = look_up(np.r_[0, 1 + self.taught].astype(np.uint8), classes)
        return Prediction(classes if valid is None else classes * valid, probabilities)

    @property
    def _cell_terms(self) -> list[CellTerm]:
        return [term for term in self.terms if isinstance(term, CellTerm)]

    @property
    def _detail(self) -> PixelTerm | None:
        return next((term for term in self.terms if isinstance(term, PixelTerm)), None)

    def _at_pixels(
        self, coarse: np.ndarray, view: ChunkView, with_logits: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        if self._detail:
            return self._detail.add_to(coarse, self._weights_of(self._detail), view, with_logits)
        whole = Box.of_shape(view.chunk.shape)
        logits = enlarge(coarse, view.source.chunked.stride, (0, 0, 0), whole)
        return (1 + logits.argmax(axis=0)).astype(np.uint8), logits

    def _coarse(self, view: ChunkView, drawn: np.ndarray | None) -> np.ndarray:
        """Return the sums ``(taught, z, y, x)`` on the grid of ids."""
        scores = self.scores if len(self.taught) == len(self.scores) else self.scores[self.taught]
        scores = view.by_own_id(scores, self.doubt)
        total = np.zeros((len(scores), *view.part.shape), np.float32)
        for term in self._cell_terms:
            total += np.einsum("p,p...", self._weights_of(term), term.on_cells(view, scores))
        if drawn is not None:
            rows = np.zeros(256, np.uint8)
            rows[1 + self.taught] = 1 + np.arange(len(self.taught))
            total += self.weights["nearness"] * nearness(view, scores, look_up(rows, drawn))
        has_data = view.ids.ids[view.part.within(view.ids.cells).slices] != 0
        total = fill_gaps(total, has_data) if has_data.any() else np.zeros_like(total)
        return total + self.bias[:, None, None, None]

    def _weights_of(self, term: Term) -> np.ndarray:
        return np.array([self.weights[name] for name in term.weight_names()], np.float32)

    def _for_all_classes(self, shares: np.ndarray) -> np.ndarray:
        if len(self.taught) == len(self.scores):
            return shares
        padded = np.zeros((len(self.scores), *shares.shape[1:]), np.float32)
        padded[self.taught] = shares
        return padded

    def margin(self, aspect: Sequence[float]) -> Triple:
        """Return the reach of the wide context."""
        return tuple(math.ceil(WIDE_REACH / size) if size else 0 for size in aspect)

    @property
    def is_translation_free(self) -> bool:
        """Whether all of its terms are."""
        return all(term.is_translation_free for term in self._cell_terms)

    @property
    def settings(self) -> Record:
        """The terms' names and weights, and its other numbers."""
        names = [term.name for term in self.terms]
        numbers = {"sharpness": self.sharpness, "doubt": self.doubt}
        return {"terms": names, "weights": self.weights, **numbers}

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """Its own arrays, and its terms'."""
        arrays = super().arrays | {"bias": self.bias, "taught": self.taught}
        for term in self.terms:
            arrays |= term.arrays
        return arrays

    @classmethod
    def from_parts(cls, settings: Record, arrays: Mapping[str, np.ndarray]) -> "Classifier":
        """Undo `settings` and `arrays`."""
        return cls(
            arrays["scores"],
            arrays["nodes"],
            tuple(STORED[name].from_arrays(arrays) for name in settings["terms"]),
            settings["weights"],
            arrays["bias"],
            settings["sharpness"],
            settings["doubt"],
            arrays["taught"],
            held_out=arrays["held_out"],
            by_image=arrays["by_image"],
        )
