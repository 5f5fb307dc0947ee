"""A model on images that it has not seen: accuracy, unfamiliarity, places and memory."""

import collections
import dataclasses
import functools
import itertools
import shutil
from pathlib import Path

import dask
import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage
from scipy.stats import spearmanr

import tiledseg
from benchmarks import peers
from benchmarks.accuracy import workers
from benchmarks.cases import SKIN, Case, axes_of, load_cases, mean_iou, simulate_strokes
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


def one_class(pair: tuple[Case, Case]) -> list[tuple[str, float]]:
    """Return the change in an image's mean IoU, once a model of another gets one class on it."""
    known, new = pair
    axes = axes_of(known.image)

    def labels(*more: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        pairs = [(known.image, known.scribbles), *more]
        with dask.config.set(scheduler="synchronous"):
            model = tiledseg.train(pairs, axes=axes, progress=lambda event: None)
            return model.apply(new.image, axes=axes).labels.compute()

    before = labels()
    values = np.intersect1d(known.scribbles, new.scribbles)[1:]
    drawn = [("All strokes of a class", new.scribbles * (new.scribbles == one)) for one in values]
    drawn.append(("Two strokes in the widest error", _in_widest_error(new, before, values)))
    start = mean_iou(before, new.scribbles, new.truth)
    return [
        (kind, mean_iou(labels((new.image, strokes)), new.scribbles, new.truth) - start)
        for kind, strokes in drawn
    ]


def _in_widest_error(case: Case, labels: np.ndarray, values: np.ndarray) -> np.ndarray:
    missed = [(case.truth == value) & (labels != value) for value in values]
    depths = np.max([ndimage.distance_transform_edt(mask) for mask in missed], axis=0)
    middle = np.unravel_index(depths.argmax(), depths.shape)
    regions, _ = ndimage.label((case.truth == case.truth[middle]) & (labels != case.truth))
    truth = case.truth * (regions == regions[middle])
    return simulate_strokes(dataclasses.replace(case, truth=truth, scribbles=truth), 2, seed=0)


def only_class(pair: tuple[Case, Case]) -> list[tuple[float, float]]:
    """Return the share that is right before and after strokes, on images that have one class.

    Each is the largest square of a class, mirrored outwards. Only those with errors count.
    """
    known, new = pair
    axes = axes_of(known.image)
    pairs = [(known.image, known.scribbles)]
    model = tiledseg.train(pairs, axes=axes, progress=lambda event: None)
    shares = []
    for value in np.intersect1d(known.scribbles, new.scribbles)[1:]:
        depths = ndimage.distance_transform_cdt(np.pad(new.truth == value, 1))[1:-1, 1:-1]
        y, x = np.unravel_index(depths.argmax(), depths.shape)
        half = min(depths.max() - 1, 128)
        if half < 32:
            continue
        square = new.image[y - half : y + half, x - half : x + half]
        padding = [(0, 256 - 2 * half)] * 2 + [(0, 0)] * (square.ndim - 2)
        image = np.pad(square, padding, "symmetric")
        strokes = np.zeros((256, 256), np.uint8)
        strokes[20:23, 10:150] = strokes[100:220, 50:53] = value
        again = tiledseg.train([*pairs, (image, strokes)], axes=axes, progress=lambda event: None)
        before, after = (
            np.mean(one.apply(image, axes=axes).labels == value) for one in (model, again)
        )
        if before < 0.9:
            shares.append((float(before), float(after)))
    return shares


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


def _one_class(sets: dict[str, list[Case]]) -> None:
    pairs = [pair for cases in sets.values() for pair in itertools.pairwise(cases[::-1])]
    changes = collections.defaultdict(list)
    with workers() as pool:
        for kind, change in itertools.chain(*pool.map(one_class, pairs)):
            changes[kind].append(change)
        before, after = np.transpose([*itertools.chain(*pool.map(only_class, pairs))])
    rows = {
        kind: {
            "cases": len(values),
            "mean": float(np.mean(values)),
            "worst": min(values),
            "gain 0.05": sum(value > 0.05 for value in values),
            "lose 0.05": sum(value < -0.05 for value in values),
        }
        for kind, values in changes.items()
    }
    print_table("Change in mean IoU from one class on a new image", rows)
    right = {"cases": len(before), "before": before.mean(), "after": after.mean()}
    print_table("Pixels that are right", {"An image that has only that class": right}, 2)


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
    """Print the five tables."""
    sets: dict[str, list[Case]] = {}
    for case in load_cases("classes"):
        sets.setdefault(case.set, []).append(case)
    _accuracy({name: cases for name, cases in sets.items() if len(cases) > 1})
    _one_class(sets)
    _unfamiliarity(sets)
    _places(sets["aerial"])
    _memory(folder / "cohort")
