"""The image and its labels as pictures, which the page only has to place."""

import io
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image as Pillow

from tiledseg.box import Box
from tiledseg.browser.requests import Request
from tiledseg.classes import Colour, LabelClass, as_hex, value_table
from tiledseg.io.composite import colour_composite
from tiledseg.json_types import Record
from tiledseg.viewer.picture import ImagePyramid, first_shown

TILE = 512

_SAMPLE_SIDE = 1024
_THUMBNAIL_SIDE = 256
_MOST_FOR_A_THUMBNAIL = 4096**2  # Pixels.
_PRIMARIES = [(255, 0, 0), (0, 255, 0), (0, 0, 255)]
_TINTS = [(40, 110, 255), (0, 230, 90), (255, 40, 200), (255, 200, 0), (0, 220, 230), (255, 90, 40)]
_WHITE = (255, 255, 255)
_HEAT = np.array([(20, 10, 60), (120, 30, 110), (210, 75, 70), (250, 165, 20), (252, 250, 165)])
_UNFAMILIAR = 2.0  # The top of that scale.


@dataclass(frozen=True)
class Channel:
    """How a channel is shown: its position among the image's, its colour, and its range."""

    number: int
    colour: Colour
    low: float
    high: float
    is_visible: bool = True

    @classmethod
    def of(cls, request: Request, count: int) -> "Channel":
        """Undo `record`, for an image of `count` channels."""
        return cls(
            request.whole("number", count),
            request.colour("colour"),
            request.number("low"),
            request.number("high"),
            request.switch("visible"),
        )

    @property
    def record(self) -> Record:
        """It as the page has it."""
        span = {"low": self.low, "high": self.high, "visible": self.is_visible}
        return {"number": self.number, "colour": as_hex(self.colour), **span}


def _middle(picture: ImagePyramid, side: int) -> np.ndarray:
    """Return ``(channels, y, x)`` from the middle of the coarsest level that can be read."""
    level = picture.levels[picture.ready - 1]
    depth, height, width = level.shape
    start = (depth // 2, max((height - side) // 2, 0), max((width - side) // 2, 0))
    box = level.clip(Box.of_shape((1, side, side)).shifted(start))
    image = picture.image
    return picture.read(picture.ready - 1, (image.times or [image.time])[0], box)[:, 0]


def default_channels(picture: ImagePyramid) -> list[Channel]:
    """Show colour as it is, three bands of a scene, or else a few tinted channels."""
    image = picture.image
    count = len(image.channels)
    bands = colour_composite(image)
    is_colour = count == 3 and image.rgb is not False and not bands
    if is_colour and image.dtype == np.uint8:
        return [Channel(number, colour, 0, 255) for number, colour in enumerate(_PRIMARIES)]
    ranges = [_range_of(plane) for plane in _middle(picture, _SAMPLE_SIDE)]
    if is_colour and image.rgb:
        ranges = [(0, max(high for _, high in ranges))] * 3
    shown = bands or first_shown(image)
    tints = _PRIMARIES if is_colour or bands else _TINTS
    if count == 1:
        tints = [_WHITE]
    channels = []
    for number, (low, high) in enumerate(ranges):
        turn = shown.index(number) if number in shown else number
        channels.append(Channel(number, tints[turn % len(tints)], low, high, number in shown))
    return channels


def _range_of(plane: np.ndarray) -> tuple[float, float]:
    values = plane[::2, ::2].astype(float)
    values = values[np.isfinite(values) & (values != 0)]  # Where there is no data, it is 0.
    low, high = np.quantile(values, [0.002, 0.998]) if values.size else (0, 1)
    if high <= low:
        low, high = min(low, 0), max(high, 0)
    return float(f"{low:.6g}"), float(f"{high:.6g}")


def _composite(pixels: np.ndarray, channels: Sequence[Channel]) -> Pillow.Image:
    total = np.zeros((3, *pixels.shape[1:]), np.float32)
    for channel in filter(lambda channel: channel.is_visible, channels):
        plane = np.subtract(pixels[channel.number], channel.low, dtype=np.float32)
        plane /= channel.high - channel.low or 1
        plane = np.fmin(np.fmax(plane, 0), 1)  # NaN becomes 0.
        for primary, strength in zip(total, channel.colour, strict=True):
            if strength:
                primary += strength * plane
    planes = np.minimum(total + 0.5, 255).astype(np.uint8)
    return Pillow.merge("RGB", [Pillow.fromarray(plane) for plane in planes])


def _encoded(picture: Pillow.Image, kind: str, **settings: object) -> bytes:
    file = io.BytesIO()
    picture.save(file, kind, **settings)
    return file.getvalue()


def tile_picture(pixels: np.ndarray, channels: Sequence[Channel], is_lossless: bool) -> bytes:
    """Return ``(channels, y, x)`` as a JPEG or, for when single pixels show, as a PNG."""
    picture = _composite(pixels, channels)
    if is_lossless:
        return _encoded(picture, "PNG", compress_level=1)
    return _encoded(picture, "JPEG", quality=85, subsampling=0)


def thumbnail(picture: ImagePyramid) -> bytes | None:
    """Return a small JPEG, unless that would mean reading a large image whole."""
    _, height, width = picture.levels[picture.ready - 1].shape
    if height * width * len(picture.image.channels) > 3 * _MOST_FOR_A_THUMBNAIL:
        return None
    step = max(max(height, width) // (2 * _THUMBNAIL_SIDE), 1)
    pixels = _middle(picture, max(height, width))[:, ::step, ::step]
    small = _composite(pixels, default_channels(picture))
    small.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
    return _encoded(small, "JPEG", quality=85)


def label_picture(
    labels: np.ndarray, classes: Sequence[LabelClass], hidden: Collection[str], is_outlined: bool
) -> bytes:
    """Return ``(y, x)`` labels as a PNG. Hidden classes, and those that end in ``*``, are clear."""
    values = value_table(classes)
    order = np.argsort(values).astype(np.uint8)
    if values.dtype == np.uint8:
        by_value = np.zeros(256, np.uint8)
        by_value[values] = np.arange(len(values))
        numbers = by_value.take(labels)
    else:
        numbers = order[np.searchsorted(values[order], labels)]
    if is_outlined:
        around = np.pad(numbers, 1, "edge")
        is_inside = (around[:-2, 1:-1] == numbers) & (around[2:, 1:-1] == numbers)
        is_inside &= (around[1:-1, :-2] == numbers) & (around[1:-1, 2:] == numbers)
        numbers[is_inside] = 0
    is_shown = [entry.counts_in_percentages and entry.name not in hidden for entry in classes]
    colours = np.array([(0, 0, 0), *(entry.colour for entry in classes)])
    return _with_palette(numbers, colours, np.where([False, *is_shown], 255, 0))


def heat_picture(values: np.ndarray, quantity: str) -> bytes:
    """Return ``(y, x)`` of any other quantity as a PNG, from dark for low to yellow for high."""
    top = _UNFAMILIAR if quantity == "unfamiliarity" else 1
    steps = 64  # More would not be seen, and would take longer to send.
    numbers = np.ceil(np.clip(values / np.float32(top), 0, 1) * (steps - 1)).astype(np.uint8)
    knots = np.linspace(0, steps - 1, len(_HEAT))
    colours = np.transpose([np.interp(np.arange(steps), knots, primary) for primary in _HEAT.T])
    return _with_palette(numbers, colours, np.where(np.arange(steps), 255, 0))


def _with_palette(numbers: np.ndarray, colours: np.ndarray, opacities: np.ndarray) -> bytes:
    picture = Pillow.fromarray(numbers)
    picture.putpalette(colours.astype(np.uint8).tobytes())
    transparency = opacities.astype(np.uint8).tobytes()
    return _encoded(picture, "PNG", compress_level=1, transparency=transparency)
