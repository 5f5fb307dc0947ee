"""What every kind of scribbles hands over."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from tiledseg.box import Box, Tiling
from tiledseg.classes import Colour
from tiledseg.grid import Grid
from tiledseg.io.image import Image

UNSCRIBBLED = -1


@dataclass(frozen=True)
class Canvas:
    """What strokes are placed on.

    Attributes
    ----------
    grid : Grid
    time : int
    axes : str
    shape : tuple of int
        The image's axes and shape as stored, which a mask may share; empty if they are unknown.
    name : str
        The image's location, if it has one.
    """

    grid: Grid
    time: int = 0
    axes: str = ""
    shape: tuple[int, ...] = ()
    name: str = ""

    @classmethod
    def of(cls, image: Image) -> "Canvas":
        """Return the canvas of an image's frame."""
        return cls(image.grid, image.time, image.axes, image.stored_shape, image.name)

    def size(self, letter: str) -> int:
        """Return the length of one of the stored axes, or 0 if there is none."""
        return self.shape[self.axes.index(letter)] if letter in self.axes and letter != "?" else 0


@dataclass(frozen=True)
class ClassKey:
    """What a file says of one class. `value` is 0 if the file gives none that can be kept."""

    name: str
    value: int = 0
    colour: Colour | None = None


def list_skipped(skipped: Mapping[str, int]) -> str:
    """Return counts by reason as text."""
    return "; ".join(f"{count} {why}" for why, count in skipped.items() if count)


class Scribbles(Protocol):
    """Strokes on an image's working grid. Any worker can read any window of them.

    Attributes
    ----------
    name : str
        What to call them in a message.
    skipped : Counter
        Objects that were left out, by reason.
    """

    name: str
    skipped: Counter[str]

    def cells(self, tiling: Tiling) -> Mapping[int, Hashable]:
        """Return the numbers, in order, of the cells that may hold a stroke.

        Each maps to a value that is equal only for equal strokes; None if only reading can tell.
        """

    def read(self, box: Box) -> np.ndarray:
        """Return each pixel's class key, or `UNSCRIBBLED`, as ``(z, y, x)`` integers."""

    def describe(self, keys: Sequence[int]) -> dict[int, ClassKey]:
        """Return the classes of the `keys` that were read, and any others that the file names."""
