"""Windows of a TIFF series, decoded from just the tiles or strips that they touch.

tifffile's zarr store reads a tile that was never written as zeros, which would count as black
pixels, and does not show a tile's JPEG 2000 header, which says whether it is still YCbCr.
"""

import functools
import itertools
import math
from typing import Any

import numpy as np

from tiledseg.box import Box, Tiling
from tiledseg.errors import InputError
from tiledseg.io.images.tiff_colour import is_still_ycbcr, ycbcr_to_rgb

MAX_SEGMENT_BYTES = 2**30
_STRIP_CACHE_BYTES = 2**27


class SegmentedArray:
    """One level of a tifffile series as a `LazyArray`. Tiles that were never written are masked."""

    def __init__(self, series: Any, location: str) -> None:
        self.shape, self.dtype = series.shape, series.dtype
        self._series = series
        self._location = location
        self._key = key = series.keyframe
        # All levels move the position in the same files, so the lock is the first file's.
        key.parent.filehandle.set_lock(True)
        self._lock = key.parent.filehandle.lock
        self._decode = key.decode
        _, depth, height, width, samples = key.shaped
        strip = (1, key.rowsperstrip or height, width)
        cell = (key.tiledepth, key.tilelength, key.tilewidth) if key.is_tiled else strip
        self._tiling = Tiling((depth, height, width), cell)
        size = math.prod(cell) * samples * self.dtype.itemsize
        if size > MAX_SEGMENT_BYTES:
            raise InputError(
                f"{location} is stored in pieces of {size:,} bytes, and at most "
                f"{MAX_SEGMENT_BYTES:,} can be decoded at once. Save it with tiles."
            )
        for page in (self._page(0), self._page(len(series) - 1)):
            end = np.add(page.dataoffsets, page.databytecounts).max()
            if end > page.parent.filehandle.size:
                raise InputError(
                    f"{location} is truncated: its pixels run past the end of the file"
                )
        # Neighbouring windows need the same full-width strips.
        keep = max(_STRIP_CACHE_BYTES // size, 1) if cell[2] >= width else 0
        self._segment = functools.lru_cache(keep)(self._read_segment)

    def __getitem__(self, key: tuple[slice, ...]) -> np.ndarray:
        wanted = [range(*part.indices(size)) for part, size in zip(key, self.shape, strict=True)]
        # Axes of one pixel aside, the series' last axes are the page's and the rest count pages.
        long = [(span, size) for span, size in zip(wanted, self.shape, strict=True) if size > 1]
        inner = [long.pop()[0] if size > 1 else range(1) for size in reversed(self._key.shaped)]
        samples, *spans, planes = inner
        box = Box(*(tuple(getattr(s, end) for s in reversed(spans)) for end in ("start", "stop")))
        pages = [
            int(np.ravel_multi_index(at, [size for _, size in long])) if long else 0
            for at in itertools.product(*(span for span, _ in long))
        ]
        out: Any = np.zeros((len(pages), len(planes), *box.shape, len(samples)), self.dtype)
        for (i, page), (j, plane) in itertools.product(enumerate(pages), enumerate(planes)):
            for number in self._tiling.touching(box):
                segment = self._segment(page, plane * len(self._tiling) + number)
                cell = self._tiling[number]
                place = (i, j, *(cell & box).within(box).slices)
                if segment is None:
                    out = np.ma.asarray(out)
                    out[place] = np.ma.masked
                else:
                    inside = (cell & box).within(cell).slices
                    out[place] = segment[*inside, samples.start : samples.stop]
        return out.reshape([len(span) for span in wanted])

    def _page(self, number: int) -> Any:
        page = self._series[number]
        if page is None:
            raise InputError(f"{self._location} is incomplete: plane {number} is missing")
        return page

    def _read_segment(self, page_number: int, number: int) -> np.ndarray | None:
        with self._lock:
            page = self._page(page_number)
            if not (size := page.databytecounts[number]):
                return None
            handle = page.parent.filehandle
            # tifffile closes the other files of a multi-file OME-TIFF, which may be thousands.
            if was_closed := handle.closed:
                handle.open()
            try:
                handle.seek(page.dataoffsets[number])
                data = handle.read(size)
            finally:
                if was_closed:
                    handle.close()
        if len(data) < size:
            raise InputError(f"{self._location} is truncated: a tile runs past the end of the file")
        tables = {"jpegtables": page.jpegtables, "jpegheader": self._key.jpegheader}
        segment = self._decode(data, number, **tables)[0]
        return ycbcr_to_rgb(segment) if is_still_ycbcr(self._key, data) else segment
