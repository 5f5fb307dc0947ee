import csv
import gzip
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import tiledseg
from tests import faults, scenes

SCENES = {name: scenes.halves((200, 300), seed) for seed, name in enumerate("abc")}
APPLY = "apply model a.tif b.tif c.tif -o out --format tif"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    for name, scene in SCENES.items():
        picture = scene.image.copy()
        if name == "b":
            picture[50:100, 30:110] = (10, 200, 30)
        tifffile.imwrite(folder / f"{name}.tif", picture, tile=(64, 64), compression="zlib")
    Image.fromarray(SCENES["a"].scribbles).save(folder / "a.png")
    tiledseg.train([(folder / "a.tif", folder / "a.png")]).save(folder / "model")
    return folder


@pytest.fixture(autouse=True)
def in_study(study, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(study, tmp_path / "study"))


def table(path="out/cohort.csv"):
    with open(path) as file:
        return list(csv.DictReader(file))


def names(paths):
    return "".join(Path(path).stem for path in paths)


def test_train(cli):
    trained = cli("train --pair a.tif a.png --pair c.tif a.png -o new --json").json
    assert cli("info new --json").json.items() < trained.items()
    assert [entry["value"] for entry in trained["classes"]] == [1, 2]
    assert "exists" in cli("train --pair a.tif a.png -o new").err
    assert "would alter" in cli("train --pair a.tif a.png -o a.png --overwrite").err


def test_outputs_ranking_and_skipping(cli):
    assert cli(f"{APPLY} --dry-run --json").json["images_to_label"] == 3
    assert not Path("out").exists()
    assert names(cli(f"{APPLY} --json").json["applied"]) == "abc"
    np.testing.assert_array_equal(tifffile.imread("out/c.labels.tif"), SCENES["c"].truth)
    rows = table()
    assert [(row["image"], row["name"]) for row in rows[:2]] == [("b", "1"), ("b", "2")]
    assert float(rows[0]["unfamiliar_percent"]) > float(rows[2]["unfamiliar_percent"]) + 6
    assert [row["pixels"] for row in rows[2:]] == ["30000"] * 4
    x, y = json.loads(Path("out/b.places.geojson").read_text())["features"][0]["geometry"][
        "coordinates"
    ]
    assert (30 < x < 110, 50 < y < 100) == (True, True)
    assert Image.open("out/cohort.jpg").width > 900
    assert not list(Path().rglob("*.tsindex"))

    os.unlink("out/c.labels.tif")
    again = cli("apply model b.tif c.tif -o out --format tif --json").json
    assert (names(again["applied"]), names(again["skipped"]), table()) == ("c", "b", rows)


def test_a_changed_image_or_model_is_never_skipped(cli):
    cli(APPLY)
    tifffile.imwrite("c.tif", SCENES["c"].image[:, ::-1])
    assert "--overwrite" in cli(APPLY).err
    assert names(cli(f"{APPLY} --overwrite --json").json["applied"]) == "c"
    cli("train --pair c.tif a.png -o model --overwrite")
    assert cli(APPLY).status == 2
    assert names(cli(f"{APPLY} --overwrite --json").json["applied"]) == "abc"


def test_corrupt_images_stop_no_other(cli):
    os.truncate("a.tif", 100)
    content = bytearray(Path("b.tif").read_bytes())
    content[-3000:] = bytes(3000)
    Path("b.tif").write_bytes(content)
    outcome = cli(APPLY)
    assert outcome.status == 2
    assert "2 of 3 images failed" in outcome.err
    assert ["a.tif" in line for line in outcome.err.splitlines()[-2:]] == [True, False]
    assert {row["image"] for row in table()} == {"c"}


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        ("grey.tif", "1 channels"),
        ("sub/A.png", "same outputs"),
        ("--format bmp", "'bmp' is not a format"),
        ("-o mine", "exists"),
    ],
)
def test_a_bad_batch_is_refused_before_any_work(cli, extra, cause):
    tifffile.imwrite("grey.tif", SCENES["a"].truth)
    Path("sub").mkdir()
    Image.fromarray(SCENES["a"].image).save("sub/A.png")
    Path("mine").mkdir()
    Path("mine/cohort.csv").write_text("mine")
    before = scenes.files_in(Path())
    outcome = cli(f"apply {'' if '-o ' in extra else '-o out'} model a.tif {extra}")
    assert (outcome.status, cause in outcome.err) == (2, True)
    assert scenes.files_in(Path()) == before


def test_a_killed_batch_resumes(cli):
    for point in ("b.labels.tif.*/done/", "b.overlay.jpg$", "thumbnails/b"):
        assert (
            faults.status_of(faults.start(f"{APPLY} --workers 1", point, signal.SIGKILL))
            == -signal.SIGKILL
        )
    assert names(cli(f"{APPLY} --json").json["applied"]) == "bc"
    cli("apply model a.tif b.tif c.tif -o clean --format tif")
    assert table() == table("clean/cohort.csv")


@pytest.mark.system
def test_the_snakefile():
    for folder, files in (("images", ["a.tif", "b.tif", "c.tif"]), ("strokes", ["a.png"])):
        Path(folder).mkdir()
        for name in files:
            shutil.move(name, folder)
    Path("images/c.tfw").write_text("1\n0\n0\n-1\n0.5\n0.5\n")
    Path("images/b.tif.aux.xml").write_text("<PAMDataset/>")
    lines = [
        scenes.feature("LineString", [[x, 110], [x, 190]], n) for n, x in (("1", 9), ("2", 290))
    ]
    Path("strokes/b.geojson.gz").write_bytes(gzip.compress(json.dumps(lines).encode()))
    Path("truth").mkdir()
    Image.fromarray(SCENES["c"].truth).save("truth/c.png")
    dot = '<Coordinates><Coordinate X="9" Y="150"/></Coordinates>'
    Path("truth/b.tif.xml").write_text(
        f'<ASAP_Annotations><Annotations><Annotation Type="Dot" PartOfGroup="1">{dot}</Annotation>'
        "</Annotations></ASAP_Annotations>"
    )
    snakefile = Path(__file__).parents[2] / "workflows/Snakefile"
    path = {"PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])}
    command = [sys.executable, "-m", "snakemake", "--snakefile", snakefile, "--cores", "2"]
    subprocess.run(command, env=os.environ | path, check=True)
    assert [row["image"] for row in table("results/cohort.csv")][::2] in (list("bac"), list("bca"))
    assert json.loads(Path("scores/c.json").read_text())["mean_iou"] == 1
    assert json.loads(Path("scores/b.json").read_text())["confusion"] == [[1, 0], [0, 0]]


def test_edited_and_earlier_outputs_are_neither_lost_nor_left_stale(cli):
    cli("apply model a.tif -o out --format tif")
    Path("out/a.places.geojson").write_text("mine")
    assert (
        cli("apply model a.tif out/a.labels.tif -o out --format tif --json").json["applied"] == []
    )
    assert "a.places.geojson exists" in cli("apply model a.tif -o out --format csv").err

    Image.fromarray(np.uint8([0, 2, 1])[SCENES["a"].scribbles]).save("a.png")
    cli("train --pair a.tif a.png -o model --overwrite")
    assert "cohort.csv exists" in cli("apply model c.tif -o out").err
    assert cli("apply model a.tif -o out --format csv --overwrite").status == 0
    np.testing.assert_array_equal(tifffile.imread("out/a.labels.tif"), 3 - SCENES["a"].truth)

    Path("batch").mkdir()
    shutil.copy("c.tif", "batch/a.tif")
    assert "same outputs" in cli("apply model batch/a.tif -o out --overwrite").err


def test_a_model_remembers_no_data_and_refuses_to_guess_a_size(cli):
    tifffile.imwrite("gap.tif", SCENES["a"].image * (np.arange(200) > 50)[:, None, None])
    cli("train --pair gap.tif a.png --nodata 0 -o gaps")
    cli("apply gaps gap.tif -o out --format tif")
    assert not tifffile.imread("out/gap.labels.tif")[:51].any()
    tifffile.imwrite(
        "sized.ome.tif", SCENES["a"].image, metadata={"PhysicalSizeX": 2, "PhysicalSizeY": 2}
    )
    assert "--spacing" in cli("train --pair a.tif a.png --pair sized.ome.tif a.png -o mixed").err
    assert cli("apply model absent.tif -o out2 --dry-run").status == 2


def test_a_folder_of_images_is_named_as_the_mistake(cli):
    outcome = cli("apply model . -o out")
    assert (outcome.status, "name the files in it" in outcome.err) == (2, True)


def test_a_changed_sidecar_is_a_changed_image(cli):
    Path("a.tfw").write_text("1\n0\n0\n-1\n0.5\n0.5\n")
    cli(APPLY)
    Path("a.tfw").write_text("1\n0\n0\n-1\n700.5\n0.5\n")
    assert names(cli(f"{APPLY} --overwrite --json").json["applied"]) == "a"
