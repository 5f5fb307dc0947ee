"""From context and detail to each pixel's class: the hot loop of the guided solver."""

import functools
from typing import Any

import numpy as np

from tiledseg.algorithms.features.channels import ChannelMix
from tiledseg.algorithms.features.filters import curvatures, radius
from tiledseg.algorithms.features.scales import Scales
from tiledseg.algorithms.kernels.interpolation import enlarge_into
from tiledseg.algorithms.kernels.jit import inlined, kernel
from tiledseg.algorithms.kernels.simd import (
    LANES,
    larger,
    load,
    load_whole,
    multiply_add,
    rough_log2,
    scratch,
    store,
    vector,
    where_greater,
)
from tiledseg.algorithms.labelling.detail import (
    DECAY,
    DEGREES,
    FEATURES,
    FLOOR,
    TERMS,
    DetailModel,
    blurs,
    detail_levels,
)
from tiledseg.box import Box, Triple, triple

_BAND_PIXELS = 16_384  # A band's features stay in the second-level cache.


@functools.cache
def detail_halo(scales: Scales) -> Triple:
    """Return the pixels around a chunk that its detail reads, in whole cells of every level."""
    levels = detail_levels(scales)
    reach = sum(np.multiply([*map(radius, level.taps)], level.stride) for level in levels)
    cell = np.array(levels[-1].stride)
    return triple(np.where(scales.aspect, -(-(reach + cell) // cell) * cell, 0))


def combine(
    context: np.ndarray,
    stride: Triple,
    pixels: np.ndarray,
    valid: np.ndarray | None,
    core: Box,
    model: DetailModel,
    weights: np.ndarray,
    mix: ChannelMix,
    scales: Scales,
    with_logits: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Add the detail's terms to the context, and choose each pixel's class.

    Parameters
    ----------
    context : ndarray of shape (classes, z, y, x)
        Log scores at every `stride`-th pixel from the start of `core`.
    stride : tuple of int
    pixels : ndarray of shape (channels, z, y, x)
        Stored values of a window that reaches `detail_halo` beyond `core`.
    valid : ndarray of bool, shape (z, y, x), or None
    core : Box
    model : DetailModel
    weights : ndarray of shape (TERMS,)
    mix : ChannelMix
        From `DetailModel.mix`.
    scales : Scales
    with_logits : bool

    Returns
    -------
    classes : ndarray of uint8
        1 + the class with the greatest sum, over `core`.
    logits : ndarray of shape (classes, z, y, x)
        The sums, if they were asked for.
    """
    planes = mix(pixels)
    fine, middle, wide = blurs(planes, valid, scales)
    bends = curvatures(fine.planes[0])
    coarser = np.concatenate([middle.planes, curvatures(middle.planes[0])])
    classes = np.empty(core.shape, np.uint8)
    logits = np.empty((len(context) * with_logits, *core.shape), np.float32)
    settings = (
        model.whitening * np.float32(DEGREES**-0.5),
        model.peaks,
        model.linear,
        weights,
    )
    coarse = (
        (np.ascontiguousarray(context), coarser, wide.planes),
        (stride, middle.stride, wide.stride),
    )
    _combine((planes, fine.planes, bends), *coarse, core.start, *settings, classes, logits)
    return classes, logits


@kernel
def _combine(
    full: tuple[np.ndarray, ...],
    coarse: tuple[np.ndarray, ...],
    strides: tuple[Triple, ...],
    start: Triple,
    whitening: np.ndarray,
    peaks: np.ndarray,
    linear: np.ndarray,
    weights: np.ndarray,
    classes: np.ndarray,
    logits: np.ndarray,
) -> None:
    """Enlarge the coarse planes and add the detail, in bands of rows that stay in cache."""
    depth, height, width = classes.shape
    rows = min(max(_BAND_PIXELS // width, 1), height)
    sums, around, far = [
        scratch(len(one) * rows, width).reshape(len(one), 1, rows, -1) for one in coarse
    ]
    for z in range(depth):
        for top in range(0, height, rows):
            y = min(top, height - rows)  # The last band overlaps the one before it.
            corner = (start[0] + z, start[1] + y, start[2])
            enlarge_into(coarse[0], strides[0], (z, y, 0), sums)
            enlarge_into(coarse[1], strides[1], corner, around)
            enlarge_into(coarse[2], strides[2], corner, far)
            _add_detail(
                full[0],
                full[1],
                full[2],
                around,
                far,
                corner,
                whitening,
                peaks,
                linear,
                weights,
                sums,
                classes[z, y : y + rows],
            )
            for k in range(len(logits)):
                for row in range(rows):
                    for x in range(0, width, LANES):
                        store(logits, (k, z, y + row, x), load(sums, (k, 0, row, x)))


@inlined
def _three(stack: np.ndarray, planes: int, z: int, y: int, x: int) -> tuple[Any, Any, Any]:
    second = load(stack, (1, z, y, x)) if planes > 1 else vector(0)
    return load(stack, (0, z, y, x)), second, load(stack, (2, z, y, x)) if planes > 2 else vector(0)


@inlined
def _densities(
    values: Any, whitening: np.ndarray, peaks: np.ndarray, term: int, scores: np.ndarray
) -> Any:
    """Store each class's Student-t log density, and return the greatest."""
    (a, b, c), w, best = values, whitening, vector(-np.inf)
    for k in range(scores.shape[1]):
        u = multiply_add(w[term, k, 0, 0], a, w[term, k, 0, 3])
        v = multiply_add(w[term, k, 1, 0], a, multiply_add(w[term, k, 1, 1], b, w[term, k, 1, 3]))
        t = multiply_add(w[term, k, 2, 1], b, multiply_add(w[term, k, 2, 2], c, w[term, k, 2, 3]))
        t = multiply_add(w[term, k, 2, 0], a, t)
        growth = multiply_add(t, t, multiply_add(v, v, multiply_add(u, u, 1)))
        score = multiply_add(rough_log2(growth), -DECAY, peaks[term, k])
        store(scores, (term, k, 0), score)
        best = larger(best, score)
    return best


@inlined
def _dot(values: Any, linear: np.ndarray, k: int, first: int, total: Any) -> Any:
    total = multiply_add(values[0], linear[k, first], total)
    return multiply_add(
        values[2], linear[k, first + 2], multiply_add(values[1], linear[k, first + 1], total)
    )


@kernel
def _add_detail(
    raw: np.ndarray,
    fine: np.ndarray,
    bends: np.ndarray,
    middle: np.ndarray,
    wide: np.ndarray,
    corner: Triple,
    whitening: np.ndarray,
    peaks: np.ndarray,
    linear: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
    classes: np.ndarray,
) -> None:
    """Do `DetailModel.terms` for a band of rows. The first three arrays are the whole window's."""
    count, _, height, width = sums.shape
    z, planes, scores = (
        corner[0],
        len(raw),
        scratch(TERMS * count, LANES).reshape(TERMS, count, LANES),
    )
    for y in range(height):
        for x in range(0, width, LANES):
            j, i = corner[1] + y, corner[2] + x
            own, near = _three(raw, planes, z, j, i), _three(fine, planes, z, j, i)
            around, far = _three(middle, planes, 0, y, x), _three(wide, planes, 0, y, x)
            large, small = load(bends, (0, z, j, i)), load(bends, (1, z, j, i))
            coarse = load(middle, (planes, 0, y, x)), load(middle, (planes + 1, 0, y, x))
            contrast = near[0] - far[0], near[1] - far[1], near[2] - far[2]
            best_colour = _densities(own, whitening, peaks, 0, scores)
            best_contrast = _densities(contrast, whitening, peaks, 1, scores)
            best_bend = _densities(
                (large, small, coarse[0] + coarse[1]), whitening, peaks, 2, scores
            )
            best_linear = vector(-np.inf)
            for k in range(count):
                total = _dot(
                    near, linear, k, 3, _dot(own, linear, k, 0, vector(linear[k, FEATURES]))
                )
                other = _dot(
                    far, linear, k, 9, _dot(around, linear, k, 6, coarse[1] * linear[k, 15])
                )
                total = _dot((large, small, coarse[0]), linear, k, 12, total) + other
                store(scores, (3, k, 0), total)
                best_linear = larger(best_linear, total)
            bests, best, winner = (
                (best_colour, best_contrast, best_bend, best_linear),
                vector(-np.inf),
                vector(1),
            )
            for k in range(count):
                total = load_whole(sums, (k, 0, y, x))
                for term in range(TERMS):
                    score = larger(load_whole(scores, (term, k, 0)) - bests[term], -FLOOR)
                    total = multiply_add(score, weights[term], total)
                store(sums, (k, 0, y, x), total)
                best, winner = larger(best, total), where_greater(total, best, k + 1, winner)
            store(classes, (y, x), winner)
