import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from sklearn.metrics import confusion_matrix

import tiledseg
from benchmarks.cases import mean_iou
from tests import scenes
from tests.scenes import feature, rectangle

SMALL = scenes.halves((200, 300))


def test_scores_are_those_of_the_whole_arrays(workdir, cli, index, scene, labels):
    result = index.segment(scene.scribbles)
    result.save("a.zarr", "a.tif", "a.png")
    tifffile.imwrite("plain.tif", labels)
    tifffile.imwrite("truth.tif", scene.truth)
    counted = scene.scribbles == 0
    expected = confusion_matrix(scene.truth[counted], labels[counted]).tolist()
    for name in ("a.zarr", "a.tif", "a.png", "plain.tif"):
        scores = cli(f"evaluate {name} truth.tif --exclude strokes.png --json").json
        assert scores["confusion"] == expected
        assert scores["mean_iou"] == pytest.approx(mean_iou(labels, scene.scribbles, scene.truth))
    assert (
        tiledseg.evaluate(result, scene.truth, exclude=scene.scribbles).confusion.tolist()
        == expected
    )
    whole = mean_iou(labels, scene.scribbles, scene.truth)
    assert f"mean IoU: {whole:.4f}" in cli("evaluate a.zarr truth.tif --exclude strokes.png").out


@pytest.mark.parametrize("name", ["a.zarr", "a.png", "a.tif", "map.tif"])
def test_annotations_match_by_name_on_the_results_own_grid(name, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    strokes = [
        feature("LineString", [[x, 50], [x, 150]], n)
        for n, x in (("<dark & é>", 60), ("light", 260))
    ]
    if name == "map.tif":
        image = tiledseg.open_image(
            scenes.write_geotiff("in.tif", np.moveaxis(SMALL.image, -1, 0)), mpp=20
        )
    else:
        image = tiledseg.open_image(SMALL.image, spacing=1, mpp=2, region=(40, 20, 260, 160))
    tiledseg.segment(image, strokes).save(name)
    listed = cli(f"info {name} --json").json["classes"]
    assert [row["name"] for row in listed] == ["<dark & é>", "light"]
    truth = [
        feature("Polygon", [rectangle(140, 40, 200, 60)], "light"),
        feature("Polygon", [rectangle(50, 100, 70, 120)], "fat"),
    ]
    Path("truth.geojson").write_text(json.dumps(truth))
    scores = cli(f"evaluate {name} truth.geojson --json").json
    assert scores["names"] == ["<dark & é>", "light", "fat"]
    assert scores["confusion"] == [[0, 0, 0], [50, 250, 0], [100, 0, 0]]

    Path("truth.geojson").write_text(json.dumps(truth[1:]))
    assert "match them to values with --classes" in cli(f"evaluate {name} truth.geojson").err
    assert cli(f"evaluate {name} truth.geojson --classes fat=1 --json").json["mean_iou"] == 1


def test_what_is_excluded_is_read_like_the_truth():
    truth, strokes = SMALL.truth - 1, SMALL.scribbles - np.uint8(1)  # 255 is not scribbled.
    result = tiledseg.segment(SMALL.image, strokes, unlabelled=255)
    scores = tiledseg.evaluate(result, truth, exclude=strokes, unlabelled=255)
    assert scores.confusion.sum() == (strokes == 255).sum()
