"""The peers that need only the `benchmarks` extra, and run in this process."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import bioimage_cpp.filters as filters
import cv2
import numpy as np
from scipy import ndimage
from skimage import color, segmentation
from skimage.feature import multiscale_basic_features
from skimage.filters import sobel
from sklearn.ensemble import RandomForestClassifier

Method = Callable[[np.ndarray, np.ndarray], np.ndarray]

cv2.setNumThreads(1)


def _planes(image: np.ndarray) -> list[np.ndarray]:
    return [np.ascontiguousarray(p, np.float32) for p in np.moveaxis(np.atleast_3d(image), -1, 0)]


def _skimage_features(image: np.ndarray) -> np.ndarray:
    axis = -1 if image.ndim == 3 else None
    return multiscale_basic_features(image, sigma_min=1, sigma_max=16, channel_axis=axis)


def _ilastik_features(image: np.ndarray) -> np.ndarray:
    stack = []
    for plane in _planes(image):
        for sigma in (0.7, 1.6, 5.0, 10.0):
            smooth = filters.gaussian_smoothing(plane, sigma)
            stack += [
                smooth,
                filters.laplacian_of_gaussian(plane, sigma),
                filters.gaussian_gradient_magnitude(plane, sigma),
                smooth - filters.gaussian_smoothing(plane, 0.66 * sigma),
                filters.structure_tensor_eigenvalues(plane, sigma, sigma / 2),
                filters.hessian_of_gaussian_eigenvalues(plane, sigma),
            ]
    return np.dstack(stack)


def _light_features(image: np.ndarray) -> np.ndarray:
    return np.dstack([cv2.GaussianBlur(p, (0, 0), s) for p in _planes(image) for s in (1, 2, 4)])


@dataclass(frozen=True)
class Forest:
    """A bank of filters and a random forest. `tuned` balances the classes and blurs the scores."""

    features: Callable[[np.ndarray], np.ndarray]
    trees: int = 100
    depth: int | None = None
    tuned: bool = False

    def fit(self, pairs: Sequence[tuple[np.ndarray, np.ndarray]]) -> RandomForestClassifier:
        """Learn from pairs of features and strokes."""
        weights = "balanced" if self.tuned else None
        forest = RandomForestClassifier(
            self.trees, max_depth=self.depth, class_weight=weights, random_state=0
        )
        examples = np.concatenate([features[mask > 0] for features, mask in pairs])
        return forest.fit(examples, np.concatenate([mask[mask > 0] for _, mask in pairs]))

    def scores(self, forest: RandomForestClassifier, features: np.ndarray) -> np.ndarray:
        """Return ``(y, x, classes)`` probabilities."""
        scores = forest.predict_proba(features.reshape(-1, features.shape[-1]))
        scores = scores.reshape(*features.shape[:2], -1)
        return ndimage.gaussian_filter(scores, (2, 2, 0)) if self.tuned else scores

    def predict(self, forest: RandomForestClassifier, features: np.ndarray) -> np.ndarray:
        """Label every pixel."""
        return forest.classes_[self.scores(forest, features).argmax(axis=-1)]

    def __call__(self, image: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """Learn from one image, and label it."""
        features = self.features(image)
        return self.predict(self.fit([(features, mask)]), features)


def watershed(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Flood the Sobel magnitude of Lab, blurred at sigma 1, from the strokes."""
    lab = _planes(color.rgb2lab(image) if image.ndim == 3 else image)
    edges = np.sqrt(sum(sobel(ndimage.gaussian_filter(plane, 1)) ** 2 for plane in lab))
    return segmentation.watershed(edges, mask)


def random_walker(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Run scikit-image's, with its exact solver."""
    return segmentation.random_walker(np.atleast_3d(image), mask, mode="bf", channel_axis=-1)


def grabcut(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Run five rounds of OpenCV's, from strokes of background (1) and object (2) alone."""
    state = np.array([cv2.GC_PR_BGD, cv2.GC_BGD, cv2.GC_FGD], np.uint8)[mask]
    cv2.setRNGSeed(0)
    cv2.grabCut(image, state, None, None, None, 5, cv2.GC_INIT_WITH_MASK)
    return 1 + np.isin(state, (cv2.GC_FGD, cv2.GC_PR_FGD))


FORESTS = {
    "skimage-forest": Forest(_skimage_features),
    "ilastik-style": Forest(_ilastik_features),
    "ilastik-style-tuned": Forest(_ilastik_features, tuned=True),
    "light": Forest(_light_features, trees=10, depth=10),
}
CONNECTED = {"watershed": watershed, "random-walker": random_walker, "grabcut": grabcut}
