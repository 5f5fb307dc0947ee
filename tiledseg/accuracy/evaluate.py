"""A result against held-out annotations, check points or a truth mask, counted tile by tile."""

import collections
import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tiledseg.accuracy.evaluation import Evaluation
from tiledseg.accuracy.pairing import Pairing, require_one_meaning
from tiledseg.box import Box, Tiling, Triple
from tiledseg.classes import IGNORED, MAX_CLASSES, LabelClass, class_from_record
from tiledseg.errors import InputError
from tiledseg.grid import Grid, apply_matrix, grid_from_record
from tiledseg.io import geo, storage
from tiledseg.io.image import Image, open_image
from tiledseg.io.names import bare_name, namesake
from tiledseg.io.outputs.legend import read_legend
from tiledseg.io.scribbles import check_options, is_document, open_scribbles
from tiledseg.io.scribbles.base import UNSCRIBBLED, Canvas, ClassKey, Scribbles, list_skipped
from tiledseg.io.scribbles.mask import MaskScribbles
from tiledseg.io.scribbles.shapes import ShapeScribbles
from tiledseg.io.source_handle import SourceHandle
from tiledseg.options.declare import takes
from tiledseg.options.groups import ImageOptions, ScribbleOptions
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.source.chunked_image import ChunkedImage
from tiledseg.progress import Note, Progress, Step, silent
from tiledseg.results.result import Result

_RASTERS = (".zarr", ".tif", ".tiff", ".png")
_TRUTH_TILE = (1, 1024, 1024)

_Pairs = collections.Counter[tuple[int, int]]
"""How often each key of the truth meets each value of the result."""


@dataclass(frozen=True)
class _Labels:
    """One frame of a result. `read` takes one of `chunks`."""

    read: Callable[[Box], np.ndarray]
    canvas: Canvas
    classes: Sequence[LabelClass]
    chunks: Tiling
    left_out: Scribbles | None = None

    def counted(self, box: Box) -> np.ndarray:
        """Return a chunk's labels, with 0 or less where they do not count."""
        found = self.read(box)
        return found if self.left_out is None else found * (self.left_out.read(box) == UNSCRIBBLED)

    def at(self, pixels: np.ndarray) -> np.ndarray:
        """Return `counted` at ``(n, 3)`` pixels, and 0 for those off the grid."""
        found = np.zeros(len(pixels), np.int64)
        inside = np.flatnonzero(((pixels >= 0) & (pixels < self.chunks.shape)).all(axis=1))
        numbers = np.ravel_multi_index((pixels[inside] // self.chunks.cell).T, self.chunks.counts)
        for number in np.unique(numbers).tolist():
            chunk, members = self.chunks[number], inside[numbers == number]
            found[members] = self.counted(chunk)[*(pixels[members] - chunk.start).T]
        return found


@takes(ScribbleOptions)
def evaluate(
    result: Result | storage.PathLike,
    truth: Any,
    *,
    exclude: Any = None,
    progress: Progress = silent,
    **options: object,
) -> Evaluation:
    """Score a result. Classes are paired by `classes`, or else by name, spelling or value.

    A guess is reported, and a doubtful one refused.

    Parameters
    ----------
    result : Result, or the path of a ``.zarr``, ``.tif`` or ``.png`` of labels
        Or a folder of those; then `truth` and `exclude` are folders of files with the same names.
    truth : path, array or parsed GeoJSON
        In the coordinates of the image, like scribbles. Each point counts once. In a mask, 0 is
        "unknown" unless `classes` names it, and the mask's own pixels are counted, whatever the
        result's grid.
    exclude : path, array or parsed GeoJSON, optional
        Pixels to leave out, such as the strokes that made the result.
    progress : callable, optional

    Returns
    -------
    Evaluation
    """
    evaluate_one = _evaluate_folder if _is_folder(result) else _evaluate_image
    return evaluate_one(result, truth, exclude, progress, ScribbleOptions.of(options))


def _evaluate_image(
    result: Any, truth: Any, exclude: Any, progress: Progress, options: ScribbleOptions
) -> Evaluation:
    check_options(options, truth, exclude)
    pairs, frames = _Pairs(), list(_frames_of(result))
    unmarked = 0
    for labels in frames:
        if exclude is not None:
            # The classes are the truth's: its 0 may be one, but that of the strokes is empty.
            left_out = open_scribbles(exclude, labels.canvas, options.updated(classes=None))
            labels = dataclasses.replace(labels, left_out=left_out)
        known, shape, parts = _compare(labels, truth, options, Executor(progress))
        unmarked += math.prod(shape)
        for part in parts:
            pairs += part
            unmarked -= part.total()
            if max(len(set(side)) for side in zip((0, 0), *pairs, strict=True)) > MAX_CLASSES + 1:
                raise InputError(
                    f"the result or {known.name} has over {MAX_CLASSES} values; "
                    "is one of them a picture, and not labels?"
                )
    unlabelled = options.unlabelled
    if unlabelled is not None and isinstance(known, MaskScribbles) and not unmarked:
        progress(
            Note(f"`unlabelled={unlabelled}` leaves out no pixel of {known.name}.", is_warning=True)
        )
    if len(frames) > 1:  # What one frame skips, another counts.
        del known.skipped["at another time point"]
    if skipped := list_skipped(known.skipped):
        progress(Note(f"Skipped in the truth: {skipped}."))
    if missed := _drop_unlabelled(pairs):
        progress(Note(f"{missed:,} pixels of the truth have no label, or are excluded."))
    if ignored := _drop_ignored(pairs, labels.classes, _true_classes(known, pairs)):
        progress(
            Note(f"{ignored:,} pixels of the truth are {IGNORED} in the result, and left out.")
        )
    is_default = unlabelled is None and not options.classes
    if isinstance(known, MaskScribbles) and is_default and len({key for key, _ in pairs}) == 1:
        text = f"{known.name} has one class, since its {unmarked:,} pixels of 0 count as unknown"
        progress(Note(f"{text}. If 0 is a class, pair both, as in `classes=0=1,1=2`.", True))
    if not pairs:
        besides = f", besides those of {labels.left_out.name}" if labels.left_out else ""
        raise InputError(f"{known.name} marks no pixel that the result labels{besides}")
    pins = dict(options.classes or {})
    pairing = Pairing(
        known.name, _true_classes(known, pairs), _found_classes(labels, pairs, pins), pins
    )
    return _matrix(pairs, pairing, progress)


def _drop_unlabelled(pairs: _Pairs) -> int:
    return sum(pairs.pop(pair) for pair in list(pairs) if not pair[1])


def _drop_ignored(
    pairs: _Pairs, classes: Sequence[LabelClass], true: Mapping[int, ClassKey]
) -> int:
    """Leave out what the user took out of the result, unless the truth has that class too."""
    if any(key.name == IGNORED for key in true.values()):
        return 0
    ignored = {entry.value for entry in classes if entry.name == IGNORED}
    return sum(pairs.pop(pair) for pair in list(pairs) if pair[1] in ignored)


def _is_folder(given: Any) -> bool:
    return storage.is_path(given) and storage.is_plain_folder(storage.locate(given))


def _evaluate_folder(
    results: Any, truths: Any, exclude: Any, progress: Progress, options: ScribbleOptions
) -> Evaluation:
    if not all(_is_folder(one) for one in (results, truths, exclude or truths)):
        raise InputError(
            "give the results, the truths and `exclude=` all as folders, or all as files"
        )
    results, truths, found = storage.locate(results), storage.locate(truths), {}
    excludes_any = False
    for name in storage.names_in(truths):
        if name.startswith(".") or name.endswith(storage.SIDECARS):
            continue
        if (result := namesake(name, results, _RASTERS)) is None:
            raise InputError(f"{results} has no labels named after the truth {name}")
        left_out = exclude and namesake(name, storage.locate(exclude))
        truth = namesake(name, truths)  # It refuses two truths for one image.
        excludes_any |= bool(left_out)
        image = bare_name(name)
        about_image = functools.partial(_about, image, progress)
        found[image] = _evaluate_image(result, truth, left_out, about_image, options)
    if not found:
        raise InputError(f"{truths} holds no truth")
    if exclude and not excludes_any:
        progress(
            Note(
                f"No file in {exclude} is named after a truth, so nothing is excluded.",
                is_warning=True,
            )
        )
    require_one_meaning({image: one.pairing for image, one in found.items()})
    return Evaluation.pooled(found)


def _about(image: str, progress: Progress, event: Step | Note) -> None:
    progress(Note(f"{image}: {event.text}", event.is_warning) if isinstance(event, Note) else event)


def _frames_of(result: Result | storage.PathLike) -> Iterator[_Labels]:
    if isinstance(result, Result):
        for frame in result.frames:
            chunked = frame.source.chunked
            canvas = Canvas(
                result.grid,
                chunked.image.time,
                chunked.image.axes,
                chunked.image.stored_shape,
                chunked.image.name,
            )
            yield _Labels(
                functools.partial(frame.compute, "labels"), canvas, result.classes, chunked.chunks
            )
        return
    if not storage.is_path(result):
        raise InputError(f"expected a Result or the path of labels, not {type(result).__name__}")
    location = storage.locate(result)
    image = Image(
        location, ImageOptions(time="all")
    )  # It may be a volume, which `open_image` would doubt.
    legend = read_legend(location) or {"classes": [], "time": 0}
    grid = grid_from_record(legend["grid"]) if "grid" in legend else image.grid
    classes = [class_from_record(entry) for entry in legend["classes"]]
    for number, time in enumerate(legend.get("times", [legend["time"]])):
        own = Canvas(image.grid, number, image.axes, image.stored_shape)
        canvas = Canvas(grid, time, name=location)
        if "times" in legend:
            canvas = Canvas(
                grid,
                time,
                "t" + "zyx"[-grid.ndim :],
                (legend["frames"], *grid.spatial_shape),
                location,
            )
        yield _Labels(
            MaskScribbles(location, own, None).read, canvas, classes, ChunkedImage.of(image).groups
        )


def _compare(
    labels: _Labels, truth: Any, options: ScribbleOptions, executor: Executor
) -> tuple[Scribbles, Triple, Iterator[_Pairs]]:
    """Return the truth, the shape that it is counted on, and its counts against one frame."""
    grid = labels.canvas.grid
    own = None if is_document(truth) else SourceHandle(truth, is_mask=True).open().georeference
    if own and grid.georeference:
        truth_grid = open_image(truth).grid
        known: Scribbles = open_scribbles(truth, Canvas(truth_grid), options)
        to_result = functools.partial(_across_maps, truth_grid, grid)
    else:
        known = open_scribbles(truth, labels.canvas, options)
        if not isinstance(known, MaskScribbles) or known.layout.factors == (1, 1, 1):
            return known, grid.shape, _compare_on_grid(labels, known, executor)
        to_result = functools.partial(_rescaled, known.layout.factors, known.layout.corner)
        known = known.unscaled()
    assert isinstance(known, MaskScribbles)
    tiles = Tiling(known.layout.shape, _TRUTH_TILE)
    boxes = [tiles[number] for number in known.cells(tiles)]
    counts = executor.map("Comparing", _count_mapped, (labels, known, to_result), boxes)
    return known, tiles.shape, counts


def _compare_on_grid(labels: _Labels, known: Scribbles, executor: Executor) -> Iterator[_Pairs]:
    if isinstance(known, ShapeScribbles) and (points := known.take_points()):
        pixels, keys = map(np.array, zip(*points, strict=True))
        counted = _pairs(keys, labels.at(pixels))
        if missed := _drop_unlabelled(counted):
            executor.progress(
                Note(f"{missed:,} check points lie where there is no label, or are excluded.")
            )
        yield counted
    boxes = [labels.chunks[number] for number in known.cells(labels.chunks)]
    yield from executor.map("Comparing", _count, (labels, known), boxes)


def _rescaled(factors: Sequence[float], corner: Sequence[int], centres: np.ndarray) -> np.ndarray:
    return centres / factors - corner


def _across_maps(source: Grid, target: Grid, centres: np.ndarray) -> np.ndarray:
    points = apply_matrix(source.to_annotations, centres[:, :0:-1])
    if source.crs and target.crs:
        points = geo.reproject(points, source.crs, target.crs)
    return np.c_[centres[:, 0], apply_matrix(np.linalg.inv(target.to_annotations), points)[:, ::-1]]


def _count(shared: tuple[_Labels, Scribbles], box: Box) -> _Pairs:
    labels, known = shared
    true = known.read(box)
    return _pairs(true, labels.counted(box)) if (true != UNSCRIBBLED).any() else _Pairs()


def _count_mapped(
    shared: tuple[_Labels, Scribbles, Callable[[np.ndarray], np.ndarray]], box: Box
) -> _Pairs:
    labels, known, to_result = shared
    true = known.read(box)
    marked = true != UNSCRIBBLED
    pixels = np.nan_to_num(to_result(np.argwhere(marked) + box.start + 0.5), posinf=-1, neginf=-1)
    return _pairs(true[marked], labels.at(np.floor(pixels).astype(np.int64)))


def _pairs(true: np.ndarray, found: np.ndarray) -> _Pairs:
    counted, found = true != UNSCRIBBLED, found.clip(0)
    codes = true[counted].astype(np.uint64) << np.uint64(32) | found[counted].astype(np.uint64)
    codes, counts = np.unique(codes, return_counts=True)
    pairs = (divmod(code, 2**32) for code in codes.tolist())
    return _Pairs(dict(zip(pairs, counts.tolist(), strict=True)))


def _true_classes(known: Scribbles, pairs: _Pairs) -> dict[int, ClassKey]:
    """Return the truth's classes that were counted. One of our own rasters names its values."""
    keys = sorted({key for key, _ in pairs})
    described = known.describe(keys)
    location = known.handle.location if isinstance(known, MaskScribbles) else None
    legend = read_legend(location) if location else None
    for entry in legend["classes"] if legend else ():
        described[entry["value"]] = ClassKey(entry["name"], entry["value"])
    return {key: described[key] for key in keys}


def _found_classes(labels: _Labels, pairs: _Pairs, pins: dict[str, int]) -> dict[int, str]:
    """Return the result's classes by value: those of its table, or else its bare numbers."""
    met = {value for _, value in pairs}
    if not labels.classes:
        return {value: str(value) for value in sorted(met | set(pins.values()))}
    found = {entry.value: entry.name for entry in labels.classes}
    if strays := met - set(found):
        raise InputError(f"the result holds {min(strays)}, which its class table does not")
    return found


def _matrix(pairs: _Pairs, pairing: Pairing, progress: Progress) -> Evaluation:
    paired = pairing.pairs(pairs)
    for text in pairing.notes(list(paired.values())):
        progress(Note(text, is_warning=True))
    true = {key: pair.result or pair.truth for key, pair in paired.items()}
    names = list(dict.fromkeys([*pairing.found.values(), *true.values()]))
    confusion = np.zeros((len(names), len(names)), np.int64)
    for (key, value), count in pairs.items():
        confusion[names.index(true[key]), names.index(pairing.found[value])] += count
    return Evaluation(names, confusion, pairing=list(paired.values()))
