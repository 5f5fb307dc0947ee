"""Linear neighbourhood propagation (LNP; Mu and Zhou, eq. 5) on the pixel grid."""

import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from tiledseg.algorithms.jit import empty_aligned, intrinsic, kernel
from tiledseg.algorithms.scales import LONGEST_STEP
from tiledseg.box import Triple

_STRIP = 1024  # Pixels that pass through all rounds together, so that they stay in cache.
_LANES = 32
_MIN_WEIGHT = 1e-6  # Keeps every row of W defined, and products clear of denormal floats.


def forward_offsets(aspect: Sequence[float], longest: float = np.inf) -> list[Triple]:
    """Return one of each opposite pair of steps to the 8 or 26 neighbours.

    Axes of one pixel (`aspect` 0), and those whose pixels are over `longest`, are not crossed.
    """
    moves = [(-1, 0, 1) if 0 < size <= longest else (0,) for size in aspect]
    return [offset for offset in itertools.product(*moves) if offset > (0, 0, 0)]


def flat_jumps(offsets: Sequence[Triple], shape: Triple) -> np.ndarray:
    """Return how far each offset moves in a flattened array of `shape`."""
    return np.array([(z * shape[1] + y) * shape[2] + x for z, y, x in offsets], np.intp)


class Neighbourhood:
    """The propagation matrix W of a window: ``exp(-contrast * colour distance ** 2)`` by row.

    Parameters
    ----------
    colour : ndarray of shape (planes, z, y, x)
    valid : ndarray of bool, shape (z, y, x), or None
        Nothing spreads to or from the other pixels.
    offsets : sequence of (z, y, x)
        From `forward_offsets`.
    contrast : float
    """

    def __init__(
        self,
        colour: np.ndarray,
        valid: np.ndarray | None,
        offsets: Sequence[Triple],
        contrast: float,
    ) -> None:
        self._shape = shape = colour.shape[1:]
        offsets = [step for step in offsets if all(map(operator.lt, map(abs, step), shape))]
        self._jumps = flat_jumps(offsets, shape)
        # Planes are flat, with a margin at both ends so that the kernels need no edge cases.
        self._margin = margin = _whole_vectors(self._jumps.max(initial=1))
        self._inside = slice(margin, margin + colour[0].size)
        self._weights = empty_aligned((len(offsets), _whole_vectors(colour[0].size) + 2 * margin))
        self._weights.fill(0)
        flat = np.ascontiguousarray(colour).reshape(len(colour), -1)
        for step, jump, row in zip(offsets, self._jumps, self._weights, strict=True):
            weights = row[self._inside]
            _affinities(flat, int(jump), np.float32(contrast), weights)
            if valid is not None:
                weights *= valid.ravel() & np.roll(valid.ravel(), -jump)
            for axis in itertools.compress(range(3), step):
                weights.reshape(shape).swapaxes(0, axis)[-1 if step[axis] > 0 else 0] = 0
        self._scales = np.zeros(self._weights.shape[1], np.float32)
        _inverse_degrees(self._weights, self._jumps, margin, self._scales)

    @classmethod
    def of(
        cls, colour: np.ndarray, valid: np.ndarray | None, aspect: Sequence[float], contrast: float
    ) -> "Neighbourhood":
        """Link the pixels that are physically adjacent, which those of distant planes are not."""
        valid = None if valid is None or valid.all() else valid
        return cls(colour, valid, forward_offsets(aspect, LONGEST_STEP), contrast)

    def propagate(self, seeds: np.ndarray, rounds: int, alpha: float) -> np.ndarray:
        """Iterate ``Y = alpha W Y + (1 - alpha) seeds`` from the seeds, for one ``(z, y, x)``.

        A pixel with no neighbour keeps its seed.
        """
        planes = empty_aligned((3, len(self._scales)))
        planes[:, : self._inside.start] = planes[:, self._inside.stop :] = 0
        planes[2, self._inside] = seeds.ravel()
        _propagate(
            self._weights,
            self._jumps,
            self._scales,
            self._margin,
            planes,
            rounds,
            np.float32(alpha),
        )
        return planes[(rounds - 1) % 2 if rounds else 2, self._inside].reshape(self._shape)


def _whole_vectors(count: Any) -> int:
    return -(-int(count) // _LANES) * _LANES


@kernel
def _affinities(colour: np.ndarray, jump: int, contrast: np.float32, out: np.ndarray) -> None:
    size = colour.shape[1] - jump
    for start in range(0, size, _STRIP):
        stop = min(start + _STRIP, size)
        strip = out[start:stop]
        for plane in range(len(colour)):
            here, there = colour[plane, start:stop], colour[plane, start + jump : stop + jump]
            for i in range(len(strip)):
                gap = here[i] - there[i]
                strip[i] += gap * gap
        for i in range(len(strip)):
            # exp(-x) as (1 - x / 1024) ** 1024, which vectorises where a call to exp does not.
            power = np.float32(1) - min(contrast * strip[i], np.float32(16)) * np.float32(1 / 1024)
            for _ in range(10):
                power *= power
            strip[i] = max(power, np.float32(_MIN_WEIGHT))


@kernel
def _inverse_degrees(weights: np.ndarray, jumps: np.ndarray, margin: int, out: np.ndarray) -> None:
    total = out[margin:-margin]
    for step in range(len(jumps)):
        ahead, behind = weights[step, margin:], weights[step, margin - jumps[step] :]
        for i in range(len(total)):
            total[i] += ahead[i] + behind[i]
    for i in range(len(total)):
        total[i] = np.float32(1) / total[i] if total[i] > 0 else np.float32(0)


@intrinsic
def _update(
    context: Any,
    weights: Any,
    jumps: Any,
    scales: Any,
    source: Any,
    seeds: Any,
    out: Any,
    at: Any,
    alpha: Any,
) -> Any:
    """Apply eq. 5 to `_LANES` pixels.

    Written in LLVM's vectors, to keep the sum in registers: the loop vectoriser gives up on this
    many arrays that might overlap.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        weights, jumps, scales, source, seeds, out = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args[:6], arguments, strict=False)
        )
        at, alpha = arguments[6:]
        floats = ir.VectorType(ir.FloatType(), _LANES)
        zero, first = floats([0.0] * _LANES), ir.VectorType(ir.IntType(32), _LANES)([0] * _LANES)

        def address(array: Any, position: Any) -> Any:
            return builder.bitcast(builder.gep(array.data, [position]), floats.as_pointer())

        def load(array: Any, position: Any) -> Any:
            return builder.load(address(array, position), align=4)

        total = cgutils.alloca_once_value(builder, zero)
        with cgutils.for_range(builder, jumps.nitems) as loop:
            jump = builder.load(builder.gep(jumps.data, [loop.index]))
            row = builder.add(at, builder.mul(loop.index, scales.nitems))
            ahead = builder.fmul(load(weights, row), load(source, builder.add(at, jump)))
            behind = builder.fmul(
                load(weights, builder.sub(row, jump)), load(source, builder.sub(at, jump))
            )
            builder.store(builder.fadd(builder.load(total), builder.fadd(ahead, behind)), total)
        seed, scale = load(seeds, at), load(scales, at)
        mean = builder.fmul(builder.load(total), scale)
        mean = builder.select(builder.fcmp_ordered(">", scale, zero), mean, seed)
        alpha = builder.shuffle_vector(
            builder.insert_element(zero, alpha, ir.IntType(32)(0)), zero, first
        )
        updated = builder.fadd(seed, builder.fmul(alpha, builder.fsub(mean, seed)))
        builder.store(updated, address(out, at), align=4)
        return context.get_dummy_value()

    return types.none(weights, jumps, scales, source, seeds, out, types.intp, types.float32), emit


@kernel
def _propagate(
    weights: np.ndarray,
    jumps: np.ndarray,
    scales: np.ndarray,
    margin: int,
    planes: np.ndarray,
    rounds: int,
    alpha: np.float32,
) -> None:
    """Run the rounds as a wavefront: each trails the last by `margin`, the longest jump."""
    end, seeds = len(scales) - margin, planes[2]
    for front in range(margin, end + rounds * margin, _STRIP):
        for turn in range(rounds):
            start = front - turn * margin
            source, out = planes[(turn - 1) % 2 if turn else 2], planes[turn % 2]
            for at in range(max(start, margin), min(start + _STRIP, end), _LANES):
                _update(weights, jumps, scales, source, seeds, out, at, alpha)
