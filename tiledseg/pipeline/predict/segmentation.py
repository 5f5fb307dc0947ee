"""The tile loop: from a source of ids and a predictor to any per-pixel quantities."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tiledseg.algorithms.familiarity import unfamiliarity
from tiledseg.algorithms.labelling import look_up
from tiledseg.box import Box
from tiledseg.classes import LabelClass, value_table
from tiledseg.io.hashing import digest
from tiledseg.pipeline.indexing.ids import ChunkIds, IdSource
from tiledseg.pipeline.predict.base import Prediction, Predictor
from tiledseg.pipeline.strokes.strokes import Strokes
from tiledseg.quantities import Pixels, quantity

Measure = Callable[["ChunkPixels"], np.ndarray]


@dataclass(frozen=True)
class Segmentation:
    """All that a task needs to compute any tile of a result.

    Attributes
    ----------
    source : IdSource
    predictor : Predictor
    classes : tuple of LabelClass
    training_points : ndarray of shape (n, DIMENSIONS)
    strokes : Strokes or None
        Those on this image, whose pixels keep their class.
    """

    source: IdSource
    predictor: Predictor
    classes: tuple[LabelClass, ...]
    training_points: np.ndarray
    strokes: Strokes | None = None

    @property
    def content_hash(self) -> str:
        """A hash that changes whenever any pixel of the result might."""
        strokes = self.strokes and self.strokes.content_hash
        return digest(self.source.content_hash, self.predictor.content_hash, strokes)

    @functools.cached_property
    def unfamiliarity_table(self) -> np.ndarray:
        """The unfamiliarity of each global id."""
        return np.pad(self.unfamiliarity_of(self.source.representatives), (1, 0))

    def unfamiliarity_of(self, points: np.ndarray) -> np.ndarray:
        """Return the unfamiliarity of ``(n, DIMENSIONS)`` embedded points."""
        return unfamiliarity(points, self.training_points, self.source.pilot.set.delta)

    def dtype_of(self, name: str) -> np.dtype:
        """Return the type of a quantity."""
        return np.dtype(quantity(name).dtype or value_table(self.classes).dtype)

    def leading_shape(self, name: str) -> tuple[int, ...]:
        """Return a quantity's shape before its spatial axes."""
        return (len(self.classes),) if quantity(name).per_class else ()

    def measure(self, measures: Sequence[Measure], tile: Box) -> list[np.ndarray]:
        """Return each function's values over a tile of whole chunks. They share all the work."""
        block = self.source.read(tile)
        ids_of = self.source.of_block(block, self.predictor.margin)
        predict = self.predictor.of_block(block, tile)
        outputs: list[np.ndarray] = []
        for chunk in self.source.chunked.chunks.cells_in(tile):
            ids = functools.cache(functools.partial(ids_of, chunk))
            pixels = ChunkPixels(self, chunk, ids, functools.partial(predict, chunk, ids))
            parts = [measure(pixels) for measure in measures]
            outputs = outputs or [np.empty(p.shape[:-3] + tile.shape, p.dtype) for p in parts]
            for output, part in zip(outputs, parts, strict=True):
                output[chunk.within(tile).index] = part
        return outputs

    def compute(self, name: str, tile: Box) -> np.ndarray:
        """Return one quantity over a tile of whole chunks."""
        return self.measure([quantity(name).compute], tile)[0].astype(
            self.dtype_of(name), copy=False
        )

    def by_id(self, measure: Measure) -> np.ndarray | None:
        """Return a function's value for each global id, or None if ids alone cannot decide it."""
        ids = np.arange(1 + len(self.source.representatives), dtype=np.uint16)[None, None]
        box = Box.of_shape(ids.shape)

        def predict() -> Prediction:
            if (prediction := self.predictor.of_representatives()) is None:
                raise LookupError
            return prediction

        without_strokes = Segmentation(
            self.source, self.predictor, self.classes, self.training_points
        )
        try:
            return measure(
                ChunkPixels(
                    without_strokes, box, lambda: ChunkIds(box, (1, 1, 1), None, ids, ids), predict
                )
            )[..., 0, 0, :]
        except LookupError:
            return None


class ChunkPixels(Pixels):
    """The `Pixels` of one chunk. Ids and the prediction are computed when first needed."""

    def __init__(
        self,
        segmentation: Segmentation,
        chunk: Box,
        ids: Callable[[], ChunkIds],
        predict: Callable[[], Prediction],
    ) -> None:
        self._segmentation, self._chunk, self._ids = segmentation, chunk, ids
        self._prediction = prediction = functools.cache(predict)
        self._probabilities = functools.cache(lambda: prediction().probabilities())
        self._drawn = segmentation.strokes and segmentation.strokes.read(chunk)

    def ids(self) -> np.ndarray:
        """Return the global id that is nearest to each pixel."""
        return self._ids().at_pixels(self._chunk)

    def classes(self) -> np.ndarray:
        """Return 1 + each pixel's position in the class table."""
        return self._under_strokes(self._prediction().classes, self._drawn)

    def labels(self) -> np.ndarray:
        """Return each pixel's class value."""
        values = value_table(self._segmentation.classes)
        return self.classes() if values[-1] == len(values) - 1 else look_up(values, self.classes())

    def probabilities(self) -> np.ndarray:
        """Return ``(classes, z, y, x)``, which sum to 1 where there is data."""
        numbers = np.arange(1, 1 + len(self._segmentation.classes)).reshape(-1, 1, 1, 1)
        return self._under_strokes(self._probabilities(), numbers == self._drawn)

    def unfamiliarity(self) -> np.ndarray:
        """Return the distance, in appearance, to the nearest scribbled pixel."""
        found, table = self._ids(), self._segmentation.unfamiliarity_table
        if len(found.novel):
            table = np.r_[table, self._segmentation.unfamiliarity_of(found.novel)]
        return look_up(table, found.at_pixels(self._chunk, own=True))

    def _under_strokes(self, values: np.ndarray, replacement: Any) -> np.ndarray:
        if self._drawn is None:
            return values
        return np.where((self._drawn != 0) & (self._prediction().classes != 0), replacement, values)
