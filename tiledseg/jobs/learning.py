"""The stages of an index and a solve, over several images or frames at once, keeping no ids."""

import dataclasses
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tiledseg.algorithms.propagation.graph import NeighbourGraph
from tiledseg.algorithms.propagation.samples import hash_of
from tiledseg.classes import LabelClass
from tiledseg.classify.classifier import ClassPredictor, Solution, solve
from tiledseg.classify.connected import join_strokes
from tiledseg.classify.samples import balance, sample_strokes
from tiledseg.drawn.strokes import Strokes
from tiledseg.errors import InputError
from tiledseg.io.hashing import checksum, digest
from tiledseg.label.segmentation import Segmentation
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
class Learned:
    """One embedding and one representative set, and the solve on it."""

    classes: tuple[LabelClass, ...]
    pilot: Pilot
    representatives: np.ndarray
    solution: Solution

    def on(self, chunked: ChunkedImage, name: str, strokes: Strokes | None = None) -> Segmentation:
        """Return the lazy labels of an image. `name` must change with its pixels."""
        if exposure := chunked.exposure:
            name = digest(name, checksum(exposure.gain, exposure.offset))
        source = ComputedIds.of(chunked, self.pilot, self.representatives, name)
        predictor = ClassPredictor(source, self.solution, strokes)
        return Segmentation(source, predictor, self.classes, self.solution.training_points, strokes)


def learn(
    images: Sequence[ChunkedImage],
    strokes: Sequence[Strokes],
    solver: str,
    delta: float | None,
    tile: int | None,
    executor: Executor,
    is_cohort: bool = False,
) -> Learned:
    """Learn from the first images' strokes, which share a class table. Others are only sampled.

    For a cohort, the terms are weighed by leaving out whole images, and otherwise single strokes.
    """
    pilot, novel = fit_pilot(images, delta, executor), list[np.ndarray]()
    for chunked, drawn in itertools.zip_longest(images, strokes):
        rng, chunks = np.random.default_rng(0), chunked.chunks
        anywhere = rng.choice(len(chunks), min(len(chunks), _CHUNKS_PER_IMAGE), replace=False)
        scribbled = rng.permutation(list(drawn.chunks if drawn else ()))[:_CHUNKS_PER_IMAGE]
        numbers, tiles = sorted(map(int, {*anywhere, *scribbled})), choose_tiles(chunked, tile)
        runs = itertools.groupby(numbers, lambda n: tiles.number(chunks[n].start))  # noqa: B023
        selection = ComputedIds.of(chunked, pilot, pilot.set.points).selection
        novel += executor.map("Selecting", _novel_in, selection, [list(run) for _, run in runs])
    points = merge_points(pilot, np.concatenate(novel))
    if len(points) == 1:
        raise InputError("the images are constant, so no stroke can tell their pixels apart")
    samples = []
    for number, (chunked, drawn) in enumerate(zip(images, strokes, strict=False)):
        source = ComputedIds.of(chunked, pilot, points)
        for one in join_strokes(sample_strokes(source, drawn, executor, {})):
            # Equal positions in two images must not make equal choices. But a stroke that is
            # repeated in several frames stays one, or it would be tested against itself.
            salted = ("hashes", "strokes") if is_cohort else ("hashes",)
            hashes = {name: hash_of(getattr(one, name), number) for name in salted if number}
            samples.append(
                dataclasses.replace(one, **hashes, images=one.images + (number + 1) * is_cohort)
            )
    classes, graph = strokes[0].classes, NeighbourGraph.of(points)
    solution = solve(
        graph,
        pilot.set,
        balance(samples, classes, executor.progress),
        images[0].scales,
        solver,
        len(classes),
    )
    return Learned(classes, pilot, points, solution)


def _novel_in(selection: Selection, numbers: list[int]) -> np.ndarray:
    chunks = [selection.chunked.chunks[number] for number in numbers]
    return np.concatenate([selection(selection.chunked.read(one), one)[0].novel for one in chunks])
