"""Scribbles as points, lines and polygons, drawn onto the working grid window by window."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence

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


class ShapeScribbles:
    """Annotations on a grid. A pixel belongs to a shape if its centre does."""

    def __init__(self, found: Annotations, grid: Grid, time: int = 0) -> None:
        self.name, self.skipped = found.name, Counter(found.skipped)
        self._classes = _class_keys(found)
        numbers = {key.name: number for number, key in enumerate(self._classes)}
        to_grid = Placement.of(found, grid).to_grid
        drawn, self._points = [], list[tuple[Triple, int]]()
        for shape in found.shapes:
            # QuPath leaves out the plane of an object on the first one.
            z = int(((shape.z or 0) + 0.5) // grid.scale[0])
            if shape.time != time:
                self.skipped["at another time point"] += 1
                continue
            area = footprint(placed := shapely.transform(shape.geometry, to_grid), grid)
            is_point = shapely.get_dimensions(placed) == 0
            if area.is_empty or not 0 <= z < grid.shape[0]:
                self.skipped["off the image"] += 1
            else:
                drawn.append((area, z, key := numbers[shape.key.name], is_point))
                if is_point:
                    self._points += [
                        ((z, *triple(xy[::-1] // 1)), key) for xy in shapely.get_coordinates(placed)
                    ]
        # Small shapes go on top, so that a stroke inside a large polygon corrects it.
        drawn.sort(key=lambda entry: (-entry[0].area, entry[2]))
        self._planes, self._keys, self._is_point = (
            [entry[n] for entry in drawn] for n in (1, 2, 3)
        )
        self._tree = shapely.STRtree([entry[0] for entry in drawn])

    def areas(self) -> Iterator[tuple[shapely.Geometry, int, str]]:
        """Yield what each shape covers, its plane, and its class's name."""
        for area, z, key in zip(self._tree.geometries, self._planes, self._keys, strict=True):
            yield area, z, self._classes[key].name

    def take_points(self) -> list[tuple[Triple, int]]:
        """Remove the points, and return each one's pixel and class, though they share a pixel."""
        self._tree = shapely.STRtree(
            [
                None if point else area
                for point, area in zip(self._is_point, self._tree.geometries, strict=True)
            ]
        )
        return self._points

    def cells(self, tiling: Tiling) -> Mapping[int, Hashable]:
        """Return the shapes that touch each cell, found by quartering: far cells cost nothing."""
        counts, cell = np.array(tiling.counts[1:]), np.array(tiling.cell[1:])
        corners, side = np.zeros((1, 2), np.intp), 1 << int(counts.max() - 1).bit_length()
        while True:
            (top, left), (bottom, right) = (corners * cell).T, ((corners + side) * cell).T
            boxes, shapes = self._tree.query(shapely.box(left, top, right, bottom), "intersects")
            if side == 1:
                break
            side //= 2
            corners = (corners[np.unique(boxes), None] + side * _QUARTERS).reshape(-1, 2)
            corners = corners[(corners < counts).all(axis=1)]
        names = list(
            zip(shapely.to_wkb(self._tree.geometries), self._planes, self._keys, strict=True)
        )
        touching = defaultdict(list)
        for shape, (y, x) in sorted(
            zip(shapes.tolist(), (corners[boxes] * cell).tolist(), strict=True)
        ):
            touching[tiling.number((self._planes[shape], y, x))].append(names[shape])
        return {number: tuple(touching[number]) for number in sorted(touching)}

    def read(self, box: Box) -> np.ndarray:
        """Return each pixel's class number."""
        keys = np.full(box.shape, UNSCRIBBLED, np.int16)
        (front, top, left), (back, bottom, right) = box.start, box.stop
        for number in np.sort(self._tree.query(shapely.box(left, top, right, bottom))):
            if front <= self._planes[number] < back:
                plane = keys[self._planes[number] - front]
                for pixels in covered(self._tree.geometries[number], box):
                    plane[pixels] = self._keys[number]
        return keys

    def describe(self, keys: Sequence[int]) -> dict[int, ClassKey]:
        """Return every class that the document names, so that values do not depend on a region."""
        return dict(enumerate(self._classes))


def _class_keys(found: Annotations) -> list[ClassKey]:
    keys = {shape.key.name: shape.key for shape in reversed(found.shapes)}
    if len(keys) > MAX_CLASSES:
        raise InputError(f"{found.name} has {len(keys)} classes; the limit is {MAX_CLASSES}")
    return [keys[name] for name in sorted(keys)]


def footprint(geometry: shapely.Geometry, grid: Grid) -> shapely.Geometry:
    """Return the area whose pixel centres the shape marks. Points and lines are one pixel wide."""
    size = np.array(grid.shape[:0:-1])
    frame = shapely.box(0, 0, *size)
    if not np.isfinite(shapely.get_coordinates(geometry)).all():
        return shapely.Polygon()

    def traced(outline: shapely.Geometry) -> shapely.Geometry:
        def centres(points: np.ndarray) -> np.ndarray:
            return np.clip(np.floor(points + 1e-6), 0, size - 1) + 0.5

        return shapely.transform(outline.intersection(frame), centres).buffer(0.501, quad_segs=2)

    if shapely.get_dimensions(geometry) < 2:
        return traced(shapely.make_valid(geometry))
    area = shapely.make_valid(geometry, method="structure")
    # A brush stroke that a coarse level makes thinner than a pixel could miss every centre.
    if 2 * area.area < geometry.length and (grid.scale[2] > 1 or area.area < 1):
        return traced(shapely.make_valid(geometry.boundary))
    return area.intersection(frame)


def covered(area: shapely.Geometry, box: Box) -> Iterator[tuple[np.ndarray | slice, ...]]:
    """Yield indices into a plane of `box` that together are the pixels of `area`."""
    (_, top, left), (_, bottom, right) = box.start, box.stop
    area = shapely.from_wkb(area.wkb)  # A prepared geometry cannot be shared between threads.
    shapely.prepare(area)
    if area.covers(shapely.box(left, top, right, bottom)):
        yield (slice(None),)
        return
    x0, y0, x1, y1 = map(int, area.bounds)
    rows = slice(max(y0, top), min(y1 + 1, bottom), _PATCH)
    ys, xs = np.mgrid[rows, max(x0, left) : min(x1 + 1, right) : _PATCH].reshape(2, -1)
    patches = shapely.box(xs, ys, xs + _PATCH, ys + _PATCH)
    full = shapely.covers(area, patches)
    for y, x in zip(ys[full] - top, xs[full] - left, strict=True):
        yield slice(y, y + _PATCH), slice(x, x + _PATCH)
    crossed = shapely.intersects(area, patches) & ~full
    dy, dx = np.divmod(np.arange(_PATCH**2), _PATCH)
    ys, xs = (ys[crossed, None] + dy).ravel(), (xs[crossed, None] + dx).ravel()
    inside = (ys < bottom) & (xs < right) & shapely.intersects_xy(area, xs + 0.5, ys + 0.5)
    yield ys[inside] - top, xs[inside] - left
