"""TIFF and its kin: plain, pyramidal, OME, ImageJ, Aperio SVS and Hamamatsu NDPI."""

import os
import re
import weakref
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.images import geotiff, slide
from tiledseg.io.images.arrays import MappedArray
from tiledseg.io.images.source import LazyArray, Source, axis_letters, calibration, choose_series
from tiledseg.io.images.tiff_segments import SegmentedArray

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

_GDAL_TAGS = (33550, 34264, 34735, 42113)  # Pixel scale, transform, keys, no-data value.
_COARSEST_MICROSCOPE = 20.0  # Micrometres per pixel; beyond it, a resolution is meant for print.


def open_tiff(location: str, series: int | None) -> Source:
    """Open one series of a TIFF, or pass the file to the library that knows its dialect."""
    # By name where possible, so that tifffile knows NDPI and finds an OME-TIFF's other files.
    file = tifffile.TiffFile(
        storage.open_binary(location) if storage.is_remote(location) else location
    )
    try:
        if _is_for_gdal(file, location):
            file.close()
            return geotiff.open_geotiff(location)
        if file.is_philips or file.is_bif or file.is_scn:  # Their tiles overlap or are offset.
            file.close()
            return slide.open_slide(location)
        source = _describe(file, location, series)
    except BaseException:
        file.close()
        raise
    weakref.finalize(source, file.close)
    return source


def _is_for_gdal(file: tifffile.TiffFile, location: str) -> bool:
    has_world_file = storage.exists(os.path.splitext(location)[0] + ".tfw")
    return has_world_file or any(code in file.pages.first.tags for code in _GDAL_TAGS)


def _describe(file: Any, location: str, wanted: int | None) -> Source:
    series = file.series[choose_series([entry.name for entry in file.series], wanted, location)]
    if series.kind == "generic" and (file.is_imagej or file.is_shaped):
        raise InputError(f"{location} is truncated: it has fewer planes than its header says")
    page = series.keyframe
    is_rgb = page.samplesperpixel >= 3 and page.photometric.name in ("RGB", "YCBCR")
    has_alpha = any(page.extrasamples[-1:]) and page.samplesperpixel in (2, 4)
    channels_are_known = is_rgb or series.kind in ("ome", "imagej")
    return Source(
        [_level(level, location) for level in series.levels],
        axis_letters(series.axes),
        rgb=(0, 1, 2) if is_rgb else () if channels_are_known else None,
        alpha=page.samplesperpixel - 1 if has_alpha else None,
        palette=None if page.colormap is None else (page.colormap.T >> 8).astype(np.uint8),
        block_width=1 if series.dataoffset else page.tilewidth or page.imagewidth,
        **calibration(_pixel_sizes(file, series)),
    )


def _level(series: Any, location: str) -> LazyArray:
    file = series.parent
    if series.dataoffset is None or storage.is_remote(location):
        return SegmentedArray(series, location)
    if series.dataoffset + series.nbytes > file.filehandle.size:
        raise InputError(f"{location} is truncated: its pixels run past the end of the file")
    dtype = series.dtype.newbyteorder(file.byteorder)
    return MappedArray(file.filehandle.path, series.dataoffset, series.shape, dtype)


def _pixel_sizes(file: Any, series: Any) -> dict[str, tuple[Any, Any]]:
    page = series.keyframe
    if series.kind == "ome":
        images = ElementTree.fromstring(file.ome_metadata).findall("{*}Image/{*}Pixels")
        pixels = images[file.series.index(series)]
        return {
            axis.lower(): (
                pixels.get(f"PhysicalSize{axis}"),
                pixels.get(f"PhysicalSize{axis}Unit", "µm"),
            )
            for axis in "ZYX"
        }
    if aperio := re.search(r"\|\s*MPP\s*=\s*(\d*[.,]?\d+)", page.description):
        return dict.fromkeys("yx", (aperio[1].replace(",", "."), "µm"))
    fractions = {axis: page.tags.valueof(f"{axis.upper()}Resolution", (0, 1)) for axis in "yx"}
    steps = {axis: over / count for axis, (count, over) in fractions.items() if count}
    if imagej := file.imagej_metadata:
        steps["z"] = abs(imagej.get("spacing", 1.0))  # ImageJ leaves out a spacing of 1.
        return {a: (step, imagej.get(f"{a}unit", imagej.get("unit"))) for a, step in steps.items()}
    micrometres = {2: 25400.0, 3: 10000.0}.get(page.resolutionunit, np.inf)
    sizes = {axis: (step * micrometres, "µm") for axis, step in steps.items()}
    return sizes if all(size < _COARSEST_MICROSCOPE for size, _ in sizes.values()) else {}
