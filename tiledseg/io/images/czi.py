"""Zeiss's CZI, through their own library. Each scene is a series."""

import collections
import threading
from typing import Any

import numpy as np

from tiledseg.errors import InputError
from tiledseg.io.extras import require
from tiledseg.io.images import slide
from tiledseg.io.images.planes import Planes
from tiledseg.io.images.source import Source, calibration, choose_series

_TYPES = {"8": "u1", "16": "u2", "32Float": "f4", "24": "u1", "48": "u2", "96Float": "f4"}


def open_czi(path: str, series: int | None) -> Source:
    """Open a scene. Between the tiles of a mosaic, and in planes that are missing, is no data."""
    if not series and (whole_slide := slide.if_readable(path)):
        return whole_slide
    file = require("pylibCZIrw.czi", "microscopy", f"the CZI file {path}").CziReader(path)
    scenes, spans = file.scenes_bounding_rectangle_no_pyramid, file.total_bounding_box
    scene = [*scenes, None][choose_series([""] * (len(scenes) or 1), series, path)]
    left, top, width, height = scenes.get(scene, file.total_bounding_rectangle_no_pyramid)
    if others := [axis for axis, (a, b) in spans.items() if axis not in "TCZYX" and b - a > 1]:
        raise InputError(
            f"{path} has several phases, views or the like (axis {others[0]}); process it in ZEN"
        )
    kinds = [kind.removeprefix("Gray").removeprefix("Bgr") for kind in file.pixel_types.values()]
    is_colour, lock = file.pixel_types[min(file.pixel_types)].startswith("Bgr"), threading.Lock()
    tiles = collections.defaultdict[Any, list[Any]](list)

    def note(_: int, block: Any) -> bool:
        at, area = block.coordinate.to_dict(), block.logicalRect
        if block.physicalSize.w == area.w and at.get("S", scene) == scene:
            corners = area.y - top, area.x - left, area.y - top + area.h, area.x - left + area.w
            tiles[tuple(at.get(axis, 0) - spans[axis][0] for axis in "TCZ")].append(corners)
        return True

    file.enumerate_subblocks(note)

    def read(at: tuple[int, ...], window: tuple[slice, ...]) -> np.ndarray:
        y, x = window[:2]
        area = left + x.start, top + y.start, x.stop - x.start, y.stop - y.start
        plane = {axis: spans[axis][0] + n for axis, n in zip("TCZ", at, strict=True)}
        with lock:
            values = file.read(area, plane, scene)[..., ::-1][..., window[2]]
        missing = np.ones(values.shape, np.bool_)
        corners = (np.reshape(tiles[at], (-1, 4)) - [y.start, x.start] * 2).clip(0).astype(int)
        for a, b, c, d in corners[
            (corners[:, :2] < values.shape[:2]).all(axis=1) & corners[:, 2:].all(axis=1)
        ]:
            missing[a:c, b:d] = False
        return np.ma.MaskedArray(values, missing)

    leading = tuple(spans[axis][1] - spans[axis][0] for axis in "TCZ")
    dtype = np.result_type(*(_TYPES[kind] for kind in kinds))
    metadata = file.metadata["ImageDocument"]["Metadata"]
    steps = _listed(metadata, "Scaling", "Items", "Distance")
    channels = _listed(metadata, "Information", "Image", "Dimensions", "Channels", "Channel")
    return Source(
        [Planes((*leading, height, width, 3 if is_colour else 1), dtype, 3, read)],
        "tczyxc" if is_colour else "tczyx?",
        rgb=(0, 1, 2) if is_colour and leading[1] == 1 else (),
        channel_names=() if is_colour else [channel.get("@Name", "") for channel in channels],
        **calibration({s["@Id"].lower(): (s["Value"], "m") for s in steps if s["@Id"] in "XYZ"}),
    )


def _listed(element: Any, *path: str) -> list[Any]:
    for name in path:
        element = (element or {}).get(name)
    return element if isinstance(element, list) else [element] * bool(element)
