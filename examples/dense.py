"""Paiva and Tasdizen's experiment: Zhou's dense label propagation, on all points or on a few."""

import time
import tracemalloc
from collections.abc import Callable
from typing import TypeVar

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

import tiledseg

Outcome = TypeVar("Outcome")

ALPHA = 0.99
_ROWS = 512


def propagate(points: np.ndarray, labels: np.ndarray, sigma: float) -> np.ndarray:
    """Label ``(n, d)`` points, with a Gaussian affinity between every pair. 0 is unlabelled."""
    points = (points / (sigma * np.sqrt(2))).astype(np.float32)
    points -= points.mean(axis=0)
    squares = np.square(points).sum(axis=1)
    count = len(points)
    affinities = np.empty((count, count), np.float32)
    for start in range(0, count, _ROWS):
        rows = slice(start, start + _ROWS)
        exponents = 2 * points[rows] @ points.T - squares - squares[rows, None]
        np.exp(np.maximum(exponents, -40), out=affinities[rows])  # Denormal floats are slow.
    np.fill_diagonal(affinities, 0)
    scale = affinities.sum(axis=1) ** -0.5

    def product(scores: np.ndarray) -> np.ndarray:
        return scores - ALPHA * scale * (affinities @ (scale * scores))

    system = LinearOperator(affinities.shape, product, dtype=np.float32)
    seeds = [np.float32(labels == k) / int((labels == k).sum()) for k in range(1, labels.max() + 1)]
    return 1 + np.argmax([cg(system, seed, rtol=1e-5)[0] for seed in seeds], axis=0)


def propagate_on_novel(
    points: np.ndarray, labels: np.ndarray, sigma: float, delta: float
) -> tuple[np.ndarray, np.ndarray]:
    """Follow the paper's four steps; return all labels, and the reduced set."""
    representatives, nearest = tiledseg.select_novel(points, delta)
    reduced = np.r_[representatives, points[labels > 0]]
    known = np.r_[np.zeros(len(representatives), labels.dtype), labels[labels > 0]]
    return propagate(reduced, known, sigma)[nearest], reduced


def measure(function: Callable[..., Outcome], *arguments: object) -> tuple[Outcome, float, float]:
    """Return a call's outcome, its seconds and its peak megabytes."""
    tracemalloc.start()
    start = time.perf_counter()
    outcome = function(*arguments)
    seconds = time.perf_counter() - start
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return outcome, seconds, peak / 1e6


def warm_up() -> None:
    """Load the compiled selection, so that no timing includes that."""
    tiledseg.select_novel(np.zeros((2, 2)), 1.0)
