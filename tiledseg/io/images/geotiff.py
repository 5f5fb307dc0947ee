"""GeoTIFF, COG and GDAL's other formats, and positions that lie in files beside an image."""

import contextlib
import dataclasses
import importlib.util
import io
import os
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tiledseg.errors import InputError
from tiledseg.io import geo, s3, storage
from tiledseg.io.extras import require
from tiledseg.io.images.failures import fetching, watched
from tiledseg.io.images.source import LazyArray, Source, choose_series

Opener = Callable[[int], Any]

_GDAL_SUFFIXES = (".vrt", ".jp2", ".img", ".nc", ".ntf", ".bil", ".bsq", ".asc", ".hgt", ".bmp")


@dataclass(frozen=True)
class _Bands:
    """One level's bands. Each read opens the file, because GDAL's handles are per thread."""

    open: Opener
    level: int
    shape: tuple[int, ...]
    dtype: np.dtype

    def __getitem__(self, key: tuple[slice, ...]) -> np.ndarray:
        spans = tuple(p.indices(size)[:2] for p, size in zip(key, self.shape, strict=True))
        bands, window = spans[0], spans[1:]
        with self.open(self.level) as dataset:
            indexes = [band + 1 for band in range(*bands)]
            if _bands_differ(dataset):
                parts = [dataset.read(band, window=window, masked=True) for band in indexes]
                return np.ma.stack(parts).astype(self.dtype)
            values = dataset.read(indexes, window=window)
            if [flag.name for flag in dataset.mask_flag_enums[0]] == ["per_dataset"]:
                missing = dataset.read_masks(1, window=window) == 0
            elif dataset.nodata is None and dataset.driver == "GTiff":
                missing = _never_written(dataset, window, values)
            else:
                return values
        return np.ma.MaskedArray(values, np.broadcast_to(missing, values.shape))


class _WithMaskFile:
    """An array under the mask that GDAL keeps in a ``.msk`` file."""

    def __init__(self, values: LazyArray, axes: str, location: str) -> None:
        self._values, self._axes, self._open = values, axes, opener_of(location)
        self.shape, self.dtype = values.shape, values.dtype

    def __getitem__(self, key: tuple[slice, ...]) -> np.ndarray:
        places = [self._axes.index(letter) for letter in "yx"]
        window = tuple(key[axis].indices(self.shape[axis])[:2] for axis in places)
        with self._open(0) as dataset:
            missing = dataset.read_masks(1, window=window) == 0
        others = tuple(axis for axis in range(len(key)) if axis not in places)
        values = self._values[key]
        return np.ma.MaskedArray(
            values, np.broadcast_to(np.expand_dims(missing, others), values.shape)
        )


def open_geotiff(location: str) -> Source:
    """Open a raster with its overviews, mask and position."""
    with (opener := opener_of(location))(0) as dataset:
        shapes = [dataset.shape]
        for level in range(len(dataset.overviews(1))):
            with opener(level + 1) as overview:
                shapes.append(overview.shape)
        roles, primaries = [role.name for role in dataset.colorinterp], ("red", "green", "blue")
        dtype = np.result_type(*dataset.dtypes)
        return Source(
            [_Bands(opener, n, (dataset.count, *s), dtype) for n, s in enumerate(shapes)],
            "cyx",
            rgb=tuple(map(roles.index, primaries)) if set(primaries) <= set(roles) else None,
            alpha=roles.index("alpha") if "alpha" in roles else None,
            channel_names=tuple(name or "" for name in dataset.descriptions),
            block_shape=dataset.block_shapes[0],
            **_position(dataset, location),
        )


def if_readable(location: str, series: int | None) -> Source | None:
    """Open any other raster that GDAL knows."""
    if not location.lower().endswith(_GDAL_SUFFIXES):
        if importlib.util.find_spec("rasterio") is None:
            return None
        try:
            opener_of(location)(0).close()
        except OSError:
            return None
    choose_series([""], series, location)
    with opener_of(location)(0) as dataset:
        if not dataset.count:
            inside = ", ".join(name.rpartition(":")[2] for name in dataset.subdatasets[:12])
            raise InputError(
                f"{location} holds several rasters ({inside}); make a VRT of one of them"
            )
    return open_geotiff(location)


def sidecars(location: str) -> tuple[str, ...]:
    """Return the files beside an image from which GDAL would take a position or a mask."""
    stem, suffix = os.path.splitext(location)
    endings = (f".{suffix[1:2]}{suffix[-1:]}w", f"{suffix}w", ".wld", ".tab")
    names = [stem + case(ending) for ending in endings for case in (str.lower, str.upper)]
    listed = storage.names_like(location)

    def exists(path: str) -> bool:
        return storage.exists(path) if listed is None else storage.split(path)[1] in listed

    found = list(filter(exists, dict.fromkeys([*names, f"{location}.msk"])))
    # QGIS leaves one of these beside any picture that it shows, often with statistics alone.
    if exists(extra := f"{location}.aux.xml") and re.search(
        rb"<(GeoTransform|SRS|NoDataValue|GCPList)", storage.read_bytes(extra)
    ):
        found.append(extra)
    return tuple(found)


def with_sidecars(source: Source, location: str) -> Source:
    """Add what the files beside a picture say of it, if there are any."""
    return with_position(source, location) if sidecars(location) else source


def with_position(source: Source, location: str) -> Source:
    """Add the position and no-data value that GDAL finds. It ignores orientation tags."""
    with opener_of(location)(0) as dataset:
        facts = _position(dataset, location)
        if dataset.colorinterp[0].name == "palette" and source.axes.endswith("c"):
            facts["nodata"] = None  # It is an index, and the picture's alpha already shows it.
        if storage.exists(f"{location}.msk"):
            facts["levels"] = [_WithMaskFile(source.levels[0], source.axes, location)]
        return dataclasses.replace(source, orientation=1, **facts)


class _RemoteFiles:
    """Opens a folder's files for GDAL through fsspec, so that one set of credentials serves all.

    GDAL opens a file for every window, and looks for many others beside it, so answers are kept.
    """

    def __init__(self, location: str) -> None:
        (self._folder, name), self._known = storage.split(location), dict[str, Any]()
        self._stem, self._listed = os.path.splitext(name)[0], storage.names_like(location)

    def __call__(self, path: str, mode: str = "rb") -> io.BufferedReader:
        name = path.lstrip("/")
        if self._listed and name.startswith(self._stem) and name not in self._listed:
            raise FileNotFoundError(path)
        if path not in self._known:
            found = None
            with fetching(), contextlib.suppress(FileNotFoundError, PermissionError):
                found = s3.CachedObject(*storage.filesystem(f"{self._folder}/{name}"))
            self._known[path] = found
        if (file := self._known[path]) is None:
            raise FileNotFoundError(path)
        return watched(file.open(), may_raise=False)


def opener_of(location: str) -> Opener:
    """Return what opens a raster at a level, where 0 is its full size."""
    rasterio = require("rasterio", "geo", f"the image {location}")
    warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)
    options = {}
    if storage.is_remote(location):
        options["opener"], location = _RemoteFiles(location), f"/{storage.split(location)[1]}"
    return lambda level: rasterio.open(
        location, **options, **({"overview_level": level - 1} if level else {})
    )


def _position(dataset: Any, location: str) -> dict[str, Any]:
    """Return the fields of a `Source` that place it on a map."""
    parts = sidecars(location)
    if dataset.driver not in ("GTiff", "PNG", "JPEG") and not storage.is_remote(location):
        parts = tuple(dict.fromkeys([*parts, *_other_files(dataset, location)]))
    facts = {"nodata": None if _bands_differ(dataset) else dataset.nodata, "parts": parts}
    transform = dataset.transform
    world_files = [part for part in parts if part.lower().endswith(("w", ".wld"))]
    if transform.is_identity and world_files and storage.is_remote(location):
        # Through rasterio's opener, GDAL finds no lines in a text file.
        text = storage.read_bytes(world_files[0]).decode()
        transform = require("affine", "geo", f"the image {location}").loadsw(text)
    if transform.is_identity:
        if dataset.gcps[0] or dataset.rpcs:
            raise InputError(
                f"{location} is placed by control points, which outputs would lose; "
                "rectify it first, for example with gdalwarp"
            )
        return facts
    crs = dataset.crs.to_wkt() if dataset.crs else None
    return facts | geo.on_map(crs, tuple(transform)[:6])


def _bands_differ(dataset: Any) -> bool:
    """Return whether bands have types or no-data values of their own, as those of a VRT may."""
    return len({*zip(dataset.dtypes, map(str, dataset.nodatavals), strict=True)}) > 1


def _other_files(dataset: Any, location: str) -> list[str]:
    found = []
    for file in map(storage.locate, dataset.files[1:]):
        if file.startswith("/vsi") or file == location:
            continue
        if not storage.exists(file):
            raise InputError(f"{location} is incomplete: it needs {file}, which does not exist")
        found.append(file)
        if file.lower().endswith(".vrt"):
            with opener_of(file)(0) as inner:
                found += _other_files(inner, location)
    return found


def _never_written(dataset: Any, window: Any, values: np.ndarray) -> np.ndarray:
    """Return which pixels of a window lie in blocks that a sparse file leaves out."""
    missing = np.zeros(values.shape[1:], np.bool_)
    ((top, bottom), (left, right)), (height, width) = window, dataset.block_shapes[0]
    for row in range(top // height, -(-bottom // height)):
        for column in range(left // width, -(-right // width)):
            y, x = row * height - top, column * width - left
            block = np.s_[max(y, 0) : y + height, max(x, 0) : x + width]
            name = f"BLOCK_OFFSET_{column}_{row}"
            # Such a block reads as zeros, so only those need the slower question.
            if not values[:, max(y, 0), max(x, 0)].any():
                missing[block] = not any(
                    dataset.get_tag_item(name, "TIFF", band) for band in dataset.indexes
                )
    return missing
