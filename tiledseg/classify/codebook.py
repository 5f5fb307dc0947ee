"""One set of representatives for several images or frames, found without keeping any ids."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tiledseg.drawn.strokes import Strokes, raster_of
from tiledseg.errors import InputError
from tiledseg.io.hashing import checksum, digest
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.indexing.ids import ComputedIds
from tiledseg.pipeline.indexing.merge import merge_points
from tiledseg.pipeline.indexing.pilot import fit_pilot
from tiledseg.pipeline.indexing.records import Pilot
from tiledseg.pipeline.indexing.select import Selection
from tiledseg.pipeline.source.chunked_image import ChunkedImage
from tiledseg.pipeline.source.tile_size import choose_tiles

_CHUNKS_PER_IMAGE = 128
"""Selected at random from each image, and at most as many again from under its strokes."""


@dataclass(frozen=True)
class Codebook:
    """The embedding, and the representatives ``(n, 16)`` that give any image its ids."""

    pilot: Pilot
    representatives: np.ndarray

    @classmethod
    def of(
        cls,
        images: Sequence[ChunkedImage],
        strokes: Sequence[Strokes],
        delta: float | None,
        tile: int | None,
        executor: Executor,
    ) -> "Codebook":
        """Run the pilot, select and merge. The first images have `strokes`."""
        pilot = fit_pilot(images, delta, executor)
        novel: list[np.ndarray] = []
        for chunked, drawn in itertools.zip_longest(images, strokes):
            selection = ComputedIds.of(chunked, pilot, pilot.set.points).selection
            novel += executor.map("Selecting", _novel_in, selection, _runs(chunked, drawn, tile))
        points = merge_points(pilot, np.concatenate(novel))
        if len(points) == 1:
            raise InputError("the images are constant, so no stroke can tell their pixels apart")
        return cls(pilot, points)

    def ids_of(self, chunked: ChunkedImage, name: str = "") -> ComputedIds:
        """Return an image's source of ids. `name` must change with its pixels."""
        exposure = chunked.exposure
        arrays = (exposure.gain, exposure.offset) if exposure else ()
        name = digest(name, self.pilot.content_hash, checksum(self.representatives, *arrays))
        return ComputedIds.of(chunked, self.pilot, self.representatives, name)


def _runs(chunked: ChunkedImage, drawn: Strokes | None, tile: int | None) -> list[list[int]]:
    """Return the chunks to select in, grouped by tile."""
    rng = np.random.default_rng(0)
    chunks = chunked.chunks
    anywhere = rng.choice(len(chunks), min(len(chunks), _CHUNKS_PER_IMAGE), replace=False)
    scribbled = rng.permutation(list(raster_of(drawn).chunks if drawn else ()))[:_CHUNKS_PER_IMAGE]
    numbers = sorted(map(int, {*anywhere, *scribbled}))
    tiles = choose_tiles(chunked, tile)
    runs = itertools.groupby(numbers, lambda number: tiles.number(chunks[number].start))
    return [list(run) for _, run in runs]


def _novel_in(selection: Selection, numbers: list[int]) -> np.ndarray:
    novel = []
    for number in numbers:
        chunk = selection.chunked.chunks[number]
        record, _ = selection(selection.chunked.read(chunk), chunk)
        novel.append(record.novel)
    return np.concatenate(novel)
