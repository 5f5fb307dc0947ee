"""OME-Zarr 0.4, the version whose labels the most viewers read, or sharded 0.5.

The root is a plain image of the values, and ``labels/classes`` repeats it as a label image. A
label image on its own would make napari's reader write into the folder two levels up.
"""

import numpy as np

from tiledseg.classes import LabelClass
from tiledseg.grid import Coordinates, Grid
from tiledseg.io import storage
from tiledseg.io.images.calibration import micrometres_in, unit_name
from tiledseg.io.images.ome_zarr import group_attributes
from tiledseg.io.outputs import zarr_levels
from tiledseg.io.outputs.base import SOFTWARE, Export
from tiledseg.json_types import Record

_AXIS_TYPES = {"t": "time", "c": "channel", "z": "space", "y": "space", "x": "space"}
_UNIT_WINDOW = {"min": 0, "max": 1, "start": 0, "end": 1}
_LABELS = "labels/classes"


def is_own(location: str) -> bool:
    """Return whether a folder is tiledseg's output or model, with nothing added to it."""
    attributes = group_attributes(location)
    if SOFTWARE not in attributes:
        return False
    names = storage.names_in(location)
    names += [name for name in storage.names_in(f"{location}/labels") if name != "classes"]
    expected = ["labels", "zarr.json", *attributes[SOFTWARE].get("arrays", ())]
    return all(name.isdigit() or name in expected or name.startswith(".") for name in names)


def write(export: Export, location: str) -> None:
    """Write the pyramid's chunks, and last the metadata, without which it does not open."""
    label_image = f"{location}/{_LABELS}"
    groups = [location, label_image] if export.palette else [location]
    if export.sharded:
        zarr_levels.write_shards(export, groups)
    else:
        zarr_levels.write_chunks(export, groups)
    write_group = _write_group_05 if export.sharded else _write_group_04
    ome: Record = {"multiscales": [_multiscale(export)]}
    if export.pyramid.channels:
        ome["omero"] = {"channels": [_channel(entry) for entry in export.classes]}
    if export.palette:
        write_group(label_image, ome | {"image-label": _image_label(export)}, {})
        write_group(f"{location}/labels", {"labels": ["classes"]}, {})
    write_group(location, ome, {SOFTWARE: export.legend})


def _write_group_04(location: str, ome: Record, others: Record) -> None:
    storage.write_record(f"{location}/.zattrs", ome | others)
    storage.write_record(f"{location}/.zgroup", {"zarr_format": 2})


def _write_group_05(location: str, ome: Record, others: Record) -> None:
    attributes = {"ome": ome | {"version": "0.5"}} | others
    group = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
    storage.write_record(f"{location}/zarr.json", group)


def _version(export: Export) -> Record:
    """Return what each part of the metadata starts with. 0.5 states its version only once."""
    return {} if export.sharded else {"version": "0.4"}


def _channel(entry: LabelClass) -> Record:
    return {"label": entry.name, "color": bytes(entry.colour).hex().upper(), "window": _UNIT_WINDOW}


def _image_label(export: Export) -> Record:
    classes = export.palette
    return _version(export) | {
        "colors": [{"label-value": entry.value, "rgba": [*entry.colour, 255]} for entry in classes],
        "properties": [{"label-value": entry.value, "name": entry.name} for entry in classes],
        "source": {"image": "../../"},
    }


def _multiscale(export: Export) -> Record:
    spatial = _spatial_coordinates(export.grid)
    leading = {}
    if "t" in export.axes:
        leading["t"] = _along_time(export)
    if "c" in export.axes:
        leading["c"] = Coordinates(0.0, 1.0, None)
    axes = []
    for letter, along in (leading | spatial).items():
        axis = {"name": letter, "type": _AXIS_TYPES[letter]}
        unit = unit_name(along.unit) if letter in spatial else along.unit
        if unit:
            axis["unit"] = unit
        axes.append(axis)
    datasets = []
    for level in range(len(export.pyramid.levels)):
        coordinates = (leading | _at_level(spatial, export.grid, level)).values()
        transforms = [
            {"type": "scale", "scale": [along.step for along in coordinates]},
            {"type": "translation", "translation": [along.first for along in coordinates]},
        ]
        datasets.append({"path": str(level), "coordinateTransformations": transforms})
    name = "classes" if export.palette else export.quantity
    return _version(export) | {"name": name, "axes": axes, "datasets": datasets}


def _spatial_coordinates(grid: Grid) -> dict[str, Coordinates]:
    """Return those of the image's level 0.

    An image that states its position keeps it, in its own units, so that viewers overlay the two.
    """
    sizes = dict(zip("zyx"[-grid.ndim :], grid.base_spacing[-grid.ndim :], strict=True))
    stated = grid.coordinates
    if not all(letter in stated and stated[letter].step > 0 for letter in sizes):
        return {letter: Coordinates(0, size, grid.unit) for letter, size in sizes.items()}
    if not grid.unit:
        return {letter: stated[letter] for letter in sizes}
    # `spacing=` may have changed the size of a pixel, and the position with it.
    return {letter: _resized(stated[letter], size, grid.unit) for letter, size in sizes.items()}


def _resized(along: Coordinates, size: float, unit: str) -> Coordinates:
    stated = along.step * (micrometres_in(along.unit) or np.nan)
    if np.isclose(stated, size * (micrometres_in(unit) or 1)):
        return along
    return Coordinates(along.first / along.step * size, size, unit)


def _at_level(spatial: dict[str, Coordinates], grid: Grid, level: int) -> dict[str, Coordinates]:
    """Turn the coordinates of the image's level 0 into those of a level of the output."""
    coordinates = {}
    for letter, along in spatial.items():
        axis = "zyx".index(letter)
        scale = grid.scale[axis]
        factor = scale if letter == "z" else scale * 2**level
        first_centre = grid.corner[axis] * scale + (factor - 1) / 2
        first = along.first + first_centre * along.step
        coordinates[letter] = Coordinates(first, factor * along.step, along.unit)
    return coordinates


def _along_time(export: Export) -> Coordinates:
    """Return the frames' times. Uneven ones have no scale, and are only listed in the legend."""
    frames = export.image.times or [export.image.time]
    step = export.timing.step_between(frames)
    if step is None:
        return Coordinates(0.0, 1.0, None)
    return Coordinates(export.timing.time_of(frames[0]), step, export.timing.unit)
