"""How a mask's axes and pixels lie on an image's working grid."""

import itertools
from dataclasses import dataclass

import numpy as np

from tiledseg.box import Triple
from tiledseg.errors import InputError
from tiledseg.grid import Coordinates, Grid, apply_matrix
from tiledseg.io import geo
from tiledseg.io.images.orientation import require_known_frame
from tiledseg.io.images.source import Source, micrometres_in
from tiledseg.io.options import spatial_shape
from tiledseg.io.scribbles.base import Canvas

_MOST_COLOURS = 4
_SMALLEST_SCALED = 8  # Pixels along a side. Any tiny array has about the right proportions.


@dataclass(frozen=True)
class MaskLayout:
    """A mask's place on the working grid.

    Attributes
    ----------
    axes : str
        One of ``tczyx?`` for each axis of the mask.
    shape : tuple of int
        The mask's ``(z, y, x)``.
    flips : tuple of int
        The axes whose coordinates run against the image's.
    corner : tuple of int
        Working pixels from the mask's first pixel to the working grid's.
    factors : tuple of float
        The mask's pixels per working pixel.
    """

    axes: str
    shape: Triple
    flips: tuple[int, ...]
    corner: Triple
    factors: tuple[float, ...]

    @classmethod
    def of(cls, source: Source, canvas: Canvas, name: str) -> "MaskLayout":
        """Fit a mask to an image, or refuse it."""
        grid, axes = canvas.grid, _match_axes(source, canvas)
        if source.orientation == 1:
            require_known_frame(
                grid, name, spatial_shape(source.levels[0].shape, axes) if axes else None
            )
        if axes is None:
            raise InputError(
                f"{name} has shape {source.levels[0].shape}, but the image has "
                f"{grid.spatial_shape}; a mask must cover the whole image, at any one scale"
            )
        shape = spatial_shape(source.levels[0].shape, axes)
        is_region = shape == grid.shape != grid.whole_shape
        if source.georeference and grid.georeference:
            _require_same_place(source, grid, shape, is_region, name)
        flips = tuple(
            axes.index(letter)
            for letter in source.coordinates.keys() & grid.coordinates.keys() & set(axes)
            if _is_reversed(
                source.coordinates[letter], grid, "zyx".index(letter), shape, is_region, name
            )
        )
        if is_region or shape == grid.whole_shape:
            return cls(axes, shape, flips, (0, 0, 0) if is_region else grid.corner, (1, 1, 1))
        factors = np.multiply(grid.scale, shape) / grid.level_shapes[0]
        return cls(axes, shape, flips, grid.corner, tuple(factors.tolist()))


def _match_axes(source: Source, canvas: Canvas) -> str | None:
    """Find the axes mostly by shape, since painting tools seldom record them or get them right."""
    shape, grid = source.levels[0].shape, canvas.grid
    long = [axis for axis, size in enumerate(shape) if size > 1]
    layouts = ["yx", "yxc", "cyx"] if grid.ndim == 2 else ["zyx", "zyxc"]
    # napari gives a mask the image's shape, with its channels and time points.
    own = "".join(a for a, size in zip(canvas.axes, canvas.shape, strict=True) if size > 1)
    candidates = [source.axes] if {"y", "x"} <= set(source.axes) else []
    for layout in [*layouts, own, own.replace("c", ""), own.replace("t", "")]:
        if len(layout) == len(shape):
            candidates.append(layout)
        elif len(layout) == len(long):
            letters = dict(zip(long, layout, strict=True))
            candidates.append("".join(letters.get(axis, "?") for axis in range(len(shape))))
    # Names for y and x are always right. A painting tool's for the other axes may not be.
    for letter in set("yx") & set(source.axes):
        candidates = [axes for axes in candidates if axes.find(letter) == source.axes.index(letter)]
    exact = {grid.shape, grid.whole_shape, *grid.level_shapes}
    for any_scale, axes in itertools.product((False, True), candidates):
        found = spatial_shape(shape, axes)
        fits = _is_scaled(found, grid.level_shapes[0]) if any_scale else found in exact
        if fits and _other_axes_fit(source, axes, canvas):
            return axes
    return None


def _other_axes_fit(source: Source, axes: str, canvas: Canvas) -> bool:
    for letter, size in zip(axes, source.levels[0].shape, strict=True):
        # Planes in front are colour only if the file says so; otherwise they may be one per class.
        is_colour = letter == "c" and size <= _MOST_COLOURS and (axes[-1] == "c" or source.rgb)
        if size > 1 and letter not in "zyx" and not is_colour and size != canvas.size(letter):
            return False
    return axes.count("c") < 2


def _is_scaled(shape: Triple, full: Triple) -> bool:
    """Return whether one factor takes `full` to `shape` in y and x, give or take rounding."""
    skew = abs(shape[1] * full[2] - shape[2] * full[1])
    return shape[0] == full[0] and min(shape[1:]) >= _SMALLEST_SCALED and skew < max(full[1:])


def _require_same_place(
    source: Source, grid: Grid, shape: Triple, is_region: bool, name: str
) -> None:
    assert source.georeference is not None
    corners = np.array([(0, 0), (1, 0), (0, 1)])
    matrix = np.reshape([*source.georeference.transform, 0, 0, 1], (3, 3))
    on_map = apply_matrix(matrix, corners * shape[:0:-1])
    if source.georeference.crs and grid.crs:
        on_map = geo.reproject(on_map, source.georeference.crs, grid.crs)
    found = apply_matrix(np.linalg.inv(grid.to_annotations), on_map)
    extent, start = (grid.shape, (0, 0, 0)) if is_region else (grid.whole_shape, grid.corner)
    wanted = corners * extent[:0:-1] - start[:0:-1]
    is_same_grid = shape == extent
    if np.abs(found - wanted).max() > (0.5 if is_same_grid else max(extent[2] / shape[2], 1)):
        raise InputError(f"{name} has the image's shape, but lies elsewhere on the map")


def _is_reversed(
    own: Coordinates, grid: Grid, axis: int, shape: Triple, is_region: bool, name: str
) -> bool:
    """Return whether a mask's coordinates run against the image's, or refuse any other change."""
    letter = "zyx"[axis]
    (first, step, unit), (start, size, own_unit) = grid.coordinates[letter], own
    if not step:
        return False
    lengths = micrometres_in(own_unit), micrometres_in(unit)
    factor = lengths[0] / lengths[1] if lengths[0] and lengths[1] else 1
    # The mask's two edges, in level-0 pixels of the image.
    edges = ((start + size * np.array([-0.5, shape[axis] - 0.5])) * factor - first) / step + 0.5
    wanted = np.array([0, grid.level_shapes[0][axis]])
    if is_region:
        wanted = (grid.corner[axis] + np.array([0, grid.shape[axis]])) * grid.scale[axis]
    pixel = abs(size * factor / step)
    if np.abs(np.sort(edges) - wanted).max() <= (0.5 if abs(pixel - 1) < 0.01 else max(pixel, 1)):
        return size * step < 0
    if start == 0 and size > 0:  # What a writer puts when it knows no position.
        return False
    raise InputError(f"the {letter} coordinates of {name} are not those of the image")
