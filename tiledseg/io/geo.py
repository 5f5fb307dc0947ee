"""Coordinate systems and true areas for georeferenced images."""

from typing import Any

import numpy as np

from tiledseg.box import Box
from tiledseg.errors import InputError
from tiledseg.grid import Grid, apply_matrix
from tiledseg.io.extras import require

LONGITUDE_LATITUDE = "OGC:CRS84"
_EQUAL_AREA = "EPSG:6933"
_NEGLIGIBLE_DISTORTION = 0.01


def parse_crs(text: str) -> Any:
    """Return rasterio's CRS for an authority code, URN or well-known text."""
    crs = require("rasterio.crs", "geo", "a coordinate system").CRS
    try:
        return crs.from_user_input(text)
    except ValueError as error:
        raise InputError(f"unknown coordinate system {text!r}") from error


def reproject(points: np.ndarray, source: str, target: str) -> np.ndarray:
    """Map ``(n, 2)`` points, easting first, from one coordinate system to another."""
    warp = require("rasterio.warp", "geo", "reprojection")
    systems = parse_crs(source), parse_crs(target)
    if systems[0] == systems[1] or not len(points):
        return points
    try:
        return np.transpose(warp.transform(*systems, points[:, 0], points[:, 1]))
    except Exception as error:  # GDAL's error classes are not public.
        raise InputError(f"coordinates cannot be reprojected from {source:.40}: {error}") from error


def row_areas(grid: Grid, box: Box) -> np.ndarray:
    """Return the area of a pixel in each row of `box`, in the grid's unit.

    On a map this is the area on the ground, which Web Mercator and degrees misstate. Where the
    projection is true to within 1%, as UTM is, it is the nominal area that a GIS would show.
    """
    nominal = np.full(box.shape[1], grid.pixel_measure)
    if not (grid.georeference and grid.georeference.crs):
        return nominal
    crs = grid.georeference.crs
    if not (parse_crs(crs).is_projected or parse_crs(crs).is_geographic):
        return nominal
    rows, column = np.arange(box.start[1], box.stop[1]), (box.start[2] + box.stop[2]) // 2
    corners = np.c_[np.full(len(rows), column), rows] + np.array([[[0, 0]], [[1, 0]], [[0, 1]]])
    on_map = apply_matrix(grid.to_annotations, corners.reshape(-1, 2))
    corner, right, below = reproject(on_map, crs, _EQUAL_AREA).reshape(3, -1, 2)
    (ax, ay), (bx, by) = (right - corner).T, (below - corner).T
    true = np.abs(ax * by - ay * bx)
    return np.where(np.abs(nominal - true) < _NEGLIGIBLE_DISTORTION * true, nominal, true)
