import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist, pdist

from tests.reference.paiva_tasdizen import novelty_selection
from tiledseg.algorithms.selection.block_search import NOWHERE
from tiledseg.algorithms.selection.embedding import UNIT, as_pairs
from tiledseg.algorithms.selection.merger import Merger
from tiledseg.algorithms.selection.novelty import (
    DIMENSIONS,
    RepresentativeSet,
    choose_delta,
    nearest,
    select_novel,
)
from tiledseg.algorithms.selection.pilot import fit_pilot_set
from tiledseg.algorithms.selection.pixel_search import ChunkSelector

seeds = st.integers(0, 10_000)


def cloud(seed, count, dimensions=DIMENSIONS):
    spread = 0.7 ** np.arange(dimensions)
    return (np.random.default_rng(seed).normal(size=(count, dimensions)) * spread).astype("f4")


@given(seeds, st.integers(1, 300), st.integers(1, DIMENSIONS), st.floats(0.1, 3))
def test_selection_is_the_papers(seed, count, dimensions, delta):
    points = cloud(seed, count, dimensions)
    chosen, ids = select_novel(points, delta)
    expected, expected_ids = novelty_selection(points, delta)
    np.testing.assert_array_equal(chosen, expected)
    np.testing.assert_array_equal(ids, expected_ids)


@given(seeds, st.integers(1, 900), st.integers(1, 12))
def test_nearest_matches_brute_force(seed, count, k):
    queries, points = cloud(seed, 30), cloud(seed + 1, count)
    ids, distances = nearest(queries, points, k)
    exact = cdist(queries, points)
    np.testing.assert_allclose(distances, np.sort(exact)[:, :k], rtol=1e-5)
    np.testing.assert_allclose(np.take_along_axis(exact, ids, 1), distances, rtol=1e-5)


def test_chosen_delta_nearly_fills_the_target():
    points = cloud(0, 5000)
    assert 170 <= len(select_novel(points, choose_delta(points, 200, 0.01))[0]) <= 205


def test_a_full_set_says_so():
    assert RepresentativeSet(5).absorb(cloud(0, 100), 0.01) is None
    assert not RepresentativeSet(5).add_novel(cloud(0, 100), 0.01)


def test_the_same_points_are_selected_without_their_ids():
    points = cloud(1, 3000)
    delta = choose_delta(points, 300, 0.01)
    with_ids, without = RepresentativeSet(3000), RepresentativeSet(3000)
    with_ids.absorb(points, delta)
    assert without.add_novel(points, delta)
    np.testing.assert_array_equal(without.points, with_ids.points)


def test_too_many_dimensions_are_refused():
    with pytest.raises(ValueError, match=r"at most 16.*17"):
        select_novel(np.zeros((3, 17)), 1)


@pytest.mark.parametrize("budget", [2048, 200])
def test_chunk_selection_covers_every_pixel_and_adds_only_novel_ones(budget):
    pilot = fit_pilot_set(cloud(0, 3000), np.ones(3000), 0, 0, None)
    pixels = pilot.embedding.of_points(cloud(1, 3 * 21 * 41) * 1.2)
    valid = np.random.default_rng(2).random((3, 21, 41)) > 0.1
    rows = np.ascontiguousarray(as_pairs(pixels).reshape(3, 21, 41, -1).swapaxes(2, 3))
    ids, novel, delta = ChunkSelector(pilot.points, pilot.tree)(rows, valid, pilot.delta, budget)

    assert 1 < len(novel) <= budget
    assert (delta > pilot.delta) == (budget == 200)
    np.testing.assert_array_equal(ids == NOWHERE, ~valid)
    gaps = np.linalg.norm(np.r_[pilot.points, novel][ids[valid]] - pixels[valid.ravel()], axis=1)
    assert gaps.max() <= delta
    assert min(cdist(novel, pilot.points).min(), pdist(novel).min()) > delta


@given(seeds, st.floats(0.5, 6), st.integers(1, 7))
def test_the_merge_is_the_papers_selection_however_old_its_copies(seed, delta, lifetime):
    points = np.rint(cloud(seed, 200) * 3 * UNIT) / UNIT
    merger, ids = Merger(points[:1], 200), []
    for number, part in enumerate(np.array_split(points, 7)):
        if number % lifetime == 0:
            earlier = pickle.loads(pickle.dumps(merger.copy()))  # As a worker gets it.
        ids += merger.absorb(earlier.match(part), delta).tolist()
    expected, expected_ids = novelty_selection(points, delta)
    np.testing.assert_array_equal(merger.points, expected)
    np.testing.assert_array_equal(ids, expected_ids)


def test_the_pilot_set_lies_nearer_to_the_pixels_than_novel_points_do():
    pilot = fit_pilot_set(cloud(0, 6000), np.ones(6000), 0, 0, 4.0)
    pool, unseen = (pilot.embedding.of_points(cloud(seed, 6000)) for seed in (0, 1))
    novel, _ = select_novel(pool, pilot.delta)
    ours, theirs = (cdist(unseen, points).min(axis=1).mean() for points in (pilot.points, novel))
    assert len(pilot.points) < 1.6 * len(novel)
    assert ours < 0.9 * theirs
    assert pdist(pilot.points).min() > 0
    assert pilot.weights.sum() == pytest.approx(1)


@given(st.integers(0, 999), st.floats(1, 4))
def test_dropping_covered_points_does_not_change_the_merge(seed, delta):
    points = np.zeros((300, 16), np.float32)
    points[:, :3] = np.random.default_rng(seed).integers(-6, 6, (300, 3))
    whole, rounds = Merger(points[:1], 400), Merger(points[:1], 400)
    whole.absorb(whole.match(points), delta)
    for part in np.split(points, [5, 20, 80]):
        rounds.absorb(rounds.match(rounds.copy().uncovered(part, delta)), delta)
    np.testing.assert_array_equal(rounds.points, whole.points)
    assert not len(whole.uncovered(points, delta))
