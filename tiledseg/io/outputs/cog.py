"""A cloud-optimised GeoTIFF on the working grid."""

import json
import os

from tiledseg.box import Tiling
from tiledseg.io.extras import require
from tiledseg.io.outputs.base import SOFTWARE, Export
from tiledseg.quantities import QUANTITIES

_GDAL_CACHE_BYTES = 2**27


def write(export: Export, path: str) -> None:
    """Stream a plain GeoTIFF, which GDAL then rewrites in a COG's order with overviews."""
    rasterio = require("rasterio", "geo", "a georeferenced output")
    copy = require("rasterio.shutil", "geo", "a georeferenced output").copy
    grid, classes, plain = export.grid, export.classes, f"{path}.plain"
    assert grid.georeference is not None
    profile = {
        "height": grid.shape[1],
        "width": grid.shape[2],
        "count": 1,
        "dtype": export.pyramid.dtype,
        "nodata": 0,
        "crs": grid.georeference.crs,
        "transform": rasterio.Affine(*grid.to_annotations[:2].ravel()),
    }
    packing = {"compress": "deflate", "bigtiff": "if_safer"}
    with rasterio.Env(GDAL_CACHEMAX=_GDAL_CACHE_BYTES):
        with rasterio.open(plain, "w", driver="GTiff", tiled=True, **profile, **packing) as dataset:
            dataset.update_tags(**{SOFTWARE: json.dumps(export.legend)})
            if classes and export.pyramid.dtype == "uint8":
                dataset.write_colormap(1, {c.value: (*c.colour, 255) for c in classes})
            for box in Tiling(grid.shape, (1, 2048, 2048)):
                window = tuple(zip(box.start[1:], box.stop[1:], strict=True))
                dataset.write(export.pyramid.read(0, box), window=window)
        resampling = {"mode": "mode", "mean": "average"}[QUANTITIES[export.quantity].halving]
        copy(plain, path, driver="COG", resampling=resampling, **packing)
    os.unlink(plain)
