"""Filling polygons row by row. A pixel belongs to one if its centre is in it, or on its outline."""

from typing import NamedTuple

import numpy as np
import shapely

from tiledseg.box import Box

_CHAIN = 64  # Edges in a row that are looked up as one.
_MOST_CROSSINGS = 2**20  # At once, since each takes about 100 bytes.
_ROUNDING = 1e-6  # Pixels. No crossing is computed as badly as this.


class Edges(NamedTuple):
    """Edges of polygons.

    Attributes
    ----------
    starts, ends : ndarray of shape (edges, 2)
        Their ``(x, y)``.
    polygons : ndarray of shape (edges,)
        The number of each one's polygon.
    """

    starts: np.ndarray
    ends: np.ndarray
    polygons: np.ndarray

    def take(self, which: np.ndarray) -> "Edges":
        """Return some of them."""
        return Edges(self.starts[which], self.ends[which], self.polygons[which])


class EdgeIndex:
    """Finds polygons' edges by place, so that a huge polygon costs only what is near a window."""

    def __init__(self, polygons: np.ndarray) -> None:
        rings, polygon_of_ring = _rings(polygons)
        points, ring_of_point = shapely.get_coordinates(rings, return_index=True)
        sizes = shapely.get_num_coordinates(rings)
        is_first = (_positions(sizes) % _CHAIN == 0)[:-1] & (np.diff(ring_of_point) == 0)
        self._points = points
        self._firsts = np.flatnonzero(is_first)
        ring_of_chain = ring_of_point[self._firsts]
        self._lasts = np.minimum(self._firsts + _CHAIN, np.cumsum(sizes)[ring_of_chain] - 1)
        self._polygons = polygon_of_ring[ring_of_chain]
        left, top = np.minimum(np.minimum.reduceat(points, self._firsts), points[self._lasts]).T
        right, bottom = np.maximum(np.maximum.reduceat(points, self._firsts), points[self._lasts]).T
        self._rights = right
        # A chain also decides what is inside its ring to the right of it.
        reach = shapely.bounds(rings)[ring_of_chain, 2]
        self._tree = shapely.STRtree(shapely.box(left, top, reach, bottom))

    def near(self, box: Box) -> Edges:
        """Return edges that fill the same pixels of a box as all of them do."""
        _, top, left = box.start
        _, bottom, right = box.stop
        chains = self._tree.query(shapely.box(left, top, right, bottom))
        firsts = self._firsts[chains]
        lengths = self._lasts[chains] - firsts
        # Left of the box, all that counts is which rows a chain crosses an odd number of times.
        # One edge from its first point to its last crosses the same.
        is_left = self._rights[chains] < left
        counts = np.where(is_left, 1, lengths)
        starts = np.repeat(firsts, counts) + _positions(counts)
        ends = starts + np.repeat(np.where(is_left, lengths, 1), counts)
        polygons = np.repeat(self._polygons[chains], counts)
        return Edges(self._points[starts], self._points[ends], polygons)


def edges_of(polygons: np.ndarray) -> Edges:
    """Return all edges of some polygons."""
    rings, polygon_of_ring = _rings(polygons)
    points, ring_of_point = shapely.get_coordinates(rings, return_index=True)
    starts = np.flatnonzero(ring_of_point[:-1] == ring_of_point[1:])
    return Edges(points[starts], points[starts + 1], polygon_of_ring[ring_of_point[starts]])


def _rings(polygons: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rings, and their polygons' numbers. One may have collapsed to a line or point."""
    rings, owners = shapely.get_rings(polygons, return_index=True)
    collapsed = np.flatnonzero(shapely.get_dimensions(polygons) < 2)
    paths = map(shapely.get_coordinates, polygons[collapsed])
    there_and_back = [shapely.LineString(np.r_[path, path[::-1]]) for path in paths]
    return np.concatenate([rings, there_and_back]), np.concatenate([owners, collapsed])


def _positions(sizes: np.ndarray) -> np.ndarray:
    """Count from 0 within each of some groups: sizes 2 and 3 give 0, 1, 0, 1, 2."""
    return np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)


def fill(plane: np.ndarray, box: Box, edges: Edges, values: np.ndarray) -> None:
    """Give each polygon's pixels its value, in a ``(y, x)`` plane of `box`. The last is on top."""
    _, top, left = box.start
    height, width = plane.shape
    goes_down = edges.starts[:, 1:] <= edges.ends[:, 1:]
    upper = np.where(goes_down, edges.starts, edges.ends)
    lower = np.where(goes_down, edges.ends, edges.starts)
    first_rows = np.maximum(np.ceil(upper[:, 1] - 0.5), top).astype(np.int64)
    last_rows = np.minimum(np.floor(lower[:, 1] - 0.5), top + height - 1).astype(np.int64)
    counts = np.maximum(last_rows - first_rows + 1, 0)
    if counts.sum() > _MOST_CROSSINGS and height > 1:
        edges = edges.take(counts > 0)
        half = height // 2
        fill(plane[:half], box, edges, values)
        fill(plane[half:], box.shifted((0, half, 0)), edges, values)
        return
    crossing = np.repeat(np.arange(len(counts)), counts)
    rows = first_rows[crossing] + _positions(counts)
    upper = upper[crossing]
    lower = lower[crossing]
    columns = _columns_on(upper, lower, rows + 0.5)
    starts, stops = np.clip(columns - left, 0, width).astype(np.int64)
    # The rows of all polygons, one after the other.
    lines = edges.polygons[crossing] * height + (rows - top)
    # Of two edges that meet on a row, only those that go on below it lead in or out.
    is_crossed = rows + 0.5 < lower[:, 1]
    inside = _runs_between(lines[is_crossed], starts[is_crossed], width)
    runs = np.concatenate([inside, [lines, starts, stops]], axis=1)
    runs = runs[:, runs[1] < runs[2]]
    lines, starts, stops = runs[:, np.argsort(runs[0], kind="stable")]
    polygons, rows = np.divmod(lines, height)
    for row, start, stop, value in zip(
        rows.tolist(), starts.tolist(), stops.tolist(), values[polygons].tolist(), strict=True
    ):
        plane[row, start:stop] = value


def _columns_on(upper: np.ndarray, lower: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the start and the stop of the columns whose centres lie on each edge at a height `y`.

    Where there are none, both are the first column to the right of the edge.
    """
    across, down = (lower - upper).T
    is_level = down == 0
    x = upper[:, 0] + across * (y - upper[:, 1]) / np.where(is_level, 1, down)
    other_x = np.where(is_level, lower[:, 0], x)
    starts = np.ceil(np.minimum(x, other_x) - 0.5)
    stops = np.floor(np.maximum(x, other_x) - 0.5) + 1
    # Rounding must not decide on which side a centre lies, and GEOS can tell exactly.
    nearest = np.floor(x)
    close = np.flatnonzero((np.abs(nearest + 0.5 - x) < _ROUNDING) & ~is_level & (across != 0))
    if len(close):
        centres = np.c_[nearest[close] + 0.5, y[close]]
        corners = np.stack([upper[close], lower[close], centres, upper[close]], axis=1)
        is_left = shapely.is_ccw(shapely.linearrings(corners))
        is_right = shapely.is_ccw(shapely.linearrings(corners[:, ::-1]))
        starts[close] = np.where(is_left, nearest[close] + 1, nearest[close])
        stops[close] = np.where(is_right, nearest[close], nearest[close] + 1)
    return np.array([starts, stops])


def _runs_between(lines: np.ndarray, columns: np.ndarray, width: int) -> np.ndarray:
    """Return the lines, starts and stops from every other crossing of a line to the next."""
    lines, columns = np.divmod(np.sort(lines * (width + 1) + columns), width + 1)
    is_entry = (np.arange(len(lines)) - np.searchsorted(lines, lines)) % 2 == 0
    stops = np.full(len(lines), width)  # Edges to the right of the box may be missing.
    has_next = lines[:-1] == lines[1:]
    stops[:-1][has_next] = columns[1:][has_next]
    return np.array([lines, columns, stops])[:, is_entry]
