"""A zarr at a URL, in which only a chunk that is known to be missing reads as the fill value."""

import asyncio
import posixpath

from zarr.abc.buffer import Buffer, BufferPrototype
from zarr.abc.store import ByteRequest
from zarr.storage import FsspecStore

from tiledseg.io import storage, store_errors

_METADATA = (*storage.MARKERS, ".zmetadata")  # zarr asks for those of both its versions.


class RemoteStore(FsspecStore):
    """Open it with no `allowed_exceptions`, so that every failure comes here."""

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        """Return some of a file's bytes, or None if it is missing."""
        try:
            return await super().get(key, prototype, byte_range)
        except Exception as error:
            system, path = storage.filesystem(self.fs.unstrip_protocol(f"{self.path}/{key}"))
            failure = await asyncio.to_thread(store_errors.meaning, error, system, path)
        is_undecided = isinstance(failure, store_errors.DeniedOrMissingError)
        if is_undecided and posixpath.basename(key) in _METADATA:
            return None
        if isinstance(failure, FileNotFoundError | IsADirectoryError | NotADirectoryError):
            return None
        raise failure
