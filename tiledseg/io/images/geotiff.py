"""GeoTIFF, COG and GDAL's other formats, and positions that lie in files beside an image."""

import contextlib
import dataclasses
import functools
import importlib.util
import io
import math
import os
import re
import warnings
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from tiledseg.box import divide_up
from tiledseg.errors import InputError
from tiledseg.io import s3, storage
from tiledseg.io.extras import require
from tiledseg.io.images import calibration
from tiledseg.io.images.chunked import LARGE_CHUNK_BYTES, Position, keeping_chunks
from tiledseg.io.images.failures import fetching, watched
from tiledseg.io.images.series import require_first_series
from tiledseg.io.images.source import LazyArray, Source, Window, spans_of

if TYPE_CHECKING:
    from rasterio.io import DatasetReader

Opener = Callable[[int], "DatasetReader"]

_GDAL_SUFFIXES = (".vrt", ".jp2", ".img", ".nc", ".ntf", ".bil", ".bsq", ".asc", ".hgt", ".bmp")
_PRIMARIES = ("red", "green", "blue")
_MORE_THAN_STATISTICS = re.compile(rb"<(GeoTransform|SRS|NoDataValue|GCPList)")


@dataclass(frozen=True)
class _Bands:
    """One level's bands. Each read opens the file, because GDAL's handles are per thread."""

    open: Opener
    level: int
    shape: tuple[int, ...]
    dtype: np.dtype

    def __getitem__(self, window: Window) -> np.ndarray:
        bands, rows, columns = spans_of(window, self.shape)
        area = _as_area(rows, columns)
        indexes = [band + 1 for band in bands]
        with self.open(self.level) as dataset:
            if _bands_differ(dataset):
                planes = [dataset.read(band, window=area, masked=True) for band in indexes]
                return np.ma.stack(planes).astype(self.dtype)
            values = dataset.read(indexes, window=area)
            if [flag.name for flag in dataset.mask_flag_enums[0]] == ["per_dataset"]:
                missing = dataset.read_masks(1, window=area) == 0
            elif dataset.nodata is None and dataset.driver == "GTiff":
                missing = _never_written(dataset, rows, columns, values)
            else:
                return values
        return np.ma.MaskedArray(values, np.broadcast_to(missing, values.shape))


class _WithMaskFile:
    """An array under the mask that GDAL keeps in a ``.msk`` file."""

    def __init__(self, values: LazyArray, axes: str, location: str) -> None:
        self.shape = values.shape
        self.dtype = values.dtype
        self._values = values
        self._axes = axes
        self._open = opener_of(location)

    def __getitem__(self, window: Window) -> np.ndarray:
        spans = dict(zip(self._axes, spans_of(window, self.shape), strict=True))
        with self._open(0) as dataset:
            missing = dataset.read_masks(1, window=_as_area(spans["y"], spans["x"])) == 0
        other_axes = [axis for axis, letter in enumerate(self._axes) if letter not in "yx"]
        missing = np.expand_dims(missing, tuple(other_axes))
        values = self._values[window]
        return np.ma.MaskedArray(values, np.broadcast_to(missing, values.shape))


def _as_area(rows: range, columns: range) -> tuple[tuple[int, int], tuple[int, int]]:
    """Return a window in rasterio's form."""
    return (rows.start, rows.stop), (columns.start, columns.stop)


def open_geotiff(location: str, block_shape: tuple[int, int] | None = None) -> Source:
    """Open a raster with its overviews, mask and position.

    `block_shape` corrects GDAL's, which for a single strip is a row that it decodes from the top.
    """
    opener = opener_of(location)
    with opener(0) as dataset:
        dtype = np.result_type(*dataset.dtypes)
        levels = [_Bands(opener, 0, (dataset.count, *dataset.shape), dtype)]
        for level in range(1, 1 + len(dataset.overviews(1))):
            with opener(level) as overview:
                levels.append(_Bands(opener, level, (dataset.count, *overview.shape), dtype))
        roles = [role.name for role in dataset.colorinterp]
        source = Source(
            levels,
            "cyx",
            rgb=tuple(map(roles.index, _PRIMARIES)) if set(_PRIMARIES) <= set(roles) else None,
            alpha=roles.index("alpha") if "alpha" in roles else None,
            channel_names=tuple(name or "" for name in dataset.descriptions),
            block_shape=block_shape or dataset.block_shapes[0],
        )
        source = _placed(source, dataset, location)
        block = (dataset.count, *source.block_shape)
    if math.prod(block) * dtype.itemsize < LARGE_CHUNK_BYTES:
        return source
    stamp = functools.partial(_stamp, (location, *source.parts))
    full_size = keeping_chunks(levels[0], block, stamp)
    return dataclasses.replace(source, levels=[full_size, *levels[1:]])


def _stamp(files: tuple[str, ...], _: Position) -> Hashable:
    return tuple(map(storage.file_stamp, files))


def if_readable(location: str, series: int | None) -> Source | None:
    """Open any other raster that GDAL knows."""
    if not location.lower().endswith(_GDAL_SUFFIXES):
        if importlib.util.find_spec("rasterio") is None:
            return None
        try:
            opener_of(location)(0).close()
        except OSError:
            return None
    require_first_series(series, location)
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

    files = list(filter(exists, dict.fromkeys([*names, f"{location}.msk"])))
    # QGIS leaves one of these beside any picture that it shows, often with statistics alone.
    extra = f"{location}.aux.xml"
    if exists(extra) and _MORE_THAN_STATISTICS.search(storage.read_bytes(extra)):
        files.append(extra)
    return tuple(files)


def with_sidecars(source: Source, location: str) -> Source:
    """Add what the files beside a picture say of it, if there are any."""
    return with_position(source, location) if sidecars(location) else source


def with_position(source: Source, location: str) -> Source:
    """Add the position and no-data value that GDAL finds. It ignores orientation tags."""
    with opener_of(location)(0) as dataset:
        source = _placed(source, dataset, location)
        if dataset.colorinterp[0].name == "palette" and source.axes.endswith("c"):
            # The no-data value is an index, and the picture's alpha already shows it.
            source = dataclasses.replace(source, nodata=None)
    if storage.exists(f"{location}.msk"):
        masked = _WithMaskFile(source.levels[0], source.axes, location)
        source = dataclasses.replace(source, levels=[masked])
    return dataclasses.replace(source, orientation=1)


class _RemoteFiles:
    """Opens a folder's files for GDAL through fsspec, so that one set of credentials serves all.

    GDAL opens a file for every window, and looks for many others beside it, so answers are kept.
    """

    def __init__(self, location: str) -> None:
        self._folder, name = storage.split(location)
        self._stem = os.path.splitext(name)[0]
        self._listed = storage.names_like(location)
        self._known: dict[str, s3.CachedObject | None] = {}

    def __call__(self, path: str, mode: str = "rb") -> io.BufferedReader:
        name = path.lstrip("/")
        if self._listed and name.startswith(self._stem) and name not in self._listed:
            raise FileNotFoundError(path)
        if path not in self._known:
            self._known[path] = self._look_up(name)
        file = self._known[path]
        if file is None:
            raise FileNotFoundError(path)
        return watched(file.open(), may_raise=False)

    def _look_up(self, name: str) -> s3.CachedObject | None:
        with fetching(), contextlib.suppress(FileNotFoundError, PermissionError):
            return s3.CachedObject(*storage.filesystem(f"{self._folder}/{name}"))
        return None


def opener_of(location: str) -> Opener:
    """Return what opens a raster at a level, where 0 is its full size."""
    rasterio = require("rasterio", "geo", f"the image {location}")
    warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)
    options = {}
    if storage.is_remote(location):
        options["opener"] = _RemoteFiles(location)
        location = f"/{storage.split(location)[1]}"

    def open_level(level: int) -> "DatasetReader":
        overview = {"overview_level": level - 1} if level else {}
        return rasterio.open(location, **options, **overview)

    return open_level


def _placed(source: Source, dataset: "DatasetReader", location: str) -> Source:
    """Return a source with a dataset's no-data value, other files and place on a map."""
    parts = sidecars(location)
    if dataset.driver not in ("GTiff", "PNG", "JPEG") and not storage.is_remote(location):
        parts = tuple(dict.fromkeys([*parts, *_other_files(dataset, location)]))
    nodata = None if _bands_differ(dataset) else dataset.nodata
    source = dataclasses.replace(source, nodata=nodata, parts=parts)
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
        return source
    crs = dataset.crs.to_wkt() if dataset.crs else None
    return dataclasses.replace(source, **calibration.from_map(crs, tuple(transform)[:6]))


def _bands_differ(dataset: "DatasetReader") -> bool:
    """Return whether bands have types or no-data values of their own, as those of a VRT may."""
    return len({*zip(dataset.dtypes, map(str, dataset.nodatavals), strict=True)}) > 1


def _other_files(dataset: "DatasetReader", location: str) -> list[str]:
    files = []
    for listed in dataset.files[1:]:
        file = storage.locate(listed)
        if listed.startswith("/vsi") or file == location:
            continue
        if not storage.exists(file):
            raise InputError(f"{location} is incomplete: it needs {file}, which does not exist")
        files.append(file)
        if file.lower().endswith(".vrt"):
            with opener_of(file)(0) as inner:
                files += _other_files(inner, location)
    return files


def _never_written(
    dataset: "DatasetReader", rows: range, columns: range, values: np.ndarray
) -> np.ndarray:
    """Return which pixels of a window lie in blocks that a sparse file leaves out."""
    missing = np.zeros(values.shape[1:], np.bool_)
    height, width = dataset.block_shapes[0]
    for row in range(rows.start // height, divide_up(rows.stop, height)):
        for column in range(columns.start // width, divide_up(columns.stop, width)):
            y = row * height - rows.start
            x = column * width - columns.start
            top = max(y, 0)
            left = max(x, 0)
            # Such a block reads as zeros, so only those need the slower question.
            if not values[:, top, left].any():
                tag = f"BLOCK_OFFSET_{column}_{row}"
                offsets = (dataset.get_tag_item(tag, "TIFF", band) for band in dataset.indexes)
                missing[top : y + height, left : x + width] = not any(offsets)
    return missing
