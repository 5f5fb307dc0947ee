"""The detail of models in format 2. They keep no strokes, so they cannot be trained again here."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from tiledseg.algorithms.features.filters import curvatures
from tiledseg.algorithms.kernels.interpolation import enlarge
from tiledseg.algorithms.labelling.measurements import Surroundings, detail_halo
from tiledseg.algorithms.labelling.planes import channel_basis
from tiledseg.box import Box
from tiledseg.classify.terms.base import PixelTerm
from tiledseg.classify.view import ChunkView

_PLANES = 3
_DEGREES = 5


@dataclass(frozen=True)
class Densities(PixelTerm):
    """Student-t densities of colour, contrast and curvature, and a linear model of them all.

    Attributes
    ----------
    projection : ndarray of shape (planes, channels)
    whitening : ndarray of shape (3, classes, 3, 4)
        For each density, a matrix and an offset that standardise a class.
    peaks : ndarray of shape (3, classes)
        The log of each density's greatest value.
    linear : ndarray of shape (classes, 17)
    """

    name = "densities"
    parts = ("colour", "contrast", "curvature", "linear")
    reach = 6.0

    projection: np.ndarray
    whitening: np.ndarray
    peaks: np.ndarray
    linear: np.ndarray

    def add_to(
        self, coarse: np.ndarray, weights: np.ndarray, view: ChunkView, box: Box, with_logits: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Add the four parts."""
        features = self._features(view, box)
        own, fine, _, wide = np.split(features[: 4 * _PLANES], 4)
        larger, smaller, *coarser = features[4 * _PLANES :]
        inputs = [own, fine - wide, np.stack([larger, smaller, sum(coarser)])]
        parts = [*map(_log_densities, inputs, self.whitening, self.peaks)]
        parts.append(self.linear[:, :-1] @ features + self.linear[:, -1:])
        whole = Box.of_shape(box.shape)
        logits = enlarge(coarse, view.source.chunked.stride, (0, 0, 0), whole)
        for weight, scores in zip(weights, parts, strict=True):
            held_back = np.maximum(scores - scores.max(axis=0), -self.reach)
            logits += weight * held_back.reshape(logits.shape)
        return (1 + logits.argmax(axis=0)).astype(np.uint8), logits

    def _features(self, view: ChunkView, box: Box) -> np.ndarray:
        """Return ``(16, pixels)``: three planes at four blurs, and the curvatures at two."""
        chunked = view.source.chunked
        window = box.grown(detail_halo(chunked.scales)) & chunked.window(view.chunk)
        basis = channel_basis(view.source.pilot.mix)
        projection = np.pad(self.projection, [(0, _PLANES - len(self.projection)), (0, 0)])
        planes = dataclasses.replace(basis, matrix=projection @ basis.matrix)(view.pixels(window))
        fine, middle, wide, _ = Surroundings.of(planes, view.block.valid_in(window), chunked.scales)
        levels = [
            (planes, fine.stride),
            (fine.planes, fine.stride),
            (middle.planes, middle.stride),
            (wide.planes, wide.stride),
            (curvatures(fine.planes[0]), fine.stride),
            (curvatures(middle.planes[0]), middle.stride),
        ]
        core = box.within(window)
        features = [enlarge(values, stride, (0, 0, 0), core) for values, stride in levels]
        return np.concatenate(features).reshape(-1, core.size)


def _log_densities(values: np.ndarray, whitening: np.ndarray, peaks: np.ndarray) -> np.ndarray:
    squares = np.square(whitening[..., :-1] @ values + whitening[..., -1:]).sum(axis=1)
    # These models were weighed with a log2 that is linear between the powers of two.
    fraction, exponent = np.frexp(1 + squares / _DEGREES)
    rough_log2 = exponent.astype(np.float32) + 2 * fraction - 2
    return peaks[:, None] - np.float32((_DEGREES + _PLANES) / 2 * np.log(2)) * rough_log2
