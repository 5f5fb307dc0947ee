"""Reading back the class table and the grid that a raster output carries."""

import html
import json
from collections.abc import Sequence
from xml.etree import ElementTree

import tifffile
from PIL import PngImagePlugin

from tiledseg.classes import LabelClass, default_colour
from tiledseg.io import storage
from tiledseg.io.images import reading, tiff
from tiledseg.io.images.ome_zarr import group_attributes
from tiledseg.io.outputs.base import SOFTWARE
from tiledseg.json_types import Record


def read_legend(location: str) -> Record | None:
    """Return `Export.legend`, or None if tiledseg did not write this file."""
    if storage.is_pattern(location):
        return None
    if storage.is_folder(location):
        return group_attributes(location).get(SOFTWARE)
    with reading(location), storage.open_binary(location) as file:
        start = file.read(8)
        file.seek(0)
        text = None
        if start.startswith(b"\x89PNG"):
            text = PngImagePlugin.PngImageFile(file).info.get(SOFTWARE)
        elif start.startswith(tiff.SIGNATURES):
            text = _from_tiff(tifffile.TiffFile(file))
        return json.loads(text) if text else None


def attributes_of(classes: Sequence[LabelClass]) -> Record:
    """Return what a DataArray of labels says of its values."""
    values = [entry.value for entry in classes]
    return {"nodata": 0, "flag_values": values, "class_names": [entry.name for entry in classes]}


def classes_in(labels: object) -> list[LabelClass]:
    """Return the classes of a DataArray that has `attributes_of` them; none for anything else."""
    attributes = getattr(labels, "attrs", {})
    pairs = zip(attributes.get("class_names", ()), attributes.get("flag_values", ()), strict=False)
    return [LabelClass(str(name), int(value), default_colour(int(value))) for name, value in pairs]


def _from_tiff(file: tifffile.TiffFile) -> str | None:
    if file.gdal_metadata:
        root = ElementTree.fromstring(str(file.gdal_metadata))
        item = root.findtext(f"Item[@name='{SOFTWARE}']")
        return html.unescape(item) if item else None  # GDAL escapes its values twice.
    if file.ome_metadata and file.pages.first.software == SOFTWARE:
        return ElementTree.fromstring(file.ome_metadata).findtext("{*}Image/{*}Description")
    return None
