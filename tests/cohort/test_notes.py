"""What a run leaves out or mixes is said."""

import json

import numpy as np
from PIL import Image

import tiledseg
from tests import scenes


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
