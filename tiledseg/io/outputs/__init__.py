"""One module for each output format. The suffix picks it."""

import os

from tiledseg.errors import InputError
from tiledseg.io.outputs import areas, geojson, geopackage, ome_zarr, overlay, png, tiff, workbook
from tiledseg.io.outputs.base import Format
from tiledseg.io.outputs.report import of_image

FORMATS = {
    ".zarr": Format(ome_zarr.write, is_folder=True, is_raster=True, holds_floats=True),
    ".tif": Format(tiff.write, is_raster=True, holds_floats=True),
    ".png": Format(png.write, png.objection, is_raster=True),
    ".geojson": Format(geojson.write),
    ".gpkg": Format(geopackage.write, geopackage.objection),
    ".csv": Format(areas.write),
    ".xlsx": Format(workbook.write),
    ".html": Format(of_image.write),
    ".jpg": Format(overlay.write),
}
_ALIASES = {".tiff": ".tif", ".jpeg": ".jpg", ".htm": ".html"}


def format_of(location: str) -> Format:
    """Return the format that an output's suffix names."""
    suffix = os.path.splitext(location)[1].lower()
    suffix = _ALIASES.get(suffix, suffix)
    if suffix not in FORMATS:
        raise InputError(f"{location}: an output must end in one of {', '.join(FORMATS)}")
    return FORMATS[suffix]
