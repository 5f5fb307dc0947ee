"""Windows of a TIFF series, decoded from just the tiles or strips that they touch.

tifffile's zarr store reads a tile that was never written as zeros, which would count as black
pixels, and does not show a tile's JPEG 2000 header, which says whether it is still YCbCr.
"""

import functools
import itertools
import math

import numpy as np
from tifffile import TiffFrame, TiffPage, TiffPageSeries

from tiledseg.box import Box, Tiling
from tiledseg.errors import InputError
from tiledseg.io.images.source import Window, spans_of
from tiledseg.io.images.tiff_colour import is_still_ycbcr, ycbcr_to_rgb

MAX_SEGMENT_BYTES = 2**30
_STRIP_CACHE_BYTES = 2**27


class SegmentedArray:
    """One level of a tifffile series as a `LazyArray`. Tiles that were never written are masked."""

    def __init__(self, series: TiffPageSeries, location: str) -> None:
        self.shape = series.shape
        self.dtype = series.dtype
        self._series = series
        self._location = location
        self._keyframe = keyframe = series.keyframe
        # All levels move the position in the same files, so the lock is the first file's.
        keyframe.parent.filehandle.set_lock(True)
        self._lock = keyframe.parent.filehandle.lock
        self._decode = keyframe.decode
        _, depth, height, width, samples = keyframe.shaped
        if keyframe.is_tiled:
            cell = (keyframe.tiledepth, keyframe.tilelength, keyframe.tilewidth)
        else:
            cell = (1, keyframe.rowsperstrip or height, width)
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

    def __getitem__(self, window: Window) -> np.ndarray:
        spans = spans_of(window, self.shape)
        pages, (planes, slices, rows, columns, samples) = self._pages_and_spans(spans)
        box = Box((slices.start, rows.start, columns.start), (slices.stop, rows.stop, columns.stop))
        values = np.zeros((len(pages), len(planes), *box.shape, len(samples)), self.dtype)
        for (i, page), (j, plane) in itertools.product(enumerate(pages), enumerate(planes)):
            for number in self._tiling.touching(box):
                segment = self._segment(page, plane * len(self._tiling) + number)
                cell = self._tiling[number]
                overlap = cell & box
                z, y, x = overlap.within(box).slices
                if segment is None:
                    values = np.ma.asarray(values)
                    values[i, j, z, y, x] = np.ma.masked
                else:
                    inside = overlap.within(cell).slices
                    values[i, j, z, y, x] = segment[*inside, samples.start : samples.stop]
        return values.reshape([len(span) for span in spans])

    def _pages_and_spans(self, spans: list[range]) -> tuple[list[int], list[range]]:
        """Return the pages of a window, and its spans along the five axes of tifffile's pages.

        Axes of one pixel aside, the series' last axes are the page's, and the rest count pages.
        """
        outer = [axis for axis, size in enumerate(self.shape) if size > 1]
        in_page: list[range] = []
        for size in reversed(self._keyframe.shaped):
            in_page.insert(0, spans[outer.pop()] if size > 1 else range(1))
        if not outer:
            return [0], in_page
        outer_shape = [self.shape[axis] for axis in outer]
        places = itertools.product(*(spans[axis] for axis in outer))
        return [int(np.ravel_multi_index(place, outer_shape)) for place in places], in_page

    def _page(self, number: int) -> TiffPage | TiffFrame:
        page = self._series[number]
        if page is None:
            raise InputError(f"{self._location} is incomplete: plane {number} is missing")
        return page

    def _read_segment(self, page_number: int, number: int) -> np.ndarray | None:
        with self._lock:
            page = self._page(page_number)
            size = page.databytecounts[number]
            if not size:
                return None
            handle = page.parent.filehandle
            # tifffile closes the other files of a multi-file OME-TIFF, which may be thousands.
            was_closed = handle.closed
            if was_closed:
                handle.open()
            try:
                handle.seek(page.dataoffsets[number])
                data = handle.read(size)
            finally:
                if was_closed:
                    handle.close()
        if len(data) < size:
            raise InputError(f"{self._location} is truncated: a tile runs past the end of the file")
        tables = {"jpegtables": page.jpegtables, "jpegheader": self._keyframe.jpegheader}
        segment, _, _ = self._decode(data, number, **tables)
        assert segment is not None
        return ycbcr_to_rgb(segment) if is_still_ycbcr(self._keyframe, data) else segment
