"""Files as scanners and tools wrote them, against other readers and their known answers."""

import json

import numpy as np
import openslide
import pytest
import rasterio
import tifffile
import zarr
from PIL import Image, ImageDraw
from scipy import ndimage

import tiledseg
from benchmarks.cases import DATA, mean_iou
from tests import scenes
from tiledseg.box import Box

FORMATS = DATA / "formats"
pytestmark = pytest.mark.usefixtures("data")

# Shape, channels, whether they are RGB, and micrometres per pixel.
TIFFS = {
    "imagej/cells-gray16.tif": ((131, 93), 1, False, 0.25),
    "imagej/cells-gray32.tif": ((131, 93), 1, False, 0.25),
    "imagej/xyc_16bit__nuclei_tubulin.tif": ((214, 226), 2, False, None),
    "imagej/xyzc_16bit__spots.tif": ((17, 88, 89), 2, False, 0.094134),
    "imagej/xyzc_8bit_spheres.tif": ((25, 50, 50), 2, False, 1.0),
    "ome-tiff/cells.ome.tif": ((131, 93), 3, True, 0.25),
    "ome-tiff/cells-2c.ome.tif": ((131, 93), 2, False, 0.25),
    "ome-tiff/cells-2z.ome.tif": ((2, 131, 93), 1, False, 0.25),
    "ome-tiff/multi-channel.ome.tif": ((167, 439), 3, False, None),
    "ome-tiff/multi-channel-z-series.ome.tif": ((5, 167, 439), 3, False, None),
    "ome-tiff/single-channel.ome.tif": ((167, 439), 1, False, None),
    "wsi/CMU-1-Small-Region.svs": ((2967, 2220), 3, True, 0.499),
    "wsi/boxes.tiff": ((250, 300), 3, True, None),
    "wsi/grey10kx5k.tif": ((5000, 10000), 1, False, None),
    "wsi/kidney-48-5.tif": ((901, 1493), 3, True, None),
    "wsi/small.svs": ((16, 16), 3, True, 0.499),
    "wsi/test3-TRITC-2-560.ndpi": ((4864, 3968), 3, True, 0.228175),
}


@pytest.mark.parametrize("name", TIFFS)
def test_tiffs_hold_their_stored_values(name):
    shape, channels, rgb, size = TIFFS[name]
    image = tiledseg.open_image(FORMATS / name)
    assert (image.grid.spatial_shape, len(image.channels), bool(image.rgb)) == (
        shape,
        channels,
        rgb,
    )
    assert (image.grid.unit and round(image.grid.spacing[2], 6)) == size
    with tifffile.TiffFile(FORMATS / name) as file:
        axes, stored = file.series[0].axes.replace("S", "C"), file.series[0].asarray()
    expected = np.moveaxis(stored, axes.index("C"), 0) if "C" in axes else stored
    block = scenes.pixels_of(image)
    assert block.valid is None
    assert np.array_equal(block.pixels.squeeze(), expected)


@pytest.mark.parametrize("name", ["CMU-1-Small-Region.svs", "test3-TRITC-2-560.ndpi"])
def test_slides_have_openslides_colours(name):
    theirs = openslide.OpenSlide(FORMATS / "wsi" / name).read_region((900, 1100), 0, (300, 200))
    ours = tiledseg.open_image(FORMATS / "wsi" / name).read(Box((0, 1100, 900), (1, 1300, 1200)))
    assert np.abs(np.dstack(ours.pixels[:, 0]) - np.int16(theirs)[..., :3]).mean() < 1


@pytest.mark.parametrize(
    ("name", "missing"),
    [
        ("RGB.byte", 184_823),
        ("RGBA.uint16", 133_258),
        ("cog_cmap", 27_741_584),
        ("cog_nodata", 3_414_419),
        ("cog_nodata_nan", 154_085),
        ("cog_rgb_mask", 2739),
        ("cogeo", 0),
        ("float_raster_with_nodata", 58),
    ],
)
def test_geotiffs_and_their_gaps(name, missing):
    block = scenes.pixels_of(tiledseg.open_image(FORMATS / f"geotiff/{name}.tif"))
    with rasterio.open(FORMATS / f"geotiff/{name}.tif") as dataset:
        stored = dataset.read([3, 2, 1] if name == "RGBA.uint16" else None)
        has_data = dataset.read(4) != 0 if dataset.count == 4 else dataset.dataset_mask() != 0
    has_data &= np.isfinite(stored).all(axis=0)
    assert np.array_equal(block.pixels[:, 0], stored, equal_nan=True)
    assert (~has_data).sum() == missing
    assert block.valid is None if not missing else np.array_equal(block.valid[0], has_data)


@pytest.mark.parametrize(("name", "inflation"), [("cog_cmap", 1.7), ("cogeo", 1.6)])
def test_web_mercator_areas_are_true(name, inflation, tmp_path):
    image = tiledseg.open_image(FORMATS / f"geotiff/{name}.tif", level=3, nodata="none")
    mask = scenes.halves(image.grid.spatial_shape).scribbles
    for area in tiledseg.segment(image, mask).save(tmp_path / "areas.csv"):
        nominal = area.pixels * image.grid.pixel_measure
        assert nominal / area.measure == pytest.approx(inflation, abs=0.05)


def test_a_converted_slide_is_the_slide():
    converted = FORMATS / "ome-zarr/CMU-1-Small-Region.ome.zarr"
    strokes = DATA / "other/skin-slide/scribbles.geojson"
    ours, theirs = (
        tiledseg.segment(path, strokes).labels.compute()
        for path in (converted, FORMATS / "wsi/CMU-1-Small-Region.svs")
    )
    assert np.mean(ours == theirs) > 0.99
    assert tiledseg.open_image(converted, level=1).grid.scale[1:] == pytest.approx(
        (3.87,) * 2, 0.01
    )


@pytest.mark.parametrize("version", [4, 5])
def test_level_factors_are_kept_by_axis(version):
    path = FORMATS / f"ome-zarr/pyramid_v{version}.zarr"
    assert [tiledseg.open_image(path, level=n).grid.scale for n in (1, 2)] == [(2, 2, 2), (2, 4, 4)]


@pytest.mark.parametrize(
    ("name", "option", "array"),
    [
        ("ome-zarr/5d_dataset_v4.ome.zarr", "time", "0"),
        ("ome-zarr/5d_dataset_v5.ome.zarr", "time", "0"),
        ("ome-zarr/bf2raw_dataset_v5.ome.zarr", "series", "1/0"),
        ("ome-tiff/cells-2t.ome.tif", "time", None),
    ],
)
def test_series_and_time_points_must_be_chosen(name, option, array):
    with pytest.raises(tiledseg.InputError, match=f"`{option}=`"):
        tiledseg.open_image(FORMATS / name)
    stored = zarr.open(FORMATS / name / array)[:] if array else tifffile.imread(FORMATS / name)
    block = scenes.pixels_of(tiledseg.open_image(FORMATS / name, **{option: 1}))
    assert np.array_equal(block.pixels.ravel(), (stored[1] if option == "time" else stored).ravel())


@pytest.mark.parametrize("name", ["ngio_v04_cyx_with_labels", "ngio_v05_cyx_with_labels"])
def test_an_empty_store_is_called_constant(name, cli, tmp_path):
    assert (
        "is constant" in cli("index", FORMATS / f"ome-zarr/{name}.zarr", "-o", tmp_path / "i").err
    )


def test_a_plain_ome_zarr():
    path = FORMATS / "ome-zarr/valid-image-02.zarr"
    assert np.array_equal(
        scenes.pixels_of(tiledseg.open_image(path)).pixels[0, 0], zarr.open(path)["0"]
    )


@pytest.mark.parametrize(
    ("name", "shapes", "skipped"),
    [
        ("Single_cells", 7, {"detections": 121, "without a class": 3}),
        ("TD_01_verysmall_mIF", 6, {"without a class": 3}),
        ("luna_cell_detections", 0, {"detections": 2}),
        ("luna_region_annotation_results", 0, {"detections": 1}),
    ],
)
def test_qupath_objects_that_are_not_strokes(cli, name, shapes, skipped):
    facts = cli("info", FORMATS / f"qupath/{name}.geojson", "--json").json
    assert (sum(c["shapes"] for c in facts["classes"]), facts["skipped"]) == (shapes, skipped)


@pytest.mark.parametrize("name", ["qupath05", "annotated_regions_Qupath", "polygon"])
def test_qupath_without_classes(cli, name):
    path = FORMATS / f"qupath/{name}.geojson"
    outcome = cli("info", path)
    assert outcome.status == 2
    assert ("--class-field name" in outcome.err) == (name != "polygon")
    if name != "polygon":
        assert len(cli("info", path, "--class-field", "name", "--json").json["classes"]) > 1


@pytest.mark.parametrize(
    "name", ["2011_000003", "apc2016_obj3_label", "banana1-anno", "dubai_tile2_part1"]
)
def test_palette_masks_keep_their_indices(name, cli):
    path = FORMATS / f"palette-png/{name}.png"
    indices, image = np.asarray(Image.open(path)), tiledseg.open_image(path)
    assert np.array_equal(scenes.raster_of(tiledseg.read_strokes(path, image)), indices)
    assert cli("info", path, "--json").json["unscribbled_pixels_as_a_mask"] == (indices == 0).sum()
    mended = tiledseg.read_strokes(path, image, unlabelled=255)
    assert (
        dict(zip([c.name for c in mended.classes], mended.pixels, strict=True))["0"]
        == (indices == 0).sum()
    )


def test_a_colour_mask_has_a_class_for_each_colour():
    path = FORMATS / "palette-png/dubai_tile1_part1.png"
    strokes = tiledseg.read_strokes(path, tiledseg.open_image(path))
    found = {(count, c.colour) for c, count in zip(strokes.classes, strokes.pixels, strict=True)}
    assert len(found) == 6
    assert found == set(Image.open(path).getcolors())


@pytest.mark.parametrize("name", ["2011_000003", "apc2016_obj3", "primitives"])
def test_labelme(name):
    path = FORMATS / f"labelme/{name}.json"
    strokes = tiledseg.read_strokes(path, tiledseg.open_image(path.with_suffix(".jpg")))
    shapes = [s for s in json.loads(path.read_text())["shapes"] if s["label"] != "__ignore__"]
    values, raster = {c.name: c.value for c in strokes.classes}, scenes.raster_of(strokes)
    assert set(values) == {shape["label"] for shape in shapes}
    drawn = Image.new("1", raster.shape[::-1])
    polygons = [shape for shape in shapes if shape["shape_type"] == "polygon"]
    for shape in polygons:
        ImageDraw.Draw(drawn).polygon([tuple(point) for point in shape["points"]], fill=1)
    # Pillow also fills the pixels that an outline merely touches.
    inside = ndimage.binary_erosion(drawn, iterations=2)
    assert np.isin(raster[inside], [values[shape["label"]] for shape in polygons]).mean() > 0.999
    assert len(polygons) < len(shapes) or not raster[~ndimage.binary_dilation(drawn)].any()


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("blobs", "annotations"),
        ("blobs", "annotations_3class"),
        ("maize_clsm", "maize_clsm_annotation"),
    ],
)
def test_napari_masks(image, mask):
    image, mask = (FORMATS / f"napari-labels/{name}.tif" for name in (image, mask))
    drawn, labels = tifffile.imread(mask), tiledseg.segment(image, mask).labels.compute()
    assert np.array_equal(labels[drawn > 0], drawn[drawn > 0])
    assert set(np.unique(labels[drawn == 0])) == set(np.unique(drawn)) - {0}


@pytest.mark.system
def test_a_volume_scores_as_well_as_its_planes():
    image, mask, truth = (
        tifffile.imread(DATA / f"other/em-volume/{name}.tif")
        for name in ("image", "scribbles", "truth")
    )
    # Planes that are very far apart share no filter and no smoothing.
    whole, by_plane = (
        tiledseg.segment(image, mask, axes="zyx", spacing=(z, 0.0046, 0.0046)).labels.compute()
        for z in (0.047, 1e4)
    )
    assert mean_iou(whole, mask, truth) >= mean_iou(by_plane, mask, truth)


@pytest.mark.system
def test_two_hundred_bands():
    folder = DATA / "other/hyperspectral"
    mask, truth = (np.asarray(Image.open(folder / f"{n}.png")) for n in ("scribbles", "truth"))
    labels = tiledseg.segment(folder / "image.tif", mask).labels.compute()
    assert mean_iou(labels, mask, truth) >= 0.80
