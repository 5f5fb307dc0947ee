"""A pretrained network's features of an image: computed once and stored, or computed as needed."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from tiledseg.algorithms.pretrained.token_space import TokenSpace, as_picture, is_blank
from tiledseg.algorithms.pretrained.windows import Windows
from tiledseg.box import Box, Tiling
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

_Entry = tuple[str, np.ndarray | int]
"""The checksum of a window's picture, and its tokens or else the number of the blank that it is."""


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
    busy, blanks, seen = [], list[tuple[np.ndarray, np.ndarray]](), set()
    for chunked, chunk in chunks:
        windows = Windows(chunked.chunks.shape, CELL)
        centre = np.add(chunk.start, chunk.stop) // 2 // windows.cells.cell
        number = next(windows.touching(Box.of_shape((1, 1, 1)).shifted(centre)))
        if (key := (id(chunked), number)) not in seen:
            seen.add(key)
            picture = picture_of(chunked, display, number)
            if not is_blank(picture, colour := picture.mean(axis=(1, 2))):
                busy.append(picture)
            elif len(blanks) < _MOST_BLANKS and not any(is_blank(picture, c) for c, _ in blanks):
                blanks.append((colour, picture))
    spread = np.linspace(0, len(busy) - 1, min(len(busy), _PILOT_WINDOWS), dtype=int)
    pictures = [*(picture for _, picture in blanks), *(busy[n] for n in spread)]
    tokens = [
        one for (one,) in executor.map("Pilot", Network.__call__, network, [[p] for p in pictures])
    ]
    with threadpool_limits(1):  # LAPACK's bits depend on its thread count.
        coloured = [(colour, one) for (colour, _), one in zip(blanks, tokens, strict=False)]
        return TokenSpace.fit(display, tokens[len(blanks) :], coloured)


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
        return cells, self.windows.blend(cells, self._of_window) * self.space.weights[
            :, None, None, None
        ]

    def at(self, points: np.ndarray) -> np.ndarray:
        """Return the features ``(n, components)`` of ``(n, 3)`` pixels that lie near each other."""
        found = np.empty((len(points), len(self.space.axes)), np.float32)
        for plane in np.unique(points[:, 0]):
            own = points[rows := points[:, 0] == plane]
            box = Box(tuple(own.min(axis=0).tolist()), tuple((own.max(axis=0) + 1).tolist()))
            cells, features = self.around(box)
            (up, down, v), (left, right, u) = (
                self.windows.neighbours(axis, own[:, axis], cells) for axis in (1, 2)
            )
            upper, lower = (
                features[:, 0, y, left] * (1 - u) + features[:, 0, y, right] * u for y in (up, down)
            )
            found[rows] = (upper * (1 - v) + lower * v).T
        return found

    def shards_for(self, boxes: Iterable[Box] | None) -> dict[int, list[int]]:
        """Return the windows that some boxes of pixels need, or all, by their shard."""
        numbers: Iterable[int] = range(len(self.windows.positions))
        if boxes is not None:
            cells = map(self.windows.cells_around, boxes)
            numbers = sorted({number for one in cells for number in self.windows.touching(one)})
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
        return len(str(pack(self.space.project(*self.network([picture]))))), len(
            self.windows.positions
        )

    def share_to_run(self) -> float:
        """Estimate the share of the windows that are not blank."""
        numbers = np.random.default_rng(0).permutation(len(self.windows.positions))[
            : 2 * _PILOT_WINDOWS
        ]
        pictures = (picture_of(self.chunked, self.space.display, n) for n in numbers.tolist())
        return float(np.mean([not is_blank(one, one.mean(axis=(1, 2))) for one in pictures]))

    def __getstate__(self) -> dict[str, object]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @functools.cached_property
    def _of_window(self) -> Callable[[int], np.ndarray]:
        read = functools.lru_cache(_CACHED_SHARDS)(self._read_shard)

        @functools.lru_cache(_CACHED_WINDOWS)
        def tokens_of(number: int) -> np.ndarray:
            _, tokens = (
                read(self._shard_of(number)).get(number) or self._compute([number], {})[number]
            )
            if isinstance(tokens, int):
                return self.space.blank(tokens, self.windows.size[1:])
            return tokens

        return tokens_of

    @functools.cached_property
    def _shards(self) -> Tiling:
        cell = chunks_per_shard(positions := self.windows.positions)
        # A chunk of a volume needs the same window of many planes.
        return Tiling(positions.shape, (math.prod(cell), 1, 1) if positions.shape[0] > 1 else cell)

    @functools.cached_property
    def _identity(self) -> str:
        return digest(self.network.digest, checksum(*self.space.arrays.values()))

    def _shard_of(self, number: int) -> int:
        return self._shards.number(self.windows.positions.position(number))

    def _path(self, shard: int) -> str:
        return f"{self.folder}/{shard // _FILES_PER_FOLDER}/{shard}.json"

    def _read_shard(self, shard: int) -> dict[int, _Entry]:
        record = self.folder and storage.read_checked(self._path(shard))
        if not record or record["space"] != self._identity:
            return {}
        return {n: (c, t if isinstance(t, int) else unpack(t)) for n, c, t in record["windows"]}

    def write_shard(self, shard: int, numbers: Sequence[int]) -> None:
        """Store some windows of a shard. Those that are sound are kept."""
        old = self._read_shard(shard)
        if new := self._compute(numbers, old):
            entries = (old | new).items()
            rows = [(n, c, t if isinstance(t, int) else pack(t)) for n, (c, t) in entries]
            storage.write_checked(self._path(shard), {"space": self._identity, "windows": rows})

    def _compute(self, numbers: Sequence[int], old: dict[int, _Entry]) -> dict[int, _Entry]:
        """Return an entry for each window that lacks one for its present pixels in `old`."""
        new, waiting = dict[int, _Entry](), []
        for number in numbers:
            picture = picture_of(self.chunked, self.space.display, number)
            if (pixels := checksum(picture)) == old.get(number, [None])[0]:
                continue
            if (blank := self.space.blank_number(picture)) is not None:
                new[number] = pixels, blank
            else:
                waiting.append((number, pixels, picture))
        while batch := waiting and waiting[: self.network.batch_size]:
            found = self.network([picture for _, _, picture in batch])
            for (number, pixels, _), tokens in zip(batch, found, strict=True):
                new[number] = pixels, self.space.project(tokens)
            del waiting[: len(batch)]
        return new


def store_tokens(frames: Sequence[Tokens], boxes: Iterable[Box] | None, executor: Executor) -> None:
    """Fill the folders of some frames of one shape, for some boxes of pixels or for all."""
    tasks = list(itertools.product(range(len(frames)), frames[0].shards_for(boxes).items()))
    executor.each("Running the network", _write_shard, frames, tasks)


def _write_shard(frames: Sequence[Tokens], task: tuple[int, tuple[int, list[int]]]) -> None:
    frames[task[0]].write_shard(*task[1])
