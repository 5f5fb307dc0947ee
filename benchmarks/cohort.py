"""A model on images that it has not seen: accuracy, unfamiliarity, places and memory."""

import functools
import shutil
from pathlib import Path

import dask
import numpy as np
from PIL import Image, ImageDraw

import tiledseg
from benchmarks import peers
from benchmarks.accuracy import workers
from benchmarks.cases import SKIN, Case, load_cases, mean_iou
from benchmarks.measure import measure
from benchmarks.report import print_table

_WATER = 5


def transfer(name: str, halves: tuple[list[Case], list[Case]]) -> list[float]:
    """Learn from one half's strokes, and score each image of the other on the classes learned."""
    known, unseen = halves
    if name == "tiledseg":
        with dask.config.set(scheduler="synchronous"):
            model = tiledseg.train([(case.image, case.scribbles) for case in known])
            found = [model.apply(case.image).labels.compute() for case in unseen]
    else:
        peer = peers.FORESTS[name]
        forest = peer.fit([(peer.features(case.image), case.scribbles) for case in known])
        found = [peer.predict(forest, peer.features(case.image)) for case in unseen]
    learned = np.unique(np.concatenate([case.scribbles.ravel() for case in known]))
    return [
        mean_iou(labels, case.scribbles * np.isin(case.scribbles, learned), case.truth)
        for labels, case in zip(found, unseen, strict=True)
    ]


def with_ink(image: np.ndarray) -> np.ndarray:
    """Return a picture with a marker's stroke over about 3% of it."""
    picture, (height, width) = Image.fromarray(image), image.shape[:2]
    ends = [0.2 * width, 0.3 * height, 0.7 * width, 0.6 * height]
    ImageDraw.Draw(picture).line(ends, (20, 90, 60), height // 20)
    return np.asarray(picture)


def _accuracy(sets: dict[str, list[Case]]) -> None:
    splits = [
        (cases[first::2], cases[1 - first :: 2]) for cases in sets.values() for first in (0, 1)
    ]
    rows = {}
    with workers() as pool:
        for name in ("tiledseg", "skimage-forest", "ilastik-style-tuned"):
            scores = list(pool.map(functools.partial(transfer, name), splits))
            means = [float(np.mean(a + b)) for a, b in zip(scores[::2], scores[1::2], strict=True)]
            rows[name] = dict(zip(sets, means, strict=True)) | {"mean": float(np.mean(means))}
    print_table("Mean IoU on the other half", rows)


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
        places = tiledseg.segment(case.image, case.scribbles * (case.scribbles != _WATER)).places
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
    _accuracy(sets)
    _unfamiliarity(sets)
    _places(sets["aerial"])
    _memory(folder / "cohort")
