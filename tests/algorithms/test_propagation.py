import numpy as np
import pytest

from tests.reference.paiva_tasdizen import local_and_global_consistency
from tiledseg.algorithms.propagation.graph import NeighbourGraph, propagate
from tiledseg.algorithms.propagation.solvers import colour_support
from tiledseg.algorithms.selection.embedding import MOST_COLOURS


@pytest.mark.parametrize("alpha", [0.5, 0.9])
def test_iteration_reaches_the_closed_form(alpha):
    rng = np.random.default_rng(0)
    affinities = NeighbourGraph.of(rng.random((150, 3))).affinities(rng.random((10, 3)))
    seeds = rng.random((160, 4))
    expected = local_and_global_consistency(affinities.toarray(), seeds, alpha)
    np.testing.assert_allclose(propagate(affinities, seeds, alpha), expected, atol=1e-3)


def test_a_graph_of_one_node():
    affinities = NeighbourGraph.of(np.zeros((1, 2))).affinities(np.zeros((2, 2)))
    scores = propagate(affinities, np.array([[0, 0], [1, 0], [0, 1.0]]), 0.9)
    assert scores[0, 0] == scores[0, 1] > 0


@pytest.mark.parametrize("colours", range(MOST_COLOURS + 1))
def test_colour_support_falls_with_the_distance_to_a_class(colours):
    rng = np.random.default_rng(0)
    points, nodes, classes = rng.normal(size=(45, 16)), rng.normal(size=(30, 16)), np.arange(30) % 3
    squares = np.square(points[:, None, :colours] - nodes[:, :colours]).sum(axis=2)
    least = np.transpose([squares[:, classes == k].min(axis=1) for k in range(3)])
    found = colour_support(points, nodes, classes, colours)
    np.testing.assert_allclose(found, (1 + least) ** -2, rtol=1e-5)
