"""Slide formats that only OpenSlide reads."""

import importlib.util
from dataclasses import dataclass
from typing import Any

import numpy as np

from tiledseg.box import Box, Tiling
from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.extras import require
from tiledseg.io.images.source import Source, calibration, choose_series

SUFFIXES = (".mrxs", ".scn", ".bif", ".vms", ".vmu", ".svslide", ".dcm", ".avs")


@dataclass(frozen=True)
class _Level:
    slide: Any
    level: int
    shape: tuple[int, ...]
    dtype = np.dtype(np.uint8)

    def __getitem__(self, key: tuple[slice, ...]) -> np.ndarray:
        rows, columns = (key[axis].indices(self.shape[axis]) for axis in (0, 1))
        box = Box((0, rows[0], columns[0]), (1, rows[1], columns[1]))
        out = np.empty((*box.shape, 4), np.uint8)
        # OpenSlide interpolates according to where a read starts, so reads keep to a fixed grid.
        blocks = Tiling((1, *self.shape[:2]), (1, 256, 256))
        factor = self.slide.level_downsamples[self.level]
        for block in blocks.cells_in(box):
            corner = (round(block.start[2] * factor), round(block.start[1] * factor))
            pixels = np.asarray(self.slide.read_region(corner, self.level, block.shape[:0:-1]))
            out[(block & box).within(box).slices] = pixels[None][(block & box).within(block).slices]
        return out[0, :, :, key[2]]


def if_readable(location: str) -> Source | None:
    """Open a file with its pyramid if OpenSlide is installed, and takes it for a slide."""
    if importlib.util.find_spec("openslide") is None:
        return None
    try:
        return open_slide(location)
    except InputError:
        return None


def _opened(location: str) -> Any:
    if storage.is_remote(location):
        raise InputError(f"{location} is in a format whose library needs a local file")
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
    choose_series([""], series, location)
    slide = _opened(location)
    facts = slide.properties
    left, top = (float(facts.get(f"openslide.bounds-{axis}", 0)) for axis in "xy")
    return Source(
        [_Level(slide, n, (h, w, 4)) for n, (w, h) in enumerate(slide.level_dimensions)],
        "yxc",
        rgb=(0, 1, 2),
        alpha=3,
        alpha_is_data=False,
        origin=(left, top),
        **calibration({axis: (facts.get(f"openslide.mpp-{axis}"), "µm") for axis in "yx"}),
    )
