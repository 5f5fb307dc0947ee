"""What a mode hands to a result: a way to label any tile, on any worker."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from tiledseg.box import Box, Triple
from tiledseg.pipeline.glance import Glance


@dataclass(frozen=True)
class Labelled:
    """A tile's answer.

    Attributes
    ----------
    classes : ndarray of uint8, shape (z, y, x)
        0 without data, else 1 + a position in the class table.
    confidence : ndarray of float32, shape (z, y, x), or None
    glance : Glance or None
        From a labeller that has no index in which to look this up later.
    """

    classes: np.ndarray
    confidence: np.ndarray | None
    glance: Glance | None = None

    @classmethod
    def blank(cls, shape: Triple, with_confidence: bool) -> "Labelled":
        """Make room for a tile, to `fill` chunk by chunk."""
        confidence = np.empty(shape, np.float32) if with_confidence else None
        return cls(np.empty(shape, np.uint8), confidence)

    def fill(self, place: Box, classes: np.ndarray, confidence: np.ndarray | None) -> None:
        """Set a part of the tile."""
        self.classes[place.slices] = classes
        if self.confidence is not None:
            self.confidence[place.slices] = confidence

    def keep_strokes(self, drawn: np.ndarray | None) -> "Labelled":
        """Give scribbled pixels that have data their own class and full confidence, in place."""
        if drawn is not None:
            kept = (drawn != 0) & (self.classes != 0)
            self.classes[kept] = drawn[kept]
            if self.confidence is not None:
                self.confidence[kept] = 1
        return self


class Labeller(Protocol):
    """Labels tiles made of whole chunks."""

    @property
    def name(self) -> str:
        """A digest that changes whenever any label might."""

    def check(self, tile: Box) -> None:
        """Raise if the tile's pixels are not those that `name` stands for."""

    def label(self, tile: Box, with_confidence: bool) -> Labelled:
        """Label a tile."""
