"""The frames of a result that is to be scored, be it lazy or a raster."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tiledseg.box import Box, Tiling
from tiledseg.classes import LabelClass, class_from_record
from tiledseg.errors import InputError
from tiledseg.grid import grid_from_record
from tiledseg.io import storage
from tiledseg.io.image import Image
from tiledseg.io.outputs.legend import classes_in, read_legend
from tiledseg.io.scribbles.base import UNSCRIBBLED, Canvas, Scribbles
from tiledseg.io.scribbles.mask import MaskScribbles, handle_of
from tiledseg.options.groups import ImageOptions
from tiledseg.pipeline.source.chunked_image import ChunkedImage
from tiledseg.results.result import Result, labelled_image


@dataclass(frozen=True)
class Labels:
    """One frame of a result. `read` takes one of `chunks`."""

    read: Callable[[Box], np.ndarray]
    canvas: Canvas
    classes: Sequence[LabelClass]
    chunks: Tiling
    excluded: Scribbles | None = None

    def counted(self, box: Box) -> np.ndarray:
        """Return a chunk's labels, with 0 or less where they do not count."""
        values = self.read(box)
        if self.excluded is None:
            return values
        return np.where(self.excluded.read(box) == UNSCRIBBLED, values, 0)

    def at(self, pixels: np.ndarray) -> np.ndarray:
        """Return `counted` at ``(n, 3)`` pixels, and 0 for those off the grid."""
        values = np.zeros(len(pixels), np.int64)
        inside = np.flatnonzero(((pixels >= 0) & (pixels < self.chunks.shape)).all(axis=1))
        numbers = np.ravel_multi_index((pixels[inside] // self.chunks.cell).T, self.chunks.counts)
        order = np.argsort(numbers)
        present, firsts = np.unique(numbers[order], return_index=True)
        by_chunk = np.split(inside[order], firsts[1:])
        for number, members in zip(present.tolist(), by_chunk, strict=False):
            chunk = self.chunks[number]
            z, y, x = (pixels[members] - chunk.start).T
            values[members] = self.counted(chunk)[z, y, x]
        return values


def frames_of(result: object) -> list[Labels]:
    """Return the frames of a `Result`, or of the labels in an array or at a path."""
    if isinstance(result, Result):
        return list(_lazy_frames(result))
    if storage.is_path(result):
        return list(_raster_frames(storage.locate(result), storage.locate(result)))
    if not hasattr(result, "shape"):
        raise InputError(f"expected a Result, or labels or their path; not {type(result).__name__}")
    return list(_raster_frames(result, None))


def _lazy_frames(result: Result) -> Iterator[Labels]:
    for frame in labelled_image(result).frames:
        chunked = frame.source.chunked
        canvas = dataclasses.replace(Canvas.of(chunked.image), grid=result.grid)
        read = functools.partial(frame.compute, "labels")
        yield Labels(read, canvas, result.classes, chunked.chunks)


def _raster_frames(given: object, location: str | None) -> Iterator[Labels]:
    # It may be a volume, which `open_image` would doubt.
    is_bare = location is None and not hasattr(given, "dims")
    axes = "tzyx"[-len(getattr(given, "shape", ())) :] if is_bare else None
    raster = Image(given, ImageOptions(time="all", axes=axes))
    chunks = ChunkedImage.of(raster).groups
    legend = (read_legend(location) if location else None) or {"classes": [], "time": 0}
    classes = [class_from_record(entry) for entry in legend["classes"]] or classes_in(given)
    # The truth was drawn on the image that the raster is of.
    grid = grid_from_record(legend["grid"]) if "grid" in legend else raster.grid
    canvas = Canvas(grid, name=location or "")
    if "times" in legend:
        of_movie = "t" + "zyx"[-grid.ndim :]
        canvas = dataclasses.replace(
            canvas, axes=of_movie, shape=(legend["frames"], *grid.spatial_shape)
        )
    handle = handle_of(given, Canvas(raster.grid))
    for number, time in enumerate(legend.get("times", [legend["time"]])):
        in_raster = Canvas(raster.grid, number, raster.axes, raster.stored_shape)
        mask = MaskScribbles(handle, in_raster, unlabelled=None)
        yield Labels(mask.read, dataclasses.replace(canvas, time=time), classes, chunks)
