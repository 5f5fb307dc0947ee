"""What a mode provides: the classes of one chunk."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from tiledseg.box import Box, Triple
from tiledseg.io.block import Block
from tiledseg.pipeline.indexing.ids import ChunkIds


@dataclass(frozen=True)
class Prediction:
    """The classes of a chunk, and a function for what costs more and is seldom wanted.

    Attributes
    ----------
    classes : ndarray of uint8, shape (z, y, x)
        0 without data, else 1 + a position in the class table.
    probabilities : callable
        Returns float32 of shape ``(classes, z, y, x)``; 0 without data.
    """

    classes: np.ndarray
    probabilities: Callable[[], np.ndarray]


ChunkPredictor = Callable[[Box, Callable[[], ChunkIds]], Prediction]
"""Takes a chunk, and a function that returns its ids."""


class Predictor(Protocol):
    """Classes mode or objects mode, for one set of strokes."""

    @property
    def content_hash(self) -> str:
        """A hash that changes whenever a prediction might, for the same ids and pixels."""

    @property
    def margin(self) -> Triple:
        """Pixels around a chunk whose ids it needs."""

    def of_block(self, block: Block, tile: Box) -> ChunkPredictor:
        """Return what predicts each chunk of a tile, whose pixels and halo are `block`."""

    @property
    def scores(self) -> np.ndarray | None:
        """The scores ``(classes, ids)`` of each global id alone; None if ids cannot decide."""
