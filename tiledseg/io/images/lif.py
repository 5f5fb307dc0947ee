"""Leica's LIF. Each image, and each tile of an unstitched mosaic, is a series.

liffile finds the blocks of pixels. Their layout is taken from the strides in the file's XML,
because liffile misreads padded rows, and keeps only one of two images that share a name.
"""

from dataclasses import dataclass
from xml.etree.ElementTree import Element

import numpy as np

from tiledseg.errors import InputError
from tiledseg.io.extras import require
from tiledseg.io.images import calibration
from tiledseg.io.images.series import choose_series
from tiledseg.io.images.source import Source, Window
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

    def __getitem__(self, window: Window) -> np.ndarray:
        block = np.memmap(self.path, np.uint8, "r")[self.block]
        shape = self.shape[: self.axis] + self.shape[self.axis + 1 :]
        within_channel = window[: self.axis] + window[self.axis + 1 :]
        channels = [
            np.ndarray(shape, self.dtype, block, start, self.strides)[within_channel]
            for start in self.starts[window[self.axis]]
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
    dimensions = [dimension for dimension in _dimensions(element) if dimension.id != _MOSAIC]
    # Leica's software and Fiji show the planes as they were scanned, also those of an xz scan.
    fastest_first = [dimension for dimension in reversed(dimensions) if dimension.id in _SPACE]
    space = dict(zip(fastest_first, "xyz", strict=False))
    if len(space) < 2:
        raise InputError(
            f"{element.get('Name')} in {path} has no planes of pixels; it may be a line scan, or "
            "raw lifetime data"
        )
    channels = _channels(element)
    dtypes = {_dtype(channel) for channel in channels}
    if len(dtypes) > 1:
        raise InputError(f"{path} has channels of different types; convert it with bioformats2raw")
    block = blocks.get(element.find("Memory").get("MemoryBlockID"))
    if block is None:
        raise InputError(f"{path} is truncated: the pixels of {element.get('Name')} are missing")
    starts = tuple(tile_start + _offset(channel) for channel in channels)
    letters = [space.get(dimension) or _OTHERS.get(dimension.id, "?") for dimension in dimensions]
    shape = [dimension.size for dimension in dimensions]
    # The channels' axis goes where it is stored, because masks may have the image's axes.
    axis = sum(dimension.stride > max(starts) - min(starts) for dimension in dimensions)
    letters.insert(axis, "c" if len(channels) > 1 else "?")
    shape.insert(axis, len(channels))
    array = _Channels(
        path=path,
        block=slice(block.offset, block.offset + block.size),
        shape=tuple(shape),
        dtype=dtypes.pop(),
        axis=axis,
        starts=starts,
        strides=tuple(dimension.stride for dimension in dimensions),
    )
    is_colour = _are_colours(channels)
    clock = next((dimension for dimension in dimensions if _OTHERS.get(dimension.id) == "t"), None)
    sizes = {letter: (dimension.step, dimension.unit or "m") for dimension, letter in space.items()}
    return Source(
        [array],
        "".join(letters),
        rgb=(0, 1, 2) if is_colour else (),
        channel_names=() if is_colour or letters.count("c") > 1 else _dyes(element, channels),
        timing=every(clock.step, clock.unit or "s") if clock else None,
        **calibration.from_sizes(sizes),
    )


def _is_image(element: Element) -> bool:
    kinds = ("Data/Image", "Data/SingleMoleculeDetection[@IsImage='true']")
    return any(element.find(kind) is not None for kind in kinds)


def _dimensions(element: Element) -> list[_Dimension]:
    """Return the axes that are longer than 1, slowest first."""
    dimensions = []
    for entry in element.iterfind(f"{_DESCRIPTION}/Dimensions/DimensionDescription"):
        dimension = _Dimension(
            id=int(entry.attrib["DimID"]),
            size=int(entry.attrib["NumberOfElements"]),
            stride=int(entry.attrib["BytesInc"]),
            length=float(entry.get("Length", 0)),
            unit=entry.get("Unit", ""),
        )
        if dimension.size > 1:
            dimensions.append(dimension)
    return sorted(dimensions, key=lambda dimension: -dimension.stride)


def _tile_starts(element: Element) -> range:
    for dimension in _dimensions(element):
        if dimension.id == _MOSAIC:
            return range(0, dimension.size * dimension.stride, dimension.stride)
    return range(1)


def _channels(element: Element) -> list[Element]:
    """Return the channels as they are stored, but a camera's as red, green and blue."""
    channels = sorted(element.iterfind(f"{_DESCRIPTION}/Channels/ChannelDescription"), key=_offset)
    for first in range(0, len(channels), 3):
        by_tag = sorted(channels[first : first + 3], key=_tag)
        if _are_colours(by_tag):
            channels[first : first + 3] = by_tag
    return channels


def _offset(channel: Element) -> int:
    return int(channel.attrib["BytesInc"])


def _tag(channel: Element) -> str:
    return channel.get("ChannelTag", "")


def _are_colours(channels: list[Element]) -> bool:
    return list(map(_tag, channels)) == _RED_GREEN_BLUE


def _dtype(channel: Element) -> np.dtype:
    size = next(size for size in (1, 2, 4, 8) if int(channel.attrib["Resolution"]) <= 8 * size)
    kind = "f" if channel.get("DataType") == "1" else "u"
    return np.dtype(f"<{kind}{size}")


def _dyes(element: Element, channels: list[Element]) -> list[str]:
    """Return the channels' own dyes, or else those of the detectors that were on, scan by scan."""
    dyes = [channel.findtext("ChannelProperty[Key='DyeName']/Value", "") for channel in channels]
    if not any(dyes):
        hardware = "Data/Image/Attachment[@Name='HardwareSetting']"
        scans = element.findall(f"{hardware}/LDM_Block_Sequential/LDM_Block_Sequential_List/*")
        dyes = []
        for scan in scans or element.findall(f"{hardware}/ATLConfocalSettingDefinition"):
            bands = {
                band.get("Channel"): band.get("DyeName", "") for band in scan.iter("MultiBand")
            }
            active = scan.iterfind(".//Detector[@IsActive='1']")
            dyes += [bands.get(detector.get("Channel"), "") for detector in active]
    return [dye.removeprefix("Leica/") for dye in dyes] if len(dyes) == len(channels) else []
