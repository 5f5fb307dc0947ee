"""The pixels of one of ImageJ's ROIs, as ImageJ rebuilds them from what it stored."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import shapely

from tiledseg.io.scribbles import curves
from tiledseg.io.scribbles.annotations import area_within, ellipse, path_through

if TYPE_CHECKING:
    from roifile import ImagejRoi

_LINES = ("LINE", "FREELINE", "POLYLINE")
_SPLINE_FIT = 1

# The steps of Java's paths, and how many points follow each.
_MOVE, _LINE, _QUADRATIC, _CUBIC, _CLOSE = range(5)
_POINTS_AFTER = {_MOVE: 1, _LINE: 1, _QUADRATIC: 2, _CUBIC: 3, _CLOSE: 0}


def pixels_at(points: np.ndarray) -> np.ndarray:
    """Return the pixels of a line's or a multi-point's coordinates, which count from a centre."""
    return np.floor(np.asarray(points, float) + 0.5)


def shape_of(roi: "ImagejRoi") -> shapely.Geometry:
    """Return an area or a line."""
    kind = roi.roitype.name
    if roi.multi_coordinates is not None:
        return _even_odd(list(_outlines(roi.multi_coordinates.astype(float))))
    if kind == "OVAL":
        return ellipse(_corners(roi))
    if kind == "RECT":
        return _rectangle(_corners(roi), roi.rounded_rect_arc_size)
    is_line = kind in _LINES
    points = np.asarray(roi.coordinates(), float)
    if roi.options & _SPLINE_FIT:
        points = curves.cubic_spline(points, is_closed=not is_line)
    if not is_line:
        return _even_odd([points])
    width = roi.float_stroke_width or roi.stroke_width
    return _band(points + 0.5, width) if width > 1 else path_through(pixels_at(points))


def _corners(roi: "ImagejRoi") -> np.ndarray:
    """Return two opposite corners. The whole numbers have 16 bits, so any floats come first."""
    if roi.subpixelrect:
        near = np.trunc([roi.xd, roi.yd])  # ImageJ measures these shapes in whole pixels.
        return np.array([near, near + np.ceil([roi.widthd, roi.heightd])])
    return np.array([(roi.left, roi.top), (roi.right, roi.bottom)], float)


def _rectangle(corners: np.ndarray, corner_diameter: int) -> shapely.Geometry:
    if corner_diameter <= 0:
        return shapely.MultiPoint(corners).envelope
    near, far = corners
    size = np.minimum(corner_diameter, far - near)
    oval = shapely.get_coordinates(ellipse(np.array([near, near + size])))
    shifts = np.array([(0, 0), (1, 0), (0, 1), (1, 1)]) * (far - near - size)
    return shapely.MultiPoint(np.concatenate([oval + shift for shift in shifts])).convex_hull


def _band(points: np.ndarray, width: float) -> shapely.Geometry:
    """Return a wide line. Its ends are flat and cover their own pixels, and its bends are cut."""
    points = points[np.diff(points, axis=0, prepend=np.nan).any(axis=1)]
    if len(points) < 2:
        return path_through(points)
    along = np.diff(points, axis=0)
    along /= np.linalg.norm(along, axis=1, keepdims=True)
    points[0] -= along[0] / 2
    points[-1] += along[-1] / 2
    across = along[:, ::-1] * (width / 2, -width / 2)
    starts = points[:-1]
    ends = points[1:]
    bends = points[1:-1]
    strips = [starts + across, ends + across, ends - across, starts - across]
    joints = [bends + across[:-1], bends + across[1:], bends - across[:-1], bends - across[1:]]
    corners = np.concatenate([np.stack(strips, axis=1), np.stack(joints, axis=1)])
    pieces = shapely.convex_hull(shapely.multipoints(corners))
    # Buffering closes the cracks that rounding leaves between the pieces.
    return shapely.union_all(shapely.buffer(pieces, 1e-6, join_style="bevel"))


def _outlines(path: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the outlines of a composite, whose path is a list of steps, each with its points."""
    parts: list[np.ndarray] = []
    position = 0
    while position < len(path):
        step = int(path[position])
        end = position + 1 + 2 * _POINTS_AFTER[step]
        points = path[position + 1 : end].reshape(_POINTS_AFTER[step], 2)
        position = end
        if step == _MOVE and parts:
            yield np.concatenate(parts)
            parts = []
        if step in (_QUADRATIC, _CUBIC):
            parts.append(curves.bezier(np.r_[parts[-1][-1:], points]))
        elif step != _CLOSE:
            parts.append(points)
    yield np.concatenate(parts)


def _even_odd(outlines: list[np.ndarray]) -> shapely.Geometry:
    """Return what an odd number of outlines, or of the loops of one, go around."""
    if len(outlines) > 1:
        middle = len(outlines) // 2
        first = _areas_in(_even_odd(outlines[:middle]))
        second = _areas_in(_even_odd(outlines[middle:]))
        return shapely.symmetric_difference(first, second)
    mended = shapely.make_valid(area_within(outlines))
    return _areas_in(mended) if mended.area else mended


def _areas_in(geometry: shapely.Geometry) -> shapely.Geometry:
    parts = shapely.get_parts(shapely.get_parts(geometry))
    return shapely.MultiPolygon([part for part in parts if part.area])
