"""A tiled, pyramidal OME-TIFF; for a georeferenced image, a COG."""

import itertools
import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import tifffile

from tiledseg.box import Tiling
from tiledseg.classes import colour_table
from tiledseg.io.outputs import cog
from tiledseg.io.outputs.base import SOFTWARE, Export
from tiledseg.io.pyramid import Pyramid

_TILE = 512
_BAND_PIXELS = 2**26
_BIGTIFF_FROM = 2**31


def write(export: Export, path: str) -> None:
    """Stream the pyramid into one file."""
    grid, pyramid = export.grid, export.pyramid
    if grid.georeference:
        return cog.write(export, path)
    metadata: dict[str, Any] = {
        "axes": export.axes.upper(),
        "Creator": SOFTWARE,
        "Description": json.dumps(export.legend),
    }
    if pyramid.channels:
        metadata["Channel"] = {"Name": [entry.name for entry in export.classes]}
    if grid.unit:
        for axis, size in list(zip("ZYX", grid.spacing, strict=True))[-grid.ndim :]:
            metadata |= {f"PhysicalSize{axis}": size, f"PhysicalSize{axis}Unit": "µm"}
    metadata |= _frame_times(export)
    style: dict[str, Any] = {"photometric": "minisblack"}
    if export.palette and pyramid.dtype == "uint8":
        palette = colour_table(export.classes).T.astype(np.uint16) * 257
        style = {"photometric": "palette", "colormap": palette}
    big = (
        np.prod(pyramid.array(0).shape, dtype=float) * np.dtype(pyramid.dtype).itemsize
        > _BIGTIFF_FROM
    )
    with tifffile.TiffWriter(path, bigtiff=bool(big), ome=True) as writer:
        for number in range(len(pyramid.levels)):
            per_centimetre = tuple(1e4 / (size * 2**number) for size in grid.spacing[:0:-1])
            writer.write(
                (tile for frame in pyramid.each_frame() for tile in _tiles(frame, number)),
                shape=pyramid.array(number).shape,
                dtype=pyramid.dtype,
                tile=(_TILE, _TILE),
                compression="zlib",
                compressionargs={"level": 2},
                subifds=0 if number else len(pyramid.levels) - 1,
                subfiletype=1 if number else 0,
                resolution=per_centimetre if grid.unit else None,
                resolutionunit="centimeter" if grid.unit else None,
                metadata=None if number else metadata,
                software=SOFTWARE,
                buffersize=_BAND_PIXELS,
                **style,
            )


def _frame_times(export: Export) -> dict[str, Any]:
    """Return OME's interval if it is even, and each plane's time unless the interval gives it."""
    frames, timing = export.image.times, export.timing
    if not frames or not timing.unit:
        return {}
    facts: dict[str, Any] = {}
    if step := timing.step_between(frames):
        facts = {"TimeIncrement": step, "TimeIncrementUnit": timing.symbol}
    if not step or timing.time_of(frames[0]):
        planes = max(export.pyramid.channels, 1) * export.grid.shape[0]
        times = [timing.time_of(frame) for frame in frames for _ in range(planes)]
        facts["Plane"] = {"DeltaT": times, "DeltaTUnit": [timing.symbol] * len(times)}
    return facts


def _tiles(pyramid: Pyramid, number: int) -> Iterator[np.ndarray]:
    """Yield tiles plane by plane. Reads span many planes where they fit, as chunks do."""
    level = pyramid.levels[number]
    _, height, width = level.shape
    pixels = _BAND_PIXELS // np.dtype(pyramid.dtype).itemsize // max(pyramid.channels, 1)
    planes = min(pixels // (height * width), level.cell[0])
    band = (planes, height, width) if planes > 1 else (1, _TILE, max(pixels // _TILE**2, 1) * _TILE)
    for channel, box in itertools.product(
        np.ndindex(pyramid.array(0).leading), Tiling(level.shape, band)
    ):
        values = pyramid.read(number, box)[channel]
        for tile in Tiling(box.shape, (1, _TILE, _TILE)):
            yield values[tile.slices][0]
