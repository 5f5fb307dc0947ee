"""Scribbles read once, into a small snapshot with a checked class table."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tiledseg.box import Box, Tiling
from tiledseg.classes import LabelClass
from tiledseg.drawn.class_table import class_table
from tiledseg.drawn.raster import ChunkStrokes, StrokeRaster
from tiledseg.drawn.rasterize import RasterCache, rasterize
from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.hashing import digest
from tiledseg.io.image import Image, open_image, uncropped
from tiledseg.io.scribbles import check_options, is_document, open_scribbles
from tiledseg.io.scribbles.base import Canvas, Scribbles, list_skipped
from tiledseg.io.scribbles.mask import MaskScribbles
from tiledseg.options.declare import takes
from tiledseg.options.groups import ScribbleOptions
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.execution.staging import copy_source
from tiledseg.pipeline.execution.tempdir import TempDir
from tiledseg.pipeline.source.chunked_image import ChunkedImage
from tiledseg.progress import Note, Progress, reporter, silent


class Beyond(NamedTuple):
    """For an image that is cut to a region: the whole image, and the strokes outside the region."""

    image: Image
    strokes: "Strokes"


@dataclass(frozen=True)
class Strokes:
    """Scribbles that were read and checked for one image. Make them with `read_strokes`.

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
    """

    classes: tuple[LabelClass, ...]
    pixels: tuple[int, ...]
    skipped: dict[str, int]
    location: str | None
    _is_mask: bool = dataclasses.field(repr=False)
    _canvas: Canvas = dataclasses.field(repr=False)
    _raster: StrokeRaster = dataclasses.field(repr=False)
    _beyond: Beyond | None = dataclasses.field(default=None, repr=False)

    @property
    def unscribbled(self) -> int:
        """Pixels of the image that no stroke covers."""
        whole = self._beyond.strokes if self._beyond else self
        return math.prod(whole._raster.tiling.shape) - sum(self.pixels)

    def read(self, box: Box) -> np.ndarray | None:
        """Read a window of the working grid.

        Parameters
        ----------
        box : tiledseg.box.Box
            In working pixels, along z, y and x.

        Returns
        -------
        ndarray of uint8, shape (z, y, x), or None
            0, or 1 + a position in `classes`. None if no stroke is near the window.

        Examples
        --------
        >>> strokes = read_strokes(np.array([[7, 0, 9]] * 2), open_image(np.zeros((2, 3))))
        >>> strokes.read(Box.of_shape((1, 1, 3))).tolist()
        [[[1, 0, 2]]]
        """
        return self._raster.read(box)

    @cached_property
    def _content_hash(self) -> str:
        chunks = [
            (number, chunk.content_hash, chunk.keys.tolist())
            for number, chunk in self._raster.chunks.items()
        ]
        values = [entry.value for entry in self.classes]
        return digest(chunks, values, self._beyond.strokes._content_hash if self._beyond else None)


def raster_of(strokes: Strokes) -> StrokeRaster:
    """Return the strokes chunk by chunk. A key is 1 + a position in their classes."""
    return strokes._raster


def beyond_region(strokes: Strokes) -> Beyond | None:
    """Return the strokes that lie outside an image's `region`, if there are any."""
    return strokes._beyond


def strokes_hash(strokes: Strokes) -> str:
    """Return a hash that changes with any stroke or class."""
    return strokes._content_hash


def on_chunks(strokes: Strokes, tiling: Tiling) -> Strokes:
    """Return the strokes on other chunks of their grid."""
    if tiling == strokes._raster.tiling:
        return strokes
    return dataclasses.replace(strokes, _raster=strokes._raster.retiled(tiling))


def with_chunks(strokes: Strokes, chunks: dict[int, ChunkStrokes]) -> Strokes:
    """Return the strokes with only these of their chunks."""
    return dataclasses.replace(strokes, _raster=StrokeRaster(strokes._raster.tiling, chunks))


def points_like(strokes: Strokes, points: np.ndarray, keys: np.ndarray) -> Strokes:
    """Return single pixels ``(n, 3)`` as strokes, with the grid and the classes of others."""
    raster = StrokeRaster.of_points(strokes._raster.tiling, points, keys)
    pixels = np.bincount(keys, minlength=1 + len(strokes.classes))[1:]
    return dataclasses.replace(strokes, pixels=tuple(pixels.tolist()), _raster=raster, _beyond=None)


def among_classes(
    strokes: Strokes, classes: Sequence[LabelClass], names: Sequence[str] | None = None
) -> Strokes:
    """Return the strokes with a larger class table, in which their own have these `names`."""
    positions = {entry.name: position for position, entry in enumerate(classes)}
    placed = [positions[name] for name in names or [entry.name for entry in strokes.classes]]
    pixels = np.bincount(np.array(placed, np.intp), strokes.pixels, len(classes))
    new_keys = {key: position + 1 for key, position in enumerate(placed, 1)}
    beyond = strokes._beyond
    if beyond:
        beyond = Beyond(beyond.image, among_classes(beyond.strokes, classes, names))
    return dataclasses.replace(
        strokes,
        classes=tuple(classes),
        pixels=tuple(map(int, pixels)),
        _raster=strokes._raster.with_keys(new_keys),
        _beyond=beyond,
    )


def notes_on(strokes: Strokes) -> Iterator[Note]:
    """Say what was read of the strokes, and what was not."""
    by_class = zip(strokes.classes, strokes.pixels, strict=True)
    counts = "; ".join(f"{entry.name}: {pixels:,}" for entry, pixels in by_class)
    yield Note(f"Scribbled pixels of class {counts}. Not scribbled: {strokes.unscribbled:,}.")
    if strokes.skipped:
        yield Note(f"Skipped: {list_skipped(strokes.skipped)}.")
    if strokes._is_mask and strokes.unscribbled == 0:
        yield Note(
            "Every pixel is scribbled; if one class is background, give it as `unlabelled=`."
        )
    elif strokes._is_mask and strokes.unscribbled < 9 * sum(strokes.pixels):
        yield Note("0 or black counts as not scribbled; if it is a class, use `unlabelled=`.")


@takes(ScribbleOptions)
def read_strokes(
    scribbles: object,
    image: Image,
    *,
    progress: Progress | bool = silent,
    fewest_classes: int = 2,
    **options: object,
) -> Strokes:
    """Read and check scribbles.

    Parameters
    ----------
    scribbles : path, array or parsed GeoJSON
        `Strokes` are returned as they are.
    image : Image
    progress : callable or True, optional
    fewest_classes : int
        Fewer on the image is an error.

    Returns
    -------
    Strokes

    Examples
    --------
    >>> mask = np.zeros((40, 40), np.uint8)
    >>> mask[5, :10], mask[30, :20] = 1, 2
    >>> image = open_image(np.zeros((40, 40)))
    >>> strokes = read_strokes(mask, image, classes={"Tumour": 1, "Stroma": 2})
    >>> [entry.name for entry in strokes.classes], strokes.pixels
    (['Tumour', 'Stroma'], (10, 20))
    """
    progress = reporter(progress)
    reading = ScribbleOptions.of(options)
    check_options(reading, scribbles)
    chunked = ChunkedImage.of(open_image(image))
    return strokes_on(scribbles, chunked, reading, progress, max(fewest_classes, 1))


def strokes_on(
    scribbles: object,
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
    absent = ", ".join(repr(pin) for pin in options.classes or () if pin not in drawn)
    if absent:
        progress(Note(f"`classes=` names {absent}, with no pixel in {name}.", is_warning=True))
    unlabelled = options.unlabelled
    is_all_scribbled = all(strokes._is_mask and not strokes.unscribbled for strokes in frames)
    if unlabelled is not None and is_all_scribbled:
        progress(Note(f"`unlabelled={unlabelled}` leaves out no pixel of {name}.", is_warning=True))


def strokes_on_frame(
    scribbles: object,
    chunked: ChunkedImage,
    options: ScribbleOptions,
    progress: Progress,
    fewest_classes: int,
    cache: RasterCache | None = None,
) -> Strokes:
    """Read the strokes of one frame, which need not be all that the options are for."""
    image = chunked.image
    canvas = Canvas.of(image)
    if isinstance(scribbles, Strokes):
        _require_reusable(scribbles, canvas, options)
        return on_chunks(scribbles, chunked.chunks)
    source = open_scribbles(scribbles, canvas, options)
    covers_only_region = isinstance(source, MaskScribbles) and source.layout.is_region
    if image.grid.is_cut and not chunked.features.inputs and not covers_only_region:
        whole = uncropped(image)
        if whole:
            on_whole = ChunkedImage.of(whole)
            strokes = strokes_on_frame(scribbles, on_whole, options, progress, fewest_classes)
            return _cut_to_region(strokes, whole, chunked)
    location = source.name if storage.is_path(scribbles) else None
    is_in_memory = False
    if isinstance(source, MaskScribbles):
        location = source.handle.location
        is_in_memory = location is None
        mask = source.handle.open()
        if hasattr(mask.levels[0], "dask"):
            folder = TempDir()
            axes = source.layout.axes
            frame = slice(source.time, source.time + 1)
            sizes = zip(axes, mask.shape, strict=True)
            window = tuple(frame if letter == "t" else slice(0, size) for letter, size in sizes)
            copy_source(mask, axes, f"{folder.location}/mask.zarr", [window])
            source = open_scribbles(f"{folder.location}/mask.zarr", canvas, options)
            source.name = "the mask"
    # Reading an array here costs less than sending it to a cluster.
    executor = Executor(progress, locally=is_in_memory)
    raster, pixels = rasterize(source, chunked, executor, {} if cache is None else cache)
    table = class_table(source, sorted(pixels), options.classes or {})
    _require_classes(source, list(table.values()), fewest_classes, image)
    return Strokes(
        classes=tuple(table.values()),
        pixels=tuple(pixels[key] for key in table),
        skipped=dict(+source.skipped),
        location=location,
        _is_mask=not is_document(scribbles),
        _canvas=canvas,
        _raster=raster.with_keys({key: number for number, key in enumerate(table, 1)}),
    )


def _require_reusable(strokes: Strokes, canvas: Canvas, options: ScribbleOptions) -> None:
    def place(canvas: Canvas) -> tuple[object, ...]:
        return canvas.grid.shape, canvas.grid.corner, canvas.grid.scale, canvas.time

    if place(strokes._canvas) != place(canvas):
        raise InputError("these strokes were read for another shape, region, scale or time point")
    given = list(ScribbleOptions.among(vars(options)).given())
    if given:
        raise InputError(f"these strokes are already read; give `{given[0]}=` to read_strokes")


def _cut_to_region(strokes: Strokes, whole: Image, chunked: ChunkedImage) -> Strokes:
    """Return the strokes of a `whole` image on the chunks of its region, with the rest beyond."""
    grid = chunked.image.grid
    region = Box.of_shape(grid.shape).shifted(grid.corner)
    raster = strokes._raster
    outside = raster.retiled(raster.tiling, hidden=region)
    beyond = Beyond(whole, with_chunks(strokes, outside.chunks)) if outside.chunks else None
    return dataclasses.replace(
        strokes,
        _canvas=Canvas.of(chunked.image),
        _raster=raster.retiled(chunked.chunks, region.start),
        _beyond=beyond,
    )


def _require_classes(
    source: Scribbles, classes: list[LabelClass], fewest: int, image: Image
) -> None:
    if len(classes) >= fewest:
        return
    held = f"only one class ({classes[0].name})" if classes else "no strokes"
    counts = (+source.skipped).items()
    reasons = [f"{count} {reason}" for reason, count in counts if not reason.startswith("class ")]
    skipped = f" (skipped: {', '.join(reasons)})" if reasons else ""
    remedy = "draw strokes of at least two classes"
    if image.grid.is_cut:
        remedy = "choose a `region=` that holds strokes of at least two classes"
    elif source.skipped["off the image"]:
        shape = image.grid.level_shapes[0][1:]
        remedy = f"check that they were drawn on this image, of shape {shape}"
    elif isinstance(source, MaskScribbles) and classes:
        remedy += ", or if 0 is a class too, name another value with `unlabelled=`"
    raise InputError(f"{source.name} has {held} on the image{skipped}; {remedy}")
