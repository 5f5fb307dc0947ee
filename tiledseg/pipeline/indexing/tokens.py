"""A pretrained network's features of an image: computed once and stored, or computed as needed."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from tiledseg.algorithms.pretrained.token_space import TokenSpace, as_picture, is_blank
from tiledseg.algorithms.pretrained.windows import Windows
from tiledseg.box import Box, Tiling, triple
from tiledseg.io import storage
from tiledseg.io.hashing import checksum, digest
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.features.network import Network
from tiledseg.pipeline.features.networks import CELL
from tiledseg.pipeline.indexing.records import pack, unpack
from tiledseg.pipeline.source.chunked_image import ChunkedImage
from tiledseg.pipeline.source.tile_size import chunks_per_shard

_PILOT_WINDOWS = 12
_MOST_BLANKS = 3
_CACHED_SHARDS = 16
_CACHED_WINDOWS = 1024
_FILES_PER_FOLDER = 1024


class _Entry(NamedTuple):
    """The checksum of a window's picture, and its tokens or the number of the blank that it is."""

    pixels: str
    tokens: np.ndarray | int


class _Shard(NamedTuple):
    """Some windows that are stored together."""

    frame_number: int
    number: int
    windows: list[int]


def picture_of(chunked: ChunkedImage, display: np.ndarray, number: int) -> np.ndarray:
    """Return what the network is shown of one window."""
    box = Windows(chunked.chunks.shape, CELL).pixels(number)
    block = chunked.image.read(chunked.chunks.clip(box))
    if exposure := chunked.exposure:
        weights = display[:, :-1]
        display = np.c_[weights * exposure.gain, display[:, -1] + weights @ exposure.offset]
    valid = None if block.valid is None else block.valid[0]
    return as_picture(display, block.pixels[:, 0], valid, box.shape[1:])


def fit_token_space(
    network: Network,
    display: np.ndarray,
    chunks: Sequence[tuple[ChunkedImage, Box]],
    executor: Executor,
) -> TokenSpace:
    """Run the network on the windows at some of the pilot's chunks, and fit to their tokens."""
    network.fetch()  # Here, so that the workers find it in the cache that they share.
    busy = []
    blanks: list[np.ndarray] = []
    blank_colours: list[np.ndarray] = []
    for picture in _pictures_at(chunks, display):
        colour = picture.mean(axis=(1, 2))
        if not is_blank(picture, colour):
            busy.append(picture)
        elif len(blanks) < _MOST_BLANKS and not any(is_blank(picture, c) for c in blank_colours):
            blanks.append(picture)
            blank_colours.append(colour)
    spread = np.linspace(0, len(busy) - 1, min(len(busy), _PILOT_WINDOWS), dtype=int)
    pictures = blanks + [busy[number] for number in spread]
    tokens = list(executor.map("Pilot", _run_network, network, pictures))
    of_blanks = list(zip(blank_colours, tokens[: len(blanks)], strict=True))
    with threadpool_limits(1):  # LAPACK's bits depend on its thread count.
        return TokenSpace.fit(display, tokens[len(blanks) :], of_blanks)


def _pictures_at(
    chunks: Sequence[tuple[ChunkedImage, Box]], display: np.ndarray
) -> Iterator[np.ndarray]:
    """Yield the window at the centre of each chunk, but none twice."""
    seen = set()
    for chunked, chunk in chunks:
        windows = Windows(chunked.chunks.shape, CELL)
        centre = np.add(chunk.start, chunk.stop) // 2 // windows.cells.cell
        number = next(windows.touching(Box.of_shape((1, 1, 1)).shifted(centre)))
        if (id(chunked), number) not in seen:
            seen.add((id(chunked), number))
            yield picture_of(chunked, display, number)


def _run_network(network: Network, picture: np.ndarray) -> np.ndarray:
    (tokens,) = network([picture])
    return tokens


@dataclass(frozen=True)
class Tokens:
    """Gives the tokens of any part of an image. Those that `folder` lacks are computed."""

    chunked: ChunkedImage
    network: Network
    space: TokenSpace
    folder: str | None = None

    @functools.cached_property
    def windows(self) -> Windows:
        """The image's windows."""
        return Windows(self.chunked.chunks.shape, CELL)

    def around(self, box: Box) -> tuple[Box, np.ndarray]:
        """Return the cells around some pixels, and their features ``(components, z, y, x)``."""
        cells = self.windows.cells_around(box)
        blended = self.windows.blend(cells, self._of_window)
        return cells, blended * self.space.weights[:, None, None, None]

    def at(self, points: np.ndarray) -> np.ndarray:
        """Return the features ``(n, components)`` of ``(n, 3)`` pixels that lie near each other."""
        values = np.empty((len(points), len(self.space.axes)), np.float32)
        for z in np.unique(points[:, 0]):
            rows = points[:, 0] == z
            in_plane = points[rows]
            box = Box(triple(in_plane.min(axis=0)), triple(in_plane.max(axis=0) + 1))
            cells, features = self.around(box)
            plane = features[:, 0]
            up, down, v = self.windows.neighbours(1, in_plane[:, 1], cells)
            left, right, u = self.windows.neighbours(2, in_plane[:, 2], cells)
            upper = plane[:, up, left] * (1 - u) + plane[:, up, right] * u
            lower = plane[:, down, left] * (1 - u) + plane[:, down, right] * u
            values[rows] = (upper * (1 - v) + lower * v).T
        return values

    def shards_for(self, boxes: Iterable[Box] | None) -> dict[int, list[int]]:
        """Return the windows that some boxes of pixels need, or all, by their shard."""
        numbers: Iterable[int] = range(len(self.windows.positions))
        if boxes is not None:
            by_box = (self.windows.touching(self.windows.cells_around(box)) for box in boxes)
            numbers = sorted(set().union(*by_box))
        shards: dict[int, list[int]] = {}
        for number in numbers:
            shards.setdefault(self._shard_of(number), []).append(number)
        return shards

    def trial(self, chunk: Box) -> tuple[int, int]:
        """Compute a window at a chunk, and return its bytes and the number of windows."""
        number = next(self.windows.touching(self.windows.cells_around(chunk)))
        picture = picture_of(self.chunked, self.space.display, number)
        # Another picture each time, so that it is not remembered.
        picture[0, 0, :8] = np.frombuffer(np.random.default_rng().bytes(8), np.uint8)
        tokens = self.space.project(_run_network(self.network, picture))
        return len(str(pack(tokens))), len(self.windows.positions)

    def share_to_run(self) -> float:
        """Estimate the share of the windows that are not blank."""
        order = np.random.default_rng(0).permutation(len(self.windows.positions))
        is_run = []
        for number in order[: 2 * _PILOT_WINDOWS].tolist():
            picture = picture_of(self.chunked, self.space.display, number)
            is_run.append(not is_blank(picture, picture.mean(axis=(1, 2))))
        return float(np.mean(is_run))

    def __getstate__(self) -> dict[str, object]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @functools.cached_property
    def _of_window(self) -> Callable[[int], np.ndarray]:
        read = functools.lru_cache(_CACHED_SHARDS)(self._read_shard)

        @functools.lru_cache(_CACHED_WINDOWS)
        def tokens_of(number: int) -> np.ndarray:
            entry = read(self._shard_of(number)).get(number) or self._compute([number], {})[number]
            if isinstance(entry.tokens, int):
                return self.space.blank(entry.tokens, self.windows.size[1:])
            return entry.tokens

        return tokens_of

    @functools.cached_property
    def _shards(self) -> Tiling:
        positions = self.windows.positions
        cell = chunks_per_shard(positions)
        if positions.shape[0] > 1:  # A chunk of a volume needs the same window of many planes.
            cell = (math.prod(cell), 1, 1)
        return Tiling(positions.shape, cell)

    @functools.cached_property
    def _identity(self) -> str:
        return digest(self.network.digest, checksum(*self.space.arrays.values()))

    def _shard_of(self, number: int) -> int:
        return self._shards.number(self.windows.positions.position(number))

    def _path(self, shard: int) -> str:
        return f"{self.folder}/{shard // _FILES_PER_FOLDER}/{shard}.json"

    def _read_shard(self, shard: int) -> dict[int, _Entry]:
        record = storage.read_checked(self._path(shard)) if self.folder else None
        if not record or record["space"] != self._identity:
            return {}
        return {
            number: _Entry(pixels, tokens if isinstance(tokens, int) else unpack(tokens))
            for number, pixels, tokens in record["windows"]
        }

    def write_shard(self, shard: int, numbers: Sequence[int]) -> None:
        """Store some windows of a shard. Those that are sound are kept."""
        old = self._read_shard(shard)
        new = self._compute(numbers, old)
        if new:
            rows = [
                (number, pixels, tokens if isinstance(tokens, int) else pack(tokens))
                for number, (pixels, tokens) in (old | new).items()
            ]
            storage.write_checked(self._path(shard), {"space": self._identity, "windows": rows})

    def _compute(self, numbers: Sequence[int], old: dict[int, _Entry]) -> dict[int, _Entry]:
        """Return an entry for each window that lacks one for its present pixels in `old`."""
        new = {}
        waiting = []
        for number in numbers:
            picture = picture_of(self.chunked, self.space.display, number)
            pixels = checksum(picture)
            if number in old and old[number].pixels == pixels:
                continue
            blank = self.space.blank_number(picture)
            if blank is None:
                waiting.append((number, pixels, picture))
            else:
                new[number] = _Entry(pixels, blank)
        while waiting:
            batch = waiting[: self.network.batch_size]
            del waiting[: len(batch)]
            outputs = self.network([picture for _, _, picture in batch])
            for (number, pixels, _), tokens in zip(batch, outputs, strict=True):
                new[number] = _Entry(pixels, self.space.project(tokens))
        return new


def store_tokens(frames: Sequence[Tokens], boxes: Iterable[Box] | None, executor: Executor) -> None:
    """Fill the folders of some frames of one shape, for some boxes of pixels or for all."""
    by_shard = frames[0].shards_for(boxes)
    shards = [
        _Shard(frame_number, number, windows)
        for frame_number in range(len(frames))
        for number, windows in by_shard.items()
    ]
    executor.each("Running the network", _write_shard, frames, shards)


def _write_shard(frames: Sequence[Tokens], shard: _Shard) -> None:
    frames[shard.frame_number].write_shard(shard.number, shard.windows)
