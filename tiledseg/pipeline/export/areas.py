"""Each class's pixels and area, in a whole frame and in each region."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tiledseg.algorithms.morphology.rasters import count_values
from tiledseg.classes import LabelClass
from tiledseg.grid import Grid
from tiledseg.io import geo
from tiledseg.io.outputs.base import ClassArea
from tiledseg.pipeline.predict.segmentation import ChunkPixels

WHOLE = -1
"""In place of a region's number: the whole frame."""


def tally(pixels: ChunkPixels, grid: Grid, classes: int) -> dict[int, np.ndarray]:
    """Return a chunk's pixels and measures, as ``(2, classes)``, for `WHOLE` and by region."""
    labels, tallies = pixels.classes(), dict[int, np.ndarray]()
    areas = geo.pixel_areas(grid, pixels.chunk) if labels.any() else 0.0
    for region, mask in {WHOLE: None, **pixels.masks}.items():
        if region != WHOLE and len(pixels.masks) == 1:  # All that is labelled lies in this one.
            tallies[region] = tallies[WHOLE]
            continue
        part = labels if mask is None else labels * mask
        counts = count_values(part, classes + 1)
        if isinstance(areas, float):
            measures = counts * areas
        else:
            measures = np.bincount(part.ravel(), areas.ravel(), classes + 1)
        tallies[region] = np.array([counts, measures])[:, 1:]
    return tallies


def class_areas(
    tallies: np.ndarray,
    counts: np.ndarray | None,
    classes: Sequence[LabelClass],
    grid: Grid,
    **where: Any,
) -> list[ClassArea]:
    """Return the rows of one region or frame, from its `tally` and its objects of each class."""
    (pixels, measures), rows = tallies.tolist(), []
    total = sum(m for m, c in zip(measures, classes, strict=True) if c.counts_in_percentages)
    for number, entry in enumerate(classes):
        is_counted = entry.counts_in_percentages
        count = int(counts[number]) if is_counted and counts is not None else None
        rows.append(
            ClassArea(
                entry,
                int(pixels[number]),
                measures[number] if grid.measure_name else None,
                100 * measures[number] / total if is_counted and total else None,
                count=count,
                density=count / sum(measures)
                if count is not None and any(measures) and grid.measure_name
                else None,
                **where,
            )
        )
    return rows
