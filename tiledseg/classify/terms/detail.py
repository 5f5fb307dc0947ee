"""The term that is computed at every pixel, and adds the detail that the index lacks."""

import dataclasses
from dataclasses import dataclass
from typing import Self

import numpy as np

from tiledseg.algorithms.labelling.combining import combine, detail_halo
from tiledseg.algorithms.labelling.detail import (
    FLOOR,
    MEASUREMENTS,
    DetailModel,
    at_borders,
    channel_basis,
    sample_details,
)
from tiledseg.classify.terms.base import Fitted, Lesson, Term
from tiledseg.classify.view import ChunkView
from tiledseg.io.block import Block

_USUAL = (0.07, 0.1, 0.1, 0.1)
_CHANNELS_AT_ONCE = 8  # Hundreds would not fit in memory.


@dataclass(frozen=True)
class Detail(DetailModel, Term):
    """Densities of colour, contrast and curvature, and a linear model of them all."""

    name = "detail"
    parts = ("colour", "contrast", "curvature", "linear")
    reach = FLOOR
    """The most by which one part can set a class back."""

    @classmethod
    def sample(
        cls, view: ChunkView, window: Block, points: np.ndarray, hashes: np.ndarray
    ) -> np.ndarray:
        """Return `sample_details` of every channel."""
        chunked = view.source.chunked
        pixels = chunked.picture(window)
        if not chunked.features.starts_with_colour:
            # A user's own features replace all others, and equal details favour no class.
            return np.zeros((len(points), MEASUREMENTS, len(pixels)), np.float32)
        basis, parts = channel_basis(view.source.pilot.mix), []
        for first in range(0, len(pixels), _CHANNELS_AT_ONCE):
            some = slice(first, first + _CHANNELS_AT_ONCE)
            mix = dataclasses.replace(
                basis, low=basis.low[some], high=basis.high[some], matrix=basis.matrix[some, some]
            )
            planes = mix(pixels[some])
            parts.append(
                sample_details(planes, window.valid, chunked.scales, points - window.box.start)
            )
        return np.concatenate(parts, axis=2)

    @classmethod
    def fit(cls, samples: np.ndarray, lesson: Lesson) -> Fitted[Self]:
        """Fit each fold."""
        classes = lesson.labelled.classes
        models = [DetailModel.of(samples, classes, weights) for weights in lesson.fits]

        def unseen(details: np.ndarray) -> np.ndarray:
            scores = np.empty((len(cls.parts), len(lesson.areas), len(details)), np.float32)
            for fit, model in enumerate(models):
                if (rows := lesson.held_out_by == fit).any():
                    scores[..., rows] = model.terms(details[rows])
            return scores

        borders = at_borders(samples, lesson.labelled, lesson.scales)
        return Fitted(cls(**vars(models[0])), unseen(samples), unseen(borders), _USUAL)

    def add_to(
        self, coarse: np.ndarray, weights: np.ndarray, view: ChunkView, with_logits: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Add the weighted parts to log scores on the grid of ids; see `combine`."""
        chunked = view.source.chunked
        window = view.chunk.grown(detail_halo(chunked.scales)) & chunked.window(view.chunk)
        return combine(
            coarse,
            chunked.stride,
            view.pixels(window),
            view.block.valid_in(window),
            view.chunk.within(window),
            self,
            weights,
            self.mix(view.source.pilot.mix),
            chunked.scales,
            with_logits,
        )
