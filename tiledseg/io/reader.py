"""Reading an image's working grid: its level, its channels, and which pixels have data."""

import functools
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from tiledseg.box import Box, triple
from tiledseg.errors import InputError
from tiledseg.grid import Grid
from tiledseg.io.block import Block
from tiledseg.io.images import reading
from tiledseg.io.no_data import (
    decisive_channels,
    differs_from,
    real_range,
    sample_pixels,
    usual_fills,
    varies_like_data,
)
from tiledseg.io.resampling import resample
from tiledseg.io.source_handle import SourceHandle, read_window, usable_dtype

_ALPHA_SIDE = 512


class Owner(Protocol):
    """A temporary folder, which lasts as long as something refers to it."""

    def require_present(self) -> None:
        """Raise if it has been deleted."""


@dataclass
class Reader:
    """How the pixels of one frame of an `Image` are read.

    Attributes
    ----------
    handle : SourceHandle
    axes, dtype, grid, time, channels
        See `Image`.
    level : int
        The stored level that the grid is made from.
    level_shape : tuple of int
        Its shape when the image was opened.
    block_shape : tuple of int
        See `Source`.
    nodata : float or None
    alpha : int or None
        The stored channel that is 0 where there is no data.
    alpha_is_data : bool or None
        Whether a channel that is tagged as alpha holds data; None if that did not matter.
    obeys_masks : bool
    is_photograph : bool
    owner : Owner or None
        The temporary folder that the file is in.
    decisive : list of int, or None
        What `decisive_channels` found.
    real : tuple of float, or None
        The `real_range`, once a value that looks like a fill has been met.
    """

    handle: SourceHandle
    axes: str
    dtype: np.dtype
    grid: Grid
    time: int
    channels: tuple[int, ...]
    level: int
    level_shape: tuple[int, ...]
    block_shape: tuple[int, ...]
    nodata: float | None
    alpha: int | None
    alpha_is_data: bool | None
    obeys_masks: bool
    is_photograph: bool
    owner: Owner | None = None
    decisive: list[int] | None = None
    real: tuple[float, float] | None = None

    @property
    def channels_read(self) -> list[int]:
        """The stored channels that a read needs: those in use, and any alpha."""
        return list(self.channels) if self.alpha is None else [*self.channels, self.alpha]

    @property
    def bytes_per_pixel(self) -> int:
        """Memory that a read takes for each pixel."""
        wanted = self.channels_read
        itemsize = 4 if self.grid.exact_scale else self.dtype.itemsize
        return (max(wanted) - min(wanted) + 1) * itemsize

    @property
    def read_dtype(self) -> np.dtype:
        """The type of what `read` returns."""
        return np.dtype(np.float32) if self._is_resampled else usable_dtype(self.dtype)

    @property
    def footprint(self) -> Box:
        """The level-0 pixels that the working grid is made from."""
        grid = self.grid
        is_full_size = grid.whole_shape == grid.level_shapes[0]
        reach = 0 if is_full_size else np.ceil(grid.scale)
        start = np.multiply(grid.corner, grid.scale) - reach
        stop = np.ceil(np.add(grid.corner, grid.shape) * grid.scale) + reach
        return Box(triple(start), triple(stop)) & Box.of_shape(grid.level_shapes[0])

    def read(self, box: Box) -> Block:
        """Read a window of the working grid."""
        if self.owner:  # The chunks of a deleted zarr would read as zeros.
            self.owner.require_present()
        uncut = box.shifted(self.grid.corner)
        with reading(self.handle.name):
            block = self._read_resampled(uncut) if self._is_resampled else self._read_stored(uncut)
        return Block(box, block.pixels, block.valid)

    def decisive_channels(self) -> list[int]:
        """Return the positions in `channels` at which the no-data value alone marks a pixel."""
        if self.decisive is None:
            decisive = []
            if self.nodata is not None and not np.isnan(self.nodata) and len(self.channels) > 1:
                decisive = decisive_channels(self._samples(), self.nodata, self.is_photograph)
            self.decisive = decisive  # Only now, because other threads may be reading.
        return self.decisive

    def _samples(self) -> np.ndarray:
        span, chosen = self._channel_span()
        return _sample(self.handle, self.axes, self.time, self.footprint, channels=span)[chosen]

    def _undeclared_fills(self, pixels: np.ndarray) -> np.ndarray | None:
        """Return where a channel has a usual fill value that no real value comes near."""
        is_fill = usual_fills(pixels)
        if is_fill is None:
            return None
        self.real = self.real or real_range(self._samples(), self.nodata)
        low, high = self.real
        is_fill &= (pixels < low) | (pixels > high)
        return np.asarray(is_fill.any(axis=0))

    @property
    def _is_resampled(self) -> bool:
        return self.grid.level_shapes[self.level] != self.grid.whole_shape

    def _channel_span(self) -> tuple[slice, list[int]]:
        """Return the stored channels to read, and the positions of `channels` among them."""
        wanted = self.channels_read
        has_one_axis = self.axes.count("c") == 1
        span = slice(min(wanted), max(wanted) + 1) if has_one_axis else slice(0, None)
        return span, [channel - span.start for channel in self.channels]

    def _read_resampled(self, box: Box) -> Block:
        shape = self.grid.level_shapes[self.level]
        factors = np.multiply(self.grid.scale, shape) / self.grid.level_shapes[0]
        factors = np.where(np.isclose(factors, 1, rtol=1e-9, atol=0), 1, factors)
        return resample(self._read_stored, shape, factors.tolist(), box)

    def _read_stored(self, box: Box) -> Block:
        level = self.handle.open().levels[self.level]
        if level.shape != self.level_shape:
            raise InputError(f"{self.handle.name} changed its shape while it was in use")
        span, chosen = self._channel_span()
        stored = read_window(level, self.axes, box, self.time, span)
        conditions = []  # A pixel has data if it meets them all.
        if np.ma.isMaskedArray(stored):
            if self.obeys_masks:
                conditions.append(~np.ma.getmaskarray(stored)[chosen].any(axis=0))
            stored = np.ma.getdata(stored)
        in_order = chosen == list(range(len(chosen)))
        pixels = stored[: len(chosen)] if in_order else stored[chosen]
        if pixels.dtype.kind == "f":
            conditions.append(np.isfinite(pixels).all(axis=0))
        if self.nodata is not None:
            differs = differs_from(pixels, self.nodata)
            conditions += [differs.any(axis=0), *differs[self.decisive_channels()]]
        if self.obeys_masks and (is_fill := self._undeclared_fills(pixels)) is not None:
            conditions.append(~is_fill)
        if self.alpha is not None:
            conditions.append(stored[self.alpha - span.start] != 0)
        valid = np.asarray(functools.reduce(np.logical_and, conditions)) if conditions else None
        return Block(box, pixels, valid)


def alpha_holds_data(handle: SourceHandle, axes: str, time: int, grid: Grid, alpha: int) -> bool:
    """Return whether the values of a channel that is tagged as alpha belie the tag."""
    shapes = grid.level_shapes
    samples = _sample(handle, axes, time, Box.of_shape(shapes[0]))
    # A coarse level shows all of the image, where windows might miss a narrow strip.
    large = [level for level, shape in enumerate(shapes) if max(shape[1:]) >= _ALPHA_SIDE]
    coarse = max(large, default=0)
    if coarse and not samples[alpha].any():
        samples = _sample(handle, axes, time, Box.of_shape(shapes[coarse]), level=coarse)
    return varies_like_data(samples, alpha, handle.open().opaque_share)


def _sample(
    handle: SourceHandle,
    axes: str,
    time: int,
    box: Box,
    *,
    level: int = 0,
    channels: slice = slice(None),
) -> np.ndarray:
    array = handle.open().levels[level]
    with reading(handle.name):
        return sample_pixels(lambda window: read_window(array, axes, window, time, channels), box)
