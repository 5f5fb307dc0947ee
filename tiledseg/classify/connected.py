"""Naming each connected stroke, so that all of it is held out at once, whatever chunks it is in."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy
from scipy import ndimage

from tiledseg.algorithms.morphology.components import group
from tiledseg.algorithms.propagation.samples import LabelledPixels, hash_of
from tiledseg.box import Box


@dataclass(frozen=True)
class ChunkSample:
    """The sampled pixels of a chunk, and the ends at which its strokes may go on in another.

    Attributes
    ----------
    pixels : LabelledPixels
    ends : ndarray of shape (n, 3)
        Positions in the whole image.
    end_classes, end_strokes : ndarray of shape (n,)
        As in `pixels`.
    """

    pixels: LabelledPixels
    ends: np.ndarray
    end_classes: np.ndarray
    end_strokes: np.ndarray

    def with_classes(self, table: np.ndarray) -> "ChunkSample":
        """Return the sample with each class replaced by its entry in a table."""
        pixels = dataclasses.replace(self.pixels, classes=table[self.pixels.classes])
        return dataclasses.replace(self, pixels=pixels, end_classes=table[self.end_classes])


def stroke_names(points: np.ndarray, classes: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    """Name each connected stroke after its pixels' least hash, which an edit seldom changes."""
    names = np.empty_like(hashes)
    local = points - points.min(axis=0)
    for number in np.unique(classes):
        members = classes == number
        drawn = np.zeros(local[members].max(axis=0) + 1, np.bool_)
        drawn[*local[members].T] = True
        components, count = ndimage.label(drawn, np.ones((3, 3, 3)))
        stroke_of = components[*local[members].T]
        least = np.full(count + 1, hashes.max())
        np.minimum.at(least, stroke_of, hashes[members])
        names[members] = hash_of(least[stroke_of])
    return names


def at_seams(points: np.ndarray, boxes: Sequence[Box], whole: Box) -> np.ndarray:
    """Return which of ``(n, 3)`` points lie on either side of a box's face within the image."""
    found = np.zeros(len(points), np.bool_)
    for box in boxes:
        for axis in range(3):
            for face in {box.start[axis], box.stop[axis]} - {0, whole.stop[axis]}:
                found |= (points[:, axis] == face) | (points[:, axis] == face - 1)
    return found


def join_strokes(samples: Sequence[ChunkSample]) -> list[LabelledPixels]:
    """Return the pixels of one image's samples, with one name for the parts of each stroke."""
    if not any(len(sample.ends) for sample in samples):
        return [sample.pixels for sample in samples]
    # Twice the class is a fourth coordinate, so that only pixels of one class touch.
    ends = np.concatenate([np.c_[one.ends, 2 * one.end_classes] for one in samples])
    end_strokes = np.concatenate([one.end_strokes for one in samples])
    names, parts = np.unique(end_strokes, return_inverse=True)
    touching = parts[scipy.spatial.KDTree(ends).query_pairs(1, np.inf, output_type="ndarray")]
    wholes = group(len(names), *touching.T)
    _, first_parts = np.unique(wholes, return_index=True)
    joined = names[first_parts][wholes]

    def renamed(pixels: LabelledPixels) -> LabelledPixels:
        places = np.searchsorted(names, pixels.strokes).clip(max=len(names) - 1)
        strokes = np.where(names[places] == pixels.strokes, joined[places], pixels.strokes)
        return dataclasses.replace(pixels, strokes=strokes)

    return [renamed(sample.pixels) for sample in samples]
