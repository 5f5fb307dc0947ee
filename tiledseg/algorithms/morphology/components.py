"""The connected components of all values of a raster at once, found on its runs of equal pixels.

Pixels are connected through their faces, as `scipy.ndimage.label` has it by default.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from tiledseg.algorithms.kernels.jit import kernel
from tiledseg.algorithms.kernels.union_find import find_root
from tiledseg.box import Triple


@dataclass(frozen=True)
class Components:
    """A ``(z, y, x)`` raster's components, numbered from 0 in the order of their first pixels.

    Attributes
    ----------
    shape : tuple of int
    starts : ndarray of shape (runs + 1,)
        The flat position of each run, and then the raster's size. No run spans two rows.
    of_run : ndarray of shape (runs,)
        Each run's component.
    firsts, values, sizes : ndarray of shape (components,)
        Each one's first flat position, its value, and its pixels.
    """

    shape: Triple
    starts: np.ndarray
    of_run: np.ndarray
    firsts: np.ndarray
    values: np.ndarray
    sizes: np.ndarray

    @classmethod
    def of(cls, raster: np.ndarray) -> "Components":
        """Label a raster of integers. Its zeros form components too."""
        flat = np.ascontiguousarray(raster).ravel()
        is_start = np.ones(len(flat) + 1, np.bool_)
        np.not_equal(flat[1:], flat[:-1], out=is_start[1:-1])
        is_start[:: raster.shape[2]] = True
        starts = np.flatnonzero(is_start).astype(np.int32)
        of_run, first_runs, sizes = _label(starts, flat[starts[:-1]], raster.shape)
        firsts = starts[first_runs]
        return cls(raster.shape, starts, of_run, firsts, flat[firsts], sizes)

    def __len__(self) -> int:
        return len(self.values)

    def paint(self, values: np.ndarray) -> np.ndarray:
        """Return a raster in which each component has its entry of `values`."""
        return np.repeat(values[self.of_run], np.diff(self.starts)).reshape(self.shape)

    def at(self, positions: np.ndarray) -> np.ndarray:
        """Return the components of the pixels at flat positions."""
        return self.of_run[np.searchsorted(self.starts, positions.astype(np.int32), "right") - 1]

    def face(self, axis: int, side: int) -> np.ndarray:
        """Return the components on the first (0) or last (-1) face along an axis."""
        spans = [np.arange(size) for size in self.shape]
        spans[axis] = spans[axis][[side]]
        return self.at(np.ravel_multi_index(np.ix_(*spans), self.shape).ravel())

    def contacts(self, wanted: np.ndarray) -> np.ndarray:
        """Return the faces that `wanted` components share with others, as `count_pairs` does."""
        return count_pairs(*_contacts(self.starts, self.of_run, wanted, self.shape))

    def extents(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the sums, least values and greatest values of coordinates, each as ``(n, 3)``."""
        return _extents(self.starts, self.of_run, len(self), self.shape)

    def add_up(self, pixels: np.ndarray, z: int, top: int, sums: np.ndarray) -> None:
        """Add whole rows ``(channels, z, y, x)`` from ``(z, top)`` on to ``(n, channels)`` sums."""
        _add_up(self.starts, self.of_run, pixels, z * self.shape[1] + top, self.shape[1], sums)

    def touch(self, mask: np.ndarray) -> np.ndarray:
        """Return which of them have a pixel in a mask of the raster's shape."""
        counts = np.zeros((len(self), 1))
        self.add_up(mask.view(np.uint8)[None], 0, 0, counts)
        return counts[:, 0] > 0


def count_pairs(first: np.ndarray, second: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the distinct pairs and the total of each one's `counts`, as three rows."""
    if not len(first):
        return np.empty((3, 0), np.int64)
    merged = sparse.csr_array((counts.astype(np.int64), (first, second))).tocoo()
    return np.array([merged.row, merged.col, merged.data], np.int64)


def group(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return a number for each of `count` nodes, equal for those that the given pairs link."""
    links = sparse.csr_array((np.ones(len(first), np.bool_), (first, second)), (count, count))
    _, groups = sparse.csgraph.connected_components(links, directed=False)
    return groups


@kernel
def _row_starts(starts: np.ndarray, shape: Triple) -> np.ndarray:
    return np.searchsorted(starts, np.arange(shape[0] * shape[1] + 1) * shape[2])


@kernel
def _label(
    starts: np.ndarray, values: np.ndarray, shape: Triple
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Join each run to the equal ones that it touches in the row and in the plane before."""
    rows = _row_starts(starts, shape)
    parents = np.arange(len(values)).astype(np.int32)
    for row in range(len(rows) - 1):
        for back, exists in ((1, row % shape[1] > 0), (shape[1], row >= shape[1])):
            if not exists:
                continue
            here, there = rows[row], rows[row - back]
            shift = back * shape[2]
            while here < rows[row + 1]:
                if values[here] == values[there]:
                    a, b = find_root(parents, here), find_root(parents, there)
                    parents[max(a, b)] = min(a, b)
                # Whichever run ends first is left behind, without a branch to mispredict.
                lead = starts[here + 1] - starts[there + 1] - shift
                here, there = here + (lead <= 0), there + (lead >= 0)
    first_runs = np.flatnonzero(parents == np.arange(len(parents)))
    sizes = np.zeros(len(first_runs), np.int64)
    count = 0
    for run in range(len(parents)):  # A parent comes before its child, and is numbered by now.
        if parents[run] == run:
            parents[run] = count
            count += 1
        else:
            parents[run] = parents[parents[run]]
        sizes[parents[run]] += starts[run + 1] - starts[run]
    return parents, first_runs, sizes


@kernel
def _contacts(
    starts: np.ndarray, of_run: np.ndarray, wanted: np.ndarray, shape: Triple
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rows = _row_starts(starts, shape)
    pairs = np.empty((3, 5 * len(of_run)), np.int32)
    count = 0  # A pair is always written, and counted only if it is wanted, which saves a branch.
    for row in range(len(rows) - 1):
        for here in range(rows[row] + 1, rows[row + 1]):
            a, b = of_run[here - 1], of_run[here]
            pairs[0, count], pairs[1, count], pairs[2, count] = a, b, 1
            count += wanted[a] | wanted[b]
        for back, exists in ((1, row % shape[1] > 0), (shape[1], row >= shape[1])):
            if not exists:
                continue
            here, there = rows[row], rows[row - back]
            shift = back * shape[2]
            while here < rows[row + 1]:
                a, b = of_run[there], of_run[here]
                stop = starts[there + 1] + shift
                length = min(starts[here + 1], stop) - max(starts[here], starts[there] + shift)
                pairs[0, count], pairs[1, count], pairs[2, count] = a, b, length
                count += (a != b) & (wanted[a] | wanted[b])
                lead = starts[here + 1] - stop
                here, there = here + (lead <= 0), there + (lead >= 0)
    return pairs[0, :count], pairs[1, :count], pairs[2, :count]


@kernel
def _extents(
    starts: np.ndarray, of_run: np.ndarray, count: int, shape: Triple
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rows = _row_starts(starts, shape)
    sums = np.zeros((count, 3), np.int64)
    least = np.full((count, 3), 2**31 - 1, np.int32)
    greatest = np.zeros((count, 3), np.int32)
    for row in range(len(rows) - 1):
        z, y = divmod(row, shape[1])
        for run in range(rows[row], rows[row + 1]):
            n = of_run[run]
            x = starts[run] - row * shape[2]
            length = starts[run + 1] - starts[run]
            for axis, (low, high) in enumerate(((z, z), (y, y), (x, x + length - 1))):
                sums[n, axis] += length * (low + high) // 2
                least[n, axis] = min(least[n, axis], low)
                greatest[n, axis] = max(greatest[n, axis], high)
    return sums, least, greatest


@kernel
def _add_up(
    starts: np.ndarray,
    of_run: np.ndarray,
    pixels: np.ndarray,
    first_row: int,
    height: int,
    sums: np.ndarray,
) -> None:
    channels, depth, rows, width = pixels.shape
    for z in range(depth):
        for y in range(rows):
            offset = (first_row + z * height + y) * width
            run = np.searchsorted(starts, offset)
            while starts[run] < offset + width:
                left, right = starts[run] - offset, starts[run + 1] - offset
                for channel in range(channels):
                    total = 0.0
                    for value in pixels[channel, z, y, left:right]:
                        total += value
                    sums[of_run[run], channel] += total
                run += 1
