"""The distance to a region's border, and the band around the region that follows from it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from tiledseg.algorithms.cells.watershed import distances
from tiledseg.box import Box, Tiling, Triple, triple
from tiledseg.drawn.regions.base import Extents
from tiledseg.grid import Grid
from tiledseg.io import geo

_MOST_CELLS = 2**23  # A larger image has its distances on a coarser grid, so that memory is flat.


@dataclass(frozen=True)
class Margin:
    """What lies outside one region, and within `width` of it.

    Attributes
    ----------
    region : int
    width : float
        In the grid's unit of length.
    signed : ndarray of shape (z, y, x)
        The distance to the region's border at every `stride`-th pixel; negative inside it.
    stride : tuple of int
    """

    region: int
    width: float
    signed: np.ndarray
    stride: Triple

    @classmethod
    def of(cls, extents: Extents, region: int, width: float, grid: Grid) -> "Margin":
        """Measure the distances over the whole image. Its own edge is no border."""
        spacing = np.array(geo.typical_spacing(grid))
        stride = np.ones(3, np.intp)
        while len(cells := Tiling(grid.shape, triple(stride))) > _MOST_CELLS:
            steps = np.where(np.array(cells.counts) > 1, spacing * stride, np.inf)
            stride[np.argmin(steps)] *= 2
        inside = np.broadcast_to(
            extents.hold(Box.of_shape(cells.counts), cells.cell, region), cells.counts
        )
        sizes = np.where(np.array(cells.counts) > 1, spacing * stride, 0)
        finest = sizes[sizes > 0].min(initial=math.inf)
        if inside.all() or not inside.any():
            signed = np.full(cells.counts, -np.inf if inside.any() else np.inf, np.float32)
            return cls(region, width, signed, cells.cell)
        aspect = (sizes / finest).tolist()
        # The border lies half a cell from the centres on either side of it.
        outward, inward = (distances(np.array(mask), aspect) - 0.5 for mask in (~inside, inside))
        signed = np.where(inside, -inward, outward) * np.float32(finest)
        return cls(region, width, signed, cells.cell)

    def distances_at(self, places: np.ndarray) -> np.ndarray:
        """Return the signed distances at ``(n, 3)`` places; NaN if the region has no border."""
        if not np.isfinite(self.signed.flat[0]):
            return np.full(len(places), np.nan)
        return ndimage.map_coordinates(
            self.signed, (places / self.stride).T, order=1, mode="nearest"
        )

    def touches(self, box: Box) -> bool:
        """Return whether the band, or the region, may reach into a box."""
        whole = Box.of_shape(self.signed.shape)
        near = self.signed[(box.coarsened(self.stride).grown((1, 1, 1)) & whole).slices]
        return bool(near.size and np.isfinite(near.flat[0]) and near.min() <= self.width)

    def hold(self, box: Box, stride: Sequence[int]) -> np.ndarray:
        """Return what is in the band or in the region, for a box on the grid of every `stride`."""
        values = self.signed
        # Linear along one axis after another, which is much faster than at scattered places.
        for axis in range(3):
            places = np.arange(box.start[axis], box.stop[axis]) * stride[axis] / self.stride[axis]
            places = np.minimum(places, values.shape[axis] - 1)
            below = places.astype(np.intp)
            other_axes = tuple(other for other in range(3) if other != axis)
            share = np.expand_dims((places - below).astype(np.float32), other_axes)
            lower, upper = (values.take(at, axis, mode="clip") for at in (below, below + 1))
            values = lower + share * (upper - lower)
        return values <= self.width
