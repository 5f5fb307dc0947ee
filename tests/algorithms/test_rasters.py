import numpy as np
import shapely
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from skimage.measure import label

from tiledseg.algorithms.morphology.outlines import join, reach_border, simplified, trace
from tiledseg.algorithms.morphology.rasters import count_values, halve
from tiledseg.box import Tiling

volumes = arrays("u1", array_shapes(min_dims=3, max_dims=3, max_side=7), elements=st.integers(0, 3))


@given(volumes)
def test_counts(volume):
    np.testing.assert_array_equal(count_values(volume, 4), np.bincount(volume.ravel(), minlength=4))


@given(volumes)
def test_halving_takes_a_commonest_value(volume):
    for (z, y, x), value in np.ndenumerate(halve(volume, "mode")):
        counts = np.bincount(volume[z, 2 * y : 2 * y + 2, 2 * x : 2 * x + 2].ravel())
        assert counts[value] == counts.max()


@given(volumes)
def test_halving_by_the_mean_leaves_out_pixels_without_data(volume):
    for (z, y, x), value in np.ndenumerate(halve(volume * np.float32(10), "mean")):
        four = volume[z, 2 * y : 2 * y + 2, 2 * x : 2 * x + 2]
        assert abs(value - 10 * four.sum() / max(np.count_nonzero(four), 1)) < 1e-4


@given(st.integers(0, 9999), st.integers(1, 9), st.floats(0.5, 0.9))
def test_joined_outlines_are_the_regions(seed, side, share):
    rest = (1 - share) / 2
    raster = np.random.default_rng(seed).choice(3, (17, 14), p=[rest, share, rest])
    tiles = Tiling((1, 17, 14), (1, side, side))
    traced = [trace(raster[tile.slices[1:]], tile.start[:0:-1]) for tile in tiles]
    pieces = np.concatenate([found for found, _ in traced])
    values = np.concatenate(
        [raster[tile.slices[1:]][*inner] for (_, inner), tile in zip(traced, tiles, strict=True)]
    )
    cut = np.concatenate(
        [reach_border(found, tile) for (found, _), tile in zip(traced, tiles, strict=True)]
    )
    y, x = np.indices(raster.shape) + 0.5
    for value in set(values):
        polygons = [simplified(whole) for whole, _ in join(pieces[cut & (values == value)])]
        polygons += list(pieces[~cut & (values == value)])
        assert shapely.is_valid(polygons).all()
        assert len(polygons) == label(raster == value, connectivity=1).max()
        np.testing.assert_array_equal(
            sum(shapely.contains_xy(p, x, y) for p in polygons), raster == value
        )
