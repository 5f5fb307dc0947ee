"""Training must see the context that labelling sees."""

import numpy as np
import pytest
from scipy import ndimage

from tiledseg.algorithms.labelling.smoothing import Neighbourhood
from tiledseg.algorithms.propagation.samples import hash_of


@pytest.mark.parametrize(("shape", "aspect"), [((1, 9, 11), (0, 1, 1)), ((4, 5, 6), (1, 1, 1))])
@pytest.mark.parametrize("rounds", [2, 12])
def test_random_walks_end_where_the_smoothing_draws_from(shape, aspect, rounds):
    rng, walks = np.random.default_rng(0), 4000
    colour = 40 * ndimage.gaussian_filter(rng.normal(size=(2, *shape)), (0, 1, 1, 1)).astype("f4")
    graph = Neighbourhood.of(colour, rng.random(shape) > 0.2, aspect, 0.01)
    plane = rng.random(shape, np.float32)
    starts = np.arange(plane.size).repeat(walks).reshape(-1, walks)
    ends = graph.walk(starts, rounds, 0.9, hash_of(np.arange(starts.size)))
    np.testing.assert_allclose(
        plane.ravel()[ends].mean(axis=1), graph.propagate(plane, rounds, 0.9).ravel(), atol=0.02
    )
