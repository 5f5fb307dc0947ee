"""What classes mode finds, including on images that are hard for novelty selection."""

import numpy as np
import pytest
from scipy import ndimage

import tiledseg
from benchmarks.cases import mean_iou
from tests import scenes


@pytest.mark.parametrize(("solver", "least"), [("guided", 0.97), ("published", 0.85)])
def test_tissue_is_labelled(scene, index, solver, least):
    result = index.segment(scene.scribbles, solver=solver)
    labels, confidence = result.labels.compute(), result.confidence.compute()
    assert mean_iou(labels, scene.scribbles, scene.truth) > least
    assert 0 < confidence.min() <= confidence.max() <= 1.0001
    assert confidence[labels == scene.truth].mean() > confidence[labels != scene.truth].mean()


def test_scribbled_pixels_keep_their_class_and_value(scene, index):
    scribbles = np.array([0, 7, 300, 70_000])[scene.scribbles]
    glass = tuple(np.argwhere(ndimage.binary_erosion(scene.truth == 1, iterations=9))[0])
    scribbles[glass] = 300
    labels = index.segment(scribbles).labels.compute()
    assert set(np.unique(labels)) == {7, 300, 70_000}
    np.testing.assert_array_equal(labels[scribbles > 0], scribbles[scribbles > 0])


def test_a_slide_that_is_nearly_all_glass():
    small = scenes.tissue((600, 600))
    alone = tiledseg.build_index(small.image)
    glass = np.random.default_rng(0).integers(-1, 2, (4300, 4300, 1), "i1")
    slide, place = (scenes.COLOURS[1].astype("i2") + glass).astype("u1"), np.s_[3300:3900, 900:1500]
    scribbles = np.zeros(slide.shape[:2], "u1")
    slide[place], scribbles[place] = small.image, small.scribbles
    padded = tiledseg.build_index(slide)

    assert len(padded.representatives) < 2 * len(alone.representatives)
    result = padded.segment(scribbles)
    expected = mean_iou(
        alone.segment(small.scribbles).labels.compute(), small.scribbles, small.truth
    )
    assert mean_iou(result.labels[place].compute(), small.scribbles, small.truth) > expected - 0.01
    assert (result.labels[:2000].compute() == 1).all()


def test_tissue_does_not_swell_into_glass():
    rng, (y, x) = np.random.default_rng(0), np.indices((800, 800))
    is_tissue = np.hypot(y - 400, x - 400) < 200
    grain = ndimage.gaussian_filter(rng.normal(size=y.shape), 2) * 250 * is_tissue
    image = scenes.COLOURS[1 + is_tissue] + grain[..., None] + rng.normal(size=(800, 800, 3))
    scribbles = np.zeros(y.shape, "u1")
    scribbles[20, 20:780], scribbles[400, 320:480] = 1, 2  # Both far from the border.
    labels = tiledseg.segment(np.clip(image, 0, 255).astype("u1"), scribbles).labels.compute()
    assert ((labels == 2) != is_tissue).sum() < 0.015 * is_tissue.sum()


@pytest.mark.parametrize("solver", ["guided", "published"])
@pytest.mark.parametrize("kind", ["zero", "constant", "two-valued", "ramp"])
def test_degenerate_images(kind, solver):
    x = np.broadcast_to(np.arange(600.0), (300, 600))
    image = {"zero": 0 * x, "constant": 0 * x + 7, "two-valued": x >= 300, "ramp": x}[kind]
    scribbles = np.zeros(x.shape, "u1")
    scribbles[50:250, 100], scribbles[50:250, 500] = 1, 2
    index = tiledseg.build_index(image)
    result = index.segment(scribbles, solver=solver)
    labels = result.labels.compute()

    assert index.delta > 0.1
    assert np.isfinite(result.confidence.compute()).all()
    assert index.is_constant == (kind in ("zero", "constant"))
    if index.is_constant:  # Only nearness to a stroke can tell pixels apart.
        assert len(np.unique(labels[:, 270:330])) == 1
    else:
        assert (labels[:, :150] == 1).all()
        assert (labels[:, 450:] == 2).all()


@pytest.mark.parametrize("shape", [(1, 2), (2, 1), (3, 3), (2, 1500)])
def test_tiny_and_thin_images(shape):
    image = np.arange(np.prod(shape)).reshape(shape)
    scribbles = np.zeros(shape, "u1")
    scribbles[0, 0], scribbles[-1, -1] = 1, 2
    assert set(np.unique(tiledseg.segment(image, scribbles).labels.compute())) == {1, 2}


def test_a_rare_distinct_class_with_one_stroke_is_found():
    scene = scenes.tissue((1500, 1500), seed=1)
    y, x = np.indices(scene.truth.shape)
    spots = [(200, 300), (610, 1210), (1300, 520), (1000, 1000), (90, 1400)]
    ink = sum(np.hypot(y - top, x - left) < 9 for top, left in spots) > 0
    scene.image[ink] = (20, 130, 60)
    scene.scribbles[200, 295:306] = 4
    found = tiledseg.segment(scene.image, scene.scribbles).labels.compute() == 4
    assert found[ink].mean() > 0.95
    assert found[~ink].sum() < 0.3 * ink.sum()


def test_255_classes():
    truth = np.arange(1, 256).reshape(15, 17).repeat(32, 0).repeat(32, 1)
    shades = np.random.default_rng(0).permutation(list(np.ndindex(7, 7, 7)))[:256] * 40
    scribbles = np.zeros_like(truth)
    scribbles[16::32] = truth[16::32]
    labels = tiledseg.segment(shades[truth].astype("u1"), scribbles).labels.compute()
    assert labels.dtype == np.uint8
    assert (labels == truth).mean() > 0.9


def test_a_volume_from_strokes_on_one_plane():
    z, y, x = np.indices((40, 150, 300))
    ball = np.sqrt((3 * (z - 20)) ** 2 + (y - 75) ** 2 + (x - 140) ** 2) < 45
    volume = np.random.default_rng(0).normal(60 * ball, 15)
    scribbles = np.zeros(z.shape, "u1")
    scribbles[20, 75, 110:170], scribbles[20, 10] = 2, 1
    result = tiledseg.segment(volume, scribbles, axes="zyx", spacing=(3, 1, 1))
    assert mean_iou(result.labels.compute(), scribbles, ball + 1) > 0.93


def test_pixels_without_data_are_zero_and_sway_nothing(scene):
    hole = np.s_[100:300, 400:900]

    def labels_with(filler):
        image = scene.image.astype("f4")
        image[hole] = filler
        return tiledseg.segment(image, scene.scribbles, nodata=-9999).labels.compute()

    labels, expected = labels_with(np.nan), np.zeros(scene.truth.shape, bool)
    expected[hole] = True
    np.testing.assert_array_equal(labels == 0, expected)
    np.testing.assert_array_equal(labels, labels_with(-9999))
    assert (labels == scene.truth)[~expected].mean() > 0.98


def test_strokes_only_where_there_is_no_data(scene):
    image, events = np.where(scene.scribbles[..., None] == 3, np.nan, scene.image), []
    result = tiledseg.segment(image, scene.scribbles, progress=events.append)
    assert set(np.unique(result.labels.compute())) == {0, 1, 2}
    assert any("No pixel will get the class 3" in getattr(event, "text", "") for event in events)
    with pytest.raises(tiledseg.InputError, match="class 3 lie only where the image has no data"):
        tiledseg.segment(image, np.where(scene.scribbles == 2, 0, scene.scribbles))


def test_a_correction_computes_features_only_under_the_new_stroke(scene, index):
    index.segment(scene.scribbles)
    corrected, events = scene.scribbles.copy(), []
    corrected[20, 20:30] = scene.truth[20, 20:30]
    index.segment(corrected, progress=events.append)
    assert {event.total for event in events if event.stage == "Stroke features"} == {1}


def test_an_empty_field_gets_the_class_of_its_probabilities(scene):
    padding = [(0, 0), (0, 2500)]
    image = np.pad(scene.image, [*padding, (0, 0)])
    result = tiledseg.segment(image, np.pad(scene.scribbles, padding), tile=512)
    field = np.s_[..., -1500:]
    best = 1 + result.probabilities[field].compute().argmax(axis=0)
    np.testing.assert_array_equal(result.labels[field], best)
