import numpy as np
import pytest

import tiledseg
from tests import scenes
from tiledseg.box import Box


@pytest.fixture(autouse=True)
def as_if_large(monkeypatch):
    """A small image's pyramid is exact, and uses no look-up."""
    monkeypatch.setattr("tiledseg.results.arrays._MOST_EXACT_PIXELS", 0)


@pytest.mark.parametrize("stride", [1, 3, 4])
def test_coarse_levels_are_the_nearest_ids(stride):
    index = tiledseg.build_index(scenes.tissue((300, 4300)).image, stride=stride)
    ids = index._stored.ids.read_ids(
        Box.of_shape(index.image.grid.shape).coarsened((1, stride, stride))
    )
    ids, pyramid = (
        ids.repeat(stride, 1).repeat(stride, 2)[:, :300, :4300],
        index._stored.id_pyramid(),
    )
    assert pyramid.checksums
    for level, chunks in enumerate(pyramid.levels):
        found = pyramid.read(level, Box.of_shape(chunks.shape))
        np.testing.assert_array_equal(found, ids[:, :: 2**level, :: 2**level])
    np.testing.assert_array_equal(pyramid.sample((1, 32, 32)), ids[:, ::32, ::32])


def test_coarse_levels_are_exactly_the_unsmoothed_context(index, scene):
    strokes = tiledseg.read_strokes(scene.scribbles, index.image)
    solution = index.propagate(strokes)
    result = index.label(strokes, solution)
    ids = index._stored.ids.read_ids(Box.of_shape((1, 175, 275)))[0]
    np.testing.assert_array_equal(result.pyramid[1], result.labels[::2, ::2])
    np.testing.assert_array_equal(result.pyramid[2], 1 + solution.scores.argmax(0)[ids])
    np.testing.assert_array_equal(
        result.pyramid_of("unfamiliarity")[2], result.unfamiliarity[::4, ::4]
    )


def test_how_far_coarse_levels_are_from_the_labels_of_a_hard_scene():
    scene = scenes.tissue()
    noisy = scene.image + np.random.default_rng(0).normal(0, 150, scene.image.shape)
    full, _, quarter = (
        level.compute() for level in tiledseg.segment(noisy, scene.scribbles).pyramid
    )
    assert 0.94 < np.mean(quarter == full[::4, ::4]) < 1


def test_objects_mode_subsamples_its_labels(index, scene):
    result = index.segment(scene.scribbles, mode="objects")
    np.testing.assert_array_equal(result.pyramid[2], result.labels[::4, ::4])


def test_areas_are_estimated_from_counts(index, scene, labels):
    estimates = index.segment(scene.scribbles).estimated_pixels()
    assert list(estimates.values()) == pytest.approx(np.bincount(labels.ravel())[1:], rel=0.03)


def test_a_damaged_overview_is_an_error_and_is_then_rebuilt(scene, tmp_path):
    expected = (
        tiledseg.build_index(scene.image, tmp_path / "i", stride=1)
        .segment(scene.scribbles)
        .pyramid[2]
        .compute()
    )
    (tmp_path / "i/overview/2/0/0/0").unlink()
    with pytest.raises(tiledseg.DamagedIndexError):
        tiledseg.open_index(tmp_path / "i").segment(scene.scribbles).pyramid[2].compute()
    np.testing.assert_array_equal(
        tiledseg.open_index(tmp_path / "i").segment(scene.scribbles).pyramid[2], expected
    )


def test_unscribbled_material_is_unfamiliar_and_suggested(index, scene):
    result = index.segment(scene.scribbles * (scene.scribbles != 3))
    far = result.unfamiliarity.compute()
    assert np.median(far[scene.truth == 3]) > 1 > np.median(far[scene.truth != 3])
    assert 3 in scene.truth[*result.places.T]
