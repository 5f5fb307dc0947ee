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
from tiledseg.algorithms.labelling.combining import combine
from tiledseg.algorithms.labelling.detail import DetailModel, channel_basis, sample_details
from tiledseg.algorithms.propagation.logistic import fit_logistic, softmax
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


@pytest.mark.parametrize("channels", [1, 2, 3, 7])
def test_the_kernel_adds_the_models_terms(channels):
    rng, scales, core = np.random.default_rng(0), Scales((0, 1, 1), 4), Box((0, 8, 8), (1, 60, 91))
    pixels = ndimage.gaussian_filter(rng.normal(size=(channels, 1, 70, 99)), (0, 0, 2, 2))
    mix = ChannelMix.fit(pixels.reshape(channels, -1), False)
    # On even pixels, where interpolating the coarse curvatures is exact.
    points = np.mgrid[0:1, 8:60:2, 8:91:2].reshape(3, -1).T
    details = sample_details(channel_basis(mix)(pixels), None, scales, points)
    classes = np.digitize(details[:, 1, 0], np.quantile(details[:, 1, 0], [0.3, 0.6]))
    model = DetailModel.of(details, classes, np.full(len(classes), 1 / len(classes)))
    weights = np.float32([0.4, 0.3, 0.2, 0.1])
    context = np.broadcast_to(np.float32([0.1, 0.2, 0.3])[:, None, None, None], (3, 1, 14, 22))
    found, logits = combine(
        context, (1, 4, 4), pixels, None, core, model, weights, model.mix(mix), scales, True
    )
    expected = np.tensordot(weights, model.terms(details), 1) + context[:, 0, 0, :1]
    np.testing.assert_allclose(logits[:, 0, ::2, ::2].reshape(3, -1), expected, atol=2e-3)
    np.testing.assert_array_equal(found, 1 + logits.argmax(axis=0))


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
