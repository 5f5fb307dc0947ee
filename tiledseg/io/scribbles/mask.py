"""Scribbles as an integer, palette or colour image."""

import copy
import dataclasses
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from PIL import ImageColor

from tiledseg.box import Box, Tiling, triple
from tiledseg.classes import MAX_VALUE, Colour
from tiledseg.errors import InputError
from tiledseg.io.images import reading
from tiledseg.io.images.orientation import Reoriented
from tiledseg.io.images.source import Source
from tiledseg.io.no_data import sample_pixels
from tiledseg.io.resampling import pick_nearest, pool_largest
from tiledseg.io.scribbles.base import UNSCRIBBLED, Canvas, ClassKey
from tiledseg.io.scribbles.mask_layout import MOST_COLOURS, MaskLayout
from tiledseg.io.source_handle import SourceHandle, read_window

_GREY = 0x010101
_DARKEST_PAINT = 64


def handle_of(mask: object, canvas: Canvas) -> SourceHandle:
    """Return what can stand for a mask in all frames, so that it is not opened again for each."""
    if isinstance(mask, SourceHandle):
        return mask
    return SourceHandle(mask, orientation=canvas.grid.orientation, is_mask=True)


class MaskScribbles:
    """A mask of the whole image at any one scale, or of the working grid's region.

    On a coarser grid, thin strokes survive. A mask that `is_dense` keeps its areas instead.
    """

    def __init__(
        self, mask: object, canvas: Canvas, unlabelled: int | str | None, is_dense: bool = False
    ) -> None:
        self._is_dense = is_dense
        self._rescale = pick_nearest if is_dense else pool_largest
        self.handle = handle_of(mask, canvas)
        self.name = self.handle.location or "the mask"
        self.skipped: Counter[str] = Counter()
        source = self.handle.open()
        if source.dtype.kind not in "biuf":
            raise InputError(f"{self.name} holds {source.dtype}; a mask needs integers")
        self.layout = MaskLayout.of(source, canvas, self.name)
        sizes = dict(zip(self.layout.axes, source.shape, strict=True))
        self.has_frames = sizes.get("t", 1) > 1
        self.time = canvas.time if self.has_frames else 0
        planes = sizes.get("c", 1)
        self._by_channel = planes > 1 and planes == canvas.size("c") and self._holds_values(source)
        self.is_in_colour = planes > 2 and not self._by_channel
        self._palette = source.palette
        self._blank = self._blank_keys(unlabelled, source)
        # Where index 0 is a colour like any other, the indices are no class values.
        self._is_paint = source.palette is not None and 0 not in self._blank and unlabelled is None

    def cells(self, tiling: Tiling) -> Mapping[int, None]:
        """Return every cell, or for a sparse zarr only those over its stored chunks."""
        source = self.handle.open()
        layout = self.layout
        if source.stored is None or source.fill not in self._blank or layout.flips:
            return dict.fromkeys(range(len(tiling)))
        numbers: set[int] = set()
        for window in source.stored():
            by_letter = dict(zip(layout.axes, window, strict=True))
            frames = by_letter.get("t", slice(0, 1))
            if not frames.start <= self.time < frames.stop:
                continue
            spans = [by_letter.get(letter, slice(0, 1)) for letter in "zyx"]
            start = np.floor(np.divide([span.start for span in spans], layout.factors))
            stop = np.ceil(np.divide([span.stop for span in spans], layout.factors))
            box = Box(triple(start - layout.corner), triple(stop - layout.corner))
            numbers.update(tiling.touching(box))
        return dict.fromkeys(sorted(numbers))

    def read(self, box: Box) -> np.ndarray:
        """Return each pixel's value, or its colour as ``0xrrggbb``."""
        box = box.shifted(self.layout.corner)
        with reading(self.name):
            if self.layout.factors == (1, 1, 1):
                return self._keys(box)
            return self._rescale(self._keys, self.layout.shape, self.layout.factors, box)

    def unscaled(self) -> "MaskScribbles":
        """Return the mask on a grid of its own pixels."""
        mask = copy.copy(self)
        mask.layout = dataclasses.replace(self.layout, corner=(0, 0, 0), factors=(1, 1, 1))
        return mask

    def describe(self, keys: Sequence[int]) -> dict[int, ClassKey]:
        """Name classes after their values or colours."""
        if self._is_paint and self._palette is not None and 0 in keys:
            colours = {key: triple(self._palette[key, :3]) for key in keys}
            return {key: _class_of_colour(colour) for key, colour in colours.items()}
        if not self.is_in_colour:
            return {key: ClassKey(str(key), key, self._palette_colour(key)) for key in keys}
        if all(key % _GREY == 0 for key in keys):  # A grey mask that was saved as RGB.
            return {key: ClassKey(str(key // _GREY), key // _GREY) for key in keys}
        return {key: _class_of_colour(tuple(key.to_bytes(3))) for key in keys}

    def _palette_colour(self, key: int) -> Colour | None:
        if self._palette is None or key >= len(self._palette):
            return None
        colour = triple(self._palette[key, :3])
        return colour if len(set(colour)) > 1 else None  # A grey ramp would hide the overlay.

    def _key_of(self, value: int) -> int:
        """Return the key of a plain value, which in a colour mask is a grey."""
        return value * _GREY if self.is_in_colour else value

    def _blank_keys(self, given: int | str | None, source: Source) -> list[int]:
        blank = self._named_keys(given) if given is not None else self._unpainted_keys()
        if source.nodata and abs(source.nodata) <= (255 if self.is_in_colour else MAX_VALUE):
            blank.append(self._key_of(int(source.nodata)))
        return blank

    def _unpainted_keys(self) -> list[int]:
        """Return 0, unless a palette shows that another entry is the empty background."""
        palette = self._palette
        if palette is None:
            return [0]
        is_clear = palette[:, 3] == 0 if palette.shape[1] == 4 else np.zeros(len(palette), bool)
        is_black = palette[:, :3].max(axis=1) == 0
        if is_black[0] or not (is_clear.any() or is_black.any()):
            return [0, *np.flatnonzero(is_clear).tolist()]
        # Editors order a palette as they like, and pad it with black, so the pixels must decide.
        with reading(self.name):
            seen = sample_pixels(self._bands, Box.of_shape(self.layout.shape))[0]
        commonest = int(np.argmax(np.bincount(seen.astype(np.intp))))
        is_empty = commonest < len(palette) and (is_clear | is_black)[commonest]
        return [commonest if is_empty else 0, *np.flatnonzero(is_clear).tolist()]

    def _named_keys(self, given: int | str) -> list[int]:
        if str(given).removeprefix("-").isdecimal():
            return [self._key_of(int(given))]
        try:
            colour = ImageColor.getrgb(str(given))[:3]
        except ValueError as error:
            raise InputError(f"`unlabelled={given!r}` is neither a number nor a colour") from error
        if self.is_in_colour:
            return [int.from_bytes(bytes(colour))]
        if self._palette is None:
            raise InputError(f"`unlabelled={given!r}`: {self.name} holds numbers, not colours")
        return np.flatnonzero((self._palette[:, :3] == colour).all(axis=1)).tolist()

    def _bands(self, box: Box) -> np.ndarray:
        level = self.handle.open().levels[0]
        if self.layout.flips:
            level = Reoriented(level, self.layout.flips)
        return read_window(level, self.layout.axes, box, self.time)

    def _holds_values(self, source: Source) -> bool:
        """Tell napari's plane of labels for each channel from a colour mask with as many planes."""
        axes = self.layout.axes
        planes = source.shape[axes.index("c")]
        if axes.endswith("c") and planes <= MOST_COLOURS:
            return False
        if source.dtype.name not in ("uint8", "uint16") or planes not in (3, 4):
            return True
        if source.rgb == () or (source.dtype != np.uint8 and not source.rgb):
            return True
        # tifffile tags any three or four planes as colour, but nobody paints in shades of black.
        with reading(self.name):
            tiles = Tiling(self.layout.shape, (1, 4096, 4096))
            return all(np.ma.getdata(self._bands(tile)).max() < _DARKEST_PAINT for tile in tiles)

    def _is_drawn(self, values: np.ndarray) -> np.ndarray:
        drawn = np.ones(values.shape, np.bool_)
        for blank in self._blank:
            drawn &= values != blank
        if values.dtype.kind == "f":
            drawn &= ~np.isnan(values) & (values != self.handle.open().nodata)
        return drawn

    def _merged(self, planes: np.ndarray, drawn: np.ndarray) -> np.ndarray:
        values = np.take_along_axis(planes, drawn.argmax(axis=0)[None], axis=0)[0]
        if (drawn & (planes != values)).any():
            raise InputError(
                f"{self.name} has a plane for each channel, and they give one pixel different "
                "classes; erase it in all but one"
            )
        return values

    def _keys(self, box: Box) -> np.ndarray:
        stored = self._bands(box)
        bands = np.ma.getdata(stored)
        values = bands[0]
        if self._by_channel:
            values = self._merged(bands, self._is_drawn(bands))
        elif self.is_in_colour:
            if bands.dtype == np.uint16:
                bands = bands >> 8
            elif bands.dtype != np.uint8:
                raise InputError(f"{self.name} is a colour mask of {bands.dtype}; use 8 bits")
            red, green, blue = bands[:3]
            values = red.astype(np.int32) << 16 | green.astype(np.int32) << 8 | blue
        drawn = self._is_drawn(values)
        has_alpha = len(bands) % 2 == 0 and not self._by_channel
        if has_alpha:
            drawn &= bands[-1] != 0
        if np.ma.is_masked(stored):
            drawn &= ~np.ma.getmaskarray(stored).all(axis=0)
        marks = values[drawn]
        wrong = marks[(marks < 0) | (marks > MAX_VALUE) | (marks != np.round(marks))]
        if len(wrong) and self._is_dense:
            raise InputError(
                f"{self.name} holds {wrong[0]}, but needs whole numbers from 0 to {MAX_VALUE}"
            )
        if len(wrong):
            raise InputError(
                f"{self.name} holds {wrong[0]}, but classes are whole numbers from 1 to "
                f"{MAX_VALUE}. If it means 'not scribbled', give it as `unlabelled=`."
            )
        keys = np.full(box.shape, UNSCRIBBLED, np.int16 if values.itemsize == 1 else np.int64)
        keys[drawn] = marks
        return keys


def _class_of_colour(colour: Colour) -> ClassKey:
    return ClassKey(f"#{bytes(colour).hex()}", colour=colour)
