"""Uncompressed pixels at an offset in a file, as ``.npy``, MRC and some TIFFs have them."""

import itertools
import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.images.source import Source, Window, spans_of

NPY_SIGNATURE = b"\x93NUMPY"


@dataclass(frozen=True)
class MappedArray:
    """Pixels in a local file. Each read maps it afresh, so no pages stay resident."""

    path: str
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype
    order: Literal["C", "F"] = "C"

    def __getitem__(self, window: Window) -> np.ndarray:
        mapped = np.memmap(self.path, self.dtype, "r", self.offset, self.shape, self.order)
        return np.array(mapped[window])


@dataclass(frozen=True)
class RangedArray:
    """Pixels in an object store. A read fetches whole rows of each plane that it needs."""

    location: str
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype
    row_axis: int

    def __getitem__(self, window: Window) -> np.ndarray:
        split = self.row_axis + 1
        outer_shape = self.shape[:split]
        row_shape = self.shape[split:]
        row_bytes = math.prod(row_shape) * self.dtype.itemsize
        *outer_spans, rows = spans_of(window[:split], outer_shape)
        system, path = storage.filesystem(self.location)
        planes = []
        for place in itertools.product(*outer_spans):
            first_row = int(np.ravel_multi_index((*place, rows.start), outer_shape))
            start = self.offset + row_bytes * first_row
            content = system.cat_file(path, start=start, end=start + row_bytes * len(rows))
            values = np.frombuffer(content, self.dtype).reshape(len(rows), *row_shape)
            planes.append(values[:, *window[split:]].copy())
        return np.reshape(planes, (*map(len, outer_spans), *planes[0].shape))


def open_npy(path: str) -> Source:
    """Open a ``.npy`` file."""
    try:
        array = np.load(path, mmap_mode="r")
    except ValueError as error:
        if "Python objects" not in str(error):
            raise
        raise InputError(
            f"{path} holds Python objects, as Cellpose's _seg.npy does, and opening those could "
            "run code; save the array alone, or as TIFF"
        ) from error
    order: Literal["C", "F"] = "F" if np.isfortran(array) else "C"
    mapped = MappedArray(path, array.offset, array.shape, array.dtype, order)
    return Source([mapped], "?" * array.ndim)
