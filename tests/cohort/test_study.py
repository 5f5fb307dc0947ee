import shlex

import numpy as np
import shapely
import tifffile

import tiledseg
from tests import scenes
from tiledseg.cohort.study import Study
from tiledseg.options.groups import Options
from tiledseg.progress import silent
from tiledseg.viewer.session import Session


def test_edits_drawn_in_review_reach_the_cohorts_results(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "ab":
        tifffile.imwrite(f"{name}.tif", scenes.halves().image)
    tifffile.imwrite("marks.tif", scenes.halves().scribbles)
    assert cli("train --pair a.tif marks.tif -o m.tsmodel").status == 0
    assert cli("apply m.tsmodel a.tif b.tif -o out").status == 0
    session = Session("b.tif", model="m.tsmodel")
    session.drawing.paint("edits", "Ignore*", shapely.box(0, 0, 20, 10), (0, 0))
    session.close()
    applying = shlex.split(Study("out").next_round().commands().splitlines()[1])[1:]
    Study.after(Study("out").next_round(), silent)
    rows = cli(*applying, "--json").json["rows"]
    assert [(row["image"], row["pixels"]) for row in rows if row["name"] == "Ignore*"] == [
        ("b", 200)
    ]


def test_an_edit_on_a_movies_first_frame_stays_there(tmp_path):
    movie, _ = scenes.colonies(0, frames=2)
    tifffile.imwrite(path := tmp_path / "m.tif", movie, imagej=True, metadata={"axes": "TYX"})
    session = Session(path, options=Options(time="all"))
    session.drawing.paint("edits", "Ignore*", shapely.box(0, 0, 20, 10), (0, 0))
    session.close()
    edits = session.drawing.sketches["edits"].location
    labels = tiledseg.segment(path, scenes.colony_strokes(0), time="all", edits=edits).labels
    np.testing.assert_array_equal((labels == 3).sum(axis=(1, 2)), [200, 0])
