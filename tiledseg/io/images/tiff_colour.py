"""TIFF's colour spaces, converted to grey that rises with brightness or to RGB."""

import dataclasses
from collections.abc import Callable

import numpy as np
from PIL import Image
from tifffile import PHOTOMETRIC, TiffPage

from tiledseg.errors import InputError
from tiledseg.io.images.source import LazyArray, Source, Window

_AS_STORED = ("MINISBLACK", "RGB", "PALETTE", "MASK", "LINEAR_RAW")
_JPEG = (6, 7, 33007, 34892)
_JPEG_2000 = (33003, 33004, 33005, 34712)
_APERIO_YCBCR = 33003
_INK_SET_TAG = 332
_CMYK = 1


class Converted:
    """A `LazyArray` whose values pass through `convert`, with the samples of a pixel last."""

    def __init__(
        self, array: LazyArray, axis: int, samples: int, convert: Callable[[np.ndarray], np.ndarray]
    ) -> None:
        self._array = array
        self._axis = axis
        self._convert = convert
        self.shape = (*array.shape[:axis], samples, *array.shape[axis + 1 :])
        self.dtype = array.dtype

    def __getitem__(self, window: Window) -> np.ndarray:
        before = (slice(None),) * self._axis
        stored = self._array[(*window[: self._axis], slice(None), *window[self._axis + 1 :])]
        values = self._convert(np.moveaxis(np.ma.getdata(stored), self._axis, -1))
        values = np.moveaxis(values, -1, self._axis).astype(self.dtype, copy=False)
        if np.ma.is_masked(stored):
            missing = stored.mask.any(self._axis, keepdims=True)
            values = np.ma.MaskedArray(values, np.broadcast_to(missing, values.shape))
        return values[(*before, window[self._axis])]


def colour_space(page: TiffPage) -> str:
    """Return the name of a page's photometric interpretation."""
    return PHOTOMETRIC(page.photometric).name


def in_standard_colours(source: Source, page: TiffPage, location: str, is_mask: bool) -> Source:
    """Convert a source from the colour space that its TIFF `page` names, or refuse it."""
    space = colour_space(page)
    samples = page.samplesperpixel
    kind = np.dtype(page.dtype).kind
    white = 1 if kind == "f" else 2**page.bitspersample - 1
    is_separated = space == "SEPARATED"
    # Inks other than CMYK are simply channels.
    if is_separated and (samples < 4 or page.tags.valueof(_INK_SET_TAG, _CMYK) != _CMYK):
        return source
    if space in _AS_STORED or (space == "YCBCR" and page.compression in _JPEG + _JPEG_2000):
        return source
    if space == "MINISWHITE":
        return source if is_mask else _inverted(source, -1 if kind == "i" else white)

    def from_cmyk(values: np.ndarray) -> np.ndarray:
        light = 1 - values[..., :4] / np.float32(white)
        rounding = 0.0 if kind == "f" else 0.5
        rgb = light[..., :3] * light[..., 3:] * white + rounding
        return np.concatenate([rgb, values[..., 4:]], axis=-1)

    def from_lab(values: np.ndarray) -> np.ndarray:
        picture = Image.frombytes("LAB", (values.size // 3, 1), values.tobytes())
        return np.asarray(picture.convert("RGB")).reshape(values.shape)

    if is_separated:
        convert = from_cmyk
        samples -= 1
    elif space == "YCBCR" and samples >= 3:
        convert = ycbcr_to_rgb
    elif space == "CIELAB" and samples == 3 and page.dtype == np.uint8:
        convert = from_lab
    else:
        raise InputError(f"{location} is in the colour space {space}; save it as RGB or grey")
    axis = source.axes.rindex("c")
    levels = [Converted(level, axis, samples, convert) for level in source.levels]
    alpha = samples - 1 if any(page.extrasamples[-1:]) else None
    return dataclasses.replace(source, levels=levels, rgb=(0, 1, 2), alpha=alpha)


def ycbcr_to_rgb(values: np.ndarray) -> np.ndarray:
    """Convert unsigned ``(..., 3 or more)`` with the coefficients that JPEG and TIFF default to."""
    white = np.iinfo(values.dtype).max
    luma = values[..., 0]
    cb, cr = np.moveaxis(values[..., 1:3], -1, 0) - np.float32(white // 2 + 1)
    red = luma + 1.402 * cr
    green = luma - 0.344136 * cb - 0.714136 * cr
    blue = luma + 1.772 * cb
    rgb = np.stack([red, green, blue], axis=-1)
    converted = values.copy()
    converted[..., :3] = np.clip(np.rint(rgb), 0, white)
    return converted


def is_still_ycbcr(page: TiffPage, data: bytes) -> bool:
    """Return whether the JPEG 2000 decoder leaves this tile in YCbCr.

    It converts when it has to enlarge the chroma, when the codestream has a colour transform of
    its own, and when a JP2 header names sYCC.
    """
    is_ycbcr = page.compression == _APERIO_YCBCR or colour_space(page) == "YCBCR"
    if page.compression not in _JPEG_2000 or not is_ycbcr or page.shaped[-1] < 3:
        return False
    start = data.index(b"\xff\x4f\xff\x51")  # The markers SOC and SIZ.
    after_size = start + 4 + int.from_bytes(data[start + 4 : start + 6])
    is_subsampled = data[start + 46 : start + 48] != b"\1\1"
    has_transform = data[data.index(b"\xff\x52", after_size) + 8]  # In the marker COD.
    names_sycc = b"colr\1\0\0\0\0\0\x12" in data[:start]
    return not (is_subsampled or has_transform or names_sycc)


class _Inverted:
    """A `LazyArray` of `white` less each value."""

    def __init__(self, array: LazyArray, white: float) -> None:
        self.shape = array.shape
        self.dtype = array.dtype
        self._array = array
        self._white = white

    def __getitem__(self, window: Window) -> np.ndarray:
        values = self._array[window]
        return ~values if self.dtype.kind == "b" else values.dtype.type(self._white) - values


def _inverted(source: Source, white: float) -> Source:
    levels: list[LazyArray] = [_Inverted(level, white) for level in source.levels]
    if source.alpha is not None:

        def grey_only(values: np.ndarray) -> np.ndarray:
            return np.concatenate([white - values[..., :-1], values[..., -1:]], axis=-1)

        axis = source.axes.rindex("c")
        levels = [Converted(level, axis, source.alpha + 1, grey_only) for level in source.levels]
    nodata = None if source.nodata is None else white - source.nodata
    return dataclasses.replace(source, levels=levels, nodata=nodata)
