"""OME-Zarr 0.4 and 0.5, its plates, and bioformats2raw's layout of several series."""

from typing import cast
from xml.etree.ElementTree import Element

import numpy as np
import zarr

from tiledseg.errors import InputError
from tiledseg.grid import Coordinates
from tiledseg.io import storage
from tiledseg.io.images import calibration, ome_tiff
from tiledseg.io.images.axes import axis_letters
from tiledseg.io.images.series import choose_series, choose_unnamed, require_first_series
from tiledseg.io.images.source import Source
from tiledseg.io.images.timing import every
from tiledseg.io.images.zarr_array import open_node, with_storage, wrap_zarr
from tiledseg.io.images.zarr_chunks import direct
from tiledseg.io.safe_xml import parse_xml
from tiledseg.json_types import Json, Record

_PRIMARIES = ("FF0000", "00FF00", "0000FF")


def group_attributes(location: str) -> Record:
    """Return the attributes of a zarr group of either version; none if it has none."""
    attributes = storage.read_record(f"{location}/.zattrs")
    if attributes is None:
        group = storage.read_record(f"{location}/zarr.json")
        if isinstance(group, dict):
            attributes = group.get("attributes")
    return attributes if isinstance(attributes, dict) else {}


def open_zarr(location: str, series: int | None) -> Source:
    """Open a zarr array, or the image in an OME-Zarr group."""
    try:
        node = open_node(location)
    except FileNotFoundError as error:
        raise InputError(
            f"{location} is a folder, but not a zarr array or an OME-Zarr; name the files in it"
        ) from error
    if isinstance(node, zarr.Array):
        require_first_series(series, location)
        return wrap_zarr(node, location)
    attributes: Json = node.attrs.get("ome", node.attrs)
    if "multiscales" in attributes:
        images = attributes["multiscales"]
        # The specification lets a reader take the first, but another may be asked for.
        number = choose_unnamed(len(images), series or 0, location)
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


def _open_multiscale(
    group: zarr.Group, multiscale: Record, attributes: Record, location: str
) -> Source:
    datasets = multiscale["datasets"]
    levels = [cast(zarr.Array, group[dataset["path"]]) for dataset in datasets]
    listed = multiscale.get("axes", "tczyx")  # Before version 0.4, an axis is only a name.
    axes = [axis if isinstance(axis, dict) else {"name": axis} for axis in listed]
    kinds = {"channel": "c", "time": "t"}
    letters = axis_letters(kinds.get(axis.get("type", ""), axis["name"]) for axis in axes)
    coordinates = dict(zip(letters, _coordinates(multiscale, axes), strict=True))
    spatial = {letter: along for letter, along in coordinates.items() if letter in "zyx"}
    clock = coordinates.get("t")
    channels = (attributes.get("omero") or {}).get("channels", ())
    colours = tuple(str(channel.get("color", "")).upper() for channel in channels)
    names = [str(channel.get("label") or "") for channel in channels]
    source = Source(
        [
            direct(level, f"{location}/{entry['path']}")
            for level, entry in zip(levels, datasets, strict=True)
        ],
        letters,
        # Fluorescence is often shown in the primaries too, so those leave the question open.
        rgb=None if colours in ((), _PRIMARIES) else (),
        channel_names=names if any(names) else _names_in_ome_xml(location),
        timing=every(clock.step, clock.unit, clock.first) if clock else None,
        **calibration.from_coordinates(spatial, levels[0].shape, letters),
    )
    return with_storage(source, levels[0], f"{location}/{datasets[0]['path']}")


def _coordinates(multiscale: Record, axes: list[Record]) -> list[Coordinates]:
    """Return level 0's along each axis, after its own transformations and then the image's."""
    scale = np.ones(len(axes))
    shift = np.zeros(len(axes))
    for holder in (multiscale["datasets"][0], multiscale):
        for transform in holder.get("coordinateTransformations") or ():
            scale *= transform.get("scale", 1)
            shift = shift * transform.get("scale", 1) + transform.get("translation", 0)
    units = [axis.get("unit") for axis in axes]
    return list(map(Coordinates, shift.tolist(), scale.tolist(), units))


def _ome_images(root: str) -> list[Element]:
    """Return the Image elements of the OME-XML that bioformats2raw keeps beside its series."""
    metadata = f"{root}/OME/METADATA.ome.xml"
    if not storage.exists(metadata):
        return []
    return parse_xml(storage.read_bytes(metadata), metadata).findall("{*}Image")


def _names_in_ome_xml(location: str) -> list[str]:
    root, number = storage.split(location)
    if not number.isdecimal():
        return []
    images = _ome_images(root)
    pixels = images[int(number)].find("{*}Pixels") if int(number) < len(images) else None
    return [] if pixels is None else ome_tiff.channel_names(pixels)


def _series_names(group: zarr.Group, location: str) -> list[str]:
    images = _ome_images(location)
    if images:
        return [image.get("Name", "") for image in images]
    return ["" for name in storage.names_in(location) if name.isdigit() and name in group]
