"""Strokes on several frames or images, and the one class table that they share."""

import dataclasses
from collections.abc import Mapping, Sequence

from tiledseg.classes import MAX_CLASSES, LabelClass, assign_values, number_in
from tiledseg.drawn.class_table import with_value
from tiledseg.drawn.strokes import Strokes, report_idle_options, strokes_on, strokes_on_frame
from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.image import Image
from tiledseg.io.scribbles import annotations_on, is_document
from tiledseg.io.scribbles.base import Canvas
from tiledseg.io.scribbles.mask import MaskScribbles
from tiledseg.options.groups import ScribbleOptions
from tiledseg.pipeline.source.chunked_image import ChunkedImage
from tiledseg.progress import Progress


def strokes_by_time(
    scribbles: object, image: Image, options: ScribbleOptions, progress: Progress
) -> dict[int, Strokes]:
    """Return the strokes of each frame that has any. Of a movie, every frame in the file counts."""
    if image.times is None:
        chunked = ChunkedImage.of(image)
        return {image.time: strokes_on(scribbles, chunked, options, progress, fewest_classes=1)}
    name, by_time = _scribbles_by_time(scribbles, image, options)
    location = name if storage.is_path(scribbles) else None
    frames = {}
    for time, source in by_time.items():
        chunked = ChunkedImage.of(image.at_time(time))
        strokes = strokes_on_frame(source, chunked, options, progress, fewest_classes=0)
        if strokes.classes:
            frames[time] = dataclasses.replace(strokes, location=location)
    if not frames:
        raise InputError(f"{name} has no strokes on any frame of the movie")
    report_idle_options(list(frames.values()), options, progress)
    return frames


def _scribbles_by_time(
    scribbles: object, movie: Image, options: ScribbleOptions
) -> tuple[str, dict[int, object]]:
    """Return what to call the scribbles, and what to read for each frame that may have some."""
    times = range(movie.frame_count)
    canvas = Canvas.of(movie.at_time(0))
    if is_document(scribbles):
        document = annotations_on(scribbles, canvas, options)
        by_time = document.by_time()
        varying = [field for field, values in document.dates.items() if len(values) > 1]
        if varying and len(by_time) == 1 and len(times) > 1:
            raise InputError(
                f"{document.name} has several values of {varying[0]!r}, but all of its shapes "
                "would lie on one frame; give a mask with a time axis, or remove that field if "
                "they do belong to the first frame"
            )
        return document.name, {time: by_time[time] for time in times if time in by_time}
    mask = MaskScribbles(scribbles, canvas, options.unlabelled)
    if len(times) > 1 and not mask.has_frames:
        raise InputError(
            f"{mask.name} has no time axis, so it does not say which frame it was drawn on; "
            "give it a plane for each frame of the movie, or choose one frame with `time=`"
        )
    return mask.name, dict.fromkeys(times, mask.handle)


def join_classes(strokes: Sequence[Strokes], pinned: Mapping[str, int]) -> tuple[LabelClass, ...]:
    """Join the classes by name. The first strokes that have a class give it their colour."""
    by_name = {entry.name: entry for drawn in reversed(strokes) for entry in drawn.classes}
    names = list(by_name)
    if not 2 <= len(names) <= MAX_CLASSES:
        noun = "classes" if len(names) > 1 else "class"
        raise InputError(
            f"the strokes have {len(names)} {noun} in all "
            f"({', '.join(names[:8])}); 2 to {MAX_CLASSES} are needed"
        )
    stated = {name: number_in(name) or 0 for name in names}
    values = assign_values(names, stated, pinned)
    classes = [with_value(by_name[name], value) for name, value in values.items()]
    return tuple(sorted(classes, key=lambda entry: entry.value))
