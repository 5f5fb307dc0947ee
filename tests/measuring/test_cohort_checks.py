"""Check points across a cohort: one sample, one calibration, and an estimate of the whole."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import tiledseg
from tests import scenes
from tests.measuring.checking import answer_file, holds, table
from tiledseg.cohort import triage


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("place", ["c.geojson", "points"])
def test_a_cohort_is_sampled_calibrated_and_reported_as_one(cli, small, place):
    others = {f"s{seed}": scenes.tissue((300, 400), seed) for seed in (1, 2)}
    truths = {name: scene.truth for name, scene in ({"s0": small} | others).items()}
    for name, scene in ({"s0": small} | others).items():
        Image.fromarray(scene.image).save(f"{name}.png")
    tiledseg.train([("s0.png", small.scribbles)]).save("m.tsmodel")
    apply = "apply m.tsmodel s0.png s1.png s2.png -o out --format png"
    assert cli(apply).status == 0  # The sample comes later, when the images are finished.
    before = np.asarray(Image.open("out/s1.labels.png"))
    assert cli(f"{apply} --sample {place} --sample-size 240").status == 0
    for file in Path(place).iterdir() if place == "points" else [Path(place)]:
        answer_file(file, lambda at, file=file: truths[at.get("image", file.name[:2])])

    assert cli(f"{apply} --checks {place}").status == 2
    summary = cli(f"{apply} --checks {place} --overwrite -o all.xlsx --json").json
    assert summary["checked"]["answered"] == 240
    for row in summary["checked"]["areas"]:
        assert holds(row, sum((truth == row["value"]).sum() for truth in truths.values()))
    for row in table("out/cohort.csv"):  # Of so many intervals, one may miss; but not by much.
        low, high = (float(row[f"estimated_pixels_{end}"]) for end in ("low", "high"))
        margin = (high - low) / 4
        assert low - margin < (truths[row["image"]] == int(row["value"])).sum() < high + margin
    after = np.asarray(Image.open("out/s1.labels.png"))
    assert np.mean(after == truths["s1"]) > np.mean(before == truths["s1"])
    used = re.findall(r"<td>(s\d)</td><td>(Yes|No)</td>", Path("out/cohort.html").read_text())
    assert dict(used) == {"s0": "Yes", "s1": "No", "s2": "No"}
    assert len(cli(f"{apply} --checks {place} --json").json["skipped"]) == 3

    in_one_run = Path("out/s1.labels.png").read_bytes()
    for name in truths:  # Batches get the calibration of all.
        batch = cli(f"apply m.tsmodel {name}.png -o out --format png --checks {place} --json")
        assert not batch.json["applied"]
    assert Path("out/s1.labels.png").read_bytes() == in_one_run

    own = f"{place}/s1.checks.geojson" if place == "points" else place
    row = next(row for row in table("out/cohort.csv") if row["image"] == "s1")
    first = cli(f"segment s1.png m.tsmodel --checks {own} -o own.csv --json").json["classes"][0]
    assert first["estimated_pixels"] == float(row["estimated_pixels"])
    alone = cli(f"segment s1.png m.tsmodel --checks {place} -o s1.csv --json").json
    assert all(holds(row, (truths["s1"] == row["value"]).sum()) for row in alone["classes"])


def checked_cohort(small, spacings=(None, None)):
    """Label two images, answer their points, and return the model and their truths."""
    scenes_by_name = {"a": small, "b": scenes.tissue((300, 400), 1)}
    for (name, scene), spacing in zip(scenes_by_name.items(), spacings, strict=True):
        size = {"PhysicalSizeX": spacing, "PhysicalSizeY": spacing} if spacing else {}
        tifffile.imwrite(f"{name}.ome.tif", scene.image, photometric="rgb", metadata=size)
    model = tiledseg.train([(small.image, small.scribbles)])
    tiledseg.apply(model, ["*.ome.tif"], "out", sample="c.geojson", sample_size=300)
    truths = {name: scene.truth for name, scene in scenes_by_name.items()}
    answer_file("c.geojson", lambda at: truths[at["image"][0]])
    return model, truths


def test_a_cohort_of_mixed_pixel_sizes_is_pooled_by_pixels(small):
    model, _ = checked_cohort(small, (None, 0.25))
    cohort = tiledseg.apply(model, ["*.ome.tif"], "out", checks="c.geojson", overwrite=True)
    for area in cohort.checked.areas:
        assert area.estimated_percent.value == pytest.approx(area.estimated_pixels.value / 2400)


@pytest.mark.filterwarnings("ignore:cohort.csv also has")
def test_the_checked_images_do_not_pass_for_a_cohort_that_has_grown(small):
    model, _ = checked_cohort(small)
    tiledseg.apply(model, ["*.ome.tif"], "out", checks="c.geojson", overwrite=True)
    assert "All together" in Path("out/cohort.html").read_text()
    Image.fromarray(small.image[::-1]).save("c.png")
    assert not tiledseg.apply(model, ["c.png"], "out").checked.areas
    report = Path("out/cohort.html").read_text()
    assert "All together" not in report
    assert "no estimate for the whole" in report


@pytest.mark.parametrize("name", ["b", "c"])
def test_an_image_of_the_same_size_does_not_pass_for_the_one_that_was_checked(small, name):
    model, _ = checked_cohort(small)
    points = json.loads(Path("c.geojson").read_text())
    points["features"] = [p for p in points["features"] if p["properties"]["image"][0] == "a"]
    Path("c.geojson").write_text(json.dumps(points))
    Path("b.ome.tif").unlink()
    tifffile.imwrite(f"{name}.ome.tif", small.image[::-1], photometric="rgb")
    cohort = tiledseg.apply(model, ["*.ome.tif"], "again", checks="c.geojson")
    assert not any(area.estimated_pixels for area in cohort.checked.areas)
    assert table("again/cohort.csv")[0]["estimated_pixels"]


def test_no_table_gives_an_earlier_maps_accuracy(small):
    checked_cohort(small)
    other = tiledseg.train([(small.image, scenes.tissue((300, 400)).scribbles)])
    tiledseg.apply(other, ["*.ome.tif"], "again", checks="c.geojson")
    rows = table("again/cohort.csv")
    assert all(row["estimated_pixels"] and not row["map_accuracy"] for row in rows)


def test_no_image_is_calibrated_alone_when_its_cohort_is_not(small, monkeypatch):
    model, _ = checked_cohort(small)
    before = [(row["image"], row["pixels"]) for row in table("out/cohort.csv")]
    monkeypatch.setattr(triage, "calibration_by", lambda *_: None)
    tiledseg.apply(model, ["*.ome.tif"], "out", checks="c.geojson", overwrite=True)
    assert [(row["image"], row["pixels"]) for row in table("out/cohort.csv")] == before
