import numpy as np
import pytest

import tiledseg
from tests import scenes
from tiledseg.box import Box
from tiledseg.pipeline.preview import preview
from tiledseg.pipeline.runner import Runner


def test_coarse_levels_are_every_nth_id(index):
    ids, overview = index.lookup.ids(Box.of_shape(index.image.grid.shape)), index.overview()
    for level, chunks in enumerate(overview.levels):
        found = overview.read(level, Box.of_shape(chunks.shape))
        np.testing.assert_array_equal(found, ids[:, :: 2**level, :: 2**level])
    np.testing.assert_array_equal(overview.sample((1, 16, 16)), ids[:, ::16, ::16])


@pytest.mark.parametrize("mode", ["classes", "objects"])
def test_the_pyramid_shows_the_labels(index, scene, mode):
    result = index.segment(scene.scribbles, mode=mode)
    full, half, quarter = (level.compute() for level in result.pyramid)
    np.testing.assert_array_equal(full, result.labels)
    assert min(np.mean(half == full[::2, ::2]), np.mean(quarter == full[::4, ::4])) > 0.98
    np.testing.assert_array_equal(
        result.pyramid_of("unfamiliarity")[2], result.unfamiliarity[::4, ::4]
    )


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


def test_a_preview_of_many_channels_and_planes(tmp_path):
    volume = np.random.default_rng(0).integers(0, 999, (7, 3, 40, 2100), np.uint16)
    image = tiledseg.open_image(
        scenes.as_zarr(volume, tmp_path / "a.zarr", (7, 3, 40, 500)), axes="czyx"
    )
    for level, array in enumerate(preview(image, Runner())):
        np.testing.assert_array_equal(array, volume[::2, :, :: 2**level, :: 2**level])
