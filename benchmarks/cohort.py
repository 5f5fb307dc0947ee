"""A model on images that it has not seen: accuracy, unfamiliarity, places and memory."""

import functools
import shutil
from pathlib import Path

import dask
import numpy as np
from PIL import Image, ImageDraw
from scipy.stats import spearmanr

import tiledseg
from benchmarks import peers
from benchmarks.accuracy import workers
from benchmarks.cases import SKIN, Case, axes_of, load_cases, mean_iou
from benchmarks.measure import measure
from benchmarks.report import print_table

_WATER = 5
_OURS = {"tiledseg": None, "tiledseg, `pretrained`": "pretrained"}


def transfer(name: str, halves: tuple[list[Case], list[Case]]) -> list[tuple[float, float, float]]:
    """Learn from one half's strokes; return the other's IoU, real error and expected error."""
    known, unseen = halves
    if name in _OURS:
        with dask.config.set(scheduler="synchronous"):
            axes = axes_of(known[0].image)
            pairs = [(case.image, case.scribbles) for case in known]
            model = tiledseg.train(pairs, features=_OURS[name], axes=axes)
            results = (model.apply(case.image, axes=axes) for case in unseen)
            found = [(result.labels.compute(), result.expected_error) for result in results]
    else:
        peer = peers.FORESTS[name]
        forest = peer.fit([(peer.features(case.image), case.scribbles) for case in known])
        found = [(peer.predict(forest, peer.features(case.image)), np.nan) for case in unseen]
    learned = np.unique(np.concatenate([case.scribbles.ravel() for case in known]))
    scores = []
    for (labels, expected), case in zip(found, unseen, strict=True):
        scribbles = np.where(np.isin(case.scribbles, learned), case.scribbles, 0)
        error = float(np.mean((labels != case.truth)[case.truth > 0]))
        scores.append((mean_iou(labels, scribbles, case.truth), error, expected))
    return scores


def with_ink(image: np.ndarray) -> np.ndarray:
    """Return a picture with a marker's stroke over about 3% of it."""
    picture = Image.fromarray(image)
    height, width = image.shape[:2]
    ends = [0.2 * width, 0.3 * height, 0.7 * width, 0.6 * height]
    ImageDraw.Draw(picture).line(ends, (20, 90, 60), height // 20)
    return np.asarray(picture)


def _accuracy(sets: dict[str, list[Case]]) -> None:
    splits = [
        (cases[first::2], cases[1 - first :: 2]) for cases in sets.values() for first in (0, 1)
    ]
    rows, correlations = {}, {}
    with workers() as pool:
        for name in (*_OURS, "skimage-forest", "ilastik-style-tuned"):
            found = list(pool.map(functools.partial(transfer, name), splits))
            scores = {s: np.array(found[2 * n] + found[2 * n + 1]) for n, s in enumerate(sets)}
            means = {s: float(values[:, 0].mean()) for s, values in scores.items()}
            rows[name] = means | {"mean": float(np.mean(list(means.values())))}
            if name in _OURS:
                scores["pooled"] = np.concatenate(list(scores.values()))
                correlations[name] = {s: float(spearmanr(v[:, 1:])[0]) for s, v in scores.items()}
    print_table("Mean IoU on the other half", rows)
    print_table("Rank correlation of expected with real error", correlations, 2)


def _unfamiliarity(sets: dict[str, list[Case]]) -> None:
    rows = {}
    for name in ("histo-glas", "histo-glomeruli"):
        known, unseen = sets[name][::2], sets[name][1::2]
        model = tiledseg.train([(case.image, case.scribbles) for case in known])
        groups = {
            "trained on, most": (max, [case.image for case in known]),
            "unseen, most": (max, [case.image for case in unseen]),
            "with ink, least": (min, [with_ink(case.image) for case in unseen]),
            "aerial, least": (min, [case.image for case in sets["aerial"]]),
        }
        rows[name] = {
            group: pick(100 * model.apply(image).unfamiliar_share for image in images)
            for group, (pick, images) in groups.items()
        }
    print_table("Unfamiliar pixels, %", rows, 2)


def _places(cases: list[Case]) -> None:
    rows = {}
    for case in (case for case in cases if (case.scribbles == _WATER).any()):
        without_water = np.where(case.scribbles == _WATER, 0, case.scribbles)
        places = tiledseg.segment(case.image, without_water).places
        ranks = 1 + np.flatnonzero(case.truth[*places.T] == _WATER)
        share = 100 * float(np.mean(case.truth == _WATER))
        rows[case.name] = {
            "water, %": share,
            "places on water": ", ".join(map(str, ranks)) or "none",
        }
    print_table("Water left unscribbled", rows, 1)


def _memory(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    tiledseg.train([SKIN]).save(folder / "model")
    slides = [shutil.copy(SKIN[0], folder / f"slide-{number}.svs") for number in range(20)]
    rows = {}
    for count in (2, 20):
        command = ("apply", folder / "model", *slides[:count], "-o", folder / f"first-{count}")
        usage = measure("-m", "tiledseg", *command)
        rows[f"{count} slides"] = {"seconds": usage.seconds, "peak MB": usage.megabytes}
    print_table("tiledseg apply", rows, 1)


def run(folder: Path) -> None:
    """Print the four tables."""
    sets: dict[str, list[Case]] = {}
    for case in load_cases("classes"):
        sets.setdefault(case.set, []).append(case)
    _accuracy({name: cases for name, cases in sets.items() if len(cases) > 1})
    _unfamiliarity(sets)
    _places(sets["aerial"])
    _memory(folder / "cohort")
