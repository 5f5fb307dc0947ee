"""A picture of the result over the image, with a legend."""

from collections.abc import Sequence

import numpy as np
from PIL import Image as Pillow
from PIL import ImageDraw, ImageFont

from tiledseg.box import Box, Tiling, divide_up
from tiledseg.classes import LabelClass
from tiledseg.io.image import Image, reduced
from tiledseg.io.outputs.base import ClassArea, Export

_LONGEST_SIDE = 3072
_SHORTEST_SIDE = 384
_OPACITY = 0.45
_STORED_SIDE_PER_TASK = 4096


def write(export: Export, path: str) -> None:
    """Write a JPEG. A volume is shown by its middle plane, and a movie by its last frame."""
    pyramid = export.pyramid.each_frame()[-1]
    time = max(export.image.times or [export.image.time])
    shapes = [chunks.shape for chunks in pyramid.levels]
    level = next(level for level, shape in enumerate(shapes) if max(shape[1:]) <= _LONGEST_SIDE)
    depth, height, width = shapes[level]
    z = depth // 2
    plane = Box((z, 0, 0), (z + 1, height, width))
    labels = pyramid.read(level, plane)[0]
    rgb = _as_rgb(_thumbnail(export, time, level, plane), export.image)
    picture = _tinted(rgb, labels, export.classes)
    zoom = max(_SHORTEST_SIDE // max(height, width), 1)
    picture = picture.resize((width * zoom, height * zoom), Pillow.Resampling.NEAREST)
    font_size = max(14, max(picture.size) // 60)
    is_shown = (export.places[:, :2] == (time, z)).all(axis=1)
    xy = export.places[is_shown, :1:-1]
    _ring(picture, (xy + 0.5) * zoom / 2**level, font_size)
    _with_legend(picture, export.totals[-1], font_size).save(path, "JPEG", quality=90)


def _tinted(rgb: np.ndarray, labels: np.ndarray, classes: Sequence[LabelClass]) -> Pillow.Image:
    values = np.array([0, *(entry.value for entry in classes)])
    colours = np.array([(0, 0, 0), *(entry.colour for entry in classes)], np.uint8)
    order = np.argsort(values)
    tint = Pillow.fromarray(colours[order][np.searchsorted(values[order], labels)])
    plain = Pillow.fromarray(rgb)
    blend = Pillow.blend(plain, tint, _OPACITY)
    is_painted = np.isin(labels, [entry.value for entry in classes if entry.counts_in_percentages])
    return Pillow.composite(blend, plain, mask=Pillow.fromarray(is_painted))


def _thumbnail(export: Export, time: int, level: int, plane: Box) -> np.ndarray:
    """Return up to three channels of a plane, with NaN where there is no data."""
    image = reduced(export.image.at_time(time), 2**level)
    side = max(_STORED_SIDE_PER_TASK >> level, 64)
    boxes = [box.shifted(plane.start) for box in Tiling(plane.shape, (1, side, side))]
    pixels = np.empty((min(len(image.channels), 3), *plane.shape[1:]), np.float32)
    for box, values in zip(boxes, export.map("Drawing", _read, image, boxes), strict=True):
        pixels[:, *box.slices[1:]] = values
    return pixels


def _read(image: Image, box: Box) -> np.ndarray:
    block = image.read(box)
    count = len(block.pixels)
    channels = np.linspace(0, count - 1, min(count, 3), dtype=int)
    pixels = block.pixels[channels, 0].astype(np.float32)
    if block.valid is not None:
        pixels[:, ~block.valid[0]] = np.nan
    return pixels


def _as_rgb(pixels: np.ndarray, image: Image) -> np.ndarray:
    """Show 8-bit colour as it is, and stretch anything else channel by channel."""
    valid = ~np.isnan(pixels[0])
    if not (image.dtype == np.uint8 and len(image.channels) == 3) and valid.any():
        for plane in pixels:
            known = plane[valid]
            low, high = np.quantile(known[:: len(known) // 100_000 + 1], [0.002, 0.998])
            plane[:] = (plane - low) * 255 / (high - low) if high > low else 128
    pixels[:, ~valid] = 0
    planes = {1: [0, 0, 0], 2: [0, 1, 0], 3: [0, 1, 2]}[len(pixels)]
    return np.dstack(np.clip(pixels, 0, 255).astype(np.uint8)[planes])


def _ring(picture: Pillow.Image, centres: np.ndarray, size: int) -> None:
    draw = ImageDraw.Draw(picture)
    font = ImageFont.load_default(size)
    for rank, (x, y) in enumerate(centres.tolist(), 1):
        draw.circle((x, y), size + 1, outline="black", width=size // 5 + 2)
        draw.circle((x, y), size, outline="white", width=size // 5)
        draw.text((x, y), str(rank), "white", font, "mm", stroke_width=2, stroke_fill="black")


def _with_legend(picture: Pillow.Image, areas: Sequence[ClassArea], size: int) -> Pillow.Image:
    font = ImageFont.load_default(size)
    line_height = size * 3 // 2
    captions = [_caption(area) for area in areas]
    column_width = int(max(map(font.getlength, captions))) + 3 * size
    width = max(picture.width, column_width)
    columns = width // column_width
    height = picture.height + line_height * divide_up(len(captions), columns) + size
    page = Pillow.new("RGB", (width, height), "white")
    page.paste(picture)
    draw = ImageDraw.Draw(page)
    for number, (area, caption) in enumerate(zip(areas, captions, strict=True)):
        row, column = divmod(number, columns)
        x = size // 2 + column_width * column
        y = picture.height + size * 3 // 4 + line_height * row
        swatch = area.label.colour if area.label.counts_in_percentages else None
        draw.rectangle((x, y, x + size, y + size), fill=swatch, outline="black")
        draw.text((x + line_height, y + size / 2), caption, "black", font, anchor="lm")
    return page


def _caption(area: ClassArea) -> str:
    name = area.label.name[:40]
    return name if area.percent is None else f"{name}  {area.percent:.1f}%"
