"""TIFF and its kin: plain, pyramidal, OME, ImageJ, Aperio SVS and Hamamatsu NDPI."""

import dataclasses
import re
from typing import cast
from xml.etree.ElementTree import Element

import numpy as np
from tifffile import TiffFile, TiffPage, TiffPageSeries

from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.images import calibration, geotiff, ome_tiff, slide, tiff_metadata
from tiledseg.io.images.axes import axis_letters
from tiledseg.io.images.failures import open_for_library
from tiledseg.io.images.orientation import ORIENTATION_TAG
from tiledseg.io.images.raw import MappedArray, RangedArray
from tiledseg.io.images.series import choose_series, is_specimen
from tiledseg.io.images.source import LazyArray, Source, close_after
from tiledseg.io.images.tiff_colour import colour_space, in_standard_colours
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
    if xml and not companion:
        companion = ome_tiff.metadata_file(xml, location)
    if companion:
        xml = ome_tiff.as_seen_from(_ome_xml_in(companion), location)
    of_series = None
    is_mmstack = None
    pixels = None
    other_files: list[str] = []
    if xml:
        image = ome_tiff.one_image(xml, series, location)
        of_series = image.xml
        pixels = image.pixels
        other_files += image.other_files
        series = None
        if ome_tiff.image_count(xml, location) > 1:
            is_mmstack = False  # tifffile would join Micro-Manager's stage positions.
    if companion:
        other_files.append(companion)
    file = _open(location, of_series, is_mmstack)
    try:
        source = _describe(file, location, series, pixels, is_mask)
    except BaseException:
        file.close()
        raise
    close_after(source.levels, file.close)
    return dataclasses.replace(source, parts=(*source.parts, *other_files))


def _open(location: str, omexml: str | None = None, is_mmstack: bool | None = None) -> TiffFile:
    """Open a file. What is None, tifffile finds out for itself."""
    # By name where possible, so that tifffile knows NDPI and finds an OME-TIFF's other files.
    if not storage.is_remote(location):
        return TiffFile(location, omexml=omexml, is_mmstack=is_mmstack)
    _, name = storage.split(location)
    return TiffFile(open_for_library(location), name=name, omexml=omexml, is_mmstack=is_mmstack)


def _ome_xml_in(location: str) -> str | bytes:
    if location.lower().endswith((".ome", ".xml")):
        return storage.read_bytes(location)  # The XML names its own encoding.
    with _open(location) as file:
        return file.ome_metadata or ""


def _describe(
    file: TiffFile, location: str, wanted: int | None, pixels: Element | None, is_mask: bool
) -> Source:
    """Describe a series. `pixels` is its element in the OME-XML, if it has one."""
    if _was_rewritten(file):
        file.is_imagej = file.is_shaped = False  # type: ignore[attr-defined]
    pyramids = _pyramids(file)
    number = choose_series(_series_names(file, pyramids), wanted, location)
    levels = pyramids[number]
    series = levels[0]
    page = series.keyframe
    _require_plain_pixels(file, series, location)
    sizes = (
        tiff_metadata.pixel_sizes(file, page) if pixels is None else ome_tiff.pixel_sizes(pixels)
    )
    channel_names = [] if pixels is None else ome_tiff.channel_names(pixels)
    if not any(channel_names):
        channel_names = tiff_metadata.channel_names(file, series, location)
    timing = None if pixels is None else ome_tiff.timing(pixels)
    timing = timing or tiff_metadata.timing(file)
    is_placed = any(code in page.tags for code in _POSITION_TAGS) or geotiff.sidecars(location)
    if is_placed and number:
        raise InputError(
            f"only the first image in {location} can be placed on a map; "
            "extract this one, for example with gdal_translate"
        )
    has_mask = any(entry.keyframe.is_mask for entry in file.series[1:])
    needs_gdal = is_placed or has_mask or page.compression == _LERC  # LERC has its own mask.
    is_read_by_gdal = needs_gdal and series.size == page.size and not number
    if is_read_by_gdal:
        is_packed_strip = not (series.dataoffset or page.is_tiled)
        block_shape = _block_shape(series, location) if is_packed_strip else None
        source = geotiff.open_geotiff(location, block_shape)
    else:
        source = _from_tags(levels, location)
    source = dataclasses.replace(source, timing=timing)
    if not source.georeference:
        source = dataclasses.replace(source, **calibration.from_sizes(sizes))
    if not any(source.channel_names):  # GDAL also looks in the files beside it.
        source = dataclasses.replace(source, channel_names=channel_names)
    if is_read_by_gdal:
        if colour_space(page) != "MINISWHITE":  # GDAL converts the other colour spaces itself.
            return source
    elif is_placed:
        source = geotiff.with_position(source, location)
    return in_standard_colours(source, page, location, is_mask)


def _series_names(file: TiffFile, pyramids: list[list[TiffPageSeries]]) -> list[str]:
    names = [levels[0].name or _role(levels[0].keyframe) for levels in pyramids]
    if file.is_lsm:
        names[1:] = ["thumbnail"] * len(names[1:])
    return names


def _require_plain_pixels(file: TiffFile, series: TiffPageSeries, location: str) -> None:
    if series.kind == "generic" and (file.is_imagej or file.is_shaped or file.is_ome):
        raise InputError(f"{location} is truncated: it has fewer planes than its header says")
    if file.is_mdgel:
        raise InputError(
            f"{location} is a Molecular Dynamics gel, which stores scaled values or their square "
            "roots; export it as a plain TIFF"
        )


def _from_tags(levels: list[TiffPageSeries], location: str) -> Source:
    """Describe a pyramid by the tags that all of TIFF's dialects share."""
    series = levels[0]
    page = series.keyframe
    rgb: tuple[int, ...] | None = None
    if page.samplesperpixel >= 3 and colour_space(page) in ("RGB", "YCBCR"):
        rgb = (0, 1, 2)
    elif series.kind in ("ome", "imagej"):
        rgb = ()
    first_extra = page.samplesperpixel - len(page.extrasamples)
    alphas = [sample for sample, kind in enumerate(page.extrasamples, first_extra) if kind]
    nodata = page.tags.valueof(_NODATA_TAG)
    orientation = 1
    if series.kind in _PLAIN_KINDS:  # The readers of slides and microscopes' files ignore the tag.
        orientation = int(page.tags.valueof(ORIENTATION_TAG, 1))
    return Source(
        [_level(level, location) for level in levels],
        axis_letters(series.axes),
        rgb=rgb,
        alpha=alphas[0] if len(alphas) == 1 else None,
        nodata=float(nodata) if nodata else None,
        orientation=orientation,
        palette=None if page.colormap is None else (page.colormap.T >> 8).astype(np.uint8),
        block_shape=_block_shape(series, location),
    )


def _block_shape(series: TiffPageSeries, location: str) -> tuple[int, int]:
    page = series.keyframe
    if not series.dataoffset:  # Its tiles or strips are decoded whole.
        return page.tilelength or page.rowsperstrip or 1, page.tilewidth or page.imagewidth
    return (1, page.imagewidth) if storage.is_remote(location) else (1, 1)


def _was_rewritten(file: TiffFile) -> bool:
    """Return whether GDAL has added overviews, and left a description that no longer holds."""
    if file.is_ome or not (file.is_imagej or file.is_shaped) or len(file.pages) < 2:
        return False
    second = cast(TiffPage, file.pages.get(1, aspage=True))
    return bool((second.is_reduced or second.is_mask) and not second.description)


def _pyramids(file: TiffFile) -> list[list[TiffPageSeries]]:
    """Return each image's levels, largest first. tifffile joins only levels at one factor."""
    if file.pages.first.is_svs and (role := _role(file.pages.first)):
        file.pages.first.description = role  # Or tifffile would take this page for the slide.
    series = [entry for entry in file.series if not entry.keyframe.is_mask] or file.series
    if series[0].kind not in _PLAIN_KINDS:
        return [list(entry.levels) for entry in series]
    pyramids: list[list[TiffPageSeries]] = []
    for entry in sorted(series, key=lambda entry: -entry.size):
        base = next((levels for levels in pyramids if _is_level_of(entry, levels[0])), None)
        if base is None:
            pyramids.append(list(entry.levels))
        else:
            base += entry.levels
            base.sort(key=lambda level: -level.size)
    return sorted(pyramids, key=lambda levels: series.index(levels[0]))


def _is_level_of(level: TiffPageSeries, base: TiffPageSeries) -> bool:
    small = level.keyframe
    large = base.keyframe
    is_marked = small.is_reduced or small.is_subifd or (small.is_tiled and large.is_svs)
    # Each side may have been rounded by a pixel or two.
    skew = small.imagewidth * large.imagelength - small.imagelength * large.imagewidth
    return (
        is_marked
        and _role(small) in ("", "thumbnail")
        and level.axes == base.axes
        and level.dtype == base.dtype
        and _other_sizes(level) == _other_sizes(base)
        and small.imagewidth < large.imagewidth
        and abs(skew) <= 2 * max(large.imagewidth, large.imagelength)
    )


def _other_sizes(series: TiffPageSeries) -> list[int]:
    return [size for size, axis in zip(series.shape, series.axes, strict=True) if axis not in "YX"]


def _role(page: TiffPage) -> str:
    """Return "label" or the like if a page's description or flags say that it is not the slide."""
    for line in [page.tags.valueof("PageName", ""), *page.description[:200].splitlines()]:
        word = re.sub(r"\s+\d+x\d+.*", "", line)
        if not is_specimen(word):
            return word
    return "thumbnail" if page.is_reduced and not page.is_tiled and not page.is_subifd else ""


def _level(series: TiffPageSeries, location: str) -> LazyArray:
    file = series.keyframe.parent  # In an OME-TIFF, this may not be the file that was opened.
    if series.dataoffset is None or series.is_multifile:
        return SegmentedArray(series, location)
    if series.dataoffset + series.nbytes > file.filehandle.size:
        raise InputError(f"{location} is truncated: its pixels run past the end of the file")
    dtype = series.dtype.newbyteorder(file.byteorder)
    if storage.is_remote(location):
        return RangedArray(location, series.dataoffset, series.shape, dtype, series.axes.index("Y"))
    return MappedArray(file.filehandle.path, series.dataoffset, series.shape, dtype)
