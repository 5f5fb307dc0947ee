"""Reading back the class table and the grid that a raster output carries."""

import html
import json
from typing import Any
from xml.etree import ElementTree

import tifffile
from PIL import PngImagePlugin

from tiledseg.io import storage
from tiledseg.io.images import reading, tiff
from tiledseg.io.images.ome_zarr import group_attributes
from tiledseg.io.outputs.base import SOFTWARE


def read_legend(location: str) -> dict[str, Any] | None:
    """Return `Export.legend`, or None if tiledseg did not write this file."""
    if storage.is_pattern(location):
        return None
    if storage.is_folder(location):
        return group_attributes(location).get(SOFTWARE)
    with reading(location), storage.open_binary(location) as file:
        start, text = file.read(8), None
        file.seek(0)
        if start.startswith(b"\x89PNG"):
            text = PngImagePlugin.PngImageFile(file).info.get(SOFTWARE)
        elif start.startswith(tiff.SIGNATURES):
            text = _from_tiff(tifffile.TiffFile(file))
        return text and json.loads(text)


def _from_tiff(file: Any) -> str | None:
    if file.gdal_metadata:
        item = ElementTree.fromstring(file.gdal_metadata).findtext(f"Item[@name='{SOFTWARE}']")
        return item and html.unescape(item)  # GDAL escapes its values twice.
    if file.is_ome and file.pages.first.software == SOFTWARE:
        return ElementTree.fromstring(file.ome_metadata).findtext("{*}Image/{*}Description")
    return None
