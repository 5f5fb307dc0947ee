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
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tiledseg.algorithms.kernels.interpolation import enlarge, fill_gaps
from tiledseg.algorithms.labelling.context import WIDE_REACH
from tiledseg.algorithms.labelling.published import look_up
from tiledseg.algorithms.propagation.logistic import softmax
from tiledseg.box import Box, Triple, triple
from tiledseg.classify.prediction import Prediction
from tiledseg.classify.solution import Solution
from tiledseg.classify.terms import STORED
from tiledseg.classify.terms.base import CellTerm, PixelTerm, Term
from tiledseg.classify.terms.nearness import nearness
from tiledseg.classify.view import ChunkView
from tiledseg.json_types import Record
from tiledseg.pipeline.source.chunked_image import ChunkedImage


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
    mild_scores : ndarray like `scores`, or None
        Without the strong priors, whose edges are not those of objects. A model has none.
    """

    terms: tuple[Term, ...]
    weights: dict[str, float]
    bias: np.ndarray
    sharpness: float
    doubt: float
    taught: np.ndarray
    mild_scores: np.ndarray | None = None

    def predict(self, view: ChunkView, drawn: np.ndarray | None) -> Prediction:
        """Sum the terms over a chunk."""
        coarse = self._coarse(view, drawn)
        valid = view.block.valid_in(view.chunk)

        def probabilities() -> np.ndarray:
            _, logits = self._at_pixels(coarse, view, view.chunk, with_logits=True)
            shares = self._for_all_classes(softmax(logits * np.float32(self.sharpness)))
            return shares if valid is None else np.where(valid, shares, 0)

        classes = self._classes(coarse, view)
        if not self._has_all_classes:
            classes = look_up(np.r_[0, 1 + self.taught].astype(np.uint8), classes)
        if valid is not None:
            classes[~valid] = 0
        return Prediction(classes, probabilities)

    def parts_at(self, view: ChunkView, drawn: np.ndarray | None, pixels: np.ndarray) -> np.ndarray:
        """Return what each of `weights` multiplies at a chunk's ``(n, 3)`` pixels.

        The shape is ``(weights, taught, n)``.
        """
        chunked = view.source.chunked
        around = Box(triple(pixels.min(axis=0)), triple(pixels.max(axis=0) + 1))
        box = _from_whole_cell(around, chunked)
        z, y, x = (pixels - box.start).T
        by_name = dict.fromkeys(self.weights, np.zeros((len(self.taught), len(pixels)), np.float32))
        for names, parts in self._cell_parts(view, drawn):
            for name, part in zip(names, parts, strict=True):
                cells = _without_gaps(part, view)
                enlarged = enlarge(cells, chunked.stride, (0, 0, 0), box.within(view.chunk))
                by_name[name] = enlarged[:, z, y, x]
        if detail := self._detail:
            nothing = np.zeros((len(self.taught), *view.part.shape), np.float32)
            names = detail.weight_names()
            for name, alone in zip(names, np.eye(len(names), dtype=np.float32), strict=True):
                _, part = detail.add_to(nothing, alone, view, box, with_logits=True)
                by_name[name] = part[:, z, y, x]
        return np.array(list(by_name.values()))

    @property
    def _has_all_classes(self) -> bool:
        return len(self.taught) == len(self.scores)

    @property
    def _cell_terms(self) -> list[CellTerm]:
        return [term for term in self.terms if isinstance(term, CellTerm)]

    @property
    def _detail(self) -> PixelTerm | None:
        return next((term for term in self.terms if isinstance(term, PixelTerm)), None)

    def _classes(self, coarse: np.ndarray, view: ChunkView) -> np.ndarray:
        """Compute the detail only in the box around the cells where it could change the class."""
        chunked = view.source.chunked
        chunk = view.chunk
        reach = self._detail.reach * self._weights_of(self._detail).sum() if self._detail else 0
        classes, is_open = _leaders(coarse, reach)
        for axis in (2, 1, 0):
            classes = classes.repeat(chunked.stride[axis], axis)
        classes = np.ascontiguousarray(classes[Box.of_shape(chunk.shape).slices])
        if (cells := _around(is_open)) is None:
            return classes
        # A pixel is interpolated from the cells on both sides of it.
        pixels = cells.grown((1, 1, 1)).scaled(chunked.stride).shifted(chunk.start) & chunk
        box = _from_whole_cell(pixels, chunked)
        z, y, x = box.within(chunk).coarsened(chunked.stride).start
        found, _ = self._at_pixels(coarse[:, z:, y:, x:], view, box, with_logits=False)
        classes[box.within(chunk).slices] = found
        return classes

    def _at_pixels(
        self, coarse: np.ndarray, view: ChunkView, box: Box, with_logits: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        if detail := self._detail:
            return detail.add_to(coarse, self._weights_of(detail), view, box, with_logits)
        whole = Box.of_shape(box.shape)
        logits = enlarge(coarse, view.source.chunked.stride, (0, 0, 0), whole)
        return (1 + logits.argmax(axis=0)).astype(np.uint8), logits

    def _coarse(self, view: ChunkView, drawn: np.ndarray | None) -> np.ndarray:
        """Return the sums ``(taught, z, y, x)`` on the grid of ids."""
        total = np.zeros((len(self.taught), *view.part.shape), np.float32)
        for names, parts in self._cell_parts(view, drawn):
            weights = np.array([self.weights[name] for name in names], np.float32)
            total += np.einsum("p,p...", weights, parts)
        return _without_gaps(total, view) + self.bias[:, None, None, None]

    def _cell_parts(
        self, view: ChunkView, drawn: np.ndarray | None
    ) -> Iterator[tuple[list[str], np.ndarray]]:
        """Yield the names of some weights, and their ``(parts, taught, z, y, x)`` on that grid."""
        scores = self.scores if self._has_all_classes else self.scores[self.taught]
        scores = view.by_own_id(scores, self.doubt)
        for term in self._cell_terms:
            yield term.weight_names(), term.on_cells(view, scores)
        if drawn is not None:
            rows = np.zeros(256, np.uint8)
            rows[1 + self.taught] = 1 + np.arange(len(self.taught))
            yield ["nearness"], nearness(view, scores, look_up(rows, drawn))[None]

    def _weights_of(self, term: Term) -> np.ndarray:
        return np.array([self.weights[name] for name in term.weight_names()], np.float32)

    def _for_all_classes(self, shares: np.ndarray) -> np.ndarray:
        if self._has_all_classes:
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


def _from_whole_cell(box: Box, chunked: ChunkedImage) -> Box:
    """Move a box's start back to where a cell of the ids and of every level of features starts."""
    unit = triple(np.lcm(chunked.stride, chunked.scales.levels[-1].stride))
    return Box(triple(np.floor_divide(box.start, unit) * unit), box.stop)


def _without_gaps(scores: np.ndarray, view: ChunkView) -> np.ndarray:
    """Give each cell without data the scores of the nearest that has data."""
    has_data = view.ids.ids[view.part.within(view.ids.cells).slices] != 0
    return fill_gaps(scores, has_data) if has_data.any() else np.zeros_like(scores)


def _leaders(sums: np.ndarray, reach: float) -> tuple[np.ndarray, np.ndarray]:
    """Return 1 + each cell's best class, and where another is in `reach` or leads beside it."""
    needed = sums.max(axis=0) - np.float32(reach + 1e-3)
    leaders = np.zeros(needed.shape, np.uint8)
    rivals = np.zeros(needed.shape, np.uint8)
    for number, plane in enumerate(sums, 1):
        is_near = plane > needed
        rivals += is_near
        np.copyto(leaders, number, where=is_near)
    is_open = rivals > 1
    is_open[1:] |= leaders[1:] != leaders[:-1]
    is_open[:, 1:] |= leaders[:, 1:] != leaders[:, :-1]
    is_open[:, :, 1:] |= leaders[:, :, 1:] != leaders[:, :, :-1]
    return leaders, is_open


def _around(is_wanted: np.ndarray) -> Box | None:
    """Return the smallest box that holds the wanted cells, if there are any."""
    if not is_wanted.any():
        return None
    spans = [np.flatnonzero(is_wanted.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
    return Box(triple(span[0] for span in spans), triple(span[-1] + 1 for span in spans))
