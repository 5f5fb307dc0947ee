"""How a mask's axes and pixels lie on an image's working grid."""

import re
from dataclasses import dataclass, replace

import numpy as np

from tiledseg.box import Box, Triple, triple
from tiledseg.errors import InputError
from tiledseg.grid import Grid
from tiledseg.io.images.axes import spatial_shape
from tiledseg.io.images.orientation import require_known_rows, require_known_turn
from tiledseg.io.images.source import Source
from tiledseg.io.scribbles.base import Canvas
from tiledseg.io.scribbles.mask_position import PIXEL_NUMBERS, flipped_axes
from tiledseg.io.scribbles.mask_scanner import in_scan_voxels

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
        if source.scanner and grid.scanner:  # The mask's coordinates now count the scan's voxels.
            grid = replace(grid, coordinates=dict.fromkeys("zyx", PIXEL_NUMBERS))
        axes = _match_axes(source, canvas, name)
        if source.orientation == 1:
            require_known_turn(grid, name, spatial_shape(source.shape, axes) if axes else None)
        if axes is None:
            raise InputError(
                f"{name} has shape {source.shape}, but the image has "
                f"{grid.spatial_shape}; a mask must cover the whole image, at any one scale"
                + (", with all planes or with z at that scale too" if grid.ndim == 3 else "")
            )
        shape = spatial_shape(source.shape, axes)
        for is_region in _may_be_region(shape, grid):
            letters = flipped_axes(source, grid, shape, is_region)
            if letters is not None:
                break
        else:
            raise InputError(f"{name} fits the image's shape, but its coordinates put it elsewhere")
        if is_region:
            factors = np.divide(shape, grid.shape)
        elif shape == grid.whole_shape:
            factors = np.ones(3, int)
        else:
            factors = np.multiply(grid.scale, shape) / grid.level_shapes[0]
        return cls(
            axes=axes,
            shape=shape,
            flips=tuple(axes.index(letter) for letter in letters if letter in axes),
            corner=(0, 0, 0) if is_region else grid.corner,
            factors=tuple(factors.tolist()),
            is_region=is_region,
        )


def _may_be_region(shape: Triple, grid: Grid) -> list[bool]:
    """Return the readings of a mask's shape in the order to try them: True for the region's.

    A mask may have the region's shape and the whole image's proportions. Then its position
    decides if it states one, and otherwise it is the region's.
    """
    region = _region_at_level0(grid)
    full = Box.of_shape(grid.level_shapes[0])
    is_level = shape == grid.whole_shape or shape in grid.level_shapes
    readings = []
    if region != full and (shape == grid.shape or (shape == region.shape and not is_level)):
        readings.append(True)
    if is_level or _is_scaled(shape, full.shape):
        readings.append(False)
    return readings


def _require_same_rows(source: Source, canvas: Canvas, name: str) -> None:
    """A picture of an MRC file may be either way up. An array, or another MRC, is as stored."""
    is_picture = any(file.lower().endswith(_PICTURES) for file in (name, *source.parts))
    if canvas.grid.is_bottom_up and is_picture:
        require_known_rows(canvas.grid, "the image", name)
    if source.is_bottom_up and canvas.name.lower().endswith(_PICTURES):
        require_known_rows(canvas.grid, name, canvas.name)


def _region_at_level0(grid: Grid) -> Box:
    start = np.rint(np.multiply(grid.corner, grid.scale))
    stop = np.rint(np.add(grid.corner, grid.shape) * grid.scale)
    return Box(triple(start), triple(stop)) & Box.of_shape(grid.level_shapes[0])


def _match_axes(source: Source, canvas: Canvas, name: str) -> str | None:
    """Find the axes mostly by shape, since painting tools seldom record them or get them right."""
    grid = canvas.grid
    candidates = [
        axes for axes in _candidate_axes(source, canvas) if _other_axes_fit(source, axes, canvas)
    ]
    exact = {grid.shape, grid.whole_shape, _region_at_level0(grid).shape, *grid.level_shapes}
    shapes = {axes: spatial_shape(source.shape, axes) for axes in candidates}
    fitting = [axes for axes, shape in shapes.items() if shape in exact]
    fitting = fitting or [
        axes for axes, shape in shapes.items() if _is_scaled(shape, grid.level_shapes[0])
    ]
    orders = {re.sub("[^yx]", "", axes) for axes in fitting}
    if {"yx", "xy"} <= orders:
        raise InputError(
            f"{name} does not name its axes, and the image is square and stored with x before y, "
            "so it fits either way round; give it as a DataArray with the dimensions y and x, or "
            "as a TIFF"
        )
    return fitting[0] if fitting else None


def _candidate_axes(source: Source, canvas: Canvas) -> list[str]:
    """Return the letters that a mask's axes may have, the likeliest first."""
    ndim = canvas.grid.ndim
    layouts = ["yx", "yxc", "cyx"] if ndim == 2 else ["zyx", "zyxc"]
    # napari gives a mask the image's shape, with its channels and time points.
    sizes = zip(canvas.axes, canvas.shape, strict=True)
    of_image = "".join(letter for letter, size in sizes if size > 1)
    if "t" in of_image:  # With as many frames as channels, a mask's first axis is time.
        layouts.insert(0, "t" + "zyx"[-ndim:])
    layouts += [of_image, of_image.replace("c", ""), of_image.replace("t", "")]
    long_axes = [axis for axis, size in enumerate(source.shape) if size > 1]
    candidates = [source.axes] if {"y", "x"} <= set(source.axes) else []
    for layout in layouts:
        if len(layout) == len(source.shape):
            candidates.append(layout)
        elif len(layout) == len(long_axes):
            letters = dict(zip(long_axes, layout, strict=True))
            candidates.append("".join(letters.get(axis, "?") for axis in range(len(source.shape))))
    # Names for y and x are always right. A painting tool's for the other axes may not be.
    for letter in set("yx") & set(source.axes):
        candidates = [axes for axes in candidates if axes.find(letter) == source.axes.index(letter)]
    return candidates


def _other_axes_fit(source: Source, axes: str, canvas: Canvas) -> bool:
    for letter, size in zip(axes, source.shape, strict=True):
        # Planes in front are colour only if the file says so; otherwise they may be one per class.
        is_colour = letter == "c" and size <= MOST_COLOURS and (axes[-1] == "c" or source.rgb)
        if size > 1 and letter not in "zyx" and not is_colour and size != canvas.size(letter):
            return False
    return axes.count("c") < 2


def _is_scaled(shape: Triple, full: Triple) -> bool:
    """Return whether one factor takes `full` to `shape` in y and x, and 1 or that in z."""
    skew = abs(shape[1] * full[2] - shape[2] * full[1])
    fits_z = shape[0] == full[0] or abs(shape[0] - full[0] * shape[1] / full[1]) < 1 < shape[0]
    return fits_z and min(shape[1:]) >= _SMALLEST_SCALED and skew < max(full[1:])
