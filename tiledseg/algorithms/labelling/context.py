"""The index's part of each pixel's log scores, computed on the coarse grid of its ids."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tiledseg.algorithms.features.channels import ChannelMix
from tiledseg.algorithms.kernels.interpolation import enlarge
from tiledseg.algorithms.kernels.jit import kernel
from tiledseg.algorithms.labelling.published import ALPHA
from tiledseg.algorithms.labelling.smoothing import SPREAD_PER_ROUND, Neighbourhood, forward_offsets
from tiledseg.algorithms.propagation.samples import hash_of, uniform
from tiledseg.box import Box, Triple, triple

_WALKS = 24
_NARROW_ROUNDS = 2
_NARROW_CONTRAST = 0.01
_WIDE_STRIDE = 8
_WIDE_ROUNDS = 12
_WIDE_CONTRAST = 0.002

WIDE_REACH = 3 * _WIDE_STRIDE * math.sqrt(SPREAD_PER_ROUND * _WIDE_ROUNDS)
"""Pixels around a chunk that the wide context takes in."""

_LOCAL_HEIGHT = 2.5  # At a stroke, the bonus nearly cancels the most that the context can object.
_PEAK_HEIGHT = 3.5  # Right beside it, the bonus must overcome the detail too.
_PEAK_POWER = 4
_LOCAL_REACH = 160.0
_SCORE_STEP = 100.0  # Pixels of distance for a change of 1 in the scores.
_COLOUR_STEP = 0.2  # The same for colour, where black to white is 100.
_START_STEP = 2.0  # The same from a scribbled pixel to its cell, which a thin stroke may miss.


class Cells:
    """A window on the grid of ids.

    Parameters
    ----------
    ids : ndarray of uint16, shape (z, y, x)
    pixels : ndarray of shape (channels, z, y, x)
        The stored values of the pixel that each id belongs to.
    mix : ChannelMix
    box : Box
        On the grid of ids.
    sizes : sequence of float
        A cell's size along each axis, in pixels of the finest axis; 0 for an axis of one pixel.
    reach : float
        How far, in those pixels, the window reaches beyond what is to be labelled.
    """

    def __init__(
        self,
        ids: np.ndarray,
        pixels: np.ndarray,
        mix: ChannelMix,
        box: Box,
        sizes: Sequence[float],
        reach: float,
    ) -> None:
        self._ids = ids
        self._pixels = pixels
        self._mix = mix
        self._box = box
        self._sizes = sizes
        self._reach = reach

    def narrow(self, scores: np.ndarray, part: Box) -> np.ndarray:
        """Return the ``(classes, ids)`` scores over a part of the window, lightly smoothed."""
        smoothing = self._narrow(part)
        return smoothing(scores)[part.within(smoothing.box).index]

    def wide(self, scores: np.ndarray, part: Box) -> np.ndarray:
        """Return the scores over a part of the window, smoothed over tens of pixels."""
        smoothing = self._wide(part)
        has_data = smoothing.ids != 0
        return enlarge(smoothing(scores), smoothing.factors, smoothing.box.start, part, has_data)

    def sources(self, places: np.ndarray, hashes: np.ndarray) -> np.ndarray:
        """Return ids ``(n, 2, samples)``, whose mean scores are `narrow` and `wide` at some places.

        `places` ``(n, 3)`` are on the grid of ids, and need not be whole. The smoothing does not
        depend on the scores, so these serve for any strokes and any fold.
        """
        part = Box(triple(places.min(axis=0)), triple(places.max(axis=0) + 2)) & self._box
        lots = hash_of(hashes[:, None] + np.arange(_WALKS, dtype=np.uint64), 4)
        smoothings = self._narrow(part), self._wide(part)
        return np.stack([smoothing.sources(places, lots) for smoothing in smoothings], axis=1)

    def closeness(self, narrow: np.ndarray, cells: np.ndarray, colours: np.ndarray) -> np.ndarray:
        """Return, for each cell of the window, a bonus that falls with the distance from strokes.

        The distance is geodesic: it grows with each step in position, in colour and in the
        `narrow` scores, so a stroke claims the region that it lies in and little else. `cells`
        ``(n, 3)`` are the nearest to the scribbled pixels, and `colours` ``(planes, n)`` are those
        pixels' own.
        """
        reach = min(_LOCAL_REACH, self._reach)
        colour = self._mix(self._pixels)
        distances = np.full(self._ids.shape, reach, np.float32)
        starts = _START_STEP * np.linalg.norm(colour[:, *cells.T] - colours, axis=0)
        np.minimum.at(distances, tuple(cells.T), starts)
        offsets = np.array(forward_offsets(self._sizes), np.intp).reshape(-1, 3)
        lengths = np.square(offsets * self._sizes).sum(axis=1).astype(np.float32)
        planes = np.concatenate(
            [np.float32(_SCORE_STEP) * narrow, np.float32(_COLOUR_STEP) * colour]
        )
        _sweep(planes, self._ids, offsets, lengths, np.float32(reach), distances)
        near = np.square(np.square(1 - distances / np.float32(reach)))
        return np.float32(_LOCAL_HEIGHT) * near + np.float32(_PEAK_HEIGHT) * near**_PEAK_POWER

    def _narrow(self, part: Box) -> "_Smoothing":
        around = part.grown([_NARROW_ROUNDS] * 3) & self._box
        return self._smoothing(around, (1, 1, 1), _NARROW_CONTRAST, _NARROW_ROUNDS)

    def _wide(self, part: Box) -> "_Smoothing":
        factors = triple(max(_WIDE_STRIDE // size, 1) if size else 1 for size in self._sizes)
        cell = min(filter(None, np.multiply(self._sizes, factors)), default=1)
        rounds = int(min(_WIDE_ROUNDS, (self._reach / 3 / cell) ** 2 / SPREAD_PER_ROUND))
        reach = 3 * cell * math.sqrt(SPREAD_PER_ROUND * rounds)
        margin = [math.ceil(reach / size) if size else 0 for size in self._sizes]
        coarse = (part.grown(margin) & self._box).coarsened(factors)
        if not coarse.size:
            return self._narrow(part)
        return self._smoothing(coarse, factors, _WIDE_CONTRAST, rounds)

    def _smoothing(self, box: Box, factors: Triple, contrast: float, rounds: int) -> "_Smoothing":
        inside = box.scaled(factors).within(self._box)
        cells = tuple(map(slice, inside.start, inside.stop, factors))
        ids = np.ascontiguousarray(self._ids[cells])
        sizes = np.multiply(self._sizes, factors)
        aspect = (sizes / min(filter(None, sizes), default=1)).tolist()
        graph = Neighbourhood.of(self._mix(self._pixels[:, *cells]), ids != 0, aspect, contrast)
        return _Smoothing(box, factors, ids, graph, rounds)


@dataclass(frozen=True)
class _Smoothing:
    """LNP over a box on a grid that holds one id in every `factors`."""

    box: Box
    factors: Triple
    ids: np.ndarray
    graph: Neighbourhood
    rounds: int

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return self.graph.propagate_all(scores, self.rounds, ALPHA, self.ids)

    def sources(self, places: np.ndarray, lots: np.ndarray) -> np.ndarray:
        # Rounding at random starts each walk in a cell as often as interpolation weighs that cell.
        shifts = np.stack([uniform(lots, axis) for axis in range(3)], axis=-1)
        cells = np.floor(places[:, None] / self.factors + shifts).astype(np.intp) - self.box.start
        starts = np.ravel_multi_index(tuple(np.moveaxis(cells, -1, 0)), self.ids.shape, "clip")
        return self.ids.ravel()[self.graph.walk(starts, self.rounds, ALPHA, lots)]


@kernel
def _sweep(
    planes: np.ndarray,
    ids: np.ndarray,
    offsets: np.ndarray,
    lengths: np.ndarray,
    reach: np.float32,
    distances: np.ndarray,
) -> None:
    """Lower `distances` along paths through cells with data, forwards and backwards in turn."""
    depth, height, width = ids.shape
    for turn in range(6):
        sign = 1 - 2 * (turn % 2)
        for z in range(depth):
            k = z if sign > 0 else depth - 1 - z
            for y in range(height):
                j = y if sign > 0 else height - 1 - y
                for x in range(width):
                    i = x if sign > 0 else width - 1 - x
                    here = distances[k, j, i]
                    if here >= reach or not ids[k, j, i]:
                        continue
                    for n in range(len(offsets)):
                        a = k + sign * offsets[n, 0]
                        b = j + sign * offsets[n, 1]
                        c = i + sign * offsets[n, 2]
                        is_inside = 0 <= a < depth and 0 <= b < height and 0 <= c < width
                        if is_inside and distances[a, b, c] > here:
                            square = lengths[n]
                            for p in range(len(planes)):
                                square += (planes[p, a, b, c] - planes[p, k, j, i]) ** 2
                            distances[a, b, c] = min(distances[a, b, c], here + np.sqrt(square))
