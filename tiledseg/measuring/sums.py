"""What one tile adds to the measurements of its objects, and the total of several tiles."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from tiledseg.algorithms.cells import hulls, shapes, stains
from tiledseg.algorithms.morphology.components import Components
from tiledseg.algorithms.morphology.outlines import Corners
from tiledseg.box import Box, Tiling, Triple, triple
from tiledseg.classes import LabelClass
from tiledseg.errors import InputError
from tiledseg.io import geo
from tiledseg.io.image import Image, reader_of, reopened
from tiledseg.measuring.scene import mask_of
from tiledseg.pipeline.execution.staging import shareable

_WIDEST_RING = 128  # Pixels.
_BYTES_READ = 2**25
_PAD = 2  # Pixels that a perimeter needs around a tile.
_NONE = np.iinfo(np.int32).max


class Window(NamedTuple):
    """A box, and its rasters.

    Attributes
    ----------
    box : Box
    ids : ndarray
    labels : ndarray
        They go on a little past the regions.
    is_outside : ndarray of bool
        Of the regions, or of the data.
    is_uncounted : ndarray of bool
        The nuclei whose centres lie outside the regions. They keep their rings from the others.
    """

    box: Box
    ids: np.ndarray
    labels: np.ndarray
    is_outside: np.ndarray
    is_uncounted: np.ndarray


class Sums(NamedTuple):
    """Rows in order of id. The first column of `hulls` and `corners` is an id too.

    Attributes
    ----------
    table : ndarray of `Summing.row_type`
    hulls : ndarray of shape (n, 4)
        The z, y and x of the corners of convex hulls.
    corners : ndarray of shape (n, 4)
        The y, x and sign of the corners of outlines.
    """

    table: np.ndarray
    hulls: np.ndarray
    corners: np.ndarray

    def among(self, ids: range) -> "Sums":
        """Return the rows of some ids."""
        owners = self.table["id"], self.hulls[:, 0], self.corners[:, 0]
        wanted = [(own >= ids.start) & (own < ids.stop) for own in owners]
        return Sums(*(rows[is_wanted] for rows, is_wanted in zip(self, wanted, strict=True)))

    @classmethod
    def total(cls, parts: Sequence["Sums"]) -> "Sums":
        """Return one row of the table for each id."""
        pieces, hull_corners, corners = map(np.concatenate, zip(*parts, strict=True))
        pieces = pieces[np.argsort(pieces["id"], kind="stable")]
        starts = np.flatnonzero(np.diff(pieces["id"], prepend=-1))
        wholes = pieces[starts]
        for rule, names in (
            (np.add, ("pixels", "sums", "boundary", "votes", "totals")),
            (np.minimum, ("first", "least")),
            (np.maximum, ("greatest", "at_edge", "value")),
        ):
            for name in names:
                wholes[name] = rule.reduceat(pieces[name], starts)
        return cls(wholes, hull_corners, corners)


@dataclass(frozen=True)
class Summing:
    """What is added up over objects.

    Attributes
    ----------
    image : Image
        With all of its channels and frames.
    population : tuple of LabelClass
        An object with pixels of these has the class of most. Only such objects have a ring.
    ring : float or None
        Its width, in the grid's unit of length.
    keeps_outlines : bool
    """

    image: Image
    population: tuple[LabelClass, ...] = ()
    ring: float | None = None
    keeps_outlines: bool = False

    @property
    def has_stains(self) -> bool:
        """Whether the image may be a brightfield picture."""
        image = self.image
        is_colour = image.rgb or (image.rgb is None and not any(image.channel_names))
        has_three_bytes = image.dtype == np.uint8 and len(image.channels) == 3
        return has_three_bytes and is_colour and not image.grid.georeference

    @property
    def row_type(self) -> np.dtype:
        """`totals` are over the object and any ring: of pixels, area, channels and densities."""
        zones = 2 if self.ring else 1
        densities = 3 if self.has_stains else 0
        totals = (zones, 2 + len(self.image.channels) + densities)
        scalars = [(name, "i8") for name in ("id", "first", "pixels", "value")]
        box = [("least", "i4", 3), ("greatest", "i4", 3), ("at_edge", "?")]
        sums = [("sums", "f8", 9), ("boundary", "f8"), ("totals", "f8", totals)]
        return np.dtype([*scalars, *box, *sums, ("votes", "f8", (len(self.population),))])

    @property
    def empty(self) -> Sums:
        """The sums over no object."""
        return Sums(np.zeros(0, self.row_type), *np.zeros((2, 0, 4), np.int64))

    @functools.cached_property
    def spacing(self) -> tuple[float, ...]:
        """A pixel's size along z, y and x."""
        return geo.typical_spacing(self.image.grid)

    @functools.cached_property
    def halo(self) -> Triple:
        """The pixels around a tile that `of_tile` needs."""
        grid = self.image.grid
        reach = [math.ceil((self.ring or 0) / size) for size in self.spacing[-grid.ndim :]]
        if self.ring and not 1 <= self.ring / min(self.spacing[-grid.ndim :]) <= _WIDEST_RING:
            problem = f"`ring=` must be from 1 to {_WIDEST_RING} pixels wide"
            if grid.measure_name:
                problem += f", and a pixel is {self.spacing[2]:.3g} {grid.length_unit}"
            raise InputError(problem)
        return triple([0] * (3 - grid.ndim) + [max(pixels, _PAD) for pixels in reach])

    def of_tile(self, time: int, tile: Box, window: Window) -> Sums:
        """Measure a tile, from a window that has its `halo` if it can."""
        grid = self.image.grid
        padded = tile.grown(self.halo)
        before = np.subtract(window.box.start, padded.start)
        room = np.transpose([before, np.subtract(padded.stop, window.box.stop)])
        labels = np.pad(window.labels, room)
        core = tile.within(padded)
        parts = Components.of(np.pad(window.ids, room))
        # A 0 is added, so that 0 is always the first id, and has the number -1.
        own_ids, of_part = np.unique(np.append(parts.values, 0), return_inverse=True)
        if len(own_ids) == 1:
            return self.empty
        numbers = parts.paint(of_part.astype(np.int32) - 1)
        inner = np.ascontiguousarray(numbers[core.slices])

        table = np.zeros(len(own_ids) - 1, self.row_type)
        table["id"] = own_ids[1:]
        pixels, firsts, least, table["greatest"], table["sums"] = shapes.moments(
            inner, tile.start, len(table)
        )
        is_here = pixels > 0
        table["pixels"] = pixels
        table["least"] = np.where(is_here[:, None], least, _NONE)
        table["first"] = np.where(
            is_here, np.ravel_multi_index(firsts.T, grid.shape), math.prod(grid.shape)
        )
        table["value"][is_here] = labels[*(firsts[is_here] - padded.start).T]
        table["boundary"] = shapes.boundaries(numbers, core, len(table), self.spacing[-grid.ndim :])
        is_outside = np.pad(window.is_outside, room, constant_values=True)
        table["at_edge"] = _at_edge(inner, is_outside, core, len(table))
        for position, entry in enumerate(self.population):
            is_class = labels[core.slices] == entry.value
            table["votes"][:, position] = _pixels_in(inner, is_class, len(table))

        zones = [inner]
        if self.ring:
            is_uncounted = np.pad(window.is_uncounted, room)
            zones.append(self._rings(numbers, labels, is_uncounted, len(table))[core.slices])
        for position, totals in enumerate(self._totals(time, tile, zones, len(table))):
            table["totals"][:, position] = totals
        hull_corners = hulls.corners_of(inner, tile.start)
        corners = _corners(inner, tile) if self.keeps_outlines else self.empty.corners
        for points in (hull_corners, corners):
            points[:, 0] = table["id"][points[:, 0]]
        return Sums(table[table["totals"][:, :, 0].any(axis=1)], hull_corners, corners)

    def _rings(
        self, numbers: np.ndarray, labels: np.ndarray, is_uncounted: np.ndarray, count: int
    ) -> np.ndarray:
        """Give each labelled pixel near a nucleus to the nearest."""
        is_nucleus = numbers >= 0
        if self.population:
            in_population = mask_of(labels, self.population)
            is_nucleus &= _pixels_in(numbers, in_population, count)[numbers] > 0
        if not is_nucleus.any():
            return np.full_like(numbers, -1)
        is_nucleus |= is_uncounted
        distances, nearest = ndimage.distance_transform_edt(
            ~is_nucleus, self.spacing, return_indices=True
        )
        is_ring = ~is_nucleus & (labels != 0) & (distances <= (self.ring or 0) * (1 + 1e-9))
        return np.where(is_ring, numbers[*nearest], np.int32(-1))

    def _totals(self, time: int, tile: Box, zones: Sequence[np.ndarray], count: int) -> np.ndarray:
        """Return ``(zones, objects, totals)``. A pixel without data adds no values."""
        image = self.image.at_time(time)
        totals = np.zeros((len(zones), count, self.row_type["totals"].shape[1]))
        depth, _, width = tile.shape
        rows = max(_BYTES_READ // (reader_of(image).bytes_per_pixel * depth * width), 1)
        for band in Tiling(tile.shape, (depth, rows, width)):
            block = image.read(band.shifted(tile.start))
            areas = geo.pixel_areas(image.grid, block.box)
            values = block.pixels if block.valid is None else np.where(block.valid, block.pixels, 0)
            stacks = [np.ascontiguousarray(values)]
            if self.has_stains:
                as_bytes = values if values.dtype == np.uint8 else values.round().astype(np.uint8)
                stacks.append(stains.DENSITIES.take(as_bytes))
            for zone, own in zip(zones, totals, strict=True):
                numbers = np.ascontiguousarray(zone[band.slices])
                pixels = _added(numbers, np.ones((1, *band.shape), np.uint8), count)
                is_even = isinstance(areas, float)
                sizes = pixels * areas if is_even else _added(numbers, np.array([[areas]]), count)
                own += np.hstack([pixels, sizes, *(_added(numbers, one, count) for one in stacks)])
        return totals


def with_all_channels(image: Image) -> Image:
    """Return an image with the channels that were not used to label it too."""
    if image.options.channels is None:
        return image
    return shareable(reopened(image, image.options.updated(channels=None)))


def _added(numbers: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    sums = np.zeros((count, len(values)))
    shapes.add_values(numbers, values, sums)
    return sums


def _pixels_in(numbers: np.ndarray, mask: np.ndarray, count: int) -> np.ndarray:
    """Return how many of each object's pixels lie in a mask."""
    return _added(numbers, np.ascontiguousarray(mask).view(np.uint8)[None], count)[:, 0]


def _at_edge(inner: np.ndarray, is_blank: np.ndarray, core: Box, count: int) -> np.ndarray:
    """Return which objects have a blank pixel in or beside them. The mask is overwritten."""
    if not is_blank.any():
        return np.zeros(count, np.bool_)
    for axis in range(3):
        along = np.moveaxis(is_blank, axis, 0)
        along[1:] |= along[:-1]
        along[:-1] |= along[1:]
    return _pixels_in(inner, is_blank[core.slices], count) > 0


def _corners(inner: np.ndarray, tile: Box) -> np.ndarray:
    parts = Components.of(inner)
    _, top, left = tile.start
    corners = Corners.of(parts, top, left).renumbered(parts.values)
    return np.transpose([corners.regions, corners.y, corners.x, corners.signs]).astype(np.int64)
