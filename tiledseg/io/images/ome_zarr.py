"""Zarr arrays, OME-Zarr 0.4 and 0.5, and bioformats2raw's layout of several series."""

import contextlib
import copy
import functools
import re
from typing import Any

import numpy as np
import zarr

from tiledseg.errors import InputError
from tiledseg.grid import Georeference
from tiledseg.io import s3, storage
from tiledseg.io.images import ome_tiff
from tiledseg.io.images.arrays import (
    along_ticks,
    band_names,
    channel_axis,
    crs_in,
    nodata_in,
    placed,
)
from tiledseg.io.images.source import LazyArray, Source, axis_letters, choose_series
from tiledseg.io.images.timing import every, stamped
from tiledseg.io.images.zarr_chunks import direct
from tiledseg.io.images.zarr_remote import RemoteStore
from tiledseg.io.safe_xml import parse_xml

MASK = "mask"
"""The array, inside the folder of a masked array's copy, that holds its mask."""

_PRIMARIES = ("FF0000", "00FF00", "0000FF")


def open_node(location: str) -> Any:
    """Open a zarr array or group."""
    if (options := storage.remote_options(location)) is None:
        return zarr.open(location, mode="r")
    return zarr.open(RemoteStore.from_url(location, options, True, allowed_exceptions=()), mode="r")


def group_attributes(location: str) -> dict[str, Any]:
    """Return the attributes of a zarr group of either version; none if it has none."""
    found = storage.read_record(f"{location}/.zattrs")
    if found is None and isinstance(group := storage.read_record(f"{location}/zarr.json"), dict):
        found = group.get("attributes")
    return found if isinstance(found, dict) else {}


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


def open_zarr(location: str, series: int | None) -> Source:
    """Open a zarr array, or the image in an OME-Zarr group."""
    try:
        node = open_node(location)
    except FileNotFoundError as error:
        raise InputError(
            f"{location} is a folder, but not a zarr array or an OME-Zarr; name the files in it"
        ) from error
    if isinstance(node, zarr.Array):
        choose_series([""], series, location)
        return wrap_zarr(node, location)
    attributes = node.attrs.get("ome", node.attrs)
    if "multiscales" in attributes:
        images = attributes["multiscales"]
        # The specification lets a reader take the first, but another may be asked for.
        number = choose_series([""] * len(images), series or 0, location)
        return _open_multiscale(node, images[number], attributes, location)
    if "bioformats2raw.layout" in attributes and "plate" not in attributes:
        names = _series_names(node, location)
        return open_zarr(f"{location}/{choose_series(names, series, location)}", None)
    if "well" in attributes or "plate" in attributes:
        fields = fields_of(location)
        names = [field.removeprefix(f"{location}/") for field in fields]
        return open_zarr(fields[choose_series(names, series, location)], None)
    members = [name for name in storage.names_in(location) if name in node]
    raise InputError(
        f"{location} is a zarr group with no image of its own; "
        f"give the path of one inside it: {', '.join(members[:8]) or 'it is empty'}"
    )


def fields_of(location: str) -> list[str]:
    """Return the images of a plate or a well; and for anything else, its own location."""
    attributes = group_attributes(location) if storage.is_folder(location) else {}
    attributes = attributes.get("ome", attributes)
    listed = attributes.get("plate", {}).get("wells") or attributes.get("well", {}).get("images")
    if not listed:
        return [location]
    return [field for entry in listed for field in fields_of(f"{location}/{entry['path']}")]


def wrap_zarr(array: zarr.Array, location: str | None) -> Source:
    """Describe a bare array, with the names, coordinates and no-data value that xarray gives it."""
    names: Any = getattr(array.metadata, "dimension_names", None)
    names = names or array.attrs.get("_ARRAY_DIMENSIONS") or "?" * array.ndim
    axes, level = axis_letters(names), direct(array)
    facts = _storage_facts(array, axes, location)
    # An index's copy of an array in memory keeps what that array knew about itself.
    known: Any = copy.copy(array.attrs.get("tiledseg"))
    if known is not None:
        if location and storage.exists(f"{location}/{MASK}"):
            level = _WithMask(level, direct(open_node(f"{location}/{MASK}")))
        if placed_at := known.get("georeference"):
            known["georeference"] = Georeference(placed_at[0], tuple(placed_at[1]))
        return Source([level], axes, **facts | known)

    def sibling(name: str) -> Any:
        with contextlib.suppress(FileNotFoundError):
            return open_node(f"{storage.split(location)[0]}/{name}") if location else None

    coordinates = {}
    for letter, name, size in zip(axes, names, array.shape, strict=True):
        if letter in "zyx" and getattr(ticks := sibling(name), "shape", None) == (size,):
            coordinates[letter] = along_ticks(ticks[:], ticks.attrs.get("units"))
    mapping = sibling(str(array.attrs.get("grid_mapping", "spatial_ref"))) if coordinates else None
    crs = crs_in({**array.attrs, **(mapping.attrs if mapping is not None else {})}, names)
    nodata = nodata_in(array.attrs)
    # In zarr 2, xarray keeps _FillValue as the array's fill value.
    has_fill = "_ARRAY_DIMENSIONS" in array.attrs and array.fill_value is not None
    if nodata is None and has_fill and (array.fill_value or _is_from_xarray(location)):
        nodata = float(array.fill_value)
    position = placed(coordinates, array.shape, axes, crs)
    if (axis := channel_axis(axes)) is not None:
        ticks = sibling(names[axis]) if names[axis] not in (None, "?") else None
        labels: Any = ticks[:] if isinstance(ticks, zarr.Array) and ticks.ndim == 1 else np.empty(0)
        facts["channel_names"] = band_names(labels, array.attrs)
    if "t" in axes and getattr(ticks := sibling(names[axes.index("t")]), "ndim", 0) == 1:
        facts["timing"] = stamped(ticks[:], ticks.attrs.get("units"))
    return Source([level], axes, nodata=nodata, **position, **facts)


def _is_from_xarray(location: str | None) -> bool:
    """Other writers copy xarray's dimension names, and fill with 0 without meaning anything."""
    return bool(location and storage.exists(f"{storage.split(location)[0]}/.zmetadata"))


class _WithMask:
    """A `LazyArray` of values, and another of the same shape that is true where they are masked."""

    def __init__(self, values: LazyArray, mask: LazyArray) -> None:
        self._values, self._mask, self.shape, self.dtype = values, mask, values.shape, values.dtype

    def __getitem__(self, key: tuple[slice, ...]) -> np.ndarray:
        return np.ma.MaskedArray(self._values[key], self._mask[key])


def _open_multiscale(group: zarr.Group, multiscale: Any, attributes: Any, location: str) -> Source:
    datasets = multiscale["datasets"]
    levels: list[Any] = [group[dataset["path"]] for dataset in datasets]
    axes = [a if isinstance(a, dict) else {"name": a} for a in multiscale.get("axes", "tczyx")]
    kinds = {"channel": "c", "time": "t"}
    letters = axis_letters(kinds.get(axis.get("type", ""), axis["name"]) for axis in axes)
    scale, shift = np.ones(len(axes)), np.zeros(len(axes))
    for holder in (datasets[0], multiscale):
        for transform in holder.get("coordinateTransformations") or ():
            scale *= transform.get("scale", 1)
            shift = shift * transform.get("scale", 1) + transform.get("translation", 0)
    coordinates = {
        letter: (float(start), float(step), axis.get("unit"))
        for letter, start, step, axis in zip(letters, shift, scale, axes, strict=True)
        if letter in "zyx"
    }
    channels = (attributes.get("omero") or {}).get("channels", ())
    colours = tuple(str(channel.get("color", "")).upper() for channel in channels)
    # Fluorescence is often shown in the primaries too, so those leave the question open.
    rgb = None if colours in ((), _PRIMARIES) else ()
    facts = _storage_facts(levels[0], letters, f"{location}/{datasets[0]['path']}")
    if "t" in letters:
        clock = letters.index("t")
        facts["timing"] = every(scale[clock], axes[clock].get("unit"), float(shift[clock]))
    names = [str(channel.get("label") or "") for channel in channels]
    return Source(
        [*map(direct, levels)],
        letters,
        rgb,
        channel_names=names if any(names) else _names_in_ome_xml(location),
        **placed(coordinates, levels[0].shape, letters),
        **facts,
    )


def _ome_images(root: str) -> list[Any]:
    """Return the Image elements of the OME-XML that bioformats2raw keeps beside its series."""
    if not storage.exists(metadata := f"{root}/OME/METADATA.ome.xml"):
        return []
    return parse_xml(storage.read_bytes(metadata), metadata).findall("{*}Image")


def _names_in_ome_xml(location: str) -> list[str]:
    root, number = storage.split(location)
    if not number.isdecimal() or int(number) >= len(images := _ome_images(root)):
        return []
    return ome_tiff.channel_names(images[int(number)].find("{*}Pixels"))


def _series_names(group: zarr.Group, location: str) -> list[str]:
    if images := _ome_images(location):
        return [image.get("Name", "") for image in images]
    return ["" for name in storage.names_in(location) if name.isdigit() and name in group]


def _storage_facts(array: zarr.Array, axes: str, location: str | None) -> dict[str, Any]:
    if location is None:
        return {}
    stored = functools.partial(_stored_windows, location, array.shards or array.chunks)
    # Unnamed axes are most often y, x and colour.
    block = [array.chunks[axes.index(a)] for a in "yx" if a in axes] or array.chunks[:2]
    return {
        "stored": stored if storage.may_list(location) else None,
        "fill": array.fill_value or 0,
        "block_shape": (*block, 1, 1)[:2],
    }


def _stored_windows(location: str, chunk: tuple[int, ...]) -> list[tuple[slice, ...]]:
    keys = (
        re.fullmatch(r"(?:c[./])?(\d+(?:[./]\d+)*)", key) for key in storage.files_under(location)
    )
    positions = (map(int, re.split("[./]", key[1])) for key in keys if key)
    return [
        tuple(slice(at * size, (at + 1) * size) for at, size in zip(position, chunk, strict=True))
        for position in positions
    ]
