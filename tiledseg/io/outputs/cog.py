"""A cloud-optimised GeoTIFF on the working grid."""

import json
import math
import os
from typing import TYPE_CHECKING

from tiledseg.box import Tiling
from tiledseg.io.extras import require
from tiledseg.io.outputs.base import SOFTWARE, Export
from tiledseg.quantities import halving_of

if TYPE_CHECKING:
    from rasterio.io import DatasetWriter

_GDAL_CACHE_BYTES = 2**27


def write(export: Export, path: str) -> None:
    """Stream a plain GeoTIFF, which GDAL then rewrites in a COG's order with overviews."""
    rasterio = require("rasterio", "geo", "a georeferenced output")
    copy = require("rasterio.shutil", "geo", "a georeferenced output").copy
    grid = export.grid
    _, height, width = grid.shape
    packing = {"compress": "deflate", "bigtiff": "if_safer"}
    profile = {
        "driver": "GTiff",
        "tiled": True,
        "interleave": "band",
        "height": height,
        "width": width,
        "count": math.prod(export.pyramid.array(0).shape[:-2]),
        "dtype": export.pyramid.dtype,
        "nodata": None if export.pyramid.dtype == "float32" else 0,
        "crs": grid.crs,
        "transform": rasterio.Affine(*grid.to_annotations[:2].ravel()),
    }
    plain = f"{path}.plain"
    with rasterio.Env(GDAL_CACHEMAX=_GDAL_CACHE_BYTES):
        with rasterio.open(plain, "w", **profile, **packing) as dataset:
            _describe(dataset, export)
            _write_bands(dataset, export)
        resampling = "average" if halving_of(export.quantity) == "mean" else "mode"
        copy(plain, path, driver="COG", resampling=resampling, **packing)
    os.unlink(plain)


def _describe(dataset: "DatasetWriter", export: Export) -> None:
    dataset.update_tags(**{SOFTWARE: json.dumps(export.legend)})
    if export.palette and export.pyramid.dtype == "uint8" and dataset.count == 1:
        dataset.write_colormap(1, {entry.value: (*entry.colour, 255) for entry in export.palette})
    if export.axes == "cyx":
        for band, entry in enumerate(export.classes[: export.pyramid.channels], 1):
            dataset.set_band_description(band, entry.name)


def _write_bands(dataset: "DatasetWriter", export: Export) -> None:
    """Write each plane of each channel and frame as a band."""
    shape = export.grid.shape
    for box in Tiling(shape, (shape[0], 1024, 1024)):
        window = tuple(zip(box.start[1:], box.stop[1:], strict=True))
        for number, frame in enumerate(export.pyramid.each_frame()):
            bands = frame.read(0, box).reshape(-1, *box.shape[1:])
            first = 1 + number * len(bands)
            dataset.write(bands, range(first, first + len(bands)), window=window)
