"""Mean IoU, area error and CPU time on the images with truth, beside the peers."""

import functools
import itertools
import json
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import dask
import numpy as np
from scipy import ndimage
from skimage import measure
from threadpoolctl import threadpool_limits

import tiledseg
from benchmarks import peers
from benchmarks.cases import (
    Case,
    area_error,
    axes_of,
    best_recorded_peer,
    by_set,
    calibration_error,
    load_cases,
    mean_iou,
    simulate_strokes,
)
from benchmarks.report import print_table

_DENSITIES = (1, 3, 9)
_BEST_PEERS = {"classes": "ilastik-style-tuned", "objects": "watershed"}
_FRESH_SEEDS = (2026, 2027, 2028)  # No setting was chosen on strokes from these.


def ours(image: np.ndarray, mask: np.ndarray, **method: str) -> np.ndarray:
    """Segment with the defaults, on one thread."""
    with dask.config.set(scheduler="synchronous"):
        return tiledseg.segment(image, mask, axes=axes_of(image), **method).labels.compute()


def methods_for(mode: str, optional: Iterable[str]) -> dict[str, peers.Method | peers.Program]:
    """Return both of our solvers, and the peers, with those of `optional` that are installed."""
    return {
        "tiledseg": functools.partial(ours, mode=mode),
        "tiledseg, published": functools.partial(ours, mode=mode, solver="published"),
        **(peers.FORESTS | peers.installed(optional) if mode == "classes" else peers.CONNECTED),
    }


def score(method: peers.Method | peers.Program, case: Case) -> tuple[float, float, float]:
    """Return the mean IoU, the area error, and the CPU seconds."""
    with threadpool_limits(1):
        labels, seconds = peers.timed(method, case.image, case.scribbles)
    known = labels, case.scribbles, case.truth
    return mean_iou(*known), area_error(*known), seconds


def workers() -> ProcessPoolExecutor:
    """Return a process for each core, since cases are independent."""
    return ProcessPoolExecutor(mp_context=get_context("spawn"))


def given_strokes(folder: Path, optional: Iterable[str] = ()) -> None:
    """Score every method on the strokes that come with the images."""
    for mode in ("classes", "objects"):
        rows = {}
        all_cases = load_cases(mode)
        with workers() as pool:
            for name, method in methods_for(mode, optional).items():
                cases = [c for c in all_cases if name != "grabcut" or c.set.startswith("grabcut")]
                ious, errors, seconds = zip(
                    *pool.map(functools.partial(score, method), cases), strict=True
                )
                rows[name] = by_set(cases, ious) | {
                    "area error": by_set(cases, errors)["mean"],
                    "CPU ns per pixel": 1e9 * sum(seconds) / sum(c.truth.size for c in cases),
                }
                if len(cases) < len(all_cases):
                    del rows[name]["mean"]
        rows["best recorded peer"] = best_recorded_peer(mode)
        print_table(f"Mean IoU, {mode} mode", rows)
        (folder / f"{mode}.json").write_text(json.dumps(rows))


def score_fresh(mode: str, case: Case) -> np.ndarray:
    """Return our mean IoU and calibration error, and the best peer's, at each density."""
    forest = peers.FORESTS[_BEST_PEERS["classes"]]
    scores = []
    with dask.config.set(scheduler="synchronous"), threadpool_limits(1):
        index = tiledseg.build_index(case.image, axes=axes_of(case.image))
        features = forest.features(case.image) if mode == "classes" else None
        for count, seed in itertools.product(_DENSITIES, _FRESH_SEEDS):
            mask = simulate_strokes(case, count, seed)
            classes = np.unique(mask[mask > 0])
            if features is None:
                theirs = (peers.watershed(case.image, mask) == classes[:, None, None]).astype(float)
            else:
                theirs = np.moveaxis(forest.scores(forest.fit([(features, mask)]), features), 2, 0)
            for shares in (index.segment(mask, mode=mode).probabilities.compute(), theirs):
                iou = mean_iou(classes[shares.argmax(axis=0)], mask, case.truth)
                scores.append((iou, calibration_error(shares, mask, case.truth)))
    return np.reshape(scores, (len(_DENSITIES), -1, 2, 2)).mean(axis=1)


def fresh_strokes(folder: Path) -> None:
    """Score the default and the best peer on newly simulated strokes, of three densities."""
    ious, errors = {}, {}
    with workers() as pool:
        for mode, peer in _BEST_PEERS.items():
            cases = load_cases(mode)
            scores = np.array(list(pool.map(functools.partial(score_fresh, mode), cases)))
            for table, by_method in zip((ious, errors), scores.T, strict=True):
                for name, by_density in zip(("tiledseg", peer), by_method, strict=True):
                    table[f"{mode}: {name}"] = {
                        f"{count} per class": by_set(cases, list(values))["mean"]
                        for count, values in zip(_DENSITIES, by_density, strict=True)
                    }
    print_table("Mean IoU on fresh strokes", ious)
    print_table("Calibration error", {k: v for k, v in errors.items() if k.startswith("classes")})


def correct(case: Case) -> list[tuple[float, float]]:
    """Draw five times in the largest wrong region; return what each stroke fixes and breaks."""
    mask = case.scribbles.copy()
    truth = case.truth
    outcomes = []
    with dask.config.set(scheduler="synchronous"):
        index = tiledseg.build_index(case.image, axes=axes_of(case.image))
        labels = index.segment(mask).labels.compute()
        for _ in range(5):
            is_wrong = (labels != truth) & np.isin(truth, mask)
            wrong = measure.label(np.where(is_wrong, truth, 0), connectivity=1)
            region = wrong == 1 + np.bincount(wrong.ravel())[1:].argmax()
            depth = ndimage.distance_transform_edt(np.pad(region, 1))[1:-1, 1:-1]
            middle = np.unravel_index(depth.argmax(), truth.shape)
            dy, dx = np.abs(np.indices(truth.shape) - np.reshape(middle, (2, 1, 1)))
            bars = (region & (across <= 1) & (along < 20) for across, along in ((dy, dx), (dx, dy)))
            stroke = max(bars, key=np.sum)
            mask[stroke] = truth[middle]
            far = (ndimage.distance_transform_edt(~stroke) > 150) & (labels == truth)
            labels = index.segment(mask).labels.compute()
            is_right = labels == truth
            outcomes.append((is_right[region].mean(), (far & ~is_right).sum() / max(far.sum(), 1)))
    return outcomes


def corrections(folder: Path) -> None:
    """Show how near to a correction its effects stay."""
    with workers() as pool:
        fixed, broken = 100 * np.concatenate(list(pool.map(correct, load_cases("classes")))).T
    rows = {
        "Of its region, fixed": {"median": np.median(fixed)},
        "Of right pixels over 150 away, broken": {
            "median": np.median(broken),
            "worst": max(broken),
        },
    }
    print_table(f"{len(fixed)} corrections, %", rows, 1)
