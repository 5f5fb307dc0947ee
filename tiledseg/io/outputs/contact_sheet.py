"""Many overlays on one page."""

import io
from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont

MOST_PICTURES = 600

_SIDE = 320
_COLUMNS = 6
_GAP = 8
_CAPTION = 40


def thumbnail(overlay: bytes) -> bytes:
    """Shrink a JPEG to fit one cell."""
    picture = Image.open(io.BytesIO(overlay))
    picture.thumbnail((_SIDE, _SIDE))
    return _jpeg(picture)


def draw(entries: Sequence[tuple[bytes, str, str]]) -> bytes:
    """Return a JPEG of ``(thumbnail, name, remark)`` entries, in reading order."""
    columns, width, height = min(len(entries), _COLUMNS), _SIDE + _GAP, _SIDE + _CAPTION + _GAP
    size = (columns * width + _GAP, -(-len(entries) // columns) * height + _GAP)
    page, font = Image.new("RGB", size, "white"), ImageFont.load_default(15)
    for number, (content, name, remark) in enumerate(entries):
        left, top = _GAP + number % columns * width, _GAP + number // columns * height
        # The end of a long name is what tells it from its neighbours.
        ImageDraw.Draw(page).text((left, top), f"{name[-36:]}\n{remark}", "black", font)
        page.paste(Image.open(io.BytesIO(content)), (left, top + _CAPTION))
    return _jpeg(page)


def _jpeg(picture: Image.Image) -> bytes:
    content = io.BytesIO()
    picture.save(content, "JPEG", quality=88)
    return content.getvalue()
