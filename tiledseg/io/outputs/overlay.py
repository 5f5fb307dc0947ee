"""A picture of the result over the image, with a legend."""

from collections.abc import Sequence

import numpy as np
from PIL import Image as Pillow
from PIL import ImageDraw, ImageFont

from tiledseg.box import divide_up
from tiledseg.io.outputs.base import Export
from tiledseg.io.outputs.measures import ClassArea
from tiledseg.io.outputs.pictures import overview

_LONGEST_SIDE = 3072
_SHORTEST_SIDE = 384


def write(export: Export, path: str) -> None:
    """Write a JPEG. A volume is shown by its middle plane, and a movie by its last frame."""
    shown = overview(export, _LONGEST_SIDE)
    width, height = shown.tinted.size
    zoom = max(_SHORTEST_SIDE // max(height, width), 1)
    picture = shown.tinted.resize((width * zoom, height * zoom), Pillow.Resampling.NEAREST)
    font_size = max(14, max(picture.size) // 60)
    is_shown = (export.places[:, :2] == (shown.time, shown.box.start[0])).all(axis=1)
    xy = export.places[is_shown, :1:-1]
    _ring(picture, (xy + 0.5) * zoom / 2**shown.level, font_size)
    _with_legend(picture, export.totals[-1], font_size).save(path, "JPEG", quality=90)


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
