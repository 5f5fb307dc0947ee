"""Parting large objects on a coarser grid, on which a tile's halo holds them whole."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from tiledseg.algorithms.morphology.components import Components, group
from tiledseg.box import Box, Triple, triple

_CRUMB = 2  # Cells of the coarse grid.


def stride_of(step: int, aspect: Sequence[float]) -> Triple:
    """Return the stride that takes every `step`-th pixel of the finest axis."""
    return triple(math.ceil(step / size) if size else 1 for size in aspect)


def aspect_at(stride: Triple, aspect: Sequence[float]) -> list[float]:
    """Return the aspect of the grid of every `stride`-th pixel."""
    sizes = np.multiply(stride, aspect)
    return (sizes / sizes[sizes > 0].min()).tolist()


def enlarged(values: np.ndarray, cells: Box, stride: Triple, window: Box) -> np.ndarray:
    """Return, for each pixel of a window, the nearest of the `values` of some coarse `cells`."""
    for axis, step in enumerate(stride):
        nearest = (np.arange(window.start[axis], window.stop[axis]) + step // 2) // step
        values = values.take(nearest - cells.start[axis], axis, mode="clip")
    return values


def fitted(
    numbers: np.ndarray, cells: Box, stride: Triple, window: Box, mask: np.ndarray
) -> np.ndarray:
    """Return the numbered objects of some coarse `cells` with the edges of a window's `mask`."""
    if not numbers.any():
        return mask.astype(numbers.dtype)
    is_empty = numbers == 0
    nearest = ndimage.distance_transform_edt(is_empty, return_distances=False, return_indices=True)
    is_deep = ~ndimage.maximum_filter(is_empty, 3)  # Holes that have been filled lie there.
    is_object = mask | enlarged(is_deep, cells, stride, window)
    fine = np.where(is_object, enlarged(numbers[*nearest], cells, stride, window), 0)
    return _without_crumbs(fine, _CRUMB * math.prod(stride))


def _without_crumbs(numbers: np.ndarray, least: int) -> np.ndarray:
    """Join each part of under `least` pixels to one that it touches, if there is one."""
    parts = Components.of(numbers)
    is_object = parts.values != 0
    is_crumb = is_object & (parts.sizes < least)
    pairs = parts.contacts(is_crumb)[:2]
    crumbs, others = np.hstack([pairs, pairs[::-1]])
    may_join = is_crumb[crumbs] & is_object[others]
    crumbs, chosen = np.unique(crumbs[may_join], return_index=True)
    groups = group(len(parts), crumbs, others[may_join][chosen])
    return parts.paint(np.where(is_object, 1 + groups, 0))
