"""Windows of a TIFF series, decoded from just the tiles or strips that they touch.

tifffile's zarr store reads a tile that was never written as zeros, which would count as black
pixels, and does not show a tile's JPEG 2000 header, which says whether it is still YCbCr.
"""

import itertools
import math

import numpy as np
from tifffile import TiffFrame, TiffPage, TiffPageSeries

from tiledseg.box import Tiling
from tiledseg.errors import InputError
from tiledseg.io.images.chunked import ChunkedArray, Decode, Position
from tiledseg.io.images.planes import MAX_WHOLE_BYTES
from tiledseg.io.images.source import Window, spans_of
from tiledseg.io.images.tiff_colour import is_still_ycbcr, ycbcr_to_rgb


class SegmentedArray:
    """One level of a tifffile series as a `LazyArray`. Tiles that were never written are masked."""

    def __init__(self, series: TiffPageSeries, location: str) -> None:
        self.shape = series.shape
        self.dtype = series.dtype
        self._page_shape = series.keyframe.shaped
        segments = _Segments(series, location)
        shape = (math.prod(self.shape) // math.prod(self._page_shape), *self._page_shape)
        self._pages = ChunkedArray(shape, self.dtype, segments.cell, segments, fill=None)

    def __getitem__(self, window: Window) -> np.ndarray:
        spans = spans_of(window, self.shape)
        pages, in_page = self._pages_and_window(spans)
        runs = np.split(pages, np.flatnonzero(np.diff(pages) != 1) + 1)
        parts = [self._pages[slice(run[0], run[-1] + 1), *in_page] for run in runs]
        join = np.ma.concatenate if any(map(np.ma.isMaskedArray, parts)) else np.concatenate
        values = parts[0] if len(parts) == 1 else join(parts)
        return values.reshape([len(span) for span in spans])

    def _pages_and_window(self, spans: list[range]) -> tuple[list[int], Window]:
        """Return the pages of a window, and its part along the five axes of tifffile's pages.

        Axes of one pixel aside, the series' last axes are the page's, and the rest count pages.
        """
        outer = [axis for axis, size in enumerate(self.shape) if size > 1]
        in_page: Window = ()
        for size in reversed(self._page_shape):
            span = spans[outer.pop()] if size > 1 else range(1)
            in_page = (slice(span.start, span.stop), *in_page)
        if not outer:
            return [0], in_page
        outer_shape = [self.shape[axis] for axis in outer]
        places = itertools.product(*(spans[axis] for axis in outer))
        return [int(np.ravel_multi_index(place, outer_shape)) for place in places], in_page


class _Segments:
    """The tiles or strips as `Chunks` of the shape `cell`: by page, and a page's five axes."""

    def __init__(self, series: TiffPageSeries, location: str) -> None:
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
        self._counts = Tiling((depth, height, width), cell).counts
        self.cell = (1, 1, *cell, samples)
        size = math.prod(self.cell) * series.dtype.itemsize
        if size > MAX_WHOLE_BYTES:
            raise InputError(
                f"{location} is stored in pieces of {size:,} bytes, and at most "
                f"{MAX_WHOLE_BYTES:,} can be decoded at once. Save it with tiles."
            )
        for page in (self._page(0), self._page(len(series) - 1)):
            end = np.add(page.dataoffsets, page.databytecounts).max()
            if end > page.parent.filehandle.size:
                raise InputError(
                    f"{location} is truncated: its pixels run past the end of the file"
                )

    def decoder(self) -> Decode:
        return self._read_segment

    def stamp(self, position: Position) -> None:
        """Return nothing, since a file is opened again when it changes."""

    def _page(self, number: int) -> TiffPage | TiffFrame:
        page = self._series[number]
        if page is None:
            raise InputError(f"{self._location} is incomplete: plane {number} is missing")
        return page

    def _read_segment(self, position: Position) -> np.ndarray | None:
        page_number, plane, z, y, x, _ = position
        depth, rows, columns = self._counts
        number = ((plane * depth + z) * rows + y) * columns + x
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
        if is_still_ycbcr(self._keyframe, data):
            segment = ycbcr_to_rgb(segment)
        return segment[None, None]
