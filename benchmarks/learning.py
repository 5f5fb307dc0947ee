"""How well the classifier learns: against simple peers, from corrections, and without each term."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest import mock

import dask
import numpy as np
from scipy import ndimage
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from threadpoolctl import threadpool_limits

import tiledseg
from benchmarks import peers
from benchmarks.accuracy import ours, workers
from benchmarks.cases import Case, axes_of, by_set, load_cases, mean_iou
from benchmarks.generated import scene
from benchmarks.report import print_table
from tiledseg.algorithms.propagation.samples import LabelledPixels
from tiledseg.classify import fit
from tiledseg.classify.terms.context import Context
from tiledseg.classify.terms.detail import Detail

Labeller = Callable[[np.ndarray], np.ndarray]

_SCENES = 80
_ROUNDS = 8
_STROKES_PER_ROUND = 8
_HALF_LENGTH = 20
_WEIGHTS = [*Context.weight_names(), *Detail.weight_names()]
_SWITCHES = {
    "nearness": ("tiledseg.classify.terms.nearness._STRENGTH", 0.0),
    "simulated borders": ("tiledseg.classify.terms.detail._BORDER_SHARE", 0.0),
    "the prior for the unfamiliar": ("tiledseg.classify.priors._PRIOR_WHEN_UNFAMILIAR", 0.0),
    "doubt of hard strokes": ("tiledseg.algorithms.labelling.weights._REWEIGHINGS", 0),
    "fitted weights": ("tiledseg.classify.fit._WEIGHT_PENALTY", 1e6),
}


def best_simple_score(case: Case) -> float:
    """Return the best mean IoU of a forest or of discriminants, on pixels or on three blurs too."""
    blurs = [ndimage.gaussian_filter(case.image, (sigma, sigma, 0)) for sigma in (1, 3, 9)]
    is_drawn = case.scribbles > 0
    scores = []
    for table in (case.image, np.dstack([case.image, *blurs])):
        for learner in (RandomForestClassifier(20, random_state=0), LinearDiscriminantAnalysis()):
            learner.fit(table[is_drawn], case.scribbles[is_drawn])
            labels = learner.predict(table.reshape(is_drawn.size, -1)).reshape(is_drawn.shape)
            scores.append(mean_iou(labels, case.scribbles, case.truth))
    return max(scores)


def regret(seed: int) -> float:
    """Return how far the best simple peer is ahead on a generated scene."""
    case = scene(seed)
    labels = ours(case.image, case.scribbles)
    return best_simple_score(case) - mean_iou(labels, case.scribbles, case.truth)


def regrets(folder: Path) -> None:
    """Look for scenes in which a ten-line script would do better."""
    with workers() as pool:
        found = np.array(list(pool.map(regret, range(_SCENES))))
    row = {"share over 0.05": np.mean(found > 0.05), "worst": found.max(), "mean": found.mean()}
    print_table("Regret on generated scenes", {"tiledseg": row})


def _corrected(
    strokes: np.ndarray, labels: np.ndarray, truth: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Add a round of bars, each across or down from a wrong pixel. Broad errors are seen first."""
    strokes = strokes.copy()
    is_wrong = (labels != truth) & np.isin(truth, strokes[strokes > 0]) & (strokes == 0)
    notice = np.where(is_wrong, ndimage.distance_transform_edt(is_wrong).clip(0, 4) ** 2, 0)
    notice /= np.sqrt(np.bincount(truth.ravel()))[truth]
    for pixel in rng.choice(truth.size, _STROKES_PER_ROUND, p=notice.ravel() / notice.sum()):
        place = np.unravel_index(pixel, truth.shape)
        bars = []
        for height, width in ((1, _HALF_LENGTH), (_HALF_LENGTH, 1)):
            top, left = max(place[0] - height, 0), max(place[1] - width, 0)
            bar = np.zeros(truth.shape, np.bool_)
            bar[top : place[0] + height + 1, left : place[1] + width + 1] = True
            pieces, _ = ndimage.label(bar & (truth == truth[place]))
            bars.append(pieces == pieces[place])
        strokes[max(bars, key=lambda bar: is_wrong[bar].sum())] = truth[place]
    return strokes


def _curve(label: Labeller, case: Case) -> list[float]:
    rng = np.random.default_rng(0)
    strokes = case.scribbles
    scores = []
    for _ in range(_ROUNDS + 1):
        labels = label(strokes)
        scores.append(mean_iou(labels, strokes, case.truth))
        strokes = _corrected(strokes, labels, case.truth, rng)
    return scores


def _curves_of(case: Case) -> list[list[float]]:
    forest = peers.FORESTS["ilastik-style-tuned"]
    features = forest.features(case.image)

    def by_forest(strokes: np.ndarray) -> np.ndarray:
        shares = forest.scores(forest.fit([(features, strokes)]), features)
        return np.unique(strokes[strokes > 0])[shares.argmax(axis=2)]

    with dask.config.set(scheduler="synchronous"), threadpool_limits(1):
        index = tiledseg.build_index(case.image, axes=axes_of(case.image))
        by_us = _curve(lambda strokes: index.segment(strokes).labels.compute(), case)
        return [by_us, _curve(by_forest, case)]


def curves(folder: Path) -> None:
    """Correct each set's first case in rounds, for tiledseg and for a forest."""
    cases = list({case.set: case for case in reversed(load_cases("classes"))}.values())
    with workers() as pool:
        scores = np.array(list(pool.map(_curves_of, cases)))
    rows = {}
    for name, own in zip(("tiledseg", "ilastik-style-tuned"), scores.swapaxes(0, 1), strict=True):
        means = own.mean(axis=0)
        rows[name] = {str(_STROKES_PER_ROUND * n): means[n] for n in (0, 1, 2, 4, _ROUNDS)}
        rows[name]["share of rounds that lose 0.01"] = np.mean(np.diff(own) < -0.01)
        rows[name]["sets behind by 0.01"] = np.sum(own[:, -1] < scores[..., -1].max(axis=1) - 0.01)
    print_table("Mean IoU after some corrections", rows)


@contextlib.contextmanager
def _without(name: str) -> Iterator[None]:
    """Switch off a term or a step. The other weights are fitted again."""
    if name in _SWITCHES:
        with mock.patch(*_SWITCHES[name]):
            yield
        return
    kept = np.array(_WEIGHTS) != name
    weigh = fit.fit_weights_robustly

    def weigh_the_rest(
        terms: np.ndarray,
        pixels: LabelledPixels,
        share: np.ndarray,
        usual: np.ndarray,
        penalty: float,
    ) -> np.ndarray:
        weights = np.zeros(len(usual))
        weights[kept] = weigh(terms[kept], pixels, share, usual[kept], penalty)
        return weights

    with mock.patch.object(fit, "fit_weights_robustly", weigh_the_rest):
        yield


def _scores_without(names: list[str], case: Case) -> list[float]:
    scores = []
    with dask.config.set(scheduler="synchronous"):
        index = tiledseg.build_index(case.image, axes=axes_of(case.image))
        for name in names:
            with _without(name):
                labels = index.segment(case.scribbles).labels.compute()
            scores.append(mean_iou(labels, case.scribbles, case.truth))
    return scores


def _with_sloppy_strokes(case: Case) -> Case:
    """Widen the strokes by two pixels each way, and miss by three, so that they cross borders."""
    widened = ndimage.grey_dilation(case.scribbles, size=5)
    return dataclasses.replace(case, scribbles=ndimage.shift(widened, (2, 2), order=0))


def ablation(folder: Path) -> None:
    """Leave out each term in turn."""
    names = ["nothing", *_WEIGHTS, *_SWITCHES]
    cases = load_cases("classes")
    score = functools.partial(_scores_without, names)
    with workers() as pool:
        on_images = np.array(list(pool.map(score, cases))).T
        on_sloppy = np.array(list(pool.map(score, map(_with_sloppy_strokes, cases)))).T
        on_scenes = np.array(list(pool.map(score, map(scene, range(_SCENES))))).T
    rows = {}
    for name, images, sloppy, scenes in zip(names, on_images, on_sloppy, on_scenes, strict=True):
        changes = by_set(cases, list(images - on_images[0]))
        rows[f"Without {name}"] = {
            "images": changes["mean"],
            "worst set": min(changes.values()),
            "sloppy strokes": by_set(cases, list(sloppy - on_sloppy[0]))["mean"],
            "scenes": np.mean(scenes - on_scenes[0]),
            "worst scene": np.min(scenes - on_scenes[0]),
        }
    print_table("Change in mean IoU", rows)
