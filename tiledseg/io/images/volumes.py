"""MRC from electron microscopes, and NIfTI from scanners."""

import functools
import warnings
from typing import Any

import numpy as np

from tiledseg.io.extras import require
from tiledseg.io.images.arrays import MappedArray, placed
from tiledseg.io.images.planes import Planes, require_small
from tiledseg.io.images.source import Source, calibration

MRC_SUFFIXES = (".mrc", ".mrcs", ".rec", ".st", ".ali", ".map")
NIFTI_SUFFIXES = (".nii", ".nii.gz")


def open_mrc(path: str) -> Source:
    """Open an MRC file, with its rows in their stored order."""
    mrcfile = require("mrcfile", "microscopy", f"the MRC file {path}")
    # Many microscopes leave out the format's name and stamp, which only permissive reading allows.
    with warnings.catch_warnings(action="ignore"), mrcfile.mmap(path, permissive=True) as file:
        if (data := file.data) is None:
            raise ValueError("its pixels are missing, or of an unknown type")
        # IMOD stores unsigned bytes in the mode that the standard has as signed.
        dtype = np.dtype("u1") if data.dtype == np.int8 and file.header.dmax > 127 else data.dtype
        order = [int(file.header[f"map{axis}"]) - 1 for axis in "crs"]
        voxel = np.take(file.voxel_size.item(), order if sorted(order) == [0, 1, 2] else range(3))
        sizes = {axis: (size, "å") for axis, size in zip("xyz", voxel, strict=True)}
        array = MappedArray(path, data.offset, data.shape, dtype)
    return Source([array], "tzyx"[-len(array.shape) :], rgb=(), **calibration(sizes))


def open_nifti(path: str) -> Source:
    """Open a NIfTI file. Its first axis, which is stored fastest, is x."""
    image = require("nibabel", "microscopy", f"the NIfTI file {path}").load(path, mmap=False)
    proxy, shape = image.dataobj, image.shape[::-1]
    dtype = np.asarray(proxy[(slice(0, 1),) * len(shape)]).dtype  # After any scaling.
    if is_packed := path.lower().endswith(".gz"):
        require_small(shape, dtype, path, "unpack it with gunzip")
    whole = functools.cache(lambda: np.asarray(proxy) if is_packed else proxy)
    array = Planes(shape, dtype, 0, lambda _, window: whole()[window[::-1]].T)
    axes, unit, matrix = "??ctzyx"[-len(shape) :], image.header.get_xyzt_units()[0], image.affine
    facts: dict[str, Any] = calibration(
        {axis: (size, unit) for axis, size in zip("xyz", image.header.get_zooms(), strict=False)}
    )
    # Where the axes are the scanner's, a mask that was saved in another direction is recognised.
    if np.allclose(matrix[:3, :3], np.diag(matrix.diagonal()[:3]), atol=1e-6):
        along = zip("xyz", matrix[:3, 3].tolist(), matrix.diagonal().tolist(), strict=False)
        facts = placed({a: (at, step, unit) for a, at, step in along if a in axes}, shape, axes)
    return Source([array], axes, rgb=(), **facts)
