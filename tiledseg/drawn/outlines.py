"""Outlines, each of which is exactly one object in one plane."""

import collections
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely

from tiledseg.algorithms.morphology.components import Components
from tiledseg.box import Box, Tiling, triple
from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.hashing import checksum, digest
from tiledseg.io.image import Image
from tiledseg.io.scribbles import is_document, require_raster
from tiledseg.io.scribbles.base import UNSCRIBBLED, Canvas
from tiledseg.io.scribbles.documents import read_annotations
from tiledseg.io.scribbles.mask import MaskScribbles
from tiledseg.io.scribbles.shapes import paint, polygons_on, window_of

FEWEST = 3
WIDEST = 512
"""Pixels. A larger object needs a coarser level."""

_MOST = 5000
_MOST_SHARED = (
    0.25  # Of the smaller of two outlines. Neighbours that are drawn by hand overlap a little.
)
_SLIVER = 0.1  # Of the largest part with the same number.
_TILE = (1, 2048, 2048)


class Outline(NamedTuple):
    """A time point, a box of one plane, and which of its ``(y, x)`` are the object."""

    time: int
    box: Box
    mask: np.ndarray

    def over(self, box: Box) -> np.ndarray:
        """Return which ``(z, y, x)`` of a box that meets its own are the object."""
        shared = self.box & box
        is_inside = np.zeros(box.shape, np.bool_)
        is_inside[shared.within(box).slices] = self.mask[None][shared.within(self.box).slices]
        return is_inside


@dataclass(frozen=True)
class Outlines:
    """Those of one image, and the file that they are from."""

    objects: list[Outline]
    location: str | None

    @classmethod
    def read(cls, given: object, image: Image) -> "Outlines":
        """Read polygons or a numbered mask, or refuse them."""
        location = storage.locate(given) if storage.is_path(given) else None
        name = location or "`outlines=`"
        objects = []
        for outline in (_of_polygons if is_document(given) else _of_mask)(given, image, name):
            objects.append(outline)
            if len(objects) > _MOST:
                raise InputError(
                    f"{name} has over {_MOST:,} objects, and a dozen will do. To measure objects "
                    "that another tool has found, use tiledseg measure"
                )
        if len(objects) < FEWEST:
            raise InputError(f"{name} outlines {len(objects)} objects on the image; draw a dozen")
        return cls(objects, location)

    @property
    def content_hash(self) -> str:
        """A hash of their places and shapes."""
        return digest([(one.time, one.box.start, checksum(one.mask)) for one in self.objects])

    def numbers_in(self, time: int, box: Box) -> np.ndarray:
        """Return 1 + the position of the object at each ``(y, x)`` of a box in one plane, or 0."""
        numbers = np.zeros(box.shape, np.int32)
        for number, one in enumerate(self.objects, 1):
            if one.time == time and (shared := one.box & box).size:
                numbers[shared.within(box).slices][one.over(shared)] = number
        return numbers[0]


def _of_polygons(document: object, image: Image, name: str) -> Iterator[Outline]:
    grid = image.grid
    read = read_annotations(document, are_regions=True, image_name=image.name)
    annotations = read.on(Canvas.of(image))
    by_plane: dict[tuple[int, int], list[shapely.Geometry]] = collections.defaultdict(list)
    for shape, area in polygons_on(annotations, grid):
        z = int(((shape.z or 0) + 0.5) // grid.scale[0])
        is_in_use = shape.time in (image.times or [image.time]) and z < grid.shape[0]
        if is_in_use:
            by_plane[shape.time or 0, z] += [area] if area.area else []
    for (time, z), areas in sorted(by_plane.items()):
        _refuse_overlaps(np.array(areas, object), name)
        for area in areas:
            box = window_of([area], Box((z, 0, 0), (z + 1, *grid.shape[1:])))
            if max(box.shape) > WIDEST:
                raise _too_wide(name)
            mask = np.zeros(box.shape[1:], np.bool_)
            paint(mask, area, box)
            if mask.any():
                yield Outline(time, box, mask)


def _refuse_overlaps(areas: np.ndarray, name: str) -> None:
    pairs = shapely.STRtree(areas).query(areas, "intersects")
    for first, second in areas[pairs[:, pairs[0] < pairs[1]]].T:
        shared = first.intersection(second)
        if shared.area > _MOST_SHARED * min(first.area, second.area):
            raise InputError(
                f"two outlines in {name} overlap at x {shared.centroid.x:.0f}, y "
                f"{shared.centroid.y:.0f}; each must be one object, so delete or redraw one"
            )


def _of_mask(given: object, image: Image, name: str) -> Iterator[Outline]:
    require_raster(given)
    tiles = Tiling(image.grid.shape, _TILE)
    for time in image.times or [image.time]:
        mask = MaskScribbles(given, Canvas.of(image.at_time(time)), None, is_dense=True)
        if image.times and len(image.times) > 1 and not mask.has_frames:
            raise InputError(f"{name} has no time axis, so it does not say which frame it outlines")
        for number in mask.cells(tiles):
            tile = tiles[number]
            window = tiles.clip(tile.grown((0, WIDEST, WIDEST)))
            yield from _starting_in(tile, window, mask.read(window), time, name)


def _starting_in(
    tile: Box, window: Box, keys: np.ndarray, time: int, name: str
) -> Iterator[Outline]:
    """Yield the objects whose boxes start in a tile. Parts of one number that lie apart are two."""
    parts = Components.of(keys)
    _, least, greatest = parts.extents()
    distinct, numbers = np.unique(parts.values, return_inverse=True)
    largest = np.zeros(len(distinct))
    np.maximum.at(largest, numbers, parts.sizes)
    raster = parts.paint(np.arange(len(parts), dtype=np.int32))
    is_object = (parts.values != UNSCRIBBLED) & (parts.sizes >= _SLIVER * largest[numbers])
    for number in np.flatnonzero(is_object):
        box = Box(triple(least[number]), triple(greatest[number] + 1))
        placed = box.shifted(window.start)
        if (placed & tile).start == placed.start and (placed & tile).size:
            if max(box.shape) > WIDEST:
                raise _too_wide(name)
            yield Outline(time, placed, raster[box.slices][0] == number)


def _too_wide(name: str) -> InputError:
    return InputError(
        f"an object in {name} is over {WIDEST} pixels wide; outline single objects, with 0 around "
        "them in a mask, or work on a coarser `level=` or `mpp=`"
    )
