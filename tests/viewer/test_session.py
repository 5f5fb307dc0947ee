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
from tiledseg.box import Box
from tiledseg.options.groups import Options
from tiledseg.progress import Note, silent
from tiledseg.viewer.drawing import brush_area
from tiledseg.viewer.events import Figures, Picture, Shown
from tiledseg.viewer.refining import RefiningPyramid, Viewport
from tiledseg.viewer.session import Session

SCENE = scenes.halves((600, 1100))
WHOLE = Viewport(0, Box.of_shape((1, 600, 1100)), 0)


@pytest.fixture
def image(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tifffile.imwrite("image.tif", SCENE.image)
    return tmp_path / "image.tif"


def events(session, kind=object):
    while session.is_running():
        time.sleep(0.01)
    found = [session.events.get() for _ in range(session.events.qsize())]
    return [event for event in found if isinstance(event, kind)]


def draw(session, time=0, **columns):
    for name, x in columns.items():
        area = brush_area(np.array([[x, 20.0], [x, 200]]), 3)
        session.drawing.paint("strokes", name, area, (time, 0))
        session.solve()


def test_a_newer_stroke_supersedes_a_solve(image):
    session = Session(image)
    session.screen.look_at(WHOLE)
    session.start()
    draw(session, a=50, b=1000)
    draw(session, a=90)
    found = events(session)
    assert found.count(Picture()) == 1
    (shown,) = (event for event in found if isinstance(event, Shown))
    assert [level.shape[1:] for level in session.picture.arrays()] == [
        level.shape for level in shown.levels
    ]
    np.testing.assert_array_equal(
        np.dstack(session.picture.arrays()[2].compute()), SCENE.image[::4, ::4]
    )
    assert np.mean(shown.levels[0][:] == SCENE.truth) > 0.99
    (figures,) = (event for event in found if isinstance(event, Figures))
    assert (figures.shares["a"], figures.scores["b"]) == (pytest.approx(0.5, abs=0.01), None)


@pytest.fixture(scope="module")
def wide():
    """An index of a noisy image, and strokes that lie only in its last three columns of chunks."""
    scene = scenes.tissue((700, 3072))
    noisy = (scene.image + np.random.default_rng(0).normal(0, 60, scene.image.shape)).astype("f4")
    return tiledseg.build_index(noisy), scene.scribbles * (np.arange(3072) > 1700)


def test_a_view_is_rough_at_once_and_exact_where_it_is_refined(wide):
    index, scribbles = wide
    result = index.segment(scribbles, min_area=50)
    exact, pyramid = result.labels.compute(), RefiningPyramid(result)
    assert 0.6 < np.mean(pyramid.levels[2][:, :256] == exact[::4, :1024:4]) < 0.99
    pyramid.refine(Viewport(0, Box((0, 0, 600), (1, 700, 3072)), 1), silent, lambda: None)
    for level in (1, 2):
        step = 2**level
        np.testing.assert_array_equal(
            pyramid.levels[level][:, 512 // step :], exact[::step, 512::step]
        )
    assert (pyramid.levels[2][:, :128] != exact[::4, :512:4]).any()
    np.testing.assert_array_equal(result.pyramid[2], exact[::4, ::4])


def test_a_rough_view_never_brings_back_what_was_corrected(wide):
    index, scribbles = wide
    edits = np.zeros_like(scribbles)
    edits[100:200, 100:200] = 3
    whole = Viewport(0, Box.of_shape((1, 700, 3072)), 1)
    first = RefiningPyramid(index.segment(scribbles, edits=edits))
    assert not first.levels[1][50:100, 50:100].any()
    first.refine(whole, silent, lambda: None)

    more = scribbles.copy()
    more[600:603, 2900:2950] = 2
    second = RefiningPyramid(index.segment(more, edits=edits), earlier=first)
    assert not second.is_exact(whole)
    assert (second.levels[1][50:100, 50:100] == 3).all()
    assert not second.levels[1][300, 1450:1475].any()


def test_cancelled_indexing_resumes(image):
    session = Session(image)
    session.start()
    session.cancel()
    assert ("Cancelled" in events(session, Note)[-1].text, session.is_stopped) == (True, True)
    session.start()
    assert ("Draw strokes" in events(session, Note)[-1].text, session.is_stopped) == (True, False)


@pytest.mark.parametrize("kind", ["objects", "movie", "model"])
def test_the_command_gives_the_export(kind, image, cli):
    options = {"region": [8, 8, 1050, 500], "channels": [0, 2], "spacing": [0.5], "mpp": 1}
    if kind == "movie":
        tifffile.imwrite(image, [SCENE.image] * 2, metadata={"axes": "TYXS"})
        options["time"] = "all"
    if kind == "model":
        tiledseg.train([(image, SCENE.scribbles)]).save("model")
    session = (
        Session(image, model="model")
        if kind == "model"
        else Session(image, options=Options(**options))
    )
    changes = {"mode": "objects"} if kind == "objects" else {"min_area": 30.0}
    session.options = session.options.updated(**changes)
    session.screen.look_at(WHOLE)
    session.start()
    draw(session, int(kind == "movie"), a=50, b=500)
    shown = np.asarray(events(session, Shown)[-1].levels[0])
    session.export({"output": ["a b.tif"]})
    assert events(session, Note)[-1].text == "Wrote a b.tif"
    summary = cli(*shlex.split(session.command({"output": ["c d.tif"]}))[1:], "--json").json
    assert summary.get("tiles_indexed", 0) == 0
    np.testing.assert_array_equal(
        exported := tifffile.imread("a b.tif"), tifffile.imread("c d.tif")
    )
    np.testing.assert_array_equal(*(a[0] if kind == "movie" else a for a in (shown, exported)))
    session.export({"output": ["a b.tif"]})
    assert "exists" in events(session, Note)[-1].text


def test_an_index_from_elsewhere_opens_on_the_images_new_path(image, tmp_path):
    tiledseg.build_index(image, "cluster.tsindex", channels=[1])._stored.id_pyramid()
    shutil.move(image, "moved.tif")
    before = scenes.files_in(tmp_path / "cluster.tsindex")
    del before[tmp_path / "cluster.tsindex/verified.json"]  # It follows the image.
    session = Session("moved.tif", options=Options(index="cluster.tsindex"))
    session.screen.look_at(WHOLE)
    session.start()
    draw(session, a=50, b=1000)
    assert np.mean(events(session, Shown)[-1].levels[0][:] == SCENE.truth) > 0.99

    tifffile.imwrite("other.tif", SCENE.image[::-1])
    session = Session("other.tif", options=Options(index="cluster.tsindex"))
    session.start()
    assert "out of date" in events(session, Note)[-1].text
    assert before.items() < scenes.files_in(tmp_path / "cluster.tsindex").items()


def test_the_core_imports_no_qt():
    code = "import sys, tiledseg.cli.view; assert not {'qtpy', 'napari'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
