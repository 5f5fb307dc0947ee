"""Classes mode: one propagation on the reduced set, and then a look-up and smoothing by chunk."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from tiledseg.algorithms.labelling import WideSmoothing, choose_smoothing, label_chunk
from tiledseg.algorithms.pilot import PilotSet
from tiledseg.algorithms.propagation import NeighbourGraph
from tiledseg.algorithms.scales import Scales
from tiledseg.algorithms.solvers import (
    LabelledPixels,
    solve_guided,
    solve_published,
    training_points,
)
from tiledseg.box import Box, Triple
from tiledseg.io.block import Block
from tiledseg.io.hashing import checksum, digest
from tiledseg.pipeline.indexing.ids import ChunkIds, IdSource
from tiledseg.pipeline.predict.base import ChunkPredictor, Prediction


@dataclass(frozen=True)
class Solution:
    """What the strokes say about every representative.

    Attributes
    ----------
    scores : ndarray of float32, shape (classes, 1 + representatives)
        By global id; each column sums to 1.
    smoothing : WideSmoothing
    training_points : ndarray of shape (n, 16)
        The embedded sample of scribbled pixels, followed by its boundary augmentation.
    solved_for : str
        A hash of the index and the strokes; empty in a model.
    """

    scores: np.ndarray
    smoothing: WideSmoothing
    training_points: np.ndarray
    solved_for: str = ""


def solve(
    graph: NeighbourGraph,
    pilot: PilotSet,
    labelled: LabelledPixels,
    surroundings: np.ndarray,
    scales: Scales,
    solver: str,
) -> Solution:
    """Propagate the labels over the graph, and choose how widely to smooth."""
    with threadpool_limits(1):
        if solver == "guided":
            shares = solve_guided(graph, pilot.embedding, labelled, pilot.weights)
        else:
            shares = solve_published(graph, pilot.embedding, labelled)
    # The floor keeps smoothing clear of denormal floats, which are slow.
    scores = np.ascontiguousarray(np.maximum(np.pad(shares, [(1, 0), (0, 0)]).T, 1e-6), np.float32)
    smoothing = choose_smoothing(scores, surroundings, labelled.classes, scales)
    return Solution(scores, smoothing, training_points(pilot.embedding, labelled))


@dataclass(frozen=True)
class ClassPredictor:
    """The `Predictor` of classes mode, for an index or a model."""

    source: IdSource
    solution: Solution

    @property
    def content_hash(self) -> str:
        """A hash of the solution."""
        return digest(checksum(self.solution.scores), repr(self.solution.smoothing))

    @property
    def margin(self) -> Triple:
        """The reach of the smoothing."""
        return self.solution.smoothing.reach(self.source.chunked.scales.aspect)

    def of_block(self, block: Block, tile: Box) -> ChunkPredictor:
        """Look the scores up, smooth them, and take the best."""
        chunked, solution = self.source.chunked, self.solution

        def predict(chunk: Box, ids: Callable[[], ChunkIds]) -> Prediction:
            box = ids().box
            pixels = chunked.picture(block)[:, *box.within(block.box).slices]
            settings = self.source.pilot.mix, chunked.scales.aspect, solution.smoothing
            return Prediction(
                *label_chunk(ids().ids, pixels, chunk.within(box), solution.scores, *settings)
            )

        return predict

    def of_representatives(self) -> Prediction:
        """Take each representative's best score, without smoothing."""
        scores = self.solution.scores[:, None, None, 1:]
        no_data_first = [(0, 0), (0, 0), (1, 0)]
        classes = np.pad(1 + scores.argmax(axis=0), no_data_first).astype(np.uint8)
        return Prediction(classes, lambda: np.pad(scores.max(axis=0), no_data_first))
