"""What every output format is given."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import shapely

from tiledseg.classes import LabelClass
from tiledseg.grid import Grid
from tiledseg.io.image import Image
from tiledseg.io.pyramid import Pyramid

SOFTWARE = "tiledseg"


class ParallelMap(Protocol):
    """How a writer uses the workers."""

    def __call__(
        self, stage: str, function: Callable[[Any, Any], Any], shared: Any, items: Sequence[Any]
    ) -> Iterator[Any]:
        """Yield ``function(shared, item)`` for each item, in order."""


@dataclass(frozen=True)
class ClassArea:
    """How much of the image one class covers.

    Attributes
    ----------
    label : LabelClass
    pixels : int
    measure : float or None
        Area or volume, in the unit of `Grid.measure_name`; None if the image is not calibrated.
    percent : float or None
        Of all classes whose names do not end in ``*``; None for those that do.
    """

    label: LabelClass
    pixels: int
    measure: float | None
    percent: float | None


@dataclass(frozen=True)
class Outline:
    """A connected region of one class in one plane, in the working grid's ``(x, y)``."""

    label: LabelClass
    z: int
    polygon: shapely.Polygon


@dataclass(frozen=True)
class Export:
    """A finished raster, and what can be derived from it.

    Attributes
    ----------
    image : Image
    quantity : str
    pyramid : Pyramid
    areas : sequence of ClassArea
    outlines : callable
        Traces the regions.
    map : ParallelMap
    places : ndarray of shape (n, 3)
        Pixels that are worth a stroke.
    """

    image: Image
    quantity: str
    pyramid: Pyramid
    areas: Sequence[ClassArea]
    outlines: Callable[[], Iterable[Outline]]
    map: ParallelMap
    places: np.ndarray

    @property
    def grid(self) -> Grid:
        """The grid of the pyramid's first level."""
        return self.image.grid

    @property
    def classes(self) -> list[LabelClass]:
        """The class table."""
        return [area.label for area in self.areas]

    @property
    def palette(self) -> list[LabelClass]:
        """The classes if the raster holds their values, and otherwise none."""
        return self.classes if self.quantity == "labels" else []

    @property
    def legend(self) -> dict[str, Any]:
        """The JSON that every raster carries: its class table, and where it lies on its image."""
        return {
            "classes": [dataclasses.asdict(entry) for entry in self.palette],
            "grid": dataclasses.asdict(self.grid),
            "time": self.image.time,
        }


def accept_any(grid: Grid, classes: Sequence[LabelClass]) -> str | None:
    """Raise no objection."""
    return None


@dataclass(frozen=True)
class Format:
    """A kind of output.

    Attributes
    ----------
    write : callable
        Writes a export to a location. That is a local path, unless `is_folder`.
    objection : callable
        Says why a result on this grid, with these classes, cannot be written; else None.
    is_folder : bool
    is_raster : bool
        Whether it holds pixel values, and so can hold any quantity.
    holds_floats : bool
    """

    write: Callable[[Export, str], None]
    objection: Callable[[Grid, Sequence[LabelClass]], str | None] = accept_any
    is_folder: bool = False
    is_raster: bool = False
    holds_floats: bool = False
