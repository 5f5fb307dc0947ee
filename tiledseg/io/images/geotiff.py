"""GeoTIFF and COG, through rasterio."""

import functools
import io
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from tiledseg.errors import InputError
from tiledseg.grid import Georeference
from tiledseg.io import storage
from tiledseg.io.extras import require
from tiledseg.io.images.source import Source


@dataclass(frozen=True)
class _Bands:
    """One level's bands, or its mask. Each read opens the file: GDAL's handles are per thread."""

    location: str
    level: int
    shape: tuple[int, ...]
    dtype: np.dtype

    def __getitem__(self, key: tuple[slice, ...]) -> np.ndarray:
        spans = [part.indices(size)[:2] for part, size in zip(key, self.shape, strict=True)]
        with _open(self.location, self.level) as dataset:
            if len(spans) == 2:
                return dataset.read_masks(1, window=tuple(spans))
            return dataset.read([band + 1 for band in range(*spans[0])], window=tuple(spans[1:]))


def open_geotiff(location: str) -> Source:
    """Open a GeoTIFF with its overviews, mask and position."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Dataset has no geotransform")
        with _open(location, 0) as dataset:
            shapes = [dataset.shape]
            for level in range(len(dataset.overviews(1))):
                with _open(location, level + 1) as overview:
                    shapes.append(overview.shape)
            return _describe(dataset, location, shapes)


def _open(location: str, level: int) -> Any:
    rasterio = require("rasterio", "geo", f"the GeoTIFF {location}")
    options: dict[str, Any] = {"overview_level": level - 1} if level else {}
    if storage.is_remote(location):  # Through fsspec, so that one set of credentials serves all.
        folder, name = storage.split(location)
        options["opener"], location = functools.partial(_open_remote, folder), f"/{name}"
    return rasterio.open(location, driver="GTiff", **options)


def _open_remote(folder: str, path: str, mode: str = "rb") -> io.BufferedReader:
    # rasterio keeps open files in a dict, where fsspec's would collide: they compare by path.
    file: Any = storage.open_binary(f"{folder}/{path.lstrip('/')}")
    return io.BufferedReader(file)


def _describe(dataset: Any, location: str, shapes: list[tuple[int, int]]) -> Source:
    if dataset.transform.is_identity and (dataset.gcps[0] or dataset.rpcs):
        raise InputError(
            f"{location} is placed by control points, which outputs would lose; "
            "rectify it first, for example with gdalwarp"
        )
    roles = [role.name for role in dataset.colorinterp]
    primaries = ("red", "green", "blue")
    has_mask = [flag.name for flag in dataset.mask_flag_enums[0]] == ["per_dataset"]
    dtype, crs = np.dtype(dataset.dtypes[0]), dataset.crs
    metres = crs.linear_units_factor[1] if crs and crs.is_projected else None
    georeference = Georeference(crs.to_wkt() if crs else None, tuple(dataset.transform)[:6])
    placed = not dataset.transform.is_identity
    return Source(
        [_Bands(location, n, (dataset.count, *shape), dtype) for n, shape in enumerate(shapes)],
        "cyx",
        rgb=tuple(map(roles.index, primaries)) if set(primaries) <= set(roles) else None,
        alpha=roles.index("alpha") if "alpha" in roles else None,
        nodata=dataset.nodata,
        masks=[_Bands(location, n, s, np.dtype("u1")) for n, s in enumerate(shapes) if has_mask],
        spacing={axis: size * (metres or 1) for axis, size in zip("xy", dataset.res, strict=True)},
        unit="meter" if metres and placed else None,
        georeference=georeference if placed else None,
        block_width=dataset.block_shapes[0][1],
    )
