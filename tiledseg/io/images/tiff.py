"""TIFF and its kin: plain, pyramidal, OME, ImageJ, Aperio SVS and Hamamatsu NDPI."""

import dataclasses
import re
from typing import Any

import numpy as np
import tifffile

from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.images import geotiff, ome_tiff, slide, tiff_metadata
from tiledseg.io.images.arrays import MappedArray, RangedArray
from tiledseg.io.images.failures import open_for_library
from tiledseg.io.images.orientation import ORIENTATION_TAG
from tiledseg.io.images.source import (
    LazyArray,
    Source,
    axis_letters,
    calibration,
    choose_series,
    close_after,
    is_specimen,
)
from tiledseg.io.images.tiff_colour import in_standard_colours
from tiledseg.io.images.tiff_segments import SegmentedArray

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

_POSITION_TAGS = (33550, 33922, 34264, 34735, 50844)  # Scale, tie points, matrix, keys and RPCs.
_NODATA_TAG = 42113
_LERC = 34887
_PLAIN_KINDS = ("generic", "uniform", "shaped")


def open_tiff(
    location: str, series: int | None, is_mask: bool = False, companion: str | None = None
) -> Source:
    """Open one series of a TIFF, or pass the file to the library that knows its dialect."""
    with _open(location) as file:
        is_trestle = file.pages.first.software.startswith("MedScan")
        if file.is_philips or file.is_bif or file.is_scn or is_trestle:
            return slide.open_slide(location, series)  # Their tiles overlap or are offset.
        xml = file.ome_metadata
    options: dict[str, Any] = {}
    pixels = None
    parts: tuple[str, ...] = ()
    if companion := companion or (xml and ome_tiff.metadata_file(xml, location)):
        xml = ome_tiff.as_seen_from(_ome_xml_in(companion), location)
    if xml:
        options["omexml"], pixels, parts = ome_tiff.one_image(xml, series, location)
        series = None
        if ome_tiff.image_count(xml, location) > 1:
            options["is_mmstack"] = False  # tifffile would join Micro-Manager's stage positions.
    file = _open(location, **options)
    try:
        source = _describe(file, location, series, pixels, is_mask)
    except BaseException:
        file.close()
        raise
    close_after(source.levels, file.close)
    return dataclasses.replace(source, parts=(*source.parts, *parts, *filter(None, [companion])))


def _open(location: str, **options: Any) -> Any:
    # By name where possible, so that tifffile knows NDPI and finds an OME-TIFF's other files.
    if storage.is_remote(location):
        return tifffile.TiffFile(
            open_for_library(location), name=storage.split(location)[1], **options
        )
    return tifffile.TiffFile(location, **options)


def _ome_xml_in(location: str) -> str:
    if location.lower().endswith((".ome", ".xml")):
        return storage.read_bytes(location).decode()
    with _open(location) as file:
        return file.ome_metadata


def _describe(
    file: Any,
    location: str,
    wanted: int | None,
    pixels: Any,
    is_mask: bool,
) -> Source:
    """Describe a series. `pixels` is its element in the OME-XML, if it has one."""
    if _was_rewritten(file):
        file.is_imagej = file.is_shaped = False
    pyramids = _pyramids(file)
    names = [levels[0].name or _role(levels[0].keyframe) for levels in pyramids]
    if file.is_lsm:
        names[1:] = ["thumbnail"] * len(names[1:])
    levels = pyramids[number := choose_series(names, wanted, location)]
    series, page = levels[0], levels[0].keyframe
    if series.kind == "generic" and (file.is_imagej or file.is_shaped or file.is_ome):
        raise InputError(f"{location} is truncated: it has fewer planes than its header says")
    if file.is_mdgel:
        raise InputError(
            f"{location} is a Molecular Dynamics gel, which stores scaled values or their square "
            "roots; export it as a plain TIFF"
        )
    sizes = (
        tiff_metadata.pixel_sizes(file, page) if pixels is None else ome_tiff.pixel_sizes(pixels)
    )
    facts = _names_and_timing(file, series, pixels, location)
    is_placed = any(code in page.tags for code in _POSITION_TAGS) or geotiff.sidecars(location)
    if is_placed and number:
        raise InputError(
            f"only the first image in {location} can be placed on a map; "
            "extract this one, for example with gdal_translate"
        )
    has_mask = any(entry.keyframe.is_mask for entry in file.series[1:])
    needs_gdal = is_placed or has_mask or page.compression == _LERC  # LERC has its own mask.
    if needs_gdal and series.size == page.size and not number:
        source = geotiff.open_geotiff(location)
        if not source.georeference:
            source = dataclasses.replace(source, **calibration(sizes))
        if any(source.channel_names):  # GDAL also looks in the files beside it.
            del facts["channel_names"]
        source = dataclasses.replace(source, **facts)
        # GDAL converts the other colour spaces itself.
        is_inverted = page.photometric.name == "MINISWHITE"
        return in_standard_colours(source, page, location, is_mask) if is_inverted else source
    is_rgb = page.samplesperpixel >= 3 and page.photometric.name in ("RGB", "YCBCR")
    alphas = [n for n, kind in enumerate(page.extrasamples, -len(page.extrasamples)) if kind]
    channels_are_known = is_rgb or series.kind in ("ome", "imagej")
    nodata = page.tags.valueof(_NODATA_TAG)
    block_shape = page.tilelength or page.rowsperstrip or 1, page.tilewidth or page.imagewidth
    source = Source(
        [_level(level, location) for level in levels],
        axis_letters(series.axes),
        rgb=(0, 1, 2) if is_rgb else () if channels_are_known else None,
        alpha=page.samplesperpixel + alphas[0] if len(alphas) == 1 else None,
        nodata=float(nodata) if nodata else None,
        # The readers of slides and of microscopes' files ignore this tag.
        orientation=int(page.tags.valueof(ORIENTATION_TAG, 1))
        if series.kind in _PLAIN_KINDS
        else 1,
        palette=None if page.colormap is None else (page.colormap.T >> 8).astype(np.uint8),
        block_shape=(1, page.imagewidth if storage.is_remote(location) else 1)
        if series.dataoffset
        else block_shape,
        **calibration(sizes),
        **facts,
    )
    if is_placed:
        source = geotiff.with_position(source, location)
    return in_standard_colours(source, page, location, is_mask)


def _names_and_timing(file: Any, series: Any, pixels: Any, location: str) -> dict[str, Any]:
    """Return those fields of a `Source`: as any OME-XML has them, or else as the dialect has."""
    names = [] if pixels is None else ome_tiff.channel_names(pixels)
    timing = None if pixels is None else ome_tiff.timing(pixels)
    return {
        "channel_names": names
        if any(names)
        else tiff_metadata.channel_names(file, series, location),
        "timing": timing or tiff_metadata.timing(file),
    }


def _was_rewritten(file: Any) -> bool:
    """Return whether GDAL has added overviews, and left a description that no longer holds."""
    if file.is_ome or not (file.is_imagej or file.is_shaped) or len(file.pages) < 2:
        return False
    second = file.pages.get(1, aspage=True)
    return bool((second.is_reduced or second.is_mask) and not second.description)


def _pyramids(file: Any) -> list[list[Any]]:
    """Return each image's levels, largest first. tifffile joins only levels at one factor."""
    if file.pages.first.is_svs and (role := _role(file.pages.first)):
        file.pages.first.description = role  # Or tifffile would take this page for the slide.
    series = [entry for entry in file.series if not entry.keyframe.is_mask] or file.series
    if series[0].kind not in _PLAIN_KINDS:
        return [list(entry.levels) for entry in series]
    pyramids: list[list[Any]] = []
    for entry in sorted(series, key=lambda entry: -entry.size):
        base = next((levels for levels in pyramids if _is_level_of(entry, levels[0])), None)
        if base is None:
            pyramids.append(list(entry.levels))
        else:
            base += entry.levels
            base.sort(key=lambda level: -level.size)
    return sorted(pyramids, key=lambda levels: series.index(levels[0]))


def _is_level_of(level: Any, base: Any) -> bool:
    small, large = level.keyframe, base.keyframe
    is_marked = small.is_reduced or small.is_subifd or (small.is_tiled and large.is_svs)
    others = [
        [size for size, axis in zip(one.shape, one.axes, strict=True) if axis not in "YX"]
        for one in (level, base)
    ]
    # Each side may have been rounded by a pixel or two.
    skew = small.imagewidth * large.imagelength - small.imagelength * large.imagewidth
    return (
        is_marked
        and _role(small) in ("", "thumbnail")
        and (level.axes, level.dtype, others[0]) == (base.axes, base.dtype, others[1])
        and small.imagewidth < large.imagewidth
        and abs(skew) <= 2 * max(large.imagewidth, large.imagelength)
    )


def _role(page: Any) -> str:
    """Return "label" or the like if a page's description or flags say that it is not the slide."""
    for line in [page.tags.valueof("PageName", ""), *page.description[:200].splitlines()]:
        if not is_specimen(word := re.sub(r"\s+\d+x\d+.*", "", line)):
            return word
    return "thumbnail" if page.is_reduced and not page.is_tiled and not page.is_subifd else ""


def _level(series: Any, location: str) -> LazyArray:
    file = series.keyframe.parent  # In an OME-TIFF, this may not be the file that was opened.
    if series.dataoffset is None or series.is_multifile:
        return SegmentedArray(series, location)
    if series.dataoffset + series.nbytes > file.filehandle.size:
        raise InputError(f"{location} is truncated: its pixels run past the end of the file")
    dtype = series.dtype.newbyteorder(file.byteorder)
    if storage.is_remote(location):
        return RangedArray(location, series.dataoffset, series.shape, dtype, series.axes.index("Y"))
    return MappedArray(file.filehandle.path, series.dataoffset, series.shape, dtype)
