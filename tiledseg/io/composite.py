"""Which three bands make a colour picture of a satellite image or a spectrum."""

import re

from tiledseg.io.image import Image

_COLOURS = ("red", "green", "blue")
# True colour on Sentinel-2 and Landsat 8 and 9, and the usual infrared on earlier Landsats.
_BANDS = ("b4", "b3", "b2")
_MOST_MARKERS = 64  # More channels than any panel of stains are a spectrum.


def colour_composite(image: Image) -> list[int] | None:
    """Return the positions of the channels to show as red, green and blue.

    It is None for an image of stains, or one whose channels are those colours already.
    """
    count = len(image.channels)
    if count < 3 or image.rgb:
        return None
    stored = dict(enumerate(image.channel_names))
    names = [_plain(stored.get(channel, "")) for channel in image.channels]
    is_on_map = image.grid.georeference is not None
    for wanted in (_COLOURS, _BANDS):
        if is_on_map and set(wanted) <= set(names):
            return [names.index(name) for name in wanted]
    if (is_on_map and count > 3) or count > _MOST_MARKERS:
        return [count - 1, count // 2, 0]  # Bands are stored from short waves to long ones.
    return None


def _plain(name: str) -> str:
    """Return b4 for B04, SR_B4 or B04_10m, and any other name in lower case."""
    band = re.search(r"(?:^|_)b0?(\d+)(?:$|_)", name.casefold())
    return f"b{band[1]}" if band else name.casefold()
