"""The built-in feature bank: colour, texture and curvature on a Gaussian pyramid."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from tiledseg.algorithms.features.channels import ChannelMix
from tiledseg.algorithms.features.filters import absolute_difference, blur, curvatures, decimate
from tiledseg.algorithms.features.scales import TEXTURE_LEVELS, Scales
from tiledseg.box import Triple

_CURVATURE_LEVEL = 1
_BANDED_LEVELS = 2
_BAND_PIXELS = 2**18


@dataclass(frozen=True)
class FeatureLevel:
    """The features that are held at one resolution.

    Attributes
    ----------
    stride : tuple of int
        Pixels per cell; cell 0 is centred on the window's first pixel.
    planes : sequence of ndarray of shape (z, y, x)
    sigma : float
        Blur of these features in pixels, or 0 if unknown.
    roots : int
        How many of the last planes are square roots of a local mean.
    """

    stride: Triple
    planes: Any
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
    return _levels(_first_input(colour, valid), scales, range(scales.depth))[0]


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
    height, next_step = pixels.shape[2], scales.levels[_BANDED_LEVELS].stride[1]
    cell = max(step[1], next_step)
    halo = -(-Scales(scales.aspect, _BANDED_LEVELS + 1).halo[1] // cell) * cell
    rows = max(_BAND_PIXELS // (pixels[0, :, 0].size * cell), 8 * halo // cell) * cell
    pyramids, inputs = [], []
    for top in range(0, height, rows):
        first = max(top - halo, 0)
        band = np.s_[..., first : top + rows + halo, :]
        given = _first_input(mix(pixels[band]), None if valid is None else valid[band])
        pyramid, passed = _levels(given, scales, range(_BANDED_LEVELS), step)

        def own_rows(array: np.ndarray, stride: int, skipped: int = top - first) -> np.ndarray:
            return array[..., skipped // stride : (skipped + rows) // stride, :]

        pyramid = on_coarser_grid(pyramid, step)
        pyramids.append(
            [
                np.stack([own_rows(p, level.stride[1] * step[1]) for p in level.planes])
                for level in pyramid
            ]
        )
        inputs.append(
            [
                own_rows(a, next_step)
                for a in (passed.colour, passed.textures, passed.weight)
                if a is not None
            ]
        )
    colour, textures, *weight = (
        np.concatenate(parts, axis=2) for parts in zip(*inputs, strict=True)
    )
    passed = _Input(colour, textures, weight[0] if weight else None, passed.new_textures)
    fine = [
        FeatureLevel(level.stride, list(np.concatenate(parts, axis=2)))
        for level, parts in zip(pyramid, zip(*pyramids, strict=True), strict=True)
    ]
    coarse, _ = _levels(passed, scales, range(_BANDED_LEVELS, scales.depth))
    return on_coarser_grid(fine + on_coarser_grid(coarse, step), (1, 1, 1))


def _first_input(colour: np.ndarray, valid: np.ndarray | None) -> _Input:
    return _Input(colour, colour[:0], None if valid is None else valid[None].astype(np.float32))


def _levels(
    given: _Input, scales: Scales, numbers: range, step: Triple = (1, 1, 1)
) -> tuple[FeaturePyramid, _Input]:
    pyramid = []
    for number in numbers:
        level, weight, is_top = scales.levels[number], given.weight, number == scales.depth - 1
        if not number and not is_top and min(np.subtract(step, level.steps)) >= 0:
            # Only the texture needs a blur at every pixel, and only of the first plane.
            detail = _band_pass(given.colour, blur(given.colour[:1], level.taps, weight), number)
            smooth, bands = (
                blur(s, level.taps, weight, level.steps) for s in (given.colour, detail)
            )
            pyramid.append(FeatureLevel(level.steps, [*smooth], level.sigma))
            weight = None if weight is None else blur(weight, level.taps, steps=level.steps)
            given = _Input(smooth, bands, weight, len(bands))
            continue
        smooth, pooled = (
            blur(stack, level.taps, weight) for stack in (given.colour, given.textures)
        )
        bends = list(curvatures(smooth[0])) if number == _CURVATURE_LEVEL else []
        roots = np.sqrt(pooled if is_top else pooled[len(pooled) - given.new_textures :])
        pyramid.append(
            FeatureLevel(level.stride, [*smooth, *bends, *roots], level.sigma, len(roots))
        )
        if not is_top:
            bands = blur(_band_pass(given.colour, smooth, number), level.taps, weight, level.steps)
            textures = (
                np.concatenate([decimate(pooled, level.steps), bands]) if len(pooled) else bands
            )
            weight = None if weight is None else blur(weight, level.taps, steps=level.steps)
            given = _Input(decimate(smooth, level.steps), textures, weight, len(bands))
    return pyramid, given


def _band_pass(colour: np.ndarray, smooth: np.ndarray, level: int) -> np.ndarray:
    """Return the first plane's detail and, at one level, that of all the others together."""
    if level >= TEXTURE_LEVELS:
        return colour[:0]
    if level != 1 or len(colour) == 1:
        return absolute_difference(colour[:1], smooth[:1])
    return np.concatenate(
        [absolute_difference(colour[some], smooth[some]) for some in np.s_[:1, 1:]]
    )


def on_coarser_grid(pyramid: FeaturePyramid, stride: Triple) -> FeaturePyramid:
    """Return the same features on the grid of every `stride`-th pixel, in powers of two."""
    levels: FeaturePyramid = []
    for level in pyramid:
        every = tuple(
            slice(None, None, max(s // own, 1)) for s, own in zip(stride, level.stride, strict=True)
        )
        coarser = tuple(max(own // s, 1) for s, own in zip(stride, level.stride, strict=True))
        planes = [plane[every] for plane in level.planes]
        if every[2].step == 2:  # A kernel copies these faster than numpy would.
            planes = [decimate(p[None, every[0], every[1]], (1, 1, 2))[0] for p in level.planes]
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
        last = np.array(level.planes[0].shape) - 1
        values = np.zeros((len(level.planes), len(points)), np.float32)
        for corner in itertools.product(*(range(min(step, 2)) for step in level.stride)):
            at = tuple(np.minimum(cells + corner, last).T)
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
    texture = _levels(_first_input(colour, valid), Scales(scales.aspect, 3), range(3), (2, 2, 2))[
        0
    ][-1]
    means = np.square(texture.planes[-texture.roots :])
    return [FeatureLevel(texture.stride, [means.sum(axis=0)])]
