"""Mean IoU, area error and CPU time on the images with truth, beside the peers."""

import dataclasses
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


def fresh_strokes(folder: Path) -> None:
    """Score the default and the best peer on newly simulated strokes, of three densities."""
    rows = {}
    with workers() as pool:
        for mode, peer in (("classes", "ilastik-style-tuned"), ("objects", "watershed")):
            given = load_cases(mode)
            for count in _DENSITIES:
                cases = [
                    dataclasses.replace(case, scribbles=simulate_strokes(case, count, _FRESH_SEED))
                    for case in given
                ]
                for name in ("tiledseg", peer):
                    scores = pool.map(functools.partial(score, methods_for(mode)[name]), cases)
                    mean = by_set(cases, [iou for iou, _, _ in scores])["mean"]
                    rows.setdefault(f"{mode}: {name}", {})[f"{count} per class"] = mean
    print_table("Mean IoU on fresh strokes", rows)
