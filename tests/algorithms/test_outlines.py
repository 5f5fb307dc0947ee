"""Tiled tracing, against the union of each region's pixels."""

import numpy as np
import pytest
import shapely
from skimage.measure import label

from tiledseg.algorithms.morphology import stitching
from tiledseg.algorithms.morphology.components import Components
from tiledseg.box import Tiling


def traced(raster, side):
    stitcher = stitching.Stitcher()
    for tile in Tiling((1, *raster.shape), (1, side, side)):
        components = Components.of(raster[None][tile.slices])
        whole, cut = stitching.trace_tile(components, components.sizes, tile)
        stitcher.add(tile, cut)
        yield whole
    yield from stitcher.joined()


@pytest.mark.parametrize("seed", range(40))
def test_polygons_are_the_unions_of_their_pixels(seed, monkeypatch):
    monkeypatch.setattr(stitching, "_BATCH_VERTICES", 50)
    rng = np.random.default_rng(seed)
    share = rng.uniform(0.4, 0.9)
    rest = (1 - share) / 2
    raster = rng.choice(3, (17, 14), p=[rest, share, rest]).astype("u1")
    regions = label(raster, connectivity=1)
    expected = []
    for number in range(1, 1 + regions.max()):
        y, x = np.nonzero(regions == number)
        union = shapely.union_all(shapely.box(x, y, x + 1, y + 1))
        expected.append((union.normalize().simplify(0).normalize().wkt, raster[y[0], x[0]], len(y)))

    found = []
    for polygons, values, areas in traced(raster, side=1 + seed // 2):
        shapes = polygons.geometries()
        assert shapely.is_valid(shapes).all()
        assert shapely.equals_exact(shapes, shapely.orient_polygons(shapes)).all()
        turned = polygons.reversed().geometries()
        assert shapely.equals_exact(turned, shapely.reverse(shapes)).all()
        found += zip([shape.normalize().wkt for shape in shapes], values, areas, strict=True)
    assert sorted(found) == sorted(expected)


def test_a_plane_without_data_has_no_polygons():
    assert not any(len(regions.values) for regions in traced(np.zeros((5, 7), "u1"), 3))
