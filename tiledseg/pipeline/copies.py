"""Copies of arrays that workers cannot open by path. A lazy array is computed once, here."""

from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec

from tiledseg.io import storage
from tiledseg.io.image import Image
from tiledseg.io.images.source import Source
from tiledseg.pipeline.scratch import Scratch

_CHUNK_SIDES = {2: 512, 3: 64}


def copy_source(source: Source, axes: str, location: str) -> None:
    """Store an array, with what it knows about itself, as a zarr at `location`."""
    import dask.array as da

    array: Any = source.levels[0]
    side = _CHUNK_SIDES[3 if "z" in axes else 2]
    sizes = {"z": side, "y": side, "x": side, "t": 1}
    chunks = tuple(min(sizes.get(a, size), size) for a, size in zip(axes, array.shape, strict=True))
    storage.remove(location)
    target: Any = zarr.create_array(
        location,
        shape=array.shape,
        chunks=chunks,
        dtype=array.dtype.newbyteorder("="),
        compressors=BloscCodec(cname="lz4"),
        dimension_names=[None if letter == "?" else letter for letter in source.axes],
    )
    if isinstance(array, da.Array):
        # Each task must own whole chunks of the store.
        blocks = tuple(
            max(size // step, 1) * step for size, step in zip(array.chunksize, chunks, strict=True)
        )
        da.store(array.rechunk(blocks), target, lock=False)
    else:
        rows = axes.index("z" if "z" in axes else "y")
        for start in range(0, array.shape[rows], side):
            band = (*[slice(None)] * rows, slice(start, start + side))
            target[band] = array[band]
    # Written last, so that it also says that the copy is complete.
    target.attrs["tiledseg"] = {
        "spacing": source.spacing,
        "unit": source.unit,
        "nodata": source.nodata,
    }


def shareable(image: Image) -> Image:
    """Return a file as it is, and an array as a temporary copy that lasts as long as it does."""
    if image.handle.location is not None:
        return image
    scratch = Scratch()
    copy_source(image.handle.open(), image.axes, f"{scratch.location}/image.zarr")
    copy = image.moved_to(f"{scratch.location}/image.zarr")
    copy.keeper = scratch
    return copy


def is_complete(location: str) -> bool:
    """Return whether `copy_source` finished there."""
    metadata = storage.read_record(f"{location}/zarr.json")
    return metadata is not None and "tiledseg" in metadata["attributes"]


def matches_copy(source: Source, location: str) -> bool:
    """Return whether an array holds the values of its copy."""
    import dask.array as da

    array: Any = source.levels[0]
    copy = zarr.open_array(location, mode="r")
    if array.shape != copy.shape:
        return False
    if isinstance(array, da.Array):
        stored = da.from_array(copy, array.chunks)
        return bool(((array == stored) | ((array != array) & (stored != stored))).all().compute())
    longest = int(np.argmax(array.shape))
    step = copy.chunks[longest]
    starts = range(0, array.shape[longest], step)
    bands = ((*[slice(None)] * longest, slice(start, start + step)) for start in starts)
    return all(np.array_equal(array[band], copy[band], equal_nan=True) for band in bands)
