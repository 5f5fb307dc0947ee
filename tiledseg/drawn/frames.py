"""Strokes on several frames or images, and the one class table that they share."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from tiledseg.classes import MAX_CLASSES, LabelClass, assign_values, default_colour, number_in
from tiledseg.drawn.strokes import (
    Strokes,
    report_idle_options,
    strokes_on,
    strokes_on_frame,
)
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
    scribbles: Any, image: Image, options: ScribbleOptions, progress: Progress
) -> dict[int, Strokes]:
    """Return the strokes of each frame that has any. Of a movie, every frame in the file counts."""
    if image.times is None:
        return {image.time: strokes_on(scribbles, ChunkedImage.of(image), options, progress, 1)}
    times, canvas = (
        range(image.frame_count),
        Canvas(image.grid, 0, image.axes, image.stored_shape, image.name),
    )
    if is_document(scribbles):
        name = (document := annotations_on(scribbles, canvas, options)).name
        sources = {
            time: document.at_time(time) for time in sorted({s.time or 0 for s in document.shapes})
        }
    else:
        mask = MaskScribbles(scribbles, canvas, options.unlabelled)
        name, sources = mask.name, dict.fromkeys(times, scribbles)
        if len(times) > 1 and not mask.has_frames:
            raise InputError(
                f"{name} has no time axis, so it does not say which frame it was drawn on; "
                "give it a plane for each frame of the movie, or choose one frame with `time=`"
            )
    found = {
        time: strokes_on_frame(source, ChunkedImage.of(image.at_time(time)), options, progress, 0)
        for time, source in sources.items()
        if time in times
    }
    if not (found := {time: strokes for time, strokes in found.items() if strokes.classes}):
        raise InputError(f"{name} has no strokes on any frame of the movie")
    location = name if storage.is_path(scribbles) else None
    found = {time: dataclasses.replace(one, location=location) for time, one in found.items()}
    report_idle_options(list(found.values()), options, progress)
    return found


def join_classes(strokes: Sequence[Strokes], pinned: Mapping[str, int]) -> tuple[LabelClass, ...]:
    """Join the classes by name."""
    found = {entry.name: entry for one in reversed(strokes) for entry in one.classes}
    if not 2 <= len(found) <= MAX_CLASSES:
        raise InputError(
            f"the strokes have {len(found)} class{'es' * (len(found) > 1)} in all "
            f"({', '.join(list(found)[:8])}); 2 to {MAX_CLASSES} are needed"
        )
    own = {name: number_in(name) or 0 for name in found}
    classes = []
    for name, value in assign_values(list(found), own, pinned).items():
        is_chosen = found[name].colour != default_colour(found[name].value)
        classes.append(
            LabelClass(name, value, found[name].colour if is_chosen else default_colour(value))
        )
    return tuple(sorted(classes, key=lambda entry: entry.value))
