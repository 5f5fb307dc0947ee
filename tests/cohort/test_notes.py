"""What a run leaves out or mixes is said."""

import dataclasses
import json

import numpy as np
from PIL import Image

import tiledseg
from tests import scenes
from tiledseg.cohort.folder import CohortFolder
from tiledseg.options.declare import option
from tiledseg.options.groups import Options, OutputOptions, ResultOptions


def texts(events):
    return [event.text for event in events if isinstance(event, tiledseg.Note)]


def test_truth_without_a_label_is_counted(tmp_path):
    truth = np.ones((40, 50), "u1") + (np.arange(50) > 20)
    Image.fromarray(truth * (np.arange(40) >= 10)[:, None]).save(tmp_path / "labels.png")
    events = []
    report = tiledseg.evaluate(tmp_path / "labels.png", truth, progress=events.append)
    assert report.confusion.sum() == 1500
    assert texts(events) == ["500 pixels of the truth have no label, or are excluded."]


def test_a_cohort_names_other_settings_and_stray_edits(tmp_path):
    movie, _ = scenes.colonies(0)
    images, events = [tmp_path / f"{name}.png" for name in "ab"], []
    for path, frame in zip(images, movie, strict=False):
        Image.fromarray(frame).save(path)
    model = tiledseg.train([(images[0], scenes.colony_strokes(0))])
    (edits := tmp_path / "edits").mkdir()
    for name in ("b", "typo"):
        (edits / f"{name}.geojson").write_text(json.dumps(scenes.colony_strokes(0)))
    tiledseg.apply(model, images[:1], tmp_path / "out", min_area=5)
    tiledseg.apply(
        model, images[1:], tmp_path / "out", min_area=9, edits=edits, progress=events.append
    )
    assert texts(events)[-2:] == [
        "cohort.csv also has images that were labelled with other settings: a",
        "These edits are named after no image: typo.geojson",
    ]


def test_any_clean_up_option_makes_images_unlike_and_colours_do_not(tmp_path, monkeypatch):
    new_option = [("smooth", int, option("Round the outlines."))]
    wider = dataclasses.make_dataclass("Wider", new_option, bases=(ResultOptions,), frozen=True)
    options = dataclasses.make_dataclass("All", [], bases=(wider, Options), frozen=True)
    monkeypatch.setattr("tiledseg.cohort.folder.ResultOptions", wider)
    scene = scenes.halves()
    model = tiledseg.train([(scene.image, scene.scribbles)])._trained

    def settings(**given):
        folder = CohortFolder(model, str(tmp_path), [], options(**given), OutputOptions(), False)
        return folder._settings()

    assert settings(smooth=2) != settings()
    assert settings(fill_holes=2) != settings()
    assert settings(colours={"1": "red"}) == settings()
