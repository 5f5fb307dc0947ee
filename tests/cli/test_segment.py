import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image

from tests import faults, scenes

COMMAND = "segment image.tif strokes.png"


def test_outputs_summary_and_reuse(workdir, cli, scene, labels):
    first = cli(f"{COMMAND} -o a.ome.zarr -o a.tif -o a.png -o a.jpg --json")
    assert first.json["tiles_indexed"] == first.json["tiles"]
    assert first.json["index"] in first.err
    assert [(c["name"], c["value"], c["pixels"]) for c in first.json["classes"]] == [
        (str(value), value, (labels == value).sum()) for value in (1, 2, 3)
    ]
    for written in (zarr.open("a.ome.zarr/0"), tifffile.imread("a.tif"), Image.open("a.png")):
        np.testing.assert_array_equal(np.asarray(written), labels)
    assert Image.open("a.jpg").height > len(labels)
    assert not list(workdir.glob(".*"))

    Image.fromarray(np.minimum(scene.scribbles, 2)).save("strokes.png")
    second = cli(f"{COMMAND} -o b.png --json --tile 512").json
    assert (second["tiles_indexed"], len(second["classes"])) == (0, 2)


def test_the_table_of_areas(workdir, cli, labels):
    assert f"{(labels == 2).sum():,}" in cli(f"{COMMAND} -o a.csv").out


def test_processes_give_the_same_labels(workdir, cli, labels):
    assert cli(f"{COMMAND} -o a.tif --scheduler processes --workers 2").status == 0
    np.testing.assert_array_equal(tifffile.imread("a.tif"), labels)


def test_a_named_index_is_replaced_only_with_overwrite(workdir, cli, scene):
    scenes.as_zarr(scene.image, "image.zarr")
    command = "segment image.zarr strokes.png --json --index kept"
    assert cli("index image.zarr -o kept").status == 0
    assert cli(f"{command} -o a.png").json["tiles_indexed"] == 0
    zarr.open_array("image.zarr")[690:, 1000:] = 0
    assert cli("index image.zarr -o kept").status == 2
    for extra, reason in (("", "have changed"), ("--delta 3", "delta")):
        before = scenes.files_in(workdir / "kept")
        refused = cli(f"{command} -o b.png {extra}")
        assert (refused.status, "give --overwrite" in refused.err) == (2, True)
        assert scenes.files_in(workdir / "kept") == before
        outcome = cli(f"{command} -o a.png --overwrite {extra}")
        assert outcome.json["tiles_indexed"] == outcome.json["tiles"]
        assert reason in outcome.err


def test_the_default_index_follows_its_image(workdir, cli, scene):
    assert cli(f"{COMMAND} -o a.png").status == 0
    tifffile.imwrite("image.tif", scene.image[:, ::-1])
    assert "Indexing again" in cli(f"{COMMAND} -o b.png").err


def test_the_report_is_short_and_counts_pixels_without_data(workdir, cli, scene):
    tifffile.imwrite("image.tif", scene.image * (np.arange(1100) >= 10)[:, None])
    outcome = cli(f"{COMMAND} -o a.zarr -o a.geojson --nodata 0 --json")
    assert outcome.json["nodata_pixels"] == 7000
    assert "without data, which are in no class or area: 7,000" in outcome.err
    assert (
        len([line for line in outcome.err.splitlines() if not re.search(r": \d+/\d+$", line)]) == 4
    )
    assert len(outcome.err.splitlines()) < 9


@pytest.mark.system
def test_a_read_only_index_serves_every_command(workdir, cli, labels):
    cli("index image.tif -o kept")
    shutil.rmtree("kept/overview")
    shutil.move("image.tif", "moved.tif")
    script = """
        set -e
        mount --bind kept kept && mount -o remount,bind,ro kept
        tiledseg() { "$0" -m tiledseg "$@"; }
        tiledseg info kept
        tiledseg index moved.tif -o kept
        tiledseg segment moved.tif strokes.png --index kept -o a.tif --places a.geojson
        tiledseg segment moved.tif strokes.png --index kept -o b.tif --mode objects \\
            --scheduler processes --workers 1
        tiledseg index moved.tif -o kept --delta 3 --overwrite || test $? = 2
    """
    words = [*faults.isolated("--mount"), "sh", "-c", script, sys.executable]
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    np.testing.assert_array_equal(tifffile.imread("a.tif"), labels)


def test_a_damaged_index_is_repaired(workdir, cli, labels):
    cli("index image.tif -o kept")
    os.unlink("kept/ids.zarr/0/0/0")
    assert cli(f"{COMMAND} -o a.tif --index kept --tile 512 --json").json["tiles_indexed"] == 1
    np.testing.assert_array_equal(tifffile.imread("a.tif"), labels)


def test_overwrite_replaces_its_own_folder_only(workdir, cli):
    assert cli(f"{COMMAND} -o a.zarr").status == 0
    assert cli(f"{COMMAND} -o a.zarr --overwrite --region 0,0,600,600").status == 0
    assert zarr.open("a.zarr/0").shape == (600, 600)
    Path("a.zarr/notes.txt").write_text("mine")
    assert "never replaced" in cli(f"{COMMAND} -o a.zarr --overwrite").err


@pytest.fixture
def bad_files(workdir, scene):
    for name in ("image.tif", "strokes.png"):
        content = Path(name).read_bytes()
        Path(f"cut-{name}").write_bytes(content[: len(content) // 2])
    Image.fromarray(scene.image).save("image.jpg")
    Path("cut.jpg").write_bytes(Path("image.jpg").read_bytes()[:20_000])
    Image.fromarray(0 * scene.scribbles).save("none.png")
    Image.fromarray(np.minimum(scene.scribbles, 1)).save("one.png")
    Image.fromarray(scene.scribbles[:50]).save("small.png")
    points = [scenes.feature("Point", [9000, 9000], name) for name in "ab"]
    Path("far.geojson").write_text(str(points).replace("'", '"'))
    Path("taken.png").write_text("mine")
    Path("empty.tif").touch()
    Path("folder.zarr").mkdir()
    os.link("image.tif", "link.tif")
    return workdir


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("absent.tif strokes.png -o a.png", "absent.tif does not exist"),
        ("image.tif absent.geojson -o a.png", "absent.geojson does not exist"),
        ("cut-image.tif strokes.png -o a.png", "truncated"),
        ("cut.jpg strokes.png -o a.png", "truncated"),
        ("image.tif cut-strokes.png -o a.png", "truncated"),
        ("empty.tif strokes.png -o a.png", "empty"),
        ("folder.zarr strokes.png -o a.png", "not a zarr"),
        ("image.tif none.png -o a.png", "no strokes"),
        ("image.tif one.png -o a.png", "only one class"),
        ("image.tif far.geojson -o a.png", "2 off the image"),
        ("image.tif far.geojson -o a.png --class-field kind", "in the property 'kind'"),
        ("image.tif strokes.png -o a.png --split 2", "--instances"),
        ("far.geojson image.tif -o a.png", "holds annotations"),
        ("image.tif small.png -o a.png", "(50, 1100), but the image has (700, 1100)"),
        ("strokes.png image.tif -o a.png", "very many colours"),
        ("image.tif strokes.png -o a.png -o taken.png", "--overwrite"),
        ("image.tif strokes.png -o strokes.png --overwrite", "would alter"),
        ("image.tif strokes.png -o link.tif --overwrite", "would alter"),
        ("image.tif strokes.png -o folder.zarr --overwrite", "never replaced"),
        ("image.tif strokes.png -o taken.png/a.png", "not a writable folder"),
        ("image.tif strokes.png -o a.png -o a.png", "twice"),
        ("image.tif strokes.png -o a.bmp", "must end in"),
        ("image.tif strokes.png -o a.png --index taken.png", "not an index"),
        ("image.tif strokes.png -o a.png --delta 0", "--delta"),
        ("image.tif strokes.png -o a.png --class-field name", "--class-field is for annotations"),
        ("image.tif far.geojson -o a.png --unlabelled 3", "--unlabelled is for masks"),
        ("image.tif strokes.png -o a.png --unfamiliarity b.png", ".zarr or .tif"),
        ("image.tif strokes.png -o a.png --tile 0", "--tile"),
        ("image.tif strokes.png -o a.png --level 3", "levels 0 to 0"),
        ("image.tif strokes.png -o a.png --mpp 1", "no pixel size"),
        ("image.tif strokes.png -o a.png --scheduler gpu", "--scheduler"),
    ],
)
def test_bad_input_exits_2_and_touches_nothing(bad_files, cli, arguments, cause):
    before = scenes.files_in(bad_files)
    outcome = cli(f"segment {arguments}")
    assert (outcome.status, outcome.out) == (2, "")
    assert cause in outcome.err.splitlines()[-1]
    assert scenes.files_in(bad_files) == before


def test_info(workdir, cli, scene):
    assert cli("info image.tif --json").json["shape"] == [700, 1100]
    assert (
        cli("info strokes.png --json").json["classes"][2]["pixels"] == (scene.scribbles == 3).sum()
    )
    made = cli("index image.tif -o kept --json").json
    assert cli("info kept --json").json["representatives"] == made["representatives"]
    assert "finished: yes" in cli("info kept").out


def test_the_skin_slide(data, cli, tmp_path):
    slide, strokes = (
        data / "formats/wsi/CMU-1-Small-Region.svs",
        data / "other/skin-slide/scribbles.geojson",
    )
    summary = cli("segment", slide, strokes, "-o", tmp_path / "skin.png", "--json").json
    assert [c["name"] for c in summary["classes"]] == ["Dermis", "Epidermis", "Glass", "Keratin"]
    labels = np.asarray(Image.open(tmp_path / "skin.png"))
    unscribbled = {(1400, 2700): 1, (1150, 1050): 2, (200, 2700): 3, (1250, 1790): 4}
    assert {(x, y): labels[y, x] for x, y in unscribbled} == unscribbled


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_the_viewer_says_when_there_is_no_display(workdir, cli, monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM", "NAPARI_ASYNC"):
        monkeypatch.setenv(name, "")
    outcome = cli("view image.tif --napari")
    assert (outcome.status, "no display" in outcome.err) == (2, True)


def test_a_dry_run_warns_of_too_little_memory(workdir, cli, monkeypatch):
    command = "segment image.tif strokes.png -o a.png --dry-run --workers 1 --json"
    assert cli(command).json["warning"] is None
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "300")
    assert "ask for more memory" in cli(command).json["warning"]
