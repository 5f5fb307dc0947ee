"""The term that is computed at every pixel, and adds the detail that the index lacks.

It is a few small perceptrons, each of which sees some of the features. One that sees them all
learns the strokes best, but those that see few carry over best to the rest of the image.
"""

import dataclasses
import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from tiledseg.algorithms.features.channels import ChannelMix
from tiledseg.algorithms.labelling.combining import FLOOR, Ensemble, combine
from tiledseg.algorithms.labelling.measurements import (
    Group,
    Measurements,
    Surroundings,
    detail_halo,
    group_starts,
)
from tiledseg.algorithms.labelling.perceptron import Perceptrons
from tiledseg.algorithms.labelling.planes import breadths, channel_basis, choose_planes
from tiledseg.algorithms.propagation.samples import hash_of, partners_by, uniform
from tiledseg.box import Box
from tiledseg.classify.terms.base import Fitted, Learner, Lesson, PixelTerm
from tiledseg.classify.view import ChunkView
from tiledseg.io.block import Block


class _Part(NamedTuple):
    """A perceptron: the first and last features that it sees, its size, and its usual weight."""

    first: Group
    last: Group
    units: int
    usual: float

    def features(self, planes: int) -> slice:
        starts = group_starts(planes)
        return slice(starts[self.first], starts[self.last + 1])


_PARTS = {
    "colour": _Part(Group.OWN, Group.OWN, 16, 0.16),
    "fine": _Part(Group.OWN, Group.SLOPE, 12, 0.05),
    "shape": _Part(Group.SLOPE, Group.TEXTURE, 8, 0.1),
    "joint": _Part(Group.OWN, Group.TEXTURE, 16, 0.03),
}
_PRIOR_OF_THINNESS = 1.8
_PRIOR = 0.2  # The power of the classes' areas.
_BORDER_SHARE = 0.35  # Of the examples. People draw in the middle of regions.
_NEAREST_BORDER = 0.3  # Pixels.
_FARTHEST_BORDER = 4.0
_FEWEST_BORDERS = 300
_MOST_TURNS = 12
_THIN_BELOW = 0.45  # Of its contrast, a class that is two pixels wide keeps less at sigma 2.2.
_BESIDE_THIN = 1.2  # How quickly a thin class makes borders the rule for its neighbours.
_CHANNELS_AT_ONCE = 8  # Hundreds would not fit in memory.


@dataclass(frozen=True)
class Detail(PixelTerm, Learner):
    """`projection` takes `channel_basis` to the planes; the layers are an `Ensemble`'s."""

    name = "detail"
    parts = tuple(_PARTS)
    reach = FLOOR

    projection: np.ndarray
    hidden: np.ndarray
    output: np.ndarray
    spans: np.ndarray

    @classmethod
    def sample(
        cls, view: ChunkView, window: Block, points: np.ndarray, hashes: np.ndarray
    ) -> np.ndarray | None:
        """Return `Measurements.records` of every channel. A user's own features replace these."""
        chunked = view.source.chunked
        if not chunked.features.starts_with_colour:
            return None
        pixels = chunked.picture(window)

        def measure(planes: np.ndarray) -> Measurements:
            return Measurements.of(planes, window.valid, chunked.scales, points - window.box.start)

        mix = view.source.pilot.mix
        basis = channel_basis(mix)
        if basis is mix:
            return measure(mix(pixels)).records
        colours = []
        for first in range(0, len(pixels), _CHANNELS_AT_ONCE):
            some = slice(first, first + _CHANNELS_AT_ONCE)
            part = ChannelMix(mix.low[some], mix.high[some], basis.matrix[some, some], mix.knee)
            colours.append(measure(part(pixels[some])).colours)
        first_plane = measure(dataclasses.replace(mix, matrix=mix.matrix[:1])(pixels))
        return dataclasses.replace(first_plane, colours=np.concatenate(colours, axis=2)).records

    @classmethod
    def fit(cls, samples: np.ndarray, lesson: Lesson) -> Fitted[Self]:
        """Train each part on the pixels as they are, and as they would be near a border."""
        labelled = lesson.labelled
        classes, hashes, partners = labelled.classes, labelled.hashes, labelled.partners
        measured = Measurements.from_records(samples)
        projection = choose_planes(measured.colours, classes, lesson.fits[0], lesson.mix)
        measured = dataclasses.replace(measured, colours=measured.colours @ projection.T)
        by_class = breadths(measured.colours, classes, lesson.fits[0])
        broad = by_class[classes]

        inside = measured.features
        touching = measured.at_borders(partners, 0.5 + uniform(hashes, 2), broad, lesson.scales)
        at_borders = touching.features
        # Few pixels are each put at several borders, or most pairs of classes would never meet.
        turns = range(min(math.ceil(_FEWEST_BORDERS / len(classes)), _MOST_TURNS))
        near = [_near_borders(measured, broad, lesson, turn) for turn in turns]
        examples = np.concatenate([inside, *near])
        of_examples = np.tile(classes, 1 + len(near))
        shares = [1 - _BORDER_SHARE, *[_BORDER_SHARE / len(near)] * len(near)]
        weights = np.concatenate([share * lesson.fits for share in shares], axis=1)
        lots = np.concatenate([hashes, *(hash_of(hashes, 100 + turn) for turn in turns)])

        nets, scores_inside, scores_at_borders = [], [], []
        for part in _PARTS.values():
            seen = part.features(len(projection))
            net = Perceptrons.fit(
                examples[:, seen], of_examples, weights, lots, part.units, labelled.scarcity
            )
            nets.append(net)
            scores_inside.append(_unseen(net, inside[:, seen], lesson))
            scores_at_borders.append(_unseen(net, at_borders[:, seen], lesson))
        thinner_by = np.maximum(broad[:, 2] - broad[partners, 2], 0)
        # The areas come from the index, in which a thin class is as wide as its blur.
        thinness = np.minimum(by_class[:, 2] / _THIN_BELOW, 1)
        rarity = np.maximum(1 - len(thinness) * lesson.areas, 0)
        prior = _PRIOR * np.log(lesson.areas) + _PRIOR_OF_THINNESS * rarity * np.log(thinness)
        return Fitted(
            cls._of(projection, nets, prior),
            np.array(scores_inside),
            np.array(scores_at_borders),
            tuple(part.usual for part in _PARTS.values()),
            border_shares=_BESIDE_THIN * thinner_by,
        )

    @classmethod
    def _of(cls, projection: np.ndarray, nets: list[Perceptrons], prior: np.ndarray) -> Self:
        """Lay out each part's first fit as an `Ensemble` does, and add the prior."""
        intercept = group_starts(len(projection))[-1]
        most_units = max(part.units for part in _PARTS.values())
        hidden = np.zeros((len(nets), most_units, intercept + 1), np.float32)
        output = np.zeros((len(nets), len(prior), intercept + 1 + most_units), np.float32)
        spans = []
        for number, (part, net) in enumerate(zip(_PARTS.values(), nets, strict=True)):
            seen = part.features(len(projection))
            hidden[number][: part.units, np.r_[seen, intercept]] = net.hidden[0]
            output[number][:, np.r_[seen, intercept : intercept + 1 + part.units]] = net.output[0]
            spans.append((seen.start, seen.stop, part.units))
        output[..., intercept] += prior
        return cls(projection, hidden, output, np.array(spans))

    def add_to(
        self, coarse: np.ndarray, weights: np.ndarray, view: ChunkView, box: Box, with_logits: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Measure the box, and `combine`."""
        chunked = view.source.chunked
        window = box.grown(detail_halo(chunked.scales)) & chunked.window(view.chunk)
        basis = channel_basis(view.source.pilot.mix)
        mix = dataclasses.replace(basis, matrix=self.projection @ basis.matrix)
        planes = mix(view.pixels(window))
        around = Surroundings.of(planes, view.block.valid_in(window), chunked.scales)
        ensemble = Ensemble(self.hidden, self.output, self.spans, weights)
        core = box.within(window)
        return combine(coarse, chunked.stride, planes, around, core, ensemble, with_logits)


def _near_borders(
    measured: Measurements, broad: np.ndarray, lesson: Lesson, turn: int
) -> np.ndarray:
    """Return the features of each pixel near a border with another, which each `turn` changes."""
    lots = hash_of(lesson.labelled.hashes, 200 + turn)
    distances = _NEAREST_BORDER * (_FARTHEST_BORDER / _NEAREST_BORDER) ** uniform(lots, 5)
    return measured.at_borders(partners_by(lots), distances, broad, lesson.scales).features


def _unseen(nets: Perceptrons, features: np.ndarray, lesson: Lesson) -> np.ndarray:
    """Return each pixel's scores ``(classes, n)`` by the fit that lacks it."""
    logits = np.empty((len(lesson.areas), len(features)), np.float32)
    for fit in np.unique(lesson.held_out_by):
        rows = lesson.held_out_by == fit
        logits[:, rows] = nets.logits(features[rows], fit)
    return np.maximum(logits - logits.max(axis=0), -FLOOR)
