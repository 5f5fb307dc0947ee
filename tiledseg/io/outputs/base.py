"""What every output format is given."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
import shapely

from tiledseg.classes import LabelClass
from tiledseg.grid import Grid
from tiledseg.io.image import Image
from tiledseg.io.images.timing import Timing
from tiledseg.io.outputs.measures import Change, Checked, ClassArea
from tiledseg.io.pyramid import Pyramid
from tiledseg.io.recipe import Recipe
from tiledseg.json_types import Record
from tiledseg.polygons import Polygons

SOFTWARE = "tiledseg"

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


class ParallelMap(Protocol):
    """How a writer uses the workers."""

    def __call__(
        self,
        stage: str,
        function: Callable[[Shared, Item], Outcome],
        shared: Shared,
        items: Sequence[Item],
    ) -> Iterator[Outcome]:
        """Yield ``function(shared, item)`` for each item, in order."""


@dataclass(frozen=True)
class Outlines:
    """Some connected regions of one plane.

    Attributes
    ----------
    time, z : int
    polygons : Polygons
        In the working grid's ``(x, y)``. Shells run anticlockwise if y points up.
    values : ndarray of shape (polygons,)
        Each one's class value.
    areas : ndarray of shape (polygons,)
        In the square of the grid's unit, or in pixels if it has none.
    """

    time: int
    z: int
    polygons: Polygons
    values: np.ndarray
    areas: np.ndarray


class Detections(NamedTuple):
    """Some objects of one frame: their table, and each one's outline on the working grid."""

    time: int
    table: dict[str, np.ndarray]
    polygons: Polygons


@dataclass(frozen=True)
class Export:
    """A finished raster, and what can be derived from it.

    Attributes
    ----------
    image : Image
    quantity : str
    pyramid : Pyramid
        For a movie, with a frame for each of the image's `times`.
    classes : sequence of LabelClass
    areas : sequence of ClassArea
        For each frame, region and class.
    totals : sequence
        The areas of each whole frame.
    checked : Checked or None
    changes : callable
        Compares a movie's frames.
    regions : mapping
        Their areas on the working grid, by name.
    recipe : Recipe
    outlines : callable
        Traces the connected regions.
    detections : callable or None
        Yields the objects, if they were counted and the image is flat.
    map : ParallelMap
    places : ndarray of shape (n, 4)
        The time points and pixels that are worth a stroke.
    sharded : bool
        Whether a zarr is to have many chunks in each file.
    """

    image: Image
    quantity: str
    pyramid: Pyramid
    classes: Sequence[LabelClass]
    areas: Sequence[ClassArea]
    totals: Sequence[Sequence[ClassArea]]
    checked: Checked | None
    changes: Callable[[], Sequence[Change]]
    regions: Mapping[str, shapely.Geometry]
    recipe: Recipe
    outlines: Callable[[], Iterable[Outlines]]
    detections: Callable[[], Iterable[Detections]] | None
    map: ParallelMap
    places: np.ndarray
    sharded: bool

    @property
    def grid(self) -> Grid:
        """The grid of the pyramid's first level."""
        return self.image.grid

    @property
    def timing(self) -> Timing:
        """The times of the image's frames, or else their numbers."""
        return self.image.timing or Timing()

    @property
    def last_time(self) -> int:
        """The time point of the last frame, which is the one that pictures show."""
        return max(self.image.times or [self.image.time])

    @property
    def palette(self) -> Sequence[LabelClass]:
        """The classes if the raster holds their values, and otherwise none."""
        return self.classes if self.quantity == "labels" else []

    @property
    def axes(self) -> str:
        """The letters of the raster's axes."""
        time = "t" if self.pyramid.frames else ""
        channels = "c" if self.pyramid.channels else ""
        return time + channels + "zyx"[-self.grid.ndim :]

    @property
    def legend(self) -> Record:
        """The JSON that every raster carries: its class table, and where it lies on its image."""
        legend: Record = {
            "classes": [dataclasses.asdict(entry) for entry in self.palette],
            "grid": dataclasses.asdict(self.grid),
            "time": self.image.time,
        }
        if self.image.times:
            legend |= {
                "times": self.image.times,
                "frames": self.image.frame_count,
                "frame_times": [self.timing.time_of(time) for time in self.image.times],
                "time_unit": self.timing.unit,
            }
        return legend


def accept_any(image: Image, classes: Sequence[LabelClass]) -> str | None:
    """Raise no objection."""
    return None


@dataclass(frozen=True)
class Format:
    """A kind of output.

    Attributes
    ----------
    write : callable
        Writes an export to a location. That is a local path, unless `is_folder`.
    objection : callable
        Says why a result of this image, with these classes, cannot be written; else None.
    is_folder : bool
    is_raster : bool
        Whether it holds pixel values, and so can hold any quantity.
    holds_floats : bool
    """

    write: Callable[[Export, str], None]
    objection: Callable[[Image, Sequence[LabelClass]], str | None] = accept_any
    is_folder: bool = False
    is_raster: bool = False
    holds_floats: bool = False
