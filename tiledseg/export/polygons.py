"""A label raster's regions as polygons, traced by tile and joined across tiles."""

import collections
import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import shapely

from tiledseg.algorithms.morphology.components import Components
from tiledseg.algorithms.morphology.outlines import join, reach_border, simplified, trace
from tiledseg.box import Tiling
from tiledseg.classes import LabelClass
from tiledseg.errors import InputError
from tiledseg.grid import Grid
from tiledseg.io import geo
from tiledseg.io.image import Image
from tiledseg.io.outputs.base import Outline
from tiledseg.io.pyramid import Pyramid
from tiledseg.label.frame import FrameTile
from tiledseg.pipeline.execution.executor import Executor

MAX_HELD_VERTICES = 20_000_000
"""Regions that cross tiles stay in memory until their plane is done."""

_TILE = (1, 1024, 1024)


class _Piece(NamedTuple):
    """A region of one class value, or as much of it as lies in a tile."""

    value: int
    polygon: shapely.Polygon
    area: float


class _Traced(NamedTuple):
    """The regions that lie within a tile, and the pieces that reach its border."""

    whole: list[_Piece]
    cut: list[_Piece]


def trace_outlines(
    pyramid: Pyramid, image: Image, classes: Sequence[LabelClass], executor: Executor
) -> Iterator[Outline]:
    """Yield the connected regions of each frame and plane."""
    grid = image.grid
    times = image.times or [image.time]
    by_value = {entry.value: entry for entry in classes}
    tiles = Tiling(grid.shape, _TILE)
    items = [FrameTile(number, tile) for number in range(pyramid.frames or 1) for tile in tiles]
    held = collections.defaultdict[int, list[_Piece]](list)
    vertices = 0
    outcomes = executor.map("Tracing", functools.partial(_trace_tile, grid), pyramid, items)
    for (frame_number, tile), traced in zip(items, outcomes, strict=True):
        time, z = times[frame_number], tile.start[0]
        for piece in traced.whole:
            yield Outline(by_value[piece.value], time, z, piece.polygon, piece.area)
        for piece in traced.cut:
            held[piece.value].append(piece)
            vertices += shapely.get_num_coordinates(piece.polygon)
        if vertices > MAX_HELD_VERTICES:
            raise InputError(
                f"the regions have over {MAX_HELD_VERTICES:,} vertices, the limit for GeoJSON; "
                "raise `min_area=`, or work on a coarser `level=`"
            )
        is_end_of_plane = tile.stop[1:] == grid.shape[1:]
        if is_end_of_plane:
            for value in sorted(held):
                pieces = held.pop(value)
                for polygon, members in join([piece.polygon for piece in pieces]):
                    area = sum(pieces[member].area for member in members)
                    yield Outline(by_value[value], time, z, simplified(polygon), area)
            vertices = 0


def _trace_tile(grid: Grid, pyramid: Pyramid, item: FrameTile) -> _Traced:
    frame_number, tile = item
    labels = dataclasses.replace(pyramid, frame=frame_number).read(0, tile)
    _, top, left = tile.start
    polygons, (y, x) = trace(labels[0], (left, top))
    pixel_area = geo.pixel_areas(grid, tile) if grid.ndim == 2 else math.prod(grid.spacing[1:])
    if isinstance(pixel_area, np.ndarray):
        components = Components.of(labels)
        sums = np.zeros((len(components), 1))
        components.add_up(pixel_area[None, None], 0, 0, sums)
        areas = sums[components.at(y * tile.shape[2] + x), 0]
    elif grid.unit or grid.measure_name:
        areas = shapely.area(polygons) * pixel_area
    else:
        areas = shapely.area(polygons)
    values = labels[0, y, x].tolist()
    pieces = map(_Piece, values, simplified(polygons), areas.tolist())
    traced = _Traced(whole=[], cut=[])
    for piece, is_cut in zip(pieces, reach_border(polygons, tile).tolist(), strict=True):
        if is_cut:
            traced.cut.append(piece)
        else:
            traced.whole.append(piece)
    return traced
