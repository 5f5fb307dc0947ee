"""Slide formats that only OpenSlide reads."""

import importlib.util
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from tiledseg.box import Box, Tiling
from tiledseg.errors import InputError
from tiledseg.io.extras import require
from tiledseg.io.images import calibration
from tiledseg.io.images.failures import require_local
from tiledseg.io.images.series import require_first_series
from tiledseg.io.images.source import Source, Window, spans_of

if TYPE_CHECKING:
    from openslide import OpenSlide

SUFFIXES = (".mrxs", ".scn", ".bif", ".vms", ".vmu", ".svslide", ".dcm", ".avs")


@dataclass(frozen=True)
class _Level:
    slide: "OpenSlide"
    level: int
    shape: tuple[int, ...]
    dtype = np.dtype(np.uint8)

    def __getitem__(self, window: Window) -> np.ndarray:
        rows, columns, _ = spans_of(window, self.shape)
        box = Box((0, rows.start, columns.start), (1, rows.stop, columns.stop))
        rgba = np.empty((*box.shape, 4), np.uint8)
        # OpenSlide interpolates according to where a read starts, so reads keep to a fixed grid.
        blocks = Tiling((1, *self.shape[:2]), (1, 256, 256))
        factor = self.slide.level_downsamples[self.level]
        for block in blocks.cells_in(box):
            _, top, left = block.start
            _, height, width = block.shape
            corner = round(left * factor), round(top * factor)
            pixels = np.asarray(self.slide.read_region(corner, self.level, (width, height)))
            overlap = block & box
            rgba[overlap.within(box).slices] = pixels[None][overlap.within(block).slices]
        return rgba[0, :, :, window[-1]]


def if_readable(location: str) -> Source | None:
    """Open a file with its pyramid if OpenSlide is installed, and takes it for a slide."""
    if importlib.util.find_spec("openslide") is None:
        return None
    try:
        return open_slide(location)
    except InputError:
        return None


def _opened(location: str) -> "OpenSlide":
    require_local(location)
    openslide = require("openslide", "slide", f"the slide {location}")
    try:
        return openslide.OpenSlide(location)
    except openslide.OpenSlideError as error:
        raise InputError(
            f"OpenSlide cannot open {location} ({error}). Of DICOM, Leica's SCN and other "
            "scanners' formats it reads whole brightfield slides only. Convert other images with "
            "bioformats2raw or dcm2niix; a brightfield slide may be truncated or damaged"
        ) from error


def open_slide(location: str, series: int | None = None) -> Source:
    """Open a slide. Areas that were not scanned are transparent, and so have no data."""
    require_first_series(series, location)
    slide = _opened(location)
    levels = [
        _Level(slide, level, (height, width, 4))
        for level, (width, height) in enumerate(slide.level_dimensions)
    ]
    left, top = (float(slide.properties.get(f"openslide.bounds-{axis}", 0)) for axis in "xy")
    sizes = {axis: (slide.properties.get(f"openslide.mpp-{axis}"), "µm") for axis in "yx"}
    return Source(
        levels,
        "yxc",
        rgb=(0, 1, 2),
        alpha=3,
        alpha_is_data=False,
        origin=(left, top),
        **calibration.from_sizes(sizes),
    )
