"""A label raster's regions as polygons, traced by tile and joined across tiles."""

import collections
from collections.abc import Iterator, Sequence

import numpy as np
import shapely

from tiledseg.algorithms.outlines import join, reach_border, tidy, trace
from tiledseg.box import Box, Tiling
from tiledseg.classes import LabelClass
from tiledseg.errors import InputError
from tiledseg.grid import Grid
from tiledseg.io import geo
from tiledseg.io.outputs.base import Outline
from tiledseg.io.pyramid import Pyramid
from tiledseg.pipeline.execution.executor import Executor

MAX_HELD_VERTICES = 20_000_000
"""Regions that cross tiles stay in memory until their plane is done."""

_TILE = (1, 1024, 1024)

_Piece = tuple[int, shapely.Polygon]


def trace_outlines(
    pyramid: Pyramid, grid: Grid, classes: Sequence[LabelClass], min_area: float, executor: Executor
) -> Iterator[Outline]:
    """Yield each region of at least `min_area`, with smaller holes filled.

    `min_area` is in the square of the grid's unit, or in pixels if it has none.
    """
    tiles, by_value = Tiling(grid.shape, _TILE), {entry.value: entry for entry in classes}
    if grid.measure_name:
        middle = Box.of_shape((1, 1, 1)).shifted([size // 2 for size in grid.shape])
        flat = grid.ndim == 2
        min_area /= np.mean(geo.pixel_areas(grid, middle)) if flat else np.prod(grid.spacing[1:])
    held, vertices = collections.defaultdict(list), 0
    traced = executor.map("Tracing", _trace_tile, (pyramid, min_area), tiles)
    for tile, (whole, cut) in zip(tiles, traced, strict=True):
        z = tile.start[0]
        yield from (Outline(by_value[value], z, polygon) for value, polygon in whole)
        for value, polygon in cut:
            held[value].append(polygon)
            vertices += shapely.get_num_coordinates(polygon)
        if vertices > MAX_HELD_VERTICES:
            raise InputError(
                f"the regions have over {MAX_HELD_VERTICES:,} vertices, the limit for GeoJSON; "
                "raise `min_area=`, or work on a coarser `level=`"
            )
        if tile.stop[1:] == grid.shape[1:]:
            for value in sorted(held):
                for polygon in _large(join(held.pop(value)), min_area):
                    yield Outline(by_value[value], z, polygon)
            vertices = 0


def _large(polygons: Iterator[shapely.Polygon], min_area: float) -> Iterator[shapely.Polygon]:
    tidied = (tidy(polygon, min_area) for polygon in polygons)
    return (polygon for polygon in tidied if polygon.area >= min_area)


def _trace_tile(shared: tuple[Pyramid, float], tile: Box) -> tuple[list[_Piece], list[_Piece]]:
    """Return the regions that lie within the tile, and the pieces that reach its border."""
    pyramid, min_area = shared
    polygons, values = trace(pyramid.read(0, tile)[0], tile.start[:0:-1])
    reaches = reach_border(polygons, tile)
    whole, cut = [], []
    for polygon, value, is_cut in zip(polygons, values.tolist(), reaches, strict=True):
        polygon = tidy(polygon, min_area)
        if is_cut:
            cut.append((value, polygon))
        elif polygon.area >= min_area:
            whole.append((value, polygon))
    return whole, cut
