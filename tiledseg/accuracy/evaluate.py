"""A result against held-out annotations, check points or a truth mask."""

import dataclasses
import functools

import numpy as np

from tiledseg.accuracy.counting import Counts, compare, drop_values
from tiledseg.accuracy.evaluation import Evaluation, pooled
from tiledseg.accuracy.labels import Labels, frames_of
from tiledseg.accuracy.pairing import Pairing, require_one_meaning
from tiledseg.accuracy.points import is_all_points, weighted_by_area, without_doubts
from tiledseg.classes import IGNORED, MAX_CLASSES
from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.names import bare_name, namesake
from tiledseg.io.outputs.legend import read_legend
from tiledseg.io.scribbles import annotations_on, check_options, is_document, open_scribbles
from tiledseg.io.scribbles.annotations import Annotations
from tiledseg.io.scribbles.base import Canvas, ClassKey, Scribbles, list_skipped
from tiledseg.io.scribbles.mask import MaskScribbles, handle_of
from tiledseg.options.declare import takes
from tiledseg.options.groups import ScribbleOptions
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.progress import Note, Progress, Step, reporter, silent

_RASTERS = (".zarr", ".tif", ".tiff", ".png")


@takes(ScribbleOptions)
def evaluate(
    result: object,
    truth: object,
    *,
    exclude: object = None,
    progress: Progress | bool = silent,
    **options: object,
) -> Evaluation:
    """Score a result. Classes are paired by `classes`, or else by name, spelling or value.

    A guess is reported, and a doubtful one refused. A truth that is all points also gives the
    accuracy and the areas of the whole map, with intervals.

    Parameters
    ----------
    result : Result, an array of labels, or the path of a ``.zarr``, ``.tif`` or ``.png`` of them
        Or a folder of those; then `truth` and `exclude` are folders of files with the same names.
    truth : path, array or parsed GeoJSON
        In the coordinates of the image, like scribbles. Each point counts once. In a mask, 0 is
        "unknown" unless `classes` names it, and the mask's own pixels are counted, whatever the
        result's grid.
    exclude : path, array or parsed GeoJSON, optional
        Pixels to leave out, such as the strokes that made the result.
    progress : callable or True, optional

    Returns
    -------
    Evaluation

    Examples
    --------
    >>> import tifffile
    >>> labels = np.array([[1, 1, 1, 2]] * 10, np.uint8)
    >>> truth = np.array([[1, 1, 2, 2]] * 10, np.uint8)
    >>> tifffile.imwrite("labels.tif", labels)
    >>> scores = evaluate("labels.tif", truth)
    >>> scores.confusion.tolist(), scores.overall_accuracy
    ([[20, 0], [10, 10]], 0.75)
    """
    progress = reporter(progress)
    reading = ScribbleOptions.of(options)
    if _as_folder(result):
        return _evaluate_folder(result, truth, exclude, progress, reading)
    return _evaluate_image(result, truth, exclude, progress, reading)


def _evaluate_image(
    result: object, given: object, exclude: object, progress: Progress, options: ScribbleOptions
) -> Evaluation:
    check_options(options, given, exclude)
    frames = frames_of(result)
    given = _for_all_frames(given, frames[0].canvas, options)
    if exclude is not None:
        exclude = _for_all_frames(exclude, frames[0].canvas, options)
    counts = Counts()
    pixels = 0
    for labels in frames:
        if exclude is not None:
            # The classes are the truth's: its 0 may be one, but that of the strokes is empty.
            excluded = open_scribbles(exclude, labels.canvas, options.updated(classes=None))
            labels = dataclasses.replace(labels, excluded=excluded)
        comparison = compare(labels, given, options, Executor(progress))
        truth = comparison.truth
        pixels += comparison.pixels
        for tile in comparison.tiles:
            counts += tile
            _require_few_values(counts, truth)
    unmarked = pixels - counts.total()
    is_mask = isinstance(truth, MaskScribbles)
    if is_mask and options.unlabelled is not None and not unmarked:
        text = f"`unlabelled={options.unlabelled}` leaves out no pixel of {truth.name}."
        progress(Note(text, is_warning=True))
    if len(frames) > 1:  # What one frame skips, another counts.
        del truth.skipped["at another time point"]
    pins = dict(options.classes or {})
    _leave_out(counts, truth, labels, pins, progress)
    is_default = options.unlabelled is None and not options.classes
    if is_mask and is_default and len({key for key, _ in counts}) == 1:
        text = (
            f"{truth.name} has one class, since its {unmarked:,} pixels of 0 count as unknown. "
            "If 0 is a class, pair both, as in `classes=0=1,1=2`."
        )
        progress(Note(text, is_warning=True))
    if not counts:
        besides = f", besides those of {labels.excluded.name}" if labels.excluded else ""
        raise InputError(f"{truth.name} marks no pixel that the result labels{besides}")
    pairing = _pairing(counts, truth, labels, pins)
    scores = _matrix(counts, pairing, progress)
    if not (isinstance(given, Annotations) and is_all_points(given)):
        return scores
    times = {shape.time for shape in given.shapes}
    with_points = [labels for labels in frames if labels.canvas.time in times]
    if len(with_points) > 1:
        progress(Note("The points lie in several frames, so no figure is weighted by area."))
        return scores
    executor = Executor(progress)
    weighted = weighted_by_area(with_points[0], given, scores, pairing.of_result, executor)
    return dataclasses.replace(scores, weighted=weighted)


def _for_all_frames(given: object, canvas: Canvas, options: ScribbleOptions) -> object:
    """Read annotations, or open a mask, once."""
    if is_document(given):
        return without_doubts(annotations_on(given, canvas, options))
    return handle_of(given, canvas)


def _require_few_values(counts: Counts, truth: Scribbles) -> None:
    keys = {key for key, _ in counts} - {0}
    values = {value for _, value in counts} - {0}
    if max(len(keys), len(values)) > MAX_CLASSES:
        raise InputError(
            f"the result or {truth.name} has over {MAX_CLASSES} values; "
            "is one of them a picture, and not labels?"
        )


def _leave_out(
    counts: Counts, truth: Scribbles, labels: Labels, pins: dict[str, int], progress: Progress
) -> None:
    """Take the pixels that are not scored out of the counts, and say what is left out."""
    skipped = list_skipped(truth.skipped)
    if skipped:
        progress(Note(f"Skipped in the truth: {skipped}."))
    missed = drop_values(counts, {0})
    if missed:
        progress(Note(f"{missed:,} pixels of the truth have no label, or are excluded."))
    # What the user took out of the result is scored only if the truth has that class too.
    taken_out = {entry.value for entry in labels.classes if entry.name == IGNORED}
    if taken_out and not _pairing(counts, truth, labels, pins).has_partner(IGNORED):
        ignored = drop_values(counts, taken_out)
        if ignored:
            text = f"{ignored:,} pixels of the truth are {IGNORED} in the result, and left out."
            progress(Note(text))


def _as_folder(given: object) -> str | None:
    """Return the location of a folder that is not a zarr, and None for anything else."""
    if not storage.is_path(given):
        return None
    location = storage.locate(given)
    return location if storage.is_plain_folder(location) else None


def _evaluate_folder(
    result: object, truth: object, exclude: object, progress: Progress, options: ScribbleOptions
) -> Evaluation:
    results = _as_folder(result)
    truths = _as_folder(truth)
    exclusions = _as_folder(exclude) if exclude else None
    if not (results and truths) or (exclude and not exclusions):
        raise InputError(
            "give the results, the truths and `exclude=` all as folders, or all as files"
        )
    by_image = {}
    excludes_any = False
    for name in storage.names_in(truths):
        if name.startswith(".") or name.endswith(storage.SIDECARS):
            continue
        labels = namesake(name, results, _RASTERS)
        if labels is None:
            raise InputError(f"{results} has no labels named after the truth {name}")
        excluded = namesake(name, exclusions) if exclusions else None
        excludes_any |= excluded is not None
        only_truth = namesake(name, truths)  # It refuses two truths for one image.
        image = bare_name(name)
        about_image = functools.partial(_about, image, progress)
        by_image[image] = _evaluate_image(labels, only_truth, excluded, about_image, options)
    if not by_image:
        raise InputError(f"{truths} holds no truth")
    if exclude and not excludes_any:
        text = f"No file in {exclude} is named after a truth, so nothing is excluded."
        progress(Note(text, is_warning=True))
    require_one_meaning({image: scores.pairing for image, scores in by_image.items()})
    return pooled(by_image)


def _about(image: str, progress: Progress, event: Step | Note) -> None:
    if isinstance(event, Note):
        event = Note(f"{image}: {event.text}", event.is_warning)
    progress(event)


def _pairing(counts: Counts, truth: Scribbles, labels: Labels, pins: dict[str, int]) -> Pairing:
    return Pairing(
        name=truth.name,
        of_truth=_truth_classes(truth, counts),
        of_result=_result_classes(labels, counts, pins),
        pins=pins,
    )


def _truth_classes(truth: Scribbles, counts: Counts) -> dict[int, ClassKey]:
    """Return the truth's classes that were counted. One of our own rasters names its values."""
    keys = sorted({key for key, _ in counts})
    described = truth.describe(keys)
    location = truth.handle.location if isinstance(truth, MaskScribbles) else None
    legend = read_legend(location) if location else None
    if legend:
        for entry in legend["classes"]:
            described[entry["value"]] = ClassKey(entry["name"], entry["value"])
    return {key: described[key] for key in keys}


def _result_classes(labels: Labels, counts: Counts, pins: dict[str, int]) -> dict[int, str]:
    """Return the result's classes by value: those of its table, or else its bare numbers."""
    met = {value for _, value in counts}
    if not labels.classes:
        return {value: str(value) for value in sorted(met | set(pins.values()))}
    names = {entry.value: entry.name for entry in labels.classes}
    strays = met - set(names)
    if strays:
        raise InputError(f"the result holds {min(strays)}, which its class table does not")
    return names


def _matrix(counts: Counts, pairing: Pairing, progress: Progress) -> Evaluation:
    pairs = pairing.pairs(counts)
    for text in pairing.notes(list(pairs.values())):
        progress(Note(text, is_warning=True))
    truth_names = {key: pair.result or pair.truth for key, pair in pairs.items()}
    names = list(dict.fromkeys([*pairing.of_result.values(), *truth_names.values()]))
    confusion = np.zeros((len(names), len(names)), np.int64)
    for (key, value), count in counts.items():
        row = names.index(truth_names[key])
        column = names.index(pairing.of_result[value])
        confusion[row, column] += count
    return Evaluation(names, confusion, pairing=list(pairs.values()))
