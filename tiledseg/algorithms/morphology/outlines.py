"""Polygons along pixel edges, traced tile by tile and joined exactly.

GDAL traces faster, but it is not part of the core install, and pathologists need GeoJSON too.
"""

from collections.abc import Iterator, Sequence
from typing import TypeVar

import numpy as np
import shapely

from tiledseg.box import Box

Polygons = TypeVar("Polygons", shapely.Polygon, np.ndarray)


def trace(labels: np.ndarray, corner: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """Return a valid polygon for each 4-connected region of a ``(y, x)`` raster, and a pixel in it.

    `corner` is the ``(x, y)`` of the first pixel. Regions of 0 are left out. The pixels are given
    as rows of y and x.
    """
    stretch = (1, 1)
    if (labels == labels[0, 0]).all():  # One pixel stands for all.
        stretch = labels.shape[::-1]
        labels = labels[:1, :1]
    across = np.pad(labels[1:] != labels[:-1], [(1, 1), (0, 0)], constant_values=True)
    down = np.pad(labels[:, 1:] != labels[:, :-1], [(0, 0), (1, 1)], constant_values=True)
    ends = np.concatenate([_runs(across, down), _runs(down.T, across.T)[..., ::-1]])
    faces = shapely.get_parts(shapely.polygonize(shapely.linestrings(ends)))
    x, y = shapely.get_coordinates(shapely.point_on_surface(faces)).astype(np.intp).T
    kept = labels[y, x] != 0
    faces = shapely.transform(faces[kept], lambda points: points * stretch + corner)
    return faces, np.array([y[kept], x[kept]])


def _runs(edges: np.ndarray, crossing: np.ndarray) -> np.ndarray:
    """Return ``(n, 2, 2)`` ends of horizontal edges, cut wherever a vertical one meets them."""
    meets = np.pad(crossing, [(1, 0), (0, 0)]) | np.pad(crossing, [(0, 1), (0, 0)])
    rows, starts = np.nonzero(edges & meets[:, :-1])
    stops = np.nonzero(edges & meets[:, 1:])[1] + 1
    return np.stack([np.c_[starts, rows], np.c_[stops, rows]], axis=1)


def reach_border(polygons: np.ndarray, tile: Box) -> np.ndarray:
    """Return which of a tile's polygons may go on in the next tile."""
    (_, top, left), (_, bottom, right) = tile.start, tile.stop
    return (shapely.bounds(polygons) == (left, top, right, bottom)).any(axis=1)


def join(pieces: Sequence[shapely.Polygon]) -> Iterator[tuple[shapely.Polygon, np.ndarray]]:
    """Join one class's pieces, each of which must `reach_border`. Yield each whole and its pieces.

    Holes never reach a border, so only the shells go through the costly union.
    """
    shells = shapely.polygons(shapely.get_exterior_ring(pieces))
    wholes = shapely.get_parts(shapely.union_all(shells))
    shapely.prepare(wholes)
    inner_points = shapely.STRtree(shapely.point_on_surface(pieces))
    for whole in wholes:
        members = np.sort(inner_points.query(whole, "contains"))
        holes = [hole for member in members for hole in pieces[member].interiors]
        yield shapely.Polygon(whole.exterior, [*whole.interiors, *holes]), members


def simplified(polygons: Polygons) -> Polygons:
    """Drop the vertices that lie on straight edges."""
    return shapely.simplify(polygons, 0, preserve_topology=False)
