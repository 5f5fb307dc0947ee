"""Every option has an effect or is reported, and every figure agrees with the labels written."""

import argparse
import csv
import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from scipy import ndimage

import tiledseg
from tests import scenes
from tests.properties.samples import sample, strokes
from tiledseg.cli.parser import build_parser

# What only says how a run goes, or where its files lie.
NEUTRAL = {"help", "json", "output", "overwrite", "scheduler", "workers", "tile", "dry_run"}
NEUTRAL |= {"orientation"}  # It answers a question that only tagged files raise.
VALUES = {
    "regions": "regions.geojson",
    "region_field": "name",
    "edits": "edits.geojson",
    "min_area": "300",
    "fill_holes": "100",
    "instances": "out/objects.csv",
    "split": "3",
    "outlines": "marks.tif",
    "ring": "2",
    "positive": "pixels=9",
    "margin": "A=5",
    "colours": "2=red",
    "sharded": None,
    "confidence": "out/confidence.tif",
    "probabilities": "out/probabilities.tif",
    "unfamiliarity": "out/unfamiliarity.tif",
    "places": "out/places.geojson",
    "changes": "out/changes.csv",
    "sample": "out/sample.geojson",
    "sample_size": "30",
    "checks": "regions.geojson",
    "mode": "objects",
    "solver": "published",
    "adapt": "never",
    "delta": "3",
    "stride": "2",
    "features": "other",
    "index": "out/named.tsindex",
    "level": "1",
    "mpp": "2",
    "channels": "1",
    "region": "0,0,100,100",
    "axes": "zyx",
    "series": "1",
    "time": "1",
    "spacing": "2",
    "nodata": "0",
    "classes": "Other=9",
    "class_field": "kind",
    "layer": "first",
    "unlabelled": "7",
}


def square(name, left, side=60, plane=None):
    return scenes.feature(
        "Polygon", [scenes.rectangle(left, 20, left + side, 20 + side)], name, plane
    )


@pytest.fixture
def routes(tmp_path, monkeypatch):
    """The arguments of `segment` for an index, a model and a movie of small files."""
    monkeypatch.chdir(tmp_path)
    image, truth = (part[:128, :128] for part in sample("fluorescence", 0))
    image = image[..., 0].astype("u2")
    image[:4, :4] = 0
    y, x = np.unravel_index(
        ndimage.distance_transform_edt(np.pad(truth == 1, 1)).argmax(), (130, 130)
    )
    image[y - 4 : y + 2, x - 4 : x + 2] = 900  # A speck, and a hole in the glass.
    marks = strokes(truth)
    tifffile.imwrite("image.tif", image)
    tifffile.imwrite("dim.tif", image // 3 * 2)
    tifffile.imwrite("marks.tif", marks)
    for name, frames in (("movie", [image, image // 3 * 2]), ("marked", [marks, 0 * marks])):
        tifffile.imwrite(f"{name}.tif", np.stack(frames), imagej=True, metadata={"axes": "TYX"})
    for name, shape in (("regions", square("A", 10)), ("edits", square("Ignore*", 30))):
        Path(f"{name}.geojson").write_text(json.dumps(scenes.collection(shape)))
    tiledseg.train([(image, marks)]).save("model")
    return {
        "index": ["image.tif", "marks.tif"],
        "model": ["dim.tif", "model"],
        "movie": ["movie.tif", "marked.tif", "--time", "all"],
    }


@pytest.mark.parametrize("route", ["index", "model", "movie"])
def test_every_option_changes_an_output_or_is_refused_or_named(route, routes, cli, tmp_path):
    commands = next(a for a in build_parser()._actions if isinstance(a, argparse._SubParsersAction))
    options = {a.dest for a in commands.choices["segment"]._actions if a.option_strings}
    assert options - NEUTRAL == set(VALUES)

    def run(name, *words):
        Path("out").mkdir()
        outputs = ["-o", "out/a.geojson", "-o", "out/a.csv"]
        outcome = cli("segment", *routes[route], *outputs, *words)
        folder = Path("out").rename(f"out-{name}")
        written = {p.name: p.is_dir() or p.read_bytes() for p in folder.glob("[!i]*")}
        return outcome, written

    plain, expected = run("plain")
    assert plain.status == 0
    for name, value in VALUES.items():
        flag = f"--{name.replace('_', '-')}"
        outcome, written = run(name, flag, *filter(None, [value]))
        assert outcome.status in (0, 2), name
        is_reported = outcome.status == 2 or flag in outcome.err
        assert is_reported or written != expected, name


def result_by(route, glass=0.15, **options):
    image, truth = sample("fluorescence", 3, positive=0.15, glass=glass)
    image += np.random.default_rng(0).normal(0, 150, image.shape)
    marks, options = strokes(truth), options | {"spacing": [2]}
    if route == "model":
        return tiledseg.train([(image, marks)], axes="yxc", spacing=[2]).apply(
            image, axes="yxc", **options
        )
    if route == "movie":
        movie, marks = np.stack([image, image[::-1]]), np.stack([marks, 0 * marks])
        return tiledseg.segment(movie, marks, axes="tyxc", time="all", **options)
    return tiledseg.segment(image, marks, axes="yxc", **options)


@pytest.mark.parametrize("route", ["index", "model", "movie"])
def test_every_figure_agrees_with_the_labels_that_are_written(route, tmp_path):
    edits = [square("Ignore*", 30), square("3", 120)]
    result = result_by(route, min_area=40, edits=edits, regions=[square("A", 10, 200)])
    paths = {
        name: tmp_path / f"{name}.tif" for name in ("confidence", "unfamiliarity", "instances")
    }
    result.save(tmp_path / "a.tif", tmp_path / "a.csv", tmp_path / "a.geojson", split="3", **paths)
    labels = tifffile.imread(tmp_path / "a.tif")
    np.testing.assert_array_equal(result.labels, labels)
    counts = {entry.name: (labels == entry.value).sum() for entry in result.classes}
    assert result.estimated_pixels() == counts
    assert counts["Ignore*"] == 60 * 60 * len(result.times or [0])
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text().splitlines()))
    features = json.loads((tmp_path / "a.geojson").read_text())["features"]
    for name, count in counts.items():
        assert sum(int(row["pixels"]) for row in rows if row["name"] == name) == count
        own = [
            f["properties"] for f in features if f["properties"]["classification"]["name"] == name
        ]
        assert sum(max(one["measurements"].values()) for one in own) == pytest.approx(4 * count)
    for row in (row for row in rows if row["count"]):
        assert float(row["reference_area_mm2"]) == pytest.approx((200**2 - 60**2) * 4e-6)
        density = int(row["count"]) / float(row["reference_area_mm2"])
        assert float(row["count_per_mm2"]) == pytest.approx(density)
    ids = tifffile.imread(paths["instances"]).reshape(-1, *labels.shape[-2:])
    assert sum(int(row["count"] or 0) for row in rows) == ids.max(axis=(1, 2)).sum()
    unfamiliar = (tifffile.imread(paths["unfamiliarity"]) > 1).sum() / np.count_nonzero(labels)
    assert result.unfamiliar_share == pytest.approx(unfamiliar, abs=0.01)
    assert result.refined(edits=[square("2", 10, 200)]).expected_error == 0


def test_the_estimate_of_a_large_index_follows_the_detail_and_the_edits():
    rng = np.random.default_rng(0)
    truth = np.tile(1 + (rng.random((600, 600)) < 0.05).astype("u1"), (4, 4))
    image = (60 + 100 * truth + rng.normal(0, 8, truth.shape)).clip(0, 255).astype("u1")
    marks = np.pad(truth[:40, :600], [(0, 2360), (0, 1800)])
    result = tiledseg.segment(image, marks, edits=[square("Ignore*", 900, 700)])
    counts = np.bincount(np.asarray(result.labels).ravel())[1:]
    np.testing.assert_allclose(list(result.estimated_pixels().values()), counts, 0.05)


@pytest.mark.parametrize("route", ["index", "model", "movie"])
def test_a_clean_up_that_erases_a_class_needs_its_name(route):
    result = result_by(route, glass=0.04)  # With little glass, most spots are holes in the tissue.
    for option in ("min_area", "fill_holes"):
        with pytest.raises(tiledseg.InputError, match="would remove"):
            result.refined(**{option: 20_000})
    assert np.mean(result.refined(min_area={"3": 20_000}).labels == 3) < 0.1


@pytest.mark.parametrize("route", ["index", "model", "movie"])
def test_an_edit_must_reach_a_label_and_options_can_be_taken_off(route):
    result = result_by(route, regions=[square("A", 0)], edits=[square("Fold*", 10)], min_area=40)
    for lost in (square("2", 100), square("2", 900), square("2", 10, plane={"t": 5})):
        with pytest.raises(tiledseg.InputError, match="reaches no labelled pixel"):
            result.refined(edits=[square("2", 10), lost])
    plain = result.refined(regions=None, edits=None, min_area=None)
    np.testing.assert_array_equal(plain.labels, result_by(route).labels)
    assert len(plain.classes) == 3


def test_a_frames_own_edit_comes_after_those_for_all_frames():
    result = result_by("movie", edits=[square("1", 10, 30, {"t": 1}), square("Ignore*", 10, 20)])
    assert result.labels[:, 25, 15].compute().tolist() == [4, 1]


@pytest.mark.parametrize("region", [None, (0, 0, 200, 300)])
def test_a_stroke_is_not_tested_against_itself_in_another_chunk(region):
    image = np.random.default_rng(0).normal(size=(700, 200)) + (np.arange(200) >= 100)
    marks = np.zeros(image.shape, "u1")
    marks[50:650, 30], marks[50:650, 170] = 1, 2
    assert tiledseg.segment(image, marks, region=region).held_out == {"1": None, "2": None}
