"""The zarr arrays that tiledseg writes, read and written one chunk file at a time.

They are plain zarr 2, but zarr's own calls cost more per chunk than the compression does.
"""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numcodecs
import numpy as np
import zarr
from numcodecs.abc import Codec
from zarr.abc.buffer import Buffer

from tiledseg.box import Box, Tiling
from tiledseg.io import storage

_BLOSC_HEADER = 16


@dataclass(frozen=True)
class ChunkFiles:
    """An array whose missing chunks are 0.

    Attributes
    ----------
    location : str
    chunks : Tiling
    dtype : str
    ndim : int
        Axes stored: 2 or 3. Reads and writes always have three spatial axes.
    compression : str
        One of Blosc's. lz4 takes half the time of zstd, and up to twice the room.
    channels : int
        If not 0, the length of a first axis. Each chunk holds all of it.
    frames, frame : int
        If not 0, the length of a time axis before that; and the frame that is read and written.
    """

    location: str
    chunks: Tiling
    dtype: str
    ndim: int = 3
    compression: str = "lz4"
    channels: int = 0
    frames: int = 0
    frame: int = 0

    @property
    def leading(self) -> tuple[int, ...]:
        """The shape before the spatial axes."""
        return (self.channels,) if self.channels else ()

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the stored array."""
        return self._with_time(self.frames, self.leading + self.chunks.shape[-self.ndim :])

    @property
    def chunk_shape(self) -> tuple[int, ...]:
        """Of the stored array."""
        return self._with_time(1, self.leading + self.chunks.cell[-self.ndim :])

    def exists(self) -> bool:
        """Return whether the array has its metadata."""
        return storage.read_record(f"{self.location}/.zarray") is not None

    def create(self) -> None:
        """Write the metadata, unless it is there. Chunks that are there stay."""
        if not self.exists():
            files: dict[str, Buffer] = {}
            zarr.create_array(
                files,
                shape=self.shape,
                chunks=self.chunk_shape,
                dtype=self.dtype,
                fill_value=0,
                compressors=self._codec,
                chunk_key_encoding={"name": "v2", "separator": "/"},
                zarr_format=2,
            )
            storage.write_bytes(f"{self.location}/.zarray", files[".zarray"].to_bytes())

    def key(self, number: int) -> str:
        """Return a chunk's path within the array's folder."""
        position = (0,) * len(self.leading) + self.chunks.position(number)[-self.ndim :]
        return "/".join(map(str, self._with_time(self.frame, position)))

    def read_chunk(self, number: int) -> np.ndarray:
        """Read one chunk. One that is damaged reads as 0, so callers keep checksums."""
        values = np.zeros(self.leading + self.chunks.cell, self.dtype)
        with contextlib.suppress(FileNotFoundError):
            content = storage.read_bytes(f"{self.location}/{self.key(number)}")
            with contextlib.suppress(RuntimeError, ValueError):
                decode(self._codec, content, values)
        return values[Box.of_shape(self.chunks[number].shape).index]

    def encode(self, values: np.ndarray) -> bytes:
        """Return the content of a chunk's file."""
        whole = np.ascontiguousarray(values, self.dtype)
        if values.shape[-3:] != self.chunks.cell:
            room = np.subtract(self.leading + self.chunks.cell, values.shape)
            whole = np.pad(whole, [(0, size) for size in room])
        return self._codec.encode(whole)

    def write_chunk(self, number: int, values: np.ndarray) -> None:
        """Write one chunk, whole or not at all."""
        storage.write_bytes(f"{self.location}/{self.key(number)}", self.encode(values))

    def read(self, box: Box) -> np.ndarray:
        """Read any window."""
        return assemble(self.chunks, box, self.read_chunk)

    def write(self, box: Box, values: np.ndarray) -> None:
        """Write a window of whole chunks."""
        for number in self.chunks.touching(box):
            self.write_chunk(number, values[self.chunks[number].within(box).index])

    def _with_time(self, along_time: int, along_others: tuple[int, ...]) -> tuple[int, ...]:
        return (along_time, *along_others) if self.frames else along_others

    @cached_property
    def _codec(self) -> numcodecs.Blosc:
        # Only the high bytes of floats repeat, and shuffling brings those together.
        is_float = np.dtype(self.dtype).kind == "f"
        shuffle = numcodecs.Blosc.SHUFFLE if is_float else numcodecs.Blosc.NOSHUFFLE
        return numcodecs.Blosc(self.compression, 1, shuffle, blocksize=2**19)


def decode(
    codec: Codec, content: bytes | np.ndarray, out: np.ndarray | None = None
) -> bytes | np.ndarray:
    """Decompress a chunk."""
    if codec.codec_id == "blosc":
        require_whole_blosc(content)
    return codec.decode(content, out)


def require_whole_blosc(content: bytes | np.ndarray) -> None:
    """Refuse a truncated stream. Blosc trusts the length in its header, and reads past the end."""
    stated_length = int.from_bytes(bytes(content[12:16]), "little")
    if len(content) < max(stated_length, _BLOSC_HEADER):
        raise ValueError("a chunk is cut short")


def assemble(chunks: Tiling, box: Box, read_chunk: Callable[[int], np.ndarray]) -> np.ndarray:
    """Return a window, from the chunks that it touches."""
    window = None
    for number in chunks.touching(box):
        values = read_chunk(number)
        if window is None:
            window = np.empty(values.shape[:-3] + box.shape, values.dtype)
        chunk = chunks[number]
        overlap = chunk & box
        window[overlap.within(box).index] = values[overlap.within(chunk).index]
    return np.asarray(window)
