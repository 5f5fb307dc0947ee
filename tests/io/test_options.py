import numpy as np
import pytest
import tifffile

from tiledseg import InputError
from tiledseg.io.image import open_image


@pytest.mark.parametrize(
    ("given", "expected"), [([0.5], (2, 0.5, 0.5)), ([0.4, 0.5], (2, 0.4, 0.5)), ([3, 1, 1],) * 2]
)
def test_a_pixel_size_leaves_the_distance_between_planes(given, expected, tmp_path):
    volume, path = np.zeros((5, 20, 30), "u1"), tmp_path / "a.ome.tif"
    sizes = {"PhysicalSizeZ": 2, "PhysicalSizeY": 1, "PhysicalSizeX": 1}
    tifffile.imwrite(path, volume, metadata={"axes": "ZYX", **sizes})
    assert open_image(path, spacing=given).grid.spacing == tuple(expected)
    with pytest.raises(InputError, match="sizes for z, y, x"):
        open_image(volume, axes="zyx", spacing=given[-1:])


@pytest.mark.parametrize("nodata", [-9999, 256, 0.5, np.nan])
def test_a_no_data_value_that_no_pixel_can_have(nodata):
    with pytest.raises(InputError, match="matches no pixel"):
        open_image(np.zeros((8, 8), "u1"), nodata=nodata)
