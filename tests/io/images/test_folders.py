"""Images in several files: overlapping tiles, and the files that lie beside them."""

import fsspec
import numpy as np
import pytest
import rasterio
import tifffile

import tiledseg
from tiledseg.box import Box

WHOLE = Box.of_shape((1, 20, 50))
IN_THE_OVERLAP = np.s_[:, :, 20:30]


def two_tiles(folder, left, right, **profile):
    """Write tiles that are 30 pixels wide and share 10."""
    for name, bands, x in (("t1.tif", left, 0), ("t2.tif", right, 20)):
        transform = rasterio.Affine(1, 0, 500_000 + x, 0, -1, 4e6)
        size = 30, 20, len(bands)
        with rasterio.open(
            folder / name, "w", "GTiff", *size, "EPSG:32633", transform, bands.dtype, **profile
        ) as file:
            file.write(bands)
    return folder / "t*.tif"


def filled(*colour):
    return np.tile(np.array(colour, "u1")[:, None, None], (1, 20, 30))


@pytest.mark.parametrize("nodata", [None, 0])
@pytest.mark.parametrize("channels", [[0, 1, 2], [1]])
def test_a_pure_colour_is_neither_a_gap_nor_mixed_with_the_next_tile(tmp_path, nodata, channels):
    tiles = two_tiles(tmp_path, filled(255, 0, 0), filled(9, 80, 90), nodata=nodata)
    block = tiledseg.open_image(tiles, channels=channels).read(WHOLE)
    alone = tiledseg.open_image(tmp_path / "t1.tif", channels=channels)
    first = alone.read(Box.of_shape((1, 20, 30)))
    np.testing.assert_array_equal(block.pixels[..., :30], first.pixels)
    np.testing.assert_array_equal(block.valid_in(first.box), first.valid)


def test_a_transparent_collar_gives_way_whatever_its_colour(tmp_path):
    left = filled(10, 20, 30, 255)
    left[IN_THE_OVERLAP] = filled(255, 255, 255, 0)[IN_THE_OVERLAP]
    tiles = two_tiles(tmp_path, left, filled(40, 50, 60, 255), photometric="RGB", alpha="YES")
    block = tiledseg.open_image(tiles).read(WHOLE)
    assert block.valid is None
    np.testing.assert_array_equal(block.pixels[:, 0, :, 20:], filled(40, 50, 60))


def test_a_pattern_passes_over_sidecars_in_capitals(tmp_path):
    for number in (1, 2):
        tifffile.imwrite(tmp_path / f"S{number}.TIF", np.ones((8, 8), "u1"))
    (tmp_path / "S1.TIF.BAK").write_text("old")
    assert tiledseg.open_image(tmp_path / "S*").grid.spatial_shape == (2, 8, 8)


def test_a_companion_file_is_read_in_the_encoding_that_it_names(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.ones((8, 8), "u1"), metadata=None)
    xml = """<?xml version="1.0" encoding="ISO-8859-1"?>
    <OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06"><Image ID="Image:0">
    <Pixels DimensionOrder="XYZCT" Type="uint8" SizeX="8" SizeY="8" SizeZ="1" SizeC="1" SizeT="1">
    <Channel Name="Grün"/><TiffData><UUID FileName="a.tif">urn:uuid:1</UUID></TiffData>
    </Pixels></Image></OME>"""
    (tmp_path / "a.companion.ome").write_text(xml, "latin-1")
    assert tiledseg.open_image(tmp_path / "a.companion.ome").channel_names == ("Grün",)


def test_a_npy_at_a_url_is_not_called_missing():
    with fsspec.open("memory://folders/a.npy", "wb") as file:
        np.save(file, np.eye(8))
    with pytest.raises(tiledseg.InputError, match="needs a local file"):
        tiledseg.open_image("memory://folders/a.npy")
