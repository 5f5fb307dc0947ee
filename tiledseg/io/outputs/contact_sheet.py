"""Many overlays on one page."""

import io
from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont

from tiledseg.box import divide_up
from tiledseg.io.outputs.pictures import as_jpeg

MOST_PICTURES = 600

_SIDE = 320
_COLUMNS = 6
_GAP = 8
_CAPTION = 40


def thumbnail(overlay: bytes) -> bytes:
    """Shrink a JPEG to fit one cell."""
    picture = Image.open(io.BytesIO(overlay))
    picture.thumbnail((_SIDE, _SIDE))
    return as_jpeg(picture)


def draw(entries: Sequence[tuple[bytes, str, str]]) -> bytes:
    """Return a JPEG of ``(thumbnail, name, remark)`` entries, in reading order."""
    columns = min(len(entries), _COLUMNS)
    rows = divide_up(len(entries), columns)
    width = _SIDE + _GAP
    height = _SIDE + _CAPTION + _GAP
    page = Image.new("RGB", (columns * width + _GAP, rows * height + _GAP), "white")
    font = ImageFont.load_default(15)
    for number, (content, name, remark) in enumerate(entries):
        row, column = divmod(number, columns)
        left = _GAP + column * width
        top = _GAP + row * height
        # The end of a long name is what tells it from its neighbours.
        ImageDraw.Draw(page).text((left, top), f"{name[-36:]}\n{remark}", "black", font)
        page.paste(Image.open(io.BytesIO(content)), (left, top + _CAPTION))
    return as_jpeg(page)
