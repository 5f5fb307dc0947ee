"""Components, clean-up and splitting, against slow and obvious versions."""

import numpy as np
import pytest
from scipy import ndimage
from skimage import measure

from tiledseg.algorithms.cells.parting import Parting, Sample
from tiledseg.algorithms.cells.watershed import _envelope
from tiledseg.algorithms.morphology.cleanup import Cleanup
from tiledseg.algorithms.morphology.components import Components
from tiledseg.box import Tiling

SHAPES = [(1, 61, 83), (14, 19, 23), (1, 1, 40), (5, 9, 2)]


def speckle(seed, shape, classes=4):
    rng = np.random.default_rng(seed)
    fields = ndimage.gaussian_filter(rng.normal(size=(classes, *shape)), (0, *[0.6 + seed % 3] * 3))
    fields[0] -= fields.std()
    return fields.argmax(axis=0).astype(np.uint8)


def components(raster):
    return measure.label(raster.astype(int) + 1, connectivity=1) - 1


@pytest.mark.parametrize("shape", SHAPES)
def test_components_and_their_measures(shape):
    raster = speckle(0, shape)
    found, expected = Components.of(raster), components(raster)
    np.testing.assert_array_equal(found.paint(np.arange(len(found))), expected)
    sums, least, greatest = found.extents()
    totals, pixels = np.zeros((len(found), 2)), np.random.default_rng(0).random((2, *shape))
    found.add_up(pixels[:, :, :1], 0, 0, totals)
    found.add_up(pixels[:, :, 1:], 0, 1, totals)
    for n in range(len(found)):
        points = np.argwhere(expected == n)
        assert (found.sizes[n], found.values[n]) == (len(points), raster[*points[0]])
        np.testing.assert_array_equal(
            [sums[n], least[n], greatest[n]], [points.sum(0), points.min(0), points.max(0)]
        )
        np.testing.assert_allclose(totals[n], pixels[:, expected == n].sum(axis=1))


def slow_cleanup(raster, min_sizes, hole_sizes):
    parts, out = components(raster), raster.copy()
    waiting = np.bincount(parts.ravel())[parts] < np.take(min_sizes, raster)
    while True:
        votes = np.zeros((parts.max() + 1, len(min_sizes)), int)
        for axis, step in np.ndindex(3, 2):
            own, other = (
                (slice(None),) * axis + (s,) for s in (np.s_[1:], np.s_[:-1])[:: 1 - 2 * step]
            )
            counted = waiting[own] & ~waiting[other] & (out[other] != 0)
            np.add.at(votes, (parts[own][counted], out[other][counted]), 1)
        if not (decided := votes.any(axis=1)[parts]).any():
            break
        out[decided], waiting = votes.argmax(axis=1)[parts][decided], waiting & ~decided
    filled, largest = out.copy(), np.zeros(out.shape)
    for value in np.flatnonzero(hole_sizes):
        mask = out[0] == value if len(out) == 1 else out == value
        holes = ndimage.label(ndimage.binary_fill_holes(mask) & ~mask)[0].reshape(out.shape)
        sizes = np.bincount(holes.ravel())[holes]
        wins = (holes > 0) & (sizes < hole_sizes[value]) & (sizes > largest) & (out != 0)
        filled[wins], largest[wins] = value, sizes[wins]
    return filled


@pytest.mark.parametrize("seed", range(24))
def test_each_chunk_is_cleaned_as_the_whole_would_be(seed):
    rng, shape = np.random.default_rng(seed), SHAPES[seed % 2]
    raster, chunks = speckle(seed, shape, 3 + seed % 4 // 2), Tiling(shape, (6, 8, 9))
    sizes = [(0, *rng.choice([0, 0, 5, 30, 200], 3).tolist()) for _ in range(2)]
    expected = slow_cleanup(raster, *sizes)

    def read(numbers):
        return [raster[chunks[number].slices] for number in numbers]

    for numbers in [range(len(chunks)), *rng.permutation(len(chunks))[:16].reshape(-1, 1)]:
        for number, found in zip(
            numbers, Cleanup(*sizes).apply(numbers, chunks, read), strict=True
        ):
            np.testing.assert_array_equal(found, expected[chunks[number].slices])


def test_clean_up_reads_only_what_it_needs():
    raster, chunks, seen = np.ones((1, 100, 100), np.uint8), Tiling((1, 100, 100), (1, 10, 10)), []
    raster[0, 55, 52:75] = 2

    def read(numbers):
        seen.extend(numbers)
        return [raster[chunks[number].slices] for number in numbers]

    assert (Cleanup((0, 50, 50), (0, 0, 0)).apply([55], chunks, read)[0] == 1).all()
    assert seen == [55, 56, 57]
    Cleanup((0, 50, 50), (0, 0, 0)).apply([55], chunks, read, {55: raster[:, 50:60, 50:60] == 1})
    assert seen[3:] == [55]


def test_the_distance_transform():
    mask, aspect = speckle(2, (9, 40, 50), 2) > 0, (2.5, 1, 1)
    squares = np.where(mask, np.float32(1e4), np.float32(0))
    for axis in range(3):
        _envelope(np.moveaxis(squares, axis, 2), aspect[axis] ** 2.0)
    np.testing.assert_allclose(squares, ndimage.distance_transform_edt(mask, aspect) ** 2, 1e-5)


@pytest.mark.parametrize("radius", [5, 40])
def test_discs_are_parted_and_an_ellipse_is_not(radius):
    y, x = np.indices((7 * radius, 7 * radius)) / radius
    discs = [np.hypot(y - 2, x - centre) < 1 for centre in (1.5, 3.2, 4.9)]
    ellipse = np.hypot(y - 5 + 0.2 * (x - 3), (x - 3) / 2.5) < 1
    mask = (np.any(discs, axis=0) | ellipse)[None]
    parting = Parting.fit([Sample(mask, np.ones_like(mask), 1.0 * mask[None])], (0, 1, 1))
    assert parting.radius((0, 1, 1)) == pytest.approx(radius, rel=0.1)
    basins = parting(mask, None, (0, 1, 1))[0]
    assert len(np.unique(basins)) == 5
    for shape in (*discs, ellipse):
        assert np.unique(basins[shape], return_counts=True)[1].max() > 0.9 * shape.sum()


@pytest.mark.parametrize("shape", [(1, 120, 140), (20, 40, 50)])
def test_splitting_leaves_no_part_under_the_least_size(shape):
    mask = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=shape), 1.5) > 0
    aspect = (shape[0] > 1, 1, 1)
    wholes = ndimage.label(mask)[0]
    mask &= np.bincount(wholes.ravel())[wholes] >= 100
    plain, joined = (
        np.unique(Parting(8)(mask, None, aspect, least)[mask], return_counts=True)[1]
        for least in (0, 100)
    )
    assert plain.min() < 100 <= joined.min()
    assert len(joined) > ndimage.label(mask)[1]
