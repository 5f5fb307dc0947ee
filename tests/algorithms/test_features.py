import numpy as np
import pytest
from scipy import ndimage

from tiledseg.algorithms.features.channels import MAX_PLANES, ChannelMix
from tiledseg.algorithms.features.filters import BINOMIAL, IDENTITY, LIGHT, blur, curvatures
from tiledseg.algorithms.features.pyramid import feature_pyramid, sample_features
from tiledseg.algorithms.features.scales import Scales
from tiledseg.algorithms.selection.embedding import UNIT, Embedding, as_points
from tiledseg.box import Box, Tiling

LAYOUTS = [((1, 901, 1203), (1, 1, 1)), ((45, 150, 301), (5, 1, 1)), ((90, 85, 170), (1, 1, 1))]


def noise(*shape):
    return np.random.default_rng(0).uniform(0, 100, shape).astype("f4")


@pytest.mark.parametrize("steps", [(1, 1, 1), (2, 2, 2), (1, 2, 1)])
@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 2, 5), (7, 20, 131)])
@pytest.mark.parametrize("taps", [(BINOMIAL,) * 3, (LIGHT, IDENTITY, BINOMIAL)])
def test_blur_matches_scipy(shape, taps, steps):
    expected = stack = noise(2, *shape)
    for axis, (near, middle, far) in enumerate(taps, 1):
        weights = [far, middle, near, middle, far]
        expected = ndimage.correlate1d(expected, weights, axis, mode="nearest")
    expected = expected[:, :: steps[0], :: steps[1], :: steps[2]]
    np.testing.assert_allclose(blur(stack, taps, steps=steps), expected, rtol=1e-5)


def test_curvature_of_a_quadratic():
    y, x = np.mgrid[:9, :9]
    out = curvatures((3 * x * x + 2 * x * y - y * y).astype("f4")[None])
    np.testing.assert_allclose(out[::-1, 0, 4, 4], np.linalg.eigvalsh([[6, 2], [2, -2]]), rtol=1e-5)


@pytest.mark.parametrize(("shape", "spacing"), LAYOUTS)
def test_a_chunk_with_its_halo_gives_the_bits_of_the_whole(shape, spacing):
    scales, colour = Scales.fit(shape, spacing), noise(2, *shape)
    chunks = Tiling(shape, scales.chunk(shape))
    whole = feature_pyramid(colour, None, scales)
    points = np.random.default_rng(0).integers(0, shape, (500, 3))
    embedding = Embedding.fit(sample_features(whole, points), 2, 0)
    expected = embedding.of_window(whole, Box.of_shape(shape))
    np.testing.assert_allclose(
        as_points(expected[points[:, 0], points[:, 1], :, points[:, 2]]),
        embedding.of_points(sample_features(whole, points)),
        atol=1 / UNIT,  # A sum in another order may round to the next step.
    )
    assert len(chunks) > 1
    for chunk in chunks:
        window = chunks.clip(chunk.grown(scales.halo))
        pyramid = feature_pyramid(colour[:, *window.slices], None, scales)
        z, y, x = chunk.slices
        found = embedding.of_window(pyramid, chunk.within(window))
        np.testing.assert_array_equal(found, expected[z, y, :, x])


def test_pixels_without_data_reach_no_feature():
    valid = np.ones((1, 400, 400), bool)
    valid[:, 100:180, 50:] = False
    scales, points = Scales.fit(valid.shape, (1, 1, 1)), np.argwhere(valid)[::37]
    even = np.where(valid, 50, -1e4).astype("f4")[None]
    np.testing.assert_allclose(
        sample_features(feature_pyramid(even, valid, scales), points),
        sample_features(feature_pyramid(np.full_like(even, 50), None, scales), points),
        atol=0.01,
    )


def test_blur_follows_the_voxel_spacing():
    strides = [level.stride for level in Scales.fit((60, 600, 600), (4, 1, 1)).levels]
    assert strides[:4] == [(1, 1, 1), (1, 2, 2), (1, 4, 4), (2, 8, 8)]


@pytest.mark.parametrize("channels", [1, 3, 5])
def test_storage_type_changes_no_bit(channels):
    picture = np.random.default_rng(0).integers(3, 250, (channels, 1, 50, 50), "u1")

    def planes(stored):
        return ChannelMix.fit(stored.reshape(channels, -1), None)(stored)

    for stored in (
        picture.astype("u2") * 16,
        picture.astype("u2") * 257,
        picture / np.float32(255),
    ):
        np.testing.assert_array_equal(planes(stored), planes(picture))


def test_many_channels_are_reduced():
    cube = noise(204, 1, 20, 20)
    assert len(ChannelMix.fit(cube.reshape(204, -1), False)(cube)) == MAX_PLANES
