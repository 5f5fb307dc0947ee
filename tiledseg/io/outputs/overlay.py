"""A picture of the result over the image, with a legend."""

from collections.abc import Sequence

import numpy as np
from PIL import Image as Pillow
from PIL import ImageDraw, ImageFont

from tiledseg.box import Box, Tiling
from tiledseg.io.image import Image
from tiledseg.io.outputs.base import ClassArea, Export

_LONGEST_SIDE = 3072
_SHORTEST_SIDE = 384
_OPACITY = 0.45
_STORED_SIDE_PER_TASK = 4096


def write(export: Export, path: str) -> None:
    """Write a JPEG. A volume is shown by its middle plane, and a movie by its last frame."""
    pyramid, time = export.pyramid.each_frame()[-1], max(export.image.times or [export.image.time])
    levels = pyramid.levels
    level = next(n for n, tiling in enumerate(levels) if max(tiling.shape[1:]) <= _LONGEST_SIDE)
    depth, height, width = levels[level].shape
    plane = Box((depth // 2, 0, 0), (depth // 2 + 1, height, width))
    labels = pyramid.read(level, plane)[0]
    shown = _as_rgb(*_thumbnail(export, time, level, plane), export.image)
    values = np.array([0, *(entry.value for entry in export.classes)])
    colours = np.array([(0, 0, 0), *(entry.colour for entry in export.classes)], np.uint8)
    order = np.argsort(values)
    tint = Pillow.fromarray(colours[order][np.searchsorted(values[order], labels)])
    plain = Pillow.fromarray(shown)
    picture = Pillow.composite(
        Pillow.blend(plain, tint, _OPACITY), plain, Pillow.fromarray(labels != 0)
    )
    zoom = max(_SHORTEST_SIDE // max(height, width), 1)
    picture = picture.resize((width * zoom, height * zoom), Pillow.Resampling.NEAREST)
    size = max(14, max(picture.size) // 60)
    places = export.places[(export.places[:, :2] == (time, plane.start[0])).all(axis=1), :1:-1]
    _ring(picture, (places + 0.5) * zoom / 2**level, size)
    _with_legend(picture, export.totals[-1], size).save(path, "JPEG", quality=90)


def _thumbnail(export: Export, time: int, level: int, plane: Box) -> tuple[np.ndarray, np.ndarray]:
    image = export.image.at_time(time).reduced(2**level)
    side = max(_STORED_SIDE_PER_TASK >> level, 64)
    pieces = [box.shifted(plane.start) for box in Tiling(plane.shape, (1, side, side))]
    pixels = np.empty((min(len(image.channels), 3), *plane.shape[1:]), np.float32)
    for box, part in zip(pieces, export.map("Drawing", _read, image, pieces), strict=True):
        pixels[:, *box.slices[1:]] = part
    return pixels, ~np.isnan(pixels[0])


def _read(image: Image, box: Box) -> np.ndarray:
    block = image.read(box)
    count = len(block.pixels)
    pixels = block.pixels[np.linspace(0, count - 1, min(count, 3), dtype=int), 0].astype(np.float32)
    if block.valid is not None:
        pixels[:, ~block.valid[0]] = np.nan
    return pixels


def _as_rgb(pixels: np.ndarray, valid: np.ndarray, image: Image) -> np.ndarray:
    """Show 8-bit colour as it is, and stretch anything else channel by channel."""
    if not (image.dtype == np.uint8 and len(image.channels) == 3) and valid.any():
        for plane in pixels:
            known = plane[valid]
            low, high = np.quantile(known[:: len(known) // 100_000 + 1], [0.002, 0.998])
            plane[:] = (plane - low) * 255 / (high - low) if high > low else 128
    pixels[:, ~valid] = 0
    planes = {1: [0, 0, 0], 2: [0, 1, 0], 3: [0, 1, 2]}[len(pixels)]
    return np.dstack(np.clip(pixels, 0, 255).astype(np.uint8)[planes])


def _ring(picture: Pillow.Image, centres: np.ndarray, size: int) -> None:
    draw, font = ImageDraw.Draw(picture), ImageFont.load_default(size)
    for rank, (x, y) in enumerate(centres.tolist(), 1):
        draw.circle((x, y), size + 1, outline="black", width=size // 5 + 2)
        draw.circle((x, y), size, outline="white", width=size // 5)
        draw.text((x, y), str(rank), "white", font, "mm", stroke_width=2, stroke_fill="black")


def _with_legend(picture: Pillow.Image, areas: Sequence[ClassArea], size: int) -> Pillow.Image:
    font, line = ImageFont.load_default(size), size * 3 // 2
    texts = [
        area.label.name[:40] + ("" if area.percent is None else f"  {area.percent:.1f}%")
        for area in areas
    ]
    column = int(max(map(font.getlength, texts))) + 3 * size
    width = max(picture.width, column)
    columns = width // column
    page = Pillow.new(
        "RGB", (width, picture.height + line * -(-len(texts) // columns) + size), "white"
    )
    page.paste(picture)
    draw = ImageDraw.Draw(page)
    for number, (area, text) in enumerate(zip(areas, texts, strict=True)):
        x = size // 2 + column * (number % columns)
        y = picture.height + size * 3 // 4 + line * (number // columns)
        draw.rectangle((x, y, x + size, y + size), area.label.colour, "black")
        draw.text((x + line, y + size / 2), text, "black", font, "lm")
    return page
