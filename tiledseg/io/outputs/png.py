"""A PNG of the values, with the class colours as its palette."""

import json
from collections.abc import Sequence

from PIL import Image as Pillow
from PIL import PngImagePlugin

from tiledseg.box import Box
from tiledseg.classes import LabelClass, colour_table
from tiledseg.io.image import Image
from tiledseg.io.images.picture import MAX_PIXELS
from tiledseg.io.outputs.base import SOFTWARE, Export


def objection(image: Image, classes: Sequence[LabelClass]) -> str | None:
    """Return why a PNG cannot hold the result, if so."""
    grid = image.grid
    if grid.ndim == 3 or image.times:
        return "a PNG cannot hold a volume or a movie; use .zarr or .tif"
    pixels = grid.shape[1] * grid.shape[2]
    if pixels > MAX_PIXELS:
        return f"a PNG may have {MAX_PIXELS:,} pixels, and this has {pixels:,}; use .zarr or .tif"
    if any(entry.value >= 2**16 for entry in classes):
        return "a PNG cannot hold class values over 65,535; use .zarr or .tif"
    return None


def write(export: Export, path: str) -> None:
    """Write level 0."""
    grid = export.grid
    picture = Pillow.fromarray(export.pyramid.read(0, Box.of_shape(grid.shape))[0])
    if export.palette and picture.mode == "L":
        picture.putpalette(colour_table(export.classes).tobytes())
    text = PngImagePlugin.PngInfo()
    text.add_text(SOFTWARE, json.dumps(export.legend))
    picture.save(path, "PNG", pnginfo=text, compress_level=3)
