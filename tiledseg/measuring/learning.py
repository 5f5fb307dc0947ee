"""Learning how to part a population: from its labels alone, or with outlines of some objects."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tiledseg.algorithms.cells import borders, coarse
from tiledseg.algorithms.cells.parting import Parting, Sample, brightness_of
from tiledseg.algorithms.cells.rule import NETWORK_STRIDE, ObjectRule
from tiledseg.box import Box, Tiling, Triple, triple
from tiledseg.classes import LabelClass
from tiledseg.drawn.outlines import Outline, Outlines
from tiledseg.errors import InputError
from tiledseg.label.finishing import Finishing
from tiledseg.measuring.population import Population, border_network, halo_for
from tiledseg.measuring.scene import FINE, Scene, mask_of, read_every
from tiledseg.progress import Note, Progress

_WINDOW = {2: (1, 1024, 1024), 3: (64, 128, 128)}
_LARGEST_RADIUS = {2: 64, 3: 8}  # Of objects of which such a window holds enough.
_CLEARLY_LARGER = 1.25  # A size on a coarser grid, over one that the windows have made too small.
_FEWEST_WINDOWS = 3
_MOST_WINDOWS = 12
_ENOUGH_PIXELS = 200_000  # Of the population, in all windows together.
_MOST_PATCHES = 60
_PATCHES_ELSEWHERE = 8
_PATCH_PERIODS = 10
_LONGEST_PERIOD = (
    128  # In a patch's own pixels. With half of that, cells in DIC are found less well.
)
_GREATEST_ZOOM = 2
# Mean IoUs of outlines with the objects that a watershed finds.
_GOOD_ENOUGH = 0.72
_CLEARLY_BETTER = 0.05
_UNTRUSTED = 0.35
_TRUSTED = 0.5
_LEAST_SHARE_LABELLED = 0.1


class Teaching(NamedTuple):
    """A scene, and the outlines on its image if there are any."""

    scene: Scene
    outlines: Outlines | None


class _Patch(NamedTuple):
    """One plane of a scene, the box around it that a watershed needs, and any outline in it.

    Its rasters have a pixel for each square of `step` pixels, so that large objects cost no more.
    """

    teaching: Teaching
    plane: Box
    around: Box
    step: int
    sample: Sample
    outline: Outline | None

    @property
    def z(self) -> int:
        """The plane's position in the sample."""
        return self.plane.start[0] - self.around.start[0]

    @property
    def outlined(self) -> np.ndarray:
        """The outline's mask ``(y, x)``."""
        assert self.outline
        return _middles(self.outline.over(self.plane)[0], self.step)

    def parted(self, parting: Parting) -> np.ndarray:
        aspect = coarse.aspect_at((1, self.step, self.step), self.teaching.scene.aspect)
        smaller = parting.scaled(1 / self.step**2)
        return smaller(self.sample.mask, self.sample.planes, aspect)[self.z]

    def overlap(self, numbers: np.ndarray) -> float:
        return borders.best_overlap(self.outlined, numbers)


def population_of(
    classes: Sequence[LabelClass], scenes: Sequence[Scene], finishing: Finishing, progress: Progress
) -> Population | None:
    """Return what is to be parted. A model's rule holds, unless others or outlines are given."""
    rule = finishing.rule
    if not classes:
        return None
    if not rule or finishing.outlines or rule.names != tuple(entry.name for entry in classes):
        rule = learn([Teaching(scene, finishing.outlines) for scene in scenes], classes, progress)
    population = Population.of(rule, finishing)
    population.require_partable(scenes[0])
    return population


def learn(
    teachings: Sequence[Teaching], classes: Sequence[LabelClass], progress: Progress
) -> ObjectRule:
    """Find the objects' size. Where a watershed misses the outlines, teach a network."""
    names = tuple(entry.name for entry in classes)
    aspect = teachings[0].scene.aspect
    scenes = [teaching.scene for teaching in teachings]
    samples = _samples(scenes, classes, FINE)
    unaided = _fitted(scenes, classes, samples)
    outlined = [
        (teaching, outline)
        for teaching in teachings
        for outline in (teaching.outlines.objects if teaching.outlines else ())
        if outline.time == teaching.scene.frame.source.chunked.image.time
    ]
    if not outlined:
        return ObjectRule(names, unaided)

    area = float(np.median([outline.mask.sum() for _, outline in outlined]))
    radius = math.sqrt(area / math.pi)
    size = 4 / 3 * area * radius / aspect[0] if aspect[0] else area
    period = round(NETWORK_STRIDE / min(borders.RADIUS / radius, _GREATEST_ZOOM))
    patches = []
    for teaching, outline in outlined[:: math.ceil(len(outlined) / _MOST_PATCHES)]:
        centre = np.add(outline.box.start, outline.box.stop) // 2
        patches.append(_patch(teaching, centre, period, classes, outline))
    _require_labelled(patches, names)

    # Whatever is as large as an outline is no speck.
    small = min(float(outline.mask.sum()) for _, outline in outlined) * size / area
    unaided = dataclasses.replace(unaided, small=min(unaided.small, small))
    by_shape = Parting(size, small=small)
    overlaps = {
        parting: float(np.mean([patch.overlap(patch.parted(parting)) for patch in patches]))
        for parting in (unaided, by_shape, Parting(size, brightness_of(samples), small))
    }
    best = max(overlaps, key=overlaps.__getitem__)
    if overlaps[best] <= overlaps[unaided] + _CLEARLY_BETTER:
        best = unaided
    found = (
        f"A watershed matches the {len(outlined):,} outlines with an IoU of {overlaps[best]:.2f}"
    )
    if overlaps[best] >= _GOOD_ENOUGH:
        progress(Note(f"{found}, so it is used."))
        return ObjectRule(names, best)

    progress(Note(f"{found}, so a network learns their borders."))
    # In clumps, its few successes would teach the network its many failures.
    agreement = 0.0 if unaided.brightness else overlaps[by_shape]
    trust = float(np.clip((agreement - _UNTRUSTED) / (_TRUSTED - _UNTRUSTED), 0, 1))
    others = list(_elsewhere(teachings, period, classes))
    examples = [_example(patch, classes, by_shape) for patch in patches + others]
    network = border_network().trained(examples, len(patches), period / _step_for(period), trust)
    return ObjectRule(names, by_shape, period, network)


def _fitted(scenes: Sequence[Scene], classes: Sequence[LabelClass], fine: list[Sample]) -> Parting:
    """Fit to the `fine` samples, and to ever wider and coarser ones while the objects are large."""
    if not fine:
        return Parting(1.0, small=1.0)
    aspect = scenes[0].aspect
    parting = Parting.fit(fine, aspect)
    small = parting.small  # A coarser grid would miss the smallest.
    step = 1
    while parting.radius(aspect) > step * _LARGEST_RADIUS[3 if aspect[0] else 2]:
        if len(_windows(scenes[0], coarse.stride_of(step, aspect))) == 1:
            break
        step *= 2
        stride = coarse.stride_of(step, aspect)
        if samples := _samples(scenes, classes, stride):
            fit = Parting.fit(samples, coarse.aspect_at(stride, aspect)).scaled(math.prod(stride))
            if fit.size > _CLEARLY_LARGER * parting.size:
                parting = fit
    return dataclasses.replace(parting, small=min(small, parting.small))


def _windows(scene: Scene, stride: Triple) -> Tiling:
    cell = np.multiply(_WINDOW[3 if scene.aspect[0] else 2], stride)
    return Tiling(scene.whole.shape, triple(cell))


def _samples(
    scenes: Sequence[Scene], classes: Sequence[LabelClass], stride: Triple
) -> list[Sample]:
    """Return a few windows that hold the classes. They are the same for any tiles."""
    windows = _windows(scenes[0], stride)
    samples: list[Sample] = []
    for number in np.random.default_rng(0).permutation(len(scenes) * len(windows)).tolist():
        scene, window = scenes[number // len(windows)], windows[number % len(windows)]
        if not scene.frame.is_labelled(window):
            continue
        if mask_of(read_every(scene.labels, window, stride), classes).any():
            samples.append(scene.sample(window, classes, stride))
            is_enough = sum(int(sample.mask.sum()) for sample in samples) >= _ENOUGH_PIXELS
            if len(samples) >= (_FEWEST_WINDOWS if is_enough else _MOST_WINDOWS):
                break
    return samples


def _patch(
    teaching: Teaching,
    centre: np.ndarray,
    period: int,
    classes: Sequence[LabelClass],
    outline: Outline | None = None,
) -> _Patch:
    scene = teaching.scene
    sides = np.minimum(scene.whole.shape, (1, _PATCH_PERIODS * period, _PATCH_PERIODS * period))
    step = _step_for(period)
    sides[1:] -= sides[1:] % step
    corner = np.clip(centre - sides // 2, 0, scene.whole.shape - sides)
    plane = Box(triple(corner), triple(corner + sides))
    depth, _, _ = halo_for(period / 2, scene.aspect)
    around = plane.grown((depth, 0, 0)) & scene.whole
    mask, is_labelled, planes = scene.sample(around, classes)
    squares = planes.reshape(*planes.shape[:2], -1, step, sides[2] // step, step)
    sample = Sample(_middles(mask, step), _middles(is_labelled, step), squares.mean(axis=(3, 5)))
    return _Patch(teaching, plane, around, step, sample, outline)


def _step_for(period: int) -> int:
    return math.ceil(period / _LONGEST_PERIOD)


def _middles(raster: np.ndarray, step: int) -> np.ndarray:
    """Return the middle pixel of each square of `step` pixels in y and x."""
    return raster[..., step // 2 :: step, step // 2 :: step].copy()


def _elsewhere(
    teachings: Sequence[Teaching], period: int, classes: Sequence[LabelClass]
) -> Iterator[_Patch]:
    """Yield patches from anywhere, which show the backgrounds that lie far from the outlines."""
    rng = np.random.default_rng(0)
    for teaching in itertools.islice(itertools.cycle(teachings), _PATCHES_ELSEWHERE):
        yield _patch(teaching, rng.integers(teaching.scene.whole.shape), period, classes)


def _require_labelled(patches: Sequence[_Patch], names: Sequence[str]) -> None:
    on_outlines = [patch.sample.mask[patch.z][patch.outlined] for patch in patches]
    shares = [is_labelled.mean() for is_labelled in on_outlines if is_labelled.size]
    if np.mean(shares) < _LEAST_SHARE_LABELLED:
        raise InputError(
            f"only {np.mean(shares):.0%} of the outlines' area is labelled as {', '.join(names)}; "
            "check that they are of this image and its regions, and that `split=` names their class"
        )


def _example(patch: _Patch, classes: Sequence[LabelClass], parting: Parting) -> borders.Example:
    frame, outlines = patch.teaching.scene.frame, patch.teaching.outlines
    time = frame.source.chunked.image.time
    blank = np.zeros(patch.plane.shape[1:], np.int32)
    drawn = frame.strokes.read(patch.plane) if frame.strokes else None
    signs = np.array([0, *(1 if entry in classes else -1 for entry in frame.classes)])
    numbers = outlines.numbers_in(time, patch.plane) if outlines else blank
    return borders.Example(
        planes=patch.sample.planes[:, patch.z],
        mask=patch.sample.mask[patch.z],
        is_labelled=patch.sample.is_labelled[patch.z],
        outlines=_middles(numbers, patch.step),
        strokes=signs[_middles(blank if drawn is None else drawn[0], patch.step)],
        parted=patch.parted(parting),
        centre=_centre_of(patch),
    )


def _centre_of(patch: _Patch) -> tuple[float, float]:
    box = patch.outline.box if patch.outline else patch.plane
    _, y, x = (np.add(box.start, box.stop) / 2 - patch.plane.start) / patch.step
    return y, x
