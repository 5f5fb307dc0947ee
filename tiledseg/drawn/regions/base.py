"""What any kind of regions provides."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np
import shapely

from tiledseg.box import Box
from tiledseg.json_types import Json


class RegionMask(NamedTuple):
    """The rows and columns of a box that a region spans, and which of those pixels it holds.

    The mask has all of the box's planes, or none if it is the same in each.
    """

    window: tuple[slice, ...]
    mask: np.ndarray


class Extents(Protocol):
    """Where some regions lie on the working grid. They are numbered from 0."""

    @property
    def content(self) -> Json:
        """What changes whenever a pixel's regions might."""

    @property
    def marks(self) -> Sequence[Json]:
        """For each region, what tells it from others, though a tool has saved it again."""

    @property
    def polygons(self) -> Mapping[int, shapely.Geometry]:
        """Those of the regions that have any, in the working grid's ``(x, y)``."""

    def bounds(self) -> Iterable[Box]:
        """Yield boxes that together hold all regions."""

    def touches(self, box: Box) -> bool:
        """Return whether any region may reach into a box."""

    def masks(self, box: Box) -> dict[int, RegionMask]:
        """Return the mask of each region that may reach into a box."""

    def hold(self, box: Box, stride: Sequence[int], only: int | None = None) -> np.ndarray:
        """Return the mask of all regions or of one, for a box on the grid of every `stride`."""

    def at(self, pixels: np.ndarray) -> np.ndarray:
        """Return ``(2, pairs)``: one of ``(n, 3)`` pixels, and a region that holds it."""
