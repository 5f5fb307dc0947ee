"""Scribbles as an integer, palette or colour image."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import ImageColor

from tiledseg.box import Box, Tiling, Triple, triple
from tiledseg.classes import MAX_VALUE
from tiledseg.errors import InputError
from tiledseg.grid import Grid
from tiledseg.io import storage
from tiledseg.io.image import SourceHandle, read_window
from tiledseg.io.images import open_source, picture, reading
from tiledseg.io.images.source import Source
from tiledseg.io.options import spatial_shape
from tiledseg.io.resampling import pool_largest
from tiledseg.io.scribbles.base import UNSCRIBBLED, ClassKey

_GREY = 0x010101


def open_mask(location: str, series: int | None = None) -> Source:
    """Open an image file for its values, not its looks."""
    with reading(location):
        if storage.exists(location) and not storage.is_folder(location):
            with storage.open_binary(location) as file:
                start = file.read(8)
            if start.startswith(picture.JPEG_SIGNATURE):
                raise InputError(
                    f"{location} is a JPEG, whose compression smears strokes into very many "
                    "colours; save the mask as PNG or TIFF"
                )
            if start.startswith(picture.SIGNATURES):
                return picture.open_picture(location, keep_indices=True)
    return open_source(location, series)


class MaskScribbles:
    """A mask with the shape of the working grid or of any pyramid level."""

    def __init__(self, mask: Any, grid: Grid, unlabelled: int | str | None) -> None:
        self.handle = SourceHandle(mask, opener=open_mask)
        self.name = self.handle.location or "the mask"
        self.skipped: Counter[str] = Counter()
        source = self.handle.open()
        if source.levels[0].dtype.kind not in "biuf":
            raise InputError(f"{self.name} holds {source.levels[0].dtype}; a mask needs integers")
        self.axes = _match_axes(source, grid, self.name)
        self._shape = spatial_shape(source.levels[0].shape, self.axes)
        self._corner, self._factors = _placement(self._shape, grid, source, self.name)
        bands = source.levels[0].shape[self.axes.index("c")] if "c" in self.axes else 1
        self._in_colour = bands > 2
        self._palette = source.palette
        self._blank = self._blank_keys(unlabelled, source)

    def cells(self, tiling: Tiling) -> Mapping[int, None]:
        """Return every cell, or for a sparse zarr only those over its stored chunks."""
        source = self.handle.open()
        if source.stored is None or source.fill not in self._blank:
            return dict.fromkeys(range(len(tiling)))
        numbers: set[int] = set()
        for window in source.stored():
            parts = [window[self.axes.index(a)] if a in self.axes else slice(0, 1) for a in "zyx"]
            start = np.floor(np.divide([part.start for part in parts], self._factors))
            stop = np.ceil(np.divide([part.stop for part in parts], self._factors))
            box = Box(triple(start - self._corner), triple(stop - self._corner))
            numbers.update(tiling.touching(box))
        return dict.fromkeys(sorted(numbers))

    def read(self, box: Box) -> np.ndarray:
        """Return each pixel's value, or its colour as ``0xrrggbb``."""
        box = box.shifted(self._corner)
        with reading(self.name):
            if self._factors == (1, 1, 1):
                return self._keys(box)
            return pool_largest(self._keys, self._shape, self._factors, box)

    def describe(self, keys: Sequence[int]) -> dict[int, ClassKey]:
        """Name classes after their values or colours."""
        if not self._in_colour:
            return {key: ClassKey(str(key), key, self._palette_colour(key)) for key in keys}
        if all(key % _GREY == 0 for key in keys):  # A grey mask that was saved as RGB.
            return {key: ClassKey(str(key // _GREY), key // _GREY) for key in keys}
        return {key: ClassKey(f"#{key:06x}", 0, tuple(key.to_bytes(3))) for key in keys}

    def _palette_colour(self, key: int) -> Triple | None:
        if self._palette is None or key >= len(self._palette):
            return None
        colour = triple(self._palette[key, :3])
        return colour if len(set(colour)) > 1 else None  # A grey ramp would hide the overlay.

    def _blank_keys(self, given: int | str | None, source: Source) -> list[int]:
        if given is None:
            palette = self._palette
            if palette is not None and palette.shape[1] == 4 and not palette[:, 3].all():
                is_clear = palette[:, 3] == 0
                is_clear[0] |= not palette[0, :3].any()
                return np.flatnonzero(is_clear).tolist()
            tagged = source.nodata if source.nodata and not self._in_colour else 0
            return [0, int(tagged)] if abs(tagged) <= MAX_VALUE else [0]
        if str(given).removeprefix("-").isdecimal():
            return [int(given) * (_GREY if self._in_colour else 1)]
        try:
            colour = ImageColor.getrgb(str(given))[:3]
        except ValueError as error:
            raise InputError(f"--unlabelled {given} is neither a number nor a colour") from error
        if self._in_colour:
            return [int.from_bytes(bytes(colour))]
        if self._palette is None:
            raise InputError(f"--unlabelled {given}: {self.name} holds numbers, not colours")
        return np.flatnonzero((self._palette[:, :3] == colour).all(axis=1)).tolist()

    def _keys(self, box: Box) -> np.ndarray:
        bands = read_window(self.handle.open().levels[0], self.axes, box)
        values = bands[0]
        if self._in_colour:
            if bands.dtype == np.uint16:
                bands = bands >> 8
            elif bands.dtype != np.uint8:
                raise InputError(f"{self.name} is a colour mask of {bands.dtype}; use 8 bits")
            values = bands[0].astype(np.int32) << 16 | bands[1].astype(np.int32) << 8 | bands[2]
        drawn = np.ones(box.shape, np.bool_) if len(bands) % 2 else bands[-1] != 0
        for blank in self._blank:
            drawn &= values != blank
        if values.dtype.kind == "f":
            drawn &= ~np.isnan(values) & (values != self.handle.open().nodata)
        found = values[drawn]
        if len(wrong := found[(found < 0) | (found > MAX_VALUE) | (found != np.round(found))]):
            raise InputError(
                f"{self.name} holds {wrong[0]}, but classes are whole numbers from 1 to "
                f"{MAX_VALUE}. If it means 'not scribbled', give it as --unlabelled."
            )
        keys = np.full(box.shape, UNSCRIBBLED, np.int16 if values.itemsize == 1 else np.int64)
        keys[drawn] = found
        return keys


def _match_axes(source: Source, grid: Grid, name: str) -> str:
    """Find the axes by shape, since painting tools seldom record them or get them right."""
    shape = source.levels[0].shape
    fitting = {grid.shape, grid.whole_shape, *grid.level_shapes}
    layouts = ["yx", "yxc", "cyx"] if grid.ndim == 2 else ["zyx", "zyxc"]
    long = [axis for axis, size in enumerate(shape) if size > 1]
    candidates = [layout for layout in layouts if len(layout) == len(shape)]
    for layout in layouts:
        if len(layout) == len(long):
            letters = dict(zip(long, layout, strict=True))
            candidates.append("".join(letters.get(axis, "?") for axis in range(len(shape))))
    for axes in candidates:
        few_bands = "c" not in axes or shape[axes.index("c")] <= 4
        # Planes in front are colour only on the file's word; otherwise they may be one per class.
        is_colour = "c" not in axes or axes.endswith("c") or bool(source.rgb)
        if few_bands and is_colour and spatial_shape(shape, axes) in fitting:
            return axes
    raise InputError(
        f"{name} has shape {shape}, but the image has {grid.spatial_shape}; "
        "a mask must match the working grid or a pyramid level"
    )


def _placement(
    shape: Triple, grid: Grid, source: Source, name: str
) -> tuple[Triple, tuple[float, ...]]:
    """Return the working grid's corner on the mask, and the mask's pixels per working pixel."""
    if source.georeference and grid.georeference and shape == grid.level_shapes[0]:
        ours, theirs = grid.georeference.transform, source.georeference.transform
        if not np.allclose(ours, theirs, 0, np.hypot(ours[0], ours[3]) / 2):
            raise InputError(f"{name} has the image's shape, but lies elsewhere on the map")
    if shape == grid.whole_shape:
        return grid.corner, (1, 1, 1)
    if shape == grid.shape:
        return (0, 0, 0), (1, 1, 1)
    return grid.corner, tuple((np.multiply(grid.scale, shape) / grid.level_shapes[0]).tolist())
