"""OME-Zarr 0.4, the version whose labels the most viewers read.

The root is a plain image of the values, and ``labels/classes`` repeats it as a label image. A
label image on its own would make napari's reader write into the folder two levels up.
"""

import dataclasses
from typing import Any

import numpy as np

from tiledseg.grid import Coordinates
from tiledseg.io import storage
from tiledseg.io.images.source import micrometres_in, unit_name
from tiledseg.io.outputs.base import SOFTWARE, Export
from tiledseg.io.pyramid import Pyramid

_CHUNKS_PER_TASK = 512
_UNIT_WINDOW = {"min": 0, "max": 1, "start": 0, "end": 1}
_LABELS = "labels/classes"


def is_own(location: str) -> bool:
    """Return whether a folder is tiledseg's output or model, with nothing added to it."""
    attributes = storage.read_record(f"{location}/.zattrs")
    if not isinstance(attributes, dict) or SOFTWARE not in attributes:
        return False
    names = storage.names_in(location)
    labels = [name for name in storage.names_in(f"{location}/labels") if name != "classes"]
    own = ["labels", *attributes[SOFTWARE].get("arrays", ())]
    return all(n.isdigit() or n in own or n.startswith(".") for n in names + labels)


def write(export: Export, location: str) -> None:
    """Copy the pyramid's chunks, and then describe them."""
    pyramid, classes = export.pyramid, export.palette
    targets = [location, f"{location}/{_LABELS}"] if classes else [location]
    batches = [
        (frame, number, range(first, min(first + _CHUNKS_PER_TASK, len(level))))
        for frame in range(pyramid.frames or 1)
        for number, level in enumerate(pyramid.levels)
        for first in range(0, len(level), _CHUNKS_PER_TASK)
    ]
    for _ in export.map("Writing OME-Zarr", _copy_chunks, (pyramid, targets), batches):
        pass
    for number in range(len(pyramid.levels)):
        _copy(pyramid, f"{number}/.zarray", targets)
    multiscales: dict[str, Any] = {"multiscales": [_multiscale(export)]}
    if pyramid.channels:
        channels = [
            {"label": c.name, "color": bytes(c.colour).hex().upper(), "window": _UNIT_WINDOW}
            for c in export.classes
        ]
        multiscales["omero"] = {"channels": channels}
    if classes:
        image_label = {
            "version": "0.4",
            "colors": [{"label-value": c.value, "rgba": [*c.colour, 255]} for c in classes],
            "properties": [{"label-value": c.value, "name": c.name} for c in classes],
            "source": {"image": "../../"},
        }
        _write_group(targets[1], multiscales | {"image-label": image_label})
        _write_group(f"{location}/labels", {"labels": ["classes"]})
    _write_group(location, multiscales | {SOFTWARE: export.legend})


def _multiscale(export: Export) -> dict[str, Any]:
    grid = export.grid
    letters, stated = "zyx"[-grid.ndim :], grid.coordinates
    # An image that states its position keeps it, in its own units, so that viewers overlay the two.
    if not all(letter in stated and stated[letter][1] > 0 for letter in letters):
        stated = {a: (0, size, grid.unit) for a, size in zip("zyx", grid.base_spacing, strict=True)}
    elif grid.unit:  # `spacing=` may have changed the size of a pixel, and the position with it.
        stated = {
            a: _resized(stated[a], size, grid.unit)
            for a, size in zip(letters, grid.base_spacing[-grid.ndim :], strict=True)
        }
    starts, steps, units = zip(*(stated[letter] for letter in letters), strict=True)
    datasets, leading = [], export.axes[: -grid.ndim]
    for number in range(len(export.pyramid.levels)):
        factors = np.multiply(grid.scale, (1, 2**number, 2**number))
        first_centre = np.multiply(grid.corner, grid.scale) + (factors - 1) / 2
        shift = starts + first_centre[-grid.ndim :] * steps
        transforms = [
            {
                "type": "scale",
                "scale": [1.0] * len(leading) + (factors[-grid.ndim :] * steps).tolist(),
            },
            {"type": "translation", "translation": [0.0] * len(leading) + shift.tolist()},
        ]
        datasets.append({"path": str(number), "coordinateTransformations": transforms})
    axes = [
        {"name": letter, "type": "space"} | ({"unit": name} if (name := unit_name(unit)) else {})
        for letter, unit in zip(letters, units, strict=True)
    ]
    axes[:0] = [{"name": a, "type": {"t": "time", "c": "channel"}[a]} for a in leading]
    return {
        "version": "0.4",
        "name": "classes" if export.palette else export.quantity,
        "axes": axes,
        "datasets": datasets,
    }


def _resized(along: Coordinates, size: float, unit: str) -> Coordinates:
    start, step, own_unit = along
    if np.isclose(step * (micrometres_in(own_unit) or np.nan), size * (micrometres_in(unit) or 1)):
        return along
    return start / step * size, size, unit


def _write_group(location: str, attributes: dict[str, Any]) -> None:
    storage.write_record(f"{location}/.zgroup", {"zarr_format": 2})
    storage.write_record(f"{location}/.zattrs", attributes)


def _copy_chunks(shared: tuple[Pyramid, list[str]], batch: tuple[int, int, range]) -> None:
    (pyramid, targets), (frame, level, numbers) = shared, batch
    array = dataclasses.replace(pyramid.array(level), frame=frame)
    for number in numbers:
        _copy(pyramid, f"{level}/{array.key(number)}", targets)


def _copy(pyramid: Pyramid, key: str, targets: list[str]) -> None:
    try:
        content = storage.read_bytes(f"{pyramid.location}/{key}")
    except FileNotFoundError:  # A chunk outside all regions is not stored, and reads as 0.
        return
    for target in targets:
        storage.write_bytes(f"{target}/{key}", content)
