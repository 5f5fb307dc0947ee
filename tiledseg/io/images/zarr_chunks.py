"""Windows of a local zarr array, decoded on the thread that asks for them.

zarr passes each chunk through an event loop and a pool of threads. That doubles the CPU time of a
read, and adds a tenth to a whole command.
"""

import itertools
from typing import Any

import numcodecs
import numpy as np
import zarr
from zarr.codecs import BytesCodec

from tiledseg.io import storage
from tiledseg.io.chunk_files import decode
from tiledseg.io.images.source import LazyArray
from tiledseg.io.images.zarr_truncation import refusing_truncation

_COMPRESSORS = {"blosc", "gzip", "zlib", "zstd"}  # These decode without their settings.


def direct(array: zarr.Array) -> LazyArray:
    """Return a faster reader if each chunk is a local file of plain values, and else zarr's."""
    if not isinstance(array.store, zarr.storage.LocalStore) or array.shards or array.filters:
        return refusing_truncation(array)
    codecs: Any = array.compressors
    if array.metadata.zarr_format == 2:
        names, stored, order = [codec.codec_id for codec in codecs], array.dtype, array.order
    elif isinstance(array.serializer, BytesCodec):
        endian: Any = array.serializer.to_dict().get("configuration", {})
        names, order = [codec.to_dict()["name"] for codec in codecs], "C"
        stored = array.dtype.newbyteorder(">" if endian.get("endian") == "big" else "<")
    else:
        return refusing_truncation(array)
    if not set(names) <= _COMPRESSORS:
        return refusing_truncation(array)
    return ChunkedArray(array, str(array.store.root / array.path), names, stored, order)


class ChunkedArray:
    """A `LazyArray` of chunk files in `folder`: values of type `stored`, after `compressors`."""

    def __init__(
        self, array: zarr.Array, folder: str, compressors: list[str], stored: np.dtype, order: Any
    ) -> None:
        self.shape, self.dtype, self._chunk = array.shape, array.dtype, array.chunks
        self._folder, self._key = folder, array.metadata.encode_chunk_key
        self._codecs = [numcodecs.get_codec({"id": name}) for name in reversed(compressors)]
        self._stored, self._order, self._fill = stored, order, array.fill_value or 0

    def __getitem__(self, key: tuple[slice, ...]) -> np.ndarray:
        spans = [range(*part.indices(size)) for part, size in zip(key, self.shape, strict=True)]
        out = np.empty([len(span) for span in spans], self.dtype)
        for pieces in itertools.product(*map(_pieces, spans, self._chunk)):
            position, inside, place = zip(*pieces, strict=True)
            try:
                content = storage.read_bytes(f"{self._folder}/{self._key(position)}")
            except FileNotFoundError:
                out[place] = self._fill
                continue
            for codec in self._codecs:
                content = decode(codec, content)
            values = np.frombuffer(content, self._stored)
            out[place] = values.reshape(self._chunk, order=self._order)[inside]
        return out


def _pieces(span: range, step: int) -> list[tuple[int, slice, slice]]:
    """Return each chunk along an axis, the part of it that is in `span`, and where that goes."""
    pieces = []
    for origin in range(span.start - span.start % step, span.stop, step):
        start, stop = max(span.start, origin), min(span.stop, origin + step)
        inside, place = (slice(start - zero, stop - zero) for zero in (origin, span.start))
        pieces.append((origin // step, inside, place))
    return pieces
