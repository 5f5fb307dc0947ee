"""Edits: shapes that set the labels where they are drawn, and teach nothing."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeGuard

import numpy as np
import shapely

from tiledseg.box import Box
from tiledseg.drawn.regions import Regions
from tiledseg.drawn.strokes import Strokes, raster_of, strokes_on_frame
from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.image import Image
from tiledseg.io.scribbles import annotations_on, is_document
from tiledseg.io.scribbles.annotations import Annotations
from tiledseg.io.scribbles.base import Canvas
from tiledseg.io.scribbles.mask import MaskScribbles
from tiledseg.io.scribbles.shapes import ShapeScribbles, paint
from tiledseg.options.groups import ScribbleOptions
from tiledseg.pipeline.source.chunked_image import ChunkedImage
from tiledseg.progress import Note, Progress

_KEPT_CHUNKS = 16

_Drawn = Iterable[tuple[Box, np.ndarray]]
"""Windows, each within one chunk, and which of their pixels an edit covers."""


@dataclass(frozen=True)
class Edits:
    """The edits of one file for one time point, or with None for all.

    `shapes` are those that were drawn, unless the file is a mask.
    """

    time: int | None
    strokes: Strokes
    shapes: ShapeScribbles | None

    def require_effect(self, image: Image, regions: Regions | None) -> None:
        """Refuse an edit that reaches no labelled pixel, since its user expects a change."""
        times = (image.times or [image.time]) if self.time is None else [self.time]
        frames = [image.at_time(time) for time in times]
        chunks = raster_of(self.strokes).tiling

        @functools.lru_cache(_KEPT_CHUNKS)
        def valid_in(frame_number: int, chunk: Box) -> np.ndarray | None:
            return frames[frame_number].read(chunk).valid

        def is_labelled(box: Box, drawn: np.ndarray) -> bool:
            if regions:
                drawn = drawn & regions.hold(box, (1, 1, 1))
            if not drawn.any():
                return False
            chunk = chunks[chunks.number(box.start)]
            masks = (valid_in(number, chunk) for number in range(len(frames)))
            part = box.within(chunk).slices
            return any(valid is None or (valid[part] & drawn).any() for valid in masks)

        for name, windows in self._each():
            if not any(is_labelled(box, drawn) for box, drawn in windows):
                raise _without_effect(self.strokes.location, f"an edit of the class {name}")

    def _each(self) -> Iterator[tuple[str, _Drawn]]:
        if self.shapes:
            chunks = raster_of(self.strokes).tiling

            def first_chunk(shape: tuple[shapely.Geometry, int, str]) -> int:
                area, z, _ = shape
                left, top, _, _ = area.bounds
                return chunks.number((z, top, left))

            # Neighbours follow each other, so that one read of a chunk serves them all.
            for area, z, name in sorted(self.shapes.areas(), key=first_chunk):
                yield name, self._under(area, z)
            return
        for number, entry in enumerate(self.strokes.classes, 1):
            if self.strokes.pixels[number - 1]:  # The table also has the result's other classes.
                yield entry.name, self._of_class(number)

    def _under(self, area: shapely.Geometry, z: int) -> _Drawn:
        left, top, right, bottom = map(int, area.bounds)
        bounds = Box((z, top, left), (z + 1, bottom + 1, right + 1))
        for chunk in raster_of(self.strokes).tiling.cells_in(bounds):
            box = chunk & bounds
            drawn = np.zeros(box.shape, np.bool_)
            paint(drawn[0], area, box)
            yield box, drawn

    def _of_class(self, key: int) -> _Drawn:
        raster = raster_of(self.strokes)
        for number, chunk in raster.chunks.items():
            if key in chunk.keys:
                box = raster.tiling[number]
                yield box, np.asarray(raster.read(box)) == key


def is_file_list(given: object) -> TypeGuard[Sequence[storage.PathLike]]:
    """Return whether edits are several paths, and not a list of GeoJSON features."""
    return isinstance(given, list | tuple) and bool(given) and all(map(storage.is_path, given))


def read_edits(
    given: object, image: Image, options: ScribbleOptions, progress: Progress
) -> list[Edits]:
    """Read a file, an array, parsed GeoJSON or several files, in the order that they apply."""
    if is_file_list(given):
        return [edits for file in given for edits in read_edits(file, image, options, progress)]
    canvas = Canvas.of(image)
    if is_document(given):
        document = annotations_on(given, canvas, options, needs_frames=False)
        location = document.name if storage.is_path(given) else None
        return _of_document(document, location, image, options, progress)
    mask = MaskScribbles(given, canvas, options.unlabelled)
    times = image.times if image.times and mask.has_frames else [None]
    edits = []
    for time in times:
        strokes = _rasterized(mask.handle, image, time, options, progress)
        if strokes.classes:
            edits.append(Edits(time, strokes, shapes=None))
    if not edits:
        raise _without_effect(mask.name, "the mask")
    return edits


def _of_document(
    document: Annotations,
    location: str | None,
    image: Image,
    options: ScribbleOptions,
    progress: Progress,
) -> list[Edits]:
    wanted = {None, *(image.times or [image.time])}
    by_time = document.by_time()
    named = by_time.keys()
    others = sorted(time for time in named if time is not None and time not in wanted)
    if others and (others[-1] >= image.frame_count or not named & wanted):
        raise _without_effect(location, f"the edit at time point {others[-1]}")
    if others:
        text = f"Edits at other time points, such as {others[0]}, are not used."
        progress(Note(text, is_warning=True))
    edits = []
    # A frame's own edits come after those for all frames.
    for time in sorted(named & wanted, key=lambda time: -1 if time is None else time):
        frame = image.time if time is None else time
        shapes = [dataclasses.replace(shape, time=frame) for shape in by_time[time].shapes]
        of_frame = dataclasses.replace(document, shapes=shapes)
        placed = ShapeScribbles(of_frame, image.grid, frame)
        if placed.skipped["off the image"]:
            raise _without_effect(location, "an edit that lies off the image")
        strokes = _rasterized(of_frame, image, time, options, progress)
        edits.append(Edits(time, dataclasses.replace(strokes, location=location), placed))
    if not edits and document.skipped:
        raise InputError(f"{document.name} has no edit with a class; give each shape one")
    return edits


def _rasterized(
    source: object, image: Image, time: int | None, options: ScribbleOptions, progress: Progress
) -> Strokes:
    frame = image.at_time(image.time if time is None else time)
    return strokes_on_frame(source, ChunkedImage.of(frame), options, progress, fewest_classes=0)


def _without_effect(location: str | None, what: str) -> InputError:
    return InputError(
        f"{location or 'the edits'}: {what} reaches no labelled pixel. Check that it was drawn on "
        "this image, and lies in the frames and regions in use and where there is data"
    )
