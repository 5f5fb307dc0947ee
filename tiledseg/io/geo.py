"""Coordinate systems and true areas for georeferenced images."""

import functools
import re
from typing import Any

import numpy as np

from tiledseg.box import Box
from tiledseg.errors import InputError
from tiledseg.grid import Georeference, Grid, apply_matrix
from tiledseg.io.extras import require

LONGITUDE_LATITUDE = "OGC:CRS84"

_NEGLIGIBLE_DISTORTION = 0.01
_EARTH_RADIUS = 6_371_000
_LATTICE_METRES = 50_000  # Over this distance a projection's scale changes almost linearly.
_CORNERS = np.array([(0, 0), (1, 1), (1, 0), (0, 1)])


@functools.lru_cache
def parse_crs(text: str) -> Any:
    """Return rasterio's CRS for an authority code, URN or well-known text."""
    crs = require("rasterio.crs", "geo", "a coordinate system").CRS
    try:
        return crs.from_user_input(text)
    except ValueError as error:
        raise InputError(f"unknown coordinate system {text!r}") from error


def on_map(crs: str | None, transform: tuple[float, ...]) -> dict[str, Any]:
    """Return the fields of a `Source` that has this `Georeference`."""
    system = parse_crs(crs) if crs else None
    metres = system.units_factor[1] if system and not system.is_geographic else None
    sizes = np.hypot(transform[:2], transform[3:5]) * (metres or 1)
    return {
        "spacing": dict(zip("xy", sizes.tolist(), strict=True)),
        "unit": "meter" if metres else None,
        "georeference": Georeference(crs, transform),
    }


def is_on_earth(crs: str) -> bool:
    """Return whether a system has GeoJSON's longitudes, which a site grid or Mars has not."""
    ellipsoid = _ellipsoid(crs)
    return ellipsoid is not None and abs(ellipsoid[0] / _EARTH_RADIUS - 1) < 0.01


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


def near_longitude(points: np.ndarray, longitude: Any) -> np.ndarray:
    """Move ``(n, 2)`` points in degrees by whole turns, to within half a turn of `longitude`."""
    return points + np.outer(np.rint((longitude - points[:, 0]) / 360), (360, 0))


def pixel_areas(grid: Grid, box: Box) -> float | np.ndarray:
    """Return the area or volume of a pixel in the grid's unit, or ``(y, x)`` areas if they vary.

    On a map this is the area on the ground, which Web Mercator and degrees misstate. Where the
    projection is true to within 1%, as UTM is, it is the nominal area that a GIS would show.
    """
    if not grid.crs or grid.ndim == 3:
        return grid.pixel_measure
    (a, b), (c, d) = grid.to_annotations[:2, :2]
    crs, ellipsoid = parse_crs(grid.crs), _ellipsoid(grid.crs)
    # A geographic system's factor leads to radians, and any other's to metres.
    metres = crs.units_factor[1] * (ellipsoid[0] if ellipsoid and crs.is_geographic else 1)
    nominal = float(abs(a * d - b * c) * metres**2)
    if ellipsoid is None:
        return nominal
    # Areas are computed on a lattice that is fixed to the image, and interpolated.
    step = int(np.clip(_LATTICE_METRES / np.sqrt(nominal), 1, 256))
    rows, columns = (
        np.minimum(np.arange(start // step, (stop - 1) // step + 2) * step, size - 1)
        for start, stop, size in zip(box.start[1:], box.stop[1:], grid.shape[1:], strict=True)
    )
    corners = np.dstack(np.meshgrid(columns, rows))[..., None, :] + _CORNERS
    in_space = _geocentric(apply_matrix(grid.to_annotations, corners.reshape(-1, 2)), grid.crs)
    diagonals = np.diff(in_space.reshape(len(rows), len(columns), 2, 2, 3), axis=3)[..., 0, :]
    areas = np.linalg.norm(np.cross(diagonals[:, :, 0], diagonals[:, :, 1]), axis=-1) / 2
    # The comparison is false for NaN, so pixels that lie off the globe keep the nominal area.
    differs = np.abs(nominal - areas) >= _NEGLIGIBLE_DISTORTION * areas * crs.is_projected
    if not differs.any():
        return nominal
    y, x = (np.arange(box.start[axis], box.stop[axis]) for axis in (1, 2))
    wide = np.array([np.interp(x, columns, row) for row in np.where(differs, areas, nominal)])
    place = np.interp(y, rows, np.arange(len(rows)))
    above, share = place.astype(int), place[:, None] % 1
    return wide[above] + share * (wide[np.minimum(above + 1, len(rows) - 1)] - wide[above])


def ground_spacing(placed: Georeference, shape: tuple[int, ...]) -> tuple[float, float]:
    """Return the height and width in metres of the middle pixel of an image in degrees."""
    pixels = np.divide(shape[:0:-1], 2) + np.array([(0, -0.5), (0, 0.5), (-0.5, 0), (0.5, 0)])
    on_map = apply_matrix(np.reshape([*placed.transform, 0, 0, 1], (3, 3)), pixels)
    in_space = _geocentric(near_longitude(on_map, 0), str(placed.crs))
    height, width = np.linalg.norm(in_space[1::2] - in_space[::2], axis=1).tolist()
    return height, width


def typical_pixel_measure(grid: Grid) -> float:
    """Return the area or volume of the middle pixel, or 1 if the image is not calibrated."""
    middle = Box.of_shape((1, 1, 1)).shifted([size // 2 for size in grid.shape])
    return float(np.mean(pixel_areas(grid, middle))) if grid.measure_name else 1.0


def _ellipsoid(crs: str) -> tuple[float, float] | None:
    """Return the equatorial radius in metres and the flattening, or None for a local grid."""
    found = re.search(r'(?:SPHEROID|ELLIPSOID)\["[^"]*",([^,]+),([^,\]]+)', parse_crs(crs).to_wkt())
    if not found:
        return None
    return float(found[1]), 1 / (float(found[2]) or np.inf)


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
