import csv
import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import shapely
import tifffile
from PIL import Image

from benchmarks.cases import SKIN
from tests import scenes

XVFB = ("xvfb-run", "--auto-servernum", "--server-args", "-screen 0 1366x768x24")

pytestmark = [
    pytest.mark.skipif(
        not shutil.which("xvfb-run"), reason="needs xvfb; .ci/run lists the packages"
    ),
    pytest.mark.system,
]


@pytest.fixture
def drive(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    own = {"PYTHONPATH": str(Path(__file__).parents[2]), "NAPARI_CONFIG": "napari.yaml"}
    words = [*XVFB, sys.executable, Path(__file__).with_name("drive_window.py")]
    return lambda job: subprocess.run([*words, job], env=os.environ | own, check=True, timeout=400)


def repeat(job, cli, *patterns):
    """Delete a job's files, run the commands that the window showed, and compare."""

    def files():
        found = (file for pattern in patterns for file in Path().glob(pattern) if file.is_file())
        return {
            f: tifffile.imread(f).tobytes() if f.suffix == ".tif" else f.read_bytes() for f in found
        }

    before = files()
    for top in {Path(file.parts[0]) for file in before}:
        shutil.rmtree(top) if top.is_dir() else top.unlink()
    for command in json.loads(Path(f"{job}.json").read_text()):
        assert cli(*shlex.split(command)[1:]).status == 0
    assert len(before) > 3
    assert files() == before


def table(path):
    with open(path, encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_a_slide_to_cleaned_areas_in_two_regions(drive, cli, data):
    shutil.copy(SKIN[0], "skin.svs")
    lines = {}
    for feature in json.loads(SKIN[1].read_text())["features"]:
        points = shapely.get_coordinates(shapely.geometry.shape(feature["geometry"]))[:, ::-1]
        name = feature["properties"]["classification"]["name"]
        lines.setdefault(name, []).append(points[:: -(-len(points) // 8)].tolist())
    Path("lines.json").write_text(json.dumps(dict(list(lines.items())[:3])))
    drive("slide")
    rows = table("skin-labels.csv")
    assert {row["region"] for row in rows} == {"Region 1", "Region 2"}
    assert [int(row["pixels"]) > 0 for row in rows if row["name"] == "Ignore*"] == [False, True]
    shown = np.load("shown.npz")
    step = 2 ** int(shown["level"])
    assert step > 1
    np.testing.assert_array_equal(
        shown["labels"], tifffile.imread("skin-labels.tif")[::step, ::step]
    )
    repeat("slide", cli, "skin-labels*", "skin-labels*/**/*")


def test_a_volume_to_counted_objects(drive, cli):
    z, y, x = np.indices((21, 120, 120))
    balls = np.sqrt((z - 10) ** 2 + (y % 60 - 30) ** 2 + (x % 60 - 30) ** 2) < 8
    np.save(
        "balls.npy", (80 * balls + np.random.default_rng(0).normal(60, 6, balls.shape)).astype("u1")
    )
    drive("volume")
    sizes = [int(row["pixels"]) for row in table("balls-labels-objects.csv")]
    assert sizes == pytest.approx([balls.sum() / 4] * 4, rel=0.15)
    repeat("volume", cli, "balls-labels*", "balls-labels*/**/*")


def test_a_cohort_through_review_and_training_again(drive, cli):
    for seed, name in enumerate(("a", "b", "odd")):
        scene = scenes.halves((300, 400), seed)
        if name == "odd":  # A third material, nearer to the light one.
            scene.image[200:, 230:] -= np.uint8([5, 5, 70])
        tifffile.imwrite(f"{name}.tif", scene.image)
    Image.fromarray(scene.scribbles * (np.arange(300) < 180)[:, None]).save("a.png")
    assert cli("train --pair a.tif a.png -o study.tsmodel").status == 0
    assert (
        cli("apply study.tsmodel a.tif b.tif odd.tif -o results --format tif --min-area 9").status
        == 0
    )
    drive("cohort")
    repeat("cohort", cli, "results/[!.]*", "study-v2.tsmodel/**/*")
