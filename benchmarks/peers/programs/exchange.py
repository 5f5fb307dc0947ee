"""How a peer's script gets its case and returns its labels: as files in its working folder."""

import resource
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

CASE = "case.npz"
OUTCOME = "outcome.npz"

Features = TypeVar("Features")
Model = TypeVar("Model")


@dataclass(frozen=True)
class Outcome:
    """Labels, and the CPU seconds of training and of labelling, which includes the features."""

    labels: np.ndarray
    training_seconds: float
    labelling_seconds: float

    @classmethod
    def load(cls, path: Path) -> "Outcome":
        """Read what `run` saved."""
        with np.load(path) as saved:
            return cls(saved["labels"], float(saved["training"]), float(saved["labelling"]))


def _cpu_seconds() -> float:
    """Return the CPU time of this process, and of the commands that it has run."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def run(
    features_of: Callable[[np.ndarray], Features],
    fit: Callable[[Features, np.ndarray], Model],
    predict: Callable[[Model, Features], np.ndarray],
) -> None:
    """Take a ``(y, x, channels)`` image through a peer's three steps, and save the outcome.

    The clock starts here, so that a peer does not pay for starting Python or loading a network.
    The peer sees the classes as 1, 2, 3 and so on, whatever their values in the strokes.
    """
    with np.load(CASE) as case:
        image = case["image"]
        strokes = case["mask"]
    values = np.union1d(strokes, [0])
    mask = np.searchsorted(values, strokes).astype(np.uint8)

    start = _cpu_seconds()
    features = features_of(image)
    training_start = _cpu_seconds()
    model = fit(features, mask)
    training = _cpu_seconds() - training_start
    labels = predict(model, features)
    labelling = _cpu_seconds() - start - training

    np.savez(OUTCOME, labels=values[labels], training=training, labelling=labelling)
