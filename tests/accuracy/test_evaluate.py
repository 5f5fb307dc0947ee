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


THIRDS = np.repeat([1, 2, 3], 20).astype(np.uint8)[None].repeat(60, axis=0)


def thirds_named(*names):
    """A result with the left, middle and right third in so many classes as there are names."""
    image = (70 * THIRDS + np.random.default_rng(0).integers(0, 9, THIRDS.shape)).astype(np.uint8)
    strokes = np.zeros_like(THIRDS)
    strokes[30:32, : 20 * len(names)] = THIRDS[30:32, : 20 * len(names)]
    return tiledseg.segment(image, strokes, classes={name: 1 + n for n, name in enumerate(names)})


def thirds_drawn(*names):
    return [
        scenes.feature("Polygon", [scenes.rectangle(20 * n, 0, 20 * n + 20, 60)], name)
        for n, name in enumerate(names)
    ]


@pytest.mark.filterwarnings("ignore:Paired")
@pytest.mark.parametrize(
    ("truth", "pins"),
    [
        (thirds_drawn("Tumor", "Stroma", "Ignore*"), None),
        (thirds_drawn("Tumor", "Stroma", "ignore*"), None),
        (thirds_drawn("Tumor", "Stroma", "Fold"), {"Fold": 3}),
        (THIRDS, None),
    ],
)
def test_ignored_pixels_are_scored_however_the_truth_is_paired_with_them(truth, pins):
    scores = tiledseg.evaluate(thirds_named("Tumor", "Stroma", "Ignore*"), truth, classes=pins)
    assert scores.iou == {"Tumor": 1, "Stroma": 1, "Ignore*": 1}


def test_a_star_is_a_matter_of_spelling():
    result = thirds_named("Tumor", "Stroma", "Glass*")
    with pytest.warns(UserWarning, match="by spelling: 'Glass' with 'Glass\\*'"):
        scores = tiledseg.evaluate(result, thirds_drawn("Tumor", "Stroma", "Glass"))
    assert scores.overall_accuracy == 1


@pytest.mark.filterwarnings("ignore:.*(Paired|no class)")
def test_a_class_that_one_result_lacks_is_pooled_with_that_of_the_others(tmp_path):
    for folder in ("results", "truths"):
        (tmp_path / folder).mkdir()
    thirds_named("Tumor", "Stroma", "Fat").save(tmp_path / "results/a.tif")
    thirds_named("Tumor", "Stroma").save(tmp_path / "results/b.tif")
    for image in "ab":
        Image.fromarray(THIRDS).save(tmp_path / f"truths/{image}.png")
    scores = tiledseg.evaluate(tmp_path / "results", tmp_path / "truths")
    assert scores.producers_accuracy == {"Tumor": 1, "Stroma": 1, "Fat": 0.5}
