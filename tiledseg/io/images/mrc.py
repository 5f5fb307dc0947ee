"""MRC from electron microscopes, with the conventions of IMOD."""

import warnings
from dataclasses import dataclass

import numpy as np

from tiledseg.errors import InputError
from tiledseg.io.extras import require
from tiledseg.io.images import calibration
from tiledseg.io.images.raw import MappedArray
from tiledseg.io.images.series import require_first_series
from tiledseg.io.images.source import LazyArray, Source, Window

SUFFIXES = (".mrc", ".mrcs", ".rec", ".st", ".ali", ".map")

_IMOD_STAMP_AT = 152  # Bytes into the header. Its flags follow.
_IMOD_STAMP = 1146047817
_SIGNED_BYTES = 1
_TWO_PIXELS_IN_A_BYTE = 16
_UNREAD_MODES = {3: "complex numbers", 16: "colour", 101: "pixels of 4 bits"}
_STANDARD_OF_2014 = 20140


@dataclass(frozen=True)
class _ShiftedBytes:
    """A `LazyArray` of IMOD's bytes from 0 to 255, which it stores less 128."""

    stored: MappedArray
    dtype = np.dtype(np.uint8)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.stored.shape

    def __getitem__(self, window: Window) -> np.ndarray:
        return self.stored[window].view(np.uint8) ^ np.uint8(128)


def open_mrc(path: str, series: int | None) -> Source:
    """Open an MRC file, with its rows in their stored order."""
    require_first_series(series, path)
    mrcfile = require("mrcfile", "microscopy", f"the MRC file {path}")
    # Many microscopes leave out the format's name and stamp, which only permissive reading allows.
    with warnings.catch_warnings(action="ignore"), mrcfile.mmap(path, permissive=True) as file:
        flags = _imod_flags(file.header)
        _require_plain(file.header, flags, path)
        if file.data is None:
            raise ValueError("its pixels are missing, or of an unknown type")
        dtype = _dtype(file.data.dtype, file.header, flags)
        stored = MappedArray(path, file.data.offset, file.data.shape, dtype)
        voxel = file.voxel_size.item()
    array: LazyArray = stored
    if stored.dtype == np.int8 and flags is not None:
        array = _ShiftedBytes(stored)
    sizes = {axis: (size, "å") for axis, size in zip("xyz", voxel, strict=True)}
    axes = "tzyx"[-len(array.shape) :]
    return Source([array], axes, rgb=(), is_bottom_up=True, **calibration.from_sizes(sizes))


def _imod_flags(header: np.record) -> int | None:
    """Return None for a file that has not IMOD's stamp."""
    stamp, flags = np.frombuffer(header.tobytes(), header.dtype["nx"], 2, _IMOD_STAMP_AT)
    return int(flags) if stamp == _IMOD_STAMP else None


def _require_plain(header: np.record, flags: int | None, path: str) -> None:
    held = _UNREAD_MODES.get(int(header.mode))
    if header.mode == 0 and flags and flags & _TWO_PIXELS_IN_A_BYTE:
        held = "pixels of 4 bits"
    if held:
        raise InputError(f"{path} is an MRC file of {held}; save it as grey bytes, or as TIFF")
    order = [abs(int(header[f"map{axis}"])) for axis in "crs"]
    if sorted(order) == [1, 2, 3] and order != [1, 2, 3]:
        raise InputError(
            f"{path} is an MRC file with its axes in the order {order} (mapc, mapr, maps), which "
            "some viewers obey and others ignore; save it in the order x, y, z, as ChimeraX does"
        )


def _dtype(standard: np.dtype, header: np.record, flags: int | None) -> np.dtype:
    """Return the stored type. Many writers put unsigned values in the standard's signed modes."""
    if standard.kind != "i":
        return standard
    is_unsigned = header.dmax > np.iinfo(standard).max
    if standard.itemsize == 1 and flags is not None:
        is_unsigned = not flags & _SIGNED_BYTES
    elif standard.itemsize == 1 and header.nversion < _STANDARD_OF_2014:
        is_unsigned = header.dmin >= 0
    return np.dtype(standard.str.replace("i", "u")) if is_unsigned else standard
