"""An imitation of QuPath's default pixel classifier, on the same OpenCV model. It is not QuPath.

The arguments are the sigmas of its Gaussians. OpenCV 5 has no `cv2.ml`, so it needs version 4.
"""

import functools
import sys

import cv2
import exchange
import numpy as np


def features_of(image: np.ndarray, sigmas: list[float]) -> np.ndarray:
    """Return ``(y, x, features)``: each channel, blurred at each sigma."""
    pixels = image.astype(np.float32)
    return np.dstack([cv2.GaussianBlur(pixels, (0, 0), sigma) for sigma in sigmas])


def fit(features: np.ndarray, mask: np.ndarray) -> cv2.ml.ANN_MLP:
    """Train a perceptron without a hidden layer, towards 1 for a pixel's class and -1 otherwise."""
    classes = np.unique(mask[mask > 0])
    targets = np.where(mask[mask > 0, None] == classes, 1, -1).astype(np.float32)
    examples = cv2.ml.TrainData.create(features[mask > 0], cv2.ml.ROW_SAMPLE, targets)
    network = cv2.ml.ANN_MLP.create()
    network.setLayerSizes(np.array([features.shape[-1], len(classes)]))
    network.setActivationFunction(cv2.ml.ANN_MLP_SIGMOID_SYM, 1, 1)
    network.train(examples, cv2.ml.ANN_MLP_NO_OUTPUT_SCALE)
    return network


def predict(network: cv2.ml.ANN_MLP, features: np.ndarray) -> np.ndarray:
    """Label every pixel."""
    _, scores = network.predict(features.reshape(-1, features.shape[-1]))
    return 1 + scores.argmax(axis=1).reshape(features.shape[:2])


if __name__ == "__main__":
    cv2.setNumThreads(1)
    sigmas = [float(word) for word in sys.argv[1:]]
    exchange.run(functools.partial(features_of, sigmas=sigmas), fit, predict)
