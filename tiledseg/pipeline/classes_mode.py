"""Stages 4 and 5 of classes mode: one propagation on the reduced set, and labels by tile."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from tiledseg.algorithms.channels import ChannelMix
from tiledseg.algorithms.labelling import WideSmoothing, choose_smoothing, label_chunk
from tiledseg.algorithms.pilot import PilotSet
from tiledseg.algorithms.propagation import NeighbourGraph
from tiledseg.algorithms.scales import Scales
from tiledseg.algorithms.solvers import LabelledPixels, known_points, solve_guided, solve_published
from tiledseg.box import Box
from tiledseg.io.block import checksum
from tiledseg.pipeline.labeller import Labelled
from tiledseg.pipeline.lookup import Lookup
from tiledseg.pipeline.records import digest
from tiledseg.pipeline.strokes import Strokes


@dataclass(frozen=True)
class Solution:
    """What the strokes say about every representative.

    Attributes
    ----------
    scores : ndarray of float32, shape (classes, 1 + representatives)
        By global id; each column sums to 1.
    smoothing : WideSmoothing
    nodes : ndarray of shape (n, DIMENSIONS)
        See `known_points`.
    """

    scores: np.ndarray
    smoothing: WideSmoothing
    nodes: np.ndarray

    def chunk_function(
        self, mix: ChannelMix, scales: Scales, with_confidence: bool
    ) -> Callable[[np.ndarray, np.ndarray, Box], tuple[np.ndarray, np.ndarray | None]]:
        """Return `label_chunk` for this solution, as a function of ids, pixels and the core."""
        return functools.partial(
            label_chunk,
            scores=self.scores,
            mix=mix,
            aspect=scales.aspect,
            wide=self.smoothing,
            with_confidence=with_confidence,
        )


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
    return Solution(scores, smoothing, known_points(pilot.embedding, labelled))


@dataclass(frozen=True)
class ClassLabeller:
    """The `Labeller` of classes mode."""

    lookup: Lookup
    content: str
    strokes: Strokes
    solution: Solution

    @property
    def name(self) -> str:
        """A digest of the index, the strokes and the solution."""
        scores = checksum(self.solution.scores)
        return digest(self.content, self.strokes.name, scores, repr(self.solution.smoothing))

    def check(self, tile: Box) -> None:
        """Raise if the tile's pixels have changed."""
        self.lookup.pixels(tile)

    def label(self, tile: Box, with_confidence: bool) -> Labelled:
        """Look the scores up, smooth them, and take the best."""
        reader, block = self.lookup.reader, self.lookup.pixels(tile)
        ids, labelled = self.lookup.ids(block.box), Labelled.blank(tile.shape, with_confidence)
        label = self.solution.chunk_function(self.lookup.mix, reader.scales, with_confidence)
        for chunk in map(reader.chunks.__getitem__, reader.chunks.touching(tile)):
            window = reader.window(chunk)
            part = window.within(block.box).slices
            found = label(ids[part], reader.picture(block)[:, *part], chunk.within(window))
            labelled.fill(chunk.within(tile), *found)
        return labelled.keep_strokes(self.strokes.read(tile))
