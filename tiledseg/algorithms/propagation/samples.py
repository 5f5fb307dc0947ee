"""The sample of scribbled pixels that the solvers learn from.

Every random choice about a pixel is a hash of its position. So neither the order of the classes
nor a stroke elsewhere changes which pixels are chosen, or how they are used.
"""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

FOLDS = 4

_SCARCE_PIXELS = 40
_SCARCE_STROKES = 8
_FOLDS_OF_IMAGES = 10
_PER_PIXEL = ("classes", "hashes", "strokes", "priorities", "features", "surroundings", "images")
_MOST_CLASSES_HELD_OUT = 24  # Each fold costs a solve, and so many classes have few strokes each.


def hash_of(values: np.ndarray, salt: int = 0) -> np.ndarray:
    """Return well-mixed 64-bit hashes of integers, by SplitMix64's finaliser."""
    mixed = values.astype(np.uint64) + np.uint64((salt + 1) * 0x9E3779B97F4A7C15 % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ mixed >> np.uint64(shift)) * np.uint64(factor)
    return mixed ^ mixed >> np.uint64(31)


def uniform(hashes: np.ndarray, salt: int) -> np.ndarray:
    """Return a number between 0 and 1 for each hash; another `salt` gives independent ones."""
    return ((hash_of(hashes, salt) >> np.uint64(11)) + 0.5) * 2.0**-53


def partners_by(hashes: np.ndarray) -> np.ndarray:
    """Return for each hash the position of the one before it in their order."""
    order = np.argsort(hashes, kind="stable")
    partners = np.empty_like(order)
    partners[order] = np.roll(order, 1)
    return partners


@dataclass(frozen=True)
class LabelledPixels:
    """Scribbled pixels, and all that is known of each.

    Attributes
    ----------
    classes : ndarray of shape (n,)
        From 0.
    hashes : ndarray of uint64, shape (n,)
        Of each pixel's position.
    strokes : ndarray of uint64, shape (n,)
        A hash that the pixels of one stroke share.
    priorities : ndarray of shape (n,)
        The lowest are kept when there are too many.
    features : ndarray of shape (n, features)
        Those of the index.
    surroundings : ndarray of shape (n, reaches, samples)
        Global ids around each pixel, from which the published solver chooses its smoothing.
    images : ndarray of shape (n,)
        Which of a cohort's images each pixel is in, from 1; or 0 if this is not a cohort.
    for_terms : dict of ndarray of shape (n, ...)
        What each term of the classifier has sampled for itself.
    sigmas : ndarray of shape (features,)
        Each feature's blur in pixels, or 0 if unknown.
    roots : ndarray of bool, shape (features,)
        Features that are the square root of a local mean.
    """

    classes: np.ndarray
    hashes: np.ndarray
    strokes: np.ndarray
    priorities: np.ndarray
    features: np.ndarray
    surroundings: np.ndarray
    images: np.ndarray
    for_terms: dict[str, np.ndarray]
    sigmas: np.ndarray
    roots: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["LabelledPixels"]) -> "LabelledPixels":
        """Put several samples together."""
        columns = {name: np.concatenate([getattr(p, name) for p in parts]) for name in _PER_PIXEL}
        for_terms = {
            name: np.concatenate([part.for_terms[name] for part in parts])
            for name in parts[0].for_terms
        }
        return dataclasses.replace(parts[0], **columns, for_terms=for_terms)

    def take(self, rows: np.ndarray) -> "LabelledPixels":
        """Return some of the pixels."""
        columns = {name: getattr(self, name)[rows] for name in _PER_PIXEL}
        for_terms = {name: values[rows] for name, values in self.for_terms.items()}
        return dataclasses.replace(self, **columns, for_terms=for_terms)

    @property
    def one_hot(self) -> np.ndarray:
        """Class membership, of shape ``(n, classes)``."""
        return np.eye(self.classes.max() + 1, dtype=np.float32)[self.classes]

    @property
    def partners(self) -> np.ndarray:
        """For each pixel, another at random."""
        return partners_by(self.hashes)

    @property
    def scarcity(self) -> float:
        """From 0 for classes with plenty of pixels or strokes, to 1 for a click in each."""
        each = len(self.classes) / (self.classes.max() + 1)
        strokes = len(np.unique(self.strokes)) / (self.classes.max() + 1)
        return 1 / (1 + (each / _SCARCE_PIXELS) ** 2 + (strokes / _SCARCE_STROKES) ** 2)

    @property
    def is_cohort(self) -> bool:
        """Whether the pixels are of several images, which can then be held out whole."""
        return bool(self.images.min() < self.images.max())

    def first_of_each_class(self, count: int, in_all: int) -> np.ndarray:
        """Return which pixels are among the `count` of their class that have the lowest priority.

        With many classes each gets fewer, so that there are at most `in_all`.
        """
        is_first = np.zeros(len(self.classes), np.bool_)
        each = min(count, in_all // len(np.unique(self.classes)))
        is_first[lowest(self.priorities, self.classes, each)] = True
        return is_first

    def folds(self, is_core: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Split the strokes for cross-validation. Every fit has core pixels of every class.

        Returns
        -------
        kept : ndarray of bool, shape (fits, n)
            Fit 0 has all pixels, and each other fit lacks some whole strokes, or in a cohort
            whole images.
        held_out_by : ndarray of shape (n,)
            The fit that lacks each pixel, or 0 if its class has no other stroke to learn from.
        """
        fold = 1 + (self.strokes % np.uint64(FOLDS)).astype(np.intp)
        if self.is_cohort:
            fold = 1 + (self.images - 1) % _FOLDS_OF_IMAGES
        counts = self.one_hot[is_core].T @ np.eye(1 + fold.max())[fold[is_core]]
        is_alone = counts[self.classes, fold] == counts.sum(axis=1)[self.classes]
        fold[is_alone | (len(counts) > _MOST_CLASSES_HELD_OUT)] = 0
        used, held_out_by = np.unique(np.r_[0, fold], return_inverse=True)
        kept = (fold != used[:, None]) | (used[:, None] == 0)
        return kept, held_out_by[1:]

    def balanced(self, kept: np.ndarray) -> np.ndarray:
        """Return weights ``(fits, n)`` for the `kept` pixels, by which all classes count alike."""
        sizes = kept @ self.one_hot
        return kept / sizes[:, self.classes] / sizes.shape[1]


def lowest(priorities: np.ndarray, classes: np.ndarray, count: int) -> np.ndarray:
    """Return the rows that are among the `count` lowest of their class."""
    order = np.lexsort((priorities, classes))
    return order[ranks_in_runs(classes[order]) < count]


def ranks_in_runs(groups: np.ndarray) -> np.ndarray:
    """Return each entry's place among its equals, in a sorted array."""
    return np.arange(len(groups)) - np.searchsorted(groups, groups)
