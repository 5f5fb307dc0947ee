"""OME-Zarr 0.4, the version whose labels the most viewers read, or sharded 0.5.

The root is a plain image of the values, and ``labels/classes`` repeats it as a label image. A
label image on its own would make napari's reader write into the folder two levels up.
"""

import dataclasses
import functools
import itertools
import math
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec

from tiledseg.box import Box, Tiling, triple
from tiledseg.grid import Coordinates
from tiledseg.io import storage
from tiledseg.io.images.ome_zarr import group_attributes
from tiledseg.io.images.source import micrometres_in, unit_name
from tiledseg.io.outputs.base import SOFTWARE, Export
from tiledseg.io.pyramid import Pyramid

_CHUNKS_PER_TASK = 128
_CHUNKS_PER_SHARD: dict[int, tuple[int, ...]] = {2: (1, 16, 16), 3: (4, 4, 4)}
_MOST_SHARD_BYTES = 2**26
_UNIT_WINDOW = {"min": 0, "max": 1, "start": 0, "end": 1}
_LABELS = "labels/classes"


def is_own(location: str) -> bool:
    """Return whether a folder is tiledseg's output or model, with nothing added to it."""
    if SOFTWARE not in (attributes := group_attributes(location)):
        return False
    names = storage.names_in(location)
    labels = [
        name
        for name in storage.names_in(f"{location}/labels")
        if name not in ("classes", "zarr.json")
    ]
    own = ["labels", "zarr.json", *attributes[SOFTWARE].get("arrays", ())]
    return all(n.isdigit() or n in own or n.startswith(".") for n in names + labels)


def write(export: Export, location: str) -> None:
    """Write the pyramid's chunks, and last the metadata, without which it does not open."""
    pyramid, classes = export.pyramid, export.palette
    targets = [location, f"{location}/{_LABELS}"] if classes else [location]
    (_write_shards if export.sharded else _write_chunks)(export, targets)
    write_group = functools.partial(_write_group, export.sharded)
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
        if export.sharded:
            del image_label["version"]
        write_group(targets[1], multiscales | {"image-label": image_label}, {})
        write_group(f"{location}/labels", {"labels": ["classes"]}, {})
    write_group(location, multiscales, {SOFTWARE: export.legend})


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
    clock_start, interval, clock_unit = _along_time(export)
    leading_scale = [interval if letter == "t" else 1.0 for letter in leading]
    leading_shift = [clock_start if letter == "t" else 0.0 for letter in leading]
    for number in range(len(export.pyramid.levels)):
        factors = np.multiply(grid.scale, (1, 2**number, 2**number))
        first_centre = np.multiply(grid.corner, grid.scale) + (factors - 1) / 2
        shift = starts + first_centre[-grid.ndim :] * steps
        transforms = [
            {
                "type": "scale",
                "scale": leading_scale + (factors[-grid.ndim :] * steps).tolist(),
            },
            {"type": "translation", "translation": leading_shift + shift.tolist()},
        ]
        datasets.append({"path": str(number), "coordinateTransformations": transforms})
    axes = [
        {"name": letter, "type": "space"} | ({"unit": name} if (name := unit_name(unit)) else {})
        for letter, unit in zip(letters, units, strict=True)
    ]
    axes[:0] = [{"name": a, "type": {"t": "time", "c": "channel"}[a]} for a in leading]
    if "t" in leading and clock_unit:
        axes[0]["unit"] = clock_unit
    return {
        **({} if export.sharded else {"version": "0.4"}),
        "name": "classes" if export.palette else export.quantity,
        "axes": axes,
        "datasets": datasets,
    }


def _along_time(export: Export) -> Coordinates:
    """Return the frames' times. Uneven ones have no scale, and are only listed in the legend."""
    frames, timing = export.image.times or [export.image.time], export.timing
    if (step := timing.step_between(frames)) is None:
        return 0.0, 1.0, None
    return timing.time_of(frames[0]), step, timing.unit


def _resized(along: Coordinates, size: float, unit: str) -> Coordinates:
    start, step, own_unit = along
    if np.isclose(step * (micrometres_in(own_unit) or np.nan), size * (micrometres_in(unit) or 1)):
        return along
    return start / step * size, size, unit


def _write_group(is_new: bool, location: str, ome: dict[str, Any], own: dict[str, Any]) -> None:
    if is_new:
        attributes = {"ome": ome | {"version": "0.5"}} | own
        group = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
        storage.write_record(f"{location}/zarr.json", group)
    else:
        storage.write_record(f"{location}/.zattrs", ome | own)
        storage.write_record(f"{location}/.zgroup", {"zarr_format": 2})


def _write_chunks(export: Export, targets: list[str]) -> None:
    pyramid = export.pyramid
    batches = [
        (frame, number, range(first, min(first + _CHUNKS_PER_TASK, len(level))))
        for frame in range(pyramid.frames or 1)
        for number, level in enumerate(pyramid.levels)
        for first in range(0, len(level), _CHUNKS_PER_TASK)
    ]
    list(export.map("Writing OME-Zarr", _copy_chunks, (pyramid, targets), batches))
    _copy(pyramid, [f"{number}/.zarray" for number in range(len(pyramid.levels))], targets)


def _copy_chunks(shared: tuple[Pyramid, list[str]], batch: tuple[int, int, range]) -> None:
    (pyramid, targets), (frame, level, numbers) = shared, batch
    array = dataclasses.replace(pyramid.array(level), frame=frame)
    _copy(pyramid, [f"{level}/{array.key(number)}" for number in numbers], targets)


def _copy(pyramid: Pyramid, keys: list[str], targets: list[str]) -> None:
    # A chunk outside all regions is not stored, and reads as 0.
    storage.copy_present([(f"{pyramid.location}/{k}", f"{to}/{k}") for k in keys for to in targets])


def _write_shards(export: Export, targets: list[str]) -> None:
    pyramid, layouts, tasks = export.pyramid, list[Any](), list[Any]()
    for level, chunks in enumerate(pyramid.levels):
        array, most = pyramid.array(level), _CHUNKS_PER_SHARD[pyramid.ndim]
        while (
            np.prod(most) > 1
            and math.prod(most + array.chunk_shape) * np.dtype(array.dtype).itemsize
            > _MOST_SHARD_BYTES
        ):
            most = triple(np.maximum(np.floor_divide(most, 2), 1))
        shards = Tiling(chunks.shape, triple(np.minimum(most, chunks.counts) * chunks.cell))
        layouts.append(
            {
                "shape": array.shape,
                "dtype": array.dtype,
                "chunks": array.chunk_shape,
                "shards": array.chunk_shape[: -array.ndim] + shards.cell[-array.ndim :],
                "dimension_names": tuple(export.axes),
                "compressors": BloscCodec(cname="zstd", clevel=1, shuffle="noshuffle"),
            }
        )
        tasks += itertools.product(range(pyramid.frames or 1), [level], shards)
    list(export.map("Writing OME-Zarr", _write_shard, (pyramid, targets, layouts), tasks))
    for level, layout in enumerate(layouts):
        zarr.create_array(files := dict[str, Any](), **layout)
        for target in targets:
            storage.write_bytes(f"{target}/{level}/zarr.json", files["zarr.json"].to_bytes())


def _write_shard(shared: tuple[Pyramid, list[str], list[Any]], task: tuple[int, int, Box]) -> None:
    """Have zarr encode a shard in memory, and then write it whole."""
    (pyramid, targets, layouts), (frame, level, box) = shared, task
    values = dataclasses.replace(pyramid.array(level), frame=frame).read(box)
    array = zarr.create_array(files := dict[str, Any](), **layouts[level])
    window: Any = (frame,) * bool(pyramid.frames) + (..., *box.slices[-pyramid.ndim :])
    array[window] = values.reshape(values.shape[:-3] + box.shape[-pyramid.ndim :])
    del files["zarr.json"]
    for (key, content), target in itertools.product(files.items(), targets):
        storage.write_bytes(f"{target}/{level}/{key}", content.to_bytes())
