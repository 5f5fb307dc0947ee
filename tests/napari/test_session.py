import shlex
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
import tifffile

import tiledseg
from tests import scenes
from tiledseg.napari.session import Areas, Picture, Session, Shown
from tiledseg.progress import Note

SCENE = scenes.halves((600, 1100))


@pytest.fixture
def image(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tifffile.imwrite("image.tif", SCENE.image)
    return tmp_path / "image.tif"


def events(session, kind=object):
    while session.is_busy:
        time.sleep(0.01)
    found = [session.events.get() for _ in range(session.events.qsize())]
    return [event for event in found if isinstance(event, kind)]


def draw(session, **columns):
    for name, x in columns.items():
        shapes = [mark.shape for mark in session.sketch.marks]
        line = ("path", np.array([[20.0, x], [200, x]]))
        session.sketch.update([*shapes, line], session.sketch.add_class(name))
        session.solve()


def test_a_newer_stroke_supersedes_a_solve(image):
    session = Session(image)
    session.start()
    draw(session, a=50, b=1000)
    draw(session, a=90)
    found = events(session)
    (picture,) = (event for event in found if isinstance(event, Picture))
    (shown,) = (event for event in found if isinstance(event, Shown))
    assert [level.shape[1:] for level in picture.levels] == [level.shape for level in shown.levels]
    np.testing.assert_array_equal(np.dstack(picture.levels[2].compute()), SCENE.image[::4, ::4])
    assert np.mean(shown.levels[0].compute() == SCENE.truth) > 0.99
    (areas,) = (event for event in found if isinstance(event, Areas))
    assert areas.texts["a"].startswith(("about 49", "about 50"))


def test_cancelled_indexing_resumes(image):
    session = Session(image)
    session.start()
    session.cancel()
    assert "Cancelled" in events(session, Note)[-1].text
    session.start()
    assert "Draw strokes" in events(session, Note)[-1].text


def test_the_command_gives_the_export(image, cli):
    session = Session(
        image, options={"region": [8, 8, 1050, 500], "channels": [0, 2], "spacing": [0.5], "mpp": 1}
    )
    session.start()
    draw(session, a=50, b=500)
    session.solve("objects")
    session.export("a b.tif")
    assert events(session, Note)[-1].text == "Wrote a b.tif"
    assert cli(*shlex.split(session.command("c d.tif"))[1:], "--json").json["tiles_indexed"] == 0
    np.testing.assert_array_equal(tifffile.imread("a b.tif"), tifffile.imread("c d.tif"))
    session.export("a b.tif")
    assert "exists" in events(session, Note)[-1].text


def test_an_index_from_elsewhere_opens_on_the_images_new_path(image, tmp_path):
    tiledseg.build_index(image, "cluster.tsindex", channels=[1]).id_pyramid()
    shutil.move(image, "moved.tif")
    before = scenes.files_in(tmp_path / "cluster.tsindex")
    del before[tmp_path / "cluster.tsindex/verified.json"]  # It follows the image.
    session = Session("moved.tif", index="cluster.tsindex")
    session.start()
    draw(session, a=50, b=1000)
    assert np.mean(events(session, Shown)[-1].levels[0].compute() == SCENE.truth) > 0.99

    tifffile.imwrite("other.tif", SCENE.image[::-1])
    session = Session("other.tif", index="cluster.tsindex")
    session.start()
    assert "out of date" in events(session, Note)[-1].text
    assert before.items() < scenes.files_in(tmp_path / "cluster.tsindex").items()


def test_the_core_imports_no_qt():
    code = "import sys, tiledseg.cli.view; assert not {'qtpy', 'napari'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
