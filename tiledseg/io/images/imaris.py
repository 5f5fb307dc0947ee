"""Imaris 5.5 and later: HDF5 with a padded dataset for each level, time point and channel."""

import functools
import re
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from tiledseg.io.images import calibration
from tiledseg.io.images.chunked import keeping_chunks
from tiledseg.io.images.planes import Planes
from tiledseg.io.images.series import choose_unnamed
from tiledseg.io.images.source import LazyArray, Source
from tiledseg.io.images.timing import Timing, stamped

if TYPE_CHECKING:
    import h5py

_NO_NAME = "(name not specified)"
_OPEN_DATASETS = 64  # Each keeps a cache of its chunks.
_READ_DATASETS = 8  # These also keep whole chunks, if they are far larger than the windows.


def is_imaris(file: "h5py.File") -> bool:
    """Return whether an open HDF5 file is laid out as Imaris has it."""
    return "ImarisDataSet" in file.attrs or "DataSet/ResolutionLevel 0" in file


def open_imaris(
    file: "h5py.File",
    dataset_at: Callable[[str], "h5py.Dataset"],
    series: int | None,
    location: str,
) -> Source:
    """Open one of a file's images. `dataset_at` returns the dataset at a path in the `file`."""
    numbers = [name.removeprefix("DataSet") for name in file if re.fullmatch(r"DataSet\d*", name)]
    numbers.sort(key=lambda number: int(number or 0))
    number = numbers[choose_unnamed(len(numbers), series, location)]
    dataset_at = functools.lru_cache(_OPEN_DATASETS)(dataset_at)

    def volume(level: int, time: int = 0, channel: int = 0) -> "h5py.Dataset":
        place = f"ResolutionLevel {level}/TimePoint {time}/Channel {channel}"
        return dataset_at(f"DataSet{number}/{place}/Data")

    @functools.lru_cache(_READ_DATASETS)
    def values(level: int, time: int, channel: int) -> LazyArray:
        dataset = volume(level, time, channel)
        return keeping_chunks(dataset, dataset.chunks)

    def about(group: str, attribute: str) -> str:
        return _text(file.get(f"DataSetInfo{number}/{group}"), attribute)

    first = volume(0)
    first_frame = first.parent.parent
    channels = _count(first_frame, "Channel")
    frames = _count(first_frame.parent, "TimePoint")
    dtype = np.result_type(*(volume(0, channel=channel).dtype for channel in range(channels)))

    def planes(level: int) -> Planes:
        channel = volume(level).parent
        sizes = [_text(channel, f"ImageSize{axis}") or about("Image", axis) for axis in "ZYX"]
        shape = (frames, channels, *map(int, sizes))
        return Planes(shape, dtype, 2, lambda place, window: values(level, *place)[window])

    levels = [planes(0)]
    for level in range(1, _count(file[f"DataSet{number}"], "ResolutionLevel")):
        # Only a level that states its own size can be told from its padding.
        if "ImageSizeX" not in volume(level).parent.attrs:
            break
        levels.append(planes(level))
    sizes = {}
    for axis, letter in enumerate("xyz"):
        start = float(about("Image", f"ExtMin{axis}") or 0)
        stop = float(about("Image", f"ExtMax{axis}") or 0)
        count = levels[0].shape[-1 - axis]
        sizes[letter] = abs(stop - start) / count, about("Image", "Unit") or "um"
    names = [about(f"Channel {channel}", "Name") for channel in range(channels)]
    dates = [about("TimeInfo", f"TimePoint{time + 1}") for time in range(frames)]
    return Source(
        levels,
        "tczyx",
        rgb=(),
        channel_names=["" if name == _NO_NAME else name for name in names],
        timing=_timing(dates),
        block_shape=first.chunks[1:] if first.chunks else (1, 1),
        **calibration.from_sizes(sizes),
    )


def _count(group: "h5py.Group", kind: str) -> int:
    return sum(name.startswith(f"{kind} ") for name in group)


def _text(group: "h5py.Group | None", attribute: str) -> str:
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
