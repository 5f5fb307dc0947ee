"""From context and detail to each pixel's class: the hot loop of the guided solver."""

from typing import NamedTuple

import numpy as np

from tiledseg.algorithms.features.filters import curvatures
from tiledseg.algorithms.kernels.interpolation import enlarge_into
from tiledseg.algorithms.kernels.jit import inlined, kernel
from tiledseg.algorithms.kernels.simd import (
    LANES,
    Vector,
    any_greater,
    larger,
    load,
    load_whole,
    multiply_add,
    scratch,
    smaller,
    square_root,
    store,
    store_whole,
    vector,
    where_greater,
)
from tiledseg.algorithms.labelling.measurements import TEXTURES, Surroundings
from tiledseg.box import Box, Triple

FLOOR = 5.0
"""No perceptron holds a class back by more than this, so none has a veto."""

_BAND_PIXELS = 8192  # A band's features stay in the second-level cache.
_AT_ONCE = 4  # Sums that share each load of a feature. They fill the registers.

_Four = tuple[Vector, Vector, Vector, Vector]


class Ensemble(NamedTuple):
    """Perceptrons that each see a run of the features, padded with zeros to one shape.

    Attributes
    ----------
    hidden : ndarray of shape (perceptrons, units, features + 1)
    output : ndarray of shape (perceptrons, classes, features + 1 + units)
    spans : ndarray of shape (perceptrons, 3)
        The first feature that each sees, the one after its last, and its units.
    weights : ndarray of shape (perceptrons,)
    """

    hidden: np.ndarray
    output: np.ndarray
    spans: np.ndarray
    weights: np.ndarray


def combine(
    context: np.ndarray,
    stride: Triple,
    planes: np.ndarray,
    around: Surroundings,
    core: Box,
    ensemble: Ensemble,
    with_logits: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Add the perceptrons' scores to the context, and choose each pixel's class.

    Parameters
    ----------
    context : ndarray of shape (classes, z, y, x)
        Log scores at every `stride`-th pixel from the start of `core`.
    stride : tuple of int
    planes : ndarray of shape (planes, z, y, x)
        A window that reaches `detail_halo` beyond `core`.
    around : Surroundings
        Of that window.
    core : Box
    ensemble : Ensemble
    with_logits : bool

    Returns
    -------
    classes : ndarray of uint8
        1 + the class with the greatest sum, over `core`.
    logits : ndarray of shape (classes, z, y, x)
        The sums, if they were asked for.
    """
    full = (planes, around.fine.planes, curvatures(around.fine.planes[0], with_slope=True))
    levels = [around.middle, around.wide, *around.textures]
    coarse = (*(level.planes for level in levels), curvatures(around.middle.planes[0], True))
    strides = (*(level.stride for level in levels), around.middle.stride)
    ensemble = _prepared(ensemble)
    classes = np.empty(core.shape, np.uint8)
    logits = np.empty((len(context) if with_logits else 0, *core.shape), np.float32)
    context = np.ascontiguousarray(context)
    _combine(context, stride, full, coarse, strides, core.start, ensemble, classes, logits)
    return classes, logits


def _prepared(ensemble: Ensemble) -> Ensemble:
    """Put the weightiest first, and score all classes against the first, which is then free."""
    order = np.argsort(-ensemble.weights, kind="stable")
    hidden, output, spans, weights = (array[order] for array in ensemble)
    others = output[:, 1:] - output[:, :1]
    padding = -others.shape[1] % _AT_ONCE
    return Ensemble(hidden, np.pad(others, [(0, 0), (0, padding), (0, 0)]), spans, weights)


@kernel
def _combine(
    context: np.ndarray,
    stride: Triple,
    full: tuple[np.ndarray, ...],
    coarse: tuple[np.ndarray, ...],
    strides: tuple[Triple, ...],
    start: Triple,
    ensemble: Ensemble,
    classes: np.ndarray,
    logits: np.ndarray,
) -> None:
    """Enlarge the coarse planes and add the detail, in bands of rows that stay in cache."""
    depth, height, width = classes.shape
    rows = min(max(_BAND_PIXELS // width, 1), height)
    count = len(context)
    coarse_planes = 2 * len(full[0]) + TEXTURES + 3
    sums = scratch(count * rows, width).reshape(count, 1, rows, -1)
    enlarged = scratch(coarse_planes * rows, width).reshape(coarse_planes, 1, rows, -1)
    values = scratch(ensemble.output.shape[2], LANES)
    scores = scratch(1 + ensemble.output.shape[1], LANES)
    # Where a class leads by more than this, a perceptron and those after it cannot change that.
    reaches = np.full(len(ensemble.weights), np.inf, np.float32)
    if not len(logits):
        for net in range(len(reaches)):
            reaches[net] = FLOOR * ensemble.weights[net:].sum() + 1e-3
    left = len(sums[0]) - 1  # A literal 0 would have `enlarge_into` compiled again.
    for z in range(depth):
        for top in range(0, height, rows):
            first_row = min(top, height - rows)  # The last band overlaps the one before it.
            corner = (start[0] + z, start[1] + first_row, start[2])
            enlarge_into(context, stride, (z, first_row, left), sums)
            done = 0
            for level in range(len(coarse)):
                enlarge_into(
                    coarse[level], strides[level], corner, enlarged[done:][: len(coarse[level])]
                )
                done += len(coarse[level])
            for y in range(rows):
                for x in range(0, width, LANES):
                    winner, lead = _leader(sums, y, x)
                    for net in range(len(reaches)):
                        if ensemble.weights[net] == 0 or not any_greater(reaches[net], lead):
                            break
                        if net == 0:
                            at = (corner[0], corner[1] + y, corner[2] + x)
                            _gather(full, at, enlarged, y, x, values)
                        _perceive(ensemble, net, values, scores)
                        _add_scores(scores, ensemble.weights[net], sums, y, x)
                        winner, lead = _leader(sums, y, x)
                    store(classes, (z, first_row + y, x), winner)
                    for k in range(len(logits)):
                        store(logits, (k, z, first_row + y, x), load_whole(sums, (k, 0, y, x)))


@inlined
def _leader(sums: np.ndarray, y: int, x: int) -> tuple[Vector, Vector]:
    """Return 1 + the class with the greatest sum, and its lead over the next."""
    winner = vector(1)
    best = load_whole(sums, (0, 0, y, x))
    second = vector(-np.inf)
    for k in range(1, len(sums)):
        total = load_whole(sums, (k, 0, y, x))
        winner = where_greater(total, best, k + 1, winner)
        second = larger(second, smaller(best, total))
        best = larger(best, total)
    return winner, best - second


@inlined
def _gather(
    full: tuple[np.ndarray, ...],
    at: Triple,
    enlarged: np.ndarray,
    y: int,
    x: int,
    values: np.ndarray,
) -> None:
    """Do `Measurements.features`. `at` is in the window, and `y` and `x` are in the band."""
    own, fine, bends = full
    planes = len(own)
    slopes = 2 * planes
    contrasts = slopes + 2
    curves = contrasts + 2 * planes
    for p in range(planes):
        near = load(fine, (p, *at))
        middle = load_whole(enlarged, (p, 0, y, x))
        wide = load_whole(enlarged, (planes + p, 0, y, x))
        store_whole(values, (p, 0), load(own, (p, *at)))
        store_whole(values, (planes + p, 0), near)
        store_whole(values, (contrasts + p, 0), near - middle)
        store_whole(values, (contrasts + planes + p, 0), middle - wide)
    for n in range(TEXTURES):
        texture = load_whole(enlarged, (2 * planes + n, 0, y, x))
        store_whole(values, (curves + 4 + n, 0), square_root(texture))
    wider_bends = 2 * planes + TEXTURES
    for n in range(2):
        store_whole(values, (curves + n, 0), load(bends, (n, *at)))
        store_whole(values, (curves + 2 + n, 0), load_whole(enlarged, (wider_bends + n, 0, y, x)))
    store_whole(values, (slopes, 0), load(bends, (2, *at)))
    store_whole(values, (slopes + 1, 0), load_whole(enlarged, (wider_bends + 2, 0, y, x)))


@inlined
def _perceive(ensemble: Ensemble, net: int, values: np.ndarray, scores: np.ndarray) -> None:
    """Score all classes but the first. The units go into `values`, after the features."""
    hidden, output, spans, _ = ensemble
    first, stop, units = spans[net, 0], spans[net, 1], spans[net, 2]
    intercept = hidden.shape[2] - 1
    for row in range(0, units, _AT_ONCE):
        four = _intercepts(hidden, net, row, intercept)
        four = _add_products(four, hidden, net, row, values, first, stop)
        for n in range(_AT_ONCE):
            store_whole(values, (intercept + 1 + row + n, 0), larger(four[n], 0))
    for row in range(0, output.shape[1], _AT_ONCE):
        four = _intercepts(output, net, row, intercept)
        four = _add_products(four, output, net, row, values, first, stop)
        four = _add_products(four, output, net, row, values, intercept + 1, intercept + 1 + units)
        for n in range(_AT_ONCE):
            store_whole(scores, (1 + row + n, 0), four[n])


@inlined
def _add_scores(scores: np.ndarray, weight: float, sums: np.ndarray, y: int, x: int) -> None:
    best = vector(0)
    for k in range(1, len(sums)):
        best = larger(best, load_whole(scores, (k, 0)))
    for k in range(len(sums)):
        score = larger(load_whole(scores, (k, 0)) - best, -FLOOR)
        total = multiply_add(score, weight, load_whole(sums, (k, 0, y, x)))
        store_whole(sums, (k, 0, y, x), total)


@inlined
def _intercepts(layer: np.ndarray, net: int, row: int, column: int) -> _Four:
    return (
        vector(layer[net, row, column]),
        vector(layer[net, row + 1, column]),
        vector(layer[net, row + 2, column]),
        vector(layer[net, row + 3, column]),
    )


@inlined
def _add_products(
    four: _Four, layer: np.ndarray, net: int, row: int, values: np.ndarray, first: int, stop: int
) -> _Four:
    a, b, c, d = four
    for column in range(np.uintp(first), np.uintp(stop)):  # Unsigned, so it is never wrapped.
        value = load_whole(values, (column, 0))
        a = multiply_add(value, layer[net, row, column], a)
        b = multiply_add(value, layer[net, row + 1, column], b)
        c = multiply_add(value, layer[net, row + 2, column], c)
        d = multiply_add(value, layer[net, row + 3, column], d)
    return a, b, c, d
