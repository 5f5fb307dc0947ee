"""The table of per-pixel quantities.

An entry here is all that a new one needs. It becomes a lazy array of `Result`, a pyramid for the
viewer, a keyword of `Result.save` and an option of the command line.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from tiledseg.errors import InputError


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
    summary : str
        For ``--help``.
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

    summary: str
    compute: Callable[[Pixels], np.ndarray]
    halving: Literal["mode", "mean"] = "mean"
    dtype: str | None = "float32"
    full_scale: float | None = None
    per_class: bool = False


QUANTITIES = {
    "labels": Quantity("the class values", lambda pixels: pixels.labels(), "mode", None),
    "confidence": Quantity(
        "the winning class's probability, from 1 to 255",
        lambda pixels: pixels.probabilities().max(axis=0),
        full_scale=1,
    ),
    "probabilities": Quantity(
        "each class's probability", lambda pixels: pixels.probabilities(), per_class=True
    ),
    "unfamiliarity": Quantity(
        "how unlike every stroke each pixel is; over 1 is far",
        lambda pixels: pixels.unfamiliarity(),
    ),
}


def other_outputs() -> tuple[str, ...]:
    """Return the keywords of `Result.save` that name files."""
    return (*(name for name in QUANTITIES if name != "labels"), "places", "instances")


def quantity(name: str) -> Quantity:
    """Return an entry of the table, or refuse an unknown name."""
    if name not in QUANTITIES:
        raise InputError(f"{name!r} is not a quantity; choose among {', '.join(QUANTITIES)}")
    return QUANTITIES[name]


def halving_of(name: str) -> str:
    """Return how a raster is halved: by its quantity's rule, or as labels for object ids."""
    return QUANTITIES.get(name, QUANTITIES["labels"]).halving
