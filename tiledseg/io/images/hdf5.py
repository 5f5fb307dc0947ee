"""HDF5, with the axis tags of ilastik, the voxel size of Fiji's plugin, or MATLAB's order."""

import atexit
import contextlib
import json
import os
import re
from typing import TYPE_CHECKING

import numpy as np

from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.extras import require
from tiledseg.io.images import calibration, imaris
from tiledseg.io.images.attributes import as_names, nodata_in
from tiledseg.io.images.axes import axis_letters
from tiledseg.io.images.chunked import keeping_chunks
from tiledseg.io.images.failures import open_for_library
from tiledseg.io.images.planes import Planes
from tiledseg.io.images.series import choose_series
from tiledseg.io.images.source import Source, Window, close_after
from tiledseg.io.images.timing import every

if TYPE_CHECKING:
    import h5py

_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_SMALLEST_USER_BLOCK = 512


def is_hdf5(location: str) -> bool:
    """Look for the signature at the start, and after a user block of 512, 1024, ... bytes."""
    with storage.open_binary(location) as file:
        size = file.seek(0, os.SEEK_END)
        offset = 0
        while offset < size:
            file.seek(offset)
            if file.read(len(_SIGNATURE)) == _SIGNATURE:
                return True
            offset = max(2 * offset, _SMALLEST_USER_BLOCK)
    return False


def open_hdf5(location: str, series: int | None) -> Source:
    """Open an image in the file, as the program that wrote it means it."""
    library = require("h5py", "microscopy", f"the HDF5 file {location}")
    with contextlib.ExitStack() as closing:
        # Through a file object, or HDF5 would share one stale view among all that open the path.
        opened = closing.enter_context(open_for_library(location))
        file = closing.enter_context(library.File(opened))
        # HDF5 closes what is still open after Python has ended, and then crashes in that object.
        closing.callback(atexit.unregister, atexit.register(file.close))
        source = _source_in(file, series, location)
        close_after(source.levels, closing.pop_all().close)
    return source


def _source_in(file: "h5py.File", series: int | None, location: str) -> Source:
    if any(re.fullmatch(r"s\d\d+", name) and f"{name}/resolutions" in file for name in file):
        raise InputError(
            f"{location} holds BigDataViewer's views, which only its XML file places and "
            "calibrates; fuse or export them as TIFF or OME-Zarr, for example in Fiji"
        )

    def dataset_at(path: str) -> "h5py.Dataset":
        return _readable(file, path, location)

    if imaris.is_imaris(file):
        return imaris.open_imaris(file, dataset_at, series, location)
    paths = _image_paths(file)
    if not paths:
        raise InputError(f"{location} has no dataset of two or more axes")
    return _describe(dataset_at(paths[choose_series(paths, series, location)]))


def _image_paths(file: "h5py.File") -> list[str]:
    """Return each dataset that has two axes or more, and last the links to other files."""
    import h5py

    paths = []

    def note_dataset(path: str, node: h5py.HLObject) -> None:
        # MATLAB gives its numbers, vectors and text two axes too.
        is_other_variable = "MATLAB_class" in node.attrs and 1 in getattr(node, "shape", ())[-2:]
        if getattr(node, "ndim", 0) > 1 and not is_other_variable:
            paths.append(f"/{path}")

    def note_link(path: str, link: object) -> None:
        # NeXus keeps a detector's frames so. A mask beside them must not pass for the image.
        if isinstance(link, h5py.ExternalLink):
            paths.append(f"/{path}")

    file.visititems(note_dataset)
    file.visititems_links(note_link)
    return paths


def _readable(file: "h5py.File", path: str, location: str) -> "h5py.Dataset":
    """Return a dataset, or refuse one whose pixels lie elsewhere or need a plugin."""
    import h5py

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


def _describe(dataset: "h5py.Dataset") -> Source:
    if "MATLAB_class" in dataset.attrs:
        return _from_matlab(dataset)
    names = [axis.label for axis in dataset.dims]
    sizes = {}
    tags = json.loads(dataset.attrs.get("axistags", "{}")).get("axes", ())
    if len(tags) == dataset.ndim:  # A script may have copied the tags to an array of other axes.
        names = [tag["key"] for tag in tags]
        units = json.loads(dataset.attrs.get("axis_units", "{}"))
        sizes = {tag["key"]: (tag.get("resolution"), units.get(tag["key"])) for tag in tags}
    letters = axis_letters(names)
    timing = every(*sizes["t"]) if "t" in sizes else None
    voxel = dataset.attrs.get("element_size_um")
    if voxel is not None:
        sizes = {axis: (size, "µm") for axis, size in zip("xyz", voxel[::-1], strict=False)}
        if letters == "???":
            letters = "zyx"
    block = []
    if dataset.chunks:
        block = [dataset.chunks[letters.index(letter)] for letter in "yx" if letter in letters]
    return Source(
        [keeping_chunks(dataset, dataset.chunks)],
        letters,
        channel_names=as_names(np.ravel(dataset.attrs.get("channel_names", ()))),
        nodata=nodata_in(dataset.attrs),
        timing=timing,
        block_shape=(*block, 1, 1)[:2],
        **calibration.from_sizes({axis: size for axis, size in sizes.items() if axis in "zyx"}),
    )


def _from_matlab(dataset: "h5py.Dataset") -> Source:
    """Reverse the axes, since MATLAB stores its first one fastest."""
    stored = keeping_chunks(dataset, dataset.chunks)

    def read(_: tuple[int, ...], window: Window) -> np.ndarray:
        return stored[window[::-1]].T

    turned = Planes(dataset.shape[::-1], dataset.dtype, leading=0, read=read)
    return Source([turned], "?" * dataset.ndim)
