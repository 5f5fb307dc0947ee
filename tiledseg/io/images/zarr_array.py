"""A bare zarr array, with what xarray, or tiledseg's own copy of an array, stores beside it."""

import dataclasses
import functools
import re
from collections.abc import Sequence
from typing import cast

import numpy as np
import zarr

from tiledseg.grid import Georeference, coordinates_from_record
from tiledseg.io import s3, storage
from tiledseg.io.images import calibration
from tiledseg.io.images.attributes import band_names, crs_in, nodata_in
from tiledseg.io.images.axes import axis_letters, channel_axis
from tiledseg.io.images.source import LazyArray, Source, Window
from tiledseg.io.images.timing import stamped
from tiledseg.io.images.zarr_chunks import direct
from tiledseg.io.images.zarr_remote import RemoteStore
from tiledseg.json_types import Json, Record

MASK = "mask"
"""The array, inside the folder of a masked array's copy, that holds its mask."""

_CHUNK_KEY = re.compile(r"(?:c[./])?(\d+(?:[./]\d+)*)")


def open_node(location: str) -> zarr.Array | zarr.Group:
    """Open a zarr array or group."""
    options = storage.remote_options(location)
    if options is None:
        return zarr.open(location, mode="r")
    store = RemoteStore.from_url(location, options, read_only=True, allowed_exceptions=())
    return zarr.open(store, mode="r")


def location_of(array: zarr.Array) -> str | None:
    """Return where another process can open `array`, or None if that cannot be known."""
    store = array.store
    if isinstance(store, zarr.storage.LocalStore):
        return storage.locate(store.root / array.path)
    if isinstance(store, zarr.storage.FsspecStore) and "file" in store.fs.protocol:  # From Dask.
        return storage.locate(f"{store.path}/{array.path}")
    if isinstance(store, zarr.storage.FsspecStore) and "s3" in store.fs.protocol:
        is_plain = set(store.fs.storage_options) <= {"asynchronous", *s3.options()}
        return storage.locate(f"s3://{store.path}/{array.path}") if is_plain else None
    return None


def wrap_zarr(array: zarr.Array, location: str | None) -> Source:
    """Describe an array. Without a `location`, nothing beside it can be found."""
    names: Json = getattr(array.metadata, "dimension_names", None)
    names = names or array.attrs.get("_ARRAY_DIMENSIONS") or "?" * array.ndim
    source = Source([direct(array, location)], axis_letters(names))
    if location is not None:
        source = with_storage(source, array, location)
    known: Json = array.attrs.get("tiledseg")
    if known is not None:
        return _as_copy(source, known, location)
    return _as_xarray(source, array, names, location)


def with_storage(source: Source, array: zarr.Array, location: str) -> Source:
    """Add how the array of a source's level 0 is chunked, and which chunks are stored."""
    stored = functools.partial(_stored_windows, location, array.shards or array.chunks)
    named = [array.chunks[source.axes.index(letter)] for letter in "yx" if letter in source.axes]
    block = named or array.chunks[:2]  # Unnamed axes are most often y, x and colour.
    return dataclasses.replace(
        source,
        stored=stored if storage.may_list(location) else None,
        fill=array.fill_value or 0,
        block_shape=(*block, 1, 1)[:2],
    )


def _as_copy(source: Source, known: Record, location: str | None) -> Source:
    """Add what an array in memory knew about itself, which an index's copy of it keeps."""
    fields = dict(known)
    if location and storage.exists(f"{location}/{MASK}"):
        mask = cast(zarr.Array, open_node(f"{location}/{MASK}"))
        fields["levels"] = [_WithMask(source.levels[0], direct(mask, f"{location}/{MASK}"))]
    if fields.get("georeference"):
        crs, transform = fields["georeference"]
        fields["georeference"] = Georeference(crs, tuple(transform))
    fields["coordinates"] = coordinates_from_record(fields.get("coordinates", {}))
    return dataclasses.replace(source, **fields)


def _as_xarray(
    source: Source, array: zarr.Array, names: Sequence[str], location: str | None
) -> Source:
    """Add the names, coordinates and no-data value that xarray would give an array."""
    axes = source.axes
    coordinates = {}
    for letter, name, size in zip(axes, names, array.shape, strict=True):
        ticks = _ticks(location, name) if letter in "zyx" else None
        if ticks is not None and ticks.shape == (size,):
            unit = ticks.attrs.get("units")
            coordinates[letter] = calibration.along_ticks(np.asarray(ticks[:]), unit)
    attributes: Record = dict(array.attrs)
    if coordinates:
        mapping = _sibling(location, str(attributes.get("grid_mapping", "spatial_ref")))
        if mapping is not None:
            attributes.update(mapping.attrs)
    crs = crs_in(attributes, names)
    channel_names: tuple[str, ...] = ()
    axis = channel_axis(axes)
    if axis is not None and names[axis] not in (None, "?"):
        ticks = _ticks(location, names[axis])
        if ticks is not None:
            channel_names = band_names(np.asarray(ticks[:]), array.attrs)
    clock = _ticks(location, names[axes.index("t")]) if "t" in axes else None
    return dataclasses.replace(
        source,
        channel_names=channel_names,
        timing=None if clock is None else stamped(np.asarray(clock[:]), clock.attrs.get("units")),
        nodata=_nodata(array, location),
        **calibration.from_coordinates(coordinates, array.shape, axes, crs),
    )


def _sibling(location: str | None, name: str) -> zarr.Array | zarr.Group | None:
    if not location:
        return None
    folder, _ = storage.split(location)
    try:
        return open_node(f"{folder}/{name}")
    except FileNotFoundError:
        return None


def _ticks(location: str | None, dimension: str) -> zarr.Array | None:
    """Return the array of a dimension's coordinate, if there is one."""
    node = _sibling(location, dimension)
    return node if isinstance(node, zarr.Array) and node.ndim == 1 else None


def _nodata(array: zarr.Array, location: str | None) -> float | None:
    nodata = nodata_in(array.attrs)
    # In zarr 2, xarray keeps _FillValue as the array's fill value.
    has_fill = "_ARRAY_DIMENSIONS" in array.attrs and array.fill_value is not None
    if nodata is None and has_fill and (array.fill_value or _is_from_xarray(location)):
        return float(array.fill_value)
    return nodata


def _is_from_xarray(location: str | None) -> bool:
    """Other writers copy xarray's dimension names, and fill with 0 without meaning anything."""
    return bool(location and storage.exists(f"{storage.split(location)[0]}/.zmetadata"))


class _WithMask:
    """A `LazyArray` of values, and another of the same shape that is true where they are masked."""

    def __init__(self, values: LazyArray, mask: LazyArray) -> None:
        self.shape = values.shape
        self.dtype = values.dtype
        self._values = values
        self._mask = mask

    def __getitem__(self, window: Window) -> np.ndarray:
        return np.ma.MaskedArray(self._values[window], self._mask[window])


def _stored_windows(location: str, chunk_shape: tuple[int, ...]) -> list[Window]:
    windows = []
    for name in storage.files_under(location):
        if key := _CHUNK_KEY.fullmatch(name):
            position = map(int, re.split("[./]", key[1]))
            axes = zip(position, chunk_shape, strict=True)
            windows.append(tuple(slice(at * size, (at + 1) * size) for at, size in axes))
    return windows
