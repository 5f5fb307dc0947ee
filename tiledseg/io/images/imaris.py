"""Imaris 5.5 and later: HDF5 with a padded dataset for each level, time point and channel."""

import functools
import itertools
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from tiledseg.io.images.planes import Planes
from tiledseg.io.images.source import Source, calibration, choose_series
from tiledseg.io.images.timing import Timing, stamped

_NO_NAME = "(name not specified)"
_OPEN_DATASETS = 64  # Each keeps a cache of its chunks.


def is_imaris(file: Any) -> bool:
    """Return whether an open HDF5 file is laid out as Imaris has it."""
    return "ImarisDataSet" in file.attrs or "DataSet/ResolutionLevel 0" in file


def open_imaris(
    file: Any, dataset_at: Callable[[str], Any], series: int | None, location: str
) -> Source:
    """Open one of a file's images. `dataset_at` returns the dataset at a path in the `file`."""
    numbers = [found[1] for name in file if (found := re.fullmatch(r"DataSet(\d*)", name))]
    numbers.sort(key=lambda number: int(number or 0))
    number = numbers[choose_series([""] * len(numbers), series, location)]
    dataset_at = functools.lru_cache(_OPEN_DATASETS)(dataset_at)

    def data(level: int, time: int, channel: int) -> Any:
        place = f"ResolutionLevel {level}/TimePoint {time}/Channel {channel}"
        return dataset_at(f"DataSet{number}/{place}/Data")

    def about(group: str, attribute: str) -> str:
        return _text(file.get(f"DataSetInfo{number}/{group}"), attribute)

    first = data(0, 0, 0)
    channels = _count(first.parent.parent, "Channel")
    frames = _count(first.parent.parent.parent, "TimePoint")
    dtype = np.result_type(*(data(0, 0, channel).dtype for channel in range(channels)))

    def level(n: int) -> Planes:
        channel = data(n, 0, 0).parent
        sizes = [_text(channel, f"ImageSize{axis}") or about("Image", axis) for axis in "ZYX"]
        shape = (frames, channels, *map(int, sizes))
        return Planes(shape, dtype, 2, lambda at, window: data(n, *at)[window])

    # Only a level that states its own size can be told from its padding.
    stated = range(1, _count(file[f"DataSet{number}"], "ResolutionLevel"))
    coarser = itertools.takewhile(lambda n: "ImageSizeX" in data(n, 0, 0).parent.attrs, stated)
    levels = [level(n) for n in (0, *coarser)]
    sizes = {}
    for axis, (letter, count) in enumerate(zip("xyz", reversed(levels[0].shape), strict=False)):
        start, stop = (float(about("Image", f"Ext{end}{axis}") or 0) for end in ("Min", "Max"))
        sizes[letter] = abs(stop - start) / count, about("Image", "Unit") or "um"
    names = [about(f"Channel {channel}", "Name") for channel in range(channels)]
    return Source(
        levels,
        "tczyx",
        rgb=(),
        channel_names=["" if name == _NO_NAME else name for name in names],
        timing=_timing([about("TimeInfo", f"TimePoint{time + 1}") for time in range(frames)]),
        block_shape=first.chunks[1:] if first.chunks else (1, 1),
        **calibration(sizes),
    )


def _count(group: Any, kind: str) -> int:
    return sum(name.startswith(f"{kind} ") for name in group)


def _text(group: Any, attribute: str) -> str:
    """Return an attribute, which Imaris stores as an array of single bytes; or else ""."""
    value = np.ravel("" if group is None else group.attrs.get(attribute, ""))
    if value.dtype.kind == "S":
        return b"".join(value).decode(errors="replace").strip()
    return "".join(map(str, value)).strip()


def _timing(dates: list[str]) -> Timing | None:
    try:
        return stamped(np.array(dates, "M8[ms]"))
    except ValueError:  # Other programs write times that are no dates.
        return None
