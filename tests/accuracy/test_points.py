"""Other people's check points: from tables, and weighed by area."""

from pathlib import Path

import dask.array
import numpy as np
import pytest
import rasterio.warp

import tiledseg
from tests import scenes
from tiledseg.accuracy.weighted import Weighted
from tiledseg.algorithms.survey.estimator import Survey

LABELS = np.repeat([[1] * 90 + [2] * 10], 100, axis=0).astype(np.uint8)
# Twenty points in each class of the map, as x, y and the true class.
POINTS = [(50, 4 * n, 1 + (n < 1)) for n in range(20)] + [
    (95, 4 * n, 1 + (n < 10)) for n in range(20)
]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scenes.write_geotiff("map.tif", LABELS[None], nodata=0)


def on_map(crs):
    x, y, label = np.transpose(POINTS)
    places = rasterio.warp.transform("EPSG:32633", crs, 5e5 + 10 * x + 5, 5e6 - 10 * y - 5)
    return zip(*places, label.tolist(), strict=True)


@pytest.mark.parametrize(
    ("header", "line", "crs", "encoding"),
    [
        ("longitude,latitude,label", "{0},{1},{2}", "EPSG:4326", "utf-8"),
        ("label;Lat;Lon;Höhe", "{2}.0;{1};{0};3", "EPSG:4326", "cp1252"),
        ('"X"\t"Y"\tZ\tlabel', "{0}\t{1}\t120\t{2}", "EPSG:32633", "utf-8-sig"),
    ],
)
def test_points_in_a_table_give_areas_and_accuracy_by_weight(header, line, crs, encoding):
    lines = [line.format(*point) for point in on_map(crs)]
    if ";" in header:
        lines = [text.replace(".", ",") for text in lines]
    Path("p.csv").write_bytes("\r\n".join([header, *lines, ""]).encode(encoding))
    scores = tiledseg.evaluate("map.tif", "p.csv", class_field="label")
    assert scores.overall_accuracy == 29 / 40
    assert scores.weighted.overall_accuracy.value == pytest.approx(0.9 * 0.95 + 0.1 * 0.5)
    area = scores.rows()[1]
    assert area["mapped_area_ha"] == pytest.approx(10)
    assert area["estimated_area_ha"] == pytest.approx(90 * 0.05 + 10 * 0.5)
    assert area["estimated_area_ha_low"] < 5 < 15 < area["estimated_area_ha_high"]


@pytest.mark.parametrize("wrap", [np.asarray, dask.array.from_array])
def test_labels_may_be_an_array(wrap):
    assert tiledseg.evaluate(wrap(LABELS), LABELS[:, ::-1]).overall_accuracy == 0.8
    points = [scenes.feature("Point", [x + 0.5, y + 0.5], str(label)) for x, y, label in POINTS]
    weighted = tiledseg.evaluate(wrap(LABELS), scenes.collection(*points)).weighted
    assert weighted.areas["2"].value == pytest.approx(950)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,label\n1,2,1\n", "no columns longitude and latitude, or x and y"),
        ("x,y,label\n1,2,1\n3,,1\n", "line 3 cannot be used: it lacks a coordinate"),
        ("x,y,label\n1,5,2,5,1\n", "line 2 cannot be used: it has more cells"),
        ("x,y,label,label\n1,2,1,2\n", "two columns named 'label'"),
        ("", "its first line has nothing"),
    ],
)
def test_a_table_that_cannot_be_read_says_why(text, message):
    Path("p.csv").write_text(text)
    with pytest.raises(tiledseg.InputError, match=message):
        tiledseg.evaluate(LABELS, "p.csv", class_field="label")


def test_a_volume_needs_each_points_plane():
    volume = np.stack([LABELS, 3 - LABELS] * 3)
    Path("p.csv").write_text("x,y,class\n5,5,1\n")
    with pytest.raises(tiledseg.InputError, match="needs a column z"):
        tiledseg.evaluate(volume, "p.csv")
    Path("p.csv").write_text("x,y,z,class\n5,5,0,1\n5,5,1,2\n")
    assert tiledseg.evaluate(volume, "p.csv").overall_accuracy == 1


def test_a_mapped_class_without_a_point_has_its_row():
    points = [scenes.feature("Point", [50, y], "1") for y in range(5)]
    rows = tiledseg.evaluate(LABELS, points).rows()
    assert [(row["truth"], row["total"], row.get("mapped_pixels")) for row in rows] == [
        ("1", 5, 9000),
        ("2", 0, 1000),
        ("total", 5, None),
    ]


def test_users_accuracy_is_covered_though_the_points_were_drawn_on_another_map():
    # The map calls all of the first stratum "a", rightly, and 30% of the second, wrongly.
    rng = np.random.default_rng(0)
    strata = np.repeat([0, 1], 100)
    survey = Survey(np.full(200, 1 / 200), strata)
    truths = np.where(strata == 0, "a", "b")
    covered = 0
    for _ in range(200):
        labels = np.where(rng.random(200) < 0.3, "a", truths)
        found = Weighted(survey, truths, labels, {"a": 65, "b": 35}, None).users_accuracy["a"]
        covered += found.low <= 50 / 65 <= found.high
    assert 180 <= covered < 200
