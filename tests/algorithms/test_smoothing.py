import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests.reference import mu_zhou
from tiledseg.algorithms.labelling.smoothing import Neighbourhood, forward_offsets

OFFSETS = forward_offsets((1, 1, 1))
shapes = st.tuples(st.integers(1, 3), st.integers(1, 6), st.integers(1, 7))


def case(shape, seed):
    rng = np.random.default_rng(seed)
    return rng.uniform(0, 5, (2, *shape)).astype("f4"), rng.random(shape).astype("f4")


@given(shapes, st.integers(0, 99), st.integers(0, 7))
def test_rounds_follow_the_paper(shape, seed, rounds):
    colour, seeds = case(shape, seed)
    valid = np.random.default_rng(seed).random(shape) > 0.2
    matrix = mu_zhou.propagation_matrix(mu_zhou.squared_steps(colour, valid), 0.02)
    found = Neighbourhood(colour, valid, OFFSETS, 0.02).propagate(seeds, rounds, 0.9)
    np.testing.assert_allclose(
        found.ravel(), mu_zhou.lnp(matrix, seeds.ravel(), 0.9, rounds), atol=1e-3
    )


def test_rounds_converge_to_the_closed_form():
    colour, seeds = case((1, 9, 11), 0)
    matrix = mu_zhou.propagation_matrix(mu_zhou.squared_steps(colour), 0.02)
    found = Neighbourhood(colour, None, OFFSETS, 0.02).propagate(seeds, 300, 0.95)
    np.testing.assert_allclose(
        found.ravel(), mu_zhou.lnp_limit(matrix, seeds.ravel(), 0.95), atol=1e-4
    )


def test_a_window_with_a_halo_gives_the_bits_of_the_whole():
    colour, seeds = case((1, 150, 333), 0)
    whole = Neighbourhood(colour, None, OFFSETS, 0.02).propagate(seeds, 5, 0.99)
    part = (slice(None), slice(40, 101), slice(17, 200))
    found = Neighbourhood(colour[:, *part], None, OFFSETS, 0.02).propagate(seeds[part], 5, 0.99)
    np.testing.assert_array_equal(found[:, 5:-5, 5:-5], whole[part][:, 5:-5, 5:-5])
