"""Classes mode: one solve on the reduced set, and then scores for the pixels of each chunk."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import ThreadpoolController

from tiledseg.algorithms.features.channels import ChannelMix
from tiledseg.algorithms.features.scales import Scales
from tiledseg.algorithms.kernels.interpolation import fill_gaps
from tiledseg.algorithms.labelling.combining import combine, detail_halo
from tiledseg.algorithms.labelling.context import CONTEXT_FLOOR, WIDE_REACH, Cells
from tiledseg.algorithms.labelling.detail import FLOOR
from tiledseg.algorithms.labelling.published import WideSmoothing, choose_smoothing, label_chunk
from tiledseg.algorithms.labelling.stacking import Stack, fit_stack, with_prior
from tiledseg.algorithms.propagation.graph import NeighbourGraph
from tiledseg.algorithms.propagation.logistic import softmax
from tiledseg.algorithms.propagation.samples import LabelledPixels
from tiledseg.algorithms.propagation.solvers import solve_guided, solve_published, training_points
from tiledseg.algorithms.selection.pilot import PilotSet
from tiledseg.box import Box, Triple
from tiledseg.classify.network_term import network_term
from tiledseg.classify.prediction import ChunkPredictor, Prediction
from tiledseg.drawn.strokes import Strokes
from tiledseg.io.block import Block
from tiledseg.io.hashing import checksum, digest
from tiledseg.pipeline.indexing.ids import ChunkIds, IdSource

_thread_pools = functools.cache(ThreadpoolController)  # Finding the libraries takes a while.


@dataclass(frozen=True)
class Solution:
    """What the strokes say about every representative, and how that reaches the pixels.

    Attributes
    ----------
    scores : ndarray of float32, shape (classes, 1 + representatives)
        By global id; each column sums to 1.
    method : Stack or WideSmoothing
        The guided solver adds detail to the scores. The published one only smooths them.
    training_points : ndarray of shape (n, 16)
        The embedded sample of scribbled pixels, followed by its boundary augmentation.
    solved_for : str
        A hash of the index and the strokes; empty in a model.
    """

    scores: np.ndarray
    method: Stack | WideSmoothing
    training_points: np.ndarray
    solved_for: str = ""


def solve(
    graph: NeighbourGraph,
    pilot: PilotSet,
    labelled: LabelledPixels,
    scales: Scales,
    solver: str,
    count: int,
) -> Solution:
    """Score the representatives, and fit what takes their scores to the pixels.

    Of the `count` classes, one that has no labelled pixel wins nowhere.
    """
    present, classes = np.unique(labelled.classes, return_inverse=True)
    if len(present) < count:
        found = solve(
            graph, pilot, replace(labelled, classes=classes), scales, solver, len(present)
        )
        scores = np.full((count, found.scores.shape[1]), 1e-7, np.float32)
        scores[present] = found.scores
        method = (
            found.method.among(present, count) if isinstance(found.method, Stack) else found.method
        )
        return Solution(scores, method, found.training_points)

    def by_id(shares: np.ndarray) -> np.ndarray:
        # The floor keeps smoothing clear of denormal floats, which are slow.
        return np.ascontiguousarray(
            np.maximum(np.pad(shares, [(1, 0), (0, 0)]).T, 1e-6), np.float32
        )

    points = training_points(pilot.embedding, labelled)
    with _thread_pools().limit(limits=1):  # BLAS's bits depend on its thread count.
        if solver == "published":
            scores = by_id(solve_published(graph, pilot.embedding, labelled))
            return Solution(
                scores,
                choose_smoothing(scores, labelled.surroundings, labelled.classes, scales),
                points,
            )
        fits, areas = solve_guided(graph, pilot, labelled, labelled.folds()[0])
        return Solution(
            by_id(with_prior(fits[0], areas)), fit_stack(labelled, fits, areas, scales), points
        )


@dataclass(frozen=True)
class ClassPredictor:
    """The `Predictor` of classes mode. `strokes` are those on this image, if any."""

    source: IdSource
    solution: Solution
    strokes: Strokes | None = None

    @property
    def content_hash(self) -> str:
        """A hash of the solution."""
        method = self.solution.method
        if isinstance(method, WideSmoothing):
            return digest(checksum(self.solution.scores), repr(method))
        return digest(checksum(self.solution.scores, *method.arrays.values()))

    @property
    def margin(self) -> Triple:
        """The reach of the smoothing."""
        method, scales = self.solution.method, self.source.chunked.scales
        if isinstance(method, WideSmoothing):
            return method.reach(scales.aspect)
        return tuple(math.ceil(WIDE_REACH / size) if size else 0 for size in scales.aspect)

    def of_block(self, block: Block, tile: Box) -> ChunkPredictor:
        """Predict by the solution's method."""
        if isinstance(method := self.solution.method, WideSmoothing):
            return functools.partial(self._smoothed, method, block)
        predict = functools.partial(
            self._with_detail, method, method.detail.mix(self.source.pilot.mix), block
        )
        if block.valid is None and not method.network.size and block.is_uniform:
            return functools.partial(self._in_uniform_block, predict, {})
        return predict

    def _in_uniform_block(
        self,
        predict: ChunkPredictor,
        class_by_id: dict[int, int],
        chunk: Box,
        ids: Callable[[], ChunkIds],
    ) -> Prediction:
        """Give a chunk the class of an earlier one with the same single colour and single id."""
        found = ids()
        has_strokes = self.strokes is not None and self.strokes.read(found.box) is not None
        if has_strokes or (found.ids != (only := int(found.ids.flat[0]))).any():
            return predict(chunk, ids)
        if only not in class_by_id:
            class_by_id[only] = int(predict(chunk, ids).classes.flat[0])
        labels = np.full(chunk.shape, class_by_id[only], np.uint8)
        return Prediction(labels, lambda: predict(chunk, ids).probabilities())

    def of_representatives(self) -> Prediction:
        """Take each representative's own scores, without smoothing or detail."""
        scores = self.solution.scores[:, None, None].copy()
        scores[..., 0] = 0
        return Prediction(
            (scores.any(axis=0) + scores.argmax(axis=0)).astype(np.uint8), lambda: scores
        )

    def _smoothed(
        self, method: WideSmoothing, block: Block, chunk: Box, ids: Callable[[], ChunkIds]
    ) -> Prediction:
        chunked, box = self.source.chunked, ids().box
        pixels = chunked.picture(block)[box.within(block.box).index]
        settings = self.solution.scores, self.source.pilot.mix, chunked.scales.aspect, method
        return Prediction(*label_chunk(ids().at_pixels(box), pixels, chunk.within(box), *settings))

    def _with_detail(
        self,
        stack: Stack,
        mix: ChannelMix,
        block: Block,
        chunk: Box,
        ids: Callable[[], ChunkIds],
    ) -> Prediction:
        chunked, valid = self.source.chunked, block.valid_in(chunk)
        shape = (len(stack.bias), *chunk.shape)
        if valid is not None and not valid.any():
            return Prediction(np.zeros(chunk.shape, np.uint8), lambda: np.zeros(shape, np.float32))
        context = self._context(block, chunk, ids(), stack)
        if stack.network.size and (tokens := self.source.tokens):
            context += network_term(tokens, stack, chunk.start, context.shape[1:])
        window = chunk.grown(detail_halo(chunked.scales)) & chunked.window(chunk)

        def with_detail(with_logits: bool) -> tuple[np.ndarray, np.ndarray]:
            pixels = chunked.picture(block)[window.within(block.box).index]
            inputs = context, chunked.stride, pixels, block.valid_in(window), chunk.within(window)
            return combine(*inputs, stack, mix, chunked.scales, with_logits)

        def probabilities() -> np.ndarray:
            shares = softmax(with_detail(True)[1] * np.float32(stack.sharpness))
            return shares if valid is None else shares * valid

        # Where one class leads everywhere by more than the detail can add, as on glass, it wins.
        leader = int(context[:, 0, 0, 0].argmax())
        needed = context[leader] - FLOOR * stack.weights[2:6].sum() - 1e-3
        if all((plane < needed).all() for k, plane in enumerate(context) if k != leader):
            classes = np.full(chunk.shape, leader + 1, np.uint8)
        else:
            classes = with_detail(False)[0]
        return Prediction(classes if valid is None else classes * valid, probabilities)

    def _context(self, block: Block, chunk: Box, found: ChunkIds, stack: Stack) -> np.ndarray:
        """Return the log scores of the cells in a chunk, and of the next ones along each axis."""
        chunked, mix, scores = self.source.chunked, self.source.pilot.mix, self.solution.scores
        pixels = chunked.picture(block)[found.box.within(block.box).index]
        sizes = np.multiply(chunked.scales.aspect, chunked.stride).tolist()
        cells = Cells(
            found.ids,
            pixels[:, *found.box.every(chunked.stride)],
            mix,
            found.cells,
            sizes,
            chunked.scales.reach,
        )
        part = chunk.coarsened(chunked.stride)
        part = Box(part.start, tuple(stop + 1 for stop in part.stop)) & found.cells
        drawn = self.strokes.read(found.box) if self.strokes else None
        # The distance from strokes is measured through the narrow scores of the whole window.
        known = part if drawn is None else found.cells
        narrow, inner = cells.narrow(scores, known), part.within(known).index
        logs = np.log(np.stack([narrow[inner], cells.wide(scores, part)]) + CONTEXT_FLOOR)
        context = np.einsum("s,s...", stack.weights[:2], logs)
        if drawn is not None:
            points = np.unravel_index(
                np.flatnonzero(drawn if found.valid is None else drawn * found.valid), drawn.shape
            )
            nearest = np.transpose(
                [found.nearest_cells(a, points[a] + found.box.start[a]) for a in range(3)]
            )
            colours, classes = mix(pixels[:, *points][:, None, None])[:, 0, 0], drawn[points]
            for number in np.unique(classes):
                members = classes == number
                context[number - 1] += (
                    stack.weights[:2].sum() + stack.weights[6:].sum()
                ) * cells.closeness(narrow, nearest[members], colours[:, members])[inner]
        has_data = found.ids[part.within(found.cells).slices] != 0
        return (
            fill_gaps(context if has_data.any() else 0 * context, has_data)
            + stack.bias[:, None, None, None]
        )
