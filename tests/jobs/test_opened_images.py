"""An image from `open_image` serves a model as its file or array does."""

import numpy as np
import pytest
import xarray
from PIL import Image

import tiledseg
from tests import scenes
from tiledseg import InputError, open_image

SCENE = scenes.halves()


@pytest.fixture(scope="module")
def model():
    return tiledseg.train([(SCENE.image, SCENE.scribbles)], spacing=[0.5], mpp=1, channels=[0, 2])


@pytest.mark.parametrize(
    "options", [{}, {"mpp": 1}, {"channels": [0, 2]}, {"region": (20, 10, 80, 60), "nodata": 0}]
)
def test_it_gets_the_labels_of_its_file(model, options, tmp_path):
    path = tmp_path / "picture.png"
    Image.fromarray(SCENE.image).save(path)
    free = {name: value for name, value in options.items() if name not in ("mpp", "channels")}
    expected = model.apply(path, spacing=[0.5], **free).labels.compute()
    opened = open_image(path, spacing=[0.5], **options)
    np.testing.assert_array_equal(model.apply(opened).labels, expected)
    np.testing.assert_array_equal(tiledseg.segment(opened, model).labels, expected)


def test_training_takes_its_channels_and_resolution(model):
    opened = open_image(SCENE.image, spacing=[0.5], mpp=1, channels=[0, 2])
    trained = tiledseg.train([(opened, SCENE.scribbles)])
    assert trained.input_spec == model.input_spec
    np.testing.assert_array_equal(trained.representatives, model.representatives)


def test_an_xarray_keeps_its_coordinates():
    array = xarray.DataArray(SCENE.image, {"x": np.arange(128) + 7}, ("y", "x", "c"))
    labels = tiledseg.train([(open_image(array), SCENE.scribbles)]).apply(open_image(array)).labels
    np.testing.assert_array_equal(labels["x"], array["x"])


def test_a_movie_keeps_its_frames():
    movie, _ = scenes.colonies(0, frames=3)
    trained = tiledseg.train([(movie[0], scenes.colony_strokes(0))])
    opened = open_image(movie, axes="tyx", time="all")
    expected = trained.apply(movie, axes="tyx", time=[0, 2]).labels
    np.testing.assert_array_equal(trained.apply(opened.at_times([0, 2])).labels, expected)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"channels": [2, 0]}, r"the channels \[2, 0\], but the model needs \[0, 2\]"),
        ({"mpp": 2}, "opened with `mpp=2`, but the model needs `mpp=1`"),
        ({"level": 0}, "opened with `level=0`, but the model needs `mpp=1`"),
    ],
)
def test_what_does_not_suit_the_model_is_named(model, options, cause):
    with pytest.raises(InputError, match=cause):
        model.apply(open_image(SCENE.image, spacing=[0.5], **options))


def test_further_options_are_refused(model):
    opened = open_image(SCENE.image, spacing=[0.5])
    with pytest.raises(InputError, match="already open"):
        model.apply(opened, nodata=0)
    with pytest.raises(InputError, match="already open"):
        tiledseg.train([(opened, SCENE.scribbles)], mpp=1)
