import numpy as np

import tiledseg
from tests import scenes
from tiledseg.viewer.picture import ImagePyramid


def test_many_channels_and_planes(tmp_path):
    volume = np.random.default_rng(0).integers(0, 999, (7, 3, 40, 4100), np.uint16)
    path = scenes.as_zarr(volume, tmp_path / "a.zarr", (7, 3, 40, 500))
    pyramid = ImagePyramid(tiledseg.open_image(path, axes="czyx"))
    assert pyramid.ready == 2
    pyramid.prepare()
    levels = pyramid.arrays()
    assert len(levels) == 5
    for level, array in enumerate(levels):
        np.testing.assert_array_equal(array, volume[::2, :, :: 2**level, :: 2**level])
