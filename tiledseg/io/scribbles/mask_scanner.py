"""Laying a NIfTI mask on its scan, however tilted the scan is and however the mask was saved."""

import dataclasses

import numpy as np

from tiledseg.errors import InputError
from tiledseg.grid import Coordinates, Grid
from tiledseg.io.images.calibration import unit_ratio
from tiledseg.io.images.source import Source

_SLACK = 0.5  # Voxels by which a tilt may move the mask's far corner.


def in_scan_voxels(mask: Source, grid: Grid, name: str) -> Source:
    """Return a mask with the scan's names for its axes, and coordinates in the scan's voxels."""
    of_mask = mask.scanner
    of_scan = grid.scanner
    if not (of_mask and of_scan):
        return mask
    factor = unit_ratio(of_mask.unit, of_scan.unit)
    readings = []
    for mask_form, scan_form in ((of_mask.sform, of_scan.sform), (of_mask.qform, of_scan.qform)):
        to_world = np.diag([factor, factor, factor, 1]) @ np.reshape(mask_form, (4, 4))
        to_voxels = np.linalg.pinv(np.reshape(scan_form, (4, 4))) @ to_world
        reading = _along_scan_axes(mask, to_voxels, grid)
        if reading:
            readings.append(reading)
    fitting = [reading for reading in readings if _covers(reading, grid)]
    if len({_directions(reading) for reading in fitting}) > 1:
        raise InputError(
            f"{name} lies in one direction on the image by their sform affines, and in another by "
            "their qforms; make the two agree in each file, for example with fslorient"
        )
    if fitting:
        return fitting[0]
    if _is_placeholder(of_mask.sform):
        return dataclasses.replace(mask, coordinates={})
    if readings:  # It may be a region's.
        return readings[0]
    raise InputError(
        f"the affine of {name} puts it at an angle to the image; resample it onto the image"
    )


def _along_scan_axes(mask: Source, to_voxels: np.ndarray, grid: Grid) -> Source | None:
    """Return None unless each of the mask's axes runs along one of the scan's."""
    sizes = dict(zip(mask.axes, mask.shape, strict=True))
    steps = to_voxels[:3, :3]
    nearest = np.abs(steps).argmax(axis=0)
    drift = steps * [sizes.get(letter, 1) - 1 for letter in "xyz"]
    drift[nearest, range(3)] = 0
    renamed = {letter: "xyz"[axis] for letter, axis in zip("xyz", nearest, strict=True)}
    axes = "".join(renamed.get(letter, letter) for letter in mask.axes)
    if len(set(nearest)) < 3 or np.abs(drift).sum(axis=1).max() > _SLACK or set("yx") - set(axes):
        return None
    coordinates = {
        "xyz"[axis]: Coordinates(float(to_voxels[axis, 3]), float(steps[axis, mask_axis]), None)
        for mask_axis, axis in enumerate(nearest)
    }
    if grid.ndim == 2:
        del coordinates["z"]
    return dataclasses.replace(mask, axes=axes, coordinates=coordinates)


def _covers(mask: Source, grid: Grid) -> bool:
    """Return whether the mask's edges are the scan's, to within a voxel of either."""
    sizes = dict(zip(mask.axes, mask.shape, strict=True))
    full = dict(zip("zyx", grid.level_shapes[0], strict=True))
    for letter, (start, step, _) in mask.coordinates.items():
        edges = start + step * np.array([-0.5, sizes.get(letter, 1) - 0.5]) + 0.5
        if np.abs(np.sort(edges) - (0, full[letter])).max() > max(abs(step), 1):
            return False
    return True


def _directions(mask: Source) -> tuple[str, frozenset[str]]:
    flipped = frozenset(letter for letter, along in mask.coordinates.items() if along.step < 0)
    return mask.axes, flipped


def _is_placeholder(form: tuple[float, ...]) -> bool:
    """Return whether a script has put in the identity, or only a voxel size."""
    matrix = np.reshape(form, (4, 4))
    return np.array_equal(matrix, np.diag(np.abs(matrix.diagonal())))
