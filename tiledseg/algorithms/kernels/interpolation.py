"""Linear interpolation from a coarse grid to a finer one."""

import numpy as np
from scipy import ndimage

from tiledseg.algorithms.kernels.jit import by_rows, empty_aligned, inlined, kernel
from tiledseg.algorithms.kernels.simd import (
    LANES,
    first_halves,
    load,
    load_whole,
    scratch,
    second_halves,
    store,
)
from tiledseg.box import Box, Triple, triple


def enlarge(
    planes: np.ndarray, stride: Triple, corner: Triple, box: Box, valid: np.ndarray | None = None
) -> np.ndarray:
    """Interpolate ``(planes, z, y, x)`` linearly to `box`, on a grid `stride` times as fine.

    `corner` is the first cell's place on the coarse grid, and edges repeat the last cell. Cells
    that are not `valid` take no part, and where none is near, the result is 0.
    """
    if valid is not None and not valid.all():
        weight = valid[None].astype(np.float32)
        total = enlarge(np.concatenate([planes * weight, weight]), stride, corner, box)
        return total[:-1] / np.maximum(total[-1], np.float32(1e-20))
    out = empty_aligned((len(planes), *box.shape))
    first = triple(np.subtract(box.start, np.multiply(corner, stride)))
    enlarge_into(by_rows(planes), stride, first, out)
    return out


def fill_gaps(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Give each cell of ``(..., z, y, x)`` that is not `known` the value of the nearest that is."""
    if known.all() or not known.any():
        return values
    nearest = ndimage.distance_transform_edt(~known, return_distances=False, return_indices=True)
    return values[..., *nearest]


@inlined
def _widen(line: np.ndarray, cells: int, step: int, out: np.ndarray, row: int) -> None:
    """Fill a row of `out` with `step` values for each of the first `cells` of `line`."""
    if step not in (1, 2, 4, 8):
        for x in range(cells * step):
            cell = x // step
            out[row, x] = line[cell] + np.float32(x % step / step) * (line[cell + 1] - line[cell])
        return
    for x in range(0, cells, LANES):
        here = load_whole(line, (x,))
        if step == 1:
            store(out, (row, x), here)
            continue
        rise = load_whole(line, (x + 1,)) - here
        half = here + 0.5 * rise
        if step == 2:
            store(out, (row, 2 * x), first_halves(here, half))
            store(out, (row, 2 * x + LANES), second_halves(here, half))
            continue
        for part in range(2):
            even = first_halves(here, half) if part == 0 else second_halves(here, half)
            slope = first_halves(rise, rise) if part == 0 else second_halves(rise, rise)
            odd = even + 0.25 * slope
            at = step * (x + part * LANES // 2)
            for piece in range(2):
                quarters = first_halves(even, odd) if piece == 0 else second_halves(even, odd)
                if step == 4:
                    store(out, (row, at + piece * LANES), quarters)
                    continue
                slopes = first_halves(slope, slope) if piece == 0 else second_halves(slope, slope)
                eighths = quarters + 0.125 * slopes
                store(out, (row, at + 2 * piece * LANES), first_halves(quarters, eighths))
                store(out, (row, at + (2 * piece + 1) * LANES), second_halves(quarters, eighths))


@kernel
def enlarge_into(planes: np.ndarray, stride: Triple, first: Triple, out: np.ndarray) -> None:
    """Do the work of `enlarge`. `first` is the fine pixels from the first cell to `out`."""
    _, depth, height, width = planes.shape
    start, phase = divmod(first[2], stride[2])
    cells = (phase + out.shape[3] - 1) // stride[2] + 1
    low, high = max(-start, 0), max(min(width - start, cells + 1), 1)
    # Each coarse row is widened once, and the rows between two of them are then plain blends.
    line = scratch(1, cells + 2 * LANES)[0]
    wide = scratch(2, (cells + LANES) * stride[2] + LANES)
    for p, z in np.ndindex(out.shape[:2]):
        k, ahead = divmod(max(first[0] + z, 0), stride[0])
        front, back = min(k, depth - 1), min(k + 1, depth - 1)
        done = -1
        for y in range(out.shape[2]):
            j, below = divmod(max(first[1] + y, 0), stride[1])
            for done in range(max(j, done + 1), j + 2):  # noqa: B020
                row = min(done, height - 1)
                for x in range(low, max(high, low + 1), LANES):
                    column = min(start + x, width - 1)
                    value = load(planes, (p, front, row, column))
                    if ahead:
                        behind = load(planes, (p, back, row, column))
                        value = value + ahead / stride[0] * (behind - value)
                    store(line, (x,), value)
                for x in range(low):
                    line[x] = line[low]
                for x in range(max(high, low + 1), cells + 1):
                    line[x] = line[x - 1]
                _widen(line, cells, stride[2], wide, done % 2)
            share = np.float32(below / stride[1])
            for x in range(0, out.shape[3], LANES):
                upper = load_whole(wide, (j % 2, phase + x))
                lower = load_whole(wide, (1 - j % 2, phase + x))
                store(out, (p, z, y, x), upper + share * (lower - upper))
