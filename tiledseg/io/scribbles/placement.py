"""How a document's coordinates lie on an image's working grid."""

from dataclasses import dataclass

import numpy as np
import shapely

from tiledseg.errors import InputError
from tiledseg.grid import Grid, apply_matrix
from tiledseg.io import geo
from tiledseg.io.scribbles.annotations import Annotations


@dataclass(frozen=True)
class Placement:
    """An affine `matrix` from the grid, and then perhaps a reprojection between two `systems`."""

    matrix: np.ndarray
    systems: tuple[str, str] | None = None

    @classmethod
    def of(cls, found: Annotations, grid: Grid) -> "Placement":
        """Work out which coordinates a document is in, or refuse it."""
        if found.image_size:
            if found.image_size not in {shape[1:] for shape in grid.level_shapes}:
                raise InputError(
                    f"{found.name} was drawn on a picture of shape {found.image_size}, "
                    f"but the image has {grid.level_shapes[0][1:]}"
                )
            scale = np.divide(found.image_size, grid.level_shapes[0][1:])[::-1]
            return cls(np.diag([*scale, 1]) @ grid.to_level0)
        if grid.georeference and found.in_pixels and not found.crs:
            return cls(grid.to_level0)
        if grid.georeference and (crs := grid.georeference.crs):
            every = shapely.get_coordinates([shape.geometry for shape in found.shapes])
            if not found.crs and (np.abs(every) > (360, 90)).any():
                raise InputError(
                    f"{found.name} names no coordinate system, and its coordinates are not "
                    "longitude and latitude; export it with its CRS, or in EPSG:4326"
                )
            return cls(grid.to_annotations, (crs, found.crs or geo.LONGITUDE_LATITUDE))
        if found.crs and not grid.georeference:
            raise InputError(
                f"{found.name} is in {found.crs:.60}, but the image is not georeferenced"
            )
        return cls(grid.to_annotations)

    def to_grid(self, points: np.ndarray) -> np.ndarray:
        """Map the document's ``(n, 2)`` points to the grid's ``(x, y)``."""
        if self.systems:
            points = geo.reproject(points, self.systems[1], self.systems[0])
        return apply_matrix(np.linalg.inv(self.matrix), points)

    def to_document(self, points: np.ndarray) -> np.ndarray:
        """Undo `to_grid`."""
        points = apply_matrix(self.matrix, points)
        return geo.reproject(points, *self.systems) if self.systems else points
