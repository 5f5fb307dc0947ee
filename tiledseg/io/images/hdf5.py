"""HDF5, with the axis tags of ilastik or the voxel size of Fiji's plugin."""

import json
import weakref
from typing import Any

from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.extras import require
from tiledseg.io.images.source import Source, axis_letters, calibration, choose_series

SIGNATURE = b"\x89HDF\r\n\x1a\n"


def open_hdf5(location: str, series: int | None) -> Source:
    """Open a dataset. Each that has two axes or more is a series."""
    h5py, datasets = require("h5py", "microscopy", f"the HDF5 file {location}"), list[Any]()
    # Through a file object, or HDF5 would share one stale view among all that open the path.
    file = h5py.File(opened := storage.open_binary(location))
    file.visititems(lambda _, node: datasets.append(node) if getattr(node, "ndim", 0) > 1 else None)
    if not datasets:
        raise InputError(f"{location} has no dataset of two or more axes")
    dataset = datasets[choose_series([one.name for one in datasets], series, location)]
    weakref.finalize(dataset, opened.close).atexit = False
    if dataset.is_virtual or dataset.external:
        raise InputError(f"{location} only refers to other files for {dataset.name}; open those")
    names, sizes = [axis.label for axis in dataset.dims], {}
    if tags := dataset.attrs.get("axistags"):
        axes = json.loads(tags)["axes"]
        names = [axis["key"] for axis in axes]
        units = json.loads(dataset.attrs.get("axis_units", "{}"))
        sizes = {a["key"]: (a.get("resolution"), units.get(a["key"])) for a in axes}
    letters = axis_letters(names)
    if (voxel := dataset.attrs.get("element_size_um")) is not None:
        sizes = {axis: (size, "µm") for axis, size in zip("xyz", voxel[::-1], strict=False)}
        letters = "zyx" if letters == "???" else letters
    block = [dataset.chunks[letters.index(a)] for a in "yx" if dataset.chunks and a in letters]
    sizes = {axis: size for axis, size in sizes.items() if axis in "zyx"}
    return Source([dataset], letters, block_shape=(*block, 1, 1)[:2], **calibration(sizes))
