"""Files on one map that are not on one grid: bands of several resolutions, and adjacent tiles."""

import dataclasses
import enum
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import shapely

from tiledseg.box import Box, divide_up
from tiledseg.grid import Georeference
from tiledseg.io import geo
from tiledseg.io.images.planes import Planes
from tiledseg.io.images.source import Source, Window, spans_of
from tiledseg.io.no_data import differs_from

_SLACK = 1e-3  # Of a pixel.
_MOST_SHARED = 0.5  # Of a tile. Files that share more are bands or dates that do not line up.


class _Worth(enum.IntEnum):
    """What a tile's pixel is worth where another tile has one too. Black may be a collar."""

    UNCOVERED = 0
    NO_DATA = 1
    BLACK = 2
    DATA = 3


class _Placement(NamedTuple):
    """A file's pixel size and its corner, in the pixels of a grid."""

    factor: int
    left: int
    top: int


@dataclasses.dataclass(frozen=True)
class MapGrid:
    """Where a file's pixels lie, without the open file. `size` is its width and height."""

    georeference: Georeference
    spacing: dict[str, float]
    size: tuple[int, int]

    @classmethod
    def of(cls, source: Source) -> "MapGrid | None":
        """Return a file's grid, if it is on a map."""
        if not (source.georeference and {"x", "y"} <= set(source.axes)):
            return None
        return cls(source.georeference, source.spacing, _size_of(source))


def by_ground(files: Sequence[str], opened: Callable[[str], Source]) -> list[list[str]]:
    """Group the files that start at the same corner, as the bands of one tile do."""
    groups = defaultdict(list)
    for file in files:
        placed = opened(file).georeference
        groups[tuple(placed.matrix[:2, 2]) if placed else None].append(file)
    return list(groups.values())


def on_grid(band: Source, finest: MapGrid | None) -> Source:
    """Repeat the pixels of a coarser band of the same ground. Return any other as it is."""
    place = _placement(band, finest) if finest else None
    if place is None or finest is None:
        return band
    factor, left, top = place
    is_same_ground = not (left or top) and tuple(np.multiply(_size_of(band), factor)) == finest.size
    if factor == 1 or not is_same_ground:
        return band
    spatial = [band.axes.index(letter) for letter in "yx"]

    def read(_: tuple[int, ...], window: Window) -> np.ndarray:
        coarse = list(window)
        for axis in spatial:
            coarse[axis] = slice(window[axis].start // factor, divide_up(window[axis].stop, factor))
        values = band.levels[0][tuple(coarse)]
        for axis in spatial:
            places = np.arange(window[axis].start, window[axis].stop) // factor
            values = values.take(places - coarse[axis].start, axis)
        return values

    shape = tuple(size * (factor if axis in spatial else 1) for axis, size in enumerate(band.shape))
    level = Planes(shape, band.dtype, 0, read)
    return dataclasses.replace(
        band, levels=[level], georeference=finest.georeference, spacing=finest.spacing, stored=None
    )


def as_mosaic(files: Sequence[str], tile: Callable[[int], Source]) -> Source | None:
    """Join adjacent tiles, if the files are that. In overlaps, the first with data counts."""
    first = tile(0)
    grid = MapGrid.of(first)
    if grid is None:
        return None
    boxes = []
    parts: list[str] = []
    for number, file in enumerate(files):
        source = tile(number)
        place = _placement(source, grid)
        if place is None or place.factor != 1 or _kind_of(source) != _kind_of(first):
            return None
        width, height = _size_of(source)
        boxes.append(Box.of_shape((1, height, width)).shifted((0, place.top, place.left)))
        parts += [file, *source.parts]
    _, top, left = np.min([box.start for box in boxes], axis=0).tolist()
    level = _Mosaic(tile, [box.shifted((0, -top, -left)) for box in boxes])
    if level.most_shared > _MOST_SHARED:
        return None
    matrix = grid.georeference.matrix @ [[1, 0, left], [0, 1, top], [0, 0, 1]]
    placed = Georeference(grid.georeference.crs, tuple(matrix[:2].ravel().tolist()))
    return dataclasses.replace(
        first, levels=[level], georeference=placed, parts=tuple(dict.fromkeys(parts)), stored=None
    )


class _Mosaic:
    """A `LazyArray` of tiles, each in its box. What none covers is masked.

    Attributes
    ----------
    most_shared : float
        The largest part of any tile that another covers too.
    """

    def __init__(self, tile: Callable[[int], Source], boxes: list[Box]) -> None:
        first = tile(0)
        self._tile = tile
        self._boxes = boxes
        self._axes = first.axes
        outlines = np.array([_outline(box) for box in boxes])
        self._tree = shapely.STRtree(outlines)
        one, other = self._tree.query(outlines)
        shared = shapely.area(shapely.intersection(outlines[one], outlines[other]))
        self.most_shared = np.max((shared / shapely.area(outlines[one]))[one != other], initial=0)
        _, height, width = np.max([box.stop for box in boxes], axis=0).tolist()
        sizes = {"y": height, "x": width}
        self.shape = tuple(map(sizes.get, first.axes, first.shape))
        self.dtype = first.dtype

    def __getitem__(self, window: Window) -> np.ndarray:
        spans = spans_of(window, self.shape)
        if not self.most_shared:
            return self._read(spans)
        # It takes all of a pixel's channels to tell which tile it comes from.
        channels = [slice(None)] * len(window)
        for axis, letter in enumerate(self._axes):
            if letter == "c":
                channels[axis] = window[axis]
                spans[axis] = range(self.shape[axis])
        return self._read(spans)[tuple(channels)]

    def _read(self, spans: list[range]) -> np.ndarray:
        rows = spans[self._axes.index("y")]
        columns = spans[self._axes.index("x")]
        wanted = Box((0, rows.start, columns.start), (1, rows.stop, columns.stop))
        values = np.ma.masked_array(np.zeros([len(span) for span in spans], self.dtype), True)
        best = np.full(values.shape, _Worth.UNCOVERED, np.uint8)
        others_in_tile = [slice(span.start, span.stop) for span in spans]
        others_in_window = [slice(None)] * len(spans)
        for number in sorted(self._tree.query(_outline(wanted)).tolist()):
            box = self._boxes[number]
            part = box & wanted
            if not part.size:
                continue
            source = self._tile(number)
            found = source.levels[0][self._window(part.within(box), others_in_tile)]
            target = self._window(part.within(wanted), others_in_window)
            if self.most_shared:
                worth = _worth(found, source)
                found = np.ma.where(worth > best[target], found, values[target])
                best[target] = np.maximum(best[target], worth)
            values[target] = found
        return values if np.ma.is_masked(values) else values.data

    def _window(self, box: Box, others: Sequence[slice]) -> Window:
        """Return a box's rows and columns, and `others` along the other axes."""
        _, rows, columns = box.slices
        return tuple(map({"y": rows, "x": columns}.get, self._axes, others))


def _outline(box: Box) -> shapely.Polygon:
    _, top, left = box.start
    _, bottom, right = box.stop
    return shapely.box(left, top, right, bottom)


def _worth(pixels: np.ndarray, source: Source) -> np.ndarray:
    """Return each pixel's `_Worth`, with one value for all its channels."""
    channels = tuple(axis for axis, letter in enumerate(source.axes) if letter == "c")
    values = np.ma.getdata(pixels)
    is_missing = np.ma.getmaskarray(pixels) | np.isnan(values)
    if source.nodata:  # 0 is left to the test for black, since pure colours have it too.
        is_missing |= ~differs_from(values, source.nodata)
    lacks_data = is_missing.any(channels, keepdims=True)
    if source.alpha is not None and len(channels) == 1:
        lacks_data |= values.take([source.alpha], channels[0]) == 0
    is_black = ~values.any(channels, keepdims=True)
    return np.select([lacks_data, is_black], [_Worth.NO_DATA, _Worth.BLACK], _Worth.DATA)


def _size_of(source: Source) -> tuple[int, int]:
    return source.shape[source.axes.index("x")], source.shape[source.axes.index("y")]


def _kind_of(source: Source) -> tuple[object, ...]:
    others = [
        size for letter, size in zip(source.axes, source.shape, strict=True) if letter not in "yx"
    ]
    return source.axes, others, source.dtype, str(source.nodata), tuple(source.channel_names)


def _placement(source: Source, grid: MapGrid) -> _Placement | None:
    """Return where a file lies, if its corner and its pixel size are whole pixels of a grid."""
    own = MapGrid.of(source)
    if not (own and geo.is_same_system(own.georeference.crs, grid.georeference.crs)):
        return None
    matrix = np.linalg.inv(grid.georeference.matrix) @ own.georeference.matrix
    factor, left, top = np.rint([matrix[0, 0], matrix[0, 2], matrix[1, 2]]).astype(int).tolist()
    far_corner_error = np.abs(matrix[:2] - [[factor, 0, left], [0, factor, top]]) @ [*own.size, 1]
    is_aligned = factor > 0 and far_corner_error.max() < _SLACK
    return _Placement(factor, left, top) if is_aligned else None
