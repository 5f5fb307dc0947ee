"""What the detail sees of a pixel: its planes at four blurs, and the first one's shape and texture.

A chunk is measured whole, as `Surroundings`. Scribbled pixels are measured one by one, as
`Measurements`, in a form that can still be projected to other planes and moved to a border.
"""

import dataclasses
import enum
import functools
import itertools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from tiledseg.algorithms.features.filters import absolute_difference, blur, decimate, radius
from tiledseg.algorithms.features.pyramid import FeatureLevel, sample_features
from tiledseg.algorithms.features.scales import Level, Scales
from tiledseg.box import Triple, triple

TEXTURES = 3

_LEVELS = 4
_OPTICAL_BLUR = 0.5  # Pixels. Even a sharp border mixes the pixels next to it.
_POOLING = 2.3  # The blur of a texture, in cells of the level at which it is measured.


class Group(enum.IntEnum):
    """The kinds of feature, in their order."""

    OWN = 0
    """Each plane."""
    FINE = 1
    """Each plane at sigma 1."""
    SLOPE = 2
    """The first plane's gradient at sigma 1 and 2.2."""
    CONTRAST = 3
    """Each plane's differences from sigma 1 to 2.2, and from there to 9."""
    CURVATURE = 4
    """The eigenvalues of the first plane's Hessian at sigma 1 and 2.2."""
    TEXTURE = 5
    """The root of the local mean of the first plane's absolute band-pass, at three scales."""


def group_starts(planes: int) -> tuple[int, ...]:
    """Return the first feature of each `Group`, followed by the number of all."""
    return tuple(itertools.accumulate([planes, planes, 2, 2 * planes, 4, TEXTURES], initial=0))


@functools.cache
def detail_halo(scales: Scales) -> Triple:
    """Return the pixels around a chunk that its detail reads, in whole cells of every level."""
    levels = scales.levels[:_LEVELS]
    reaches = [np.multiply([*map(radius, level.taps)], level.stride) for level in levels]
    cell = np.array(levels[-1].stride)
    reach = sum(reaches) + reaches[-2] + cell  # A texture is blurred twice at its own level.
    return triple(np.where(scales.aspect, np.ceil(reach / cell) * cell, 0))


class Surroundings(NamedTuple):
    """A window's planes at three blurs, and `TEXTURES` of its first plane."""

    fine: FeatureLevel
    middle: FeatureLevel
    wide: FeatureLevel
    textures: list[FeatureLevel]

    @classmethod
    def of(cls, planes: np.ndarray, valid: np.ndarray | None, scales: Scales) -> "Surroundings":
        """Measure ``(planes, z, y, x)``. A small image has fewer levels, and repeats its last."""
        weight = None if valid is None else valid[None].astype(np.float32)
        levels = scales.levels[:_LEVELS]
        smooth = blur(planes, levels[0].taps, weight)
        blurs = [FeatureLevel(levels[0].stride, smooth)]
        textures = []
        for finer, level in itertools.pairwise(levels):
            band_pass = absolute_difference(planes[:1], smooth[:1])
            texture = blur(band_pass, finer.taps, weight, finer.steps)
            if weight is not None:
                weight = blur(weight, finer.taps, steps=finer.steps)
            planes = decimate(smooth, finer.steps)
            smooth = blur(planes, level.taps, weight)
            blurs.append(FeatureLevel(level.stride, smooth))
            textures.append(FeatureLevel(level.stride, blur(texture, level.taps, weight)))
        textures += textures[-1:] * (TEXTURES - len(textures))
        return cls(blurs[0], blurs[1], blurs[-1], textures)

    def colours_at(self, points: np.ndarray) -> np.ndarray:
        """Return ``(n, 3, planes)``: the three blurs at ``(n, 3)`` pixels."""
        blurs = (self.fine, self.middle, self.wide)
        return np.stack([sample_features([level], points) for level in blurs], axis=1)

    def derivatives_at(self, points: np.ndarray) -> np.ndarray:
        """Return ``(n, 2, 5)``: the first plane's xx, yy, xy, x and y, at the two finest blurs."""
        last = np.array(self.fine.planes.shape[1:]) - 1
        square = np.array([(0, y, x) for y in (-1, 0, 1) for x in (-1, 0, 1)])
        by_level = []
        for level in (self.fine, self.middle):
            neighbours = np.clip(points + square[:, None] * level.stride, 0, last)
            first_plane = FeatureLevel(level.stride, level.planes[:1])
            around = sample_features([first_plane], neighbours.reshape(-1, 3))
            above, centre, below = around.reshape(3, 3, len(points))
            xx = centre[0] + centre[2] - 2 * centre[1]
            yy = above[1] + below[1] - 2 * centre[1]
            xy = (above[0] + below[2] - above[2] - below[0]) / 4
            by_level.append([xx, yy, xy, (centre[2] - centre[0]) / 2, (below[1] - above[1]) / 2])
        return np.transpose(by_level, (2, 0, 1))


@dataclass(frozen=True)
class Measurements:
    """Those of some pixels.

    Attributes
    ----------
    colours : ndarray of shape (n, 4, planes)
        As they are, and at three blurs.
    derivatives : ndarray of shape (n, 2, 5)
        From `Surroundings.derivatives_at`.
    textures : ndarray of shape (n, TEXTURES)
    """

    colours: np.ndarray
    derivatives: np.ndarray
    textures: np.ndarray

    @classmethod
    def of(
        cls, planes: np.ndarray, valid: np.ndarray | None, scales: Scales, points: np.ndarray
    ) -> "Measurements":
        """Measure ``(n, 3)`` pixels of a window."""
        around = Surroundings.of(planes, valid, scales)
        own = planes[:, *points.T].T
        return cls(
            np.concatenate([own[:, None], around.colours_at(points)], axis=1),
            around.derivatives_at(points),
            sample_features(around.textures, points),
        )

    @classmethod
    def from_records(cls, records: np.ndarray) -> "Measurements":
        """Undo `records`."""
        return cls(*(records[field.name] for field in dataclasses.fields(cls)))

    @property
    def records(self) -> np.ndarray:
        """All of it as one array, with a record for each pixel."""
        layout = [(name, np.float32, values.shape[1:]) for name, values in vars(self).items()]
        records = np.empty(len(self.colours), layout)
        for name, values in vars(self).items():
            records[name] = values
        return records

    @property
    def features(self) -> np.ndarray:
        """The features ``(n, features)``, in the order of `Group`."""
        own, fine, middle, wide = self.colours.swapaxes(0, 1)
        xx, yy, xy, x, y = np.moveaxis(self.derivatives, 2, 0)
        mean = (xx + yy) / 2
        spread = np.hypot((xx - yy) / 2, xy)
        curvatures = np.stack([mean + spread, mean - spread], axis=2).reshape(len(own), -1)
        contrasts = [fine - middle, middle - wide]
        groups = [own, fine, np.hypot(x, y), *contrasts, curvatures, np.sqrt(self.textures)]
        return np.concatenate(groups, axis=1, dtype=np.float32)

    def at_borders(
        self, partners: np.ndarray, distances: np.ndarray, breadths: np.ndarray, scales: Scales
    ) -> "Measurements":
        """Return what each pixel would measure at a distance from a straight border with another.

        `breadths` ``(n, 4)`` are the shares of its contrast that each pixel's class keeps at each
        blur. They are small for a thin class, whose pixels are all beside a border already. The
        thinner a partner is, the less it acts like a step, and the more like a line.
        """
        levels = scales.levels[:_LEVELS]
        sigmas = np.hypot([0, levels[0].sigma, levels[1].sigma, levels[-1].sigma], _OPTICAL_BLUR)
        from_step = distances[:, None] / sigmas
        from_line = (distances[:, None] + 0.5) / sigmas
        of_step = ndtr(-from_step)
        of_line = np.exp(-np.square(from_line) / 2)
        gaps = self.colours[partners] - self.colours
        # A thin partner's blurs understate its colour, but it can add no more than a line would.
        scale = np.minimum(breadths / breadths[partners], np.maximum(of_line / (of_step + 1e-9), 1))
        steps = scale[..., None] * gaps
        colours = self.colours + of_step[..., None] * steps

        thin = np.maximum(1 - breadths[partners, 2] / breadths[:, 2], 0)
        derivatives = self.derivatives.copy()
        for number, level in enumerate(levels[:2]):
            at = 1 + number  # The colours start with the pixel's own.
            cell = level.stride[2] / sigmas[at]
            step_slope = (1 - thin) * steps[:, at, 0] * _bell(from_step[:, at]) * cell
            line_slope = thin * gaps[:, at, 0] * from_line[:, at] * of_line[:, at] * cell
            line_bend = thin * (1 - np.square(from_line[:, at])) * of_line[:, at]
            derivatives[:, number, :3] += (
                line_bend[:, None] * self.derivatives[partners, number, :3]
            )
            derivatives[:, number, 0] += step_slope * from_step[:, at] * cell
            derivatives[:, number, 3] += step_slope + line_slope
        textures = self._textures_at_borders(partners, distances, steps[..., 0], thin, levels)
        return Measurements(colours, derivatives, textures)

    def _textures_at_borders(
        self,
        partners: np.ndarray,
        distances: np.ndarray,
        steps: np.ndarray,
        thin: np.ndarray,
        levels: list[Level],
    ) -> np.ndarray:
        """Mix in the far side's texture, and add the band-pass of the step itself."""
        numbers = np.minimum(np.arange(TEXTURES), len(levels) - 2)
        sigmas = np.hypot([0, *(level.sigma for level in levels)], _OPTICAL_BLUR)
        cells = np.array([levels[number].stride[2] for number in numbers])
        pooling = np.hypot(_POOLING * cells, 0.7 * sigmas[numbers + 1])
        away = distances[:, None] / pooling
        # A step's band-pass has an area of sqrt(2 / pi) times the difference of the two blurs.
        areas = np.abs(steps[:, numbers]) * np.sqrt(2 / np.pi) * np.diff(sigmas)[numbers]
        gaps = self.textures[partners] - self.textures
        by_step = ndtr(-away) * gaps + areas * _bell(away) / pooling
        by_line = np.exp(-np.square(away) / 2) * gaps
        return self.textures + by_step + thin[:, None] * (by_line - by_step)


def _bell(values: np.ndarray) -> np.ndarray:
    return np.exp(-np.square(values) / 2) / np.sqrt(2 * np.pi)
