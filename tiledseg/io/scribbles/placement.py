"""How a document's coordinates lie on an image's working grid."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from tiledseg.errors import InputError
from tiledseg.grid import Grid, apply_matrix
from tiledseg.io import geo
from tiledseg.io.images.orientation import require_known_rows, require_known_turn
from tiledseg.io.scribbles.annotations import Annotation, Annotations


@dataclass(frozen=True)
class Placement:
    """The way from the working grid to a document's coordinates.

    Attributes
    ----------
    matrix : ndarray of shape (3, 3)
        An affine map from the grid's ``(x, y, 1)``.
    image_crs, document_crs : str or None
        The two coordinate systems, if a reprojection follows.
    longitudes : tuple of float, or None
        The western and eastern edge of an image in degrees.
    """

    matrix: np.ndarray
    image_crs: str | None = None
    document_crs: str | None = None
    longitudes: tuple[float, float] | None = None

    @classmethod
    def of(cls, annotations: Annotations, grid: Grid) -> "Placement":
        """Work out which coordinates a document is in, or refuse it."""
        if grid.is_bottom_up:
            require_known_rows(grid, "the image", annotations.name)
        size = annotations.image_size
        if size:
            if size not in {shape[1:] for shape in grid.level_shapes}:
                raise InputError(
                    f"{annotations.name} was drawn on a picture of shape {size}, "
                    f"but the image has {grid.level_shapes[0][1:]}"
                )
            scale = np.divide(size, grid.level_shapes[0][1:])[::-1]
            return cls(np.diag([*scale, 1]) @ grid.to_level0)
        require_known_turn(grid, annotations.name)
        if annotations.from_corner or (
            grid.georeference and annotations.in_pixels and not annotations.crs
        ):
            return cls(grid.to_level0)
        if grid.crs and (annotations.crs or geo.is_on_earth(grid.crs)):
            longitudes = _longitudes(grid) if geo.parse_crs(grid.crs).is_geographic else None
            return cls(grid.to_annotations, grid.crs, _crs_of(annotations, grid.crs), longitudes)
        if annotations.crs and not grid.georeference:
            system = geo.name_of(annotations.crs)
            raise InputError(
                f"{annotations.name} is in {system}, but the image is not georeferenced"
            )
        return cls(grid.to_annotations)

    def to_grid(self, points: np.ndarray) -> np.ndarray:
        """Map one shape's ``(n, 2)`` points from the document to the grid's ``(x, y)``."""
        return self._to_grid(points, np.array([len(points)]))

    def shapes_to_grid(self, shapes: Sequence[Annotation]) -> np.ndarray:
        """Return an array of the shapes' geometries on the grid."""
        geometries = np.array([shape.geometry for shape in shapes], object)
        sizes = shapely.get_num_coordinates(geometries)
        return shapely.transform(geometries, lambda points: self._to_grid(points, sizes))

    def _to_grid(self, points: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Map the points of several shapes, which have so many each."""
        if self.image_crs and self.document_crs:
            points = geo.reproject(points, self.document_crs, self.image_crs)
        if self.longitudes:
            by_shape = np.split(points, np.cumsum(sizes)[:-1])
            points = np.concatenate([_near(shape, *self.longitudes) for shape in by_shape])
        return apply_matrix(np.linalg.inv(self.matrix), points)

    def to_document(self, points: np.ndarray) -> np.ndarray:
        """Undo `to_grid`."""
        points = apply_matrix(self.matrix, points)
        if self.image_crs and self.document_crs:
            return geo.reproject(points, self.image_crs, self.document_crs)
        return points


def _near(points: np.ndarray, west: float, east: float) -> np.ndarray:
    """Move a shape to an image that may run from 0 to 360 degrees, or across the date line.

    It moves as a whole, and is first made whole if a narrow image shows that it must be.
    """
    if not len(points):
        return points
    if east - west < 180 and 180 <= np.ptp(points[:, 0]) < 360:
        points = np.c_[np.unwrap(points[:, 0], period=360), points[:, 1]]
    centre = (points.min(axis=0, keepdims=True) + points.max(axis=0)) / 2
    return points + (geo.near_longitude(centre, (west + east) / 2) - centre)


def _crs_of(annotations: Annotations, of_image: str) -> str:
    """Return the system that a document names, or else degrees if its coordinates can be those."""
    if annotations.crs:
        return annotations.crs
    points = shapely.get_coordinates([shape.geometry for shape in annotations.shapes])
    if (np.abs(points) > (360, 90)).any():
        if annotations.is_table:  # It has no way to name one.
            return of_image
        raise InputError(
            f"{annotations.name} names no coordinate system, and its coordinates are not "
            "longitude and latitude; export it with its CRS, or in Python call set_crs()"
        )
    return geo.LONGITUDE_LATITUDE


def _longitudes(grid: Grid) -> tuple[float, float]:
    corners = np.array([(0, 0), grid.shape[:0:-1]])
    longitudes = apply_matrix(grid.to_annotations, corners)[:, 0]
    return min(longitudes), max(longitudes)
