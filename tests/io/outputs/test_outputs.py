import csv
import json

import napari_ome_zarr
import numpy as np
import ome_zarr_models.v05
import pytest
import rasterio
import rasterio.features
import shapely
import tifffile
import zarr
from napari_ome_zarr import napari_get_reader
from ome_zarr_models.v04 import Image as OmeImage
from ome_zarr_models.v04 import ImageLabel
from PIL import Image

import tiledseg
from tests import scenes
from tests.scenes import collection, feature, rectangle

SMALL = scenes.halves()


def regions(path):
    features = json.loads(path.read_text())["features"]
    return [(f["properties"], shapely.geometry.shape(f["geometry"])) for f in features]


@pytest.fixture(scope="module")
def odd_pyramid(tmp_path_factory):
    """A slide of 0.5 um pixels, whose far corner has a dark square of 64."""
    picture = np.random.default_rng(0).integers(200, 220, (1203, 1571), np.uint8)
    picture[-64:, -64:] -= 180
    path = tmp_path_factory.mktemp("pyramid") / "slide.ome.tif"
    sizes = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
    with tifffile.TiffWriter(path) as writer:
        writer.write(picture, subifds=2, tile=(256, 256), metadata=sizes)
        for size in ((785, 601), (405, 311)):
            smaller = Image.fromarray(picture).resize(size, Image.Resampling.BOX)
            writer.write(np.asarray(smaller), subfiletype=1, tile=(256, 256))
    return path


@pytest.mark.parametrize(
    "options",
    [
        {"level": 0},
        {"level": 1},
        {"level": 2},
        {"mpp": 1.3},
        {"level": 1, "region": (901, 703, 999, 999)},
    ],
    ids=str,
)
def test_a_far_corner_landmark_stays_in_place(odd_pyramid, options, tmp_path):
    strokes = collection(
        feature("LineString", [[1520, 1150], [1568, 1200]], "landmark"),
        feature("LineString", [[1000, 1000], [1490, 1000], [1490, 1190]], "ground"),
    )
    result = tiledseg.segment(odd_pyramid, strokes, **options)
    result.save(*(tmp_path / name for name in ("a.ome.zarr", "a.geojson", "a.tif")))
    step = result.grid.scale[2]
    (landmark,) = (shape for about, shape in regions(tmp_path / "a.geojson") if about["value"] == 2)
    assert landmark.bounds == pytest.approx((1507, 1139, 1571, 1203), abs=step)

    group = zarr.open_group(tmp_path / "a.ome.zarr/labels/classes")
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        levels = [level.asarray() for level in file.series[0].levels]
    for dataset, level in zip(group.attrs["multiscales"][0]["datasets"], levels, strict=True):
        np.testing.assert_array_equal(group[dataset["path"]], level)
        scale, shift = (t[t["type"]] for t in dataset["coordinateTransformations"])
        centre = np.argwhere(level == 2).mean(axis=0) * scale + shift
        assert centre == pytest.approx(np.array([1170.5, 1538.5]) * 0.5, abs=max(scale))
    assert tiledseg.open_image(tmp_path / "a.tif").grid.spacing[2] == pytest.approx(0.5 * step)


def test_ome_zarr_is_valid_and_opens_in_napari(scene, labels, tmp_path):
    path = tmp_path / "deep/inside/a.ome.zarr"
    tiledseg.segment(scene.image, scene.scribbles, spacing=[0.25]).save(path)
    assert OmeImage.from_zarr(zarr.open_group(path)).labels.attributes.labels == ["classes"]
    ImageLabel.from_zarr(zarr.open_group(path / "labels/classes"))
    before = scenes.files_in(tmp_path)
    layers = {kind: (data, about) for data, about, kind in napari_get_reader(str(path))(str(path))}
    data, about = layers["labels"]
    np.testing.assert_array_equal(data[0], labels)
    assert list(about["scale"]) == [0.25, 0.25]
    assert scenes.files_in(tmp_path) == before


def test_polygons_are_valid_whole_and_exact(index, scene, labels, tmp_path):
    result = index.segment(scene.scribbles)
    result.save(tmp_path / "a.geojson")
    found = regions(tmp_path / "a.geojson")
    assert all(shape.is_valid and shape.geom_type == "Polygon" for _, shape in found)
    assert all(about["classification"].keys() == {"name", "color"} for about, _ in found)
    burned = rasterio.features.rasterize([(s, about["value"]) for about, s in found], labels.shape)
    np.testing.assert_array_equal(burned, labels)
    assert len(found) == len(list(rasterio.features.shapes(labels)))
    with pytest.raises(tiledseg.InputError, match="exported by tiledseg"):
        index.segment(tmp_path / "a.geojson")

    result.save(tmp_path / "b.geojson", min_area=5000)
    kept = [shape.area for _, shape in regions(tmp_path / "b.geojson")]
    assert min(kept) >= 5000
    assert sum(shape.area >= 5000 for _, shape in found) <= len(kept) < len(found)


@pytest.mark.parametrize("mpp", [None, 20])
def test_a_map_keeps_its_place(scene, mpp, tmp_path):
    path = scenes.write_geotiff(tmp_path / "map.tif", np.moveaxis(scene.image, -1, 0))
    result = tiledseg.segment(path, scene.scribbles, mpp=mpp)
    areas = result.save(tmp_path / "a.tif", tmp_path / "a.geojson", confidence=tmp_path / "c.tif")
    with rasterio.open(path) as source, rasterio.open(tmp_path / "a.tif") as written:
        assert (written.crs, written.bounds, written.nodata) == (source.crs, source.bounds, 0)
        assert written.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert written.overviews(1)
        np.testing.assert_array_equal(written.read(1), result.labels)
        found = regions(tmp_path / "a.geojson")
        assert shapely.total_bounds([s for _, s in found]).tolist() == list(source.bounds)
    assert "32633" in json.loads((tmp_path / "a.geojson").read_text())["crs"]["properties"]["name"]
    for area in areas:
        shapes = [shape for about, shape in found if about["value"] == area.label.value]
        assert area.measure == area.pixels * (mpp or 10) ** 2 == shapely.area(shapes).sum()
    with rasterio.open(tmp_path / "c.tif") as written:
        np.testing.assert_allclose(written.read(1), result.confidence * 255, atol=0.51)


@pytest.mark.parametrize(
    ("crs", "transform", "square_metres"),
    [
        ("EPSG:3857", (10, 0, 0, 0, -10, 8_399_738), 25),  # At 60 degrees north.
        ("EPSG:4326", (1e-4, 0, 9, 0, -1e-4, 60), 11.14 * 5.58),
        ("EPSG:2263", (10, 0, 1e6, 0, -10, 2e5), 3.048**2),  # In feet.
        ("EPSG:3832", (10, 0, 3_339_000, 0, -10, 8_362_699), 25.09),  # Across the date line.
        ("EPSG:3031", (10, 0, -640, 0, -10, 480), 105.68),  # Around the pole.
        ('LOCAL_CS["Mine",UNIT["US survey foot",0.304800609601219]]', (2, 0, 0, 0, -2, 9), 0.3716),
        ("+proj=longlat +R=1737400", (1e-4, 0, 9, 0, -1e-4, 60), 3.032**2 / 2),  # The Moon.
    ],
)
def test_areas_are_those_on_the_ground(crs, transform, square_metres, tmp_path):
    path = scenes.write_geotiff(tmp_path / "a.tif", np.moveaxis(SMALL.image, -1, 0), crs, transform)
    for area in tiledseg.segment(path, SMALL.scribbles).save(tmp_path / "a.csv"):
        assert area.measure / area.pixels == pytest.approx(square_metres, rel=0.01)


def test_the_csv_keeps_names_as_text_and_leaves_starred_classes_out(tmp_path):
    strokes = collection(
        feature("Polygon", [rectangle(5, 5, 20, 90)], '=1+1,"é"'),
        feature("Polygon", [rectangle(100, 5, 120, 90)], "Glass*"),
    )
    tiledseg.segment(SMALL.image, strokes, spacing=[0.5]).save(tmp_path / "a.csv")
    with open(tmp_path / "a.csv", encoding="utf-8-sig") as file:
        assert list(csv.reader(file)) == [
            ["name", "value", "pixels", "area_um2", "percent", "area_mm2"],
            ['\'=1+1,"é"', "1", "6144", "1536.0", "100.0", "0.001536"],
            ["Glass*", "2", "6144", "1536.0", "", "0.001536"],
        ]


def test_a_volume_and_large_values_in_every_format(tmp_path):
    volume, mask = np.stack([SMALL.image[..., 1]] * 5), np.zeros((5, 96, 128), np.uint32)
    values = np.array([0, 70_000, 3], np.uint32)
    mask[2] = values[SMALL.scribbles]
    result = tiledseg.segment(volume, mask, axes="zyx", spacing=(4, 1, 1))
    areas = result.save(*(tmp_path / f"a.{kind}" for kind in ("zarr", "tif", "geojson", "jpg")))
    assert [area.measure for area in areas] == [4 * volume.size / 2] * 2
    for name in ("a.zarr", "a.tif"):
        written = tiledseg.open_image(tmp_path / name)
        assert written.grid.spacing == (4, 1, 1)
        np.testing.assert_array_equal(
            scenes.pixels_of(written).pixels[0], [values[SMALL.truth]] * 5
        )
    features = json.loads((tmp_path / "a.geojson").read_text())["features"]
    assert [f["geometry"]["plane"]["z"] for f in features] == np.arange(5).repeat(2).tolist()
    with pytest.raises(tiledseg.InputError, match="cannot hold a volume"):
        result.save(tmp_path / "a.png")


def test_a_world_map_adds_up_to_the_earth(tmp_path):
    transform = (360 / 128, 0, -180, 0, -180 / 96, 90)
    path = scenes.write_geotiff(
        tmp_path / "a.tif", SMALL.image[None, ..., 0], "EPSG:4326", transform
    )
    areas = tiledseg.segment(path, SMALL.scribbles).save(tmp_path / "a.csv")
    assert sum(area.measure for area in areas) == pytest.approx(5.10066e14, rel=0.001)


@pytest.mark.parametrize("crs", ["+proj=sinu +R=3396190", 'LOCAL_CS["Site",UNIT["foot",0.3048]]'])
def test_strokes_and_polygons_off_the_earth_are_in_the_maps_own_coordinates(crs, tmp_path):
    path = scenes.write_geotiff(
        tmp_path / "a.tif", SMALL.image[None, ..., 0], crs, (1, 0, 500, 0, -1, 900)
    )
    lines = [feature("LineString", [[x, 810], [x, 890]], **{"class": x}) for x in (510, 620)]
    tiledseg.segment(path, collection(*lines)).save(tmp_path / "a.geojson")
    bounds = sorted(shape.bounds for _, shape in regions(tmp_path / "a.geojson"))
    assert bounds == [(500, 804, 564, 900), (564, 804, 628, 900)]


def test_labels_lie_where_their_ome_zarr_lies(tmp_path):
    group = zarr.create_group(tmp_path / "a.zarr", zarr_format=2)
    group.create_array("0", data=np.stack([SMALL.image[..., 0]] * 3))
    own = [
        {"type": "scale", "scale": [40, 4, 4]},
        {"type": "translation", "translation": [5, 6, 7]},
    ]
    axes = [{"name": "z", "type": "space"}] + [
        {"name": a, "type": "space", "unit": "nanometer"} for a in "yx"
    ]
    datasets = [{"path": "0", "coordinateTransformations": own}]
    shared = [{"type": "scale", "scale": [1, 2, 2]}]
    group.attrs["multiscales"] = [
        {"axes": axes, "datasets": datasets, "coordinateTransformations": shared}
    ]
    result = tiledseg.segment(
        tmp_path / "a.zarr", np.stack([SMALL.scribbles] * 3), region=(10, 20, 110, 50)
    )
    assert result.grid.spacing[0] / result.grid.spacing[2] == 5
    assert [area.measure for area in result.save(tmp_path / "b.zarr")] == [None, None]
    (written,) = zarr.open_group(tmp_path / "b.zarr").attrs["multiscales"]
    scale, shift = (t[t["type"]] for t in written["datasets"][0]["coordinateTransformations"])
    assert (written["axes"], scale, shift) == (axes, [40, 8, 8], [5, 12 + 20 * 8, 14 + 10 * 8])


@pytest.mark.parametrize("volume", [False, True])
def test_a_sharded_zarr_has_the_same_pixels_in_few_files(index, scene, volume, tmp_path):
    result = index.segment(scene.scribbles)
    if volume:
        result = tiledseg.segment(
            np.stack([SMALL.image] * 3), np.stack([SMALL.scribbles] * 3), axes="zyxc"
        )
    for _ in range(2):
        result.save(
            tmp_path / "a.zarr", probabilities=tmp_path / "p.zarr", sharded=True, overwrite=True
        )
    group = zarr.open_group(tmp_path / "a.zarr", mode="r")
    assert ome_zarr_models.v05.Image.from_zarr(group).ome_attributes.version == "0.5"
    ome_zarr_models.v05.ImageLabel.from_zarr(group["labels/classes"])
    np.testing.assert_array_equal(group["0"], result.labels)
    np.testing.assert_array_equal(zarr.open(tmp_path / "p.zarr/0"), result.probabilities)
    assert sum(path.is_file() for path in (tmp_path / "a.zarr/0").rglob("*")) == 2
    assert tiledseg.evaluate(tmp_path / "a.zarr", result.labels.compute()).mean_iou == 1
    layers = napari_ome_zarr.napari_get_reader(str(tmp_path / "a.zarr"))()
    assert [kind for _, _, kind in layers] == ["image", "labels"]


def test_no_two_arrays_of_the_outputs_share_a_file(tmp_path):
    result = tiledseg.segment(SMALL.image, SMALL.scribbles)
    result.save(tmp_path / "a.zarr", tmp_path / "b.zarr")
    assert {path.stat().st_nlink for path in tmp_path.rglob("*") if path.is_file()} == {1}
    for array in ("a.zarr/0", "a.zarr/labels/classes/0", "b.zarr/0"):
        np.testing.assert_array_equal(zarr.open(tmp_path / array), result.labels)


def test_a_zarr_is_written_on_a_disk_that_has_no_links(tmp_path, monkeypatch):
    result = tiledseg.segment(SMALL.image, SMALL.scribbles)

    def refuse(*_, **__):
        raise PermissionError

    monkeypatch.setattr("os.link", refuse)
    result.save(tmp_path / "a.zarr")
    np.testing.assert_array_equal(zarr.open(tmp_path / "a.zarr/0"), result.labels)


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:32633", (10, 0, 5e5, 0, -10, 6e6)),
        ("EPSG:32633", (9.1, 3.3, 5e5, -3.3, 9.1, 6e6)),
        # These have no code, and so are written in degrees, where their edges would be curved.
        ("+proj=laea +lat_0=61 +lon_0=7 +ellps=WGS84", (9e3, 0, -6e5, 0, -9e3, 4e5)),
        ("+proj=laea +lat_0=61 +lon_0=7 +ellps=WGS84", (9e3, 0, -6e5, 0, 9e3, -4e5)),
    ],
)
def test_polygons_on_a_map_are_valid_and_run_anticlockwise(crs, transform, tmp_path):
    mask = np.random.default_rng(0).choice(np.uint8([1, 2]), (96, 128))
    mask[[0, -1]] = 1  # Long edges, with small rings just inside them.
    path = scenes.write_geotiff(tmp_path / "a.tif", mask[None] * np.uint8(100), crs, transform)
    tiledseg.segment(path, mask).save(tmp_path / "a.geojson")
    shapes = [shape for _, shape in regions(tmp_path / "a.geojson")]
    assert len(shapes) == len(list(rasterio.features.shapes(mask)))
    assert shapely.is_valid(shapes).all()
    assert shapely.equals_exact(shapes, shapely.orient_polygons(shapes)).all()
