"""An image as the pipeline sees it: channels over a working grid, read by window anywhere."""

import copy
import dataclasses
import functools
import math
import os
import threading
import uuid
from collections.abc import Sequence
from typing import Any

import numpy as np
import zarr

from tiledseg.box import Box, Triple, triple
from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.block import Block
from tiledseg.io.hashing import digest
from tiledseg.io.images import arrays, ome_zarr, open_source, reading
from tiledseg.io.images.lazy_stores import store_behind
from tiledseg.io.images.orientation import oriented
from tiledseg.io.images.source import LazyArray, Source, choose_series, resolve_axes
from tiledseg.io.images.timing import Timing
from tiledseg.io.no_data import decisive_channels, differs_from, sample_pixels, varies_like_data
from tiledseg.io.options import (
    coarsest_level,
    require_possible_nodata,
    require_time_axis,
    resolve_channels,
    resolve_grid,
    resolve_names,
    resolve_times,
)
from tiledseg.io.resampling import resample
from tiledseg.options.declare import takes
from tiledseg.options.groups import ImageOptions

_ALPHA_SIDE = 512


class SourceHandle:
    """A file or an array. A file travels as its location, and each process opens it once.

    `orientation` is the option of that name, and `is_mask` is as for `open_source`.
    """

    def __init__(
        self,
        target: Any,
        series: int | None = None,
        orientation: str | None = None,
        is_mask: bool = False,
    ) -> None:
        self.location: str | None = None
        self._how = series, is_mask, orientation
        self._token = uuid.uuid4().hex
        if storage.is_path(target):
            self.location = storage.locate(target)
        elif isinstance(target, zarr.Array):
            self.location = ome_zarr.location_of(target)
        else:
            self.location = store_behind(target)
        if self.location is None:
            choose_series([""], series, self.name)
            is_zarr = isinstance(target, zarr.Array)
            self._held = ome_zarr.wrap_zarr(target, None) if is_zarr else arrays.wrap_array(target)

    @property
    def name(self) -> str:
        """What to call it in a message."""
        return self.location or "the array"

    def open(self) -> Source:
        """Return the source, reopened if the file has changed."""
        if self.location is None:
            return self._held
        # A forked process would share its parent's position in the open file.
        stamp: tuple[Any, ...] = (self._token, os.getpid())
        if os.path.isfile(self.location):
            status = os.stat(self.location)
            stamp += (status.st_mtime_ns, status.st_size, status.st_ino)
        with _opening:
            return _open_once(self.location, *self._how, stamp)


_opening = threading.Lock()


@functools.lru_cache(maxsize=3)
def _open_once(
    location: str, series: int | None, is_mask: bool, orientation: str | None, stamp: object
) -> Source:
    return oriented(open_source(location, series, is_mask), orientation)


def read_window(
    array: LazyArray, axes: str, box: Box, time: int = 0, channels: slice = slice(None)
) -> np.ndarray:
    """Read ``(channels, z, y, x)`` in native byte order, and in a type that numba takes.

    The result is a masked array if the source gives one.
    """
    parts = dict(zip("zyx", box.slices, strict=True), t=slice(time, time + 1), c=channels)
    window = array[tuple(parts.get(letter, slice(None)) for letter in axes)]
    window = window.compute() if hasattr(window, "dask") else window
    pixels = window if np.ma.isMaskedArray(window) else np.asarray(window)
    order = sorted(range(len(axes)), key=lambda axis: "t?czyx".index(axes[axis]))
    return pixels.transpose(order).reshape(-1, *box.shape).astype(_usable(pixels.dtype), copy=False)


def _usable(dtype: np.dtype) -> np.dtype:
    native = dtype.newbyteorder("=")
    return np.dtype({"bool": "u1", "float16": "f4", "float128": "f8"}.get(native.name, native))


class Image:
    """A file or array, with its options resolved. Make one with `open_image`.

    Attributes
    ----------
    grid : Grid
        The working grid.
    channels : tuple of int
        The stored channels that are used, in order.
    time : int
        The time point that is read.
    times : tuple of int, or None
        If a movie was asked for, its time points. Use `at_time` for each.
    timing : Timing or None
        When the file's frames were taken, if it says.
    channel_names : tuple of str
        One for each stored channel, which may be empty; or none at all.
    dtype : numpy.dtype
        As stored.
    rgb : bool or None
        Whether the channels are red, green and blue; None if the file does not say.
    """

    def __init__(self, target: Any, options: ImageOptions) -> None:
        self.options = options
        self.owner: Any = None  # The temporary folder that the file is in, if any.
        self.handle = SourceHandle(target, options.series, options.orientation)
        self.original: Image | None = None  # What this is a copy of.
        self.labelled_array = target if arrays.is_xarray(target) else None
        source, name = self.handle.open(), self.handle.name
        self.dtype = source.levels[0].dtype
        if self.dtype.kind not in "biuf" or 0 in source.levels[0].shape:
            raise InputError(
                f"{name} holds {self.dtype} in shape {source.levels[0].shape}; "
                "an image needs pixels that are integers or floats"
            )
        self.axes, guessed = resolve_axes(source, options.axes, name)
        self.frame_count = source.levels[0].shape[self.axes.index("t")] if "t" in self.axes else 1
        times = resolve_times(self.axes, source.levels[0].shape, options.time, name)
        self.time, self.times = (
            times[0],
            times if isinstance(options.time, str | list) else None,
        )
        self.grid, self._level = resolve_grid(source, self.axes, options, name)
        self._level_shape = source.levels[self._level].shape
        count = math.prod(n for n, a in zip(self._level_shape, self.axes, strict=True) if a == "c")
        if guessed and count > 1:
            source = dataclasses.replace(source, rgb=(0, 1, 2), alpha=3 if count == 4 else None)
        self.channel_names = resolve_names(source.channel_names, count)
        self.timing = self._timing(source)
        chosen, nodata = None, options.nodata
        if (given := options.channels) is not None:
            chosen = resolve_channels(self.channel_names, given, name)
        alpha = source.alpha if self.axes.count("c") == 1 and count > 1 else None
        self.alpha_is_data = source.alpha_is_data
        if alpha is not None and alpha not in (chosen or ()) and self.alpha_is_data is None:
            # A coarse level shows all of the image, where windows might miss a narrow strip.
            shapes = self.grid.level_shapes
            level = max((n for n, s in enumerate(shapes) if max(s[1:]) >= _ALPHA_SIDE), default=0)
            samples = self._sample(Box.of_shape(shapes[0]), slice(None))
            if level and not samples[alpha].any():
                samples = self._sample(Box.of_shape(shapes[level]), slice(None), level)
            self.alpha_is_data = varies_like_data(samples, alpha, source.opaque_share)
        source = dataclasses.replace(source, alpha=None if self.alpha_is_data else alpha)
        self.channels = _choose_channels(source, count, chosen, name)
        self.rgb = None if source.rgb is None else self.channels == source.rgb
        self._nodata = None if nodata == "none" else source.nodata if nodata is None else nodata
        self._obeys_masks = nodata != "none"
        self._alpha = None if nodata == "none" or source.alpha in self.channels else source.alpha
        self.block_shape, self.stored_shape = source.block_shape, source.levels[0].shape
        self._decisive: list[int] | None = None
        if self.handle.location:  # An array is not read until it has been copied.
            self._decisive_channels()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"labelled_array": None, "original": None}

    def __copy__(self) -> "Image":
        image = object.__new__(Image)
        vars(image).update(vars(self))  # Unlike a pickle, a copy keeps the arrays in memory.
        return image

    @property
    def bytes_per_pixel(self) -> int:
        """Memory that a read takes for each pixel."""
        wanted = self.channels_read
        itemsize = 4 if self.grid.exact_scale else self.dtype.itemsize
        return (max(wanted) - min(wanted) + 1) * itemsize

    @property
    def read_dtype(self) -> np.dtype:
        """The type of what `read` returns, which resampling can change."""
        is_resampled = self.grid.level_shapes[self._level] != self.grid.whole_shape
        return np.dtype(np.float32) if is_resampled else _usable(self.dtype)

    @property
    def files(self) -> list[str]:
        """The file or folder, and any others that it depends on; none for an array."""
        return [self.handle.location, *self.handle.open().parts] if self.handle.location else []

    def signature(self) -> str:
        """Return a hash of the sizes and times of the image's files."""
        first, *others = map(storage.signature, self.files)
        return digest(first, others) if others else first

    @property
    def footprint(self) -> Box:
        """The level-0 pixels that the working grid is made from."""
        grid = self.grid
        reach = np.ceil(grid.scale) * (grid.whole_shape != grid.level_shapes[0])
        start = np.multiply(grid.corner, grid.scale) - reach
        stop = np.ceil(np.add(grid.corner, grid.shape) * grid.scale) + reach
        return Box(triple(start), triple(stop)) & Box.of_shape(grid.level_shapes[0])

    def read(self, box: Box) -> Block:
        """Read a window of the working grid."""
        if self.owner:  # The chunks of a deleted zarr would read as zeros.
            self.owner.require_present()
        whole = box.shifted(self.grid.corner)
        shape = self.grid.level_shapes[self._level]
        factors = np.multiply(self.grid.scale, shape) / self.grid.level_shapes[0]
        with reading(self.handle.name):
            if shape == self.grid.whole_shape:
                block = self._read_stored(whole)
            else:
                factors = np.where(np.isclose(factors, 1, 1e-9, 0), 1, factors)
                block = resample(self._read_stored, shape, factors.tolist(), whole)
        return Block(box, block.pixels, block.valid)

    def with_coordinates(self, array: Any) -> Any:
        """Return an array on the working grid as it is, or for xarray input as a DataArray."""
        if self.labelled_array is None:
            return array
        return arrays.like_xarray(
            array, self.labelled_array, self.axes, self.grid, self.times or self.time
        )

    def moved_to(self, location: str) -> "Image":
        """Return this image, read from a copy of it."""
        image = Image(location, self.options)
        image.labelled_array, image.original = self.labelled_array, self
        image.timing = self.timing
        return image

    def at_time(self, time: int) -> "Image":
        """Return one frame."""
        image = copy.copy(self)
        image.time, image.times, image.options = time, None, self.options.updated(time=time)
        return image

    def at_times(self, times: Sequence[int]) -> "Image":
        """Return some frames as a movie."""
        image = self.at_time(times[0])
        image.times, image.options = tuple(times), self.options.updated(time=list(times))
        return image

    def uncropped(self) -> "Image | None":
        """Return this image without its `region`; None if only a copy of the region is left."""
        if self.original:
            return self.original.uncropped()
        if self.handle.open().is_partial:
            return None
        image = copy.copy(self)
        image.grid = dataclasses.replace(self.grid, shape=self.grid.whole_shape, corner=(0, 0, 0))
        image.options = self.options.updated(region=None)
        return image

    def reduced(self, factor: int) -> "Image":
        """Return this image with pixels `factor` times as large in y and x, from its pyramid."""
        grid, factors = self.grid, (1, factor, factor)

        def shrunk(sizes: Triple) -> Triple:
            return triple(-(-np.array(sizes) // factors))

        image = copy.copy(self)
        image.grid = dataclasses.replace(
            grid,
            shape=shrunk(grid.shape),
            whole_shape=shrunk(grid.whole_shape),
            corner=triple(np.floor_divide(grid.corner, factors)),
            exact_scale=tuple(np.multiply(grid.scale, factors).tolist()),
        )
        wanted = triple(np.floor_divide(grid.whole_shape, factors))
        image._level = coarsest_level(grid.level_shapes, wanted)
        image._level_shape = self.handle.open().levels[image._level].shape
        return image

    @property
    def channels_read(self) -> list[int]:
        """The stored channels that a read needs: those in use, and any alpha."""
        return [*self.channels, *(() if self._alpha is None else (self._alpha,))]

    def _timing(self, source: Source) -> Timing | None:
        # An xarray has decoded its dates, even where its pixels are read from the store behind it.
        if self.labelled_array is not None:
            source = arrays.wrap_array(self.labelled_array)
        fits = source.timing and len(source.timing.stamps) in (0, self.frame_count)
        return source.timing if fits and "t" in self.axes else None

    def _sample(self, box: Box, channels: slice, number: int = 0) -> np.ndarray:
        level = self.handle.open().levels[number]
        with reading(self.handle.name):
            return sample_pixels(
                lambda w: read_window(level, self.axes, w, self.time, channels), box
            )

    def _decisive_channels(self) -> list[int]:
        """Return the positions in `channels` at which the no-data value alone marks a pixel."""
        if self._decisive is None:
            decisive = []
            if self._nodata is not None and not np.isnan(self._nodata) and len(self.channels) > 1:
                span, chosen = self._channel_span()
                is_photograph = (
                    self.dtype == np.uint8 and len(chosen) == 3 and self.rgb is not False
                )
                samples = self._sample(self.footprint, span)[chosen]
                decisive = decisive_channels(samples, self._nodata, is_photograph)
            self._decisive = decisive  # Only now, because other threads may be reading.
        return self._decisive

    def _channel_span(self) -> tuple[slice, list[int]]:
        """Return the stored channels to read, and the positions of `channels` among them."""
        wanted, has_one_axis = self.channels_read, self.axes.count("c") == 1
        span = slice(min(wanted), max(wanted) + 1) if has_one_axis else slice(0, None)
        return span, [channel - span.start for channel in self.channels]

    def _read_stored(self, box: Box) -> Block:
        level = self.handle.open().levels[self._level]
        if level.shape != self._level_shape:
            raise InputError(f"{self.handle.name} changed its shape while it was in use")
        span, chosen = self._channel_span()
        stored = read_window(level, self.axes, box, self.time, span)
        tests: list[Any] = []
        if np.ma.isMaskedArray(stored):
            if self._obeys_masks:
                tests.append(~np.ma.getmaskarray(stored)[chosen].any(axis=0))
            stored = np.ma.getdata(stored)
        in_order = chosen == list(range(len(chosen)))
        pixels = stored[: len(chosen)] if in_order else stored[chosen]
        if pixels.dtype.kind == "f":
            tests.append(np.isfinite(pixels).all(axis=0))
        if self._nodata is not None:
            differs = differs_from(pixels, self._nodata)
            tests += [differs.any(axis=0), *differs[self._decisive_channels()]]
        if self._alpha is not None:
            tests.append(stored[self._alpha - span.start] != 0)
        return Block(box, pixels, functools.reduce(np.logical_and, tests) if tests else None)


def _choose_channels(
    source: Source, count: int, given: Sequence[int] | None, name: str
) -> tuple[int, ...]:
    if given is None:
        channels = tuple(channel for channel in range(count) if channel != source.alpha)
        return source.rgb if source.rgb and len(channels) == 3 else channels
    if not len(given) or len(set(given)) < len(given) or not set(given) <= set(range(count)):
        raise InputError(f"`channels=` must be different numbers from 0 to {count - 1} for {name}")
    return triple(given)


@takes(ImageOptions)
def open_image(image: object, **options: object) -> Image:
    """Open an image lazily.

    Parameters
    ----------
    image : path, URL, or numpy, zarr, dask or xarray array
        An `Image` is returned as it is.

    Returns
    -------
    Image
    """
    return image_with(image, ImageOptions.of(options))


def image_with(image: object, options: ImageOptions) -> Image:
    """Do `open_image`'s work, with the image's part of any options."""
    given = ImageOptions.among(vars(options))
    if isinstance(image, Image):
        if given.given():
            raise InputError("this image is already open; give its options to open_image")
        return image
    opened = Image(image, given)
    require_possible_nodata(opened.dtype, given, opened.handle.name)
    # Movies are often saved as channels or bands, but colours and named markers are no frames.
    are_markers = any(opened.channel_names) and not opened.grid.georeference
    is_plain = len(opened.channels) == 1 or bool(opened.rgb) or are_markers
    require_time_axis(opened.axes, opened.stored_shape, is_plain, given, opened.handle.name)
    return opened
