"""A label raster's regions as polygons, traced by tile and joined across tiles."""

import collections
import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np
import shapely

from tiledseg.algorithms.morphology.components import Components
from tiledseg.algorithms.morphology.outlines import join, reach_border, simplified, trace
from tiledseg.box import Box, Tiling
from tiledseg.classes import LabelClass
from tiledseg.errors import InputError
from tiledseg.grid import Grid
from tiledseg.io import geo
from tiledseg.io.image import Image
from tiledseg.io.outputs.base import Outline
from tiledseg.io.pyramid import Pyramid
from tiledseg.pipeline.execution.executor import Executor

MAX_HELD_VERTICES = 20_000_000
"""Regions that cross tiles stay in memory until their plane is done."""

_TILE = (1, 1024, 1024)

_Piece = tuple[int, shapely.Polygon, float]
"""A class value, a polygon and its area."""


def trace_outlines(
    pyramid: Pyramid, image: Image, classes: Sequence[LabelClass], executor: Executor
) -> Iterator[Outline]:
    """Yield the connected regions of each frame and plane."""
    grid, by_value = image.grid, {entry.value: entry for entry in classes}
    items = list(itertools.product(range(pyramid.frames or 1), Tiling(grid.shape, _TILE)))
    held, vertices = collections.defaultdict(list), 0
    traced = executor.map("Tracing", _trace_tile, (pyramid, grid), items)
    for (frame, tile), (whole, cut) in zip(items, traced, strict=True):
        plane = (image.times or [image.time])[frame], tile.start[0]
        yield from (Outline(by_value[value], *plane, shape, area) for value, shape, area in whole)
        for value, polygon, area in cut:
            held[value].append((polygon, area))
            vertices += shapely.get_num_coordinates(polygon)
        if vertices > MAX_HELD_VERTICES:
            raise InputError(
                f"the regions have over {MAX_HELD_VERTICES:,} vertices, the limit for GeoJSON; "
                "raise `min_area=`, or work on a coarser `level=`"
            )
        if tile.stop[1:] == grid.shape[1:]:
            for value in sorted(held):
                polygons, areas = zip(*held.pop(value), strict=True)
                for polygon, members in join(polygons):
                    area = sum(areas[member] for member in members)
                    yield Outline(by_value[value], *plane, simplified(polygon), area)
            vertices = 0


def _trace_tile(
    shared: tuple[Pyramid, Grid], item: tuple[int, Box]
) -> tuple[list[_Piece], list[_Piece]]:
    """Return the regions that lie within the tile, and the pieces that reach its border."""
    (pyramid, grid), (frame, tile) = shared, item
    labels = dataclasses.replace(pyramid, frame=frame).read(0, tile)
    polygons, (y, x) = trace(labels[0], tile.start[:0:-1])
    pixel = geo.pixel_areas(grid, tile) if grid.ndim == 2 else math.prod(grid.spacing[1:])
    if not isinstance(pixel, np.ndarray):
        areas = shapely.area(polygons) * (pixel if grid.unit or grid.measure_name else 1)
    else:
        parts = Components.of(labels)
        parts.add_up(pixel[None, None], 0, 0, sums := np.zeros((len(parts), 1)))
        areas = sums[parts.at(y * tile.shape[2] + x), 0]
    pieces = list(zip(labels[0, y, x].tolist(), simplified(polygons), areas.tolist(), strict=True))
    is_cut = reach_border(polygons, tile)
    return [*itertools.compress(pieces, ~is_cut)], [*itertools.compress(pieces, is_cut)]
