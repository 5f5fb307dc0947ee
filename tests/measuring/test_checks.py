"""From a sample to areas with intervals: for images, maps, volumes and movies."""

import copy
import json
import random
import re
from pathlib import Path

import dask
import geopandas
import numpy as np
import pytest
import tifffile
from PIL import Image

import tiledseg
from benchmarks.cases import mean_iou
from benchmarks.checks import answered
from tests import scenes
from tests.measuring.checking import answer_file, holds, table
from tiledseg import InputError


def box(name, *corners):
    return scenes.feature("Polygon", [scenes.rectangle(*corners)]) | {"properties": {"name": name}}


@pytest.fixture(scope="module")
def result(small):
    return tiledseg.segment(small.image, small.scribbles)


@pytest.fixture(scope="module")
def checks(small, result):
    return answered(result.sample(200), small.truth)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def estimates(result, checks, **options):
    return [area.estimated_pixels for area in result.refined(checks=checks, **options).areas()]


def test_estimates_hold_the_truth_where_counts_miss_and_the_map_improves(small, result, checks):
    true = np.bincount(small.truth.ravel())[1:]
    assert abs(result.areas()[1].pixels / true[1] - 1) > 0.2
    calibrated = result.refined(checks=checks)
    calibrated.save("a.csv")
    rows = table("a.csv")
    assert all(map(holds, rows, true))
    assert sum(float(row["estimated_pixels"]) for row in rows) == pytest.approx(true.sum())
    labels = calibrated.labels.compute()
    assert holds(rows[0], np.mean(labels == small.truth), "map_accuracy")
    before = mean_iou(result.labels.compute(), small.scribbles, small.truth)
    assert mean_iou(labels, small.scribbles, small.truth) > before + 0.02
    np.testing.assert_array_equal(calibrated.refined(checks=None).labels, result.labels)


def test_a_sample_is_the_same_for_any_tiling_and_a_smaller_one_is_its_start(scene, index, client):
    def places(size, seed=0, **options):
        sample = index.segment(scene.scribbles, **options).sample(size, seed)
        return [point["geometry"]["coordinates"] for point in sample["features"]]

    on_cluster = places(100, tile=512)
    with dask.config.set(scheduler="synchronous"):
        assert places(100, tile=4096) == on_cluster
        assert places(30) == on_cluster[:30]
        assert places(100, seed=1) != on_cluster
    assert {value % 1 for place in on_cluster for value in place} == {0.5}


def test_strokes_on_the_points_change_no_estimate_and_flatter_no_accuracy(small, result, checks):
    mended = small.scribbles.copy()
    for point in checks["features"]:
        x, y = map(int, point["geometry"]["coordinates"])
        mended[y, x] = small.truth[y, x]
    later = tiledseg.segment(small.image, mended, checks=checks).checked()
    assert [area.estimated_pixels for area in later.areas] == estimates(result, checks)
    assert later.is_as_drawn
    assert (
        later.accuracy.low < np.mean(result.labels.compute() == small.truth) < later.accuracy.high
    )


def through_qupath(document):
    """It keeps no member or property but its own, and neither the order nor 64-bit numbers."""
    kept = ("objectType", "name", "classification", "measurements")
    features = copy.deepcopy(document["features"])
    for feature in features:
        own = feature["properties"] = {name: feature["properties"][name] for name in kept}
        own["measurements"] = {k: float(np.float32(v)) for k, v in own["measurements"].items()}
    random.Random(0).shuffle(features)
    return [*features, *features[:5], scenes.feature("LineString", [[1, 1], [9, 9]], "1")]


def test_the_file_goes_through_qupath(result, checks):
    np.testing.assert_allclose(estimates(result, through_qupath(checks)), estimates(result, checks))


@pytest.mark.parametrize("name", ["a.geojson", "a.gpkg", "a.shp"])
@pytest.mark.filterwarnings("ignore")
def test_the_file_goes_through_a_gis_and_another_projection(small, name):
    scenes.write_geotiff("map.tif", np.moveaxis(small.image, 2, 0))
    result = tiledseg.segment("map.tif", small.scribbles)
    result.save(sample="points.geojson")
    layer = geopandas.read_file("points.geojson")
    columns, rows = (layer.geometry.x - 5e5) // 10, (5e6 - layer.geometry.y) // 10
    layer["class"] = small.truth[rows.astype(int), columns.astype(int)].astype(str)
    layer.loc[150:, "class"] = ""
    layer.to_crs(4326).to_file(name)
    checked = result.refined(checks=name).checked()
    assert (checked.answered, checked.left_out) == (150, 50)
    for area in checked.areas:
        true = 100 * (small.truth == area.label.value).sum()
        assert area.estimated_measure.low <= true <= area.estimated_measure.high


def test_checks_of_another_image_or_grid_are_refused(small, result, checks):
    other = scenes.tissue((300, 400), seed=1)
    with pytest.raises(InputError, match="another image"):
        tiledseg.segment(other.image, other.scribbles, checks=checks)
    with pytest.raises(InputError, match=r"another `level=`, `mpp=` or `region=`"):
        tiledseg.segment(small.image, small.scribbles, region=(0, 0, 390, 300), checks=checks)
    other_channels = tiledseg.segment(small.image, small.scribbles, channels=[1, 2], checks=checks)
    assert other_channels.checked().answered == 200


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda own: own.pop("classification"), "has a class yet"),
        (lambda own: own.update(classification="Tumor"), "has the class 'Tumor'"),
        (lambda own: (own.pop("chk_n_cls"), own["measurements"].clear()), "lost the number"),
        (lambda own: own.update(chk_n_str=0), "have been changed"),
        (lambda own: [own.pop(k) for k in list(own) if k != "classification"], "tiledseg evaluate"),
    ],
)
def test_a_file_that_cannot_be_used_says_why(result, checks, change, message):
    changed = json.loads(json.dumps(checks))
    for point in changed["features"]:
        change(point["properties"])
    with pytest.raises(InputError, match=message):
        result.refined(checks=changed)


def test_moved_and_doubtful_points_are_left_out_and_counted(result, checks):
    changed = copy.deepcopy(checks)
    changed["features"][0]["geometry"]["coordinates"][0] += 5
    changed["features"][1]["properties"]["classification"] = {"name": "cannot tell"}
    notes = []
    checked = result.refined(checks=changed, progress=notes.append).checked()
    assert (checked.answered, checked.left_out) == (198, 2)
    assert "moved" in notes[0].text


def test_answers_by_value_are_refused_once_the_values_have_moved():
    scene = scenes.halves()
    lines = [("Gland", 16), ("Stroma", 112), ("Debris", 60)]
    strokes = [scenes.feature("LineString", [[x, 0], [x, 9]], name) for name, x in lines]
    checks = answered(tiledseg.segment(scene.image, strokes[:2]).sample(40), scene.truth)
    with pytest.raises(InputError, match="answers by value, but Gland had another"):
        tiledseg.segment(scene.image, strokes, checks=checks)
    pinned = tiledseg.segment(
        scene.image, strokes, checks=checks, classes={"Gland": 1, "Stroma": 2, "Debris": 3}
    )
    assert pinned.areas()[0].estimated_percent.value == pytest.approx(50, abs=3)


def test_a_blank_channel_does_not_make_two_images_one():
    first, second = (scenes.halves(seed=seed) for seed in (0, 1))
    first.image[..., 0] = second.image[..., 0] = 0
    checks = answered(tiledseg.segment(first.image, first.scribbles).sample(40), first.truth)
    with pytest.raises(InputError, match="another image"):
        tiledseg.segment(second.image, second.scribbles, checks=checks)


def test_points_that_were_passed_over_are_told_from_an_early_stop(result, checks):
    points = checks["features"]
    north = [point for point in points if point["geometry"]["coordinates"][1] < 150]
    assert result.refined(checks=points[:100]).checked().passed_over == 0
    result.save("a.html", checks=north)
    assert "were passed over" in Path("a.html").read_text()


def test_regions_with_enough_points_get_estimates(small, result, checks):
    boxes = {"Left": (0, 0, 250, 300), "Right": (200, 0, 400, 300), "Tiny": (5, 5, 15, 15)}
    regions = scenes.collection(*(box(name, *corners) for name, corners in boxes.items()))
    within = answered(result.refined(regions=regions).sample(300), small.truth)
    for points in (within, checks):  # The second was drawn before there were regions.
        result.save("a.csv", regions=regions, checks=points, overwrite=True)
        for row in table("a.csv"):
            left, top, right, bottom = boxes[row["region"]]
            true = (small.truth[top:bottom, left:right] == int(row["value"])).sum()
            assert row["estimated_pixels"] == "" if row["region"] == "Tiny" else holds(row, true)
    with pytest.raises(InputError, match="drawn within regions"):
        result.refined(checks=within)


def test_what_edits_take_out_is_in_no_estimate(small, result, checks):
    edits = scenes.collection(
        scenes.feature("Polygon", [scenes.rectangle(0, 0, 150, 300)], "Ignore*")
    )
    edited = result.refined(edits=edits)
    later = answered(edited.sample(200), small.truth)
    assert min(point["geometry"]["coordinates"][0] for point in later["features"]) > 150
    true = np.bincount(small.truth[:, 150:].ravel())[1:]
    for points in (later, checks):
        *found, ignored = estimates(edited, points)
        assert all(one.low <= size <= one.high for one, size in zip(found, true, strict=True))
        assert sum(one.value for one in found) == pytest.approx(true.sum())
        assert ignored is None


def test_the_only_counted_class_is_all_of_itself(small):
    result = tiledseg.segment(small.image, small.scribbles, classes={"A*": 1, "B*": 2, "C": 3})
    *_, only = result.refined(checks=answered(result.sample(40), small.truth)).areas()
    assert only.estimated_percent == (100, 100, 100)
    assert only.estimated_pixels.half_width > 0


def test_an_image_with_little_data_gets_a_full_sample():
    scene = scenes.halves()
    image = np.full((2100, 2100), np.nan, np.float32)
    image[:96, :128] = scene.image[..., 0]
    scribbles = np.zeros(image.shape, np.uint8)
    scribbles[:96, :128] = scene.scribbles
    points = tiledseg.segment(image, scribbles).sample(1000)["features"]
    assert len({tuple(point["geometry"]["coordinates"]) for point in points}) == 1000


@pytest.mark.parametrize("options", [{"mode": "objects"}, {"solver": "published"}])
def test_other_methods_are_estimated_without_calibrating(small, options):
    result = tiledseg.segment(small.image, small.scribbles, **options)
    checked = result.refined(checks=answered(result.sample(), small.truth)).checked()
    assert not checked.is_calibrated
    assert (
        checked.accuracy.low
        < np.mean(result.labels.compute() == small.truth)
        < checked.accuracy.high
    )


@pytest.mark.parametrize("axis", ["z", "t"])
def test_a_volume_and_a_movie(cli, axis):
    frames, truth = scenes.colonies(3, frames=4)
    metadata = {"axes": f"{axis.upper()}YX", "finterval": 600}
    tifffile.imwrite("a.tif", frames, imagej=True, metadata=metadata)
    strokes = scenes.colony_strokes(0)
    Path("s.geojson").write_text(json.dumps(scenes.collection(*strokes)))
    words = "segment a.tif s.geojson --classes Medium=1,Colony=2" + (
        " --time all" if axis == "t" else ""
    )
    assert cli(f"{words} --sample c.geojson").status == 0
    document = answer_file("c.geojson", lambda at: truth[at[f"chk_{axis}"]])
    planes = [point["geometry"].get("plane") for point in document["features"]]
    assert {plane[axis] if plane else 0 for plane in planes} == {0, 1, 2, 3}
    summary = cli(f"{words} --checks c.geojson -o a.csv -o a.html --json").json
    assert holds(summary["checked"]["areas"][1], (truth == 2).sum())
    for row in table("a.csv") if axis == "t" else ():
        assert holds(row, (truth[int(row["time"])] == int(row["value"])).sum())
        assert float(row["time_s"]) == 600 * int(row["time"])


def test_the_command_says_what_is_known_and_never_replaces_answers(cli, small):
    Image.fromarray(small.image).save("a.png")
    Image.fromarray(small.scribbles).save("s.png")
    assert "pixel counts" in cli("segment a.png s.png -o a.csv").out
    assert cli("segment a.png s.png --sample c.geojson --sample-size 60").status == 0
    document = answer_file("c.geojson", lambda _: small.truth)
    again = cli("segment a.png s.png --sample c.geojson --overwrite")
    assert (again.status, json.loads(Path("c.geojson").read_text())) == (2, document)
    Path("bare.geojson").write_text(json.dumps([scenes.feature("Point", [3.5, 4.5], "1")]))
    assert cli("segment a.png s.png --sample bare.geojson --overwrite").status == 2
    said = cli("segment a.png s.png --checks c.geojson -o b.tif").out
    assert "from 60 check points" in said
    assert re.search(r"accuracy is [\d.]+% \([\d.]+ to [\d.]+\)", said)
    # `evaluate` knows the points' chances, which differ within a class.
    scores = tiledseg.evaluate("b.tif", "c.geojson").weighted
    expected = estimates(tiledseg.segment("a.png", "s.png"), "c.geojson")
    np.testing.assert_allclose([scores.areas[name] for name in "123"], expected)


@pytest.mark.parametrize("seed", range(3))
def test_answers_that_the_image_cannot_explain_erase_no_class(seed):
    scene = scenes.halves((200, 300))
    result = tiledseg.segment(scene.image, scene.scribbles)
    unrelated = 1 + (np.random.default_rng(seed).random(scene.truth.shape) < 0.25)
    labels = result.refined(checks=answered(result.sample(200), unrelated)).labels.compute()
    assert np.mean(labels == 2) > 0.05


def test_training_with_checks_gives_a_calibrated_model(small, checks):
    pairs = [(small.image, small.scribbles)]
    other = scenes.tissue((300, 400), seed=1)
    plain, calibrated = (
        np.mean(model.apply(other.image).labels.compute() == other.truth)
        for model in (tiledseg.train(pairs), tiledseg.train(pairs, checks=checks))
    )
    assert calibrated > plain + 0.02


def test_training_says_when_its_scores_are_too_low():
    scene = scenes.halves()
    notes = []
    swapped = np.array([0, 2, 1], np.uint8)[scene.scribbles]
    tiledseg.train([(scene.image, scene.scribbles), (scene.image, swapped)], progress=notes.append)
    assert any("too low to use" in getattr(note, "text", "") for note in notes)
    notes.clear()
    tiledseg.train([(scene.image, scene.scribbles)] * 2, progress=notes.append)
    assert not any(getattr(note, "is_warning", False) for note in notes)
