"""NIfTI from scanners."""

import functools
import threading
from typing import TYPE_CHECKING

import numpy as np

from tiledseg.grid import Coordinates, ScannerPosition
from tiledseg.io.extras import require
from tiledseg.io.images import calibration
from tiledseg.io.images.planes import Planes, require_small
from tiledseg.io.images.series import require_first_series
from tiledseg.io.images.source import Source, Window
from tiledseg.io.images.timing import every

if TYPE_CHECKING:
    from nibabel import Nifti1Header

SUFFIXES = (".nii", ".nii.gz")


def open_nifti(path: str, series: int | None) -> Source:
    """Open a NIfTI file. Its first axis, which is stored fastest, is x."""
    require_first_series(series, path)
    image = require("nibabel", "microscopy", f"the NIfTI file {path}").load(path, mmap=False)
    proxy = image.dataobj
    shape = image.shape[::-1]
    dtype = np.asarray(proxy[(slice(0, 1),) * len(shape)]).dtype  # After any scaling.
    is_packed = path.lower().endswith(".gz")
    if is_packed:
        require_small(shape, dtype, path, "unpack it with gunzip")
    whole = functools.cache(lambda: np.asarray(proxy) if is_packed else proxy)
    lock = threading.Lock()

    def read(_: tuple[int, ...], window: Window) -> np.ndarray:
        with lock:  # Or each thread would unpack a copy.
            values = whole()
        return values[window[::-1]].T

    axes = "??ctzyx"[-len(shape) :]
    unit, time_unit = image.header.get_xyzt_units()
    steps = dict(zip("xyzt", image.header.get_zooms(), strict=False))
    interval = steps.pop("t", None)
    position = _position(image.header, unit)
    affine = image.affine
    # Other formats, and so outputs, can state a position only along the scanner's own axes.
    if position and np.allclose(affine[:3, :3], np.diag(affine.diagonal()[:3]), atol=1e-6):
        coordinates = {
            letter: Coordinates(float(affine[axis, 3]), float(affine[axis, axis]), unit)
            for axis, letter in enumerate("xyz")
            if letter in axes
        }
        calibrated = calibration.from_coordinates(coordinates, shape, axes)
    else:
        calibrated = calibration.from_sizes({axis: (step, unit) for axis, step in steps.items()})
    return Source(
        [Planes(shape, dtype, leading=0, read=read)],
        axes,
        rgb=(),
        scanner=position,
        timing=every(interval, time_unit, float(image.header["toffset"])),
        **calibrated,
    )


def _position(header: "Nifti1Header", unit: str) -> ScannerPosition | None:
    """Return None if the file states neither form; nibabel would make one up."""
    forms = (header.get_sform(coded=True)[0], header.get_qform(coded=True)[0])
    stated = [tuple(form.ravel().tolist()) for form in forms if form is not None]
    return ScannerPosition(stated[0], stated[-1], calibration.unit_name(unit)) if stated else None
