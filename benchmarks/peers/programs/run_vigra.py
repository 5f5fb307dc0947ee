"""All 37 of ilastik's standard features, and its forest of 100 trees, computed by vigra."""

import exchange
import numpy as np
import vigra
from vigra import filters

_SMALLEST_SCALE = 0.3  # ilastik offers only the Gaussian at this scale.
_SCALES = (0.7, 1.0, 1.6, 3.5, 5.0, 10.0)
_SMOOTHING_WINDOW = 3.5
_FILTER_WINDOW = 2.0


def _presmoothed(plane: np.ndarray, scale: float) -> tuple[np.ndarray, float]:
    """Return a blurred plane and the sigma to filter it at, which ilastik keeps to at most 1."""
    blur = np.sqrt(scale**2 - 1) if scale > 1 else scale
    return filters.gaussianSmoothing(plane, blur, window_size=_SMOOTHING_WINDOW), min(scale, 1.0)


def _gaussian(plane: np.ndarray, sigma: float) -> np.ndarray:
    return filters.gaussianSmoothing(plane, sigma, window_size=_FILTER_WINDOW)


def _six_filters(plane: np.ndarray, sigma: float) -> list[np.ndarray]:
    smooth = _gaussian(plane, sigma)
    return [
        smooth,
        filters.laplacianOfGaussian(plane, sigma, window_size=_FILTER_WINDOW),
        filters.gaussianGradientMagnitude(plane, sigma, window_size=_FILTER_WINDOW),
        smooth - _gaussian(plane, 0.66 * sigma),
        filters.structureTensorEigenvalues(plane, sigma, sigma / 2, window_size=_FILTER_WINDOW),
        filters.hessianOfGaussianEigenvalues(plane, sigma, window_size=_FILTER_WINDOW),
    ]


def features_of(image: np.ndarray) -> np.ndarray:
    """Return ``(y, x, features)``."""
    stack = []
    for channel in np.moveaxis(image, -1, 0):
        plane = np.ascontiguousarray(channel, np.float32)
        stack.append(_gaussian(*_presmoothed(plane, _SMALLEST_SCALE)))
        for scale in _SCALES:
            stack += _six_filters(*_presmoothed(plane, scale))
    return np.dstack(stack)


def fit(features: np.ndarray, mask: np.ndarray) -> vigra.learning.RandomForest:
    """Learn from every scribbled pixel."""
    forest = vigra.learning.RandomForest(treeCount=100)
    targets = mask[mask > 0].astype(np.uint32)
    forest.learnRF(features[mask > 0], targets[:, None], randomSeed=1)  # 0 would mean no seed.
    return forest


def predict(forest: vigra.learning.RandomForest, features: np.ndarray) -> np.ndarray:
    """Label every pixel."""
    scores = forest.predictProbabilities(features.reshape(-1, features.shape[-1]))
    return 1 + scores.argmax(axis=1).reshape(features.shape[:2])


if __name__ == "__main__":
    exchange.run(features_of, fit, predict)
