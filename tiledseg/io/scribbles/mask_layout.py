"""How a mask's axes and pixels lie on an image's working grid."""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from tiledseg.box import Box, Triple, triple
from tiledseg.errors import InputError
from tiledseg.grid import Coordinates, Georeference, Grid, apply_matrix
from tiledseg.io import geo
from tiledseg.io.images.orientation import require_known_frame, require_known_rows
from tiledseg.io.images.source import Source, micrometres_in
from tiledseg.io.options import spatial_shape
from tiledseg.io.scribbles.base import Canvas
from tiledseg.io.scribbles.mask_scanner import OWN_VOXELS, in_scan_voxels

MOST_COLOURS = 4
_PICTURES = (".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff")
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
    is_region : bool
        Whether it covers only the working grid's region.
    """

    axes: str
    shape: Triple
    flips: tuple[int, ...]
    corner: Triple
    factors: tuple[float, ...]
    is_region: bool = False

    @classmethod
    def of(cls, source: Source, canvas: Canvas, name: str) -> "MaskLayout":
        """Fit a mask to an image, or refuse it."""
        grid = canvas.grid
        _require_same_rows(source, canvas, name)
        source = in_scan_voxels(source, grid, name)
        if source.scanner and grid.scanner:
            grid = replace(grid, coordinates=OWN_VOXELS)
        axes = _match_axes(source, canvas)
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
        region, full = _region_at_level0(grid), Box.of_shape(grid.level_shapes[0])
        # A mask may have the region's shape and the whole image's proportions. Then its position
        # decides if it states one, and otherwise it is the region's.
        readings = [False] * (shape == grid.whole_shape or shape in grid.level_shapes)
        if region != full and (shape == grid.shape or (shape == region.shape and not readings)):
            readings.insert(0, True)
        readings += [False] * _is_scaled(shape, full.shape)
        for is_region in readings:
            if (flips := _flips(source, grid, shape, is_region)) is not None:
                break
        else:
            raise InputError(f"{name} fits the image's shape, but its coordinates put it elsewhere")
        turned = tuple(axes.index(letter) for letter in flips if letter in axes)
        if is_region:
            return cls(
                axes, shape, turned, (0, 0, 0), tuple(np.divide(shape, grid.shape).tolist()), True
            )
        if shape == grid.whole_shape:
            return cls(axes, shape, turned, grid.corner, (1, 1, 1))
        factors = np.multiply(grid.scale, shape) / grid.level_shapes[0]
        return cls(axes, shape, turned, grid.corner, tuple(factors.tolist()))


def _require_same_rows(source: Source, canvas: Canvas, name: str) -> None:
    """A picture of an MRC file may be either way up. An array, or another MRC, is as stored."""
    is_picture = any(file.lower().endswith(_PICTURES) for file in (name, *source.parts))
    if canvas.grid.is_bottom_up and is_picture:
        require_known_rows(canvas.grid, "the image", name)
    if source.is_bottom_up and canvas.name.lower().endswith(_PICTURES):
        require_known_rows(canvas.grid, name, canvas.name)


def _region_at_level0(grid: Grid) -> Box:
    ends = np.rint((np.array([(0, 0, 0), grid.shape]) + grid.corner) * grid.scale)
    return Box(*map(triple, ends)) & Box.of_shape(grid.level_shapes[0])


def _match_axes(source: Source, canvas: Canvas) -> str | None:
    """Find the axes mostly by shape, since painting tools seldom record them or get them right."""
    shape, grid = source.levels[0].shape, canvas.grid
    long = [axis for axis, size in enumerate(shape) if size > 1]
    layouts = ["yx", "yxc", "cyx"] if grid.ndim == 2 else ["zyx", "zyxc"]
    # napari gives a mask the image's shape, with its channels and time points.
    own = "".join(a for a, size in zip(canvas.axes, canvas.shape, strict=True) if size > 1)
    candidates = [source.axes] if {"y", "x"} <= set(source.axes) else []
    if "t" in own:  # With as many frames as channels, a mask's first axis is time.
        layouts.insert(0, "t" + "zyx"[-grid.ndim :])
    for layout in [*layouts, own, own.replace("c", ""), own.replace("t", "")]:
        if len(layout) == len(shape):
            candidates.append(layout)
        elif len(layout) == len(long):
            letters = dict(zip(long, layout, strict=True))
            candidates.append("".join(letters.get(axis, "?") for axis in range(len(shape))))
    # Names for y and x are always right. A painting tool's for the other axes may not be.
    for letter in set("yx") & set(source.axes):
        candidates = [axes for axes in candidates if axes.find(letter) == source.axes.index(letter)]
    exact = {grid.shape, grid.whole_shape, _region_at_level0(grid).shape, *grid.level_shapes}
    for any_scale, axes in itertools.product((False, True), candidates):
        found = spatial_shape(shape, axes)
        fits = _is_scaled(found, grid.level_shapes[0]) if any_scale else found in exact
        if fits and _other_axes_fit(source, axes, canvas):
            return axes
    return None


def _other_axes_fit(source: Source, axes: str, canvas: Canvas) -> bool:
    for letter, size in zip(axes, source.levels[0].shape, strict=True):
        # Planes in front are colour only if the file says so; otherwise they may be one per class.
        is_colour = letter == "c" and size <= MOST_COLOURS and (axes[-1] == "c" or source.rgb)
        if size > 1 and letter not in "zyx" and not is_colour and size != canvas.size(letter):
            return False
    return axes.count("c") < 2


def _is_scaled(shape: Triple, full: Triple) -> bool:
    """Return whether one factor takes `full` to `shape` in y and x, give or take rounding."""
    skew = abs(shape[1] * full[2] - shape[2] * full[1])
    return shape[0] == full[0] and min(shape[1:]) >= _SMALLEST_SCALED and skew < max(full[1:])


def _flips(source: Source, grid: Grid, shape: Triple, is_region: bool) -> str | None:
    """Return the axes whose coordinates run against the image's; None if the mask is elsewhere."""
    own, stated = _along_axes(source), _along_axes(grid)
    if source.georeference and grid.georeference:
        systems = [one.crs for one in (source.georeference, grid.georeference)]
        is_other_map = all(systems) and geo.parse_crs(systems[0]) != geo.parse_crs(systems[1])
        if is_other_map or not (own and stated):
            return "" if _is_on_same_ground(source.georeference, grid, shape, is_region) else None
    elif (source.georeference and not own) or (grid.georeference and not stated):
        # Coordinates along the axes cannot describe a turned map, unless they only count pixels.
        counts = (0 <= start <= step for start, step, _ in (own or stated).values())
        return "" if all(counts) else None
    flips = ""
    for letter in own.keys() & stated.keys():
        axis = "zyx".index(letter)
        (first, step, unit), (start, size, own_unit) = stated[letter], own[letter]
        full = grid.level_shapes[0][axis]
        if not step and size and start:  # The mask is sorted, and the image is not.
            return None
        if not step or (source.georeference and (first, step, unit) == (0, 1, None)):
            continue
        lengths = micrometres_in(own_unit), micrometres_in(unit)
        factor = lengths[0] / lengths[1] if lengths[0] and lengths[1] else 1
        # The mask's two edges, in level-0 pixels of the image.
        edges = ((start + size * np.array([-0.5, shape[axis] - 0.5])) * factor - first) / step + 0.5
        wanted = np.array([0, full])
        if is_region:
            wanted = (grid.corner[axis] + np.array([0, grid.shape[axis]])) * grid.scale[axis]
        pixel = abs(size * factor / step)
        slack = 0.5 if abs(pixel - 1) < 0.01 else max(pixel, 1)
        if np.abs(np.sort(edges) - wanted).max() <= slack:
            flips += letter * (size * step < 0)
            continue
        # A writer that knows no position starts at 0, and one that knows no size steps by 1.
        has_extent = abs(np.ptp(edges) - np.ptp(wanted)) <= slack or shape[axis] == full
        if not (start == 0 and size > 0 and (has_extent or size == 1 != step)):
            return None
    return flips


def _along_axes(placed: Source | Grid) -> dict[str, Coordinates]:
    """Return each axis's coordinates. A map that is turned has none."""
    if not placed.georeference:
        return placed.coordinates
    a, b, c, d, e, f = placed.georeference.transform
    return {} if b or d else {"y": (f + e / 2, e, None), "x": (c + a / 2, a, None)}


def _is_on_same_ground(own: Georeference, grid: Grid, shape: Triple, is_region: bool) -> bool:
    corners = np.array([(0, 0), (1, 0), (0, 1)])
    on_map = apply_matrix(np.reshape([*own.transform, 0, 0, 1], (3, 3)), corners * shape[:0:-1])
    if own.crs and grid.crs:
        on_map = geo.reproject(on_map, own.crs, grid.crs)
    found = apply_matrix(np.linalg.inv(grid.to_annotations), on_map)
    extent, start = (grid.shape, (0, 0, 0)) if is_region else (grid.whole_shape, grid.corner)
    slack = 0.5 if shape == extent else max(extent[2] / shape[2], 1)
    return bool(np.abs(found - (corners * extent[:0:-1] - start[:0:-1])).max() <= slack)
