"""Strokes of one class on a new image correct what is like them, and claim no more."""

import numpy as np
import pytest
import tifffile
from scipy import ndimage

import tiledseg
from tiledseg.box import Box, Tiling
from tiledseg.classify.guesses import one_sided_frames
from tiledseg.drawn.raster import StrokeRaster
from tiledseg.jobs.refit import Refit
from tiledseg.options.groups import Options
from tiledseg.progress import silent

SHAPE = (240, 640)
TRUTH = np.broadcast_to(1 + np.arange(SHAPE[1]) // 160 % 2, SHAPE)


def picture(seed, tint):
    """The classes differ a little in red, and the images in blue."""
    noise = np.random.default_rng(seed).normal(0, 60, (*SHAPE, 3))
    image = 120 + ndimage.gaussian_filter(noise, (1.5, 1.5, 0))
    image[..., 0] += 8 * TRUTH
    image[..., 2] += tint
    return image.astype(np.uint8)


def strokes(*classes):
    mask = np.zeros(SHAPE, np.uint8)
    for value in classes:
        mask[60:180:40, 160 * value - 130 : 160 * value - 30] = value
    return mask


def accuracy(model, image):
    return np.mean(model.apply(image).labels.compute() == TRUTH)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("value", [1, 2])
def test_one_true_class_improves_its_image(seed, value):
    known, new = picture(seed, tint=0), picture(10 + seed, tint=10)
    before = tiledseg.train([(known, strokes(1, 2))], adapt="never")
    after = tiledseg.train([(known, strokes(1, 2)), (new, strokes(value))], adapt="never")
    assert accuracy(after, new) > accuracy(before, new)


@pytest.mark.parametrize("dab", [1, 20])
def test_a_dab_of_another_class_changes_little(dab):
    known, new = picture(0, tint=0), picture(10, tint=10)
    drawn = strokes(1)
    drawn[100, 230 : 230 + dab] = 2
    before = tiledseg.train([(known, strokes(1, 2))], adapt="never")
    after = tiledseg.train([(known, strokes(1, 2)), (new, drawn)], adapt="never")
    assert accuracy(after, new) > accuracy(before, new)


def test_one_class_does_not_claim_its_frame():
    movie = np.stack([picture(0, tint=0), picture(10, tint=10)])

    def accuracy_with(second):
        drawn = np.stack([strokes(1, 2), second])
        result = tiledseg.segment(movie, drawn, axes="tyxc", time="all", adapt="never")
        return np.mean(result.labels[1].compute() == TRUTH)

    assert accuracy_with(strokes(1)) > accuracy_with(strokes()) - 0.02


@pytest.mark.parametrize("seed", range(3))
def test_a_class_that_a_frame_lacks_can_be_erased(seed):
    """Patches of many tones pass for the second class, until a few of them are drawn over."""
    rng = np.random.default_rng(seed)
    full = (20 + 80 * (TRUTH - 1) + rng.normal(0, 3, SHAPE)).astype("f4")
    empty = rng.normal(20, 3, SHAPE).astype("f4")
    plain = np.zeros(SHAPE, np.uint8)
    plain[200, 20:600] = 1
    dabs = plain.copy()
    for number, x in enumerate(range(30, 600, 40)):
        empty[88:112, x : x + 16] += rng.uniform(60, 100)
        dabs[100, x : x + 16] = number % 2

    def false_pixels(drawn):
        model = tiledseg.train([(full, strokes(1, 2)), (empty, drawn)], adapt="never")
        return np.sum(model.apply(empty).labels.compute() == 2)

    assert false_pixels(dabs) < 0.25 * false_pixels(plain)


def test_strokes_without_data_count_for_nothing():
    known, new = picture(0, tint=0).astype("f4"), picture(10, tint=10).astype("f4")
    new[50:190, 180:300] = np.nan

    def labels(drawn):
        model = tiledseg.train([(known, strokes(1, 2)), (new, drawn)], adapt="never")
        return model.apply(new).labels.compute()

    np.testing.assert_array_equal(labels(strokes(1, 2)), labels(strokes(1)))
    with pytest.warns(UserWarning, match="teach nothing"):
        labels(strokes(2))


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ([(500, 500), (500, 0), (500, 20), (0, 0)], [1, 2]),
        ([(600, 40), (600, 50)], []),  # The second class is rare everywhere.
        ([(500, 500, 0), (500, 0, 3)], [1]),
        ([(100, 100), (900, 0)], [1]),
        ([(500, 0), (0, 500)], []),  # No frame could teach the other.
        ([(500, 500, 0), (0, 0, 500)], []),
    ],
)
def test_which_frames_are_one_sided(counts, expected):
    assert one_sided_frames(np.array(counts)) == expected


def test_it_improves_the_quick_preview_too(tmp_path):
    known, new, drawn = (str(tmp_path / f"{name}.tif") for name in ("known", "new", "drawn"))
    tifffile.imwrite(known, picture(0, tint=0))
    tifffile.imwrite(new, picture(10, tint=10))
    tifffile.imwrite(drawn, strokes(1, 2))
    model = tiledseg.train([(known, drawn)], adapt="never")
    refit = Refit(model._trained, [(known, drawn)], Options())
    preview = tiledseg.Model(refit.with_pair(new, strokes(1), silent))
    assert accuracy(preview, new) > accuracy(model, new)


def test_guesses_do_not_undo_a_correction():
    known, new = picture(0, tint=0), picture(1, tint=0)
    stain = np.s_[30:210, 20:140]
    new[stain] += np.array([8, 20, 0], np.uint8)
    pairs = [(known, strokes(1, 2))]
    before = tiledseg.train(pairs, adapt="never").apply(new).labels.compute()
    after = tiledseg.train([*pairs, (new, strokes(1))], adapt="never").apply(new).labels.compute()
    assert np.mean(before[stain] == 1) < 0.5
    assert np.mean(after[stain] == 1) > 0.95
    assert np.mean(after == TRUTH) > 0.93


def test_scores_come_from_strokes_alone():
    pairs = [(picture(seed, tint=0), strokes(1, 2)) for seed in range(2)]
    with_lone = tiledseg.train([pairs[0], (picture(2, tint=10), strokes(1)), pairs[1]])
    assert [score is None for score in with_lone.held_out] == [False, True, False]


def test_points_lie_in_their_own_chunks():
    tiling = Tiling((1, 4, 8), (1, 4, 4))
    raster = StrokeRaster.of_points(tiling, np.array([(0, 1, 1), (0, 2, 6)]), np.array([3, 2]))
    expected = np.zeros((1, 4, 8))
    expected[0, 1, 1], expected[0, 2, 6] = 3, 2
    np.testing.assert_array_equal(raster.read(Box.of_shape((1, 4, 8))), expected)
