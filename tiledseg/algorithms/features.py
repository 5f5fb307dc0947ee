"""The built-in feature bank: colour, texture and curvature on a Gaussian pyramid."""

import itertools
from dataclasses import dataclass

import numpy as np

from tiledseg.algorithms.filters import blur, decimate, hessian_eigenvalues
from tiledseg.algorithms.scales import TEXTURE_LEVELS, Scales
from tiledseg.box import Triple

_CURVATURE_LEVEL = 1


@dataclass(frozen=True)
class FeatureLevel:
    """The features that are held at one resolution.

    Attributes
    ----------
    stride : tuple of int
        Pixels per cell; cell 0 is centred on the window's first pixel.
    planes : list of ndarray of shape (z, y, x)
    sigma : float
        Blur of these features in pixels, or 0 if unknown.
    roots : int
        How many of the last planes are square roots of a local mean.
    """

    stride: Triple
    planes: list[np.ndarray]
    sigma: float = 0.0
    roots: int = 0


FeaturePyramid = list[FeatureLevel]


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
    weight = None if valid is None else valid[None].astype(np.float32)
    textures = np.empty((0, *colour.shape[1:]), np.float32)
    fresh = 0
    pyramid = []
    for number, level in enumerate(scales.levels):
        smooth = blur(colour, level.taps, weight)
        pooled = blur(textures, level.taps, weight)
        planes = list(smooth)
        if number == _CURVATURE_LEVEL:
            curvature = np.empty((2, *smooth.shape[1:]), np.float32)
            hessian_eigenvalues(smooth[0], curvature)
            planes += list(curvature)
        top = number == scales.depth - 1
        roots = np.sqrt(pooled if top else pooled[len(pooled) - fresh :])
        pyramid.append(FeatureLevel(level.stride, planes + list(roots), level.sigma, len(roots)))
        if top:
            break
        bands = _band_pass(colour, smooth, number)
        fresh = len(bands)
        textures = np.concatenate(
            [decimate(pooled, level.steps), blur(bands, level.taps, weight, level.steps)]
        )
        colour = np.ascontiguousarray(decimate(smooth, level.steps))
        if weight is not None:
            weight = blur(weight, level.taps, steps=level.steps)
    return pyramid


def _band_pass(colour: np.ndarray, smooth: np.ndarray, level: int) -> np.ndarray:
    """Return the first plane's detail and, at one level, that of all the others together."""
    if level >= TEXTURE_LEVELS:
        return colour[:0]
    if level != 1 or len(colour) == 1:
        detail = colour[:1] - smooth[:1]
        return np.abs(detail, out=detail)
    detail = np.abs(colour - smooth)
    return np.stack([detail[0], sum(detail[1:])])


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
    texture = feature_pyramid(colour, valid, Scales(scales.aspect, 3))[-1]
    means = np.square(texture.planes[-texture.roots :])
    return [FeatureLevel(texture.stride, [means.sum(axis=0)])]
