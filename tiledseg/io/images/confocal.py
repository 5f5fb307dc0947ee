"""Nikon's ND2 and Leica's LIF, whose libraries read a frame at a time."""

import threading
import weakref
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import zict

from tiledseg.errors import InputError
from tiledseg.io.extras import require
from tiledseg.io.images.planes import Planes, require_small
from tiledseg.io.images.source import Source, axis_letters, calibration, choose_series

_CACHED_BYTES = 2**28


def open_nd2(path: str, series: int | None) -> Source:
    """Open an ND2 file. Each stage position is a series."""
    file = require("nd2", "microscopy", f"the ND2 file {path}").ND2File(path)
    sizes = dict(file.sizes)
    position = choose_series([""] * sizes.pop("P", 1), series, path)
    loops = {axis: size for axis, size in file.sizes.items() if axis not in "CYXS"}

    def refuse(number: int) -> None:
        raise InputError(f"{path} is incomplete: frame {number} is missing")

    file._rdr._missing_frame = refuse  # The library would give zeros.

    def frame(at: Mapping[str, int]) -> np.ndarray:
        place = [at.get(axis, position) for axis in loops]
        return file.read_frame(np.ravel_multi_index(place, [*loops.values()]) if loops else 0)

    array = _frames(sizes, file.dtype, len(loops.keys() - {"P"}), frame, path)
    weakref.finalize(array, file.close)
    channels = [] if file.is_legacy else file.metadata.channels
    known = channels[0].volume.axesCalibrated if channels else (False,) * 3
    steps = zip("xyz", file.voxel_size(), known, strict=True) if channels else ()
    return Source(
        [array],
        axis_letters(sizes),
        rgb=(2, 1, 0) if sizes.get("S") == 3 and "C" not in sizes else (),  # Nikon stores BGR.
        channel_names=() if "S" in sizes else [one.channel.name for one in channels],
        **calibration({axis: (step, "µm") for axis, step, is_known in steps if is_known}),
    )


def open_lif(path: str, series: int | None) -> Source:
    """Open a LIF file. Each image, and each tile of an unstitched mosaic, is a series."""
    file = require("liffile", "microscopy", f"the LIF file {path}").LifFile(path)
    fields = [(image, tile) for image in file.images for tile in range(image.sizes.get("M", 1))]
    image, tile = fields[choose_series([image.name for image, _ in fields], series, path)]
    sizes = {axis: size for axis, size in image.sizes.items() if axis != "M"}
    if image.is_flim or [*sizes][-2 - ("S" in sizes) :][:2] != ["Y", "X"]:
        raise InputError(
            f"{image.name} in {path} has the axes {''.join(sizes)}, and no planes of y and x"
        )
    fixed = {"M": tile} if "M" in image.sizes else {}
    leading = len(sizes) - 2 - ("S" in sizes)
    array = _frames(sizes, image.dtype, leading, lambda at: image.frame(**at, **fixed), path)
    weakref.finalize(array, file.close)
    ticks = {axis: at for axis, at in image.coords.items() if axis in "ZYX" and len(at) > 1}
    return Source(
        [array],
        axis_letters({"λ": "c", "Λ": "c"}.get(axis, axis) for axis in sizes),
        rgb=(0, 1, 2) if sizes.get("S") == 3 and "C" not in sizes else (),
        block_shape=(sizes["Y"], sizes["X"]),
        **calibration({axis.lower(): (abs(at[1] - at[0]), "m") for axis, at in ticks.items()}),
    )


def _frames(
    sizes: Mapping[str, int], dtype: np.dtype, leading: int, frame: Callable[[Any], Any], path: str
) -> Planes:
    shape, lock = tuple(sizes.values()), threading.Lock()
    require_small(shape[leading:], dtype, f"a plane of {path}", "convert it with bioformats2raw")
    limit = max(_CACHED_BYTES, int(np.prod(shape[leading:])) * dtype.itemsize)
    recent = zict.LRU[Any, np.ndarray](limit, {}, weight=lambda _, values: values.nbytes)

    def read(at: tuple[int, ...], window: tuple[slice, ...]) -> np.ndarray:
        with lock:
            if (values := recent.get(at)) is None:
                values = recent[at] = np.array(frame(dict(zip(sizes, at, strict=False))))
        return values.reshape(shape[leading:])[window]

    return Planes(shape, dtype, leading, read)
