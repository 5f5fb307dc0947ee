"""What every output format is given."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

import numpy as np

from tiledseg.classes import LabelClass
from tiledseg.grid import Grid
from tiledseg.io.image import Image
from tiledseg.io.images.timing import Timing
from tiledseg.io.pyramid import Pyramid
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
class ClassArea:
    """How much of the image, or of one region or frame, one class covers.

    Attributes
    ----------
    label : LabelClass
    pixels : int
    measure : float or None
        Area or volume, in the unit of `Grid.measure_name`; None if the image is not calibrated.
    percent : float or None
        Of all classes whose names do not end in ``*``; None for those that do.
    region : str or None
    time : int or None
        For a movie.
    count : int or None
        The class's objects, if they were counted.
    density : float or None
        Objects for each unit of `reference`.
    reference : float or None
        The `measure` in which objects were counted: that of all classes, less what was taken out.
    gain, offset : tuple of float, or None
        For a model or a movie: each channel was labelled as ``gain * value + offset``.

    Examples
    --------
    >>> import numpy as np, tiledseg
    >>> image = np.random.default_rng(0).normal(size=(64, 64)) + 8 * (np.arange(64) >= 32)
    >>> scribbles = np.zeros((64, 64), np.uint8)
    >>> scribbles[10:50, 8], scribbles[10:50, 56] = 1, 2
    >>> areas = tiledseg.segment(image, scribbles, spacing=[0.5]).save("areas.csv")
    >>> [(area.label.name, area.pixels, area.measure) for area in areas]
    [('1', 2048, 512.0), ('2', 2048, 512.0)]
    """

    label: LabelClass
    pixels: int
    measure: float | None
    percent: float | None
    region: str | None = None
    time: int | None = None
    count: int | None = None
    density: float | None = None
    reference: float | None = None
    gain: tuple[float, ...] | None = None
    offset: tuple[float, ...] | None = None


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
    outlines : callable
        Traces the connected regions.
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
    outlines: Callable[[], Iterable[Outlines]]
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
