"""Coordinate systems and true areas for georeferenced images."""

import functools
import re
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tiledseg.box import Box
from tiledseg.errors import InputError
from tiledseg.grid import Georeference, Grid, apply_matrix
from tiledseg.io.extras import require

if TYPE_CHECKING:
    from rasterio.crs import CRS

LONGITUDE_LATITUDE = "OGC:CRS84"

_NEGLIGIBLE_DISTORTION = 0.01
_EARTH_RADIUS = 6_371_000
_LEAST_SKEW = 0.01
_LATTICE_METRES = 50_000  # Over this distance a projection's scale changes almost linearly.
_CORNERS = np.array([(0, 0), (1, 1), (1, 0), (0, 1)])


class _Ellipsoid(NamedTuple):
    radius: float  # At the equator, in metres.
    flattening: float


@functools.lru_cache
def parse_crs(text: str) -> "CRS":
    """Return rasterio's CRS for an authority code, URN or well-known text."""
    crs = require("rasterio.crs", "geo", "a coordinate system").CRS
    try:
        return crs.from_user_input(text)
    except ValueError as error:
        raise InputError(f"unknown coordinate system {text!r}") from error


def is_same_system(crs: str | None, other: str | None) -> bool:
    """Return whether two texts name one system, or neither names any."""
    if crs and other:
        return parse_crs(crs) == parse_crs(other)
    return not crs and not other


def name_of(crs: str) -> str:
    """Return a system's code as it is, and of well-known text only its name."""
    named = re.match(r'\s*\w+\["([^"]*)"', crs)
    return named[1] if named else crs


def is_on_earth(crs: str) -> bool:
    """Return whether a system has GeoJSON's longitudes, which a site grid or Mars has not."""
    ellipsoid = _ellipsoid(crs)
    return ellipsoid is not None and abs(ellipsoid.radius / _EARTH_RADIUS - 1) < 0.01


def reproject(points: np.ndarray, source: str, target: str) -> np.ndarray:
    """Map ``(n, 2)`` points, easting first, from one coordinate system to another."""
    warp = require("rasterio.warp", "geo", "reprojection")
    source_crs = parse_crs(source)
    target_crs = parse_crs(target)
    if source_crs == target_crs or not len(points):
        return points
    try:
        return np.transpose(warp.transform(source_crs, target_crs, points[:, 0], points[:, 1]))
    except Exception as error:  # GDAL's error classes are not public.
        system = name_of(source)
        raise InputError(f"coordinates cannot be reprojected from {system}: {error}") from error


def near_longitude(points: np.ndarray, longitude: float) -> np.ndarray:
    """Move ``(n, 2)`` points in degrees by whole turns, to within half a turn of `longitude`."""
    return points + np.outer(np.rint((longitude - points[:, 0]) / 360), (360, 0))


def pixel_areas(grid: Grid, box: Box) -> float | np.ndarray:
    """Return the area or volume of a pixel in the grid's unit, or ``(y, x)`` areas if they vary.

    On a map this is the area on the ground, which Web Mercator and degrees misstate. Where the
    projection is true to within 1%, as UTM is, it is the nominal area that a GIS would show.
    """
    if not grid.crs or grid.ndim == 3:
        return grid.pixel_measure
    nominal = _nominal_area(grid.to_annotations, grid.crs)
    if _ellipsoid(grid.crs) is None:
        return nominal
    # Areas are computed on a lattice that is fixed to the image, and interpolated.
    step = int(np.clip(_LATTICE_METRES / np.sqrt(nominal), 1, 256))
    rows = _lattice(box.start[1], box.stop[1], step, grid.shape[1])
    columns = _lattice(box.start[2], box.stop[2], step, grid.shape[2])
    areas = _ground_areas(rows, columns, grid.to_annotations, grid.crs)
    negligible = _NEGLIGIBLE_DISTORTION if parse_crs(grid.crs).is_projected else 0
    # The comparison is false for NaN, so pixels that lie off the globe keep the nominal area.
    differs = np.abs(nominal - areas) >= negligible * areas
    if not differs.any():
        return nominal
    return _interpolated(np.where(differs, areas, nominal), rows, columns, box)


def _nominal_area(to_map: np.ndarray, crs: str) -> float:
    """Return a pixel's square metres, if the map's units were true everywhere."""
    system = parse_crs(crs)
    ellipsoid = _ellipsoid(crs)
    _, metres = system.units_factor
    if ellipsoid and system.is_geographic:  # Then that factor leads to radians.
        metres *= ellipsoid.radius
    (a, b), (c, d) = to_map[:2, :2]
    return float(abs(a * d - b * c) * metres**2)


def _lattice(start: int, stop: int, step: int, size: int) -> np.ndarray:
    """Return the multiples of `step` that enclose a span, cut off at the last pixel."""
    return np.minimum(np.arange(start // step, (stop - 1) // step + 2) * step, size - 1)


def _ground_areas(
    rows: np.ndarray, columns: np.ndarray, to_map: np.ndarray, crs: str
) -> np.ndarray:
    """Return the square metres of the pixels on a lattice, from their two diagonals."""
    corners = np.dstack(np.meshgrid(columns, rows))[..., None, :] + _CORNERS
    in_space = _geocentric(apply_matrix(to_map, corners.reshape(-1, 2)), crs)
    diagonals = np.diff(in_space.reshape(len(rows), len(columns), 2, 2, 3), axis=3)[..., 0, :]
    return np.linalg.norm(np.cross(diagonals[:, :, 0], diagonals[:, :, 1]), axis=-1) / 2


def _interpolated(
    values: np.ndarray, rows: np.ndarray, columns: np.ndarray, box: Box
) -> np.ndarray:
    """Return the values of a lattice at each ``(y, x)`` of a box, bilinearly."""
    y = np.arange(box.start[1], box.stop[1])
    x = np.arange(box.start[2], box.stop[2])
    wide = np.array([np.interp(x, columns, row) for row in values])
    place = np.interp(y, rows, np.arange(len(rows)))
    above = place.astype(int)
    below = np.minimum(above + 1, len(rows) - 1)
    share = place[:, None] % 1
    return wide[above] + share * (wide[below] - wide[above])


def ground_spacing(placed: Georeference, shape: tuple[int, ...]) -> tuple[float, float]:
    """Return the height and width in metres of the middle pixel of an image in degrees."""
    centre = np.divide(shape[:0:-1], 2)
    edges = centre + np.array([(0, -0.5), (0, 0.5), (-0.5, 0), (0.5, 0)])
    on_map = apply_matrix(placed.matrix, edges)
    top, bottom, left, right = _geocentric(near_longitude(on_map, 0), str(placed.crs))
    height, width = np.linalg.norm([bottom - top, right - left], axis=1).tolist()
    return height, width


def typical_pixel_measure(grid: Grid) -> float:
    """Return the area or volume of the middle pixel, or 1 if the image is not calibrated."""
    middle = Box.of_shape((1, 1, 1)).shifted([size // 2 for size in grid.shape])
    return float(np.mean(pixel_areas(grid, middle))) if grid.measure_name else 1.0


def typical_spacing(grid: Grid) -> tuple[float, ...]:
    """Return the middle pixel's size along z, y and x: on the ground, on the specimen, or else 1.

    Without a unit, the sizes keep their ratios, and the finest is 1.
    """
    spacing = np.array(grid.spacing)
    if grid.measure_name is None:
        return tuple((spacing / spacing[-grid.ndim :].min()).tolist())
    stretch = (typical_pixel_measure(grid) / grid.pixel_measure) ** (1 / grid.ndim)
    if grid.crs and grid.ndim == 2 and is_on_earth(grid.crs):
        # In degrees, a pixel that is square on the map is not so on the ground.
        steps = np.divide(grid.shape[:0:-1], 2) + np.array([[0, 0], [0, 1], [1, 0]])
        degrees = reproject(apply_matrix(grid.to_annotations, steps), grid.crs, LONGITUDE_LATITUDE)
        moves = near_longitude(degrees[1:], degrees[0, 0]) - degrees[0]
        height, width = np.hypot(moves[:, 0] * np.cos(np.radians(degrees[0, 1])), moves[:, 1])
        skew = height / width * spacing[2] / spacing[1]
        if abs(skew - 1) > _LEAST_SKEW:
            spacing[1:] *= np.sqrt([skew, 1 / skew])
    return tuple((stretch * spacing).tolist())


def _ellipsoid(crs: str) -> _Ellipsoid | None:
    """Return the body that a system is on, or None for a local grid."""
    text = parse_crs(crs).to_wkt()
    stated = re.search(r'(?:SPHEROID|ELLIPSOID)\["[^"]*",([^,]+),([^,\]]+)', text)
    if not stated:
        return None
    radius, inverse_flattening = map(float, stated.groups())
    return _Ellipsoid(radius, 1 / inverse_flattening if inverse_flattening else 0.0)


def _geocentric(points: np.ndarray, crs: str) -> np.ndarray:
    """Return map points as ``(n, 3)`` metres from the body's centre: no date line, and no pole."""
    radius, flattening = _ellipsoid(crs) or (0, 0)
    degrees = f"+proj=longlat +a={radius} +f={flattening}"
    longitude, latitude = np.radians(_reproject_or_nan(points, crs, degrees)).T
    squashing = (1 - flattening) ** 2
    normal = radius / np.sqrt(1 - (1 - squashing) * np.sin(latitude) ** 2)
    ring = normal * np.cos(latitude)
    height = squashing * normal * np.sin(latitude)
    return np.c_[ring * np.cos(longitude), ring * np.sin(longitude), height]


def _reproject_or_nan(points: np.ndarray, source: str, target: str) -> np.ndarray:
    """Reproject, with NaN for points outside the projection. GDAL refuses a whole batch for one."""
    try:
        return np.nan_to_num(reproject(points, source, target), posinf=np.nan, neginf=np.nan)
    except InputError:
        if len(points) == 1:
            return np.full((1, 2), np.nan)
        halves = np.array_split(points, 2)
        return np.concatenate([_reproject_or_nan(half, source, target) for half in halves])
