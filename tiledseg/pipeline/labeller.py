"""What a mode hands to a result: a way to label any tile, on any worker."""

from typing import Protocol

import numpy as np

from tiledseg.box import Box


class Labeller(Protocol):
    """Labels tiles made of whole chunks."""

    @property
    def name(self) -> str:
        """A digest that changes whenever any label might."""

    def check(self, tile: Box) -> None:
        """Raise if the tile's pixels are not those that `name` stands for."""

    def label(self, tile: Box, with_confidence: bool) -> tuple[np.ndarray, np.ndarray | None]:
        """Return uint8 classes (0, or 1 + a position in the class table) and float32 confidence."""


def keep_strokes(
    drawn: np.ndarray | None, classes: np.ndarray, confidence: np.ndarray | None
) -> None:
    """Give scribbled pixels that have data their own class, with full confidence."""
    if drawn is not None:
        kept = (drawn != 0) & (classes != 0)
        classes[kept] = drawn[kept]
        if confidence is not None:
            confidence[kept] = 1
