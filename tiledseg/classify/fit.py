"""From strokes on any frames to a solution: one route for an index, a model and a movie."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from threadpoolctl import ThreadpoolController

from tiledseg.algorithms.features.scales import Scales
from tiledseg.algorithms.labelling.published import choose_smoothing
from tiledseg.algorithms.labelling.weights import fit_weights
from tiledseg.algorithms.propagation.graph import NeighbourGraph
from tiledseg.algorithms.propagation.samples import LabelledPixels, hash_of
from tiledseg.algorithms.propagation.solvers import solve_guided, solve_published, training_points
from tiledseg.algorithms.selection.pilot import PilotSet
from tiledseg.classify.classifier import Classifier
from tiledseg.classify.published import SmoothedScores
from tiledseg.classify.samples import SampleCache, balance, sample_frame
from tiledseg.classify.solution import Solution
from tiledseg.classify.terms import CELL_TERMS
from tiledseg.classify.terms.base import Lesson
from tiledseg.classify.terms.detail import Detail
from tiledseg.drawn.strokes import Strokes
from tiledseg.options.groups import Solver
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.indexing.ids import IdSource

# Strokes make all classes look equally common, so rare ones would claim every doubtful pixel. The
# full prior would instead lose them, which costs more in IoU. So powers of the areas are used.
_PRIOR_IN_SCORES = 0.5
_PRIOR_IN_BIAS = 0.15
_WEIGHT_PENALTY = 0.7  # Strokes are few and easy, so they move the weights only a little.
_SHARPNESS_PENALTY = 1.0
_BORDER_SHARE = 0.15  # Of an image's pixels, for calibration.
_LONE_STROKE_DOUBT = 0.75  # A few strokes resemble each other more than the rest of their class.
_DOUBT = 2.0  # See `ChunkView.by_own_id`. It gains most where a cohort's images differ.
_LEAST_SCORE = 1e-6  # Keeps smoothing clear of denormal floats, which are slow.

_thread_pools = functools.cache(ThreadpoolController)  # Finding the libraries takes a while.


@dataclass
class Memory:
    """What one fit leaves for the next on the same index, so that a correction is quick."""

    samples: SampleCache = field(default_factory=dict)
    graph: NeighbourGraph | None = None


def fit(
    sources: Sequence[IdSource],
    strokes: Sequence[Strokes],
    solver: Solver,
    executor: Executor,
    *,
    is_cohort: bool = False,
    memory: Memory | None = None,
) -> Solution:
    """Learn from the strokes on some frames, which share their representatives and classes.

    For a cohort, the terms are weighed by leaving out whole images, and otherwise single strokes.
    """
    memory = memory or Memory()
    samples = []
    for number, (source, drawn) in enumerate(zip(sources, strokes, strict=True)):
        for one in sample_frame(source, drawn, executor, {} if number else memory.samples):
            samples.append(_on_frame(one, number, is_cohort))
    first, classes = sources[0], strokes[0].classes
    memory.graph = memory.graph or NeighbourGraph.of(first.representatives)
    labelled = balance(samples, classes, executor.progress)
    return solve(
        memory.graph, first.pilot.set, labelled, first.chunked.scales, solver, len(classes)
    )


def _on_frame(pixels: LabelledPixels, number: int, is_cohort: bool) -> LabelledPixels:
    """Keep equal positions in two frames from making equal choices."""
    if number:
        pixels = replace(pixels, hashes=hash_of(pixels.hashes, number))
    if not is_cohort:  # A stroke that a movie repeats stays one, or it would be tested on itself.
        return pixels
    strokes = hash_of(pixels.strokes, number) if number else pixels.strokes
    return replace(pixels, strokes=strokes, images=pixels.images + number + 1)


def solve(
    graph: NeighbourGraph,
    pilot: PilotSet,
    labelled: LabelledPixels,
    scales: Scales,
    solver: Solver,
    count: int,
) -> Solution:
    """Score the representatives, and fit what takes their scores to the pixels.

    Of the `count` classes, one that has no labelled pixel wins nowhere.
    """
    taught, classes = np.unique(labelled.classes, return_inverse=True)
    labelled = replace(labelled, classes=classes)
    points = training_points(pilot.embedding, labelled)

    def by_id(shares: np.ndarray) -> np.ndarray:
        scores = np.full((count, 1 + len(shares)), _LEAST_SCORE / 10, np.float32)
        scores[taught] = np.maximum(np.pad(shares, [(1, 0), (0, 0)]).T, _LEAST_SCORE)
        return scores

    with _thread_pools().limit(limits=1):  # BLAS's bits depend on its thread count.
        if solver == "published":
            scores = by_id(solve_published(graph, pilot.embedding, labelled))
            smoothing = choose_smoothing(scores[taught], labelled.surroundings, classes, scales)
            return SmoothedScores(scores, points, smoothing)
        fits, held_out_by = labelled.folds()
        spread, areas = solve_guided(graph, pilot, labelled, fits)
        weighted = spread[0] * areas**_PRIOR_IN_SCORES
        scores = by_id(weighted / weighted.sum(axis=-1, keepdims=True))
        lesson = Lesson(labelled, fits, held_out_by, spread, areas, scales)
        return _fit_classifier(lesson, scores, points, taught)


def _fit_classifier(
    lesson: Lesson, scores: np.ndarray, points: np.ndarray, taught: np.ndarray
) -> Classifier:
    """Fit the terms, and weigh each by how well it predicts strokes that it has not seen."""
    labelled, importance = lesson.labelled, lesson.fits[0]
    classes, samples = labelled.classes, labelled.for_terms
    coarse = [kind.fit(samples[kind.name], lesson) for kind in CELL_TERMS if kind.name in samples]
    detail = Detail.fit(samples[Detail.name], lesson)
    fitted = (*coarse, detail)
    inside = np.concatenate([one.inside for one in fitted])
    at_borders = np.concatenate([one.at_borders for one in fitted])
    usual = np.concatenate([one.usual for one in fitted])
    # Every term does well on the strokes that it learned from, so those are tested at borders.
    unseen = np.where(lesson.held_out_by > 0, inside, at_borders)
    weights = fit_weights(unseen, classes, importance, usual, _WEIGHT_PENALTY)
    logits = np.tensordot(weights, np.concatenate([inside, at_borders], axis=2), 1)
    blend = np.r_[(1 - _BORDER_SHARE) * importance, _BORDER_SHARE * importance]
    (sharpness,) = fit_weights(
        logits[None], np.tile(classes, 2), blend, np.ones(1), _SHARPNESS_PENALTY
    )
    sharpness *= 1 - _LONE_STROKE_DOUBT * len(taught) / len(np.unique(labelled.strokes))
    guesses = logits[:, : len(classes)].argmax(axis=0)
    held_out = np.full(len(scores), np.nan)
    held_out[taught] = _recalls(guesses, lesson)
    parts = [part for one in fitted for part in one.term.parts]
    return Classifier(
        scores,
        points,
        tuple(one.term for one in coarse),
        detail.term,
        dict(zip(parts, weights.astype(np.float32).tolist(), strict=True)),
        (_PRIOR_IN_BIAS * np.log(lesson.areas)).astype(np.float32),
        float(sharpness),
        _DOUBT,
        taught,
        held_out=held_out,
        by_image=_scores_by_image(guesses, lesson),
    )


def _recalls(guesses: np.ndarray, lesson: Lesson) -> np.ndarray:
    tested = lesson.labelled.one_hot.T * (lesson.held_out_by > 0)
    right = tested @ (guesses == lesson.labelled.classes)
    return right / np.where(tested.any(axis=1), tested.sum(axis=1), np.nan)


def _scores_by_image(guesses: np.ndarray, lesson: Lesson) -> np.ndarray:
    labelled = lesson.labelled
    scores = np.full(labelled.images.max(), np.nan)
    if not labelled.is_cohort:
        return scores
    for image in range(len(scores)):
        if (rows := (labelled.images == image + 1) & (lesson.held_out_by > 0)).any():
            present = np.unique(labelled.classes[rows])[:, None]
            found, true = guesses[rows] == present, labelled.classes[rows] == present
            scores[image] = np.mean((found & true).sum(axis=1) / (found | true).sum(axis=1))
    return scores
