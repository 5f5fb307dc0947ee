"""The estimator against a published example, and the design and its intervals by simulation."""

import numpy as np
import pytest
from scipy import stats

import tiledseg
from tiledseg.algorithms.survey.calibration import cross_fitted, logits_of, refit
from tiledseg.algorithms.survey.design import LEVELS, Draw, Pool
from tiledseg.algorithms.survey.estimator import Survey


def test_the_worked_example_of_olofsson_and_others():
    """Section 5 of Remote Sensing of Environment 148, 42-57: pixels of 0.09 ha, the map in rows."""
    names = ["deforestation", "gain", "forest", "other"]
    counts = np.array([[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]])
    hectares = 0.09 * np.array([200_000, 150_000, 3_200_000, 6_450_000])
    labels, truths = (
        np.repeat(np.array(names)[n.ravel()], counts.ravel()) for n in np.indices((4, 4))
    )
    found = tiledseg.Weighted.by_mapped_class(
        truths, labels, dict(zip(names, hectares, strict=True))
    )

    areas = [(area.value, area.half_width) for area in found.areas.values()]
    published = [(21_158, 6158), (11_686, 3756), (285_770, 15_510), (581_386, 16_282)]
    np.testing.assert_allclose(areas, published, atol=1)
    users = [(share.value, share.half_width) for share in found.users_accuracy.values()]
    published = [(0.88, 0.07), (0.73, 0.10), (0.93, 0.04), (0.96, 0.02)]
    np.testing.assert_allclose(users, published, atol=0.005)
    producers = [share.value for share in found.producers_accuracy.values()]
    np.testing.assert_allclose(producers, [0.75, 0.85, 0.93, 0.96], atol=0.005)
    overall = found.overall_accuracy
    np.testing.assert_allclose([overall.value, overall.half_width], [0.95, 0.02], atol=0.005)


def test_answers_without_any_error_still_leave_an_interval():
    strata = np.repeat([0, 1], 50)
    share = Survey.stratified(strata, np.where(strata, 0.1, 0.9)).share(strata == 1)
    assert share.low < share.value == pytest.approx(0.1)
    assert share.high - share.value > 5 * (share.value - share.low)  # The large stratum hides more.


def test_a_stratum_without_a_point_widens_the_interval_by_its_size():
    strata = np.repeat([0, 1], 500)
    share = Survey.stratified(strata, np.full(1000, 0.4)).share(strata == 1)
    assert share.low == pytest.approx(0.4, abs=0.01)
    assert share.high == pytest.approx(0.6, abs=0.01)


def pool_of(labels, agreements, seed, wanted=300, most=200):
    """Draw in four chunks of unlike sizes."""
    pools = []
    for number, rows in enumerate(np.split(np.arange(len(labels[0])), [7, 20, 70])):
        draw = Draw.of(labels[:, rows], labels.max(), wanted, [seed, number])
        z, y, x = draw.pixels.T
        assert (labels[:, rows][z, y, x] == 1 + draw.classes).all()
        pools.append(Pool.of(draw, agreements[z, y + rows[0], x], 0, (0, rows[0], 0)))
    return Pool.joined(pools, most)


def test_each_pixel_of_a_stratum_is_as_likely_as_any_other():
    labels = np.random.default_rng(0).choice(3, (1, 100, 30), p=[0.2, 0.7, 0.1]).astype(np.uint8)
    hits = np.zeros(labels.shape)
    for seed in range(300):
        chosen = pool_of(labels, np.ones(labels.shape), seed, wanted=100).sample(40)
        assert len(np.unique(chosen["pixel"], axis=0)) == 40
        np.add.at(hits, tuple(chosen["pixel"].T), 1)
    assert not hits[labels == 0].any()
    for value in (1, 2):
        by_row, expected = (
            (hits * (labels == value)).sum(axis=(0, 2)),
            (labels == value).sum((0, 2)),
        )
        test = stats.chisquare(
            by_row[expected > 0], (expected * by_row.sum() / expected.sum())[expected > 0]
        )
        assert test.pvalue > 0.001


@pytest.mark.parametrize("answered", [15, 50, 200])
def test_intervals_hold_for_common_and_rare_classes_and_any_first_part(answered):
    rng = np.random.default_rng(1)
    labels = (1 + rng.choice(3, (1, 100, 100), p=[0.8, 0.18, 0.02])).astype(np.uint8)
    agreements = rng.beta(5, 1, labels.shape)
    others = 1 + rng.choice(3, labels.shape, p=[0.5, 0.4, 0.1])
    truth = np.where(rng.random(labels.shape) < agreements, labels, others)
    true = np.bincount(truth.ravel())[1:] / truth.size
    held, values = [], []
    for seed in range(200):
        pool = pool_of(labels, agreements, seed, wanted=600)
        chosen = pool.sample(200)[:answered]
        strata = chosen["stratum"]
        weights = pool.sizes.ravel()[strata] / np.bincount(strata)[strata]
        shares = pool.sizes.sum(axis=1)[strata // LEVELS] / labels.size
        survey = Survey.stratified(strata // LEVELS, shares, weights)
        estimates = np.array([survey.share(truth[*chosen["pixel"].T] == k) for k in (1, 2, 3)])
        held.append((estimates[:, 1] <= true) & (true <= estimates[:, 2]))
        values.append(estimates[:, 0])
    assert np.mean(held, axis=0).min() > 0.9
    assert np.mean(held) > 0.93
    np.testing.assert_allclose(np.mean(values, axis=0), true, atol=0.25 / answered + 0.003)


def test_a_refit_finds_the_term_that_predicts_and_cross_fitting_does_not_flatter():
    rng = np.random.default_rng(0)
    answers = rng.integers(0, 2, 400)
    parts = rng.normal(size=(2, 2, 400))
    parts[0, answers, np.arange(400)] += 2
    start, shares = np.array([0.2, 1.0, 0, 0]), np.ones(400)
    values = refit(parts, answers, shares, start)
    assert values[0] > 3 * values[1] >= 0
    assert np.mean(logits_of(parts, values).argmax(axis=0) == answers) > 0.88

    noise = rng.normal(size=(60, 2, 100))
    unseen = cross_fitted(noise, answers[:100], shares[:100], np.r_[np.full(60, 0.01), 0, 0])
    assert np.mean(unseen == answers[:100]) < 0.62
