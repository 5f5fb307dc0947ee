"""Models and cohorts of format 2, whose release matched every image's exposure."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import zarr
from PIL import Image

import tiledseg
from tiledseg import old_formats
from tiledseg.cohort.recipes import training_of
from tiledseg.cohort.study import Study
from tiledseg.jobs.trained import hash_of

# What that release found for the picture `stained`, by the degree that training had chosen.
RELEASED = {
    0.0: ([1, 1, 1], [0, 0, 0]),
    0.5: ([1.078102, 1.178083, 1.125157], [-7.385402, -8.634416, -7.936983]),
    1.0: ([1.110514, 1.251986, 1.177096], [-10.450300, -12.217647, -11.230783]),
}


@pytest.fixture
def stained(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format-2.zip"), tmp_path)
    image = np.dstack(tiledseg.open_index(tmp_path / "index").pixels.compute())
    return (image * [0.9, 0.8, 0.85] + 10).astype("u1")


def model_with(path, **changed):
    """Open the stored model as if it had been written with some other arrays."""
    group = zarr.open_group(path)
    for name, values in changed.items():
        group.create_array(name, data=np.array(values, float), overwrite=True)
    record = group.attrs["tiledseg"]
    facts = ("kind", "format", "name", "arrays")
    settings = {key: value for key, value in record.items() if key not in facts}
    arrays = {name: group[name][:] for name in record["arrays"]}
    group.attrs["tiledseg"] = record | {"name": hash_of(settings, arrays)}
    return tiledseg.open_model(path)


def warnings_of(model, image, **options):
    events = []
    model.apply(image, progress=events.append, **options)
    return " ".join(e.text for e in events if isinstance(e, tiledseg.Note) and e.is_warning)


@pytest.mark.filterwarnings("ignore:This model was trained to leave")
@pytest.mark.parametrize("degree", RELEASED)
def test_always_gives_the_released_exposure_even_after_saving(degree, stained, tmp_path):
    model = model_with(tmp_path / "model", adaptation=[degree, 0])
    model.save(tmp_path / "again")
    for opened in (model, tiledseg.open_model(tmp_path / "again")):
        (frame,) = opened.apply(stained, adapt="always")._labelled.frames
        exposure = frame.source.chunked.exposure
        np.testing.assert_allclose([exposure.gain, exposure.offset], RELEASED[degree], atol=1e-4)


def test_always_says_when_a_model_matches_nothing(stained, tmp_path):
    model = model_with(tmp_path / "model", adaptation=[0, 0])
    assert "train again" in warnings_of(model, stained, adapt="always")


def test_the_default_warns_of_a_model_that_learned_from_matched_images(stained, tmp_path):
    assert "earlier release" not in warnings_of(tiledseg.open_model(tmp_path / "model"), stained)
    of_two = model_with(tmp_path / "model", by_image=[0.9, 0.9])
    assert "earlier release" in warnings_of(of_two, stained)
    assert not warnings_of(of_two, stained, adapt="always")
    strokes = np.load(tmp_path / "strokes.npy")
    assert not warnings_of(tiledseg.train([(stained, strokes)] * 2), stained)


def write_cohort_of_that_release(study, pixels):
    """Label a picture, and rewrite the records as that release had them, with whole paths."""
    picture = str(study / "a.png")
    Image.fromarray(pixels).save(picture)
    model = tiledseg.open_model(study / "model")
    tiledseg.apply(model, [picture], study / "out", min_area=5)
    path = study / "out/.tiledseg/images/a.json"
    record = json.loads(path.read_text())
    job = old_formats.cohort_job(record["job"], picture, model.classes)
    del record["checksums"]
    path.write_text(json.dumps(record | {"image": picture, "job": job, "settings": "a hash"}))
    applying = {"model": str(study / "model"), "options": {"min_area": 5}}
    (study / "out/.tiledseg/applying.json").write_text(json.dumps(applying))
    pairs = [[picture, str(study / "strokes.npy")]]
    training = {"pairs": pairs, "options": {}, "name": record["model"]}
    (study / ".model.pairs.json").write_text(json.dumps(training))


def resume(study, **options):
    return tiledseg.apply(study / "model", [study / "a.png"], study / "out", min_area=5, **options)


@pytest.mark.filterwarnings("ignore:cohort.csv also has", "ignore:The exposure of")
@pytest.mark.parametrize("adapt", [None, "always"])
def test_a_cohort_of_that_release_resumes(adapt, stained, tmp_path):
    write_cohort_of_that_release(tmp_path, stained)
    assert not resume(tmp_path, adapt=adapt).applied
    with pytest.raises(tiledseg.InputError, match="exists"):
        resume(tmp_path, adapt="never")


@pytest.mark.filterwarnings("ignore:cohort.csv also has", "ignore:The exposure of")
@pytest.mark.parametrize("carry", [shutil.copytree, shutil.move])
@pytest.mark.parametrize("was_resumed", [False, True])
def test_a_study_of_that_release_moves(carry, was_resumed, stained, tmp_path, tmp_path_factory):
    write_cohort_of_that_release(tmp_path, stained)
    if was_resumed:
        resume(tmp_path)
    there = Path(carry(tmp_path, tmp_path_factory.mktemp("far") / "study"))
    study = Study(there / "out")
    assert study.model == str(there / "model")
    assert list(study.rows) == [str(there / "a.png")]
    assert training_of(study.model)["pairs"] == [[str(there / "a.png"), str(there / "strokes.npy")]]
    for _ in range(2):
        assert resume(there).skipped == [str(there / "a.png")]
