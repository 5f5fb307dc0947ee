"""Scribbles as points, lines and polygons, drawn onto the working grid window by window."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import shapely

from tiledseg.box import Box, Tiling, Triple, triple
from tiledseg.classes import MAX_CLASSES
from tiledseg.errors import InputError
from tiledseg.grid import Grid
from tiledseg.io.scribbles.annotations import Annotations
from tiledseg.io.scribbles.base import UNSCRIBBLED, ClassKey
from tiledseg.io.scribbles.placement import Placement

_PATCH = 16  # Pixels are tested one by one only in patches that an outline crosses.
_QUARTERS = np.array([(0, 0), (0, 1), (1, 0), (1, 1)])


class _Shape(NamedTuple):
    """What an annotation covers, in a plane of the working grid."""

    area: shapely.Geometry
    z: int
    key: int
    is_point: bool


class Parts:
    """Finds the parts of some areas by place, so that an area of many costs only those nearby.

    Attributes
    ----------
    tree : shapely.STRtree
    owners : ndarray of shape (parts,)
        The number of each part's area.
    """

    def __init__(self, areas: Sequence[shapely.Geometry]) -> None:
        parts, self.owners = shapely.get_parts(np.array(areas, object), return_index=True)
        self.tree = shapely.STRtree(parts)

    def touching(self, box: Box) -> dict[int, list[shapely.Geometry]]:
        """Return the parts that reach into a box, by the numbers of their areas, in order."""
        _, top, left = box.start
        _, bottom, right = box.stop
        numbers = np.sort(self.tree.query(shapely.box(left, top, right, bottom), "intersects"))
        by_area = defaultdict(list)
        parts = self.tree.geometries[numbers]
        for owner, part in zip(self.owners[numbers].tolist(), parts, strict=True):
            by_area[owner].append(part)
        return by_area


class ShapeScribbles:
    """Annotations on a grid. A pixel belongs to a shape if its centre does."""

    def __init__(self, annotations: Annotations, grid: Grid, time: int = 0) -> None:
        self.name = annotations.name
        self.skipped = Counter(annotations.skipped)
        self._classes = _class_keys(annotations)
        self._shapes: list[_Shape] = []
        self._points: list[tuple[Triple, int]] = []
        keys = {entry.name: key for key, entry in enumerate(self._classes)}
        to_grid = Placement.of(annotations, grid).to_grid
        for annotation in annotations.shapes:
            if annotation.time != time:
                self.skipped["at another time point"] += 1
                continue
            # QuPath leaves out the plane of an object on the first one.
            z = int(((annotation.z or 0) + 0.5) // grid.scale[0])
            geometry = shapely.transform(annotation.geometry, to_grid)
            area = footprint(geometry, grid)
            if area.is_empty or not 0 <= z < grid.shape[0]:
                self.skipped["off the image"] += 1
                continue
            key = keys[annotation.key.name]
            is_point = shapely.get_dimensions(geometry) == 0
            self._shapes.append(_Shape(area, z, key, is_point))
            if is_point:
                for x, y in np.floor(shapely.get_coordinates(geometry)):
                    self._points.append((triple((z, y, x)), key))
        # Small shapes go on top, so that a stroke inside a large polygon corrects it.
        self._shapes.sort(key=lambda shape: (-shape.area.area, shape.key))
        self._parts = Parts([shape.area for shape in self._shapes])

    def areas(self) -> Iterator[tuple[shapely.Geometry, int, str]]:
        """Yield what each shape covers, its plane, and its class's name."""
        for shape in self._shapes:
            yield shape.area, shape.z, self._classes[shape.key].name

    def take_points(self) -> list[tuple[Triple, int]]:
        """Remove the points, and return each one's pixel and class, though they share a pixel."""
        self._shapes = [shape for shape in self._shapes if not shape.is_point]
        self._parts = Parts([shape.area for shape in self._shapes])
        return self._points

    def cells(self, tiling: Tiling) -> Mapping[int, Hashable]:
        """Return the shapes that touch each cell."""
        wkbs = shapely.to_wkb(self._parts.tree.geometries)
        touching = defaultdict(list)
        for part, (y, x) in sorted(self._contacts(tiling)):
            shape = self._shapes[self._parts.owners[part]]
            touching[tiling.number((shape.z, y, x))].append((wkbs[part], shape.z, shape.key))
        return {cell: tuple(touching[cell]) for cell in sorted(touching)}

    def read(self, box: Box) -> np.ndarray:
        """Return each pixel's class number."""
        keys = np.full(box.shape, UNSCRIBBLED, np.int16)
        front, back = box.start[0], box.stop[0]
        for number, parts in self._parts.touching(box).items():
            shape = self._shapes[number]
            if front <= shape.z < back:
                for part in parts:
                    paint(keys[shape.z - front], part, box, shape.key)
        return keys

    def describe(self, keys: Sequence[int]) -> dict[int, ClassKey]:
        """Return every class that the document names, so that values do not depend on a region."""
        return dict(enumerate(self._classes))

    def _contacts(self, tiling: Tiling) -> Iterator[tuple[int, list[int]]]:
        """Return pairs of a part's number and the first ``(y, x)`` of a cell that it touches.

        Squares of cells are quartered only where a shape touches them, so far cells cost nothing.
        """
        counts = np.array(tiling.counts[1:])
        cell = np.array(tiling.cell[1:])
        corners = np.zeros((1, 2), np.intp)
        side = 1 << int(counts.max() - 1).bit_length()
        while True:
            top, left = (corners * cell).T
            bottom, right = ((corners + side) * cell).T
            outlines = shapely.box(left, top, right, bottom)
            squares, parts = self._parts.tree.query(outlines, "intersects")
            if side == 1:
                return zip(parts.tolist(), (corners[squares] * cell).tolist(), strict=True)
            side //= 2
            corners = (corners[np.unique(squares), None] + side * _QUARTERS).reshape(-1, 2)
            corners = corners[(corners < counts).all(axis=1)]


def _class_keys(annotations: Annotations) -> list[ClassKey]:
    keys = {shape.key.name: shape.key for shape in reversed(annotations.shapes)}
    if len(keys) > MAX_CLASSES:
        raise InputError(f"{annotations.name} has {len(keys)} classes; the limit is {MAX_CLASSES}")
    return [keys[name] for name in sorted(keys)]


def footprint(geometry: shapely.Geometry, grid: Grid) -> shapely.Geometry:
    """Return the area whose pixel centres the shape marks. Points and lines are one pixel wide."""
    size = np.array(grid.shape[:0:-1])
    image = shapely.box(0, 0, *size)
    if not np.isfinite(shapely.get_coordinates(geometry)).all():
        return shapely.Polygon()

    def traced(outline: shapely.Geometry) -> shapely.Geometry:
        def centres(points: np.ndarray) -> np.ndarray:
            return np.clip(np.floor(points + 1e-6), 0, size - 1) + 0.5

        return shapely.transform(outline.intersection(image), centres).buffer(0.501, quad_segs=2)

    if shapely.get_dimensions(geometry) < 2:
        return traced(shapely.make_valid(geometry))
    area = shapely.make_valid(geometry, method="structure")
    # A brush stroke that a coarse level makes thinner than a pixel could miss every centre.
    if 2 * area.area < geometry.length and (grid.scale[2] > 1 or area.area < 1):
        return traced(shapely.make_valid(geometry.boundary))
    return area.intersection(image)


def window_of(areas: Sequence[shapely.Geometry], box: Box) -> Box:
    """Return the part of a box that holds all of its pixels in some areas."""
    bounds = shapely.bounds(areas)
    left, top = triple(bounds[:, :2].min(axis=0))
    right, bottom = triple(bounds[:, 2:].max(axis=0))
    return Box((box.start[0], top, left), (box.stop[0], bottom + 1, right + 1)) & box


def _covered(area: shapely.Geometry, box: Box) -> Iterator[tuple[np.ndarray | slice, ...]]:
    """Yield indices into a plane of `box` that together are the pixels of `area`."""
    _, top, left = box.start
    _, bottom, right = box.stop
    area = shapely.from_wkb(area.wkb)  # A prepared geometry cannot be shared between threads.
    shapely.prepare(area)
    x0, y0, x1, y1 = map(int, area.bounds)
    rows = slice(max(y0, top), min(y1 + 1, bottom), _PATCH)
    columns = slice(max(x0, left), min(x1 + 1, right), _PATCH)
    if (y1 - y0) * (x1 - x0) <= _PATCH**2:  # Too few pixels to be worth sorting into patches.
        ys = np.arange(rows.start, rows.stop)
        xs = np.arange(columns.start, columns.stop)
        at_y, at_x = np.nonzero(shapely.intersects_xy(area, xs + 0.5, ys[:, None] + 0.5))
        yield ys[at_y] - top, xs[at_x] - left
        return
    if area.covers(shapely.box(left, top, right, bottom)):
        yield (slice(None),)
        return
    ys, xs = np.mgrid[rows, columns].reshape(2, -1)
    patches = shapely.box(xs, ys, xs + _PATCH, ys + _PATCH)
    full = shapely.covers(area, patches)
    for y, x in zip(ys[full] - top, xs[full] - left, strict=True):
        yield slice(y, y + _PATCH), slice(x, x + _PATCH)
    crossed = shapely.intersects(area, patches) & ~full
    dy, dx = np.divmod(np.arange(_PATCH**2), _PATCH)
    ys = (ys[crossed, None] + dy).ravel()
    xs = (xs[crossed, None] + dx).ravel()
    inside = (ys < bottom) & (xs < right) & shapely.intersects_xy(area, xs + 0.5, ys + 0.5)
    yield ys[inside] - top, xs[inside] - left


def paint(plane: np.ndarray, area: shapely.Geometry, box: Box, value: int = True) -> None:
    """Set the pixels of `area` in a ``(y, x)`` plane of `box`."""
    for pixels in _covered(area, box):
        plane[pixels] = value
