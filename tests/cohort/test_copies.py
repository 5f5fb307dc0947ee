"""A study that is copied without its files' times, and images that fail or leave."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile

import tiledseg
from tests import scenes
from tiledseg.browser.access import Access
from tiledseg.browser.folder import Folder
from tiledseg.cohort.recipes import has_learned
from tiledseg.cohort.study import Study
from tiledseg.options.groups import Options

SCENE = scenes.halves()
APPLY = "apply m.tsmodel a.tif b.tif -o out --format tif,zarr"


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch, cli):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    for name in "ab":
        tifffile.imwrite(f"{name}.tif", SCENE.image)
    lines = [scenes.feature("LineString", [[x, 5], [x, 90]], n) for n, x in (("1", 9), ("2", 120))]
    Path("a.geojson").write_text(json.dumps(scenes.collection(*lines)))
    assert cli("train --pair a.tif a.geojson -o m.tsmodel").status == 0
    assert cli(APPLY).status == 0


def enter_a_copy():
    os.chdir(shutil.copytree(".", "../there", copy_function=shutil.copyfile))


def test_a_copy_resumes_and_is_never_stale(cli):
    Study("out").judge(os.path.abspath("a.tif"), "accepted")
    enter_a_copy()
    tifffile.imwrite("b.tif", SCENE.image[:, ::-1])  # Of the same size, so only its time tells.
    assert Study("out").verdicts() == {os.path.abspath("a.tif"): "accepted"}
    assert has_learned(*map(os.path.abspath, ("m.tsmodel", "a.tif", "a.geojson")))
    assert cli(APPLY).status == 0
    np.testing.assert_array_equal(tifffile.imread("out/b.labels.tif"), SCENE.truth[:, ::-1])
    assert len(cli(f"{APPLY} --json").json["skipped"]) == 2


def test_a_copy_still_guards_edited_outputs_and_other_settings(cli):
    enter_a_copy()
    assert "--overwrite" in cli(f"{APPLY} --min-area 5").err
    Path("out/b.places.geojson").write_text("mine")
    assert "b.places.geojson exists" in cli(APPLY).err


def test_copied_results_of_images_that_stay_are_skipped_and_take_another_format(cli):
    os.mkdir("../far")
    outputs = shutil.copytree("out", "../far/out", copy_function=shutil.copyfile)
    assert Study("out").is_copy is False
    assert len(cli(f"apply m.tsmodel b.tif -o {outputs} --format tif --json").json["skipped"]) == 1
    assert cli(f"apply m.tsmodel b.tif -o {outputs} --format csv").status == 0


def test_a_copy_does_not_hide_edits_that_the_results_lack():
    square = scenes.feature("Polygon", scenes.rectangle(0, 0, 9, 9), "Ignore*")
    Path("b.tif.edits.geojson").write_text(json.dumps(scenes.collection(square)))
    enter_a_copy()
    os.utime("b.tif.edits.geojson", (1, 1))
    assert Folder(os.path.abspath("out"), Access([os.getcwd()]), Options()).is_outdated()


@pytest.mark.filterwarnings("ignore:.*b.tif failed")
def test_an_image_that_fails_does_not_keep_an_earlier_models_outputs():
    os.remove("b.tif")
    images = ["a.tif", "b.tif"]
    assert tiledseg.apply("m.tsmodel", images, "out", overwrite=True).failed
    assert Path("out/b.labels.tif").exists()  # It is this model's, and in the table.

    model = tiledseg.train([(SCENE.image, np.uint8([0, 2, 1])[SCENE.scribbles])])
    with pytest.warns(UserWarning, match="outdated/: b"):
        cohort = tiledseg.apply(model, images, "out", overwrite=True)
    assert {row["image"] for row in cohort.rows} == {"a"}
    assert not list(Path("out").glob("b.*"))
    np.testing.assert_array_equal(tifffile.imread("out/outdated/b.labels.tif"), SCENE.truth)


def test_an_image_that_has_changed_and_fails_leaves_the_table():
    os.truncate("b.tif", 100)
    with pytest.warns(UserWarning, match="b.tif failed"), pytest.warns(match="outdated/: b"):
        cohort = tiledseg.apply("m.tsmodel", ["a.tif", "b.tif"], "out", overwrite=True)
    assert {row["image"] for row in cohort.rows} == {"a"}


def images_in_the_table(*images):
    return {row["image"] for row in tiledseg.apply("m.tsmodel", images, "out").rows}


@pytest.mark.filterwarnings("ignore:cohort.csv lacks")
def test_a_renamed_image_counts_once_and_an_archived_one_stays():
    enter_a_copy()
    os.rename("b.tif", "c.tif")
    assert images_in_the_table("c.tif") == {"a", "c"}
    tifffile.imwrite("d.tif", SCENE.image[:, :100])
    images_in_the_table("d.tif")
    os.remove("d.tif")
    assert images_in_the_table("c.tif") == {"a", "c", "d"}


def test_a_replaced_image_leaves_the_table_until_it_is_labelled_again():
    tifffile.imwrite("b.tif", SCENE.image[:, :100])
    assert Folder(os.path.abspath("out"), Access([os.getcwd()]), Options()).is_outdated()
    with pytest.warns(UserWarning, match="replaced or renamed: b"):
        assert images_in_the_table("a.tif") == {"a"}
    assert len(tiledseg.apply("m.tsmodel", ["b.tif"], "out", overwrite=True).rows) == 4


def test_a_replaced_band_is_a_replaced_image():
    for number in range(3):
        tifffile.imwrite(f"scene_B{number}.tif", SCENE.image[..., number])
    assert len(tiledseg.apply("m.tsmodel", ["scene_B*.tif"], "out", axes="cyx").rows) == 6
    tifffile.imwrite("scene_B1.tif", SCENE.image[::-1, :, 1], compression="zlib")
    with pytest.warns(UserWarning, match="replaced or renamed"):
        assert images_in_the_table("a.tif") == {"a", "b"}


def test_an_image_leaves_the_study_with_the_last_of_its_outputs():
    shutil.rmtree("out/b.labels.ome.zarr")
    assert images_in_the_table("a.tif") == {"a", "b"}
    for path in Path("out").glob("b.*"):
        path.unlink()
    assert images_in_the_table("a.tif") == {"a"}


@pytest.mark.parametrize("name", ["cohort.csv", "cohort.xlsx"])
def test_an_edited_table_is_replaced_only_when_that_is_asked_for(name, cli):
    assert cli(f"{APPLY},xlsx").status == 0
    with open(f"out/{name}", "ab") as file:
        file.write(b"my note")
    assert f"{name} has been changed" in cli(APPLY).err
    assert Path("out", name).read_bytes().endswith(b"my note")
    assert cli(f"{APPLY} --overwrite").status == 0
    assert cli(APPLY).status == 0


def test_a_refusal_says_what_has_changed(cli):
    assert "settings, regions or edits have changed" in cli(f"{APPLY} --min-area 5").err
    os.utime("b.tif", (1, 1))
    assert "its image has changed" in cli(APPLY).err
