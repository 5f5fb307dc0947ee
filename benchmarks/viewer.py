"""The viewer in Chromium on a gigapixel: the first picture, and a stroke's way to the screen."""

import json
import shutil
import time
from pathlib import Path

import numpy as np
import zarr
from playwright.sync_api import Page

from benchmarks.driving import PATIENCE, SCREEN, Viewer, chromium, settle
from benchmarks.mosaic import mosaic
from benchmarks.report import print_table

_SIDE = 32_768
_STROKES_PER_CLASS = 6
_STROKES_TIMED = 5
_SLOW_LINE = {"latency": 80, "downloadThroughput": 1.25e6, "uploadThroughput": 1.25e6}

# The page marks each new picture of labels, with the version of the result that it shows.
_NOTE_THE_RELEASE = """() => {
    window.before = Math.max(...performance.getEntriesByName("labels").map((mark) => mark.detail));
    addEventListener("pointerup", () => (window.released = performance.now()), { once: true });
}"""
_SECONDS_TO_NEW_LABELS = """() => {
    const mark = performance.getEntriesByName("labels").find((mark) => mark.detail > window.before);
    return mark && (mark.startTime - window.released) / 1000;
}"""


def _first_strokes(mask: Path, location: Path) -> None:
    """Write a few short strokes of each class."""
    drawn = zarr.open(mask)[:4096, :4096]
    rng = np.random.default_rng(0)
    features = []
    for value in np.unique(drawn[drawn > 0]).tolist():
        for y, x in rng.choice(np.argwhere(drawn == value), _STROKES_PER_CLASS).tolist():
            line = {"type": "LineString", "coordinates": [[x - 20, y], [x + 20, y]]}
            features.append({"geometry": line, "properties": {"classification": f"class {value}"}})
    location.write_text(json.dumps(features))


def _stroke_seconds(page: Page, count: int, first_row: int) -> float:
    """Return the median time from letting go of the mouse to having the new labels."""
    seconds = []
    for number in range(count):
        settle(page)
        page.evaluate(_NOTE_THE_RELEASE)
        page.mouse.move(450, first_row + 20 * number)
        page.mouse.down()
        page.mouse.move(510, first_row + 20 * number, steps=5)
        page.mouse.up()
        waited = page.wait_for_function(_SECONDS_TO_NEW_LABELS, polling=200, timeout=PATIENCE)
        seconds.append(waited.json_value())
    return float(np.median(seconds))


def run(folder: Path) -> None:
    """Open the image without an index, and then add strokes at two zooms and over a slow line."""
    image, mask = mosaic(_SIDE, folder)
    work = folder / "viewer"
    shutil.rmtree(work, ignore_errors=True)
    work.mkdir()
    _first_strokes(mask, work / "strokes.geojson")
    seconds = {}
    with chromium() as browser:
        page = browser.new_page(viewport=SCREEN)
        start = time.perf_counter()
        with Viewer(image, work / "strokes.geojson") as viewer:
            seconds["From the command to its address"] = time.perf_counter() - start
            start = time.perf_counter()
            page.goto(viewer.address)
            page.wait_for_selector("#picture[data-complete=true]")
            seconds["From the address to the whole first picture"] = time.perf_counter() - start
            settle(page)
            seconds["From the address to labels, with indexing"] = time.perf_counter() - start

            page.keyboard.press("+")
            seconds["A stroke, at full zoom"] = _stroke_seconds(page, _STROKES_TIMED, 150)
            network = page.context.new_cdp_session(page)
            network.send("Network.enable")
            network.send("Network.emulateNetworkConditions", {"offline": False, **_SLOW_LINE})
            seconds["The same, at 10 Mbit/s and 80 ms"] = _stroke_seconds(page, _STROKES_TIMED, 300)
            network.send("Network.disable")
            page.keyboard.press("-")
            page.keyboard.press("-")
            seconds["A stroke, at a quarter of that"] = _stroke_seconds(page, _STROKES_TIMED, 450)
            page.keyboard.press("f")
            start = time.perf_counter()
            settle(page)
            seconds["Making the whole overview exact"] = time.perf_counter() - start
            seconds["A stroke, at the overview"] = _stroke_seconds(page, 2, 600)
            status = Path(f"/proc/{viewer.process.pid}/status").read_text()
    peak = int(status.split("VmHWM:")[1].split()[0]) / 1000
    print_table("The viewer", {name: {"seconds": value} for name, value in seconds.items()}, 2)
    print_table("The server", {f"{_SIDE:,}²": {"peak MB": peak}}, 0)
