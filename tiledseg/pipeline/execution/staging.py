"""Copies of arrays that workers cannot open by path. A lazy array is computed once, here.

A copy has the array's whole shape, so that the same options apply to it, but only the time point,
channels and region in use are written.
"""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import dask
import numpy as np
import zarr
from zarr.codecs import BloscCodec

from tiledseg.io import storage
from tiledseg.io.hashing import digest
from tiledseg.io.image import Image, moved_to, reader_of, signature_of
from tiledseg.io.images import open_source, zarr_array
from tiledseg.io.images.source import Source
from tiledseg.json_types import Record
from tiledseg.pipeline.execution.resources import is_inside_task
from tiledseg.pipeline.execution.tempdir import TempDir

Window = tuple[slice, ...]

_CHUNK_SIDES = {2: 512, 3: 64}


def copy_image(image: Image, location: str) -> None:
    """Store the part of an array that `image` reads, as a zarr at `location`."""
    known = {"alpha_is_data": reader_of(image).alpha_is_data, "is_partial": image.grid.is_cut}
    copy_source(reader_of(image).handle.open(), image.axes, location, _in_use(image), known)


def copy_source(
    source: Source,
    axes: str,
    location: str,
    windows: list[Window],
    also_known: Record | None = None,
) -> None:
    """Store `windows` of an array, with what the array knows about itself."""
    import dask.array as da

    array = source.levels[0]
    side = _CHUNK_SIDES[3 if "z" in axes else 2]
    sizes = {"z": side, "y": side, "x": side, "t": 1}
    if len(windows) > 1:  # One for each channel.
        sizes["c"] = 1
    chunks = tuple(min(sizes.get(a, size), size) for a, size in zip(axes, array.shape, strict=True))
    storage.remove(location)
    create = functools.partial(
        zarr.create_array, shape=array.shape, chunks=chunks, compressors=BloscCodec(cname="lz4")
    )
    names = [None if letter == "?" else letter for letter in source.axes]
    dtype = array.dtype.newbyteorder("=")
    values = create(location, dtype=dtype, dimension_names=names)
    target = _Target(values, f"{location}/{zarr_array.MASK}")
    if np.ma.isMaskedArray(getattr(array, "_meta", array)):
        create(target.mask, dtype=bool)
    if isinstance(array, da.Array):
        parts = [
            array[window].rechunk(_whole_chunks(window, array.chunksize, chunks))
            for window in windows
        ]
        scheduler = "synchronous" if is_inside_task() else None
        targets: list[Any] = [target] * len(parts)  # Dask's types ask for whole arrays.
        da.store(parts, targets, lock=False, regions=windows, scheduler=scheduler)
    else:
        for band in _bands(windows, axes, side):
            target[band] = array[band]
    # Written last, so that it also says that the copy is complete.
    known = ("spacing", "unit", "nodata", "coordinates", "channel_names")
    facts = {name: getattr(source, name) for name in known}
    placed = source.georeference
    facts["georeference"] = dataclasses.astuple(placed) if placed else None
    values.attrs["tiledseg"] = facts | (also_known or {})


def shareable(image: Image) -> Image:
    """Return a file as it is, and an array as a temporary copy that lasts as long as it does."""
    if image.location is not None:
        return image
    folder = TempDir()
    copy_image(image, f"{folder.location}/image.zarr")
    return moved_to(image, f"{folder.location}/image.zarr", folder)


def identity(image: Image) -> str:
    """Return a hash that is equal for equal pixels: of a file's times, or of an array's token."""
    if image.files:
        pixels = signature_of(image)
    else:
        pixels = dask.base.tokenize(reader_of(image).handle.open().levels[0])
    return digest(image.location, pixels, image.options.given())


def is_complete(location: str) -> bool:
    """Return whether `copy_source` finished there."""
    metadata = storage.read_record(f"{location}/zarr.json")
    return metadata is not None and "tiledseg" in metadata["attributes"]


def matches_copy(image: Image, location: str) -> bool:
    """Return whether the part of an array that `image` reads has the values of its copy."""
    import dask.array as da

    array = reader_of(image).handle.open().levels[0]
    copy = open_source(location).levels[0]
    if array.shape != copy.shape:
        return False
    if isinstance(array, da.Array):
        stored = da.from_array(copy, array.chunks, name=False, asarray=False, meta=array._meta)
        same = da.map_blocks(_equal, array, stored, meta=np.empty((0,) * array.ndim, bool))
        return bool(da.stack([same[window].all() for window in _in_use(image)]).all().compute())
    bands = _bands(_in_use(image), image.axes, _CHUNK_SIDES[image.grid.ndim])
    return all(_equal(array[band], copy[band]).all() for band in bands)


class _Target:
    """Writes a window's values, and its mask if it has one."""

    def __init__(self, values: zarr.Array, mask: str) -> None:
        self.mask = mask
        self._values = values

    def __setitem__(self, window: Window, values: np.ndarray) -> None:
        self._values[window] = np.ma.getdata(values)
        if np.ma.is_masked(values):
            zarr.open_array(self.mask, mode="r+")[window] = np.ma.getmaskarray(values)


def _in_use(image: Image) -> list[Window]:
    spans = dict(zip("zyx", reader_of(image).footprint.slices, strict=True))
    spans["t"] = slice(image.time, max(image.times or [image.time]) + 1)

    def window(spans: dict[str, slice]) -> Window:
        axes = zip(image.axes, image.stored_shape, strict=True)
        return tuple(spans.get(letter, slice(0, size)) for letter, size in axes)

    if image.axes.count("c") == 1 and image.options.channels:
        return [
            window(spans | {"c": slice(number, number + 1)})
            for number in reader_of(image).channels_read
        ]
    return [window(spans)]


def _whole_chunks(
    window: Window, blocks: Sequence[float], chunks: Sequence[int]
) -> tuple[tuple[int, ...], ...]:
    """Return Dask's chunks for a window, such that no two tasks write to one chunk of the store."""
    sizes = []
    for span, block, chunk in zip(window, blocks, chunks, strict=True):
        step = max(int(block) // chunk, 1) * chunk
        sizes.append(tuple(np.diff(_cuts(span, step)).tolist()))
    return tuple(sizes)


def _cuts(span: slice, step: int) -> list[int]:
    """Return the ends of a span, and the multiples of `step` between them."""
    first = span.start - span.start % step + step
    return [span.start, *range(first, span.stop, step), span.stop]


def _bands(windows: list[Window], axes: str, side: int) -> Iterator[Window]:
    axis = axes.index("z" if "z" in axes else "y")
    for window in windows:
        for start, stop in itertools.pairwise(_cuts(window[axis], side)):
            yield (*window[:axis], slice(start, stop), *window[axis + 1 :])


def _equal(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    x, y = np.ma.getdata(a), np.ma.getdata(b)
    are_both_nan = (x != x) & (y != y)
    return ((x == y) | are_both_nan) & (np.ma.getmaskarray(a) == np.ma.getmaskarray(b))
