"""Many polygons in a few arrays, which costs far less than an object for each."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import shapely


class Polygons(NamedTuple):
    """Polygons in GeoArrow's layout. Each has its shell first, and then its holes.

    Attributes
    ----------
    points : ndarray of shape (n, 2)
        The ``(x, y)`` of every ring, which ends on its first point.
    ring_starts : ndarray of shape (rings + 1,)
        Positions in `points`.
    polygon_starts : ndarray of shape (polygons + 1,)
        Positions in `ring_starts`.
    """

    points: np.ndarray
    ring_starts: np.ndarray
    polygon_starts: np.ndarray

    def moved(self, place: Callable[[np.ndarray], np.ndarray]) -> "Polygons":
        """Map the ``(n, 2)`` points through a function."""
        return self._replace(points=np.ascontiguousarray(place(self.points)))

    def reversed(self) -> "Polygons":
        """Turn every ring round."""
        ends = self.ring_starts[:-1] + self.ring_starts[1:] - 1
        order = ends.repeat(np.diff(self.ring_starts)) - np.arange(len(self.points))
        return self._replace(points=self.points.take(order, axis=0))

    def rings(self) -> list[list[np.ndarray]]:
        """Return the points of each ring of each polygon."""
        rings = [self.points[a:b] for a, b in itertools.pairwise(self.ring_starts.tolist())]
        return [rings[a:b] for a, b in itertools.pairwise(self.polygon_starts.tolist())]

    def rings_of(self, polygon: int) -> list[np.ndarray]:
        """Return the points of each ring of one polygon."""
        first, last = self.polygon_starts[polygon : polygon + 2]
        return [self.points[a:b] for a, b in itertools.pairwise(self.ring_starts[first : last + 1])]

    def geometries(self) -> np.ndarray:
        """Return them as Shapely's."""
        offsets = self.ring_starts, self.polygon_starts
        points = self.points.astype(float, copy=False)
        return shapely.from_ragged_array(shapely.GeometryType.POLYGON, points, offsets)
