"""An image as the pipeline sees it: channels over a working grid, read by window anywhere."""

import copy
import dataclasses
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from tiledseg.box import Box, divide_up, triple
from tiledseg.errors import InputError
from tiledseg.grid import Grid
from tiledseg.io import storage
from tiledseg.io.block import Block
from tiledseg.io.hashing import digest
from tiledseg.io.images import arrays
from tiledseg.io.images.axes import axis_size, resolve_axes
from tiledseg.io.images.datasets import as_one_array
from tiledseg.io.images.source import LazyArray, Source
from tiledseg.io.images.timing import Timing
from tiledseg.io.names import file_and_series
from tiledseg.io.options import (
    choose_channels,
    coarsest_level,
    require_possible_nodata,
    require_time_axis,
    resolve_channels,
    resolve_grid,
    resolve_names,
    resolve_nodata,
    resolve_times,
)
from tiledseg.io.reader import Owner, Reader, alpha_holds_data
from tiledseg.io.source_handle import SourceHandle
from tiledseg.json_types import Record
from tiledseg.options.declare import takes
from tiledseg.options.groups import ImageOptions

if TYPE_CHECKING:
    from xarray import DataArray

Array = TypeVar("Array", bound=LazyArray)


class Image:
    """A file or array, with its options resolved. Make one with `open_image`.

    Attributes
    ----------
    options : ImageOptions
    axes : str
        One of ``tczyx`` for each stored axis, or ``?`` for an unnamed one of length 1.
    stored_shape : tuple of int
        Of level 0, along `axes`.
    dtype : numpy.dtype
        As stored.
    channels : tuple of int
        The stored channels that are used, in order.
    channel_names : tuple of str
        One for each stored channel, which may be empty; or none at all.
    rgb : bool or None
        Whether the channels are red, green and blue; None if the file does not say.
    frame_count : int
        The time points that are stored.
    times : tuple of int, or None
        If a movie was asked for, its time points. Use `at_time` for each.
    timing : Timing or None
        When the file's frames were taken, if it says.
    """

    def __init__(self, target: object, options: ImageOptions) -> None:
        self.options = options
        target = as_one_array(target)
        self._original: Image | None = None  # What this is a copy of.
        self._xarray: DataArray | None = target if arrays.is_xarray(target) else None
        if isinstance(target, SourceHandle):
            handle = target
        else:
            handle = SourceHandle(target, options.series, options.orientation)
        source = handle.open()
        self.dtype = source.dtype
        self.stored_shape = source.shape
        if self.dtype.kind not in "biuf" or 0 in source.shape:
            raise InputError(
                f"{handle.name} holds {self.dtype} in shape {source.shape}; "
                "an image needs pixels that are integers or floats"
            )
        self.axes, is_colour_inferred = resolve_axes(source, options.axes, handle.name)
        self.frame_count = axis_size(source.shape, self.axes, "t")
        times = resolve_times(self.axes, source.shape, options.time, handle.name)
        self.times = times if isinstance(options.time, str | list) else None
        self.timing = self._timing(source)
        grid, level = resolve_grid(source, self.axes, options, handle.name)

        level_shape = source.levels[level].shape
        sizes = zip(self.axes, level_shape, strict=True)
        count = math.prod(size for letter, size in sizes if letter == "c")
        if is_colour_inferred and count > 1:
            source = dataclasses.replace(source, rgb=(0, 1, 2), alpha=3 if count == 4 else None)
        self.channel_names = resolve_names(source.channel_names, count)
        chosen = resolve_channels(self.channel_names, options.channels, handle.name)
        alpha = source.alpha if self.axes.count("c") == 1 and count > 1 else None
        alpha_is_data = source.alpha_is_data
        if alpha is not None and alpha not in (chosen or ()) and alpha_is_data is None:
            alpha_is_data = alpha_holds_data(handle, self.axes, times[0], grid, alpha)
        if alpha_is_data:
            alpha = None
        self.channels = choose_channels(count, source.rgb, alpha, chosen, handle.name)
        self.rgb = None if source.rgb is None else self.channels == source.rgb

        obeys_masks = options.nodata != "none"
        has_three_bytes = self.dtype == np.uint8 and len(self.channels) == 3
        self._reader = Reader(
            handle=handle,
            axes=self.axes,
            dtype=self.dtype,
            grid=grid,
            time=times[0],
            channels=self.channels,
            level=level,
            level_shape=level_shape,
            block_shape=source.block_shape,
            nodata=resolve_nodata(source, options),
            alpha=alpha if obeys_masks and alpha not in self.channels else None,
            alpha_is_data=alpha_is_data,
            obeys_masks=obeys_masks,
            is_photograph=has_three_bytes and self.rgb is not False,
        )
        if handle.location:  # An array is not read until it has been copied.
            self._reader.decisive_channels()

    def __repr__(self) -> str:
        shape = (len(self.channels), *self.grid.spatial_shape)
        axes = "c" + "zyx"[-self.grid.ndim :]
        return f"<tiledseg.Image of {self.name}: {axes} {shape}, {self.dtype}>"

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_xarray": None, "_original": None}

    def __copy__(self) -> "Image":
        image = object.__new__(Image)
        vars(image).update(vars(self))  # Unlike a pickle, a copy keeps the arrays in memory.
        image._reader = copy.copy(self._reader)
        return image

    @property
    def grid(self) -> Grid:
        """The working grid."""
        return self._reader.grid

    @property
    def time(self) -> int:
        """The time point that is read."""
        return self._reader.time

    @property
    def location(self) -> str | None:
        """The absolute path or the URL; None for an array in memory."""
        return self._reader.handle.location

    @property
    def name(self) -> str:
        """What messages call it: its location, or "the array"."""
        return self._reader.handle.name

    @property
    def files(self) -> list[str]:
        """The file or folder, and any others that it depends on; none for an array."""
        if self.location is None:
            return []
        return [self.location, *self._reader.handle.open().parts]

    @property
    def read_dtype(self) -> np.dtype:
        """The type of what `read` returns, which resampling can change."""
        return self._reader.read_dtype

    def read(self, box: Box) -> Block:
        """Read a window of the working grid.

        Parameters
        ----------
        box : tiledseg.box.Box
            In working pixels, along z, y and x.

        Returns
        -------
        Block
            Its `pixels` have the shape ``(channels, z, y, x)``. Its `valid` says which
            ``(z, y, x)`` have data, and is None if all do.

        Examples
        --------
        >>> image = open_image(np.arange(12).reshape(3, 4), nodata=5)
        >>> block = image.read(Box((0, 1, 0), (1, 2, 3)))
        >>> block.pixels.tolist(), block.valid.tolist()
        ([[[[4, 5, 6]]]], [[[True, False, True]]])
        """
        return self._reader.read(box)

    def at_time(self, time: int) -> "Image":
        """Return one frame.

        Parameters
        ----------
        time : int
            A time point of the file, from 0.

        Returns
        -------
        Image

        Examples
        --------
        >>> movie = open_image(np.zeros((5, 8, 8)), axes="tyx", time="all")
        >>> frame = movie.at_time(3)
        >>> frame.time, frame.times
        (3, None)
        """
        image = copy.copy(self)
        image.options = self.options.updated(time=time)
        image.times = None
        image._reader.time = time
        return image

    def at_times(self, times: Sequence[int]) -> "Image":
        """Return some frames as a movie.

        Parameters
        ----------
        times : sequence of int
            Time points of the file, in rising order.

        Returns
        -------
        Image

        Examples
        --------
        >>> movie = open_image(np.zeros((5, 8, 8)), axes="tyx", time="all")
        >>> movie.at_times([1, 4]).times
        (1, 4)
        """
        image = self.at_time(times[0])
        image.options = self.options.updated(time=list(times))
        image.times = tuple(times)
        return image

    def _timing(self, source: Source) -> Timing | None:
        # An xarray has decoded its dates, even where its pixels are read from the store behind it.
        timing = source.timing if self._xarray is None else arrays.wrap_array(self._xarray).timing
        if timing and "t" in self.axes and len(timing.stamps) in (0, self.frame_count):
            return timing
        return None


@takes(ImageOptions)
def open_image(image: object, **options: object) -> Image:
    """Open an image lazily.

    Parameters
    ----------
    image : path, URL, or numpy, zarr, dask or xarray array
        Or a Dataset or DataTree, or a list of files in one folder. An `Image` is returned as it is.

    Returns
    -------
    Image

    Examples
    --------
    >>> pixels = np.zeros((5, 60, 80), np.uint16)
    >>> image = open_image(pixels, axes="cyx", channels=[0, 3], region=(10, 0, 40, 30))
    >>> image.channels, image.grid.spatial_shape
    ((0, 3), (30, 40))
    """
    return image_with(image, ImageOptions.of(options))


def image_with(image: object, options: ImageOptions) -> Image:
    """Do `open_image`'s work, with the image's part of any options."""
    given = ImageOptions.among(vars(options))
    if isinstance(image, Image):
        if given.given():
            raise InputError("this image is already open; give its options to open_image")
        return image
    if storage.is_path(image):
        image, series = file_and_series(storage.locate(image))
        given = given if series is None else given.updated(series=series)
    opened = Image(image, given)
    require_possible_nodata(opened.dtype, given, opened.name)
    # Movies are often saved as channels or bands, but colours and named markers are no frames.
    are_markers = any(opened.channel_names) and not opened.grid.georeference
    is_plain = len(opened.channels) == 1 or bool(opened.rgb) or are_markers
    require_time_axis(opened.axes, opened.stored_shape, is_plain, given, opened.name)
    return opened


def reader_of(image: Image) -> Reader:
    """Return how an image's pixels are stored and read."""
    return image._reader


def signature_of(image: Image) -> str:
    """Return a hash of the sizes and times of an image's files."""
    first, *others = map(storage.signature, image.files)
    return digest(first, others) if others else first


def with_coordinates(
    image: Image, array: Array, classes: Sequence[str] = (), attributes: Record | None = None
) -> "Array | DataArray":
    """Return an array on the working grid as it is, or for xarray input as a DataArray."""
    if image._xarray is None:
        return array
    time = image.times or image.time
    described = arrays.like_xarray(array, image._xarray, image.axes, image.grid, time)
    if "class" in described.dims:
        described = described.assign_coords({"class": list(classes)})
    return described.assign_attrs(attributes or {})


def moved_to(image: Image, location: str, owner: Owner | None) -> Image:
    """Return an image that is read from a copy of it, which `owner` keeps if it is temporary."""
    moved = Image(location, image.options)
    moved.timing = image.timing
    moved._xarray = image._xarray
    moved._original = image
    moved._reader.owner = owner
    return moved


def reopened(image: Image, options: ImageOptions) -> Image:
    """Return an image's file or array with other options, but the same series and orientation."""
    if image._original:
        return reopened(image._original, options)
    other = Image(image._reader.handle, options)
    other.timing = image.timing
    other._xarray = image._xarray
    other._reader.owner = image._reader.owner
    return other


def uncropped(image: Image) -> Image | None:
    """Return an image without its `region`; None if only a copy of the region is left."""
    if image._original:
        return uncropped(image._original)
    if image._reader.handle.open().is_partial:
        return None
    grid = image.grid
    whole = copy.copy(image)
    whole.options = image.options.updated(region=None)
    whole._reader.grid = dataclasses.replace(grid, shape=grid.whole_shape, corner=(0, 0, 0))
    return whole


def reduced(image: Image, factor: int) -> Image:
    """Return an image with pixels `factor` times as large in y and x, from its pyramid."""
    grid = image.grid
    factors = (1, factor, factor)
    smaller = copy.copy(image)
    reader = smaller._reader
    reader.grid = dataclasses.replace(
        grid,
        shape=triple(map(divide_up, grid.shape, factors)),
        whole_shape=triple(map(divide_up, grid.whole_shape, factors)),
        corner=triple(np.floor_divide(grid.corner, factors)),
        exact_scale=tuple(np.multiply(grid.scale, factors).tolist()),
    )
    wanted = triple(np.floor_divide(grid.whole_shape, factors))
    reader.level = coarsest_level(grid.level_shapes, wanted)
    reader.level_shape = reader.handle.open().levels[reader.level].shape
    return smaller
