"""A folder as a study, by the requests that its page sends."""

import csv
import itertools
import json
import time
from pathlib import Path

import numpy as np
import pytest
import tifffile

import tiledseg
from tests import scenes
from tiledseg.browser import checks
from tiledseg.browser.access import OutsideError
from tiledseg.browser.requests import Request
from tiledseg.browser.workspace import Start, Workspace
from tiledseg.cohort.recipes import training_of
from tiledseg.cohort.records import image_records

SCENE = scenes.halves()
NUMBERS = itertools.count()


class Page:
    def __init__(self, folder):
        self.workspace = Workspace(Start(str(folder)))

    def act(self, action, **values):
        self.workspace.act(self.request(action=action, id=str(next(NUMBERS)), **values))

    def request(self, **values):
        return Request({"folder": ".", **values})

    def draw(self, image, name, x, kind="strokes"):
        shape = {"tool": "rectangle", "points": [[x, 10], [x + 2, 80]], "extent": [[128, 96]]}
        self.act("draw", image=image, name=name, kind=kind, time=0, z=0, **shape)

    def settled(self):
        folder = self.workspace.folder(".")
        while (stamp := folder.stamp()).endswith("running"):
            time.sleep(0.01)
        state = folder.state(stamp)
        assert not state["failures"]
        return state

    def review(self, image):
        self.act("open", image=image, isReview=True)
        document = self.workspace.document(self.request(image=image, isReview=True))
        while document.session.is_running():
            time.sleep(0.01)
        return document

    def train(self):
        self.act("train")
        state = self.settled()
        return state, [Path(image).name for image, _ in training_of(state["model"])["pairs"]]


@pytest.fixture
def page(tmp_path, monkeypatch):
    (folder := tmp_path / "study").mkdir()
    monkeypatch.chdir(folder)
    page = Page(folder)
    yield page
    page.workspace.close()


def test_one_class_leaves_an_unfamiliar_image_first_in_review(page):
    tifffile.imwrite("a.tif", SCENE.image)
    tifffile.imwrite("like.tif", scenes.halves(seed=1).image)
    greens = np.array([(0, 0, 0), (20, 200, 40), (30, 170, 40)])[SCENE.truth]
    noise = np.random.default_rng(0).normal(0, 3, greens.shape)
    tifffile.imwrite("new.tif", (greens + noise).astype("u1"))
    page.draw("a.tif", "Right", 110)
    for image in ("a.tif", "like.tif", "new.tif"):
        page.draw(image, "Left", 10)

    def taught():
        records = image_records(str(Path("tiledseg-results").absolute()))
        return sorted(stem for stem, record in records.items() if record["is_training"])

    state, _ = page.train()
    assert taught() == ["a", "like", "new"]
    assert any(
        "new.tif.strokes.geojson have almost only one class" in text for text in state["warnings"]
    )
    assert state["images"][0]["name"] == "new.tif"

    page.draw("new.tif", "Right", 110)
    assert page.review("new.tif").state()["isPreview"]
    state, _ = page.train()
    assert not any("only one class" in text for text in state["warnings"])


def test_an_edit_does_not_make_edits_of_other_files_named_after_an_image(page):
    for name in "ab":
        tifffile.imwrite(f"{name}.tif", SCENE.image)
    wrong = scenes.feature("Polygon", scenes.rectangle(0, 0, 30, 30), "Right")
    Path("a.geojson").write_text(json.dumps(scenes.collection(wrong)))
    page.draw("a.tif", "Left", 10)
    page.draw("a.tif", "Right", 110)
    page.draw("b.tif", "Ignore*", 50, kind="edits")
    state, _ = page.train()
    (image,) = (one for one in state["images"] if one["name"] == "a.tif")
    assert [share["percent"] for share in image["shares"]] == [50, 50]
    assert not state["warnings"]


def write_two_series(path):
    with tifffile.TiffWriter(path, ome=True) as file:
        file.write(SCENE.image)
        file.write(SCENE.image[:, ::-1])


def test_each_series_of_a_file_is_drawn_on_reviewed_and_checked(page, cli):
    write_two_series("two.ome.tif")
    assert page.workspace.thumbnail(page.request(image="two.ome.tif")) is None
    first, second = (image["path"] for image in page.settled()["images"])
    assert page.workspace.thumbnail(page.request(image=second))
    page.draw(second, "Left", 110)
    page.draw(second, "Right", 10)
    assert [image["drawn"] for image in Page(Path.cwd()).settled()["images"]] == [
        [],
        ["Left", "Right"],
    ]
    page.train()

    document = page.review(second)
    assert document.state()["image"]["path"] == second
    np.testing.assert_array_equal(document.session.solved().labels, SCENE.truth[:, ::-1])
    page.draw(second, "Ignore*", 50, kind="edits")
    page.act("judge", image=second, verdict="accepted")
    page.settled()
    with open("tiledseg-results/cohort.csv") as file:
        assert [r["image"] for r in csv.DictReader(file) if r["name"] == "Ignore*"] == ["two.s1"]
    with open("tiledseg-results/review.csv") as file:
        verdicts = {row["image"]: row["verdict"] for row in csv.DictReader(file)}
    assert verdicts == {"two": "", "two.s1": "accepted"}

    page.act("sample", image=second, isReview=True)
    page.settled()
    points = checks.points(page.review(second))["points"]
    assert {point["image"] for point in points} == {first, second}

    strokes = "two.ome.tif.s1.strokes.geojson"
    assert cli("train", "--pair", second, strokes, "-o", "again").status == 0
    labels = tiledseg.open_model("again").apply("two.ome.tif", series=0).labels
    np.testing.assert_array_equal(labels, SCENE.truth)


def test_a_series_of_a_link_that_leads_out_is_refused(page):
    write_two_series("../outside.ome.tif")
    Path("link.ome.tif").symlink_to("../outside.ome.tif")
    with pytest.raises(OutsideError):
        page.act("open", image="link.ome.tif|series=1")


def test_files_of_one_name_with_several_series_clash_across_batches(page):
    model = tiledseg.train([(SCENE.image, SCENE.scribbles)])
    for path in ("two.ome.tif", "../two.ome.tif"):
        write_two_series(path)
    tiledseg.apply(model, ["two.ome.tif"], "out")
    with pytest.raises(tiledseg.InputError, match="same outputs"):
        tiledseg.apply(model, ["../two.ome.tif"], "out", overwrite=True)
