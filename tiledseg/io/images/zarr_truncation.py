"""Making zarr raise on truncated chunks and shards, some of which it decodes to wrong pixels."""

import math
from typing import Any, NoReturn

import numpy as np
import zarr
from zarr.abc.buffer import Buffer, BufferPrototype
from zarr.abc.store import ByteRequest, RangeByteRequest, Store
from zarr.storage import StorePath

from tiledseg.io.chunk_files import require_whole_blosc
from tiledseg.json_types import Json

NO_CHUNK = 2**64 - 1
"""The offset, in a shard's index, of a chunk that was never written."""


def refusing_truncation(array: zarr.Array) -> zarr.Array:
    """Return an array that reads the same chunks, and checks their lengths first."""
    path = StorePath(_CheckedStore(array.store, array), array.path)
    metadata: Any = array.metadata  # Of either version, which zarr's overloads do not allow.
    return zarr.Array(zarr.AsyncArray(metadata, path))


class _CheckedStore(Store):
    """Reads chunks, and does nothing else. zarr's `WrapperStore` has shortcuts around `get`."""

    supports_writes = False
    supports_deletes = False
    supports_listing = False

    def __init__(self, store: Store, array: zarr.Array) -> None:
        super().__init__(read_only=True)
        self._source = store
        described: Json = array.metadata.to_dict()
        codecs = described.get("codecs") or [*(described["filters"] or ()), described["compressor"]]
        last_codec: Json = next(filter(None, reversed(codecs)), {})
        self._is_blosc = last_codec.get("name", last_codec.get("id", "")).endswith("blosc")
        self._entries = 0  # Of an index at the start of each shard, which outlives truncation.
        if array.shards and last_codec["configuration"].get("index_location") == "start":
            self._entries = math.prod(array.shards) // math.prod(array.chunks)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _CheckedStore) and self._source == other._source

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        value = await self._source.get(key, prototype, byte_range)
        if value is None:
            return None
        content = value.as_numpy_array()
        needed = 1
        if isinstance(byte_range, RangeByteRequest):
            needed = byte_range.end - byte_range.start
        elif self._entries and byte_range is None:
            index = np.frombuffer(content, "<u8", 2 * self._entries).reshape(-1, 2)
            needed = index[index[:, 0] != NO_CHUNK].sum(axis=1).max(initial=1)
        elif self._is_blosc:
            require_whole_blosc(content)
        if len(content) < needed:
            raise ValueError(f"{key} is cut short")
        return value

    def _unused(self, *arguments: object, **options: object) -> NoReturn:
        raise NotImplementedError("this store only reads chunks")

    get_partial_values = exists = set = delete = list = list_prefix = list_dir = _unused
