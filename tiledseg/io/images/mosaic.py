"""Files on one map that are not on one grid: bands of several resolutions, and adjacent tiles."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
import shapely

from tiledseg.grid import Georeference
from tiledseg.io import geo
from tiledseg.io.images.planes import Planes
from tiledseg.io.images.source import Source, Window
from tiledseg.io.no_data import differs_from

_SLACK = 1e-3  # Of a pixel.
_MOST_SHARED = 0.5  # Of a tile. Files that share more are bands or dates that do not line up.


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
    placement = _placement(band, finest)
    if placement is None or finest is None:
        return band
    factor, left, top = placement
    if factor == 1 or left or top or tuple(np.multiply(_size_of(band), factor)) != finest.size:
        return band
    spatial = [band.axes.index(letter) for letter in "yx"]

    def read(_: tuple[int, ...], window: Window) -> np.ndarray:
        coarse = list(window)
        for axis in spatial:
            coarse[axis] = slice(window[axis].start // factor, -(-window[axis].stop // factor))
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
    edges = []
    parts: list[str] = []
    for number, file in enumerate(files):
        source = tile(number)
        placement = _placement(source, MapGrid.of(first))
        if placement is None or placement[0] != 1 or _kind_of(source) != _kind_of(first):
            return None
        edges.append([*placement[1:], *np.add(placement[1:], _size_of(source))])
        parts += [file, *source.parts]
    left, top, _, _ = np.min(edges, axis=0)
    bounds = np.subtract(edges, [left, top, left, top])
    boxes = shapely.box(*bounds.T)
    tree = shapely.STRtree(boxes)
    one, other = tree.query(boxes)
    shared = shapely.area(shapely.intersection(boxes[one], boxes[other])) / shapely.area(boxes[one])
    if (shared[one != other] > _MOST_SHARED).any():
        return None
    x, y = first.axes.index("x"), first.axes.index("y")

    def read(_: tuple[int, ...], window: Window) -> np.ndarray:
        values = np.ma.masked_array(np.zeros([s.stop - s.start for s in window], first.dtype), True)
        wanted = shapely.box(window[x].start, window[y].start, window[x].stop, window[y].stop)
        for number in sorted(tree.query(wanted).tolist()):
            in_tile, in_window = list(window), [slice(None)] * len(window)
            for axis, (start, stop) in zip((x, y), bounds[number].reshape(2, 2).T, strict=True):
                low, high = max(start, window[axis].start), min(stop, window[axis].stop)
                in_tile[axis] = slice(low - start, high - start)
                in_window[axis] = slice(low - window[axis].start, high - window[axis].start)
            target = values[tuple(in_window)]
            if target.size:
                found = tile(number).levels[0][tuple(in_tile)]
                values[tuple(in_window)] = _merged(target, found, first.nodata)
        return values if np.ma.is_masked(values) else values.data

    shape = list(first.shape)
    shape[x], shape[y] = bounds[:, 2:].max(axis=0).tolist()
    assert first.georeference
    matrix = first.georeference.matrix @ [[1, 0, left], [0, 1, top], [0, 0, 1]]
    placed = Georeference(first.georeference.crs, tuple(matrix[:2].ravel().tolist()))
    level = Planes(tuple(shape), first.dtype, 0, read)
    return dataclasses.replace(
        first, levels=[level], georeference=placed, parts=tuple(dict.fromkeys(parts)), stored=None
    )


def _merged(earlier: np.ma.MaskedArray, later: np.ndarray, nodata: float | None) -> np.ndarray:
    """Fill the gaps of one tile from another. Without a value for no data, 0 may be a collar."""
    lacks_data = np.ma.getmaskarray(later) | np.isnan(np.ma.getdata(later))
    if nodata is not None:
        lacks_data |= ~differs_from(np.ma.getdata(later), nodata)
    is_open = np.ma.getmaskarray(earlier)
    if nodata is None:
        is_open = is_open | (earlier.data == 0)
    return np.ma.where(is_open & ~lacks_data, later, earlier)


def _size_of(source: Source) -> tuple[int, int]:
    return source.shape[source.axes.index("x")], source.shape[source.axes.index("y")]


def _kind_of(source: Source) -> tuple[object, ...]:
    others = [
        size for letter, size in zip(source.axes, source.shape, strict=True) if letter not in "yx"
    ]
    return source.axes, others, source.dtype, str(source.nodata), tuple(source.channel_names)


def _placement(source: Source, grid: MapGrid | None) -> tuple[int, int, int] | None:
    """Return a file's pixel size and its corner's x and y, if all are whole pixels of a grid."""
    own = MapGrid.of(source)
    if not (own and grid):
        return None
    placed, other = own.georeference, grid.georeference
    if (placed.crs and geo.parse_crs(placed.crs)) != (other.crs and geo.parse_crs(other.crs)):
        return None
    matrix = np.linalg.inv(other.matrix) @ placed.matrix
    factor, left, top = np.rint([matrix[0, 0], matrix[0, 2], matrix[1, 2]]).astype(int).tolist()
    error = np.abs(matrix[:2] - [[factor, 0, left], [0, factor, top]]) @ [*own.size, 1]
    return (factor, left, top) if factor > 0 and error.max() < _SLACK else None
