"""NIfTI from scanners."""

import functools
import threading
from typing import Any

import numpy as np

from tiledseg.grid import ScannerPosition
from tiledseg.io.extras import require
from tiledseg.io.images.arrays import placed
from tiledseg.io.images.planes import Planes, require_small
from tiledseg.io.images.source import Source, calibration, unit_name
from tiledseg.io.images.timing import every

SUFFIXES = (".nii", ".nii.gz")


def open_nifti(path: str) -> Source:
    """Open a NIfTI file. Its first axis, which is stored fastest, is x."""
    image = require("nibabel", "microscopy", f"the NIfTI file {path}").load(path, mmap=False)
    proxy, shape = image.dataobj, image.shape[::-1]
    dtype = np.asarray(proxy[(slice(0, 1),) * len(shape)]).dtype  # After any scaling.
    if is_packed := path.lower().endswith(".gz"):
        require_small(shape, dtype, path, "unpack it with gunzip")
    whole = functools.cache(lambda: np.asarray(proxy) if is_packed else proxy)
    lock = threading.Lock()

    def read(_: tuple[int, ...], window: tuple[slice, ...]) -> np.ndarray:
        with lock:  # Or each thread would unpack a copy.
            values = whole()
        return values[window[::-1]].T

    axes = "??ctzyx"[-len(shape) :]
    unit, time_unit = image.header.get_xyzt_units()
    steps = dict(zip("xyzt", image.header.get_zooms(), strict=False))
    facts = calibration({axis: (size, unit) for axis, size in steps.items() if axis != "t"})
    position, matrix = _position(image.header, unit), image.affine
    # Other formats, and so outputs, can state a position only along the scanner's own axes.
    if position and np.allclose(matrix[:3, :3], np.diag(matrix.diagonal()[:3]), atol=1e-6):
        along = zip("xyz", matrix[:3, 3].tolist(), matrix.diagonal().tolist(), strict=False)
        facts = placed({a: (at, step, unit) for a, at, step in along if a in axes}, shape, axes)
    return Source(
        [Planes(shape, dtype, 0, read)],
        axes,
        rgb=(),
        scanner=position,
        timing=every(steps.get("t"), time_unit, float(image.header["toffset"])),
        **facts,
    )


def _position(header: Any, unit: str) -> ScannerPosition | None:
    """Return None if the file states neither form; nibabel would make one up."""
    forms = (header.get_sform(coded=True)[0], header.get_qform(coded=True)[0])
    stated = [tuple(form.ravel().tolist()) for form in forms if form is not None]
    return ScannerPosition(stated[0], stated[-1], unit_name(unit)) if stated else None
