"""Finding the images of a cohort that are tiles of one scene, and so share one exposure."""

import collections
import contextlib
import math
from collections.abc import Mapping

import numpy as np
import shapely

from tiledseg.algorithms.exposure.tones import Exposure
from tiledseg.algorithms.morphology.components import group
from tiledseg.errors import InputError
from tiledseg.grid import Grid, apply_matrix
from tiledseg.jobs.job import Job
from tiledseg.jobs.trained import TrainedModel
from tiledseg.options.groups import Adapt

_TILES_SAMPLED = 24


def shared_exposures(
    model: TrainedModel, jobs: Mapping[str, Job], adapt: Adapt | None
) -> dict[str, Exposure]:
    """Decide once for each group of tiles, so that labels do not change at their seams."""
    exposures: dict[str, Exposure] = {}
    stills = {name: job.image.grid for name, job in jobs.items() if not job.image.times}
    for names in _mosaics(stills):
        step = math.ceil(len(names) / _TILES_SAMPLED)
        tiles = [jobs[name].chunked for name in names[::step]]
        with contextlib.suppress(InputError):  # A corrupt tile fails later, and alone.
            exposures |= dict.fromkeys(names, model.shared_exposure(tiles, adapt))
    return exposures


def _mosaics(grids: Mapping[str, Grid]) -> list[list[str]]:
    """Return the groups of images that lie side by side on one map.

    Images that mostly cover the same ground are other dates, and make no mosaic.
    """
    by_map = collections.defaultdict(list)
    for name, grid in grids.items():
        if grid.georeference:
            by_map[grid.crs].append(name)
    scenes = []
    for names in by_map.values():
        outlines = np.array([_outline(grids[name]) for name in names])
        first, second = shapely.STRtree(outlines).query(outlines, "intersects")
        shared = shapely.area(shapely.intersection(outlines[first], outlines[second]))
        is_repeat = (first != second) & (2 * shared > shapely.area(outlines[first]))
        groups = group(len(names), first, second)
        of_several = np.flatnonzero(np.bincount(groups) > 1)
        for number in np.setdiff1d(of_several, groups[first[is_repeat]]):
            scenes.append(sorted(names[member] for member in np.flatnonzero(groups == number)))
    return scenes


def _outline(grid: Grid) -> shapely.Geometry:
    """Return an image's footprint with a pixel to spare, so that neighbours overlap."""
    _, height, width = grid.shape
    footprint = shapely.box(-1, -1, width + 1, height + 1)
    return shapely.transform(footprint, lambda points: apply_matrix(grid.to_annotations, points))
