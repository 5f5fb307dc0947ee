"""What GIS, ImageJ, Labkit, ImageScope, ASAP and COCO tools write."""

import json
import shutil

import geopandas
import numpy as np
import pycocotools.mask
import pytest
import roifile
import shapely

import tiledseg
from tests import scenes
from tiledseg import InputError

FLAT = scenes.halves()
BOXES = {"Stroma": (80, 10, 120, 60), "Tumor": (10, 20, 50, 80)}
HOLE = (20, 30, 30, 50)
EXPECTED = np.zeros((96, 128), "u1")
EXPECTED[10:60, 80:120], EXPECTED[20:80, 10:50], EXPECTED[30:50, 20:30] = 1, 2, 0
AREAS = [shapely.box(*BOXES["Stroma"]), shapely.box(*BOXES["Tumor"]) - shapely.box(*HOLE)]


def corners(box):
    return scenes.rectangle(*box)[:4]


def imagescope(path):
    def region(box, is_negative):
        points = "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in corners(box))
        return (
            f'<Region Type="0" NegativeROA="{is_negative}"><Vertices>{points}</Vertices></Region>'
        )

    layers = {
        "Stroma": region(BOXES["Stroma"], 0),
        "Tumor": region(HOLE, 1) + region(BOXES["Tumor"], 0),
    }
    body = "".join(
        f'<Annotation Name="{n}"><Regions>{r}</Regions></Annotation>' for n, r in layers.items()
    )
    path.write_text(f"<Annotations>{body}</Annotations>")


def asap(path):
    body = ""
    for group, box in (BOXES | {"Exclusion": HOLE}).items():
        points = [
            f'<Coordinate Order="{n}" X="{x},0" Y="{y}"/>' for n, (x, y) in enumerate(corners(box))
        ]
        body += f'<Annotation Type="Polygon" PartOfGroup="{group}"><Coordinates>'
        body += "".join(points[::2] + points[1::2]) + "</Coordinates></Annotation>"
    path.write_text(f"<ASAP_Annotations><Annotations>{body}</Annotations></ASAP_Annotations>")


def coco(path):
    mask = pycocotools.mask.encode(np.asfortranarray(EXPECTED == 2))
    shapes = (
        [np.ravel(corners(BOXES["Stroma"])).tolist()],
        mask | {"counts": mask["counts"].decode()},
    )
    entries = [{"image_id": 7, "category_id": n, "segmentation": s} for n, s in enumerate(shapes)]
    document = {
        "images": [{"id": 3, "file_name": "other.png"}, {"id": 7, "file_name": "in/image.png"}],
        "categories": [{"id": n, "name": name} for n, name in enumerate(BOXES)],
        "annotations": [
            *entries,
            {"image_id": 3, "category_id": 0, "segmentation": [[0, 0, 9, 0, 9, 9]]},
        ],
    }
    path.write_text(json.dumps(document))


def labkit(path):
    labels = {name: np.argwhere(n == EXPECTED)[:, ::-1].tolist() for n, name in enumerate(BOXES, 1)}
    path.write_text(json.dumps({"interval": {"min": [0, 0], "max": [127, 95]}, "labels": labels}))


def imagej(path):
    moves = [
        [0, *ring[0], 1, *ring[1], 1, *ring[2], 1, *ring[3], 4]
        for ring in map(corners, (BOXES["Tumor"], HOLE))
    ]
    composite = roifile.ImagejRoi(
        roitype=roifile.ROI_TYPE.RECT, name="Tumor-1", right=50, bottom=80
    )
    composite.multi_coordinates, composite.shape_roi_size = np.float32(moves).ravel(), 26
    plain = roifile.ImagejRoi(roitype=roifile.ROI_TYPE.RECT, name="Stroma")
    plain.left, plain.top, plain.right, plain.bottom = BOXES["Stroma"]
    roifile.roiwrite(path, [composite, plain])


def through_geopandas(path):
    features = [
        scenes.feature("Polygon", shapely.geometry.mapping(a)["coordinates"], n)
        for a, n in zip(AREAS, BOXES, strict=True)
    ]
    path.write_text(json.dumps(scenes.collection(*features)))
    geopandas.read_file(path).to_file(path)


@pytest.fixture
def image(tmp_path):
    np.save(tmp_path / "image.npy", FLAT.image)
    return tiledseg.open_image(tmp_path / "image.npy")


WRITERS = {"a.xml": imagescope, "b.xml": asap, "a.json": coco, "a.labeling": labkit}
WRITERS |= {"a.zip": imagej, "a.geojson": through_geopandas}


@pytest.mark.parametrize("name", WRITERS)
def test_each_tool_marks_the_same_pixels(name, image, tmp_path):
    WRITERS[name](path := tmp_path / name)
    strokes = tiledseg.read_strokes(path, image)
    assert [entry.name for entry in strokes.classes] == list(BOXES)
    np.testing.assert_array_equal(scenes.raster_of(strokes), EXPECTED)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match="truncated"):
        tiledseg.read_strokes(path, image)


def test_xml_entities_are_refused(image, tmp_path):
    (tmp_path / "a.xml").write_text('<!DOCTYPE a [<!ENTITY b "c">]><Annotations>&b;</Annotations>')
    with pytest.raises(InputError, match="entities"):
        tiledseg.read_strokes(tmp_path / "a.xml", image)


@pytest.mark.parametrize("axes", ["zyx", "tyx"])
def test_a_rois_slice_is_a_plane_or_a_frame(axes, tmp_path):
    rois = [roifile.ImagejRoi.frompoints(corners(box), name=name) for name, box in BOXES.items()]
    image = tiledseg.open_image(np.zeros((3, 96, 128)), axes=axes, time=2 * (axes == "tyx"))
    roifile.roiwrite(tmp_path / "a.zip", rois)
    with pytest.raises(InputError, match="tied to no slice"):
        tiledseg.read_strokes(tmp_path / "a.zip", image)
    rois[0].position = rois[1].position = 3
    roifile.roiwrite(tmp_path / "b.zip", rois)
    raster = scenes.raster_of(tiledseg.read_strokes(tmp_path / "b.zip", image))
    assert (raster.reshape(-1, 96, 128)[-1] == 2).sum() == (raster == 2).sum() == 40 * 60


def test_layers_in_any_crs_with_codes_as_text_and_a_geopackage_back(tmp_path):
    scene = scenes.write_geotiff(tmp_path / "a.tif", np.moveaxis(FLAT.image, 2, 0))
    on_map = geopandas.GeoSeries(AREAS, crs="EPSG:32633").affine_transform(
        [10, 0, 0, -10, 5e5, 5e6]
    )
    frame = geopandas.GeoDataFrame({"CLASS": ["2", "10"]}, geometry=on_map).to_crs("EPSG:3035")
    (tmp_path / "in/deep").mkdir(parents=True)
    frame.to_file(tmp_path / "in/deep/a.shp")
    shutil.make_archive(tmp_path / "a", "zip", tmp_path / "in")
    frame.to_file(tmp_path / "a.gpkg", layer="strokes")
    frame[:1].to_file(tmp_path / "a.gpkg", layer="other")
    with pytest.raises(InputError, match="layers strokes, other"):
        tiledseg.read_strokes(tmp_path / "a.gpkg", scene)
    for name in ("in/deep/a.shp", "a.zip", "a.gpkg|layername=strokes"):
        strokes = tiledseg.read_strokes(tmp_path / name, scene)
        assert [entry.value for entry in strokes.classes] == [2, 10]
        np.testing.assert_array_equal(scenes.raster_of(strokes), np.take([0, 2, 10], EXPECTED))
    areas = tiledseg.segment(scene, tmp_path / "a.gpkg", layer="strokes").save(tmp_path / "b.gpkg")
    written = geopandas.read_file(tmp_path / "b.gpkg")
    assert written.crs.to_epsg() == 32633
    assert written.dissolve("value").area.tolist() == [area.measure for area in areas]


def test_real_rois_are_regions(data, tmp_path):
    path = next(data.glob("more-formats/annotations/*rois.zip"))
    areas = tiledseg.segment(FLAT.image, FLAT.scribbles, regions=path).save(tmp_path / "a.csv")
    expected = [shapely.Polygon(roi.coordinates()).area for roi in roifile.roiread(path)]
    found = np.reshape([area.pixels for area in areas], (-1, 2)).sum(axis=1)
    np.testing.assert_allclose(found, expected, atol=4)


def test_a_real_geopackage_of_another_place_is_refused(data):
    folder = data / "more-formats/geo"
    assert len(tiledseg.open_image(folder / "rgbn.tif").channels) == 4
    with pytest.raises(InputError, match="4 off the image"):
        tiledseg.read_strokes(next(folder.glob("*.gpkg")), folder / "rgbn.tif", class_field="name")
