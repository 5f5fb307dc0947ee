"""What only the strokes show to matter, robust scaling, and stable corrections."""

import dataclasses

import numpy as np
import pytest
import tifffile
import zarr
from scipy import ndimage

import tiledseg
from benchmarks.cases import mean_iou
from tests import scenes
from tiledseg.classify.terms.detail import Detail


def patches(rng, shape, sigma):
    field = ndimage.gaussian_filter(rng.normal(size=shape), sigma)
    return field / field.std()


def dashes(rng, truth, count=5):
    scribbles = np.zeros(truth.shape, np.uint8)
    for value in np.unique(truth):
        inside = ndimage.minimum_filter(truth == value, 5)
        for y, x in rng.permutation(np.argwhere(inside))[:count]:
            scribbles[y : y + 30, x][inside[y : y + 30, x]] = value
    return scribbles


def score(image, scribbles, truth, **options):
    return mean_iou(
        tiledseg.segment(image, scribbles, **options).labels.compute(), scribbles, truth
    )


def test_a_class_in_one_quiet_channel_of_many():
    rng = np.random.default_rng(1)
    truth = 1 + (patches(rng, (400, 400), 9) > 0.9)
    image = np.stack([1000 + 400 * patches(rng, truth.shape, 3 + n % 9) for n in range(25)])
    image[17] = rng.normal(50, 6, truth.shape) + 25 * truth
    assert score(image, dashes(rng, truth), truth, axes="cyx") > 0.95


def test_lines_that_are_thinner_than_the_stride():
    rng, truth = np.random.default_rng(0), np.ones((500, 500), np.uint8)
    truth[37::41], truth[:, 22::53] = 2, 2
    scribbles = np.zeros_like(truth)
    scribbles[37, 100:140] = scribbles[200:240, 75] = scribbles[400:440, 287] = 2
    scribbles[50::82, 23:75] = scribbles[38:78, 300::80] = 1
    assert score(rng.normal(0, 1, truth.shape) + 8 * truth, scribbles, truth) > 0.98


@pytest.mark.parametrize("fault", ["hot", "dead", "saturated patch", "offsets"])
def test_outliers_and_offsets_do_not_set_the_range(fault):
    rng = np.random.default_rng(2)
    truth = 1 + (patches(rng, (500, 500), 7) > 0.5)
    image = 20_000 + rng.poisson(np.stack([20 + 15 * truth, 40 + 0 * truth, 60 - 10 * truth]))
    clean, scribbles = tiledseg.build_index(image, axes="cyx"), dashes(rng, truth)
    bad = rng.random(truth.shape) < 0.005 * (fault in ("hot", "dead"))
    bad[:60, :60] = fault == "saturated patch"
    image = np.where(bad, 0 if fault == "dead" else 65535, image)
    index = tiledseg.build_index(
        image + np.reshape([0, 900, 4000], (3, 1, 1)) * (fault == "offsets"), axes="cyx"
    )
    mixes = [one._stored.ids.pilot.mix for one in (index, clean)]
    spans = [mix.high - mix.low for mix in mixes]
    np.testing.assert_allclose(*spans, rtol=0.1)
    assert mean_iou(index.segment(scribbles * ~bad).labels.compute(), scribbles, truth * ~bad) > 0.9


def test_shaded_glass_does_not_crowd_out_the_tissue():
    small, rng = scenes.tissue((500, 500)), np.random.default_rng(0)
    vignette = 14 * np.abs(np.sin(np.arange(4000) * np.pi / 700))
    slide = (scenes.COLOURS[1] - vignette[:, None]).astype("u1") + rng.integers(
        0, 3, (4000, 1, 1), "u1"
    )
    slide[2100:2600, 600:1100] = small.image
    assert tiledseg.build_index(slide).delta == pytest.approx(
        tiledseg.build_index(small.image).delta, rel=0.35
    )


def test_many_flat_colours_keep_their_borders():
    rng = np.random.default_rng(0)
    cells = rng.permutation(np.arange(100) % 20 + 1).reshape(10, 10)
    truth, scribbles = cells.repeat(40, 0).repeat(40, 1), np.zeros((400, 400), np.uint8)
    for value in range(1, 21):
        y, x = np.argwhere(cells == value)[-1] * 40
        scribbles[y + 8 : y + 32, x + 20] = value
    colours = rng.permutation(list(np.ndindex(4, 4, 4)))[:21] * 50
    assert score(colours[truth] + rng.normal(0, 5, (400, 400, 3)), scribbles, truth) > 0.98


@pytest.fixture(scope="module")
def hard(scene):
    return tiledseg.build_index(
        scene.image + np.random.default_rng(0).normal(0, 150, scene.image.shape)
    )


def test_the_order_of_classes_changes_nothing(hard, scene):
    turn = np.uint8([0, 3, 1, 2])
    first, second = (
        hard.segment(s).labels.compute() for s in (scene.scribbles, turn[scene.scribbles])
    )
    assert np.mean(turn[first] != second) < 1e-5


def test_a_correction_acts_nearby_and_one_more_pixel_hardly_at_all(hard, scene):
    before, scribbles = hard.segment(scene.scribbles).labels.compute(), scene.scribbles.copy()
    y, x = np.argwhere(scribbles)[500]
    scribbles[y + 1, x] = scribbles[y, x]
    assert np.mean(hard.segment(scribbles).labels.compute() != before) < 0.001
    y, x = np.argwhere(ndimage.minimum_filter(scene.truth[:100] == 2, 41))[0]
    scribbles[y : y + 3, x : x + 20] = 3
    after = hard.segment(scribbles).labels.compute()
    assert np.mean(after[y : y + 9, x : x + 20] == 3) > 0.6
    assert np.mean((after != before)[300:]) < 0.02


@pytest.mark.parametrize("method", [{}, {"solver": "published"}, {"mode": "objects"}], ids=str)
def test_probabilities_sum_to_one_and_give_the_labels(scene, method, tmp_path):
    image = np.where(np.arange(1100)[:, None] < 130, np.nan, scene.image)
    result = tiledseg.segment(image, scene.scribbles, **method)
    shares, labels = result.probabilities.compute(), result.labels.compute()
    np.testing.assert_allclose(shares.sum(axis=0), labels > 0, atol=1e-5)
    np.testing.assert_array_equal(shares.max(axis=0), result.confidence)
    assert np.mean((1 + shares.argmax(axis=0)) * (labels > 0) != labels) < 1e-5
    for name in ("a.tif", "a.zarr"):
        result.save(probabilities=tmp_path / name)
        np.testing.assert_array_equal(
            scenes.pixels_of(tiledseg.open_image(tmp_path / name)).pixels[:, 0], shares
        )
    half = tifffile.imread(tmp_path / "a.tif", level=1)
    np.testing.assert_array_equal(half, zarr.open(tmp_path / "a.zarr/1"))
    np.testing.assert_allclose(half.sum(axis=0), labels[::2, ::2] > 0, atol=1e-5)


def test_probabilities_are_roughly_calibrated(hard, scene):
    result = hard.segment(scene.scribbles)
    assert result.confidence.mean().compute() == pytest.approx(
        np.mean(result.labels.compute() == scene.truth), abs=0.04
    )


@pytest.mark.parametrize("stride", [1, 2, 3, 5, 8])
@pytest.mark.parametrize("method", [{}, {"solver": "published"}, {"mode": "objects"}], ids=str)
def test_any_stride_keeps_the_promises(stride, method):
    scene = scenes.tissue((523, 1061))
    image, gap = scene.image.astype("f4"), np.zeros(scene.truth.shape, bool)
    gap[200:333, 401:777], gap[::8, 900:], gap[250, 500] = True, True, False
    image[gap] = np.nan
    first, second = (
        tiledseg.segment(
            image, scene.scribbles, stride=stride, tile=tile, **method
        ).labels.compute()
        for tile in (1, 5000)
    )
    np.testing.assert_array_equal(first, second)
    np.testing.assert_array_equal(first == 0, gap)
    assert np.mean((first == scene.truth)[~gap]) > (0.8 if method else 0.97)


@pytest.mark.parametrize("stride", [3, 4])
@pytest.mark.parametrize("reach", [0.05, 0.3])
def test_leaving_out_the_detail_where_it_cannot_matter_changes_no_label(scene, stride, reach):
    index = tiledseg.build_index(scene.image, stride=stride)
    strokes = tiledseg.read_strokes(scene.scribbles, index.image)
    solution = index.propagate(strokes)
    weights = solution.weights | dict.fromkeys(Detail.weight_names(), reach / 4)
    result = index.label(strokes, dataclasses.replace(solution, weights=weights))
    best = 1 + result.probabilities.compute().argmax(axis=0)
    np.testing.assert_array_equal(result.labels.compute(), best)


@pytest.mark.parametrize("seed", range(4))
def test_one_click_for_each_class_is_enough_where_they_differ_plainly(seed):
    rng = np.random.default_rng(seed)
    truth = 1 + (patches(rng, (200, 200), 12) > 0.6)
    clicks = np.zeros_like(truth)
    for value in (1, 2):
        clicks[*rng.choice(np.argwhere(ndimage.minimum_filter(truth == value, 5)))] = value
    assert score(rng.normal(8 * truth), clicks, truth) > 0.98


def test_a_rare_class_keeps_objects_that_are_larger_than_any_that_was_drawn_on():
    y, x = np.indices((400, 400))
    truth = 1 + ((np.hypot(y - 50, x - 50) < 12) | (np.hypot(y - 250, x - 250) < 60))
    scribbles = np.zeros_like(truth)
    scribbles[48:52, 42:58] = 2
    scribbles[[100, 350], 10:390] = 1
    assert score(np.random.default_rng(0).normal(6 * truth), scribbles, truth) > 0.97
