"""Who may ask the server for what."""

import contextlib
import http.client
import itertools
import json
import os
import urllib.parse

import psutil
import pytest
import tifffile

from benchmarks.driving import Viewer
from tests import scenes
from tiledseg.browser.requests import MOST_BYTES, MOST_POINTS

NUMBERS = itertools.count()
STROKE = {
    "action": "draw",
    "kind": "strokes",
    "tool": "brush",
    "name": "Tissue",
    "size": 3,
    "time": 0,
    "z": 0,
    "points": [[5, 5], [20, 20]],
    "extent": [[128, 96]],
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    outer = tmp_path_factory.mktemp("outer")
    (given := outer / "given").mkdir()
    for path in (outer / "secret.tif", given / "a.tif", given / "b.tif"):
        tifffile.imwrite(path, scenes.halves().image)
    (given / "link.tif").symlink_to(outer / "secret.tif")
    (given / "door").symlink_to(outer)
    (given / "b.tif.strokes.geojson").symlink_to(outer / "b.geojson")
    tifffile.imwrite(given / "c.tif", scenes.halves().image)
    (given / "c.tif.outlines.geojson").symlink_to(outer / "c.geojson")
    return given


@pytest.fixture(scope="module")
def viewer(folder):
    with Viewer(folder) as viewer:
        yield viewer


def ask(viewer, path, body=None, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", viewer.port)
    with contextlib.closing(connection):
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request("GET" if body is None else "POST", path, body, named)
        answer = connection.getresponse()
        answer.content = answer.read()
    return answer


def act(viewer, **values):
    body = json.dumps({"id": str(next(NUMBERS)), "image": "a.tif", **values})
    return ask(viewer, f"/api/act?token={viewer.token}", body, Content_Type="application/json")


def read(viewer, name, **values):
    query = urllib.parse.urlencode({"token": viewer.token, "q": json.dumps(values)})
    return ask(viewer, f"/api/{name}?{query}")


def cookie_of(viewer):
    return ask(viewer, f"/?token={viewer.token}").getheader("Set-Cookie")


def test_it_listens_on_loopback_and_prints_the_tunnel(viewer):
    sockets = psutil.Process(viewer.process.pid).net_connections()
    assert [one.laddr.ip for one in sockets if one.status == "LISTEN"] == ["127.0.0.1"]
    assert f"ssh -N -L {viewer.port}:127.0.0.1:{viewer.port}" in viewer.process.stdout.readline()


@pytest.mark.parametrize("path", ["/", "/page/main.js", "/api/start", "/api/act", "/other"])
def test_every_request_needs_the_token(viewer, path):
    body = "{}" if path == "/api/act" else None
    name = cookie_of(viewer).split("=")[0]
    for query, cookie in (("", ""), ("?token=", ""), ("?token=%C3%A9", ""), ("", f"{name}=no")):
        assert ask(viewer, path + query, body, Cookie=cookie).status == 403


def test_another_site_cannot_use_the_cookie(viewer):
    cookie, *settings = cookie_of(viewer).split("; ")
    assert set(settings) == {"HttpOnly", "SameSite=Strict"}
    assert ask(viewer, "/api/start", Cookie=cookie).status == 200
    assert ask(viewer, "/api/start", Cookie=cookie, Sec_Fetch_Site="same-site").status == 403
    body = json.dumps({"id": "form", "image": "a.tif", **STROKE})
    assert ask(viewer, "/api/act", body, Cookie=cookie, Content_Type="text/plain").status == 415


def test_a_prefix_may_be_left_on_and_lack_its_slash(viewer):
    assert ask(viewer, f"/node/n1/80/page/main.js?token={viewer.token}").status == 200
    moved = ask(viewer, f"/node/n1/80?token={viewer.token}").getheader("Location")
    assert moved == f"./80/?token={viewer.token}"


@pytest.mark.parametrize(
    "path", ["../secret.tif", "link.tif", "door/secret.tif", "l*.tif", "b.tif", "c.tif"]
)
def test_nothing_outside_the_folder_is_read(viewer, path):
    assert read(viewer, "state", image=path).status == 403
    assert act(viewer, **STROKE, image=path).status == 403


@pytest.mark.parametrize("stem", ["../out", "door/out"])
def test_nothing_outside_the_folder_is_written_or_listed(viewer, folder, stem):
    assert act(viewer, action="export", stem=stem, suffixes=[".csv"]).status == 403
    assert read(viewer, "folder", folder=os.path.dirname(stem)).status == 403
    listed = json.loads(read(viewer, "folder", folder=".").content)
    assert [image["name"] for image in listed["images"]] == ["a.tif", "b.tif", "c.tif"]
    assert sorted(os.listdir(folder.parent)) == ["given", "secret.tif"]


@pytest.mark.parametrize(
    "change",
    [
        {"points": []},
        {"points": [[1, 2, 3]]},
        {"points": [[1, float("nan")]]},
        {"points": [[1, 1]] * (MOST_POINTS + 1)},
        {"size": 0},
        {"z": 1},
        {"name": "x" * 5000},
        {"name": 3},
        {"kind": "checks"},
        {"action": "unknown"},
        {"action": "set", "options": {"features": "pretrained:weights"}},
        {"action": "set", "options": {"level": "9"}},
        {"action": "set", "options": {"spacing": "1,5"}},
    ],
    ids=lambda change: str(change)[:40],
)
def test_a_bad_request_is_refused_in_words_and_changes_nothing(viewer, folder, change):
    assert act(viewer, **STROKE).status == 200
    saved = (folder / "a.tif.strokes.geojson").read_bytes()
    answer = act(viewer, **STROKE | change)
    assert answer.status == 400
    assert json.loads(answer.content)["error"]
    assert (folder / "a.tif.strokes.geojson").read_bytes() == saved


def test_a_request_that_is_too_large_or_too_deep_is_refused(viewer):
    path = f"/api/act?token={viewer.token}"
    assert ask(viewer, path, "", Content_Length=str(MOST_BYTES + 1)).status == 400
    assert ask(viewer, path, "[" * 100_000, Content_Type="application/json").status == 400


def test_an_export_cannot_replace_the_drawing(viewer, folder):
    assert act(viewer, **STROKE).status == 200
    stem = {"stem": "a.tif.strokes", "suffixes": [".geojson"]}
    assert act(viewer, action="export", overwrite=True, **stem).status == 400


def test_a_study_keeps_its_classes_whole_and_apart(tmp_path):
    names = ["one[1].tif", "two?.tif"]
    for name in names:
        tifffile.imwrite(tmp_path / name, scenes.halves().image)

    def classes():
        listed = json.loads(read(viewer, "folder", folder=".").content)
        return [image["drawn"] for image in listed["images"]]

    with Viewer(tmp_path) as viewer:
        first, second = ({"folder": ".", "image": name} for name in names)
        act(viewer, **STROKE, **first)
        act(viewer, **STROKE, **second)
        act(viewer, **STROKE | {"name": "Other", "points": [[90, 50]]}, **second)
        rename = {"action": "rename", "kind": "strokes", "name": "Tissue", **first}
        assert act(viewer, **rename, to="Other").status == 400
        assert act(viewer, **rename, to="Gland").status == 200
        assert classes() == [["Gland"], ["Gland", "Other"]]
        act(viewer, action="undo", **second)
        assert classes() == [["Gland"], ["Gland"]]
