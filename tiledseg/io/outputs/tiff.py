"""A tiled, pyramidal OME-TIFF; for a georeferenced image, a COG."""

import json
import math
from collections.abc import Iterator

import numpy as np
import tifffile

from tiledseg.box import Tiling
from tiledseg.classes import colour_table
from tiledseg.io.outputs import cog
from tiledseg.io.outputs.base import SOFTWARE, Export
from tiledseg.io.pyramid import Pyramid
from tiledseg.json_types import Record

_TILE = 512
_BAND_PIXELS = 2**26
_BIGTIFF_FROM = 2**31


def write(export: Export, path: str) -> None:
    """Stream the pyramid into one file."""
    grid = export.grid
    pyramid = export.pyramid
    if grid.georeference:
        return cog.write(export, path)
    palette = None
    if export.palette and pyramid.dtype == "uint8":
        palette = colour_table(export.classes).T.astype(np.uint16) * 257
    size = math.prod(pyramid.array(0).shape) * np.dtype(pyramid.dtype).itemsize
    with tifffile.TiffWriter(path, bigtiff=size > _BIGTIFF_FROM, ome=True) as writer:
        for level in range(len(pyramid.levels)):
            _, height, width = np.multiply(grid.spacing, 2**level).tolist()
            per_centimetre = (1e4 / width, 1e4 / height)
            writer.write(
                (tile for frame in pyramid.each_frame() for tile in _tiles(frame, level)),
                shape=pyramid.array(level).shape,
                dtype=pyramid.dtype,
                photometric="minisblack" if palette is None else "palette",
                colormap=palette,
                tile=(_TILE, _TILE),
                compression="zlib",
                compressionargs={"level": 2},
                subifds=0 if level else len(pyramid.levels) - 1,
                subfiletype=1 if level else 0,
                resolution=per_centimetre if grid.unit else None,
                resolutionunit="centimeter" if grid.unit else None,
                metadata=None if level else _metadata(export),
                software=SOFTWARE,
                buffersize=_BAND_PIXELS,
            )


def _metadata(export: Export) -> Record:
    """Return what tifffile makes the OME-XML from."""
    grid = export.grid
    metadata: Record = {
        "axes": export.axes.upper(),
        "Creator": SOFTWARE,
        "Description": json.dumps(export.legend),
    }
    if export.pyramid.channels:
        metadata["Channel"] = {"Name": [entry.name for entry in export.classes]}
    if grid.unit:
        for axis, size in zip("ZYX"[-grid.ndim :], grid.spacing[-grid.ndim :], strict=True):
            metadata |= {f"PhysicalSize{axis}": size, f"PhysicalSize{axis}Unit": "µm"}
    return metadata | _frame_times(export)


def _frame_times(export: Export) -> Record:
    """Return OME's interval if it is even, and each plane's time unless the interval gives it."""
    frames = export.image.times
    timing = export.timing
    if not frames or not timing.unit:
        return {}
    metadata: Record = {}
    step = timing.step_between(frames)
    if step:
        metadata = {"TimeIncrement": step, "TimeIncrementUnit": timing.symbol}
    if not step or timing.time_of(frames[0]):
        planes = max(export.pyramid.channels, 1) * export.grid.shape[0]
        times = [timing.time_of(frame) for frame in frames for _ in range(planes)]
        metadata["Plane"] = {"DeltaT": times, "DeltaTUnit": [timing.symbol] * len(times)}
    return metadata


def _tiles(pyramid: Pyramid, level: int) -> Iterator[np.ndarray]:
    """Yield tiles plane by plane. Reads span many planes where they fit, as chunks do."""
    array = pyramid.array(level)
    _, height, width = array.chunks.shape
    pixels = _BAND_PIXELS // np.dtype(array.dtype).itemsize // max(array.channels, 1)
    planes = min(pixels // (height * width), array.chunks.cell[0])
    tiles_across = max(pixels // _TILE**2, 1)
    band = (planes, height, width) if planes > 1 else (1, _TILE, tiles_across * _TILE)
    for channel in np.ndindex(array.leading):
        for box in Tiling(array.chunks.shape, band):
            values = array.read(box)[channel]
            for tile in Tiling(box.shape, (1, _TILE, _TILE)):
                yield values[tile.slices][0]
