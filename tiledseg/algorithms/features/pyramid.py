"""The built-in feature bank: colour, texture and curvature on a Gaussian pyramid."""

import itertools
import math
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from tiledseg.algorithms.features.channels import ChannelMix
from tiledseg.algorithms.features.filters import absolute_difference, blur, curvatures, decimate
from tiledseg.algorithms.features.scales import TEXTURE_LEVELS, Scales
from tiledseg.box import Triple

_CURVATURE_LEVEL = 1
_BANDED_LEVELS = 2
_BAND_PIXELS = 2**18

Planes: TypeAlias = Any
"""A list of ``(z, y, x)`` arrays, or one array that stacks them."""


@dataclass(frozen=True)
class FeatureLevel:
    """The features that are held at one resolution.

    Attributes
    ----------
    stride : tuple of int
        Pixels per cell; cell 0 is centred on the window's first pixel.
    planes : Planes
    sigma : float
        Blur of these features in pixels, or 0 if unknown.
    roots : int
        How many of the last planes are square roots of a local mean.
    """

    stride: Triple
    planes: Planes
    sigma: float = 0.0
    roots: int = 0


FeaturePyramid = list[FeatureLevel]


@dataclass(frozen=True)
class _Input:
    """What one level passes to the next: its colour, its textures so far, and where data lies."""

    colour: np.ndarray
    textures: np.ndarray
    weight: np.ndarray | None
    new_textures: int = 0

    @classmethod
    def joined(cls, bands: list["_Input"]) -> "_Input":
        colour = np.concatenate([band.colour for band in bands], axis=2)
        textures = np.concatenate([band.textures for band in bands], axis=2)
        weights = [band.weight for band in bands if band.weight is not None]
        weight = np.concatenate(weights, axis=2) if weights else None
        return cls(colour, textures, weight, bands[0].new_textures)

    def rows(self, rows: slice) -> "_Input":
        weight = None if self.weight is None else self.weight[:, :, rows]
        return _Input(self.colour[:, :, rows], self.textures[:, :, rows], weight, self.new_textures)


def feature_pyramid(colour: np.ndarray, valid: np.ndarray | None, scales: Scales) -> FeaturePyramid:
    """Compute every feature at the coarsest resolution that holds it.

    Each level has the blurred colour. Texture is the mean absolute band-pass response, pooled one
    level up and again at the top. Curvature is the Hessian's eigenvalues.

    Parameters
    ----------
    colour : ndarray of shape (planes, z, y, x)
        A window that starts on a whole cell of the coarsest level.
    valid : ndarray of bool, shape (z, y, x), or None
        Pixels with data. The others take no part in any filter.
    scales : Scales
    """
    pyramid, _ = _levels(_first_input(colour, valid), scales, range(scales.depth))
    return pyramid


def strided_pyramid(
    pixels: np.ndarray, mix: ChannelMix, valid: np.ndarray | None, scales: Scales, step: Triple
) -> FeaturePyramid:
    """Return ``on_coarser_grid(feature_pyramid(mix(pixels), ...), step)``, but faster.

    The two finest levels are most of the work. They are computed in bands of rows that fit the
    processor's cache, and only what is needed of them is kept.
    """
    if step == (1, 1, 1):
        return feature_pyramid(mix(pixels), valid, scales)
    if scales.depth <= _BANDED_LEVELS or step[1] < 2:
        return on_coarser_grid(feature_pyramid(mix(pixels), valid, scales), step)
    next_step = scales.levels[_BANDED_LEVELS].stride[1]
    cell = max(step[1], next_step)
    halo = math.ceil(Scales(scales.aspect, _BANDED_LEVELS + 1).halo[1] / cell) * cell
    rows = max(_BAND_PIXELS // (pixels[0, :, 0].size * cell), 8 * halo // cell) * cell
    by_band = []
    passed_on = []
    for top in range(0, pixels.shape[2], rows):
        first = max(top - halo, 0)
        band = np.s_[..., first : top + rows + halo, :]
        given = _first_input(mix(pixels[band]), None if valid is None else valid[band])
        pyramid, passed = _levels(given, scales, range(_BANDED_LEVELS), step)
        pyramid = on_coarser_grid(pyramid, step)
        stacks = []
        for level in pyramid:
            inner = _cells(top - first, rows, level.stride[1] * step[1])
            stacks.append(np.stack([plane[:, inner] for plane in level.planes]))
        by_band.append(stacks)
        passed_on.append(passed.rows(_cells(top - first, rows, next_step)))
    by_level = zip(*by_band, strict=True)
    fine = [
        FeatureLevel(level.stride, list(np.concatenate(bands, axis=2)))
        for level, bands in zip(pyramid, by_level, strict=True)
    ]
    coarse, _ = _levels(_Input.joined(passed_on), scales, range(_BANDED_LEVELS, scales.depth))
    return on_coarser_grid(fine + on_coarser_grid(coarse, step), (1, 1, 1))


def _cells(first: int, count: int, stride: int) -> slice:
    """Return where `count` pixels from `first` on lie, on a grid of every `stride`-th."""
    return slice(first // stride, (first + count) // stride)


def _first_input(colour: np.ndarray, valid: np.ndarray | None) -> _Input:
    weight = None if valid is None else valid[None].astype(np.float32)
    return _Input(colour, textures=colour[:0], weight=weight)


def _levels(
    given: _Input, scales: Scales, numbers: range, step: Triple = (1, 1, 1)
) -> tuple[FeaturePyramid, _Input]:
    """Return some levels, which are needed at every `step`, and the input of the next."""
    pyramid = []
    for number in numbers:
        level = scales.levels[number]
        weight = given.weight
        is_top = number == scales.depth - 1
        if number == 0 and not is_top and min(np.subtract(step, level.steps)) >= 0:
            # Only the texture needs a blur at every pixel, and only of the first plane.
            detail = _band_pass(given.colour, blur(given.colour[:1], level.taps, weight), number)
            colour = blur(given.colour, level.taps, weight, level.steps)
            textures = bands = blur(detail, level.taps, weight, level.steps)
            pyramid.append(FeatureLevel(level.steps, list(colour), level.sigma))
        else:
            smooth = blur(given.colour, level.taps, weight)
            pooled = blur(given.textures, level.taps, weight)
            bends = list(curvatures(smooth[0])) if number == _CURVATURE_LEVEL else []
            roots = np.sqrt(pooled if is_top else pooled[len(pooled) - given.new_textures :])
            planes = [*smooth, *bends, *roots]
            pyramid.append(FeatureLevel(level.stride, planes, level.sigma, len(roots)))
            if is_top:
                break
            detail = _band_pass(given.colour, smooth, number)
            colour = decimate(smooth, level.steps)
            textures = bands = blur(detail, level.taps, weight, level.steps)
            if len(pooled):
                textures = np.concatenate([decimate(pooled, level.steps), bands])
        if weight is not None:
            weight = blur(weight, level.taps, steps=level.steps)
        given = _Input(colour, textures, weight, new_textures=len(bands))
    return pyramid, given


def _band_pass(colour: np.ndarray, smooth: np.ndarray, level: int) -> np.ndarray:
    """Return the first plane's detail and, at one level, that of all the others together."""
    if level >= TEXTURE_LEVELS:
        return colour[:0]
    of_first = absolute_difference(colour[:1], smooth[:1])
    if level != 1 or len(colour) == 1:
        return of_first
    return np.concatenate([of_first, absolute_difference(colour[1:], smooth[1:])])


def on_coarser_grid(pyramid: FeaturePyramid, stride: Triple) -> FeaturePyramid:
    """Return the same features on the grid of every `stride`-th pixel, in powers of two."""
    levels: FeaturePyramid = []
    for level in pyramid:
        pairs = list(zip(stride, level.stride, strict=True))
        z, y, x = (max(wanted // held, 1) for wanted, held in pairs)
        coarser = tuple(max(held // wanted, 1) for wanted, held in pairs)
        if x == 2:  # A kernel copies these faster than numpy would.
            planes = [decimate(plane[None, ::z, ::y], (1, 1, 2))[0] for plane in level.planes]
        else:
            planes = [plane[::z, ::y, ::x] for plane in level.planes]
        if levels and levels[-1].stride == coarser:
            planes = levels.pop().planes + planes
        levels.append(FeatureLevel(coarser, planes))
    return levels


def sample_features(pyramid: FeaturePyramid, points: np.ndarray) -> np.ndarray:
    """Interpolate the features at ``(n, 3)`` pixels of the window, to ``(n, features)``."""
    columns = []
    for level in pyramid:
        cells, remainders = np.divmod(points, level.stride)
        fractions = (remainders / level.stride).astype(np.float32)
        last_cell = np.array(level.planes[0].shape) - 1
        values = np.zeros((len(level.planes), len(points)), np.float32)
        for corner in itertools.product(*(range(min(step, 2)) for step in level.stride)):
            at = tuple(np.minimum(cells + corner, last_cell).T)
            share = np.where(corner, fractions, 1 - fractions).prod(axis=1)
            values += share * np.array([plane[at] for plane in level.planes])
        columns.append(values)
    return np.concatenate(columns).T


def feature_sigmas(pyramid: FeaturePyramid) -> np.ndarray:
    """Return each feature's blur in pixels."""
    return np.array([level.sigma for level in pyramid for _ in level.planes])


def feature_roots(pyramid: FeaturePyramid) -> np.ndarray:
    """Return which features are square roots."""
    return np.concatenate(
        [np.arange(len(level.planes)) >= len(level.planes) - level.roots for level in pyramid]
    )


def activity(colour: np.ndarray, valid: np.ndarray | None, scales: Scales) -> FeaturePyramid:
    """Return one feature: local contrast, which is near 0 on glass, sky or padding."""
    three_levels = Scales(scales.aspect, depth=3)
    pyramid, _ = _levels(_first_input(colour, valid), three_levels, range(3), step=(2, 2, 2))
    texture = pyramid[-1]
    means = np.square(texture.planes[-texture.roots :])
    return [FeatureLevel(texture.stride, [means.sum(axis=0)])]
