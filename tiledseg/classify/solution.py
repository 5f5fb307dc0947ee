"""What either solver makes of a set of strokes, and how that predicts the chunks of a frame."""

import abc
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from tiledseg.box import Box, Triple
from tiledseg.classify.prediction import ChunkPredictor, Prediction
from tiledseg.classify.view import ChunkView
from tiledseg.drawn.strokes import Strokes
from tiledseg.io.block import Block
from tiledseg.io.hashing import checksum, digest
from tiledseg.json_types import Record
from tiledseg.pipeline.indexing.ids import ChunkIds, IdSource


@dataclass(frozen=True)
class Solution(abc.ABC):
    """What the strokes say about every representative, and how that reaches the pixels.

    Attributes
    ----------
    scores : ndarray of float32, shape (classes, 1 + representatives)
        By global id; each column sums to 1.
    training_points : ndarray of shape (n, 16)
        The embedded sample of scribbled pixels, followed by its boundary augmentation.
    held_out : ndarray of shape (classes,)
        The share of each class's scribbled pixels that are right when their strokes are left out
        of training; NaN for a class with too few strokes. The published solver has none.
    by_image : ndarray of shape (images,)
        The mean IoU on each image's strokes when it is left out; NaN if it cannot be.
    solved_for : str
        A hash of the index and the strokes; empty in a model.
    """

    scores: np.ndarray
    training_points: np.ndarray
    held_out: np.ndarray = field(default_factory=lambda: np.empty(0), kw_only=True)
    by_image: np.ndarray = field(default_factory=lambda: np.empty(0), kw_only=True)
    solved_for: str = field(default="", kw_only=True)

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """Its arrays, by the names that a model stores."""
        scores = {"held_out": self.held_out, "by_image": self.by_image}
        return {"scores": self.scores, "nodes": self.training_points, **scores}

    @property
    @abc.abstractmethod
    def settings(self) -> Record:
        """The rest of it, as JSON."""

    @property
    def is_translation_free(self) -> bool:
        """Whether all chunks of one colour and one id get the same class."""
        return True

    @cached_property
    def content_hash(self) -> str:
        """A hash of all of it."""
        return digest(self.settings, checksum(*self.arrays.values()))

    @abc.abstractmethod
    def margin(self, aspect: Sequence[float]) -> Triple:
        """Return the pixels around a chunk whose ids it needs."""

    @abc.abstractmethod
    def predict(self, view: ChunkView, drawn: np.ndarray | None) -> Prediction:
        """Label a chunk. `drawn` are the strokes in the window of its ids, if there are any."""

    def on(self, source: IdSource, strokes: Strokes | None = None) -> "ClassPredictor":
        """Return what predicts a frame, on which `strokes` were drawn."""
        return ClassPredictor(source, self, strokes)


@dataclass(frozen=True)
class ClassPredictor:
    """The `Predictor` of classes mode."""

    source: IdSource
    solution: Solution
    strokes: Strokes | None = None

    @property
    def content_hash(self) -> str:
        """A hash of the solution."""
        return self.solution.content_hash

    @property
    def margin(self) -> Triple:
        """The reach of the smoothing."""
        return self.solution.margin(self.source.chunked.scales.aspect)

    @property
    def scores(self) -> np.ndarray:
        """Each global id's own scores."""
        return self.solution.scores

    def of_block(self, block: Block, tile: Box) -> ChunkPredictor:
        """Predict by the solution."""
        if block.valid is None and self.solution.is_translation_free and block.is_uniform:
            return partial(self._in_uniform_block, block, {})
        return partial(self._predict, block)

    def view_of(self, chunk: Box) -> ChunkView:
        """Read a single chunk, as the solution sees it."""
        block = self.source.read(chunk)
        return ChunkView(self.source, block, chunk, self.source.of_block(block, self.margin)(chunk))

    def drawn_in(self, ids: ChunkIds) -> np.ndarray | None:
        """Return the strokes in the window of a chunk's ids, if there are any."""
        return self.strokes.read(ids.box) if self.strokes else None

    def _predict(self, block: Block, chunk: Box, ids: Callable[[], ChunkIds]) -> Prediction:
        valid = block.valid_in(chunk)
        if valid is not None and not valid.any():
            shape = (len(self.scores), *chunk.shape)
            return Prediction(np.zeros(chunk.shape, np.uint8), lambda: np.zeros(shape, np.float32))
        view = ChunkView(self.source, block, chunk, ids())
        return self.solution.predict(view, self.drawn_in(view.ids))

    def _in_uniform_block(
        self, block: Block, class_by_id: dict[int, int], chunk: Box, ids: Callable[[], ChunkIds]
    ) -> Prediction:
        """Give a chunk the class of an earlier one with the same single colour and single id."""
        only_id = int(ids().ids.flat[0])
        if self.drawn_in(ids()) is not None or (ids().ids != only_id).any():
            return self._predict(block, chunk, ids)
        if only_id not in class_by_id:
            class_by_id[only_id] = int(self._predict(block, chunk, ids).classes.flat[0])
        labels = np.full(chunk.shape, class_by_id[only_id], np.uint8)
        return Prediction(labels, lambda: self._predict(block, chunk, ids).probabilities())
