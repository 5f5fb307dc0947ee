"""Pixel sizes, channel names and frame times, as each of TIFF's dialects states them."""

import re
from typing import Any

import numpy as np

from tiledseg.io.images.timing import Timing, every, stamped
from tiledseg.io.safe_xml import parse_xml

_COARSEST_MICROSCOPE = 20.0  # Micrometres per pixel; beyond it, a resolution is meant for print.
_COARSEST_SCAN = 200.0
_SCANNERS = re.compile(r"scan|epson|perfection|silverfast", re.IGNORECASE)
_PRINT_DPI = (72, 96, 144, 150, 180, 240, 300)
_MOST_NAMED_PAGES = 1000
_BIO_FORMATS_LABEL = re.compile(r"[czt]:\d+")  # It has a plane's position and the file's name.


def pixel_sizes(file: Any, page: Any) -> dict[str, tuple[Any, Any]]:
    """Return each axis's size and unit."""
    if aperio := re.search(r"\|\s*MPP\s*=\s*(\d*[.,]?\d+)", page.description):
        return dict.fromkeys("yx", (aperio[1].replace(",", "."), "µm"))
    if lsm := file.lsm_metadata:
        return {axis: (lsm[f"VoxelSize{axis.upper()}"], "m") for axis in "zyx"}
    if scan := (file.fei_metadata or {}).get("Scan"):
        return {"y": (scan.get("PixelHeight"), "m"), "x": (scan.get("PixelWidth"), "m")}
    if sem := file.sem_metadata:
        if len(stated := sem.get("ap_image_pixel_size", ())) == 3:
            return dict.fromkeys("yx", stated[1:])
        if len(stated := sem.get("ap_width", ())) == 3:
            return dict.fromkeys("yx", (stated[1] / page.imagewidth, stated[2]))
    if (stk := file.stk_metadata) and stk.get("SpatialCalibration"):
        steps = {axis: stk.get(f"{axis.upper()}Calibration") for axis in "yx"}
        steps["z"] = abs(stk.get("ZDistance", [0])[0])
        return {axis: (step, stk.get("CalibrationUnits")) for axis, step in steps.items()}
    if (plane := _metaseries_plane(file)).get("spatial-calibration-state"):
        unit = plane.get("spatial-calibration-units")
        return {axis: (plane.get(f"spatial-calibration-{axis}"), unit) for axis in "yx"}
    fractions = {axis: page.tags.valueof(f"{axis.upper()}Resolution", (0, 1)) for axis in "yx"}
    steps = {axis: over / count for axis, (count, over) in fractions.items() if count}
    if imagej := file.imagej_metadata:
        steps["z"] = abs(imagej.get("spacing", 1.0))  # ImageJ leaves out a spacing of 1.
        # ImageJ takes over a picture's print resolution as a calibration in inches.
        if imagej.get("unit") == "inch" and round(1 / steps.get("x", 1)) in _PRINT_DPI:
            return {}
        return {a: (step, imagej.get(f"{a}unit", imagej.get("unit"))) for a, step in steps.items()}
    micrometres = {2: 25400.0, 3: 10000.0}.get(page.resolutionunit, np.inf)
    sizes = {axis: (step * micrometres, "µm") for axis, step in steps.items()}
    device = " ".join(str(page.tags.valueof(tag, "")) for tag in ("Make", "Model", "Software"))
    coarsest = _COARSEST_SCAN if _SCANNERS.search(device) else _COARSEST_MICROSCOPE
    return sizes if all(size < coarsest for size, _ in sizes.values()) else {}


def timing(file: Any) -> Timing | None:
    """Return when the frames were taken."""
    if lsm := file.lsm_metadata:
        stamps = np.asarray(lsm.get("TimeStamps", ()))
        return stamped(stamps - stamps[:1], "s") or every(lsm["TimeIntervall"], "s")
    if stk := file.stk_metadata:
        return stamped(stk.get("DatetimeCreated"))
    imagej = file.imagej_metadata or {}
    stated = every(imagej.get("finterval"), imagej.get("tunit", "sec"))
    return stated or every(_micro_manager(file).get("Interval_ms"), "ms")


def channel_names(file: Any, series: Any, location: str) -> list[str]:
    """Return the channels' names; or those of a plain stack's planes, which may be channels."""
    page = series.keyframe
    if file.gdal_metadata:
        items = parse_xml(file.gdal_metadata, location).iterfind("Item[@role='description']")
        if bands := {item.get("sample"): item.text or "" for item in items}:
            return [bands.get(str(band), "") for band in range(page.samplesperpixel)]
    if lsm := file.lsm_metadata:
        return (lsm.get("ChannelColors") or {}).get("ColorNames", [])
    if page.samplesperpixel > 1:
        return []
    if names := _micro_manager(file).get("ChNames"):
        return names
    if file.is_imagej:
        return _slice_labels(file.imagej_metadata.get("Labels", []), series)
    if file.is_indica:
        return [
            one.get("name", "") for one in parse_xml(page.description, location).iter("channel")
        ]
    if (page.is_qpi or page.is_metaseries or "PageName" in page.tags) and len(series.shape) == 3:
        count = min(len(series), _MOST_NAMED_PAGES)
        return [_page_name(series[n].aspage(), location) for n in range(count)]
    return []


def _slice_labels(labels: str | list[str], series: Any) -> list[str]:
    """Return ImageJ's labels along the channels, or along a stack's only other axis."""
    outer = series.axes.replace("YX", "")
    if isinstance(labels, str) or not (len(outer) == 1 or "C" in outer):
        return []
    axis = max(outer.find("C"), 0)
    step = int(np.prod(series.shape[axis + 1 : len(outer)]))
    # Further lines hold a slice's metadata.
    names = [label.partition("\n")[0].strip() for label in labels[::step][: series.shape[axis]]]
    return ["" if _BIO_FORMATS_LABEL.match(name) else name for name in names]


def _page_name(page: Any, location: str) -> str:
    if page.is_qpi:
        root = parse_xml(page.description, location)
        # A panel's markers may move between its dyes, so the dye's name is only second best.
        names = (
            root.findtext(path, "").strip() for path in ("Biomarker/Name", "Biomarker", "Name")
        )
        return next(filter(None, names), "")
    if light := re.search(r'id="_IllumSetting_"[^>]*value="([^"]*)"', page.description):
        return light[1]
    return str(page.tags.valueof("PageName", ""))


def _micro_manager(file: Any) -> dict[str, Any]:
    return (file.micromanager_metadata or {}).get("Summary", {})


def _metaseries_plane(file: Any) -> dict[str, Any]:
    return (file.metaseries_metadata or {}).get("PlaneInfo", {})
