"""From strokes on any frames to a solution: one route for an index, a model and a movie."""

import collections
import functools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from threadpoolctl import ThreadpoolController

from tiledseg.algorithms.labelling.published import choose_smoothing
from tiledseg.algorithms.labelling.weights import fit_weights, fit_weights_robustly
from tiledseg.algorithms.propagation.familiarity import unfamiliarity
from tiledseg.algorithms.propagation.graph import NeighbourGraph
from tiledseg.algorithms.propagation.samples import LabelledPixels, hash_of, uniform
from tiledseg.algorithms.propagation.solvers import solve_guided, solve_published, training_points
from tiledseg.algorithms.survey.calibration import mean_iou
from tiledseg.classify.classifier import Classifier
from tiledseg.classify.guesses import Guesses, one_sided_frames
from tiledseg.classify.priors import bias_of, estimate_areas, with_mild_prior, with_priors
from tiledseg.classify.published import SmoothedScores
from tiledseg.classify.samples import SampleCache, balance, sample_frame
from tiledseg.classify.solution import Solution
from tiledseg.classify.terms import LEARNERS
from tiledseg.classify.terms.base import Lesson
from tiledseg.classify.terms.nearness import nearness_weight
from tiledseg.drawn.strokes import Strokes
from tiledseg.io import storage
from tiledseg.options.groups import SolverOptions
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.indexing.ids import IdSource
from tiledseg.progress import Note, Progress, Step

_NODES_PER_CLASS = 400  # The graph gains nothing from more of the sample.
_NODES_IN_ALL = 6000
_WEIGHT_PENALTY = 0.35  # Strokes are few and easy, so they move the weights only a little.
_UNTESTED_PENALTY = 3.0  # Added if no stroke can be held out, since flexible terms then look best.
_SHARPNESS_PENALTY = 1.0
_BORDER_SHARE = 0.15  # Of an image's pixels, for calibration.
_LONE_STROKE_DOUBT = 0.75  # A few strokes resemble each other more than the rest of their class.
_DOUBT = 2.0  # See `ChunkView.by_own_id`. It gains most where a cohort's images differ.
_LEAST_SCORE = 1e-6  # Keeps smoothing clear of denormal floats, which are slow.
_MOST_WARNINGS = 5

_thread_pools = functools.cache(ThreadpoolController)  # Finding the libraries takes a while.


@dataclass
class Memory:
    """What one fit leaves for the next on the same frames, so that a correction is quick.

    `samples` are by the frame's position among those.
    """

    samples: dict[int, SampleCache] = field(default_factory=lambda: collections.defaultdict(dict))
    graph: NeighbourGraph | None = None


def fit(
    sources: Sequence[IdSource],
    strokes: Sequence[Strokes],
    options: SolverOptions,
    executor: Executor,
    *,
    is_cohort: bool = False,
    memory: Memory | None = None,
) -> Solution:
    """Learn from the strokes on some frames, which share their representatives and classes.

    For a cohort, the terms are weighed by leaving out whole images, and otherwise single strokes.
    """
    memory = memory or Memory()
    memory.graph = memory.graph or NeighbourGraph.of(sources[0].representatives)
    frames = _Frames(sources, strokes, options, executor, is_cohort, memory.graph)
    by_frame = [frames.sample(n, drawn, memory.samples[n]) for n, drawn in enumerate(strokes)]
    counts = np.array([_class_counts(samples, len(strokes[0].classes)) for samples in by_frame])
    if counts.any():
        for number in np.flatnonzero(~counts.any(axis=1)).tolist():
            frames.warn(number, "teach nothing, because they lie where the image has no data.")
    if one_sided := one_sided_frames(counts):
        return _fit_with_guesses(frames, by_frame, one_sided)
    return frames.solve(_joined(by_frame), executor.progress)


@dataclass(frozen=True)
class _Frames:
    """The frames of one fit, by their positions, and how they are sampled and solved."""

    sources: Sequence[IdSource]
    strokes: Sequence[Strokes]
    options: SolverOptions
    executor: Executor
    is_cohort: bool
    graph: NeighbourGraph

    def sample(self, number: int, drawn: Strokes, cache: SampleCache) -> list[LabelledPixels]:
        samples = sample_frame(self.sources[number], drawn, self.executor, cache)
        return [_on_frame(one, number, self.is_cohort) for one in samples]

    def solve(self, samples: Sequence[LabelledPixels], progress: Progress) -> Solution:
        classes = self.strokes[0].classes
        labelled = balance(samples, classes, progress)
        return solve(self.graph, self.sources[0], labelled, self.options, len(classes))

    def warn(self, number: int, text: str) -> None:
        """Say something of a frame's strokes."""
        subject = "Some strokes"
        if location := self.strokes[number].location:
            subject = f"The strokes in {storage.split(location)[1]}"
        image = self.sources[number].chunked.image
        if image.frame_count > 1:
            subject += f" at time point {image.time}"
        self.executor.progress(Note(f"{subject} {text}", is_warning=True))


def _fit_with_guesses(
    frames: _Frames, by_frame: Sequence[list[LabelledPixels]], one_sided: Sequence[int]
) -> Solution:
    """Fit the other frames first, and let their classifier guess beside one-sided strokes."""
    of_others = frames.solve(_joined(by_frame, without=one_sided), _unheard)
    guessed = []
    unfamiliar = []
    for number in one_sided:
        predictor = of_others.on(frames.sources[number], frames.strokes[number])
        guesses = Guesses.of(predictor, frames.executor)
        points = guesses.beside(LabelledPixels.joined(by_frame[number]))
        guessed += frames.sample(number, points, {})
        if guesses.is_unfamiliar:
            unfamiliar.append(number)
    for number in unfamiliar[:_MOST_WARNINGS]:
        frames.warn(
            number,
            "have almost only one class, and their image is unlike the others. If it has other "
            "classes, draw those too.",
        )
    solution = frames.solve(_joined(by_frame) + guessed, frames.executor.progress)

    # An unfamiliar frame stays so, and review comes to it first. Guesses make nothing familiar.
    known = balance(_joined(by_frame, without=unfamiliar), frames.strokes[0].classes, _unheard)
    embedding = frames.sources[0].pilot.set.embedding
    familiar = training_points(embedding, known.take(nodes_among(known)))
    # Guesses pass on what a held-out frame taught, so the scores are those of the first fit.
    by_image = np.full_like(solution.by_image, np.nan)
    by_image[: len(of_others.by_image)] = of_others.by_image
    return replace(
        solution, training_points=familiar, held_out=of_others.held_out, by_image=by_image
    )


def _unheard(event: Step | Note) -> None:
    """Drop the warning that a class is missing, which some of the frames may well lack."""


def _joined(
    by_frame: Sequence[list[LabelledPixels]], without: Collection[int] = ()
) -> list[LabelledPixels]:
    return [one for n, samples in enumerate(by_frame) if n not in without for one in samples]


def _class_counts(samples: Sequence[LabelledPixels], count: int) -> np.ndarray:
    return sum((np.bincount(one.classes, minlength=count) for one in samples), np.zeros(count, int))


def _on_frame(pixels: LabelledPixels, number: int, is_cohort: bool) -> LabelledPixels:
    """Keep equal positions in two frames from making equal choices."""
    if number:
        pixels = replace(pixels, hashes=hash_of(pixels.hashes, number))
    if not is_cohort:  # A stroke that a movie repeats stays one, or it would be tested on itself.
        return pixels
    strokes = hash_of(pixels.strokes, number) if number else pixels.strokes
    return replace(pixels, strokes=strokes, images=pixels.images + number + 1)


def nodes_among(labelled: LabelledPixels) -> np.ndarray:
    """Return which of the sampled pixels join the graph of representatives."""
    return labelled.first_of_each_class(_NODES_PER_CLASS, _NODES_IN_ALL)


def solve(
    graph: NeighbourGraph,
    source: IdSource,
    labelled: LabelledPixels,
    options: SolverOptions,
    count: int,
) -> Solution:
    """Score the representatives, and fit what takes their scores to the pixels.

    Of the `count` classes, one that has no labelled pixel wins nowhere.
    """
    pilot = source.pilot.set
    scales = source.chunked.scales
    taught, classes = np.unique(labelled.classes, return_inverse=True)
    labelled = replace(labelled, classes=classes)
    is_node = nodes_among(labelled)
    nodes = labelled.take(is_node)
    points = training_points(pilot.embedding, nodes)

    def by_id(shares: np.ndarray) -> np.ndarray:
        scores = np.full((count, 1 + len(shares)), _LEAST_SCORE / 10, np.float32)
        scores[taught] = np.maximum(np.pad(shares, [(1, 0), (0, 0)]).T, _LEAST_SCORE)
        return scores

    with _thread_pools().limit(limits=1):  # BLAS's bits depend on its thread count.
        if options.solver == "published":
            scores = by_id(solve_published(graph, pilot.embedding, nodes))
            smoothing = choose_smoothing(scores[taught], nodes.surroundings, nodes.classes, scales)
            return SmoothedScores(scores, points, smoothing)
        kept, held_out_by = labelled.folds(is_node)
        node_weights = nodes.balanced(kept[:, is_node])
        spread, mapped, support = solve_guided(graph, pilot, nodes, points, node_weights)
        areas = estimate_areas(mapped, classes)
        fits = labelled.balanced(kept)
        unfamiliar = unfamiliarity(graph.points, points, pilot.delta)
        scores = by_id(with_priors(spread[0], areas, unfamiliar, support, labelled.scarcity))
        lesson = Lesson(labelled, fits, held_out_by, spread, areas, scales, source.pilot.mix)
        classifier = _fit_classifier(lesson, scores, points, taught)
        return replace(classifier, mild_scores=by_id(with_mild_prior(spread[0], mapped)))


def _fit_classifier(
    lesson: Lesson, scores: np.ndarray, points: np.ndarray, taught: np.ndarray
) -> Classifier:
    """Fit the terms, and weigh each by how well it predicts strokes that it has not seen."""
    labelled = lesson.labelled
    samples = labelled.for_terms
    fitted = [kind.fit(samples[kind.name], lesson) for kind in LEARNERS if kind.name in samples]
    inside = np.concatenate([one.inside for one in fitted])
    at_borders = np.concatenate([one.at_borders for one in fitted])
    usual = np.concatenate([one.usual for one in fitted])

    # Every term does well on the strokes that it learned from, so those are tested at borders.
    border_shares = sum(one.border_shares for one in fitted)
    is_inside = (lesson.held_out_by > 0) & (uniform(labelled.hashes, 7) >= border_shares)
    unseen = np.where(is_inside, inside, at_borders)
    is_untested = lesson.held_out_by == 0
    penalty = _WEIGHT_PENALTY + _UNTESTED_PENALTY * lesson.fits[0] @ is_untested
    values = fit_weights_robustly(unseen, labelled, lesson.fits[0], usual, penalty)
    names = [name for one in fitted for name in one.term.weight_names()]
    weights = dict(zip(names, values.astype(np.float32).tolist(), strict=True))
    terms = tuple(one.term for one in fitted)

    logits = np.tensordot(values, inside, 1)
    guesses = logits.argmax(axis=0)
    held_out = np.full(len(scores), np.nan)
    held_out[taught] = _recalls(guesses, lesson)
    return Classifier(
        scores,
        points,
        terms,
        weights | {"nearness": nearness_weight(terms, weights)},
        bias_of(lesson.areas),
        _sharpness(logits, np.tensordot(values, at_borders, 1), lesson),
        _DOUBT,
        taught,
        held_out=held_out,
        by_image=_scores_by_image(guesses, lesson),
    )


def _sharpness(inside: np.ndarray, at_borders: np.ndarray, lesson: Lesson) -> float:
    """Return the factor that makes the held-out log scores ``(classes, n)`` into probabilities."""
    labelled = lesson.labelled
    importance = np.r_[(1 - _BORDER_SHARE) * lesson.fits[0], _BORDER_SHARE * lesson.fits[0]]
    logits = np.c_[inside, at_borders][None]
    classes = np.tile(labelled.classes, 2)
    (sharpness,) = fit_weights(logits, classes, importance, np.ones(1), _SHARPNESS_PENALTY)
    strokes_per_class = len(np.unique(labelled.strokes)) / len(inside)
    return float(sharpness * (1 - _LONE_STROKE_DOUBT / strokes_per_class))


def _recalls(guesses: np.ndarray, lesson: Lesson) -> np.ndarray:
    """Return the share of each class's held-out pixels that are guessed rightly."""
    tested = np.where(lesson.held_out_by > 0, lesson.labelled.one_hot.T, 0)
    right = tested @ (guesses == lesson.labelled.classes)
    return right / np.where(tested.any(axis=1), tested.sum(axis=1), np.nan)


def _scores_by_image(guesses: np.ndarray, lesson: Lesson) -> np.ndarray:
    """Return the mean IoU on each image's held-out pixels; NaN for one that has none."""
    labelled = lesson.labelled
    scores = np.full(labelled.images.max(), np.nan)
    if not labelled.is_cohort:
        return scores
    for image in range(len(scores)):
        rows = (labelled.images == image + 1) & (lesson.held_out_by > 0)
        if rows.any():
            scores[image] = mean_iou(guesses[rows], labelled.classes[rows], np.ones(rows.sum()))
    return scores
