"""Windows of a local zarr array, decoded on the thread that asks for them.

zarr passes each chunk through an event loop and a pool of threads. That doubles the CPU time of a
read, and adds a tenth to a whole command.
"""

import functools
import math
import os
from collections.abc import Callable, Hashable
from typing import Any, BinaryIO, Literal, NamedTuple

import numcodecs
import numpy as np
import zarr
from zarr.codecs import BytesCodec

from tiledseg.io import storage
from tiledseg.io.chunk_files import decode
from tiledseg.io.images.chunked import (
    LARGE_CHUNK_BYTES,
    ChunkedArray,
    Decode,
    Position,
    keeping_chunks,
)
from tiledseg.io.images.source import LazyArray
from tiledseg.io.images.zarr_truncation import NO_CHUNK, refusing_truncation
from tiledseg.json_types import Json

_COMPRESSORS = {"blosc", "gzip", "zlib", "zstd"}  # These decode without their settings.
_INDEX_CODECS = [{"name": "bytes", "configuration": {"endian": "little"}}, {"name": "crc32c"}]


class _Encoding(NamedTuple):
    """How a chunk's file holds its values."""

    compressors: list[str]
    dtype: np.dtype
    order: Literal["C", "F"]


def direct(array: zarr.Array, location: str | None) -> LazyArray:
    """Return a faster reader if the chunks are plain values in local files, and else zarr's."""
    if isinstance(array.store, zarr.storage.LocalStore) and not array.filters:
        encoding = _encoding(array)
        if encoding and set(encoding.compressors) <= _COMPRESSORS and _has_plain_index(array):
            files = (_Shards if array.shards else _Files)(array, array.store, encoding)
            fill = array.fill_value or 0
            return ChunkedArray(array.shape, array.dtype, array.chunks, files, fill)
    checked = refusing_truncation(array)
    if location is None or math.prod(array.chunks) * array.dtype.itemsize < LARGE_CHUNK_BYTES:
        return checked
    return keeping_chunks(checked, array.chunks, functools.partial(_stamp, array, location))


def _stamp(array: zarr.Array, folder: str, position: Position) -> Hashable:
    """Return the stamp of the file that holds a chunk, or None if there is none."""
    per_file = np.floor_divide(array.shards or array.chunks, array.chunks)
    key = array.metadata.encode_chunk_key(tuple((position // per_file).tolist()))
    return storage.file_stamp(f"{folder}/{key}")


def _sharding(array: zarr.Array) -> Json:
    described: Json = array.metadata.to_dict()
    return described["codecs"][0]["configuration"]


def _has_plain_index(array: zarr.Array) -> bool:
    """Return whether an array has no shards, or shards with the usual index of their chunks."""
    return not array.shards or list(_sharding(array)["index_codecs"]) == _INDEX_CODECS


def _encoding(array: zarr.Array) -> _Encoding | None:
    codecs: Any = array.compressors  # Their classes differ between zarr 2 and 3.
    if array.metadata.zarr_format == 2:
        return _Encoding([codec.codec_id for codec in codecs], array.dtype, array.order)
    if not isinstance(array.serializer, BytesCodec):
        return None
    settings: Json = array.serializer.to_dict().get("configuration", {})
    dtype = array.dtype.newbyteorder(">" if settings.get("endian") == "big" else "<")
    return _Encoding([codec.to_dict()["name"] for codec in codecs], dtype, "C")


class _Files:
    """The `Chunks` of an array that has a file for each."""

    def __init__(
        self, array: zarr.Array, store: zarr.storage.LocalStore, encoding: _Encoding
    ) -> None:
        self._chunk_shape = array.chunks
        self._key = array.metadata.encode_chunk_key
        self._folder = str(store.root / array.path)
        self._encoding = encoding
        self._codecs = [numcodecs.get_codec({"id": name}) for name in encoding.compressors]

    def decoder(self) -> Decode:
        return self._read_file

    def stamp(self, position: Position) -> Hashable:
        return storage.file_stamp(self._path(position))

    def _path(self, position: Position) -> str:
        return f"{self._folder}/{self._key(position)}"

    def _read_file(self, position: Position) -> np.ndarray | None:
        try:
            content = storage.read_bytes(self._path(position))
        except FileNotFoundError:
            return None
        return self._values(content)

    def _values(self, content: bytes | np.ndarray) -> np.ndarray:
        for codec in reversed(self._codecs):
            content = decode(codec, content)
        values = np.frombuffer(content, self._encoding.dtype)
        return values.reshape(self._chunk_shape, order=self._encoding.order)


class _Index(NamedTuple):
    """A shard's file, and each of its chunks' offset and length there."""

    path: str
    entries: np.ndarray


class _Shards(_Files):
    """The `Chunks` of an array that has a file for each group of them."""

    def __init__(
        self, array: zarr.Array, store: zarr.storage.LocalStore, encoding: _Encoding
    ) -> None:
        super().__init__(array, store, encoding)
        assert array.shards
        self._counts = tuple(np.floor_divide(array.shards, array.chunks).tolist())
        self._is_index_first = _sharding(array).get("index_location") == "start"

    def decoder(self) -> Decode:
        return functools.partial(self._read_part, functools.cache(self._read_index))

    def stamp(self, position: Position) -> Hashable:
        shard, _ = zip(*map(divmod, position, self._counts), strict=True)
        return super().stamp(shard)

    def _read_index(self, shard: Position) -> _Index | None:
        path = self._path(shard)
        size = 16 * math.prod(self._counts) + 4
        try:
            with open(path, "rb") as file:
                if not self._is_index_first:
                    file.seek(max(file.seek(0, os.SEEK_END) - size, 0))
                content = _read_exactly(file, size)
        except FileNotFoundError:
            return None
        checked = numcodecs.get_codec({"id": "crc32c", "location": "end"}).decode(content)
        return _Index(path, np.frombuffer(checked, "<u8").reshape(*self._counts, 2))

    def _read_part(
        self, index_of: Callable[[Position], _Index | None], position: Position
    ) -> np.ndarray | None:
        shard, in_shard = zip(*map(divmod, position, self._counts), strict=True)
        index = index_of(shard)
        if index is None:
            return None
        offset, size = index.entries[in_shard].tolist()
        if offset == NO_CHUNK:
            return None
        with open(index.path, "rb", buffering=0) as file:
            file.seek(offset)
            return self._values(_read_exactly(file, size))


def _read_exactly(file: BinaryIO, size: int) -> bytes:
    content = file.read(size)
    if len(content) < size:
        raise ValueError("a shard is cut short")
    return content
