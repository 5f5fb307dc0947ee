"""Pixel sizes, channel names and frame times, as each of TIFF's dialects states them."""

import re

import numpy as np
from tifffile import TiffFile, TiffPage, TiffPageSeries

from tiledseg.io.images.calibration import StatedSizes
from tiledseg.io.images.timing import Timing, every, stamped
from tiledseg.io.safe_xml import parse_xml
from tiledseg.json_types import Record

_COARSEST_MICROSCOPE = 20.0  # Micrometres per pixel; beyond it, a resolution is meant for print.
_COARSEST_SCAN = 200.0
_SCANNERS = re.compile(r"scan|epson|perfection|silverfast", re.IGNORECASE)
_PRINT_DPI = (72, 96, 144, 150, 180, 240, 300)
_RESOLUTION_UNITS = {2: 25400.0, 3: 10000.0}  # The micrometres in an inch, and in a centimetre.
_MOST_NAMED_PAGES = 1000
_BIO_FORMATS_LABEL = re.compile(r"[czt]:\d+")  # It has a plane's position and the file's name.


def pixel_sizes(file: TiffFile, page: TiffPage) -> StatedSizes:
    """Return each axis's size and unit."""
    if aperio := re.search(r"\|\s*MPP\s*=\s*(\d*[.,]?\d+)", page.description):
        return dict.fromkeys("yx", (aperio[1].replace(",", "."), "µm"))
    if lsm := file.lsm_metadata:
        return {axis: (lsm[f"VoxelSize{axis.upper()}"], "m") for axis in "zyx"}
    if scan := (file.fei_metadata or {}).get("Scan"):
        return {"y": (scan.get("PixelHeight"), "m"), "x": (scan.get("PixelWidth"), "m")}
    match file.sem_metadata:
        case {"ap_image_pixel_size": (_, size, unit)}:
            return dict.fromkeys("yx", (size, unit))
        case {"ap_width": (_, width, unit)}:
            return dict.fromkeys("yx", (width / page.imagewidth, unit))
    stk = file.stk_metadata or {}
    if stk.get("SpatialCalibration"):
        steps = {axis: stk.get(f"{axis.upper()}Calibration") for axis in "yx"}
        steps["z"] = abs(stk.get("ZDistance", [0])[0])
        return {axis: (step, stk.get("CalibrationUnits")) for axis, step in steps.items()}
    plane = (file.metaseries_metadata or {}).get("PlaneInfo", {})
    if plane.get("spatial-calibration-state"):
        unit = plane.get("spatial-calibration-units")
        return {axis: (plane.get(f"spatial-calibration-{axis}"), unit) for axis in "yx"}
    if imagej := file.imagej_metadata:
        return _imagej_sizes(imagej, page)
    return _sizes_in_tags(page)


def _resolution_steps(page: TiffPage) -> dict[str, float]:
    """Return a pixel's size along y and x, in the unit of the resolution tags."""
    steps = {}
    for axis in "yx":
        pixels, length = page.tags.valueof(f"{axis.upper()}Resolution", (0, 1))
        if pixels:
            steps[axis] = length / pixels
    return steps


def _imagej_sizes(imagej: Record, page: TiffPage) -> StatedSizes:
    steps = _resolution_steps(page)
    steps["z"] = abs(imagej.get("spacing", 1.0))  # ImageJ leaves out a spacing of 1.
    unit = imagej.get("unit")
    # ImageJ takes over a picture's print resolution as a calibration in inches.
    if unit == "inch" and round(1 / steps.get("x", 1)) in _PRINT_DPI:
        return {}
    return {axis: (step, imagej.get(f"{axis}unit", unit)) for axis, step in steps.items()}


def _sizes_in_tags(page: TiffPage) -> StatedSizes:
    micrometres = _RESOLUTION_UNITS.get(page.resolutionunit, np.inf)
    sizes = {axis: step * micrometres for axis, step in _resolution_steps(page).items()}
    device = " ".join(str(page.tags.valueof(tag, "")) for tag in ("Make", "Model", "Software"))
    coarsest = _COARSEST_SCAN if _SCANNERS.search(device) else _COARSEST_MICROSCOPE
    if not all(size < coarsest for size in sizes.values()):
        return {}
    return {axis: (size, "µm") for axis, size in sizes.items()}


def timing(file: TiffFile) -> Timing | None:
    """Return when the frames were taken."""
    if lsm := file.lsm_metadata:
        stamps = np.asarray(lsm.get("TimeStamps", ()))
        return stamped(stamps - stamps[:1], "s") or every(lsm["TimeIntervall"], "s")
    if stk := file.stk_metadata:
        return stamped(stk.get("DatetimeCreated", ()))
    imagej = file.imagej_metadata or {}
    stated = every(imagej.get("finterval"), imagej.get("tunit", "sec"))
    return stated or every(_micro_manager(file).get("Interval_ms"), "ms")


def channel_names(file: TiffFile, series: TiffPageSeries, location: str) -> list[str]:
    """Return the channels' names; or those of a plain stack's planes, which may be channels."""
    page = series.keyframe
    if file.gdal_metadata:
        items = parse_xml(str(file.gdal_metadata), location).iterfind("Item[@role='description']")
        bands = {item.get("sample"): item.text or "" for item in items}
        if bands:
            return [bands.get(str(band), "") for band in range(page.samplesperpixel)]
    if lsm := file.lsm_metadata:
        return (lsm.get("ChannelColors") or {}).get("ColorNames", [])
    if page.samplesperpixel > 1:
        return []
    if names := _micro_manager(file).get("ChNames"):
        return names
    if file.is_imagej:
        return _slice_labels((file.imagej_metadata or {}).get("Labels", []), series)
    if file.is_indica:
        channels = parse_xml(page.description, location).iter("channel")
        return [channel.get("name", "") for channel in channels]
    if (page.is_qpi or page.is_metaseries or "PageName" in page.tags) and len(series.shape) == 3:
        planes = (series[number] for number in range(min(len(series), _MOST_NAMED_PAGES)))
        return [
            _page_name(plane.aspage(), location) if plane is not None else "" for plane in planes
        ]
    return []


def _slice_labels(labels: str | list[str], series: TiffPageSeries) -> list[str]:
    """Return ImageJ's labels along the channels, or along a stack's only other axis."""
    outer = series.axes.replace("YX", "")
    if isinstance(labels, str) or not (len(outer) == 1 or "C" in outer):
        return []
    axis = max(outer.find("C"), 0)
    step = int(np.prod(series.shape[axis + 1 : len(outer)]))
    # Further lines hold a slice's metadata.
    names = [label.partition("\n")[0].strip() for label in labels[::step][: series.shape[axis]]]
    return ["" if _BIO_FORMATS_LABEL.match(name) else name for name in names]


def _page_name(page: TiffPage, location: str) -> str:
    if page.is_qpi:
        root = parse_xml(page.description, location)
        # A panel's markers may move between its dyes, so the dye's name is only second best.
        paths = ("Biomarker/Name", "Biomarker", "Name")
        names = (root.findtext(path, "").strip() for path in paths)
        return next(filter(None, names), "")
    if light := re.search(r'id="_IllumSetting_"[^>]*value="([^"]*)"', page.description):
        return light[1]
    return str(page.tags.valueof("PageName", ""))


def _micro_manager(file: TiffFile) -> Record:
    return (file.micromanager_metadata or {}).get("Summary", {})
