import numpy as np
import pytest
from scipy import ndimage

import tiledseg


@pytest.fixture(scope="module")
def stripes():
    """Two halves that differ only in direction, to which the built-in bank is blind."""
    y, x = np.indices((300, 900))
    truth = 1 + (x >= 600).astype("u1")
    scribbles = np.zeros_like(truth)
    scribbles[150, 100:300], scribbles[100:200, 700] = 1, 2
    return (np.where(truth == 1, y, x) // 2 % 2 * 200).astype("u1"), scribbles, truth


def directions(pixels):
    plane = pixels[0].astype("f4")
    return [ndimage.maximum_filter(np.abs(ndimage.sobel(plane, axis)), 5) for axis in (0, 1)]


def test_a_function_and_its_ready_array_agree(stripes, tmp_path):
    image, scribbles, truth = stripes
    function = tiledseg.TileFeatures(directions, halo=3)
    labels = tiledseg.segment(
        image, scribbles, features=function, index=tmp_path / "a"
    ).labels.compute()
    assert (labels == truth).mean() > 0.99

    tiledseg.build_index(image, tmp_path / "b", features=np.array(directions(image[None])))
    for index in (
        tiledseg.open_index(tmp_path / "a", features=function),
        tiledseg.open_index(tmp_path / "b"),
    ):
        np.testing.assert_array_equal(index.segment(scribbles).labels.compute(), labels)


def test_an_index_is_tied_to_its_function(stripes, tmp_path):
    tiledseg.build_index(stripes[0], tmp_path / "i", features=tiledseg.TileFeatures(directions, 3))
    with pytest.raises(tiledseg.InputError, match="pass them again"):
        tiledseg.open_index(tmp_path / "i")
    with pytest.raises(tiledseg.StaleIndexError, match="features"):
        tiledseg.open_index(tmp_path / "i", features=tiledseg.TileFeatures(np.sqrt, 3))


def test_features_of_the_wrong_shape(stripes):
    with pytest.raises(tiledseg.InputError, match="features first"):
        tiledseg.build_index(stripes[0], features=tiledseg.TileFeatures(lambda tile: tile[0], 0))
    with pytest.raises(tiledseg.InputError, match=r"\(10, 10\)"):
        tiledseg.build_index(stripes[0], features=np.zeros((2, 10, 10)))


def test_a_function_that_changes_on_this_image_alone_is_noticed(stripes, tmp_path):
    image, scribbles, _ = stripes
    image, ceiling = image.copy(), [255]
    image[-1, -1] = 250
    function = tiledseg.TileFeatures(lambda tile: directions(np.minimum(tile, ceiling[0])), 3)
    result = tiledseg.segment(image, scribbles, features=function, index=tmp_path / "index")
    ceiling[0] = 220
    with pytest.raises(tiledseg.StaleIndexError, match="feature function"):
        result.labels.compute()
    with pytest.raises(tiledseg.StaleIndexError, match="feature function"):
        tiledseg.build_index(image, tmp_path / "index", features=function)


def test_a_function_must_give_every_tile_as_many_features(stripes):
    function = tiledseg.TileFeatures(lambda tile: tile.repeat(1 + (tile.shape[2] > 64), 0), 0)
    with pytest.raises(tiledseg.InputError, match="as many for every tile"):
        tiledseg.build_index(stripes[0], features=function)
