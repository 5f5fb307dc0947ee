"""A truth that is all points: the map's areas, and the weights that the points then have."""

import collections
import dataclasses
from collections.abc import Mapping

import numpy as np
import shapely

from tiledseg.accuracy.evaluation import Evaluation
from tiledseg.accuracy.labels import Labels
from tiledseg.accuracy.weighted import Weighted
from tiledseg.box import Box
from tiledseg.classes import IGNORED, MAX_CLASSES
from tiledseg.drawn.checks import is_answered, require_grid, weights_of
from tiledseg.errors import InputError
from tiledseg.io import geo
from tiledseg.io.scribbles.annotations import Annotations
from tiledseg.io.scribbles.check_files import CheckFile
from tiledseg.measuring.estimates import survey_of_whole
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.progress import Note

_STRATIFIED = (
    "The weighted figures take the points to be a random sample within each class of the map, as "
    "Olofsson et al. (2014) do. Points that were chosen by eye give no valid interval."
)
_OWN = (
    "The weighted figures use the chances with which tiledseg drew the points. If the points also "
    "calibrated this map, its accuracy here is too high, and `checks=` gives the fair one."
)


def is_all_points(truth: Annotations) -> bool:
    """Return whether a truth has no line or polygon."""
    return not shapely.get_dimensions([shape.geometry for shape in truth.shapes]).any()


def without_doubts(truth: Annotations) -> Annotations:
    """Leave out the check points whose answer is that nobody can tell."""
    points = CheckFile.of([truth], truth.name, []).points if truth.check_points else []
    doubts = {point.answer for point in points if not is_answered(point)}
    shapes = [shape for shape in truth.shapes if shape.key.name not in doubts]
    skipped = truth.skipped + collections.Counter({"not told": len(truth.shapes) - len(shapes)})
    return dataclasses.replace(truth, shapes=shapes, skipped=skipped)


def weighted_by_area(
    labels: Labels,
    truth: Annotations,
    scores: Evaluation,
    names: Mapping[int, str],
    executor: Executor,
) -> Weighted | None:
    """Weigh the points of one frame, which have been counted in `scores`.

    `names` are those of the result's values.
    """
    sizes = collections.defaultdict[str, float](float)
    pixels = collections.Counter[str]()
    for values, counts, measures in executor.map(
        "Measuring", _areas_in, labels, list(labels.chunks)
    ):
        for value, count, measure in zip(values.tolist(), counts, measures, strict=True):
            pixels[names.get(value, str(value))] += int(count)
            sizes[names.get(value, str(value))] += measure
        if len(sizes) > MAX_CLASSES:
            raise InputError(f"the result has over {MAX_CLASSES} values; is it a picture?")
    mapped = {name: float(size) for name, size in sizes.items()}
    measure_name = labels.canvas.grid.measure_name
    if truth.check_points:
        return _by_chances(labels, truth, scores, names, mapped, pixels, executor)
    rows, columns = np.nonzero(scores.confusion)
    truths, of_map = (
        np.repeat(np.array(scores.names)[along], scores.confusion[rows, columns]).tolist()
        for along in (rows, columns)
    )
    if IGNORED not in of_map:
        mapped.pop(IGNORED, None)
    executor.progress(Note(_STRATIFIED))
    return Weighted.by_mapped_class(truths, of_map, mapped, measure_name)


def _by_chances(
    labels: Labels,
    truth: Annotations,
    scores: Evaluation,
    names: Mapping[int, str],
    mapped: dict[str, float],
    pixels: collections.Counter[str],
    executor: Executor,
) -> Weighted | None:
    """Weigh tiledseg's own points, whose chances differ within a class."""
    grid = labels.canvas.grid
    points = list(filter(is_answered, CheckFile.of([truth], truth.name, []).points))
    require_grid(points, grid, truth.name)
    values = labels.at(np.array([point.pixel for point in points]))
    if np.isclose(points[0].all_pixels, pixels.total() - pixels[IGNORED], rtol=1e-5):
        mapped.pop(IGNORED, None)  # Edits had taken it out.
        del pixels[IGNORED]
    if not values.all() or not np.isclose(points[0].all_pixels, pixels.total(), rtol=1e-5):
        text = (
            "The points were drawn over more or less than these labels, so no figure is weighted."
        )
        executor.progress(Note(f"{text} Give them as `checks=`.", is_warning=True))
        return None
    executor.progress(Note(_OWN))
    weights = weights_of(points)
    survey = survey_of_whole(points, np.array([weights[point.stratum] for point in points]))
    paired = {pair.truth: pair.result or pair.truth for pair in scores.pairing}
    truths = np.array([paired.get(str(point.answer), point.answer) for point in points])
    of_map = np.array([names.get(value, str(value)) for value in values.tolist()])
    return Weighted(survey, truths, of_map, mapped, grid.measure_name)


def _areas_in(labels: Labels, box: Box) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the values in a chunk, their pixels and their measures."""
    grid = labels.canvas.grid
    read = labels.read(box)
    areas = geo.pixel_areas(grid, box) if grid.measure_name else 1.0
    flat = read.ravel()
    starts = np.flatnonzero(np.r_[True, flat[1:] != flat[:-1]])  # Runs are far fewer than pixels.
    lengths = np.diff(starts, append=len(flat))
    if isinstance(areas, float):
        of_runs = lengths * areas
    else:
        of_runs = np.add.reduceat(np.broadcast_to(areas, read.shape).ravel(), starts)
    values, numbers = np.unique(flat[starts], return_inverse=True)
    is_label = values > 0
    counts, measures = np.bincount(numbers, lengths), np.bincount(numbers, of_runs)
    return values[is_label], counts[is_label], measures[is_label]
