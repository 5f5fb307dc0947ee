"""How a document's coordinates lie on an image's working grid."""

from dataclasses import dataclass

import numpy as np
import shapely

from tiledseg.errors import InputError
from tiledseg.grid import Grid, apply_matrix
from tiledseg.io import geo
from tiledseg.io.images.orientation import require_known_frame, require_known_rows
from tiledseg.io.scribbles.annotations import Annotations


@dataclass(frozen=True)
class Placement:
    """The way from the working grid to a document's coordinates.

    Attributes
    ----------
    matrix : ndarray of shape (3, 3)
        An affine map from the grid's ``(x, y, 1)``.
    systems : tuple of str, or None
        The image's and the document's coordinate systems, if a reprojection follows.
    longitudes : tuple of float, or None
        The western and eastern edge of an image in degrees.
    """

    matrix: np.ndarray
    systems: tuple[str, str] | None = None
    longitudes: tuple[float, float] | None = None

    @classmethod
    def of(cls, found: Annotations, grid: Grid) -> "Placement":
        """Work out which coordinates a document is in, or refuse it."""
        if grid.is_bottom_up:
            require_known_rows(grid, "the image", found.name)
        if found.image_size:
            if found.image_size not in {shape[1:] for shape in grid.level_shapes}:
                raise InputError(
                    f"{found.name} was drawn on a picture of shape {found.image_size}, "
                    f"but the image has {grid.level_shapes[0][1:]}"
                )
            scale = np.divide(found.image_size, grid.level_shapes[0][1:])[::-1]
            return cls(np.diag([*scale, 1]) @ grid.to_level0)
        require_known_frame(grid, found.name)
        if found.from_corner or (grid.georeference and found.in_pixels and not found.crs):
            return cls(grid.to_level0)
        if grid.crs and (found.crs or geo.is_on_earth(grid.crs)):
            every = shapely.get_coordinates([shape.geometry for shape in found.shapes])
            if not found.crs and (np.abs(every) > (360, 90)).any():
                raise InputError(
                    f"{found.name} names no coordinate system, and its coordinates are not "
                    "longitude and latitude; export it with its CRS, or in EPSG:4326"
                )
            systems = grid.crs, found.crs or geo.LONGITUDE_LATITUDE
            edges = apply_matrix(grid.to_annotations, np.array([(0, 0), grid.shape[:0:-1]]))[:, 0]
            in_degrees = geo.parse_crs(grid.crs).is_geographic
            return cls(
                grid.to_annotations, systems, (min(edges), max(edges)) if in_degrees else None
            )
        if found.crs and not grid.georeference:
            raise InputError(
                f"{found.name} is in {found.crs:.60}, but the image is not georeferenced"
            )
        return cls(grid.to_annotations)

    def to_grid(self, points: np.ndarray) -> np.ndarray:
        """Map one shape's ``(n, 2)`` points from the document to the grid's ``(x, y)``."""
        if self.systems:
            points = geo.reproject(points, self.systems[1], self.systems[0])
        if self.longitudes and len(points):
            # The image may run from 0 to 360 degrees, or across the date line. A shape moves as a
            # whole, and is first made whole if a narrow image shows that it must be.
            west, east = self.longitudes
            if east - west < 180 and np.ptp(points[:, 0]) < 360:
                points = np.c_[np.unwrap(points[:, 0], period=360), points[:, 1]]
            centre = (points.min(axis=0, keepdims=True) + points.max(axis=0)) / 2
            points = points + (geo.near_longitude(centre, (west + east) / 2) - centre)
        return apply_matrix(np.linalg.inv(self.matrix), points)

    def to_document(self, points: np.ndarray) -> np.ndarray:
        """Undo `to_grid`."""
        points = apply_matrix(self.matrix, points)
        return geo.reproject(points, *self.systems) if self.systems else points
