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
from tiledseg.io.scribbles.annotations import Annotation, Annotations
from tiledseg.io.scribbles.base import UNSCRIBBLED, ClassKey
from tiledseg.io.scribbles.placement import Placement
from tiledseg.io.scribbles.scanlines import EdgeIndex, edges_of, fill

_QUARTERS = np.array([(0, 0), (0, 1), (1, 0), (1, 1)])
_MANY_HOLES = 100
_MANY_POINTS = 1000


class _Shapes(NamedTuple):
    """What annotations cover, each in a plane of the working grid. All are arrays of one length."""

    areas: np.ndarray
    planes: np.ndarray
    keys: np.ndarray
    are_points: np.ndarray

    def take(self, which: np.ndarray) -> "_Shapes":
        return _Shapes(*(column[which] for column in self))


class Parts:
    """Finds the parts of some areas by place, so that an area of many costs only those nearby.

    Attributes
    ----------
    tree : shapely.STRtree
    owners : ndarray of shape (parts,)
        The number of each part's area.
    """

    def __init__(self, areas: Sequence[shapely.Geometry] | np.ndarray) -> None:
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
        of_frame = [shape for shape in annotations.shapes if shape.time == time]
        geometries = Placement.of(annotations, grid).shapes_to_grid(of_frame)
        keys = {entry.name: key for key, entry in enumerate(self._classes)}
        shapes = _Shapes(
            areas=footprints(geometries, grid),
            planes=np.array([_plane_of(shape, grid) for shape in of_frame], np.intp),
            keys=np.array([keys[shape.key.name] for shape in of_frame], np.int16),
            are_points=shapely.get_dimensions(geometries) == 0,
        )
        is_on_image = ~shapely.is_empty(shapes.areas) & (shapes.planes >= 0)
        self.skipped += {
            "at another time point": len(annotations.shapes) - len(of_frame),
            "off the image": int(np.count_nonzero(~is_on_image)),
        }
        points = np.flatnonzero(is_on_image & shapes.are_points)
        places, owners = shapely.get_coordinates(geometries[points], return_index=True)
        self._points = [
            (triple((shapes.planes[number], y, x)), int(shapes.keys[number]))
            for number, (x, y) in zip(points[owners], np.floor(places), strict=True)
        ]
        shapes = shapes.take(is_on_image)
        # Small shapes go on top, so that a stroke inside a large polygon corrects it.
        self._hold(shapes.take(np.lexsort((shapes.keys, -shapely.area(shapes.areas)))))

    def _hold(self, shapes: _Shapes) -> None:
        self._shapes = shapes
        self._parts = Parts(shapes.areas)
        self._edges = EdgeIndex(self._parts.tree.geometries)
        self._plane_of_part = shapes.planes[self._parts.owners]
        self._key_of_part = shapes.keys[self._parts.owners]

    def areas(self) -> Iterator[tuple[shapely.Geometry, int, str]]:
        """Yield what each shape covers, its plane, and its class's name."""
        names = [self._classes[key].name for key in self._shapes.keys]
        return zip(self._shapes.areas, self._shapes.planes.tolist(), names, strict=True)

    def take_points(self) -> list[tuple[Triple, int]]:
        """Remove the points, and return each one's pixel and class, though they share a pixel."""
        if self._points:
            self._hold(self._shapes.take(~self._shapes.are_points))
        return self._points

    def cells(self, tiling: Tiling) -> Mapping[int, Hashable]:
        """Return the shapes that touch each cell."""
        wkbs = shapely.to_wkb(self._parts.tree.geometries)
        planes = self._plane_of_part.tolist()
        keys = self._key_of_part.tolist()
        touching = defaultdict(list)
        for part, (y, x) in sorted(self._contacts(tiling)):
            z = planes[part]
            touching[tiling.number((z, y, x))].append((wkbs[part], z, keys[part]))
        return {cell: tuple(touching[cell]) for cell in sorted(touching)}

    def read(self, box: Box) -> np.ndarray:
        """Return each pixel's class number."""
        keys = np.full(box.shape, UNSCRIBBLED, np.int16)
        edges = self._edges.near(box)
        planes = self._plane_of_part[edges.polygons] - box.start[0]
        for z in np.unique(planes[(planes >= 0) & (planes < len(keys))]):
            fill(keys[z], box, edges.take(planes == z), self._key_of_part)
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
        areas = self._parts.tree.geometries.copy()
        # Large ones meet many squares. They are copied, as threads cannot share a prepared one.
        is_large = shapely.get_num_coordinates(areas) > _MANY_POINTS
        areas[is_large] = shapely.from_wkb(shapely.to_wkb(areas[is_large]))
        shapely.prepare(areas[is_large])
        while True:
            top, left = (corners * cell).T
            bottom, right = ((corners + side) * cell).T
            outlines = shapely.box(left, top, right, bottom)
            squares, parts = self._parts.tree.query(outlines)
            is_touched = shapely.intersects(areas[parts], outlines[squares])
            squares, parts = squares[is_touched], parts[is_touched]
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


def _plane_of(shape: Annotation, grid: Grid) -> int:
    """Return a shape's plane of the working grid, or -1 if it has none there."""
    # QuPath leaves out the plane of an object on the first one.
    z = int(((shape.z or 0) + 0.5) // grid.scale[0])
    return z if 0 <= z < grid.shape[0] else -1


def polygons_on(
    annotations: Annotations, grid: Grid
) -> Iterator[tuple[Annotation, shapely.Geometry]]:
    """Yield each shape that is a polygon, with its `footprints` on a grid."""
    shapes = [shape for shape in annotations.shapes if shapely.get_dimensions(shape.geometry) == 2]
    geometries = Placement.of(annotations, grid).shapes_to_grid(shapes)
    return zip(shapes, footprints(geometries, grid), strict=True)


def footprints(geometries: np.ndarray, grid: Grid) -> np.ndarray:
    """Return the areas whose pixel centres the shapes mark. Points and lines are one pixel wide."""
    size = np.array(grid.shape[:0:-1])
    image = shapely.box(0, 0, *size)

    def centres(points: np.ndarray) -> np.ndarray:
        return np.clip(np.floor(points + 1e-6), 0, size - 1) + 0.5

    def traced(outlines: np.ndarray) -> np.ndarray:
        on_image = shapely.intersection(shapely.make_valid(outlines), image)
        return shapely.buffer(shapely.transform(on_image, centres), 0.501, quad_segs=2)

    points, owners = shapely.get_coordinates(geometries, return_index=True)
    areas = geometries.copy()
    areas[owners[~np.isfinite(points).all(axis=1)]] = shapely.Point()
    is_polygon = shapely.get_dimensions(areas) == 2
    areas[~is_polygon] = traced(areas[~is_polygon])
    polygons = areas[is_polygon]
    mended = _mended(polygons)
    # A brush stroke that a coarse level makes thinner than a pixel could miss every centre.
    sizes = shapely.area(mended)
    is_thin = (2 * sizes < shapely.length(polygons)) & ((grid.scale[2] > 1) | (sizes < 1))
    mended[is_thin] = traced(shapely.boundary(polygons[is_thin]))
    mended[~is_thin] = shapely.intersection(mended[~is_thin], image)
    areas[is_polygon] = mended
    return areas


def _mended(polygons: np.ndarray) -> np.ndarray:
    """Return valid polygons. GEOS is slow to mend one with many holes, even if it is sound."""
    is_kept = shapely.get_num_interior_rings(polygons) > _MANY_HOLES
    is_kept[is_kept] = shapely.is_valid(polygons[is_kept])
    mended = polygons.copy()
    mended[~is_kept] = shapely.make_valid(polygons[~is_kept], method="structure")
    return mended


def window_of(areas: Sequence[shapely.Geometry], box: Box) -> Box:
    """Return the part of a box that holds all of its pixels in some areas."""
    bounds = shapely.bounds(areas)
    left, top = triple(bounds[:, :2].min(axis=0))
    right, bottom = triple(bounds[:, 2:].max(axis=0))
    return Box((box.start[0], top, left), (box.stop[0], bottom + 1, right + 1)) & box


def paint(plane: np.ndarray, area: shapely.Geometry, box: Box) -> None:
    """Set the pixels of `area` in a boolean ``(y, x)`` plane of `box`."""
    parts = shapely.get_parts(area)
    fill(plane, box, edges_of(parts), np.ones(len(parts), np.bool_))
