"""Training: the stages of an index and a solve, over several images at once."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Unpack

import numpy as np

from tiledseg.algorithms.propagation import NeighbourGraph
from tiledseg.classes import MAX_CLASSES, LabelClass, assign_values, default_colour
from tiledseg.errors import InputError
from tiledseg.pipeline.building import check_delta
from tiledseg.pipeline.classes_mode import solve
from tiledseg.pipeline.copies import shareable
from tiledseg.pipeline.index import Solver, check_method
from tiledseg.pipeline.matching import Matcher
from tiledseg.pipeline.merge import merge_points
from tiledseg.pipeline.model import Model
from tiledseg.pipeline.pilot import fit_pilot
from tiledseg.pipeline.reader import Reader
from tiledseg.pipeline.runner import Runner
from tiledseg.pipeline.sampling import ChunkSample, balance, sample_strokes
from tiledseg.pipeline.segmenting import SegmentOptions, split_options
from tiledseg.pipeline.select import Selection
from tiledseg.pipeline.standard import Standard
from tiledseg.pipeline.strokes import Strokes, scan_strokes
from tiledseg.progress import Progress, silent

_CHUNKS_PER_IMAGE = 128
"""Selected at random from each image, and at most as many again from under its strokes."""


@dataclasses.dataclass(frozen=True)
class Lesson:
    """Training pairs that have been read and checked."""

    standard: Standard
    readers: list[Reader]
    strokes: list[Strokes]
    classes: tuple[LabelClass, ...]

    @classmethod
    def of(cls, pairs: Sequence[tuple[Any, Any]], options: Any, progress: Progress) -> "Lesson":
        """Open the pairs at one resolution, and join their classes by name."""
        if not pairs or not all(isinstance(p, tuple | list) and len(p) == 2 for p in pairs):
            raise InputError("give a list of one or more pairs: [(image, scribbles), ...]")
        for_image, for_scribbles = split_options(options)
        standards = [Standard.of(image, for_image) for image, _ in pairs]
        standard = next((one for one in standards if one.unit), standards[0])
        for_image |= dict.fromkeys(("level", "mpp", "channels"))
        images = [standard.reader(image, for_image).image for image, _ in pairs]
        depth = max(Reader.of(image).scales.depth for image in images)
        standard = dataclasses.replace(standard, depth=depth)
        readers = [standard.reader(image, for_image) for image, _ in pairs]
        strokes = [
            scan_strokes(scribbles, reader, for_scribbles, progress, fewest_classes=1)
            for reader, (_, scribbles) in zip(readers, pairs, strict=True)
        ]
        return cls(standard, readers, strokes, _join(strokes, for_scribbles.get("classes") or {}))

    def learn(self, solver: Solver, delta: float | None, runner: Runner) -> Model:
        """Fit one embedding and one representative set, and solve on it."""
        readers = [reader.with_images([shareable(reader.image)]) for reader in self.readers]
        pilot = fit_pilot(readers, delta, runner)
        selections = [Selection(reader, pilot) for reader in readers]
        novel: list[np.ndarray] = []
        for selection, strokes in zip(selections, self.strokes, strict=True):
            rng, count = np.random.default_rng(0), len(strokes.tiling)
            anywhere = rng.choice(count, min(count, _CHUNKS_PER_IMAGE), replace=False)
            numbers = np.union1d(
                anywhere, rng.permutation(list(strokes.chunks))[:_CHUNKS_PER_IMAGE]
            )
            novel += runner.map("Selecting", _novel_in, selection, numbers.tolist())
        points = merge_points(pilot, np.concatenate(novel))
        if len(points) == 1:
            raise InputError("the images are constant, so no stroke can tell their pixels apart")
        samples: dict[str, list[ChunkSample]] = {entry.name: [] for entry in self.classes}
        for selection, strokes in zip(selections, self.strokes, strict=True):
            by_class = sample_strokes(Matcher(selection, points), strokes, runner, {})
            for entry, found in zip(strokes.classes, by_class, strict=True):
                samples[entry.name] += found
        labelled, surroundings = balance(list(samples.values()), self.classes)
        graph, scales = NeighbourGraph.of(points), readers[0].scales
        solution = solve(graph, pilot.set, labelled, surroundings, scales, solver)
        return Model(self.classes, self.standard, pilot, points, solution)


def train(
    pairs: Sequence[tuple[Any, Any]],
    *,
    solver: Solver = "guided",
    delta: float | None = None,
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
    delta : float, optional
    progress : callable, optional
    **options
        See `ImageOptions` and `ScribbleOptions`. `spacing` is for images that state none.

    Returns
    -------
    Model
    """
    check_method("classes", solver)
    check_delta(delta)
    return Lesson.of(list(pairs), options, progress).learn(solver, delta, Runner(progress))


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


def _novel_in(selection: Selection, number: int) -> np.ndarray:
    chunk = selection.reader.chunks[number]
    return selection(selection.reader.read(chunk), chunk)[0].novel
