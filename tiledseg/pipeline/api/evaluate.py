"""A result against held-out annotations or a truth mask, counted tile by tile."""

import collections
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from tiledseg.box import Box, Tiling
from tiledseg.classes import MAX_CLASSES, LabelClass, plain_spelling
from tiledseg.errors import InputError
from tiledseg.grid import Grid
from tiledseg.io import storage
from tiledseg.io.image import open_image
from tiledseg.io.outputs.legend import read_legend
from tiledseg.io.scribbles import check_options, open_scribbles
from tiledseg.io.scribbles.base import UNSCRIBBLED, Canvas, ClassKey, ScribbleOptions, Scribbles
from tiledseg.io.scribbles.mask import MaskScribbles
from tiledseg.pipeline.api.result import Result
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.source.chunked_image import ChunkedImage
from tiledseg.progress import Progress, silent


@dataclass(frozen=True)
class Evaluation:
    """Agreement over the pixels that have both a truth and a label.

    Attributes
    ----------
    names : list of str
        The result's classes, and then any that only the truth has.
    confusion : ndarray of shape (len(names), len(names))
        Pixels, with the truth in rows and the result in columns.
    """

    names: list[str]
    confusion: np.ndarray

    @property
    def iou(self) -> dict[str, float]:
        """Intersection over union, for each class that the truth has."""
        true, found, both = self.confusion.sum(1), self.confusion.sum(0), self.confusion.diagonal()
        scores = both / np.maximum(true + found - both, 1)
        return {name: float(scores[k]) for k, name in enumerate(self.names) if true[k]}

    @property
    def mean_iou(self) -> float:
        """The mean of `iou`."""
        return float(np.mean(list(self.iou.values())))


@dataclass(frozen=True)
class _Labels:
    read: Callable[[Box], np.ndarray]
    grid: Grid
    classes: Sequence[LabelClass]
    chunks: Tiling
    time: int = 0


def evaluate(
    result: Result | storage.PathLike,
    truth: Any,
    *,
    exclude: Any = None,
    progress: Progress = silent,
    **options: Unpack[ScribbleOptions],
) -> Evaluation:
    """Score a result. Classes are matched by name, and a mask's otherwise by value.

    Parameters
    ----------
    result : Result, or the path of a ``.zarr``, ``.tif`` or ``.png`` of labels
    truth : path, array or parsed GeoJSON
        In the coordinates of the image, like scribbles. In a mask, 0 is "unknown".
    exclude : path, array or parsed GeoJSON, optional
        Pixels to leave out, such as the strokes that made the result.
    progress : callable, optional
    **options
        For `truth` and `exclude`; see `ScribbleOptions`.

    Returns
    -------
    Evaluation
    """
    labels = _open_labels(result)
    check_options(options, truth, exclude)
    canvas = Canvas(labels.grid, labels.time)
    known = open_scribbles(truth, canvas, options)
    left_out = None if exclude is None else open_scribbles(exclude, canvas, options)
    boxes = [labels.chunks[number] for number in known.cells(labels.chunks)]
    pairs = collections.Counter[tuple[int, int]]()
    for counted in Executor(progress).map(
        "Comparing", _count, (labels.read, known, left_out), boxes
    ):
        pairs += counted
        if max(len(set(side)) for side in zip((0, 0), *pairs, strict=True)) > MAX_CLASSES + 1:
            raise InputError(
                f"the result or {known.name} has over {MAX_CLASSES} values; "
                "is one of them a picture, and not labels?"
            )
    if not pairs:
        besides = f", besides those of {left_out.name}" if left_out else ""
        raise InputError(f"{known.name} marks no pixel that the result labels{besides}")
    found = {value: str(value) for _, value in sorted(pairs, key=lambda pair: pair[1])}
    found = {entry.value: entry.name for entry in labels.classes} or found
    described = known.describe(sorted({key for key, _ in pairs}))
    true = {key: _name_in(found, described[key], options) for key, _ in sorted(pairs)}
    if not set(true.values()) & set(found.values()):
        raise InputError(
            f"{known.name} has the classes {', '.join(list(true.values())[:8])}, and the result "
            f"has {', '.join(list(found.values())[:8])}; match them to values with `classes=`"
        )
    if strays := {value for _, value in pairs} - set(found):
        raise InputError(f"the result holds {min(strays)}, which its class table does not")
    names = list(dict.fromkeys([*found.values(), *true.values()]))
    confusion = np.zeros((len(names), len(names)), np.int64)
    for (key, value), count in pairs.items():
        confusion[names.index(true[key]), names.index(found[value])] += count
    return Evaluation(names, confusion)


def _name_in(found: dict[int, str], key: ClassKey, options: ScribbleOptions) -> str:
    if pinned := (options.get("classes") or {}).get(key.name):
        return found.get(pinned, key.name)
    if key.name in found.values():
        return key.name
    spellings = {plain_spelling(name): name for name in found.values()}
    return spellings.get(plain_spelling(key.name)) or found.get(key.value, key.name)


def _open_labels(result: Result | storage.PathLike) -> _Labels:
    if isinstance(result, Result):
        compute = functools.partial(result.segmentation.compute, "labels")
        chunks = result.segmentation.source.chunked.chunks
        return _Labels(compute, result.grid, result.classes, chunks, result.image.time)
    if not storage.is_path(result):
        raise InputError(f"expected a Result or the path of labels, not {type(result).__name__}")
    location = storage.locate(result)
    image = open_image(location)
    legend = read_legend(location) or {"classes": [], "time": 0}
    grid = Grid.from_record(legend["grid"]) if "grid" in legend else image.grid
    classes = [LabelClass.from_record(entry) for entry in legend["classes"]]
    read = MaskScribbles(location, Canvas(image.grid), None).read
    return _Labels(read, grid, classes, ChunkedImage.of(image).groups, legend["time"])


def _count(
    shared: tuple[Callable[[Box], np.ndarray], Scribbles, Scribbles | None], box: Box
) -> collections.Counter[tuple[int, int]]:
    read, known, left_out = shared
    true = known.read(box)
    counted = true != UNSCRIBBLED
    if left_out is not None:
        counted &= left_out.read(box) == UNSCRIBBLED
    if not counted.any():
        return collections.Counter()
    found = read(box)
    counted &= found > 0
    codes = true[counted].astype(np.uint64) << np.uint64(32) | found[counted].astype(np.uint64)
    codes, counts = np.unique(codes, return_counts=True)
    pairs = (divmod(code, 2**32) for code in codes.tolist())
    return collections.Counter(dict(zip(pairs, counts.tolist(), strict=True)))
