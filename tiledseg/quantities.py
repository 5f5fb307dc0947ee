"""The table of per-pixel quantities.

An entry here becomes a pyramid for the viewers. With a property of `Result` and a field of
`OutputOptions`, it is also a lazy array and an output.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from tiledseg.errors import InputError

Halving = Literal["mode", "mean"]


class Pixels(Protocol):
    """What is known about some pixels. Arrays are ``(z, y, x)``, and 0 where there is no data."""

    def classes(self) -> np.ndarray:
        """Return 1 + each pixel's position in the class table."""

    def labels(self) -> np.ndarray:
        """Return each pixel's class value."""

    def probabilities(self) -> np.ndarray:
        """Return ``(classes, z, y, x)``, which sum to 1 where there is data."""

    def unfamiliarity(self) -> np.ndarray:
        """Return the distance, in appearance, to the nearest scribbled pixel. Over 1 is far."""


@dataclass(frozen=True)
class Quantity:
    """A value that every pixel has.

    Attributes
    ----------
    compute : callable
    halving : {"mode", "mean"}
        How four pixels become one in a saved pyramid.
    dtype : str or None
        None for the smallest type that holds the class values.
    full_scale : float or None
        If given, files hold one byte a pixel: 0 for no data, and up to 255 for this value.
    per_class : bool
        Whether there is a first axis, with a value for each class.
    """

    compute: Callable[[Pixels], np.ndarray]
    halving: Halving = "mean"
    dtype: str | None = "float32"
    full_scale: float | None = None
    per_class: bool = False


QUANTITIES = {
    "labels": Quantity(lambda pixels: pixels.labels(), halving="mode", dtype=None),
    "confidence": Quantity(lambda pixels: pixels.probabilities().max(axis=0), full_scale=1),
    "probabilities": Quantity(lambda pixels: pixels.probabilities(), per_class=True),
    "unfamiliarity": Quantity(lambda pixels: pixels.unfamiliarity()),
}


def quantity(name: str) -> Quantity:
    """Return an entry of the table, or refuse an unknown name."""
    if name not in QUANTITIES:
        raise InputError(f"{name!r} is not a quantity; choose among {', '.join(QUANTITIES)}")
    return QUANTITIES[name]


def halving_of(name: str) -> Halving:
    """Return how a raster is halved: by its quantity's rule, or as labels for object ids."""
    return QUANTITIES.get(name, QUANTITIES["labels"]).halving
