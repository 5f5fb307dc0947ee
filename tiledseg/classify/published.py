"""The papers' solver: the propagated scores, smoothed."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tiledseg.algorithms.labelling.published import WideSmoothing, label_chunk
from tiledseg.box import Triple
from tiledseg.classify.prediction import Prediction
from tiledseg.classify.solution import Solution
from tiledseg.classify.view import ChunkView
from tiledseg.json_types import Record


@dataclass(frozen=True)
class SmoothedScores(Solution):
    """A `Solution` that only smooths its scores, as widely as every class's strokes survive."""

    smoothing: WideSmoothing

    @property
    def settings(self) -> Record:
        """The smoothing."""
        return {"smoothing": dataclasses.asdict(self.smoothing)}

    def margin(self, aspect: Sequence[float]) -> Triple:
        """Return the reach of the smoothing."""
        return self.smoothing.reach(aspect)

    def predict(self, view: ChunkView, drawn: np.ndarray | None) -> Prediction:
        """Look the scores up, smooth them, and take the best."""
        box = view.ids.box
        classes, probabilities = label_chunk(
            ids=view.ids.at_pixels(box),
            pixels=view.pixels(box),
            core=view.chunk.within(box),
            scores=self.scores,
            mix=view.source.pilot.mix,
            aspect=view.source.chunked.scales.aspect,
            wide=self.smoothing,
        )
        return Prediction(classes, probabilities)
