"""Filling polygons, against asking GEOS about every pixel."""

import numpy as np
import pytest
import shapely

from tiledseg.box import Box, Tiling
from tiledseg.io.scribbles import scanlines

SIDE = 60


def random_parts(step, seed):
    """Overlapping polygons with holes, lines and points, whose corners are multiples of `step`."""
    rng = np.random.default_rng(seed)
    shapes = []
    for corners in (30, 12, 5, 3, 3):
        points = np.round(rng.uniform(-10, SIDE + 10, (corners, 2)) / step) * step
        shapes.append(shapely.make_valid(shapely.Polygon(points)))
    shapes += [shapely.LineString([(2, 2), (9, 9), (9.5, 20.5)]), shapely.Point(30.5, 4.5)]
    return shapely.get_parts(shapely.get_parts(shapes))


def painted_by_geos(parts):
    y, x = np.mgrid[:SIDE, :SIDE] + 0.5
    numbers = np.zeros((SIDE, SIDE), int)
    for number, part in enumerate(parts, 1):
        numbers[shapely.intersects_xy(part, x, y)] = number
    return numbers


# Round coordinates put many centres on an edge, or within a rounding error of one.
@pytest.mark.parametrize("step", [1, 0.5, 0.1, 1 / 3, 1e-9])
@pytest.mark.parametrize("seed", range(3))
def test_every_window_has_exactly_the_pixels_whose_centres_are_covered(step, seed, monkeypatch):
    monkeypatch.setattr(scanlines, "_CHAIN", 3)
    monkeypatch.setattr(scanlines, "_MOST_CROSSINGS", 200)
    parts = random_parts(step, seed)
    expected = painted_by_geos(parts)
    index = scanlines.EdgeIndex(parts)
    for box in Tiling((1, SIDE, SIDE), (1, 23, 17)):
        for edges in (index.near(box), scanlines.edges_of(parts)):
            plane = np.zeros(box.shape[1:], int)
            scanlines.fill(plane, box, edges, 1 + np.arange(len(parts)))
            np.testing.assert_array_equal(plane, expected[box.slices[1:]])


def test_a_window_costs_only_the_edges_near_it():
    corners = np.mgrid[1:400:4, 1:400:4].reshape(2, -1)
    holes = shapely.get_exterior_ring(shapely.box(*corners, *(corners + 2)))
    shell = shapely.segmentize(shapely.box(0, 0, 400, 400), 0.05).exterior
    index = scanlines.EdgeIndex(np.array([shapely.Polygon(shell, holes)]))
    box = Box((0, 200, 200), (1, 220, 220))
    edges = index.near(box)
    assert len(edges.polygons) < 25 * 4 + 10
    plane = np.zeros((20, 20), bool)
    scanlines.fill(plane, box, edges, np.array([True]))
    assert plane.sum() == 20 * 20 - 25 * 4
