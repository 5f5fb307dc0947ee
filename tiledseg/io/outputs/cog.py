"""A cloud-optimised GeoTIFF on the working grid."""

import json
import math
import os

from tiledseg.box import Tiling
from tiledseg.io.extras import require
from tiledseg.io.outputs.base import SOFTWARE, Export
from tiledseg.quantities import halving_of

_GDAL_CACHE_BYTES = 2**27


def write(export: Export, path: str) -> None:
    """Stream a plain GeoTIFF, which GDAL then rewrites in a COG's order with overviews."""
    rasterio = require("rasterio", "geo", "a georeferenced output")
    copy = require("rasterio.shutil", "geo", "a georeferenced output").copy
    grid, classes, plain = export.grid, export.palette, f"{path}.plain"
    assert grid.georeference is not None
    profile = {
        "height": grid.shape[1],
        "width": grid.shape[2],
        "count": math.prod(export.pyramid.array(0).shape[:-2]),
        "dtype": export.pyramid.dtype,
        "nodata": None if export.pyramid.dtype == "float32" else 0,
        "crs": grid.georeference.crs,
        "transform": rasterio.Affine(*grid.to_annotations[:2].ravel()),
    }
    packing = {"compress": "deflate", "bigtiff": "if_safer"}
    with rasterio.Env(GDAL_CACHEMAX=_GDAL_CACHE_BYTES):
        with rasterio.open(
            plain, "w", driver="GTiff", tiled=True, interleave="band", **profile, **packing
        ) as dataset:
            dataset.update_tags(**{SOFTWARE: json.dumps(export.legend)})
            if classes and export.pyramid.dtype == "uint8" and dataset.count == 1:
                dataset.write_colormap(1, {c.value: (*c.colour, 255) for c in classes})
            for band, entry in enumerate(export.classes[: export.pyramid.channels], 1):
                if export.axes == "cyx":
                    dataset.set_band_description(band, entry.name)
            for box in Tiling(grid.shape, (grid.shape[0], 1024, 1024)):  # A plane is a band.
                window = tuple(zip(box.start[1:], box.stop[1:], strict=True))
                for frame in export.pyramid.each_frame():
                    bands = frame.read(0, box).reshape(-1, *box.shape[1:])
                    first = 1 + frame.frame * len(bands)
                    dataset.write(bands, range(first, first + len(bands)), window=window)
        resampling = "average" if halving_of(export.quantity) == "mean" else "mode"
        copy(plain, path, driver="COG", resampling=resampling, **packing)
    os.unlink(plain)
