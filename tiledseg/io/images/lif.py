"""Leica's LIF. Each image, and each tile of an unstitched mosaic, is a series.

liffile finds the blocks of pixels. Their layout is taken from the strides in the file's XML,
because liffile misreads padded rows, and keeps only one of two images that share a name.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tiledseg.errors import InputError
from tiledseg.io.extras import require
from tiledseg.io.images.source import Source, calibration, choose_series
from tiledseg.io.images.timing import every

_SPACE = {1: "x", 2: "y", 3: "z"}
_OTHERS = {4: "t", 5: "c", 9: "c"}  # 5 and 9 are wavelengths.
_MOSAIC = 10
_RED_GREEN_BLUE = ["1", "2", "3"]
_DESCRIPTION = "Data/Image/ImageDescription"


@dataclass(frozen=True)
class _Dimension:
    """An axis, with its `stride` in bytes and its `length` from the first pixel to the last."""

    id: int
    size: int
    stride: int
    length: float
    unit: str

    @property
    def step(self) -> float:
        return abs(self.length) / (self.size - 1)


@dataclass(frozen=True)
class _Channels:
    """A `LazyArray` in a block of a file. Its channels, along `axis`, start at `starts` in that."""

    path: str
    block: slice
    shape: tuple[int, ...]
    dtype: np.dtype
    axis: int
    starts: tuple[int, ...]
    strides: tuple[int, ...]

    def __getitem__(self, key: tuple[slice, ...]) -> np.ndarray:
        block = np.memmap(self.path, np.uint8, "r")[self.block]
        shape = self.shape[: self.axis] + self.shape[self.axis + 1 :]
        window = key[: self.axis] + key[self.axis + 1 :]
        channels = [
            np.ndarray(shape, self.dtype, block, start, self.strides)[window]
            for start in self.starts[key[self.axis]]
        ]
        return np.stack(channels, self.axis)


def open_lif(path: str, series: int | None) -> Source:
    """Open one image or tile."""
    with require("liffile", "microscopy", f"the LIF file {path}").LifFile(path) as file:
        elements = list(filter(_is_image, file.xml_element.iter("Element")))
        blocks = file.memory_blocks
    fields = [(element, start) for element in elements for start in _tile_starts(element)]
    names = [element.get("Name", "") for element, _ in fields]
    element, tile_start = fields[choose_series(names, series, path, may_be_slide=False)]
    dimensions = [one for one in _dimensions(element) if one.id != _MOSAIC]
    # Leica's software and Fiji show the planes as they were scanned, also those of an xz scan.
    space = dict(zip([d for d in reversed(dimensions) if d.id in _SPACE], "xyz", strict=False))
    if len(space) < 2:
        raise InputError(
            f"{element.get('Name')} in {path} has no planes of pixels; it may be a line scan, or "
            "raw lifetime data"
        )
    channels = _channels(element)
    dtypes = {_dtype(channel) for channel in channels}
    if len(dtypes) > 1:
        raise InputError(f"{path} has channels of different types; convert it with bioformats2raw")
    if (block := blocks.get(element.find("Memory").get("MemoryBlockID"))) is None:
        raise InputError(f"{path} is truncated: the pixels of {element.get('Name')} are missing")
    starts = tuple(tile_start + int(channel.get("BytesInc")) for channel in channels)
    letters = [space.get(one) or _OTHERS.get(one.id, "?") for one in dimensions]
    shape = [one.size for one in dimensions]
    # The channels' axis goes where it is stored, because masks may have the image's axes.
    axis = sum(one.stride > max(starts) - min(starts) for one in dimensions)
    letters.insert(axis, "c" if len(channels) > 1 else "?")
    shape.insert(axis, len(channels))
    span = slice(block.offset, block.offset + block.size)
    strides = tuple(one.stride for one in dimensions)
    is_colour = [channel.get("ChannelTag") for channel in channels] == _RED_GREEN_BLUE
    clock = next((one for one in dimensions if _OTHERS.get(one.id) == "t"), None)
    return Source(
        [_Channels(path, span, tuple(shape), dtypes.pop(), axis, starts, strides)],
        "".join(letters),
        rgb=(0, 1, 2) if is_colour else (),
        channel_names=() if is_colour or letters.count("c") > 1 else _dyes(element, channels),
        timing=every(clock.step, clock.unit or "s") if clock else None,
        **calibration({letter: (one.step, one.unit or "m") for one, letter in space.items()}),
    )


def _is_image(element: Any) -> bool:
    kinds = ("Data/Image", "Data/SingleMoleculeDetection[@IsImage='true']")
    return any(element.find(kind) is not None for kind in kinds)


def _dimensions(element: Any) -> list[_Dimension]:
    """Return the axes that are longer than 1, slowest first."""
    found = [
        _Dimension(
            int(one.get("DimID")),
            int(one.get("NumberOfElements")),
            int(one.get("BytesInc")),
            float(one.get("Length", 0)),
            one.get("Unit", ""),
        )
        for one in element.iterfind(f"{_DESCRIPTION}/Dimensions/DimensionDescription")
    ]
    return sorted((one for one in found if one.size > 1), key=lambda one: -one.stride)


def _tile_starts(element: Any) -> range:
    for one in _dimensions(element):
        if one.id == _MOSAIC:
            return range(0, one.size * one.stride, one.stride)
    return range(1)


def _channels(element: Any) -> list[Any]:
    """Return the channels as they are stored, but a camera's as red, green and blue."""
    listed = element.iterfind(f"{_DESCRIPTION}/Channels/ChannelDescription")
    channels = sorted(listed, key=lambda channel: int(channel.get("BytesInc")))
    for first in range(0, len(channels), 3):
        colours = sorted(channels[first : first + 3], key=lambda one: one.get("ChannelTag"))
        if [one.get("ChannelTag") for one in colours] == _RED_GREEN_BLUE:
            channels[first : first + 3] = colours
    return channels


def _dtype(channel: Any) -> np.dtype:
    size = next(size for size in (1, 2, 4, 8) if int(channel.get("Resolution")) <= 8 * size)
    return np.dtype(f"<{'f' if channel.get('DataType') == '1' else 'u'}{size}")


def _dyes(element: Any, channels: list[Any]) -> list[str]:
    """Return the channels' own dyes, or else those of the detectors that were on, scan by scan."""
    dyes = [one.findtext("ChannelProperty[Key='DyeName']/Value", "") for one in channels]
    if not any(dyes):
        hardware = "Data/Image/Attachment[@Name='HardwareSetting']"
        scans = element.findall(f"{hardware}/LDM_Block_Sequential/LDM_Block_Sequential_List/*")
        dyes = []
        for scan in scans or element.findall(f"{hardware}/ATLConfocalSettingDefinition"):
            bands = {one.get("Channel"): one.get("DyeName", "") for one in scan.iter("MultiBand")}
            active = scan.iterfind(".//Detector[@IsActive='1']")
            dyes += [bands.get(detector.get("Channel"), "") for detector in active]
    return [dye.removeprefix("Leica/") for dye in dyes] if len(dyes) == len(channels) else []
