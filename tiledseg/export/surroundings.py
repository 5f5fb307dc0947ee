"""Labelling a little beyond the regions, to see the whole of the objects on their border.

Of these labels, only those objects are in any output.
"""

import dataclasses
import itertools

import shapely

from tiledseg.box import Box, Triple
from tiledseg.drawn.regions import Regions
from tiledseg.drawn.regions.polygons import Polygons
from tiledseg.export.rasters import Rasters
from tiledseg.label.frame import LabelledFrame
from tiledseg.measuring.scene import Surroundings
from tiledseg.pipeline.execution.executor import Executor

_INSET = 0.25  # Pixels. A chunk's polygon holds all of its pixels' centres, and touches no other.


def label_surroundings(
    rasters: Rasters, reach: Triple, location: str, executor: Executor
) -> Surroundings | None:
    """Label the chunks within `reach` of the regions' outer border, if any, into `location`."""
    first = rasters.frames[0]
    if first.regions is None:
        return None
    chunked = first.source.chunked
    numbers = first.regions.chunks_near(chunked.chunks, reach)
    near = [chunked.chunks[number] for number in numbers]
    is_open = executor.map("Finding the regions' borders", _reaches_outside, first.regions, near)
    boxes = list(itertools.compress(near, list(is_open)))
    if not boxes:
        return None
    extents = Polygons((_footprint(boxes),), chunked.chunks.shape[0])
    regions = Regions(("surroundings",), extents)
    frames = [_within(frame, regions) for frame in rasters.frames]
    around = Rasters(location, frames, rasters.is_movie, rasters.tiles)
    around.compute(executor)
    return Surroundings(regions, around.pyramid("labels"))


def _reaches_outside(regions: Regions, chunk: Box) -> bool:
    return not regions.hold(chunk, (1, 1, 1)).all()


def _footprint(boxes: list[Box]) -> shapely.Geometry:
    corners = sorted({(*box.start[1:], *box.stop[1:]) for box in boxes})
    return shapely.MultiPolygon(
        [
            shapely.box(left + _INSET, top + _INSET, right - _INSET, bottom - _INSET)
            for top, left, bottom, right in corners
        ]
    )


def _within(frame: LabelledFrame, regions: Regions) -> LabelledFrame:
    frame = frame.in_other_regions(regions)
    if frame.cleanup:  # What it removes of a class out here is no reason to refuse it.
        frame = dataclasses.replace(frame, cleanup=dataclasses.replace(frame.cleanup, protected=()))
    return frame
