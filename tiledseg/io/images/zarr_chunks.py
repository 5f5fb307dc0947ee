"""Windows of a local zarr array, decoded on the thread that asks for them.

zarr passes each chunk through an event loop and a pool of threads. That doubles the CPU time of a
read, and adds a tenth to a whole command.
"""

import itertools
from typing import Any, Literal, NamedTuple

import numcodecs
import numpy as np
import zarr
from zarr.codecs import BytesCodec

from tiledseg.io import storage
from tiledseg.io.chunk_files import decode
from tiledseg.io.images.source import LazyArray, Window, spans_of
from tiledseg.io.images.zarr_truncation import refusing_truncation
from tiledseg.json_types import Json

_COMPRESSORS = {"blosc", "gzip", "zlib", "zstd"}  # These decode without their settings.


class _Encoding(NamedTuple):
    """How a chunk's file holds its values."""

    compressors: list[str]
    dtype: np.dtype
    order: Literal["C", "F"]


class _Piece(NamedTuple):
    """Along one axis: a chunk, the part of it that is wanted, and where that goes."""

    position: int
    in_chunk: slice
    in_window: slice


def direct(array: zarr.Array) -> LazyArray:
    """Return a faster reader if each chunk is a local file of plain values, and else zarr's."""
    if isinstance(array.store, zarr.storage.LocalStore) and not (array.shards or array.filters):
        encoding = _encoding(array)
        if encoding and set(encoding.compressors) <= _COMPRESSORS:
            return ChunkedArray(array, str(array.store.root / array.path), encoding)
    return refusing_truncation(array)


def _encoding(array: zarr.Array) -> _Encoding | None:
    codecs: Any = array.compressors  # Their classes differ between zarr 2 and 3.
    if array.metadata.zarr_format == 2:
        return _Encoding([codec.codec_id for codec in codecs], array.dtype, array.order)
    if not isinstance(array.serializer, BytesCodec):
        return None
    settings: Json = array.serializer.to_dict().get("configuration", {})
    dtype = array.dtype.newbyteorder(">" if settings.get("endian") == "big" else "<")
    return _Encoding([codec.to_dict()["name"] for codec in codecs], dtype, "C")


class ChunkedArray:
    """A `LazyArray` of the chunk files in `folder`."""

    def __init__(self, array: zarr.Array, folder: str, encoding: _Encoding) -> None:
        self.shape = array.shape
        self.dtype = array.dtype
        self._chunk_shape = array.chunks
        self._key = array.metadata.encode_chunk_key
        self._fill = array.fill_value or 0
        self._folder = folder
        self._encoding = encoding
        self._codecs = [numcodecs.get_codec({"id": name}) for name in encoding.compressors]

    def __getitem__(self, window: Window) -> np.ndarray:
        spans = spans_of(window, self.shape)
        values = np.empty([len(span) for span in spans], self.dtype)
        for pieces in itertools.product(*map(_pieces, spans, self._chunk_shape)):
            position, in_chunk, in_window = zip(*pieces, strict=True)
            chunk = self._read_chunk(position)
            values[in_window] = self._fill if chunk is None else chunk[in_chunk]
        return values

    def _read_chunk(self, position: tuple[int, ...]) -> np.ndarray | None:
        content: bytes | np.ndarray
        try:
            content = storage.read_bytes(f"{self._folder}/{self._key(position)}")
        except FileNotFoundError:
            return None
        for codec in reversed(self._codecs):
            content = decode(codec, content)
        values = np.frombuffer(content, self._encoding.dtype)
        return values.reshape(self._chunk_shape, order=self._encoding.order)


def _pieces(span: range, step: int) -> list[_Piece]:
    pieces = []
    for origin in range(span.start - span.start % step, span.stop, step):
        start = max(span.start, origin)
        stop = min(span.stop, origin + step)
        in_chunk = slice(start - origin, stop - origin)
        in_window = slice(start - span.start, stop - span.start)
        pieces.append(_Piece(origin // step, in_chunk, in_window))
    return pieces
