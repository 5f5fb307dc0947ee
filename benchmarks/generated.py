"""Generated scenes, each of which pairs a layout with a signal that tells its classes apart."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from benchmarks.cases import Case

SHAPE = (224, 224)
Generator = np.random.Generator


def _smooth(rng: Generator, sigma: float) -> np.ndarray:
    noise = ndimage.gaussian_filter(rng.standard_normal(SHAPE), sigma, mode="wrap")
    return noise / noise.std()


def _nearest_site(rng: Generator, spacing: float) -> tuple[np.ndarray, np.ndarray]:
    sites = rng.random((max(round(np.prod(SHAPE) / spacing**2), 30), 2)) * SHAPE
    return KDTree(sites).query(np.moveaxis(np.indices(SHAPE), 0, -1))


def blobs(rng: Generator, classes: int, size: float) -> np.ndarray:
    """Regions with smooth outlines, like tissues."""
    return np.argmax([_smooth(rng, size / 2) for _ in range(classes)], axis=0)


def fields(rng: Generator, classes: int, size: float) -> np.ndarray:
    """Polygons that fill the image, like farmland."""
    return _nearest_site(rng, size)[1] % classes


def cells(rng: Generator, classes: int, size: float) -> np.ndarray:
    """Round objects of several kinds on a background."""
    distance, site = _nearest_site(rng, 2 * size)
    return (distance < size / 2) * (1 + site % (classes - 1))


def hairlines(rng: Generator, classes: int, size: float) -> np.ndarray:
    """Curves that are one pixel wide, like cracks."""
    truth = np.zeros(SHAPE, int)
    for value in range(1, classes):
        side = _smooth(rng, 8 + size / 2) > 0
        truth[side & ~ndimage.binary_erosion(side, border_value=1)] = value
    return truth


def colours(rng: Generator, truth: np.ndarray, channels: int) -> np.ndarray:
    """Each class has its own mean."""
    return rng.normal(0, 3, (truth.max() + 1, channels))[truth]


def markers(rng: Generator, truth: np.ndarray, channels: int) -> np.ndarray:
    """Each class is bright in one channel, by an amount that varies."""
    classes = np.arange(truth.max() + 1)
    levels = np.zeros((len(classes), channels))
    levels[classes[1:], classes[1:] % channels] = 6 * (1 + (classes[1:] - 1) // channels)
    return levels[truth] * np.exp(0.2 * _smooth(rng, 6))[..., None]


def ratio(rng: Generator, truth: np.ndarray, channels: int) -> np.ndarray:
    """The brightness varies widely, and only the ratios of the channels tell the class."""
    shares = rng.uniform(0.5, 1.5, (truth.max() + 1, channels))
    spread = 0.4 if channels > 1 else 0.05
    return 25 * shares[truth] * np.exp(spread * _smooth(rng, 10))[..., None]


def autofluorescence(rng: Generator, truth: np.ndarray, channels: int) -> np.ndarray:
    """A strong background that all channels share hides the classes."""
    strength = 10 if channels > 1 else 2
    shared = _smooth(rng, 12)[..., None] * rng.normal(0, strength, channels)
    return colours(rng, truth, channels) + shared


def speckle(rng: Generator, truth: np.ndarray, channels: int) -> np.ndarray:
    """The classes have one mean, and differ in the strength of their noise."""
    return (2.0**truth - 1)[..., None] * _smooth(rng, 0.6)[..., None] * np.ones(channels)


LAYOUTS = (blobs, fields, cells, hairlines)
SIGNALS = (colours, markers, ratio, autofluorescence, speckle)


def _strokes(rng: Generator, truth: np.ndarray) -> np.ndarray:
    """Return ten dabs for each class, which keep off the borders where the class is wide enough."""
    strokes, (y, x) = np.zeros_like(truth), np.indices(SHAPE)
    for value in np.unique(truth):
        depth = ndimage.distance_transform_edt(truth == value)
        inside = depth >= min(2, np.median(depth[depth > 0]))
        for row, column in rng.choice(np.argwhere(inside), 10):
            strokes[inside & (np.hypot((y - row) / 4, (x - column) / 10) <= 1)] = value
    return strokes


def scene(seed: int) -> Case:
    """Return a scene. Twenty seeds in a row have every pair of a layout and a signal."""
    rng = np.random.default_rng(seed)
    layout, signal = LAYOUTS[seed % len(LAYOUTS)], SIGNALS[seed % len(SIGNALS)]
    channels = rng.choice([1, 2, 3, 8, 16])
    classes = rng.integers(2, 4 if channels < 3 or signal is speckle else 8)
    size = rng.choice([16, 32] if signal is speckle else [5, 10, 20, 40])
    truth = np.unique(layout(rng, classes, size), return_inverse=True)[1].reshape(SHAPE)
    image = signal(rng, truth, channels) + rng.standard_normal((*SHAPE, channels))
    name = f"{layout.__name__} by {signal.__name__}, {classes} classes in {channels} channels"
    truth = (1 + truth).astype(np.uint8)
    return Case("generated", name, None, image.astype(np.float32), _strokes(rng, truth), truth)
