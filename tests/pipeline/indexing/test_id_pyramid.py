import numpy as np
import pytest

import tiledseg
from tests import scenes
from tiledseg.box import Box


def test_coarse_levels_are_every_nth_id(index):
    ids, overview = index.ids.read_ids(Box.of_shape(index.image.grid.shape)), index.id_pyramid()
    for level, chunks in enumerate(overview.levels):
        found = overview.read(level, Box.of_shape(chunks.shape))
        np.testing.assert_array_equal(found, ids[:, :: 2**level, :: 2**level])
    np.testing.assert_array_equal(overview.sample((1, 16, 16)), ids[:, ::16, ::16])


def test_coarse_levels_are_exactly_the_unsmoothed_classes(index, scene):
    strokes = tiledseg.read_strokes(scene.scribbles, index.image)
    solution = index.propagate(strokes)
    result = index.label(strokes, solution)
    ids = index.ids.read_ids(Box.of_shape(index.image.grid.shape))[0]
    np.testing.assert_array_equal(result.pyramid[0], result.labels)
    for level in (1, 2):
        every = np.s_[:: 2**level, :: 2**level]
        np.testing.assert_array_equal(
            result.pyramid[level], 1 + solution.scores.argmax(0)[ids[every]]
        )
        np.testing.assert_array_equal(
            result.pyramid_of("unfamiliarity")[level], result.unfamiliarity[every]
        )


def test_how_far_coarse_levels_are_from_the_labels_of_a_hard_scene():
    scene = scenes.tissue()
    noisy = scene.image + np.random.default_rng(0).normal(0, 150, scene.image.shape)
    full, _, quarter = (
        level.compute() for level in tiledseg.segment(noisy, scene.scribbles).pyramid
    )
    assert 0.95 < np.mean(quarter == full[::4, ::4]) < 1


def test_objects_mode_subsamples_its_labels(index, scene):
    result = index.segment(scene.scribbles, mode="objects")
    np.testing.assert_array_equal(result.pyramid[2], result.labels[::4, ::4])


def test_areas_are_estimated_from_counts(index, scene, labels):
    estimates = index.segment(scene.scribbles).estimated_pixels()
    assert list(estimates.values()) == pytest.approx(np.bincount(labels.ravel())[1:], rel=0.03)


def test_a_damaged_overview_is_an_error_and_is_then_rebuilt(scene, tmp_path):
    expected = (
        tiledseg.build_index(scene.image, tmp_path / "i")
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
