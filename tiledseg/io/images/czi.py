"""Zeiss's CZI, through their own library. Each scene is a series."""

import collections
import struct
import threading
from typing import Any

import numpy as np

from tiledseg.errors import InputError
from tiledseg.io.extras import require
from tiledseg.io.images import slide
from tiledseg.io.images.planes import Planes
from tiledseg.io.images.source import Source, calibration, choose_series
from tiledseg.io.images.timing import Timing, every, stamped
from tiledseg.io.safe_xml import parse_xml

_TYPES = {"8": "u1", "16": "u2", "32Float": "f4", "24": "u1", "48": "u2", "96Float": "f4"}
_DIMENSIONS = "Metadata/Information/Image/Dimensions"

# The library gives no attachments. Each of these starts with its segment's header of 32 bytes.
_FILE_HEADER = struct.Struct("<104xq")  # Where the list of attachments is.
_ATTACHMENT_LIST = struct.Struct("<32xi252x")  # How many entries follow.
_ATTACHMENT_ENTRY = struct.Struct("<12xq20x8s80x")  # Where one is, and its type.
_TIME_STAMPS = struct.Struct("<292xi")  # How many doubles follow.


def open_czi(path: str, series: int | None) -> Source:
    """Open a scene. Between the tiles of a mosaic, and in planes that are missing, is no data."""
    # OpenSlide reads the pyramid of a flat brightfield scan, but joins all its scenes.
    whole_slide = None if series else slide.if_readable(path)
    if whole_slide and series is None:
        return whole_slide
    file = require("pylibCZIrw.czi", "microscopy", f"the CZI file {path}").CziReader(path)
    scenes = file.scenes_bounding_rectangle_no_pyramid
    # These ranges have the right length, but start at 0 wherever the file's planes start.
    counts = {axis: stop - start for axis, (start, stop) in file.total_bounding_box.items()}
    if others := [axis for axis, count in counts.items() if axis not in "TCZYX" and count > 1]:
        raise InputError(
            f"{path} has several phases, views or the like (axis {others[0]}); process it in ZEN"
        )
    leading = tuple(counts[axis] for axis in "TCZ")
    if whole_slide and len(scenes) < 2:
        return whole_slide
    scene = [*scenes, None][choose_series([""] * (len(scenes) or 1), series, path)]
    left, top, width, height = scenes.get(scene, file.total_bounding_rectangle_no_pyramid)
    tiles = collections.defaultdict[tuple[int, ...], list[Any]](list)
    kinds: dict[int, str] = {}

    def note(_: int, block: Any) -> bool:
        at, area = block.coordinate.to_dict(), block.logicalRect
        in_plane = tiles[tuple(at.get(axis, 0) for axis in "TCZ")]
        kinds[at.get("C", 0)] = block.pixelType.name
        if block.physicalSize.w == area.w and at.get("S", scene) == scene:
            corners = area.y - top, area.x - left, area.y - top + area.h, area.x - left + area.w
            in_plane.append(corners)
        return True

    file.enumerate_subblocks(note)
    first = np.min(list(tiles), axis=0).tolist()
    lock = threading.Lock()

    def read(at: tuple[int, ...], window: tuple[slice, ...]) -> np.ndarray:
        y, x = window[:2]
        area = left + x.start, top + y.start, x.stop - x.start, y.stop - y.start
        plane = {axis: start + n for axis, start, n in zip("TCZ", first, at, strict=True)}
        with lock:
            values = file.read(area, plane, scene, pixel_type=kinds.get(plane["C"]))
        values = values[..., ::-1][..., window[2]]
        missing = np.ones(values.shape, np.bool_)
        corners = np.reshape(tiles.get(tuple(plane.values()), []), (-1, 4))
        corners = (corners - [y.start, x.start] * 2).clip(0).astype(int)
        for a, b, c, d in corners[
            (corners[:, :2] < values.shape[:2]).all(axis=1) & corners[:, 2:].all(axis=1)
        ]:
            missing[a:c, b:d] = False
        return np.ma.MaskedArray(values, missing)

    is_colour = kinds[min(kinds)].startswith("Bgr")
    dtypes = (_TYPES[kind.removeprefix("Gray").removeprefix("Bgr")] for kind in kinds.values())
    shape = (*leading, height, width, 3 if is_colour else 1)
    root = parse_xml(file.raw_metadata, path)
    steps = {one.get("Id"): one.findtext("Value") for one in root.iterfind("*/Scaling/*/Distance")}
    names = [one.get("Name", "") for one in root.iterfind(f"{_DIMENSIONS}/Channels/Channel")]
    if len(names) > counts["C"]:  # The file is a part of the one that the metadata describes.
        names = names[min(kinds) :][: counts["C"]]
    return Source(
        [Planes(shape, np.result_type(*dtypes), 3, read)],
        "tczyxc" if is_colour else "tczyx?",
        rgb=(0, 1, 2) if is_colour and counts["C"] == 1 else (),
        channel_names=() if is_colour else names,
        timing=_timing(root, path, counts["T"]),
        **calibration({axis.lower(): (steps.get(axis), "m") for axis in "XYZ"}),
    )


def _timing(root: Any, path: str, frames: int) -> Timing | None:
    if frames > 1 and len(stamps := _time_stamps(path)) == frames:
        return stamped(stamps - stamps[0], "s")
    return every(root.findtext(f"{_DIMENSIONS}/T/Positions/Interval/Increment"), "s")


def _time_stamps(path: str) -> np.ndarray:
    """Return the seconds at which the frames were taken; none if the file does not list them."""
    with open(path, "rb") as file:

        def unpack(layout: struct.Struct) -> tuple[Any, ...]:
            return layout.unpack(file.read(layout.size))

        if file.seek(*unpack(_FILE_HEADER)):
            (count,) = unpack(_ATTACHMENT_LIST)
            for _ in range(count):
                position, kind = unpack(_ATTACHMENT_ENTRY)
                if kind.startswith(b"CZTIMS"):
                    file.seek(position)
                    return np.fromfile(file, "<f8", *unpack(_TIME_STAMPS))
    return np.empty(0)
