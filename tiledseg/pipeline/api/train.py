"""Training: the stages of an index and a solve, over several images at once."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, Unpack

import numpy as np

from tiledseg.algorithms.propagation import NeighbourGraph
from tiledseg.algorithms.samples import hash_of
from tiledseg.classes import MAX_CLASSES, LabelClass, assign_values, default_colour
from tiledseg.errors import InputError
from tiledseg.io.scribbles import check_options
from tiledseg.pipeline.api.build import check_delta
from tiledseg.pipeline.api.index import Solver, check_method, stride_for
from tiledseg.pipeline.api.input_spec import InputSpec
from tiledseg.pipeline.api.model import Model
from tiledseg.pipeline.api.segment import SegmentOptions, split_options
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.execution.staging import shareable
from tiledseg.pipeline.indexing.ids import ComputedIds
from tiledseg.pipeline.indexing.merge import merge_points
from tiledseg.pipeline.indexing.pilot import fit_pilot
from tiledseg.pipeline.indexing.select import Selection
from tiledseg.pipeline.predict.classes import solve
from tiledseg.pipeline.source.chunked_image import ChunkedImage
from tiledseg.pipeline.source.tile_size import choose_tiles
from tiledseg.pipeline.strokes.samples import balance, sample_strokes
from tiledseg.pipeline.strokes.strokes import Strokes, strokes_on
from tiledseg.progress import Note, Progress, silent

_CHUNKS_PER_IMAGE = 128
"""Selected at random from each image, and at most as many again from under its strokes."""


@dataclasses.dataclass(frozen=True)
class TrainingSet:
    """Training pairs that have been read and checked."""

    input_spec: InputSpec
    images: list[ChunkedImage]
    strokes: list[Strokes]
    classes: tuple[LabelClass, ...]

    @classmethod
    def of(
        cls, pairs: Sequence[tuple[Any, Any]], options: Any, stride: int | None, progress: Progress
    ) -> "TrainingSet":
        """Open the pairs at one resolution, and join their classes by name."""
        if not pairs or not all(isinstance(p, tuple | list) and len(p) == 2 for p in pairs):
            raise InputError("give a list of one or more pairs: [(image, scribbles), ...]")
        for_image, for_scribbles = split_options(options)
        check_options(for_scribbles, *(scribbles for _, scribbles in pairs))
        specs = [InputSpec.of(image, for_image) for image, _ in pairs]
        spec = next((one for one in specs if one.unit), specs[0])
        for_image |= dict.fromkeys(("level", "mpp", "channels"))
        alone = [
            ChunkedImage.of(spec.open(image, for_image).image, stride=stride) for image, _ in pairs
        ]
        depth = max(one.scales.depth for one in alone)
        spec = dataclasses.replace(
            spec, depth=depth, stride=stride or max(max(one.stride) for one in alone)
        )
        images = [spec.open(image, for_image) for image, _ in pairs]
        strokes = [
            strokes_on(scribbles, chunked, for_scribbles, progress, fewest_classes=1)
            for chunked, (_, scribbles) in zip(images, pairs, strict=True)
        ]
        for one in strokes:
            for note in one.notes():
                progress(Note(f"{one.location or 'Strokes'}: {note.text}"))
        return cls(spec, images, strokes, _join(strokes, for_scribbles.get("classes") or {}))

    def learn(
        self, solver: Solver, delta: float | None, tile: int | None, executor: Executor
    ) -> Model:
        """Fit one embedding and one representative set, and solve on it."""
        images = [chunked.with_images([shareable(chunked.image)]) for chunked in self.images]
        pilot = fit_pilot(images, delta, executor)
        selections = [Selection(chunked, pilot) for chunked in images]
        novel: list[np.ndarray] = []
        for selection, strokes in zip(selections, self.strokes, strict=True):
            rng, count = np.random.default_rng(0), len(strokes.tiling)
            anywhere = rng.choice(count, min(count, _CHUNKS_PER_IMAGE), replace=False)
            numbers = np.union1d(
                anywhere, rng.permutation(list(strokes.chunks))[:_CHUNKS_PER_IMAGE]
            )
            chunks, tiles = strokes.tiling, choose_tiles(selection.chunked, tile)
            runs = itertools.groupby(numbers.tolist(), lambda n: tiles.number(chunks[n].start))  # noqa: B023
            novel += executor.map("Selecting", _novel_in, selection, [list(run) for _, run in runs])
        points = merge_points(pilot, np.concatenate(novel))
        if len(points) == 1:
            raise InputError("the images are constant, so no stroke can tell their pixels apart")
        samples, positions = [], {entry.name: n for n, entry in enumerate(self.classes)}
        for number, (chunked, strokes) in enumerate(zip(images, self.strokes, strict=True)):
            joined = np.array([positions[entry.name] for entry in strokes.classes])
            for one in sample_strokes(
                ComputedIds(chunked, pilot, points, ""), strokes, executor, {}
            ):
                # Equal positions in two images must not make equal choices.
                hashes = {
                    name: hash_of(getattr(one, name), number) if number else getattr(one, name)
                    for name in ("hashes", "strokes")
                }
                samples.append(dataclasses.replace(one, classes=joined[one.classes], **hashes))
        graph, scales = NeighbourGraph.of(points), images[0].scales
        solution = solve(graph, pilot.set, balance(samples, self.classes), scales, solver)
        return Model(self.classes, self.input_spec, pilot, points, solution)


def train(
    pairs: Sequence[tuple[Any, Any]],
    *,
    solver: Solver = "guided",
    delta: float | None = None,
    stride: int | None = None,
    tile: int | None = None,
    progress: Progress = silent,
    **options: Unpack[SegmentOptions],
) -> Model:
    """Learn from strokes on a few images, for use on many.

    Parameters
    ----------
    pairs : sequence of (image, scribbles)
        Each as `segment` takes it. Classes are joined by name, and a pair need not have them all.
        The first calibrated image sets the resolution, to which the others are resampled.
    solver : {"guided", "published"}
    delta, stride
        See `build_index`.
    tile : int, optional
        Side, in pixels, of one task's work. It changes nothing in the model.
    progress : callable, optional
    **options
        See `ImageOptions` and `ScribbleOptions`. `spacing` is for images that state none.

    Returns
    -------
    Model
    """
    check_method("classes", solver)
    check_delta(delta)
    return TrainingSet.of(list(pairs), options, stride_for(solver, stride), progress).learn(
        solver, delta, tile, Executor(progress)
    )


def _join(strokes: Sequence[Strokes], pinned: Mapping[str, int]) -> tuple[LabelClass, ...]:
    found = {entry.name: entry for one in reversed(strokes) for entry in one.classes}
    if not 2 <= len(found) <= MAX_CLASSES:
        raise InputError(
            f"the pairs have {len(found)} class{'es' * (len(found) > 1)} in all "
            f"({', '.join(list(found)[:8])}); a model needs 2 to {MAX_CLASSES}"
        )
    own = {name: entry.value for name, entry in found.items() if name == str(entry.value)}
    classes = []
    for name, value in assign_values(list(found), own, pinned).items():
        is_chosen = found[name].colour != default_colour(found[name].value)
        classes.append(
            LabelClass(name, value, found[name].colour if is_chosen else default_colour(value))
        )
    return tuple(sorted(classes, key=lambda entry: entry.value))


def _novel_in(selection: Selection, numbers: list[int]) -> np.ndarray:
    chunks = [selection.chunked.chunks[number] for number in numbers]
    return np.concatenate([selection(selection.chunked.read(one), one)[0].novel for one in chunks])
