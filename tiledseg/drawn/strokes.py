"""Scribbles read once, into a small snapshot with a checked class table."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tiledseg.algorithms.labelling.published import look_up
from tiledseg.box import Box, Tiling, Triple, triple
from tiledseg.classes import LabelClass, assign_values, default_colour, number_in
from tiledseg.drawn.rasterize import ChunkStrokes, RasterCache, rasterize
from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.hashing import digest
from tiledseg.io.image import Image, open_image, uncropped
from tiledseg.io.scribbles import check_options, is_document, open_scribbles
from tiledseg.io.scribbles.base import Canvas, ClassKey, Scribbles, list_skipped
from tiledseg.io.scribbles.mask import MaskScribbles
from tiledseg.options.declare import takes
from tiledseg.options.groups import ScribbleOptions
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.execution.staging import copy_source
from tiledseg.pipeline.execution.tempdir import TempDir
from tiledseg.pipeline.source.chunked_image import ChunkedImage
from tiledseg.progress import Note, Progress, silent


@dataclass(frozen=True)
class Strokes:
    """Scribbles on an image's chunks.

    Attributes
    ----------
    classes : tuple of LabelClass
        Those with a pixel on the image, by value.
    pixels : tuple of int
        Scribbled pixels of each.
    skipped : dict
        Objects that were left out, by reason.
    location : str or None
        The file that they came from.
    is_mask : bool
    canvas : Canvas
    tiling : Tiling
    chunks : dict of ChunkStrokes
        By chunk number.
    beyond : (Image, Strokes), or None
        For an image that is cut to a region: the whole image, and the strokes outside the region.
    """

    classes: tuple[LabelClass, ...]
    pixels: tuple[int, ...]
    skipped: dict[str, int]
    location: str | None
    is_mask: bool
    canvas: Canvas
    tiling: Tiling
    chunks: dict[int, ChunkStrokes]
    beyond: tuple[Image, "Strokes"] | None = None

    @property
    def unscribbled(self) -> int:
        """Pixels of the image that no stroke covers."""
        return math.prod((self.beyond[1] if self.beyond else self).tiling.shape) - sum(self.pixels)

    @cached_property
    def content_hash(self) -> str:
        """A hash that changes with any stroke or class."""
        chunks = [
            (number, part.content_hash, part.keys.tolist()) for number, part in self.chunks.items()
        ]
        return digest(
            chunks,
            [entry.value for entry in self.classes],
            self.beyond and self.beyond[1].content_hash,
        )

    def notes(self) -> Iterator[Note]:
        """Say what was read of the strokes, and what was not."""
        counts = [f"{c.name}: {n:,}" for c, n in zip(self.classes, self.pixels, strict=True)]
        yield Note(
            f"Scribbled pixels of class {'; '.join(counts)}. Not scribbled: {self.unscribbled:,}."
        )
        if self.skipped:
            yield Note(f"Skipped: {list_skipped(self.skipped)}.")
        if self.is_mask and self.unscribbled == 0:
            yield Note(
                "Every pixel is scribbled; if one class is background, give it as `unlabelled=`."
            )
        elif self.is_mask and self.unscribbled < 9 * sum(self.pixels):
            yield Note("0 or black counts as not scribbled; if it is a class, use `unlabelled=`.")

    def on_chunks(
        self, tiling: Tiling, corner: Triple = (0, 0, 0), hidden: Box | None = None
    ) -> "Strokes":
        """Return the strokes on other chunks, which start at `corner`, less those in `hidden`."""
        if tiling == self.tiling and not hidden:
            return self
        chunks, origin = {}, Box(corner, corner)
        for number in sorted(
            {n for own in self.chunks for n in tiling.touching(self.tiling[own].within(origin))}
        ):
            drawn = self.read(box := tiling[number].shifted(corner))
            assert drawn is not None
            if hidden and (box & hidden).size:
                drawn[(box & hidden).within(box).slices] = 0
            if len(keys := np.unique(drawn[drawn > 0])):
                positions = np.zeros(256, np.uint8)
                positions[keys] = 1 + np.arange(len(keys))
                chunks[number] = ChunkStrokes.of(
                    positions[drawn], keys.astype(np.intp), np.bincount(drawn.ravel())[keys]
                )
        return dataclasses.replace(self, tiling=tiling, chunks=chunks)

    def among(self, classes: Sequence[LabelClass], names: Sequence[str] | None = None) -> "Strokes":
        """Return the strokes with a larger class table, in which their own have these `names`."""
        places = {entry.name: number for number, entry in enumerate(classes, 1)}
        keys = np.array([0, *(places[name] for name in names or [c.name for c in self.classes])])
        pixels = np.bincount(keys[1:] - 1, self.pixels, len(classes))
        return dataclasses.replace(
            self,
            classes=tuple(classes),
            pixels=triple(pixels),
            chunks={
                n: ChunkStrokes(p.raster, keys[p.keys], p.pixels) for n, p in self.chunks.items()
            },
            beyond=self.beyond and (self.beyond[0], self.beyond[1].among(classes, names)),
        )

    def read(self, box: Box) -> np.ndarray | None:
        """Return 0, or 1 + the position in `classes`, for each pixel; None if all would be 0."""
        numbers = [number for number in self.tiling.touching(box) if number in self.chunks]
        if not numbers:
            return None
        drawn = np.zeros(box.shape, np.uint8)
        for number in numbers:
            chunk, part = self.tiling[number], self.chunks[number]
            raster = part.unpack(chunk.shape)[(chunk & box).within(chunk).slices]
            drawn[(chunk & box).within(box).slices] = look_up(
                np.r_[0, part.keys].astype(np.uint8), raster
            )
        return drawn


@takes(ScribbleOptions)
def read_strokes(
    scribbles: Any,
    image: Image,
    *,
    progress: Progress = silent,
    fewest_classes: int = 2,
    **options: object,
) -> Strokes:
    """Read and check scribbles.

    Parameters
    ----------
    scribbles : path, array or parsed GeoJSON
        `Strokes` are returned as they are.
    image : Image
    progress : callable, optional
    fewest_classes : int
        Fewer on the image is an error.

    Returns
    -------
    Strokes
    """
    check_options(reading := ScribbleOptions.of(options), scribbles)
    chunked = ChunkedImage.of(open_image(image))
    return strokes_on(scribbles, chunked, reading, progress, max(fewest_classes, 1))


def strokes_on(
    scribbles: Any,
    chunked: ChunkedImage,
    options: ScribbleOptions,
    progress: Progress,
    fewest_classes: int,
    cache: RasterCache | None = None,
) -> Strokes:
    """Do `read_strokes`' work on the chunks of `chunked`."""
    strokes = strokes_on_frame(scribbles, chunked, options, progress, fewest_classes, cache)
    report_idle_options([strokes], options, progress)
    return strokes


def report_idle_options(
    frames: Sequence[Strokes], options: ScribbleOptions, progress: Progress
) -> None:
    """Say which options found nothing to act on, in any frame of one file of strokes."""
    name = frames[0].location or "the strokes"
    drawn = {entry.name for strokes in frames for entry in strokes.classes}
    if absent := [repr(pin) for pin in dict(options.classes or {}) if pin not in drawn]:
        progress(
            Note(f"`classes=` names {', '.join(absent)}, with no pixel in {name}.", is_warning=True)
        )
    unlabelled = options.unlabelled
    if unlabelled is not None and all(one.is_mask and not one.unscribbled for one in frames):
        progress(Note(f"`unlabelled={unlabelled}` leaves out no pixel of {name}.", is_warning=True))


def strokes_on_frame(
    scribbles: Any,
    chunked: ChunkedImage,
    options: ScribbleOptions,
    progress: Progress,
    fewest_classes: int,
    cache: RasterCache | None = None,
) -> Strokes:
    """Read the strokes of one frame, which need not be all that the options are for."""
    image = chunked.image
    canvas = Canvas(image.grid, image.time, image.axes, image.stored_shape, image.name)
    if isinstance(scribbles, Strokes):
        read_for, grid = scribbles.canvas.grid, image.grid
        place = [(one.shape, one.corner, one.scale) for one in (read_for, grid)]
        if place[0] != place[1] or scribbles.canvas.time != image.time:
            raise InputError(
                "these strokes were read for another shape, region, scale or time point"
            )
        if given := list(ScribbleOptions.among(vars(options)).given()):
            raise InputError(f"these strokes are already read; give `{given[0]}=` to read_strokes")
        return scribbles.on_chunks(chunked.chunks)
    source, is_mask = open_scribbles(scribbles, canvas, options), not is_document(scribbles)
    is_cut = image.grid.shape != image.grid.whole_shape and not chunked.features.inputs
    is_cut &= not (isinstance(source, MaskScribbles) and source.layout.is_region)
    if is_cut and (whole := uncropped(image)):
        found = strokes_on_frame(
            scribbles, ChunkedImage.of(whole), options, progress, fewest_classes
        )
        region = Box.of_shape(image.grid.shape).shifted(image.grid.corner)
        outside = found.on_chunks(found.tiling, hidden=region)
        inside = found.on_chunks(chunked.chunks, region.start)
        beyond = (whole, outside) if outside.chunks else None
        return dataclasses.replace(inside, canvas=canvas, beyond=beyond)
    location = source.name if storage.is_path(scribbles) else None
    executor = Executor(progress)
    if isinstance(source, MaskScribbles):
        location, mask = source.handle.location, source.handle.open()
        if hasattr(mask.levels[0], "dask"):
            folder = TempDir()
            copy_source(mask, source.layout.axes, f"{folder.location}/mask.zarr")
            source = open_scribbles(f"{folder.location}/mask.zarr", canvas, options)
            source.name = "the mask"
        if location is None:  # Reading an array here costs less than sending it to a cluster.
            executor = Executor(progress, locally=True)
    chunks, pixels = rasterize(source, chunked, executor, {} if cache is None else cache)
    table = _class_table(source, sorted(pixels), options)
    _require_classes(source, list(table.values()), fewest_classes, image)
    position = {key: number for number, key in enumerate(table, 1)}
    for number, part in chunks.items():
        keys = np.array([position[key] for key in part.keys.tolist()])
        chunks[number] = ChunkStrokes(part.raster, keys, part.pixels)
    counts = tuple(pixels[key] for key in table)
    return Strokes(
        tuple(table.values()),
        counts,
        dict(+source.skipped),
        location,
        is_mask,
        canvas,
        chunked.chunks,
        chunks,
    )


def _class_table(
    source: Scribbles, keys: list[int], options: ScribbleOptions
) -> dict[int, LabelClass]:
    """Return the classes of `keys`, in order of value."""
    described, pinned = source.describe(keys), dict(options.classes or {})
    if named := _named_values(described, pinned):
        own = {entry.name: entry.value for key, entry in described.items() if key not in named}
        described |= named
        pinned = {name: value for name, value in own.items() if value} | pinned
    elif unpinned := [e.name for e in described.values() if pinned and e.name not in pinned]:
        raise InputError(
            f"`classes=` gives no value for {', '.join(map(repr, unpinned[:8]))} in {source.name}"
        )
    names = [entry.name for entry in described.values()]
    values = assign_values(names, {entry.name: entry.value for entry in described.values()}, pinned)
    table = {}
    for key in sorted(keys, key=lambda key: values[described[key].name]):
        name = described[key].name
        table[key] = LabelClass(
            name, values[name], described[key].colour or default_colour(values[name])
        )
    for key in described.keys() - table.keys():
        source.skipped[f"class with no pixel on the image: {described[key].name}"] = 1
    return table


def _named_values(described: dict[int, ClassKey], pinned: dict[str, int]) -> dict[int, ClassKey]:
    """Return the classes that `classes=` gives a name, as it may where all are only numbers."""
    names = [entry.name for entry in described.values()]
    if any(number_in(name) is None for name in names):
        return {}
    # Once one number in `classes=` stands for a mask's value, all of them do.
    pins_numbers = any(name in pinned for name in ("0", *names))
    by_value = {
        value: name
        for name, value in pinned.items()
        if not (pins_numbers and number_in(name) is not None)
    }
    values = [entry.value for entry in described.values()]
    return {
        key: dataclasses.replace(entry, name=by_value[entry.value])
        for key, entry in described.items()
        if entry.name not in pinned and entry.value in by_value and values.count(entry.value) == 1
    }


def _require_classes(
    source: Scribbles, classes: list[LabelClass], fewest: int, image: Image
) -> None:
    if len(classes) >= fewest:
        return
    found = f"only one class ({classes[0].name})" if classes else "no strokes"
    reasons = [f"{n} {why}" for why, n in (+source.skipped).items() if not why.startswith("class ")]
    skipped = f" (skipped: {', '.join(reasons)})" if reasons else ""
    remedy = "draw strokes of at least two classes"
    if image.grid.shape != image.grid.whole_shape:
        remedy = "choose a `region=` that holds strokes of at least two classes"
    elif source.skipped["off the image"]:
        remedy = (
            f"check that they were drawn on this image, of shape {image.grid.level_shapes[0][1:]}"
        )
    elif isinstance(source, MaskScribbles) and classes:
        remedy += ", or if 0 is a class too, name another value with `unlabelled=`"
    raise InputError(f"{source.name} has {found} on the image{skipped}; {remedy}")
