"""A label raster's regions as polygons, traced by tile and joined across tiles."""

import dataclasses
import functools
import math
from collections.abc import Iterator

import numpy as np

from tiledseg.algorithms.morphology.components import Components
from tiledseg.algorithms.morphology.stitching import Stitcher, TracedTile, trace_tile
from tiledseg.box import Box, Tiling
from tiledseg.errors import InputError
from tiledseg.grid import Grid
from tiledseg.io import geo
from tiledseg.io.image import Image
from tiledseg.io.outputs.base import Outlines
from tiledseg.io.pyramid import Pyramid
from tiledseg.label.frame import FrameTile
from tiledseg.pipeline.execution.executor import Executor

MAX_HELD_VERTICES = 20_000_000
"""Regions that cross tiles stay in memory until their plane is done."""

_TILE = (1, 1024, 1024)


def trace_outlines(pyramid: Pyramid, image: Image, executor: Executor) -> Iterator[Outlines]:
    """Yield the connected regions of each frame and plane, in batches."""
    grid = image.grid
    times = image.times or [image.time]
    tiles = Tiling(grid.shape, _TILE)
    items = [FrameTile(number, tile) for number in range(pyramid.frames or 1) for tile in tiles]
    stitcher = Stitcher()
    outcomes = executor.map("Tracing", functools.partial(_trace, grid), pyramid, items)
    for (frame_number, tile), traced in zip(items, outcomes, strict=True):
        time, z = times[frame_number], tile.start[0]
        if len(traced.whole.values):
            yield Outlines(time, z, *traced.whole)
        stitcher.add(tile, traced.cut)
        if stitcher.vertices > MAX_HELD_VERTICES:
            raise InputError(
                f"the regions have over {MAX_HELD_VERTICES:,} vertices, the limit for GeoJSON; "
                "raise `min_area=`, or work on a coarser `level=`"
            )
        is_end_of_plane = tile.stop[1:] == grid.shape[1:]
        if is_end_of_plane:
            for regions in stitcher.joined():
                yield Outlines(time, z, *regions)
            stitcher = Stitcher()


def _trace(grid: Grid, pyramid: Pyramid, item: FrameTile) -> TracedTile:
    frame_number, tile = item
    components = Components.of(dataclasses.replace(pyramid, frame=frame_number).read(0, tile))
    return trace_tile(components, _areas(components, grid, tile), tile)


def _areas(components: Components, grid: Grid, tile: Box) -> np.ndarray:
    """Return each component's area in the grid's unit, or else in pixels."""
    pixel_area = geo.pixel_areas(grid, tile) if grid.ndim == 2 else math.prod(grid.spacing[1:])
    if isinstance(pixel_area, np.ndarray):
        sums = np.zeros((len(components), 1))
        components.add_up(pixel_area[None, None], 0, 0, sums)
        return sums[:, 0]
    is_calibrated = grid.unit or grid.measure_name
    return components.sizes * float(pixel_area if is_calibrated else 1)
