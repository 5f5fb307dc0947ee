"""Mean IoU, area error and CPU time on the images with truth, beside the peers."""

import functools
import json
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import dask
import numpy as np
from threadpoolctl import threadpool_limits

import tiledseg
from benchmarks import peers
from benchmarks.cases import (
    Case,
    area_error,
    best_recorded_peer,
    by_set,
    load_cases,
    mean_iou,
    simulate_strokes,
)
from benchmarks.report import print_table

_DENSITIES = (1, 3, 9)
_BEST_PEERS = {"classes": "ilastik-style-tuned", "objects": "watershed"}
_FRESH_SEED = 2026  # No setting was chosen on strokes from this seed.


def ours(image: np.ndarray, mask: np.ndarray, **method: str) -> np.ndarray:
    """Segment with the defaults, on one thread."""
    with dask.config.set(scheduler="synchronous"):
        return tiledseg.segment(image, mask, **method).labels.compute()


def methods_for(mode: str) -> dict[str, peers.Method]:
    """Return both of our solvers, and the peers."""
    return {
        "tiledseg": functools.partial(ours, mode=mode),
        "tiledseg, published": functools.partial(ours, mode=mode, solver="published"),
        **(peers.FORESTS if mode == "classes" else peers.CONNECTED),
    }


def score(method: peers.Method, case: Case) -> tuple[float, float, float]:
    """Return the mean IoU, the area error, and the CPU seconds."""
    with threadpool_limits(1):
        start = time.process_time()
        labels = method(case.image, case.scribbles)
        seconds = time.process_time() - start
    known = labels, case.scribbles, case.truth
    return mean_iou(*known), area_error(*known), seconds


def workers() -> ProcessPoolExecutor:
    """Return a process for each core, since cases are independent."""
    return ProcessPoolExecutor(mp_context=get_context("spawn"))


def given_strokes(folder: Path) -> None:
    """Score every method on the strokes that come with the images."""
    for mode in ("classes", "objects"):
        rows, all_cases = {}, load_cases(mode)
        with workers() as pool:
            for name, method in methods_for(mode).items():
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


def score_fresh(mode: str, case: Case) -> list[list[float]]:
    """Return our mean IoU and the best peer's, at each density of strokes."""
    forest, scores = peers.FORESTS[_BEST_PEERS["classes"]], []
    with dask.config.set(scheduler="synchronous"), threadpool_limits(1):
        index = tiledseg.build_index(case.image)
        features = forest.features(case.image) if mode == "classes" else None
        for count in _DENSITIES:
            mask = simulate_strokes(case, count, _FRESH_SEED)
            if features is None:
                theirs = peers.watershed(case.image, mask)
            else:
                theirs = forest.predict(forest.fit([(features, mask)]), features)
            found = index.segment(mask, mode=mode).labels.compute(), theirs
            scores.append([mean_iou(labels, mask, case.truth) for labels in found])
    return scores


def fresh_strokes(folder: Path) -> None:
    """Score the default and the best peer on newly simulated strokes, of three densities."""
    rows = {}
    with workers() as pool:
        for mode, peer in _BEST_PEERS.items():
            cases = load_cases(mode)
            scores = np.array(list(pool.map(functools.partial(score_fresh, mode), cases)))
            for name, by_density in zip(("tiledseg", peer), scores.T, strict=True):
                rows[f"{mode}: {name}"] = {
                    f"{count} per class": by_set(cases, list(ious))["mean"]
                    for count, ious in zip(_DENSITIES, by_density, strict=True)
                }
    print_table("Mean IoU on fresh strokes", rows)
