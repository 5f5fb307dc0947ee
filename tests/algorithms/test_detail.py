"""The vectorised detail against its plain numpy twin, and interpolation against scipy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, optimize

from tiledseg.algorithms.features.channels import ChannelMix
from tiledseg.algorithms.features.pyramid import feature_pyramid, on_coarser_grid, strided_pyramid
from tiledseg.algorithms.features.scales import Scales
from tiledseg.algorithms.kernels.interpolation import enlarge
from tiledseg.algorithms.labelling.combining import FLOOR, Ensemble, combine
from tiledseg.algorithms.labelling.measurements import Measurements, Surroundings, group_starts
from tiledseg.algorithms.labelling.perceptron import Perceptrons
from tiledseg.algorithms.propagation.logistic import fit_logistic, softmax
from tiledseg.algorithms.propagation.samples import hash_of
from tiledseg.box import Box


@given(st.integers(0, 9999), st.tuples(st.integers(1, 3), st.integers(1, 9), st.integers(1, 9)))
def test_enlarging_is_linear_interpolation(seed, stride):
    rng = np.random.default_rng(seed)
    planes = rng.normal(size=(2, *rng.integers(1, (4, 9, 60)))).astype("f4")
    corner, start = rng.integers(0, 2, 3), rng.integers(0, np.multiply(planes.shape[1:], stride))
    box = Box(tuple(start.tolist()), tuple((start + rng.integers(1, (4, 20, 200))).tolist()))
    at = (np.mgrid[box.slices].T / stride - corner).T
    expected = [ndimage.map_coordinates(plane, at, order=1, mode="nearest") for plane in planes]
    np.testing.assert_allclose(
        enlarge(planes, stride, tuple(corner.tolist()), box), expected, atol=1e-5
    )


@pytest.mark.parametrize(
    ("shape", "aspect", "step"),
    [
        ((1, 1100, 700), (0, 1, 1), (1, 4, 4)),
        ((1, 900, 333), (0, 1, 1), (1, 2, 2)),
        ((20, 400, 90), (2, 1, 1), (2, 4, 4)),
    ],
)
@pytest.mark.parametrize("has_gaps", [False, True])
def test_banded_features_are_the_plain_ones_bit_for_bit(shape, aspect, step, has_gaps):
    rng, scales = np.random.default_rng(0), Scales(aspect, 5)
    pixels = rng.integers(0, 255, (3, *shape), np.uint8)
    mix, valid = (
        ChannelMix.fit(pixels[:, 0, 0], True),
        rng.random(shape) > 0.3 if has_gaps else None,
    )
    plain = on_coarser_grid(feature_pyramid(mix(pixels), valid, scales), step)
    for fast, slow in zip(strided_pyramid(pixels, mix, valid, scales, step), plain, strict=True):
        assert fast.stride == slow.stride
        np.testing.assert_array_equal(fast.planes, slow.planes)


@pytest.mark.parametrize(
    ("planes", "classes", "depth"), [(1, 2, 4), (2, 3, 2), (3, 5, 3), (7, 9, 5)]
)
def test_the_kernel_adds_the_perceptrons_scores(planes, classes, depth):
    rng = np.random.default_rng(0)
    scales = Scales((0, 1, 1), depth)
    core = Box((0, 8, 8), (1, 60, 91))
    pixels = ndimage.gaussian_filter(rng.normal(size=(planes, 1, 70, 99)), (0, 0, 2, 2))
    pixels = pixels.astype("f4")
    size = group_starts(planes)[-1]
    spans = np.array([(0, size, 8), (1, size - 2, 4)])
    hidden = rng.normal(size=(2, 8, size + 1)).astype("f4")
    output = rng.normal(size=(2, classes, size + 9)).astype("f4")
    hidden[1][:, np.r_[0, size - 2 : size]] = 0
    output[1][:, np.r_[0, size - 2 : size, -4:0]] = 0
    ensemble = Ensemble(hidden, output, spans, np.float32([0.4, 0.3]))
    context = rng.normal(size=(classes, 1, 14, 22)).astype("f4")
    context[0, :, :5] += 9  # Here the detail is not needed.
    inputs = (context, (1, 4, 4), pixels, Surroundings.of(pixels, None, scales), core, ensemble)
    found, logits = combine(*inputs, with_logits=True)

    # On even pixels, where interpolating the coarse curvatures is exact.
    points = np.mgrid[0:1, 8:60:2, 8:91:2].reshape(3, -1).T
    features = Measurements.of(pixels, None, scales, points).features
    expected = enlarge(context, (1, 4, 4), (0, 0, 0), Box.of_shape(core.shape))[..., ::2, ::2]
    for net, weight in enumerate(ensemble.weights):
        scores = Perceptrons(hidden, output).logits(features, net)
        expected += weight * np.maximum(scores - scores.max(axis=0), -FLOOR).reshape(expected.shape)
    np.testing.assert_allclose(logits[..., ::2, ::2], expected, atol=1e-3)
    np.testing.assert_array_equal(found, 1 + logits.argmax(axis=0))
    np.testing.assert_array_equal(combine(*inputs, with_logits=False)[0], found)


def test_a_perceptron_learns_what_no_line_separates_and_only_from_its_own_examples():
    rng = np.random.default_rng(0)
    features = rng.normal((50, -3), (10, 1), (900, 2)).astype("f4")
    classes = ((features[:, 0] > 50) ^ (features[:, 1] > -3)).astype(int)
    is_left = features[:, 0] < 50
    weights = np.stack([np.full(900, 1 / 900), is_left / is_left.sum()])
    nets = Perceptrons.fit(features, classes, weights, hash_of(np.arange(900)), 8)
    assert np.mean(nets.logits(features, 0).argmax(axis=0) == classes) > 0.95
    is_right = nets.logits(features, 1).argmax(axis=0) == classes
    assert is_right[is_left].mean() > 0.95
    assert is_right[~is_left].mean() < 0.5


def test_a_simulated_border_measures_like_a_real_one():
    scales = Scales((0, 1, 1), 4)
    step = np.tile(np.float32(100) * (np.arange(256) >= 128), (1, 1, 64, 1))
    columns = np.array([20, 230, 126, 125])
    real = Measurements.of(step, None, scales, np.c_[[(0, 32)] * 4, columns])
    far = Measurements.from_records(real.records[[0, 0, 1]])
    distances = np.array([1.5, 2.5, 100])
    simulated = far.at_borders(np.array([2, 2, 0]), distances, np.ones((3, 4)), scales)
    np.testing.assert_allclose(simulated.features[:2], real.features[2:], atol=5)


def test_logistic_regression_reaches_the_minimum():
    rng = np.random.default_rng(0)
    classes, weights = rng.integers(0, 3, 200), rng.dirichlet(np.ones(200), 2)
    features = rng.normal(size=(200, 4)) + np.eye(4)[classes]
    for fitted, shares in zip(
        fit_logistic(features, classes, weights, 0.01, 200), weights, strict=True
    ):

        def loss(flat, shares=shares):
            own = softmax(flat.reshape(3, 4) @ features.T)[classes, np.arange(200)]
            return 0.01 * flat @ flat - shares @ np.log(own)

        np.testing.assert_allclose(
            fitted.ravel(), optimize.minimize(loss, np.zeros(12)).x, atol=2e-3
        )
