"""What a model was trained on keeps its exposure, and the same scene in other light does not."""

import numpy as np
import pytest

import tiledseg
from tests.properties.samples import SIDE, field, sample
from tiledseg.algorithms.exposure.tones import Exposure, sample_patches
from tiledseg.classify.exposure import Adaptation


def landscape(seed):
    """Return three bands whose classes are slices of one skewed hump, and their truth."""
    rng = np.random.default_rng(seed)
    bare = np.exp(0.6 * field(rng, 4) + 0.2 * field(rng, 30))
    green = field(rng, 3)
    bands = [45 + 16 * bare, 35 + 25 * bare - 2 * green, 62 + 5 * bare + 12 * green]
    image = np.dstack(bands) + rng.normal(0, 2, (SIDE, SIDE, 3))
    truth = 1 + np.digitize(bare, [0.8, 1.3, 2.5]) + 4 * (green > 0.8)
    return image.astype("f4"), truth.astype("u1")


def nuclei(seed):
    """Return nuclei on a dark background, brighter towards the bottom, and their truth."""
    rng = np.random.default_rng(seed)
    blobs = field(rng, 3)
    brightness = np.linspace(0.8, 1.2, SIDE)[:, None]
    signal = 60 * brightness * np.maximum(blobs - 0.4, 0)
    image = 12 + signal + rng.normal(0, 2, signal.shape)
    return image[..., None].astype("f4"), (1 + (blobs > 0.7)).astype("u1")


def patches_of(image):
    return sample_patches(np.moveaxis(image, 2, 0)[:, None], None, 8000)


def decisions(image, truth, frames):
    colours = np.array([image[truth == number].mean(axis=0) for number in np.unique(truth)])
    adaptation = Adaptation.of([patches_of(image)], colours)
    start = Exposure.uniform(image.shape[2])
    return adaptation.decide([patches_of(frame) for frame in frames], start, "auto")


SCENES = [(scene, seed) for scene in (landscape, nuclei) for seed in range(4)]


@pytest.mark.parametrize(("scene", "seed"), SCENES)
def test_a_training_image_and_its_flips_are_left_alone_without_a_doubt(scene, seed):
    image, truth = scene(seed)
    # The dim frames offer their shift to the frames that follow them.
    frames = [image, image[::-1], 0.7 * image, image, 0.9 * image, image.swapaxes(0, 1)]
    found = decisions(image, truth, frames)
    for number in (0, 1, 3, 5):
        assert found[number].exposure.is_identity
        assert not found[number].is_doubtful


@pytest.mark.parametrize(("scene", "seed"), SCENES)
def test_halves_and_quarters_of_a_training_image_are_left_alone(scene, seed):
    image, truth = scene(seed)
    halves = [*np.split(image, 2), *np.split(image, 2, axis=1)]
    quarters = [quarter for half in halves[:2] for quarter in np.split(half, 2, axis=1)]
    for part in (*halves, *quarters):
        assert decisions(image, truth, [part])[0].exposure.is_identity


@pytest.mark.parametrize(("scene", "seed"), SCENES)
def test_the_same_scene_under_another_lamp_is_brought_back(scene, seed):
    image, truth = scene(seed)
    for gain in (0.5, 0.85, 1.3):
        (found,) = decisions(image, truth, [gain * image])
        np.testing.assert_allclose(found.exposure.gain * gain, 1, atol=0.001)


def test_sparse_objects_that_fade_on_an_empty_background_raise_a_doubt():
    rng = np.random.default_rng(0)
    is_object = field(rng, 5) > 1.8
    image, faded = (
        rng.normal(level * is_object, 5)[..., None].astype("f4") for level in (900, 400)
    )
    (found,) = decisions(image, 1 + is_object, [faded])
    assert found.exposure.is_identity
    assert found.is_doubtful


def test_a_model_and_a_movie_label_the_training_image_as_if_they_never_adapted():
    image, truth = landscape(0)
    drawn = np.zeros_like(truth)
    drawn[12::24] = truth[12::24]
    model = tiledseg.train([(image, drawn)], axes="yxc")
    auto, never = (model.apply(image, axes="yxc", adapt=adapt) for adapt in ("auto", "never"))
    np.testing.assert_array_equal(auto.labels, never.labels)
    movie, marks = np.stack([image] * 2), np.stack([drawn, 0 * drawn])
    auto, never = (
        tiledseg.segment(movie, marks, axes="tyxc", time="all", adapt=adapt)
        for adapt in ("auto", "never")
    )
    np.testing.assert_array_equal(auto.labels, never.labels)


def test_a_training_image_under_another_lamp_is_labelled_as_it_was_learned():
    (first, truth), (second, _) = sample("brightfield", 0), sample("brightfield", 1)
    images = [first, 0.7 * second]
    colours = np.array([first[truth == number].mean(axis=0) for number in np.unique(truth)])
    samples = [patches_of(image) for image in images]
    start = Exposure.uniform(3)
    adaptation, learned = Adaptation.aligning(samples, [start] * 2, colours, "auto")
    assert learned[0].is_identity
    np.testing.assert_allclose(learned[1].gain, 1 / 0.7, rtol=0.03)
    for patches, exposure in zip(samples, learned, strict=True):
        (found,) = adaptation.decide([patches], start, "auto")
        np.testing.assert_allclose(found.exposure(patches.colours), exposure(patches.colours))


def two_tones(share, seed):
    """Return a frame in which cells cover a share of the rows."""
    is_cell = np.broadcast_to(np.arange(120)[:, None] < 120 * share, (120, 160))
    return np.where(is_cell, 1500, 300) + np.random.default_rng(seed).normal(0, 30, is_cell.shape)


@pytest.mark.parametrize("seed", range(3))
def test_two_far_tones_are_not_flattened_onto_two_near_ones(seed):
    def halves(dark, bright):
        noise = np.random.default_rng(seed).normal(0, 4, (120, 160))
        return (np.where(np.arange(160) < 80, dark, bright) + noise).astype("f4")[..., None]

    truth = np.broadcast_to(1 + (np.arange(160) >= 80), (120, 160))
    (decision,) = decisions(halves(190, 230), truth, [halves(20, 170)])
    assert decision.exposure.gain == pytest.approx(1)


@pytest.mark.parametrize("blank", [0, 1])
@pytest.mark.parametrize("is_first", [False, True])
def test_nothing_is_moved_onto_a_training_image_of_one_tone(blank, is_first):
    marks = np.zeros((120, 160), "u1")
    marks[10], marks[110] = 2, 1
    pairs = [(two_tones(0.5, 0), marks), (two_tones(blank, 1), (marks > 0) * (1 + blank))]
    model = tiledseg.train(pairs[::-1] if is_first else pairs)
    for share in (0, 0.3, 1):
        labels = model.apply(two_tones(share, 2)).labels.compute()
        assert np.mean(labels == 2) == pytest.approx(share, abs=0.01)


@pytest.mark.filterwarnings("ignore:The exposure of")
@pytest.mark.parametrize("with_cells", [1, 3])
def test_a_movie_whose_background_is_drawn_on_an_empty_frame(with_cells):
    shares = [0, 0.3, 0.6, 1]
    movie = np.array([two_tones(share, seed) for seed, share in enumerate(shares)])
    marks = np.zeros(movie.shape, "u1")
    marks[0, 110], marks[with_cells, 10] = 1, 2
    labels = tiledseg.segment(movie, marks, axes="tyx", time="all").labels.compute()
    np.testing.assert_allclose(np.mean(labels == 2, axis=(1, 2)), shares, atol=0.01)
