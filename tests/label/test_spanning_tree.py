"""The tiled pass, through its real store, against untiled oracles."""

import tempfile
from dataclasses import dataclass

import higra
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.reference import mu_zhou
from tiledseg import InputError
from tiledseg.algorithms.labelling.smoothing import forward_offsets
from tiledseg.algorithms.objects.connectivity import JoinedTrees, contract_chunk
from tiledseg.algorithms.objects.edges import decode, edge_weights
from tiledseg.box import Box, Tiling
from tiledseg.label.spanning_tree import SpanningTrees, require_join_fits
from tiledseg.pipeline.execution.executor import Executor

CLASSES = 3


@dataclass
class ArrayGraph:
    colour: np.ndarray
    seeds: np.ndarray

    @property
    def offsets(self):
        return forward_offsets(np.greater(self.seeds.shape, 1))

    def check(self, tile):
        pass

    def cells(self, tile, boxes):
        for box in boxes:
            yield (
                edge_weights(self.colour[:, *box.slices], None, box.shape, self.offsets),
                self.seeds[box.slices],
            )

    def edges(self):
        """Every edge as (pixel, pixel, weight), in order of id."""
        shape, found = self.seeds.shape, []
        for pixel in np.ndindex(shape):
            for other in map(tuple, np.add(pixel, self.offsets)):
                if all(0 <= at < size for at, size in zip(other, shape, strict=True)):
                    weight = np.square(self.colour[:, *pixel] - self.colour[:, *other]).sum()
                    found.append(
                        (*np.ravel_multi_index(np.transpose([pixel, other]), shape), int(weight))
                    )
        return found


@st.composite
def problems(draw):
    """Small whole-number colours: ties abound, and 16 bits hold every weight exactly."""
    flat = st.tuples(st.just(1), st.integers(1, 19), st.integers(3, 23))
    shape = draw(flat | st.tuples(st.integers(2, 6), st.integers(1, 7), st.integers(3, 8)))
    cell = tuple(draw(st.integers(1 + size // 6, size + 1)) for size in shape)
    rng = np.random.default_rng(draw(st.integers(0, 9999)))
    colour = rng.integers(0, draw(st.sampled_from([1, 2, 4, 15])), (2, *shape)).astype("f4")
    seeds = (rng.random(shape) < draw(st.sampled_from([0, 0.05, 0.3]))) * rng.integers(1, 4, shape)
    seeds.flat[rng.choice(seeds.size, CLASSES, replace=False)] = range(1, CLASSES + 1)
    return ArrayGraph(colour, seeds.astype("u1")), Tiling(shape, cell)


def tiled(graph, chunks, per_class):
    with tempfile.TemporaryDirectory() as folder:
        trees = SpanningTrees(folder, chunks, CLASSES, per_class)
        trees.build(graph, Tiling(chunks.shape, tuple(np.multiply(chunks.cell, 3))), Executor())
        out = np.empty((*chunks.shape, CLASSES) if per_class else chunks.shape, int)
        for box, owners, heights, labels in trees.read(Box.of_shape(chunks.shape)):
            found = labels[owners]
            out[box.slices] = np.maximum(found, heights[..., None]) if per_class else found
    return out


@settings(max_examples=60)
@given(problems())
def test_tiled_distances_are_higras(problem):
    graph, chunks = problem
    heads, tails, weights = np.transpose(graph.edges())
    grid = higra.UndirectedGraph(graph.seeds.size)
    grid.add_edges(heads, tails)
    tree, altitudes = higra.bpt_canonical(grid, weights)
    found = decode(tiled(graph, chunks, True)).reshape(-1, CLASSES)
    for k in range(CLASSES):
        pairs = np.meshgrid(np.arange(graph.seeds.size), np.flatnonzero(graph.seeds == k + 1))
        ancestors = tree.lowest_common_ancestor(*(part.ravel() for part in pairs))
        np.testing.assert_array_equal(
            found[:, k], altitudes[ancestors].reshape(pairs[0].shape).min(axis=0)
        )


@settings(max_examples=60)
@given(problems())
def test_tiled_labels_are_those_of_one_seeded_kruskal(problem):
    graph, chunks = problem
    labels, sets = graph.seeds.ravel().copy(), np.arange(graph.seeds.size)
    for a, b, _ in sorted(graph.edges(), key=lambda edge: edge[2]):
        if not (labels[a] and labels[b]):
            sets[sets == sets[b]] = sets[a]
            labels[sets == sets[a]] = max(labels[a], labels[b])
    np.testing.assert_array_equal(tiled(graph, chunks, False).ravel(), labels)


def test_distances_are_the_papers():
    rng, shape = np.random.default_rng(0), (1, 8, 9)
    colour, seeds = rng.uniform(0, 100, (3, *shape)).astype("f4"), np.zeros(shape, "u1")
    seeds.flat[[3, 40, 70]] = 1, 2, 1
    box, offsets = Box.of_shape(shape), forward_offsets((0, 1, 1))
    tree, owners, heights = contract_chunk(
        edge_weights(colour, None, shape, offsets), offsets, seeds, box, shape, 2, True
    )
    found = np.maximum(JoinedTrees([tree], box, shape).labels(None)[0][owners], heights[..., None])
    pairwise = mu_zhou.connectivity_distances(mu_zhou.squared_steps(colour))
    expected = np.c_[pairwise[:, [3, 70]].min(axis=1), pairwise[:, 40]]
    np.testing.assert_allclose(decode(found).reshape(-1, 2), expected, rtol=2**-8)


def test_a_join_that_cannot_fit_is_refused_with_the_figures():
    assert require_join_fits(Tiling((1, 10**5, 10**5), (1, 512, 512)), 0, 0, 10**9) < 10**9
    with pytest.raises(InputError, match=r"402,653,184 pixels.* 120\.8 GB.* 8\.0 GB.*`level=`"):
        require_join_fits(Tiling((8192,) * 3, (64, 64, 64)), 0, 0, 8 * 10**9)
