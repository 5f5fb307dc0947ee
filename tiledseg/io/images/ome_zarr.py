"""Zarr arrays, OME-Zarr 0.4 and 0.5, and bioformats2raw's layout of several series."""

import functools
import re
from typing import Any
from xml.etree import ElementTree

import numpy as np
import zarr

from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.images.source import Source, axis_letters, calibration, choose_series
from tiledseg.io.images.zarr_chunks import direct

_PRIMARIES = ("FF0000", "00FF00", "0000FF")


def open_node(location: str) -> Any:
    """Open a zarr array or group."""
    options = {"use_listings_cache": False} if storage.is_remote(location) else None
    return zarr.open(location, mode="r", storage_options=options)


def location_of(array: zarr.Array) -> str | None:
    """Return where another process can open `array`, or None if it is not a local folder."""
    if isinstance(array.store, zarr.storage.LocalStore):
        return storage.locate(array.store.root / array.path)
    return None


def open_zarr(location: str, series: int | None) -> Source:
    """Open a zarr array, or the image in an OME-Zarr group."""
    try:
        node = open_node(location)
    except FileNotFoundError as error:
        raise InputError(f"{location} is a folder, but not a zarr array or an OME-Zarr") from error
    if isinstance(node, zarr.Array):
        return wrap_zarr(node, location)
    attributes = node.attrs.get("ome", node.attrs)
    if "multiscales" in attributes:
        choose_series([""], series, location)
        return _open_multiscales(node, attributes, location)
    if "bioformats2raw.layout" in attributes and "plate" not in attributes:
        names = _series_names(node, location)
        return open_zarr(f"{location}/{choose_series(names, series, location)}", None)
    members = [name for name in storage.names_in(location) if name in node]
    raise InputError(
        f"{location} is a zarr group with no image of its own; "
        f"give the path of one inside it: {', '.join(members[:8]) or 'it is empty'}"
    )


def wrap_zarr(array: zarr.Array, location: str | None) -> Source:
    """Describe a bare array, by its dimension names if it has any."""
    names: Any = getattr(array.metadata, "dimension_names", None)
    names = names or array.attrs.get("_ARRAY_DIMENSIONS") or "?" * array.ndim
    # An index's copy of an array in memory keeps what that array knew about itself.
    known: Any = array.attrs.get("tiledseg", {})
    return Source([direct(array)], axis_letters(names), **known, **_storage_facts(array, location))


def _open_multiscales(group: zarr.Group, attributes: Any, location: str) -> Source:
    multiscale = attributes["multiscales"][0]
    datasets = multiscale["datasets"]
    levels: list[Any] = [group[dataset["path"]] for dataset in datasets]
    axes = [a if isinstance(a, dict) else {"name": a} for a in multiscale.get("axes", "tczyx")]
    kinds = {"channel": "c", "time": "t"}
    letters = axis_letters(kinds.get(axis.get("type", ""), axis["name"]) for axis in axes)
    scale = np.ones(len(axes))
    for holder in (datasets[0], multiscale):
        for transform in holder.get("coordinateTransformations") or ():
            scale *= transform.get("scale", 1)
    sizes = {
        letter: (size, axis.get("unit"))
        for letter, size, axis in zip(letters, scale, axes, strict=True)
        if letter in "zyx"
    }
    channels = (attributes.get("omero") or {}).get("channels", ())
    colours = tuple(str(channel.get("color", "")).upper() for channel in channels)
    # Fluorescence is often shown in the primaries too, so those leave the question open.
    rgb = None if colours in ((), _PRIMARIES) else ()
    facts = _storage_facts(levels[0], f"{location}/{datasets[0]['path']}")
    return Source([*map(direct, levels)], letters, rgb, **calibration(sizes), **facts)


def _series_names(group: zarr.Group, location: str) -> list[str]:
    if storage.exists(metadata := f"{location}/OME/METADATA.ome.xml"):
        root = ElementTree.fromstring(storage.read_bytes(metadata))
        if names := [image.get("Name", "") for image in root.iterfind("{*}Image")]:
            return names
    return ["" for name in storage.names_in(location) if name.isdigit() and name in group]


def _storage_facts(array: zarr.Array, location: str | None) -> dict[str, Any]:
    if location is None:
        return {}
    stored = functools.partial(_stored_windows, location, array.shards or array.chunks)
    return {"stored": stored, "fill": array.fill_value or 0}


def _stored_windows(location: str, chunk: tuple[int, ...]) -> list[tuple[slice, ...]]:
    keys = (
        re.fullmatch(r"(?:c[./])?(\d+(?:[./]\d+)*)", key) for key in storage.files_under(location)
    )
    positions = (map(int, re.split("[./]", key[1])) for key in keys if key)
    return [
        tuple(slice(at * size, (at + 1) * size) for at, size in zip(position, chunk, strict=True))
        for position in positions
    ]
