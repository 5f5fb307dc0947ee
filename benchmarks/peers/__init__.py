"""The pipelines that users run today. Each maps an image and a mask of strokes to labels."""

import time

import numpy as np

from benchmarks.peers.built_in import CONNECTED, FORESTS, Method, watershed
from benchmarks.peers.optional import OPTIONAL, Program, installed

__all__ = [
    "CONNECTED",
    "FORESTS",
    "OPTIONAL",
    "Method",
    "Program",
    "installed",
    "timed",
    "watershed",
]


def timed(
    method: Method | Program, image: np.ndarray, mask: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return a method's labels and its CPU seconds, in whichever process it spends them."""
    if isinstance(method, Program):
        outcome = method.run(image, mask)
        return outcome.labels, outcome.training_seconds + outcome.labelling_seconds
    start = time.process_time()
    labels = method(image, mask)
    return labels, time.process_time() - start
