import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from tiledseg.algorithms.morphology.rasters import count_values, halve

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
