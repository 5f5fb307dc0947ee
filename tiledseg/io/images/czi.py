"""Zeiss's CZI, through their own library. Each scene is a series."""

import struct
import threading
from typing import TYPE_CHECKING, NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from tiledseg.errors import InputError
from tiledseg.io.extras import require
from tiledseg.io.images import calibration, slide
from tiledseg.io.images.planes import Planes
from tiledseg.io.images.series import choose_unnamed
from tiledseg.io.images.source import Source, Window
from tiledseg.io.images.timing import Timing, every, stamped
from tiledseg.io.safe_xml import parse_xml

if TYPE_CHECKING:
    from _pylibCZIrw import SubBlockInfo
    from pylibCZIrw.czi import CziReader

_TYPES = {"8": "u1", "16": "u2", "32Float": "f4", "24": "u1", "48": "u2", "96Float": "f4"}
_DIMENSIONS = "Metadata/Information/Image/Dimensions"

# The library gives no attachments. Each of these starts with its segment's header of 32 bytes.
_FILE_HEADER = struct.Struct("<104xq")  # Where the list of attachments is.
_ATTACHMENT_LIST = struct.Struct("<32xi252x")  # How many entries follow.
_ATTACHMENT_ENTRY = struct.Struct("<12xq20x8s80x")  # Where one is, and its type.
_TIME_STAMPS = struct.Struct("<292xi")  # How many doubles follow.


class _Tile(NamedTuple):
    """The part of a scene that one block of pixels covers."""

    top: int
    left: int
    bottom: int
    right: int


class _Scene:
    """Reads the planes of a scene, masked where no tile covers them.

    Attributes
    ----------
    height, width : int
    pixel_types : dict of str
        By the file's own channel number.
    """

    def __init__(self, file: "CziReader", number: int | None) -> None:
        self._file = file
        self._number = number
        self._lock = threading.Lock()
        whole = file.total_bounding_rectangle_no_pyramid
        rectangle = file.scenes_bounding_rectangle_no_pyramid.get(number, whole)
        self._left, self._top, self.width, self.height = rectangle
        self.pixel_types: dict[int, str] = {}
        self._tiles: dict[tuple[int, ...], list[_Tile]] = {}  # By time, channel and z.
        file.enumerate_subblocks(self._note_block)
        self._first_plane = np.min(list(self._tiles), axis=0)

    def read(self, place: tuple[int, ...], window: Window) -> np.ndarray:
        rows, columns, colours = window
        time, channel, z = (self._first_plane + place).tolist()
        height = rows.stop - rows.start
        width = columns.stop - columns.start
        area = self._left + columns.start, self._top + rows.start, width, height
        plane = {"T": time, "C": channel, "Z": z}
        pixel_type = self.pixel_types.get(channel)
        with self._lock:
            bgr = self._file.read(area, plane, self._number, pixel_type=pixel_type)
        values = bgr[..., ::-1][..., colours]
        tiles = np.array(self._tiles.get((time, channel, z), []), int).reshape(-1, 4)
        corners = (tiles - [rows.start, columns.start] * 2).clip(0)
        is_in_window = (corners[:, :2] < (height, width)).all(axis=1) & corners[:, 2:].all(axis=1)
        missing = np.ones(values.shape, np.bool_)
        for top, left, bottom, right in corners[is_in_window]:
            missing[top:bottom, left:right] = False
        return np.ma.MaskedArray(values, missing)

    def _note_block(self, _: int, block: "SubBlockInfo") -> bool:
        place = block.coordinate.to_dict()
        area = block.logicalRect
        tiles = self._tiles.setdefault(tuple(place.get(axis, 0) for axis in "TCZ"), [])
        self.pixel_types[place.get("C", 0)] = block.pixelType.name
        is_full_size = block.physicalSize.w == area.w
        if is_full_size and place.get("S", self._number) == self._number:
            top = area.y - self._top
            left = area.x - self._left
            tiles.append(_Tile(top, left, top + area.h, left + area.w))
        return True  # Go on to the next.


def open_czi(path: str, series: int | None) -> Source:
    """Open a scene. Between the tiles of a mosaic, and in planes that are missing, is no data."""
    # OpenSlide reads the pyramid of a flat brightfield scan, but joins all its scenes.
    whole_slide = None if series else slide.if_readable(path)
    if whole_slide and series is None:
        return whole_slide
    file = require("pylibCZIrw.czi", "microscopy", f"the CZI file {path}").CziReader(path)
    numbers = list(file.scenes_bounding_rectangle_no_pyramid) or [None]
    # These ranges have the right length, but start at 0 wherever the file's planes start.
    counts = {axis: stop - start for axis, (start, stop) in file.total_bounding_box.items()}
    others = [axis for axis, count in counts.items() if axis not in "TCZYX" and count > 1]
    if others:
        raise InputError(
            f"{path} has several phases, views or the like (axis {others[0]}); process it in ZEN"
        )
    if whole_slide and len(numbers) == 1:
        return whole_slide
    scene = _Scene(file, numbers[choose_unnamed(len(numbers), series, path)])
    first_channel = min(scene.pixel_types)
    is_colour = scene.pixel_types[first_channel].startswith("Bgr")
    depths = [name.removeprefix("Gray").removeprefix("Bgr") for name in scene.pixel_types.values()]
    dtype = np.result_type(*(_TYPES[depth] for depth in depths))
    samples = 3 if is_colour else 1
    shape = (counts["T"], counts["C"], counts["Z"], scene.height, scene.width, samples)
    root = parse_xml(file.raw_metadata, path)
    return Source(
        [Planes(shape, dtype, leading=3, read=scene.read)],
        "tczyxc" if is_colour else "tczyx?",
        rgb=(0, 1, 2) if is_colour and counts["C"] == 1 else (),
        channel_names=() if is_colour else _channel_names(root, first_channel, counts["C"]),
        timing=_timing(root, path, counts["T"]),
        **calibration.from_sizes(_pixel_sizes(root)),
    )


def _channel_names(root: Element, first: int, count: int) -> list[str]:
    channels = root.iterfind(f"{_DIMENSIONS}/Channels/Channel")
    names = [channel.get("Name", "") for channel in channels]
    if len(names) > count:  # The file is a part of the one that the metadata describes.
        return names[first:][:count]
    return names


def _pixel_sizes(root: Element) -> calibration.StatedSizes:
    distances = root.iterfind("*/Scaling/*/Distance")
    steps = {distance.get("Id"): distance.findtext("Value") for distance in distances}
    return {axis.lower(): (steps.get(axis), "m") for axis in "XYZ"}


def _timing(root: Element, path: str, frames: int) -> Timing | None:
    if frames > 1:
        stamps = _time_stamps(path)
        if len(stamps) == frames:
            return stamped(stamps - stamps[0], "s")
    return every(root.findtext(f"{_DIMENSIONS}/T/Positions/Interval/Increment"), "s")


def _time_stamps(path: str) -> np.ndarray:
    """Return the seconds at which the frames were taken; none if the file does not list them."""
    with open(path, "rb") as file:

        def unpack(layout: struct.Struct) -> tuple:
            return layout.unpack(file.read(layout.size))

        (list_position,) = unpack(_FILE_HEADER)
        if list_position:
            file.seek(list_position)
            (count,) = unpack(_ATTACHMENT_LIST)
            for _ in range(count):
                position, kind = unpack(_ATTACHMENT_ENTRY)
                if kind.startswith(b"CZTIMS"):
                    file.seek(position)
                    (frames,) = unpack(_TIME_STAMPS)
                    return np.fromfile(file, "<f8", frames)
    return np.empty(0)
