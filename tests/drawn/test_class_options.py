"""An option for scribbles acts or is reported, and `evaluate` says how it paired the classes."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import tiledseg
from tests import scenes
from tests.scenes import feature, raster_of
from tiledseg import InputError

FLAT = scenes.halves()
IMAGE = tiledseg.open_image(FLAT.image)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def result():
    return tiledseg.segment(IMAGE, lines("Stroma", "Tumor"))


def lines(*names):
    columns = zip(names, (16, 112, 100), strict=False)
    return [feature("LineString", [[x, 5], [x, 90]], name) for name, x in columns]


def with_notes(function, *arguments, **options):
    events = []
    found = function(*arguments, progress=events.append, **options)
    return found, " ".join(event.text for event in events if isinstance(event, tiledseg.Note))


def test_a_mask_s_zero_is_a_class_once_it_is_named():
    mask = scenes.write_geotiff("mask.tif", (FLAT.scribbles - np.uint8(1))[None], nodata=255)
    Image.fromarray(FLAT.truth).save("labels.png")
    for pins in ({"0": 1, "1": 2}, {0: 1, 1: 2}):
        result = tiledseg.segment(IMAGE, mask, classes=pins)
        np.testing.assert_array_equal(result.labels, FLAT.truth)
        assert tiledseg.train([(FLAT.image, mask)], classes=pins).classes == result.classes
        scores = tiledseg.evaluate("labels.png", mask, classes=pins)
        assert scores.confusion.tolist() == [[96, 0], [0, 96]]
    scores = tiledseg.evaluate("labels.png", FLAT.truth - 1, classes=pins, exclude=FLAT.scribbles)
    assert scores.confusion.trace() == scores.confusion.sum() == (FLAT.scribbles == 0).sum()
    named = tiledseg.read_strokes(mask, IMAGE, classes={"Cell": 1}, unlabelled=255)
    assert [(c.name, c.value) for c in named.classes] == [("Cell", 1), ("0", 2)]


COCO = {
    "images": [{"id": 1, "file_name": "a.png"}],
    "categories": [{"id": 1, "name": "1"}],
    "annotations": [{"image_id": 1, "category_id": 1, "segmentation": [[0, 0, 9, 0, 9, 9]]}],
}
SOURCES = {"strokes": FLAT.scribbles, "dense": FLAT.truth, "lines": lines("1", "2"), "coco": COCO}
OPTIONS = [
    {"classes": {"0": 3, "1": 1, "2": 2}},
    {"classes": {"1": 1, "2": 2, "Fat": 3}},
    {"classes": {"0": 3, "1": 1, "2": 2}, "unlabelled": 0},
    {"classes": {"1": 0}},
    {"unlabelled": 9},
    {"layer": "other"},
    {"class_field": "other"},
]


@pytest.mark.parametrize(("source", "options"), list(itertools.product(SOURCES, OPTIONS)))
def test_every_option_changes_something_or_is_reported(source, options):
    Image.fromarray(FLAT.truth).save("labels.png")

    def strokes(**options):
        return raster_of(tiledseg.read_strokes(SOURCES[source], IMAGE, fewest_classes=1, **options))

    def matrix(**options):
        return tiledseg.evaluate("labels.png", SOURCES[source], **options).confusion

    for read in (strokes, matrix):
        try:
            found, said = with_notes(read, **options)
        except InputError as error:
            found, said = read(), str(error)
        assert any(f"`{name}=" in said for name in options) or not np.array_equal(found, read())


def test_a_pinned_class_on_any_frame_is_not_reported():
    movie = np.stack([FLAT.image[..., 0]] * 2)
    points = [feature("Point", [16, 5], "a"), feature("Point", [112, 5], "b", {"z": 0, "t": 1})]
    options = {"axes": "tyx", "time": "all", "classes": {"a": 1, "b": 2, "c": 3}}
    _, said = with_notes(tiledseg.segment, movie, points, **options)
    assert "`classes=` names 'c', with no pixel in the strokes." in said
    assert said.count("`classes=`") == 1


def test_a_layer_is_not_for_the_edits_or_a_path_that_names_one():
    with pytest.raises(InputError, match="a mask has no layers"):
        tiledseg.segment(IMAGE, FLAT.scribbles, edits=lines("1"), layer="a")
    with pytest.raises(InputError, match="already names a layer"):
        tiledseg.read_strokes("a.gpkg|layername=a", IMAGE, layer="b")


@pytest.mark.parametrize(
    ("truth", "pins", "by", "note"),
    [
        (lines("Stroma", "Tumor"), None, "name", ""),
        (lines("stroma", "tumor."), None, "spelling", "by spelling: 'stroma' with 'Stroma'"),
        (FLAT.truth, None, "value", "by value: '1' with 'Stroma', '2' with 'Tumor'"),
        (3 - FLAT.truth, {"2": 1, "1": 2}, "classes", ""),
        (3 - FLAT.truth, {"Tumor": 1, "Stroma": 2}, "classes", ""),
    ],
)
def test_a_guess_is_said(truth, pins, by, note, result):
    scores, said = with_notes(tiledseg.evaluate, result, truth, classes=pins)
    assert scores.overall_accuracy == 1
    assert {pair["by"] for pair in scores.summary()["pairing"]} == {by}
    assert note in said
    assert bool(note) == bool(said)


@pytest.mark.parametrize(
    ("truth", "options", "cause"),
    [
        (3 - FLAT.truth, {}, "in another order"),
        (lines("Stroma", "Tumor", "tumor"), {}, "both 'Tumor' and 'tumor'"),
        (lines("Stroma", "1"), {}, "both '1' and 'Stroma'"),
        (FLAT.truth - 1, {"classes": {"0": 1}}, "both '0' and '1'"),
        (FLAT.truth - 1, {"unlabelled": 255}, "'0' and 'Tumor' would be left over"),
        (lines("a", "Tumor"), {"classes": {"a": 5}}, "gives 'a' the value 5"),
    ],
)
def test_a_doubtful_pairing_is_refused(truth, options, cause, result):
    with pytest.raises(InputError, match=cause):
        tiledseg.evaluate(result, truth, **options)


def test_what_is_not_scored_as_drawn_is_said(result):
    truth = [*lines("Stroma", "Fat"), feature("Point", [1, 1])]
    scores, said = with_notes(tiledseg.evaluate, result, truth)
    assert scores.overall_accuracy == 0.5
    assert "no class for the truth's 'Fat'" in said
    assert "Skipped in the truth: 1 without a class." in said


def test_results_are_compared_by_their_names_and_not_their_values(result, cli):
    other = tiledseg.segment(IMAGE, lines("Stroma", "Tumor"), classes={"Stroma": 2, "Tumor": 1})
    for folder in ("results", "truths"):
        Path(folder).mkdir()
    result.save("results/a.tif")
    other.save("results/b.tif")
    assert tiledseg.evaluate("results/a.tif", "results/b.tif").overall_accuracy == 1
    Image.fromarray(FLAT.truth).save("truths/a.png")
    shown = cli("evaluate results truths")
    assert "a: Paired" in shown.err
    assert "the truth's 2 is the result's Tumor, by value" in shown.out
    Image.fromarray(3 - FLAT.truth).save("truths/b.png")
    assert "'1' is 'Stroma' in a, but 'Tumor' in b" in cli("evaluate results truths").err
    Path("truths/b.png").unlink()
    Path("truths/b.tif.geojson").write_text(json.dumps(lines("Stroma", "Tumor")))
    assert list(cli("evaluate results truths --json").json["images"]) == ["a", "b"]
