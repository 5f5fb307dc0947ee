import numpy as np
import pytest
import xarray

import tiledseg
from tiledseg.io.composite import colour_composite

PLACES = {"y": 4e6 - 10.0 * np.arange(8), "x": 5e5 + 10.0 * np.arange(8)}


@pytest.mark.parametrize(
    ("names", "is_on_map", "shown"),
    [
        ("B02 B03 B04 B08 B8A", True, [2, 1, 0]),
        ("SR_B1 SR_B2 SR_B3 SR_B4 ST_B10", True, [3, 2, 1]),
        ("B02_10m B04_10m B03_10m", True, [1, 2, 0]),
        ("nir Red green blue", True, [1, 2, 3]),
        ("p q r s t", True, [4, 2, 0]),
        ("p q r", True, None),
        ("DAPI B2 B3 B4", False, None),
        (" ".join(f"w{number}" for number in range(101)), False, [100, 50, 0]),
    ],
)
def test_a_scene_is_shown_in_the_colours_that_its_bands_name(names, is_on_map, shown):
    bands = names.split()
    attributes = {"crs": "EPSG:32633"} if is_on_map else {}
    pixels = np.zeros((len(bands), 8, 8), "u2")
    array = xarray.DataArray(pixels, {"band": bands, **PLACES}, attrs=attributes)
    assert colour_composite(tiledseg.open_image(array)) == shown
