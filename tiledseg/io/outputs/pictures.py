"""Parts of an image in colour, plain and with the labels over them."""

import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image as Pillow

from tiledseg.box import Box, Tiling, Triple
from tiledseg.classes import LabelClass
from tiledseg.io.composite import colour_composite
from tiledseg.io.image import Image, reduced
from tiledseg.io.outputs.base import Export

_OPACITY = 0.45
_STORED_SIDE_PER_TASK = 4096


@dataclass(frozen=True)
class Picture:
    """A part of one plane, at one level of the pyramid.

    Attributes
    ----------
    time, level : int
    box : Box
        In that level's pixels.
    plain, tinted : PIL.Image.Image
    ranges : ndarray of shape (channels, 2)
        The values that are shown as black and as brightest.
    """

    time: int
    level: int
    box: Box
    plain: Pillow.Image
    tinted: Pillow.Image
    ranges: np.ndarray


def overview(export: Export, longest_side: int) -> Picture:
    """Show a whole plane: the middle one of a volume, in the last frame of a movie."""
    shapes = [chunks.shape for chunks in export.pyramid.levels]
    level = next(level for level, shape in enumerate(shapes) if max(shape[1:]) <= longest_side)
    depth, height, width = shapes[level]
    return picture_of(export, level, Box((depth // 2, 0, 0), (depth // 2 + 1, height, width)))


def picture_of(export: Export, level: int, box: Box, ranges: np.ndarray | None = None) -> Picture:
    """Show a box of the last frame, with another picture's `ranges` or with its own."""
    time = export.last_time
    labels = export.pyramid.each_frame()[-1].read(level, box)[0]
    pixels = _pixels(export, time, level, box)
    ranges = ranges_of(pixels, export.image) if ranges is None else ranges
    plain = Pillow.fromarray(as_rgb(pixels, ranges))
    return Picture(time, level, box, plain, tinted(plain, labels, export.classes), ranges)


def square_around(pixel: Sequence[int], side: int, shape: Triple) -> Box:
    """Return a square in a pixel's plane, centred on it as far as the image's `shape` allows."""
    sides = np.minimum(shape, (1, side, side))
    corner = np.clip(pixel - sides // 2, 0, shape - sides)
    return Box.of_shape(sides.tolist()).shifted(corner.tolist())


def as_jpeg(picture: Pillow.Image) -> bytes:
    """Return the content of a file."""
    content = io.BytesIO()
    picture.save(content, "JPEG", quality=88)
    return content.getvalue()


def tinted(plain: Pillow.Image, labels: np.ndarray, classes: Sequence[LabelClass]) -> Pillow.Image:
    """Paint the classes over a picture, but for those that end in ``*``."""
    values = np.array([0, *(entry.value for entry in classes)])
    colours = np.array([(0, 0, 0), *(entry.colour for entry in classes)], np.uint8)
    order = np.argsort(values)
    tint = Pillow.fromarray(colours[order][np.searchsorted(values[order], labels)])
    blend = Pillow.blend(plain, tint, _OPACITY)
    is_painted = np.isin(labels, [entry.value for entry in classes if entry.counts_in_percentages])
    return Pillow.composite(blend, plain, mask=Pillow.fromarray(is_painted))


def _pixels(export: Export, time: int, level: int, plane: Box) -> np.ndarray:
    """Return the `shown_channels` of a part of a plane, read on the workers."""
    image = reduced(export.image.at_time(time), 2**level)
    side = max(_STORED_SIDE_PER_TASK >> level, 64)
    boxes = [box.shifted(plane.start) for box in Tiling(plane.shape, (1, side, side))]
    pixels = np.empty((min(len(image.channels), 3), *plane.shape[1:]), np.float32)
    for box, values in zip(boxes, export.map("Drawing", shown_channels, image, boxes), strict=True):
        pixels[:, *box.within(plane).slices[1:]] = values
    return pixels


def shown_channels(image: Image, box: Box) -> np.ndarray:
    """Return up to three channels of a plane's box, with NaN where there is no data."""
    block = image.read(box)
    count = len(block.pixels)
    channels = colour_composite(image) or np.linspace(0, count - 1, min(count, 3), dtype=int)
    pixels = block.pixels[channels, 0].astype(np.float32)
    if block.valid is not None:
        pixels[:, ~block.valid[0]] = np.nan
    return pixels


def ranges_of(pixels: np.ndarray, image: Image) -> np.ndarray:
    """Show 8-bit colour as it is, and stretch anything else channel by channel."""
    known = pixels[:, ~np.isnan(pixels[0])]
    if (image.dtype == np.uint8 and len(image.channels) == 3) or not known.size:
        return np.tile([0.0, 255.0], (len(pixels), 1))
    return np.quantile(known[:, :: known.shape[1] // 100_000 + 1], [0.002, 0.998], axis=1).T


def as_rgb(pixels: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """Stretch one to three channels into a picture."""
    shown = np.empty(pixels.shape, np.uint8)
    for plane, (low, high), out in zip(pixels, ranges.tolist(), shown, strict=True):
        stretched = (plane - low) * 255 / (high - low) if high > low else plane * 0 + 128
        out[:] = np.clip(np.nan_to_num(stretched), 0, 255)
    planes = {1: [0, 0, 0], 2: [0, 1, 0], 3: [0, 1, 2]}[len(pixels)]
    return np.dstack([shown[plane] for plane in planes])
