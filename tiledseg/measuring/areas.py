"""Each class's pixels and area, in a whole frame and in each region."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tiledseg.algorithms.morphology.rasters import count_values
from tiledseg.classes import LabelClass
from tiledseg.grid import Grid
from tiledseg.io import geo
from tiledseg.io.image import Image
from tiledseg.io.images.timing import Timing
from tiledseg.io.outputs.measures import UNGRADED, ClassArea, Moment
from tiledseg.label.frame import ChunkPixels, LabelledFrame

WHOLE = -1
"""In place of a region's number: the whole frame."""

PIXELS, MEASURES = range(2)
"""The rows of a `tally`."""


class Census(NamedTuple):
    """The objects of one region or frame.

    Attributes
    ----------
    counts : ndarray of shape (classes, grades)
        The last column has the ungraded ones.
    population : sequence of LabelClass
        The classes that were split. If there are any, shares of the count are among them.
    thresholds : int
        How many gave the grades.
    """

    counts: np.ndarray
    population: Sequence[LabelClass]
    thresholds: int

    def added_to(self, rows: Sequence[ClassArea], reference: float | None) -> list[ClassArea]:
        """Return each class's row with its objects, which were counted in the area `reference`."""
        is_member = [not self.population or row.label in self.population for row in rows]
        total = int(self.counts[is_member].sum())
        counted = []
        for row, by_grade, has_share in zip(rows, self.counts, is_member, strict=True):
            count = int(by_grade.sum())
            graded = by_grade[:UNGRADED]
            if row.label.counts_in_percentages:
                density = count / reference if reference else None
                row = replace(row, count=count, density=density, reference=reference)
                if has_share and total:
                    row = replace(row, percent_of_count=100 * count / total)
                if has_share and self.thresholds:
                    row = replace(
                        row, positive=int(graded[1:].sum()), ungraded=int(by_grade[UNGRADED])
                    )
                if has_share and self.thresholds > 1 and graded.any():
                    mean_grade = int(graded @ range(len(graded))) / int(graded.sum())
                    row = replace(row, h_score=100 * mean_grade)
            counted.append(row)
        return counted


def tally(pixels: ChunkPixels, grid: Grid, classes: int) -> dict[int, np.ndarray]:
    """Return a chunk's pixels and measures, as ``(2, classes)``, for `WHOLE` and by region."""
    labels = pixels.classes()
    areas = geo.pixel_areas(grid, pixels.chunk) if labels.any() else 0.0
    tallies = {WHOLE: _tally_of(labels, areas, classes)}
    for region, (window, mask) in pixels.masks.items():
        if len(pixels.masks) == 1:  # All that is labelled lies in this one.
            tallies[region] = tallies[WHOLE]
            continue
        own_areas = areas if isinstance(areas, float) else areas[window]
        tallies[region] = _tally_of(labels[:, *window] * mask, own_areas, classes)
    return tallies


def _tally_of(labels: np.ndarray, areas: np.ndarray | float, classes: int) -> np.ndarray:
    counts = count_values(labels, classes + 1)
    if isinstance(areas, float):
        measures = counts * areas
    else:
        measures = np.bincount(labels.ravel(), areas.ravel(), classes + 1)
    return np.array([counts, measures])[:, 1:]


def class_areas(
    tallies: np.ndarray,
    census: Census | None,
    frame: LabelledFrame,
    region: str | None,
    is_movie: bool,
) -> list[ClassArea]:
    """Return the rows of one region or frame, from its `tally` and its objects."""
    chunked = frame.source.chunked
    is_calibrated = chunked.image.grid.measure_name is not None
    pixels = dict(zip(frame.classes, tallies[PIXELS].tolist(), strict=True))
    measures = dict(zip(frame.classes, tallies[MEASURES].tolist(), strict=True))
    total = sum(size for entry, size in measures.items() if entry.counts_in_percentages)
    reference = sum(size for entry, size in measures.items() if entry not in frame.taken_out)
    rows = []
    for entry in frame.classes:
        row = ClassArea(entry, int(pixels[entry]), measure=None, percent=None, region=region)
        if is_movie:
            row = replace(row, **moment_of(chunked.image)._asdict())
        if is_calibrated:
            row = replace(row, measure=measures[entry])
        if entry.counts_in_percentages and total:
            row = replace(row, percent=100 * measures[entry] / total)
        if exposure := chunked.exposure:
            gain, offset = tuple(exposure.gain.tolist()), tuple(exposure.offset.tolist())
            row = replace(row, gain=gain, offset=offset)
        rows.append(row)
    return census.added_to(rows, reference if is_calibrated else None) if census else rows


def summed(areas: Sequence[ClassArea]) -> list[ClassArea]:
    """Return a row for each class, with its sums over the rows of some frames or images."""
    by_name: dict[str, list[ClassArea]] = {}
    for area in areas:
        by_name.setdefault(area.label.name, []).append(area)
    is_calibrated = all(area.measure is not None for area in areas)

    def size_of(rows: Iterable[ClassArea]) -> float:
        return sum((row.measure or 0) if is_calibrated else row.pixels for row in rows)

    total = size_of(area for area in areas if area.label.counts_in_percentages)
    sums = []
    for rows in by_name.values():
        label = rows[0].label
        measure = size_of(rows) if is_calibrated else None
        percent = 100 * size_of(rows) / total if total and label.counts_in_percentages else None
        sums.append(ClassArea(label, sum(row.pixels for row in rows), measure, percent))
    return sums


def moment_of(frame: Image) -> Moment:
    """Return when a frame was taken. A date at midnight is given without its time of day."""
    timing = frame.timing or Timing()
    date = timing.date_of(frame.time)
    text = date.isoformat().removesuffix("T00:00:00") if date else None
    return Moment(frame.time, timing.seconds_of(frame.time), text)
