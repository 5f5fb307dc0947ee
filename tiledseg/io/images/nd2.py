"""Nikon's ND2, whose library reads a plane at a time. Each stage position is a series."""

import math
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, cast

import numpy as np
import zict

from tiledseg.errors import InputError
from tiledseg.io.extras import require
from tiledseg.io.images import calibration
from tiledseg.io.images.axes import axis_letters
from tiledseg.io.images.planes import Planes, require_small
from tiledseg.io.images.series import choose_unnamed
from tiledseg.io.images.source import Source, Window, close_after
from tiledseg.io.images.timing import Timing, every, stamped

if TYPE_CHECKING:
    from nd2 import ND2File
    from nd2.structures import FrameMetadata

_CACHED_BYTES = 2**28


def open_nd2(path: str, series: int | None) -> Source:
    """Open one stage position."""
    file = require("nd2", "microscopy", f"the ND2 file {path}").ND2File(path)
    sizes = dict(file.sizes)
    position = choose_unnamed(sizes.pop("P", 1), series, path)
    loops = {axis: size for axis, size in file.sizes.items() if axis not in "CYXS"}

    def refuse(number: int) -> None:
        raise InputError(f"{path} is incomplete: frame {number} is missing")

    file._rdr._missing_frame = refuse  # The library would give zeros.

    def plane_number(at: dict[str, int]) -> int:
        place = [position if axis == "P" else at.get(axis, 0) for axis in loops]
        return int(np.ravel_multi_index(place, [*loops.values()])) if loops else 0

    shape = tuple(sizes.values())
    leading = len(loops.keys() - {"P"})
    plane = shape[leading:]
    require_small(plane, file.dtype, f"a plane of {path}", "convert it with bioformats2raw")
    limit = max(_CACHED_BYTES, math.prod(plane) * file.dtype.itemsize)
    recent = zict.LRU[tuple[int, ...], np.ndarray](
        limit, {}, weight=lambda _, values: values.nbytes
    )
    lock = threading.Lock()

    def read(place: tuple[int, ...], window: Window) -> np.ndarray:
        with lock:
            values = recent.get(place)
            if values is None:
                number = plane_number(dict(zip(sizes, place, strict=False)))
                values = recent[place] = np.array(file.read_frame(number))
        return values.reshape(plane)[window]

    levels = [Planes(shape, file.dtype, leading, read)]
    close_after(levels, file.close)
    channels = [] if file.is_legacy else file.metadata.channels
    pixel_sizes = {}
    if channels:
        steps = zip("xyz", file.voxel_size(), channels[0].volume.axesCalibrated, strict=True)
        pixel_sizes = {axis: (step, "µm") for axis, step, is_known in steps if is_known}
    return Source(
        levels,
        axis_letters(sizes),
        rgb=(2, 1, 0) if sizes.get("S") == 3 and "C" not in sizes else (),  # Nikon stores BGR.
        channel_names=() if "S" in sizes else [entry.channel.name for entry in channels],
        timing=_timing(file, plane_number),
        **calibration.from_sizes(pixel_sizes),
    )


def _timing(file: "ND2File", plane_number: Callable[[dict[str, int]], int]) -> Timing | None:
    clock = next((loop for loop in file.experiment if loop.type.endswith("TimeLoop")), None)
    if clock is None:
        return None
    phases = getattr(clock.parameters, "periods", [clock.parameters])
    if len(phases) == 1:
        # The period that was asked for is 0 for "no delay", and a slow camera may not keep to it.
        return every(phases[0].periodDiff.avg or phases[0].periodMs, "ms")
    try:
        numbers = [plane_number({"T": time}) for time in range(clock.count)]
        frames = [cast("FrameMetadata", file.frame_metadata(number)) for number in numbers]
        return stamped([frame.channels[0].time.relativeTimeMs for frame in frames], "ms")
    except (IndexError, AttributeError):  # It was cut short, or is too old to list times so.
        return None
