"""Check points, and how a file holds them.

QuPath and QGIS each drop what they do not know, reorder the features, and let users delete some. So
every point carries all that an estimate needs, as numbers. QuPath keeps them as measurements, and a
GIS as fields, whose names are short enough for a shapefile. Names are hashed, so that the file does
not give the map's answer away.
"""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass

from tiledseg.io.hashing import digest
from tiledseg.json_types import Json

CANNOT_TELL = "Cannot tell"
"""The answer that counts as none."""

PREFIX = "chk_"

_FIELDS = {
    "sample": "sample",
    "number": "number",
    "image": "image",
    "grid": "grid",
    "regions": "within",
    "origin": "origin",
    "time": "t",
    "z": "z",
    "y": "y",
    "x": "x",
    "channel": "band",
    "tone": "tone",
    "mapped": "map",
    "valued": "valued",
    "level": "level",
    "drawn": "drawn",
    "stratum_pixels": "n_str",
    "class_pixels": "n_cls",
    "all_pixels": "n_all",
    "frame_pixels": "n_frm",
    "region": "region",
    "region_pixels": "n_reg",
}


@dataclass(frozen=True)
class CheckPoint:
    """A pixel that was drawn at random, and what the map was like then.

    Attributes
    ----------
    sample : int
        The `short_hash` that all points of one draw share.
    number : int
        Its place in the order of checking, from 1.
    image, grid, regions, origin : int
        Hashes of the image's name, its working grid, the regions that bounded the draw or else 0,
        and the strokes, model and edits that made the map.
    time, z, y, x : int
        On the working grid.
    channel : int
    tone : float
        The pixel's value in that channel, by which another image is told.
    mapped : int
        The hash of the name of the map's class.
    valued : int
        The hash of that name with its value, which shows if the values have changed.
    level : int
        Of doubt. With the class, it makes the stratum.
    drawn : int
        The points that were drawn in that.
    stratum_pixels, class_pixels, all_pixels : int
        The sizes of its stratum, its class and the whole, in all images and frames of the draw.
    frame_pixels : int
        The size of its class in its own frame.
    region : int
        The hash of a region that holds it, or 0.
    region_pixels : int
        The size of its class there.
    answer : str or None
    """

    sample: int
    number: int
    image: int
    grid: int
    regions: int
    origin: int
    time: int
    z: int
    y: int
    x: int
    channel: int
    tone: float
    mapped: int
    valued: int
    level: int
    drawn: int
    stratum_pixels: int
    class_pixels: int
    all_pixels: int
    frame_pixels: int
    region: int
    region_pixels: int
    answer: str | None = None

    @property
    def pixel(self) -> tuple[int, int, int]:
        """Its z, y and x."""
        return self.z, self.y, self.x

    @property
    def key(self) -> tuple[int, int]:
        """What tells it from all other points."""
        return self.sample, self.number

    @property
    def stratum(self) -> tuple[int, int, int]:
        """What the points of its stratum share."""
        return self.sample, self.mapped, self.level

    @property
    def numbers(self) -> dict[str, float]:
        """All but its answer, as a file has it."""
        return {PREFIX + short: getattr(self, name) for name, short in _FIELDS.items()}

    @classmethod
    def from_numbers(cls, numbers: Mapping[str, Json]) -> "CheckPoint":
        """Undo `numbers`, or raise ValueError."""
        values = {}
        for name, short in _FIELDS.items():
            value = numbers.get(PREFIX + short)
            if isinstance(value, str):  # A table's cells, and some tools' fields, are all text.
                value = float(value)
            if not isinstance(value, int | float) or not math.isfinite(value):
                raise ValueError(f"it has lost the number {PREFIX + short}")
            values[name] = value
        tone = values.pop("tone")
        point = cls(
            tone=tone, answer=None, **{name: round(value) for name, value in values.items()}
        )
        sizes = (1, point.drawn, point.stratum_pixels, point.class_pixels, point.all_pixels)
        if min(values.values()) < 0 or list(sizes) != sorted(sizes) or not point.frame_pixels:
            raise ValueError(f"its fields {PREFIX}... have been changed")
        return point

    def answered(self, answer: str | None) -> "CheckPoint":
        """Return the point with another answer."""
        return dataclasses.replace(self, answer=answer)


def short_hash(*parts: Json) -> int:
    """Return a number from 1 that even a 32-bit float holds exactly."""
    return 1 + int(digest(*parts), 16) % (2**24 - 1)
