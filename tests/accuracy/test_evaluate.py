import csv

import geopandas
import numpy as np
import pytest
import shapely
from PIL import Image
from sklearn import metrics

import tiledseg
from tests import scenes
from tiledseg.cli.main import main

TRUE, FOUND = np.random.default_rng(0).integers(1, 4, (2, 40, 60), np.uint8)
FOUND[:25] = TRUE[:25]


def test_the_figures_are_scikit_learn_s(tmp_path):
    Image.fromarray(FOUND).save(tmp_path / "a.png")
    scores, pair = tiledseg.evaluate(tmp_path / "a.png", TRUE), (TRUE.ravel(), FOUND.ravel())
    ours = (scores.users_accuracy, scores.producers_accuracy, scores.dice)
    np.testing.assert_allclose(
        [list(one.values()) for one in ours], metrics.precision_recall_fscore_support(*pair)[:3]
    )
    assert scores.kappa == pytest.approx(metrics.cohen_kappa_score(*pair))
    assert scores.overall_accuracy == pytest.approx(metrics.accuracy_score(*pair))


@pytest.mark.parametrize("sidecar", ["a.shp.xml", "a.qix"])
def test_what_a_gis_leaves_beside_a_shapefile_is_no_truth(sidecar, tmp_path):
    results = tmp_path / "results"
    truths = tmp_path / "truths"
    results.mkdir()
    truths.mkdir()
    scenes.write_geotiff(results / "a.tif", np.full((1, 40, 60), 2, np.uint8))
    point = shapely.Point(500_105, 4_999_905)
    geopandas.GeoDataFrame({"class": [2]}, geometry=[point], crs=32633).to_file(truths / "a.shp")
    (truths / sidecar).touch()
    assert tiledseg.evaluate(results, truths).confusion.tolist() == [[1]]


def test_every_check_point_counts_though_they_share_a_pixel(tmp_path):
    Image.fromarray(FOUND).save(tmp_path / "a.png")
    points = [
        (3.2, 2.2, TRUE[2, 3]),
        (3.7, 2.6, TRUE[2, 3]),
        (3.5, 2.5, TRUE[2, 3] % 3 + 1),
        (900, 2, 1),
    ]
    truth = [scenes.feature("Point", [x, y], **{"class": int(value)}) for x, y, value in points]
    scores = tiledseg.evaluate(tmp_path / "a.png", truth)
    assert (scores.confusion.sum(), scores.confusion.trace()) == (3, 2)


def test_a_truth_on_another_grid_is_counted_on_its_own(tmp_path):
    fine = TRUE.repeat(2, 0).repeat(2, 1)
    fine[::2, ::2] = 3
    expected = metrics.confusion_matrix(fine.ravel(), FOUND.repeat(2, 0).repeat(2, 1).ravel())
    result = scenes.write_geotiff(tmp_path / "a.tif", FOUND[None])
    np.testing.assert_array_equal(tiledseg.evaluate(result, fine).confusion, expected)
    wider = np.pad(fine, [(6, 0), (10, 30)], constant_values=1)[None]
    truth = scenes.write_geotiff(
        tmp_path / "b.tif", wider, transform=(5, 0, 5e5 - 50, 0, -5, 5e6 + 30)
    )
    np.testing.assert_array_equal(tiledseg.evaluate(result, truth).confusion, expected)


def test_a_folder_against_a_folder(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for path, values in {"r/a.labels": FOUND, "r/b.labels": TRUE, "t/a": TRUE, "t/b": TRUE}.items():
        (tmp_path / path).parent.mkdir(exist_ok=True)
        Image.fromarray(values).save(f"{path}.png")
    assert main(["evaluate", "r", "t", "-o", "report.csv"]) == 0
    rows = csv.DictReader((tmp_path / "report.csv").read_text().splitlines())
    right = np.mean(TRUE == FOUND)
    overall = {
        row["image"]: float(row["overall_accuracy"]) for row in rows if row["truth"] == "total"
    }
    assert overall == pytest.approx({"all images": (right + 1) / 2, "a": right, "b": 1})
    assert main(["evaluate", "r", "t", "-o", "report.csv"]) == 2
    Image.fromarray(TRUE).save("t/c.png")
    assert main(["evaluate", "r", "t"]) == 2
    assert "no labels named after the truth c.png" in capsys.readouterr().err


def test_what_was_taken_out_is_no_error_and_a_binary_truth_is_questioned():
    scene = scenes.halves()
    fold = [scenes.feature("Polygon", [scenes.rectangle(0, 0, 128, 40)], "Ignore*")]
    result = tiledseg.segment(scene.image, scene.scribbles, edits=fold)
    scores = tiledseg.evaluate(result, scene.truth)
    assert (scores.confusion.sum(), scores.overall_accuracy > 0.99) == (56 * 128, True)
    with pytest.warns(UserWarning, match="If 0 is a class"):
        tiledseg.evaluate(result, scene.truth - 1)
