"""HDF5, with the axis tags of ilastik, the voxel size of Fiji's plugin, or MATLAB's order."""

import json
import os
import re
from typing import Any

import numpy as np

from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.extras import require
from tiledseg.io.images import imaris
from tiledseg.io.images.arrays import as_names, nodata_in
from tiledseg.io.images.failures import open_for_library
from tiledseg.io.images.planes import Planes
from tiledseg.io.images.source import (
    Source,
    axis_letters,
    calibration,
    choose_series,
    close_after,
)
from tiledseg.io.images.timing import every

_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_SMALLEST_USER_BLOCK = 512


def is_hdf5(location: str) -> bool:
    """Look for the signature at the start, and after a user block of 512, 1024, ... bytes."""
    with storage.open_binary(location) as file:
        size, offset = file.seek(0, os.SEEK_END), 0
        while offset < size:
            file.seek(offset)
            if file.read(len(_SIGNATURE)) == _SIGNATURE:
                return True
            offset = max(2 * offset, _SMALLEST_USER_BLOCK)
    return False


def open_hdf5(location: str, series: int | None) -> Source:
    """Open an image in the file, as the program that wrote it means it."""
    h5py = require("h5py", "microscopy", f"the HDF5 file {location}")
    # Through a file object, or HDF5 would share one stale view among all that open the path.
    file = h5py.File(opened := open_for_library(location))
    if any(re.fullmatch(r"s\d\d+", name) and f"{name}/resolutions" in file for name in file):
        raise InputError(
            f"{location} holds BigDataViewer's views, which only its XML file places and "
            "calibrates; fuse or export them as TIFF or OME-Zarr, for example in Fiji"
        )

    def dataset_at(path: str) -> Any:
        return _readable(h5py, file, path, location)

    if imaris.is_imaris(file):
        source = imaris.open_imaris(file, dataset_at, series, location)
    else:
        paths = _image_paths(h5py, file)
        if not paths:
            raise InputError(f"{location} has no dataset of two or more axes")
        source = _describe(dataset_at(paths[choose_series(paths, series, location)]))
    close_after(source.levels, opened.close)
    return source


def _image_paths(h5py: Any, file: Any) -> list[str]:
    """Return each dataset that has two axes or more, and last the links to other files."""
    paths = []

    def note_dataset(path: str, node: Any) -> None:
        # MATLAB gives its numbers, vectors and text two axes too.
        is_other_variable = "MATLAB_class" in node.attrs and 1 in getattr(node, "shape", ())[-2:]
        if getattr(node, "ndim", 0) > 1 and not is_other_variable:
            paths.append(f"/{path}")

    def note_link(path: str, link: Any) -> None:
        # NeXus keeps a detector's frames so. A mask beside them must not pass for the image.
        if isinstance(link, h5py.ExternalLink):
            paths.append(f"/{path}")

    file.visititems(note_dataset)
    file.visititems_links(note_link)
    return paths


def _readable(h5py: Any, file: Any, path: str, location: str) -> Any:
    """Return a dataset, or refuse one whose pixels lie elsewhere or need a plugin."""
    elsewhere = InputError(f"{location} only refers to other files for {path}; open those")
    node = file
    for name in path.strip("/").split("/"):
        if isinstance(node.get(name, getlink=True), h5py.ExternalLink):
            raise elsewhere
        node = node[name]
    if node.is_virtual or node.external:
        raise elsewhere
    settings = node.id.get_create_plist()
    for number in range(settings.get_nfilters()):
        code, _, _, name = settings.get_filter(number)
        if not h5py.h5z.filter_avail(code):
            raise InputError(
                f"{location} is compressed with the HDF5 plugin {name.decode()[:30] or code}; "
                "save it with gzip, or name the plugin's folder in HDF5_PLUGIN_PATH"
            )
    return node


def _describe(dataset: Any) -> Source:
    if "MATLAB_class" in dataset.attrs:  # MATLAB stores its first axis fastest.
        turned = Planes(dataset.shape[::-1], dataset.dtype, 0, lambda _, key: dataset[key[::-1]].T)
        return Source([turned], "?" * dataset.ndim)
    names, sizes = [axis.label for axis in dataset.dims], {}
    axes = json.loads(dataset.attrs.get("axistags", "{}")).get("axes", ())
    if len(axes) == dataset.ndim:  # A script may have copied the tags to an array of other axes.
        names = [axis["key"] for axis in axes]
        units = json.loads(dataset.attrs.get("axis_units", "{}"))
        sizes = {a["key"]: (a.get("resolution"), units.get(a["key"])) for a in axes}
    letters = axis_letters(names)
    timing = every(*sizes["t"]) if "t" in sizes else None
    if (voxel := dataset.attrs.get("element_size_um")) is not None:
        sizes = {axis: (size, "µm") for axis, size in zip("xyz", voxel[::-1], strict=False)}
        letters = "zyx" if letters == "???" else letters
    block = [dataset.chunks[letters.index(a)] for a in "yx" if dataset.chunks and a in letters]
    return Source(
        [dataset],
        letters,
        channel_names=as_names(np.ravel(dataset.attrs.get("channel_names", ()))),
        nodata=nodata_in(dataset.attrs),
        timing=timing,
        block_shape=(*block, 1, 1)[:2],
        **calibration({axis: size for axis, size in sizes.items() if axis in "zyx"}),
    )
