"""What a TIFF's tags and OME-XML mean, checked against the picture that was stored."""

import os

import imagecodecs
import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image, ImageOps

import tiledseg
from tests import scenes
from tiledseg import InputError, open_image

SCENE = scenes.halves((64, 96))
RGB = SCENE.image + np.arange(64, dtype="u1")[:, None, None] // 8
GREY = RGB[..., 0]
YCBCR = np.asarray(Image.fromarray(RGB).convert("YCbCr"))


def picture(path, **options):
    return np.moveaxis(scenes.pixels_of(open_image(path, **options)).pixels[:, 0], 0, -1).squeeze()


def ome(own, *images):
    """OME-XML for the file `own`; each image is a list of the files that hold its channels."""
    described = ""
    for number, files in enumerate(images):
        planes = "".join(
            f'<TiffData FirstC="{c}" PlaneCount="1">'
            f'<UUID FileName="{name}.ome.tif">urn:uuid:{name}</UUID></TiffData>'
            for c, name in enumerate(files)
        )
        described += (
            f'<Image ID="Image:{number}"><Pixels DimensionOrder="XYCZT" Type="uint8" SizeX="96" '
            f'SizeY="64" SizeC="{len(files)}" SizeZ="1" SizeT="1" PhysicalSizeX="{number + 1}" '
            f'PhysicalSizeY="{number + 1}">{planes}</Pixels></Image>'
        )
    return ome_root(own, described)


def ome_root(own, body):
    schema = "http://www.openmicroscopy.org/Schemas/OME/2016-06"
    return f'<?xml version="1.0"?><OME xmlns="{schema}" UUID="urn:uuid:{own}">{body}</OME>'


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("metadata", ["every file", "a.ome.tif", "set.companion.ome"])
def test_series_and_channels_in_other_files(metadata, compression, tmp_path):
    images, planes = (
        ("a", "b", "cde"),
        dict(zip("abcde", [GREY, ~GREY, *RGB.T.swapaxes(1, 2)], strict=True)),
    )
    for name, plane in planes.items():
        xml = ome_root(name, f'<BinaryOnly MetadataFile="{metadata}" UUID="urn:uuid:set"/>')
        xml = ome(name, *images) if metadata in ("every file", f"{name}.ome.tif") else xml
        options = {"description": xml, "metadata": None, "compression": compression}
        tifffile.imwrite(tmp_path / f"{name}.ome.tif", plane, **options)
    (tmp_path / "set.companion.ome").write_text(ome("set", *images))
    for name in ("a.ome.tif", "d.ome.tif", "set.companion.ome"):
        for series, expected in enumerate((GREY, ~GREY, RGB)):
            np.testing.assert_array_equal(picture(tmp_path / name, series=series), expected)
    os.unlink(tmp_path / "b.ome.tif")
    assert open_image(tmp_path / "a.ome.tif", series=2).grid.spacing[2] == 3
    with pytest.raises(InputError, match=r"needs .*b\.ome\.tif"):
        open_image(tmp_path / "a.ome.tif", series=1)


def jpeg_2000(path, stored, **options):
    tile = imagecodecs.jpeg2k_encode(stored, reversible=True, **options)
    layout = {"shape": RGB.shape, "dtype": "u1", "tile": (64, 96), "compression": "jpeg2000"}
    tifffile.imwrite(path, iter([tile]), photometric="ycbcr", subsampling=(1, 1), **layout)


COLOUR_SPACES = {
    "ycbcr": lambda p: tifffile.imwrite(p, YCBCR, photometric="ycbcr"),
    "cmyk": lambda p: tifffile.imwrite(
        p,
        np.moveaxis(np.asarray(Image.fromarray(RGB).convert("CMYK")), -1, 0),
        photometric="separated",
        planarconfig="separate",
    ),
    "lab": lambda p: Image.fromarray(RGB).convert("LAB").save(p),
    "jpeg 2000 in ycbcr": lambda p: jpeg_2000(p, YCBCR, codecformat="j2k", mct=False),
    "jpeg 2000 with its own transform": lambda p: jpeg_2000(p, RGB, codecformat="j2k", mct=True),
    "jp2 in sycc": lambda p: jpeg_2000(p, YCBCR, codecformat="jp2", colorspace="SYCC"),
}


@pytest.mark.parametrize("space", COLOUR_SPACES)
def test_colour_spaces_become_rgb(space, tmp_path):
    COLOUR_SPACES[space](tmp_path / "a.tif")
    assert open_image(tmp_path / "a.tif").rgb
    assert np.abs(picture(tmp_path / "a.tif") - RGB.astype(int)).max() <= (
        6 if space == "lab" else 3
    )


def test_min_is_white_inverts_an_image_but_not_a_mask(tmp_path):
    deep = GREY.astype("u2") * 257
    tifffile.imwrite(tmp_path / "a.tif", ~deep, photometric="miniswhite", compression="lzw")
    scenes.write_geotiff(tmp_path / "b.tif", ~deep[None], photometric="miniswhite")
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(picture(path), deep)
    tifffile.imwrite(tmp_path / "mask.tif", SCENE.scribbles, photometric="miniswhite")
    strokes = tiledseg.read_strokes(tmp_path / "mask.tif", open_image(GREY))
    np.testing.assert_array_equal(scenes.raster_of(strokes), SCENE.scribbles)


def save_turned(pixels, path, tag):
    exif = Image.Exif()
    exif[274] = tag
    Image.fromarray(pixels).save(path, exif=exif)
    with Image.open(path) as file:
        return np.asarray(ImageOps.exif_transpose(file))


@pytest.mark.parametrize("tag", range(2, 9))
@pytest.mark.parametrize("suffix", ["tif", "png"])
def test_orientation_tags_turn_image_and_mask_alike(tag, suffix, tmp_path):
    shown = save_turned(RGB, tmp_path / f"a.{suffix}", tag)
    np.testing.assert_array_equal(picture(tmp_path / f"a.{suffix}"), shown)
    image = open_image(tmp_path / f"a.{suffix}")
    marks = save_turned(SCENE.scribbles, tmp_path / "mask.png", tag)
    strokes = tiledseg.read_strokes(tmp_path / "mask.png", image)
    np.testing.assert_array_equal(scenes.raster_of(strokes), marks)
    with pytest.raises(InputError, match="orientation"):
        tiledseg.read_strokes(SCENE.scribbles, image)
    for choice, mask, expected in (("stored", SCENE.scribbles, RGB), ("upright", marks, shown)):
        chosen = open_image(tmp_path / f"a.{suffix}", orientation=choice)
        np.testing.assert_array_equal(picture(chosen), expected)
        np.testing.assert_array_equal(scenes.raster_of(tiledseg.read_strokes(mask, chosen)), mask)


@pytest.mark.parametrize("in_subifds", [False, True])
def test_levels_at_uneven_factors_are_one_pyramid(in_subifds, tmp_path):
    large = np.zeros((1500, 2100), "u1")
    with tifffile.TiffWriter(tmp_path / "a.tif") as writer:
        for factor in (1, 2, 7, 28):
            options = {"subfiletype": int(factor > 1), "subifds": 3 * (in_subifds and factor == 1)}
            writer.write(large[::factor, ::factor], tile=(32, 32), metadata=None, **options)
    shapes = open_image(tmp_path / "a.tif").grid.level_shapes
    assert [shape[2] for shape in shapes] == [2100, 1050, 300, 75]


@pytest.mark.parametrize("kind", ["ome", "described", "aperio"])
def test_a_label_that_comes_first_is_never_the_slide(kind, tmp_path):
    header = "Aperio Image Library v12\r\n" * (kind == "aperio")
    with tifffile.TiffWriter(tmp_path / "a.tif", ome=kind == "ome") as writer:
        for name, pixels in (("label", np.zeros((96, 96, 3), "u1")), ("scan", RGB)):
            said = {"description": f"{header}{name} 96x96", "metadata": None}
            writer.write(
                pixels, tile=(32, 32), **({"metadata": {"Name": name}} if kind == "ome" else said)
            )
    np.testing.assert_array_equal(picture(tmp_path / "a.tif"), RGB)
    with pytest.raises(InputError, match=r"holds the image series 1\b"):
        open_image(tmp_path / "a.tif", series=0)


def test_a_nodata_tag_leaves_a_stack_whole(tmp_path):
    stack = np.stack([GREY + n for n in range(6)]).reshape(2, 3, *GREY.shape)
    stack[1, :, :9] = 0
    tag = [(42113, "s", 0, "0")]
    tifffile.imwrite(
        tmp_path / "a.tif", stack, imagej=True, metadata={"axes": "ZCYX"}, extratags=tag
    )
    block = scenes.pixels_of(open_image(tmp_path / "a.tif"))
    np.testing.assert_array_equal(block.pixels, stack.swapaxes(0, 1))
    np.testing.assert_array_equal(block.valid, stack[:, 0] != 0)


@pytest.mark.parametrize("sidecar", ["a.pgw", "a.PGW", "a.wld", "a.tifw"])
def test_a_world_file_places_a_picture(sidecar, tmp_path):
    path = tmp_path / ("a.tif" if "tif" in sidecar else "a.png")
    Image.fromarray(RGB).save(path)
    (tmp_path / sidecar).write_text("2\n0\n0\n-2\n101\n899\n")
    (tmp_path / f"{path.name}.aux.xml").write_text("<PAMDataset><SRS>EPSG:32633</SRS></PAMDataset>")
    tiledseg.segment(path, SCENE.scribbles).save(tmp_path / "out.tif")
    with rasterio.open(tmp_path / "out.tif") as out:
        assert (out.crs.to_epsg(), out.transform[:6]) == (32633, (2, 0, 100, 0, -2, 900))
