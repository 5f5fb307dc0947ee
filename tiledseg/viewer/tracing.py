"""Scribbles of any kind as marks that a viewer can draw on, and that cover the same pixels."""

from collections.abc import Iterator

import numpy as np
import shapely

from tiledseg.algorithms.morphology.components import Components
from tiledseg.algorithms.morphology.outlines import Corners
from tiledseg.drawn.frames import strokes_by_time
from tiledseg.drawn.strokes import Strokes, raster_of
from tiledseg.io.image import Image
from tiledseg.options.groups import Options
from tiledseg.polygons import Polygons
from tiledseg.progress import silent
from tiledseg.viewer.sketch import Contents, Mark


def traced(scribbles: object, image: Image) -> Contents:
    """Read what `segment` takes as scribbles, and outline it."""
    frames = strokes_by_time(scribbles, image, Options(), silent)
    marks = [mark for time, strokes in frames.items() for mark in _marks(strokes, time)]
    classes = (entry for strokes in frames.values() for entry in strokes.classes)
    return Contents(tuple(marks), {entry.name: entry.colour for entry in classes})


def outlines_of(parts: Components, top: int, left: int) -> Polygons:
    """Return those of a plane's parts whose value is not 0, in their order."""
    is_marked = parts.values != 0
    numbers = np.where(is_marked, np.cumsum(is_marked) - 1, -1)
    return Corners.of(parts, top, left).renumbered(numbers).polygons()


def _marks(strokes: Strokes, time: int) -> Iterator[Mark]:
    raster = raster_of(strokes)
    for number in raster.chunks:
        chunk = raster.tiling[number]
        first, top, left = chunk.start
        for z, plane in enumerate(np.asarray(strokes.read(chunk)), first):
            if not plane.any():
                continue
            parts = Components.of(plane[None])
            polygons = outlines_of(parts, top, left).geometries()
            keys = parts.values[parts.values != 0]
            for key in np.unique(keys).tolist():
                area = shapely.multipolygons(polygons[keys == key])
                yield Mark(strokes.classes[key - 1].name, area, (time, z))
