"""What the tests in Chromium share. They go through a proxy with a prefix.

Set ``TILEDSEG_SCREENSHOTS`` to a folder to keep a picture of each stage.
"""

import contextlib
import io
import json
import os
import shlex
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from playwright.sync_api import expect

from benchmarks.driving import (
    CHROMIUM,
    PATIENCE,
    Viewer,
    add_class,
    drag,
    on_screen,
    settle,
)
from tests.browser.proxy import Proxy

IN_CHROMIUM = [pytest.mark.system, pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")]

PINK, PURPLE, GLASS = (225, 150, 190), (110, 60, 150), (240, 240, 240)


@contextlib.contextmanager
def viewing(context, *arguments):
    with Viewer(*arguments) as viewer, Proxy(viewer) as proxy:
        page = context.new_page()
        page.goto(proxy.address)
        try:
            yield page, proxy
        finally:
            shot(page, "last")


def shot(page, name):
    if folder := os.environ.get("TILEDSEG_SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"))


def slide(name, seed=0, border=800):
    """Glass, and then two tissues. The purple one has specks of the pink."""
    rng = np.random.default_rng(seed)
    truth = np.tile(np.digitize(np.arange(1200), [300, border]), (800, 1))
    for y, x in rng.integers((10, border + 10), (790, 1190), (30, 2)):
        truth[y : y + 4, x : x + 4] = 1
    image = np.array([GLASS, PINK, PURPLE])[truth] + rng.normal(0, 4, (800, 1200, 3))
    tifffile.imwrite(name, image.clip(0, 255).astype("u1"), tile=(256, 256))
    return truth


def draw_the_slide(page):
    for name, x in (("Glass*", 150), ("Stroma", 500), ("Tumour", 1000)):
        add_class(page, name)
        drag(page, (x - 50, 200), (x + 50, 260), (x, 500))
    settle(page)


def export(page):
    """Export, and return the table and the command's words."""
    page.keyboard.press("Control+e")
    page.wait_for_selector("#areas[open]", timeout=PATIENCE)
    shot(page, "exported")
    header, *rows = (row.split("\t") for row in page.locator("#area-table tr").all_inner_texts())
    page.click("#areas button")
    page.click("#command-section summary")
    expect(page.locator("#command")).to_contain_text("tiledseg segment")
    words = shlex.split(page.inner_text("#command"))[1:]
    return [dict(zip(header, row, strict=True)) for row in rows], words


def assert_the_command_writes_the_same(cli, words, *paths):
    def read(path):  # A TIFF's bytes hold a random id.
        return tifffile.imread(path).tobytes() if path.endswith(".tif") else Path(path).read_bytes()

    exported = [read(path) for path in paths]
    for path in paths:
        os.remove(path)
    assert cli(*words, "--overwrite").status == 0
    assert [read(path) for path in paths] == exported


def colour_at(page, point):
    x, y = on_screen(page, point)
    page.mouse.move(0, 0)
    clip = {"x": x - 3, "y": y - 3, "width": 6, "height": 6}
    return np.asarray(Image.open(io.BytesIO(page.screenshot(clip=clip))))[..., :3].mean(axis=(0, 1))


def drawn(name="a.tif"):
    features = json.loads(Path(f"{name}.strokes.geojson").read_text())["features"]
    return sorted(feature["properties"]["classification"]["name"] for feature in features)
