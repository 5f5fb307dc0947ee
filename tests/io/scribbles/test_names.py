"""Names keep their text, and files are known for what they are."""

import csv
import gzip
import json
import shutil
from pathlib import Path

import geopandas
import numpy as np
import pytest
import shapely
from PIL import Image

import tiledseg
from tests import scenes
from tests.scenes import feature, rectangle
from tiledseg import InputError
from tiledseg.io.names import bare_name

FLAT = scenes.halves()
BLANK = tiledseg.open_image(FLAT.image)
NUMBER_LIKE = ["007", "7", "1.10", "1e3", "-1"]


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def column(path, name):
    rows = csv.DictReader(Path(path).read_text("utf-8-sig").splitlines())
    return {row[name] for row in rows}


def names_in(scribbles, image=BLANK, **options):
    return [entry.name for entry in tiledseg.read_strokes(scribbles, image, **options).classes]


def test_names_that_look_like_numbers_reach_every_table():
    strokes = [feature("LineString", [[x, 5], [x, 90]], n) for n, x in (("007", 16), ("1.10", 112))]
    regions = [
        feature("Polygon", [rectangle(25 * n, 0, 25 * n + 25, 96)], name)
        for n, name in enumerate(NUMBER_LIKE)
    ]
    Image.fromarray(FLAT.image).save("a.png")
    result = tiledseg.segment("a.png", strokes, regions=regions)
    assert [(c.name, c.value) for c in result.classes] == [("1.10", 1), ("007", 7)]
    result.save("areas.csv", "labels.tif", instances="objects.csv")
    tiledseg.apply(tiledseg.train([("a.png", strokes)]), ["a.png"], "out", regions=regions)
    tiledseg.evaluate("labels.tif", strokes).save("errors.csv")
    for table in ("areas.csv", "out/cohort.csv"):
        assert column(table, "region") == set(NUMBER_LIKE)
        assert column(table, "name") == {"007", "1.10"}
    assert column("objects.csv", "name") == {"007", "1.10"}
    assert column("errors.csv", "truth") == {"007", "1.10", "total"}


def test_a_number_written_in_two_ways_is_two_classes():
    points = [feature("Point", [n, n], name) for n, name in enumerate(NUMBER_LIKE)]
    values = {c.name: c.value for c in tiledseg.read_strokes(points, BLANK).classes}
    assert values == {"-1": 1, "007": 2, "1.10": 3, "1e3": 4, "7": 7}


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("language_driver", [0, 87])
def test_a_shapefile_that_states_no_encoding(encoding, language_driver):
    scene = scenes.write_geotiff("a.tif", np.moveaxis(FLAT.image, 2, 0))
    names, boxes = ["Forêt", "Œillet"], [shapely.Point(500_105, 4_999_905 - y) for y in (0, 50)]
    Path("in").mkdir()
    frame = geopandas.GeoDataFrame({"espèce": names}, geometry=boxes, crs=32633)
    frame.to_file("in/a.shp", encoding=encoding)
    assert names_in("in/a.shp", scene, class_field="espèce") == names
    Path("in/a.cpg").unlink()
    table = bytearray(Path("in/a.dbf").read_bytes())
    table[29] = language_driver
    Path("in/a.dbf").write_bytes(table)
    for path in ("in/a.shp", shutil.make_archive("a", "zip", "in")):
        assert names_in(path, scene, class_field="espèce") == names


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_labkit_in_the_computer_s_encoding(encoding):
    labeling = {"interval": {"max": [127, 95]}, "labels": {"Gefäß": [[1, 1]], "Öl": [[2, 2]]}}
    Path("a.labeling").write_text(json.dumps(labeling, ensure_ascii=False), encoding)
    assert names_in("a.labeling") == ["Gefäß", "Öl"]


@pytest.mark.parametrize(
    "name", ["leaf.tif.labeling", "leaf.ome.tif.labeling", "leaf.svs.xml", "leaf.xml.gz"]
)
def test_a_file_may_be_named_after_the_image_with_its_suffix(name):
    assert bare_name(name) == bare_name("leaf.labels.ome.zarr") == "leaf"
    assert bare_name(name.replace("leaf", "leaf.002")) == "leaf.002"


def test_missing_cores_are_not_measured_wherever_they_lie():
    def core(name, x, is_missing):
        own = {"objectType": "tmaCore", "name": name, "isMissing": is_missing}
        return feature("Polygon", [rectangle(x, 0, x + 30, 30)]) | {"properties": own}

    cores, events = [core("A-1", 0, False), core("A-2", 40, True), core("A-3", 900, True)], []
    result = tiledseg.segment(FLAT.image, FLAT.scribbles, regions=cores, progress=events.append)
    assert {area.region for area in result.save("a.csv")} == {"A-1"}
    assert tiledseg.Note("Not measured as regions: 2 cores marked as missing.") in events


HALO = "<Annotations><Annotation><Regions><Region><Vertices><V/></Vertices></Region></Regions>"
FOREIGN = {
    "a.kml.gz": ("<kml/>", "KML"),
    "a.kml": ("<kml/>", "KML"),
    "a.ndpi.ndpa": ("<annotations/>", "NDPA"),
    "a.qpdata": ("\xac\xed\0\5", "QuPath's own"),
    "ndpa.xml": ("<annotations><ndpviewstate/></annotations>", "NDPA"),
    "halo.xml": (f"{HALO}</Annotation></Annotations>", "HALO"),
    "kml.xml": ('<kml xmlns="http://www.opengis.net/kml/2.2"/>', "KML"),
    "a.xml": ("<drawing/>", "XML of an unknown kind"),
    "a.json": ('{"marks": []}', "JSON of an unknown shape .with marks"),
    "list.json": ('[{"x": 1}]', "JSON of an unknown shape"),
    "esri.json": ('{"geometryType": "esriGeometryPoint", "features": []}', "Esri"),
    "a.marks": ("<drawing/>", "a text file"),
    "a.bin": ("\0\1\2", "not in a format"),
}


@pytest.mark.parametrize("name", FOREIGN)
def test_other_annotations_are_refused_for_what_they_are(name):
    text, kind = FOREIGN[name]
    Path(name).write_bytes(gzip.compress(text.encode()) if name.endswith("gz") else text.encode())
    Image.fromarray(FLAT.truth).save("labels.png")
    uses = [
        lambda: tiledseg.read_strokes(name, BLANK),
        lambda: tiledseg.read_strokes(name, BLANK, class_field="label"),
        lambda: tiledseg.segment(BLANK, FLAT.scribbles, regions=name),
        lambda: tiledseg.segment(BLANK, FLAT.scribbles, edits=name),
        lambda: tiledseg.evaluate("labels.png", name),
    ]
    for use in uses:
        with pytest.raises(InputError, match=kind) as raised:
            use()
        assert "mask" not in str(raised.value)
