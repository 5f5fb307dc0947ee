"""What a sample shows decides its labels, whatever else is in the image, movie or cohort."""

import csv
import json

import numpy as np
import pytest
from scipy import ndimage

import tiledseg
from tests import scenes
from tests.properties.samples import (
    GLASS,
    NEGATIVE,
    POSITIVE,
    ROUTES,
    SIDE,
    STAINS,
    by_model,
    by_movie,
    field,
    sample,
    strokes,
)

pytestmark = pytest.mark.filterwarnings("ignore:The exposure of")


def positive_share(labels):
    return (labels == POSITIVE).sum() / (labels > GLASS).sum()


@pytest.mark.parametrize("stain", STAINS)
@pytest.mark.parametrize("label", ROUTES)
def test_a_share_follows_the_truth_from_none_to_all(label, stain):
    known, truth = sample(stain, 0)
    shares = [(positive, glass) for positive in (0, 0.1, 0.9, 1) for glass in (0, 0.6)]
    others = [sample(stain, seed, *share) for seed, share in enumerate(shares, 1)]
    found = label(known, strokes(truth), [image for image, _ in others])
    for labels, (_, true) in zip(found, others, strict=True):
        inside = ndimage.minimum_filter(true, 3) == ndimage.maximum_filter(true, 3)
        labels, true = labels[inside], true[inside]
        assert positive_share(labels) == pytest.approx(positive_share(true), abs=0.03)
        for absent in {GLASS, NEGATIVE, POSITIVE} - set(np.unique(true)):
            assert np.mean(labels == absent) < 0.01


@pytest.mark.parametrize("stain", STAINS)
@pytest.mark.parametrize("label", ROUTES)
def test_a_change_far_away_changes_no_label(label, stain):
    (known, truth), (image, _) = sample(stain, 0), sample(stain, 1)
    others = [image, image.copy(), image.copy(), image.copy(), image]
    others[1][:100] *= 0.5
    others[2][:100] = sample(stain, 2, 1, 0)[0][:100]
    others[3][:100] = 2 * image.max()
    first, *changed, again = label(known, strokes(truth), others)
    np.testing.assert_array_equal(again, first)
    for labels in changed:
        assert np.mean(labels[200:] != first[200:]) < 0.001


def test_the_frame_that_was_drawn_on_is_labelled_like_its_twin():
    image, truth = sample("fluorescence", 0)
    image += np.random.default_rng(0).normal(0, 300, image.shape)
    marks = np.stack([strokes(truth), 0 * truth])
    labels = tiledseg.segment(np.stack([image] * 2), marks, axes="tyxc", time="all").labels
    np.testing.assert_array_equal(labels[0], labels[1])


@pytest.mark.parametrize("stain", STAINS)
@pytest.mark.parametrize("label", [by_model, by_movie])
def test_a_shift_of_every_tone_is_undone_and_invents_no_class(label, stain):
    known, truth = sample(stain, 0)
    others = [sample(stain, 1), sample(stain, 2, positive=0), sample(stain, 3)]
    for gain, offset in ((0.7, 0), (1.5, 0), (1, 2 * known.max())):
        found = label(known, strokes(truth), [gain * image + offset for image, _ in others])
        assert np.mean(found[0] == others[0][1]) > 0.95
        assert np.mean(found[1] == POSITIVE) < 0.01


@pytest.mark.parametrize("label", [by_model, by_movie])
def test_a_weaker_signal_is_left_alone_with_a_note_that_names_the_option(label):
    known, truth = sample("fluorescence", 0)
    fading = [100 + (known - 100) * share for share in (0.8, 0.6, 0.45, 0.3)]
    with pytest.warns(UserWarning, match="adapt='always'"):
        assert positive_share(label(known, strokes(truth), fading)[-1]) < 0.02
    assert np.mean(label(known, strokes(truth), fading, adapt="always")[-1] == truth) > 0.9


def test_a_negative_control_among_the_training_images_is_not_stretched():
    pairs = [sample("brightfield", seed, positive) for seed, positive in enumerate((0, 0.5, 1))]
    model = tiledseg.train([(image, strokes(truth)) for image, truth in pairs])
    for image, truth in (*pairs, sample("brightfield", 5)):
        assert np.mean(model.apply(image).labels == truth) > 0.95


def test_a_part_or_a_tile_of_a_scene_gets_the_exposure_of_the_whole(tmp_path):
    known, truth = sample("multiplex", 0)
    model = tiledseg.train([(known, strokes(truth))], axes="yxc")
    parts = [sample("multiplex", 1), sample("multiplex", 2, positive=0, glass=0)]
    scene = np.concatenate([image for image, _ in parts], axis=1) + 700
    part = model.apply(scene, axes="yxc", region=(SIDE, 0, SIDE, SIDE))
    assert np.mean(part.labels == parts[1][1]) > 0.99
    tiles = [
        scenes.write_geotiff(
            tmp_path / f"{n}.tif",
            np.moveaxis(tile, 2, 0),
            transform=(1, 0, 5e5 + n * SIDE, 0, -1, 5e6),
        )
        for n, tile in enumerate(np.split(scene, 2, axis=1))
    ]
    tiledseg.apply(model, tiles, tmp_path / "out", formats=["csv"])
    rows = list(csv.DictReader((tmp_path / "out/cohort.csv").read_text().splitlines()))
    (offset,) = {row["offset"] for row in rows}
    np.testing.assert_allclose(json.loads(offset), -700, atol=10)
    assert [float(row["percent"]) > 99 for row in rows if row["image"] == "1"] == [0, 1, 0]


@pytest.mark.parametrize("label", [by_model, by_movie])
@pytest.mark.parametrize("background", [70, 130, 160])
def test_a_signal_that_fades_as_its_background_drifts_is_not_restored(label, background):
    rng, truth = np.random.default_rng(0), sample("fluorescence", 0, positive=1)[1]
    known, faded = (
        rng.poisson(np.where(truth == GLASS, *levels))[..., None].astype("f4")
        for levels in ((100, 900), (background, background + 150))
    )
    assert np.mean(label(known, strokes(truth), [faded])[0] == POSITIVE) < 0.01


@pytest.mark.parametrize("label", [by_model, by_movie])
def test_tones_that_run_into_each_other_are_followed_through_any_light(label):
    rng, truth = np.random.default_rng(0), sample("multiplex", 0, glass=0)[1]
    bands = [200 + 25 * truth + 30 * field(rng, 3) + 10 * field(rng, 1) for _ in range(5)]
    known = np.dstack(bands).astype("f4")
    others = [known, 0.9 * known, 0.6 * known, known + 25, known + np.float32([40, 32, 24, 16, 8])]
    first, *shifted = label(known, strokes(truth), others)
    for labels in shifted:
        assert np.mean(labels == first) > 0.99
