"""Whether the position that a mask states is its image's, and which way its axes run."""

import numpy as np

from tiledseg.box import Triple
from tiledseg.grid import Coordinates, Georeference, Grid, apply_matrix
from tiledseg.io import geo
from tiledseg.io.images.calibration import unit_ratio
from tiledseg.io.images.source import Source

PIXEL_NUMBERS = Coordinates(0.0, 1.0, None)


def flipped_axes(mask: Source, grid: Grid, shape: Triple, is_region: bool) -> str | None:
    """Return the axes whose coordinates run against the image's; None if the mask is elsewhere.

    The mask has this ``(z, y, x)`` `shape`, and covers the grid's region or else the whole image.
    """
    of_mask = _along_axes(mask)
    of_image = _along_axes(grid)
    if mask.georeference and grid.georeference:
        crs = mask.georeference.crs
        are_other_systems = crs and grid.crs and not geo.is_same_system(crs, grid.crs)
        if are_other_systems or not (of_mask and of_image):
            return "" if _is_on_same_ground(mask.georeference, grid, shape, is_region) else None
    elif (mask.georeference and not of_mask) or (grid.georeference and not of_image):
        # Coordinates along the axes cannot describe a turned map, unless they only count pixels.
        coordinates = (of_mask or of_image).values()
        return "" if all(0 <= along.first <= along.step for along in coordinates) else None
    flips = ""
    for letter in of_mask.keys() & of_image.keys():
        if mask.georeference and of_image[letter] == PIXEL_NUMBERS:
            continue
        axis = "zyx".index(letter)
        full = grid.level_shapes[0][axis]
        span = np.array([0, full])
        if is_region:
            span = (grid.corner[axis] + np.array([0, grid.shape[axis]])) * grid.scale[axis]
        is_flipped = _is_flipped(of_mask[letter], shape[axis], of_image[letter], full, span)
        if is_flipped is None:
            return None
        if is_flipped:
            flips += letter
    return flips


def _is_flipped(
    mask: Coordinates, mask_size: int, image: Coordinates, image_size: int, span: np.ndarray
) -> bool | None:
    """Compare one axis. Return None unless the mask covers a `span` of level-0 pixels."""
    if not image.step:
        is_mask_sorted = mask.step and mask.first
        return None if is_mask_sorted else False
    factor = unit_ratio(mask.unit, image.unit)
    in_units = (mask.first + mask.step * np.array([-0.5, mask_size - 0.5])) * factor
    edges = (in_units - image.first) / image.step + 0.5
    pixel = abs(mask.step * factor / image.step)
    slack = 0.5 if abs(pixel - 1) < 0.01 else max(pixel, 1)
    if np.abs(np.sort(edges) - span).max() <= slack:
        return mask.step * image.step < 0
    # A writer that knows no position starts at 0, and one that knows no size steps by 1.
    lacks_position = mask.first == 0 and mask.step > 0
    lacks_size = mask.step == 1 and image.step != 1
    has_extent = abs(np.ptp(edges) - np.ptp(span)) <= slack or mask_size == image_size
    return False if lacks_position and (has_extent or lacks_size) else None


def _along_axes(placed: Source | Grid) -> dict[str, Coordinates]:
    """Return each axis's coordinates. A map that is turned has none."""
    if not placed.georeference:
        return placed.coordinates
    width, x_shear, left, y_shear, height, top = placed.georeference.transform
    if x_shear or y_shear:
        return {}
    return {
        "y": Coordinates(top + height / 2, height, None),
        "x": Coordinates(left + width / 2, width, None),
    }


def _is_on_same_ground(mask: Georeference, grid: Grid, shape: Triple, is_region: bool) -> bool:
    corners = np.array([(0, 0), (1, 0), (0, 1)])
    on_map = apply_matrix(mask.matrix, corners * shape[:0:-1])
    if mask.crs and grid.crs:
        on_map = geo.reproject(on_map, mask.crs, grid.crs)
    on_grid = apply_matrix(np.linalg.inv(grid.to_annotations), on_map)
    extent = grid.shape if is_region else grid.whole_shape
    start = (0, 0, 0) if is_region else grid.corner
    expected = corners * extent[:0:-1] - start[:0:-1]
    slack = 0.5 if shape == extent else max(extent[2] / shape[2], 1)
    return bool(np.abs(on_grid - expected).max() <= slack)
