"""Take the manual's pictures of the viewer and the report: ``python -m benchmarks.pictures``."""

import contextlib
import io
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import shapely
import tifffile
from PIL import Image
from playwright.sync_api import Page, expect

from benchmarks.driving import PATIENCE, SCREEN, Viewer, chromium, drag, settle

ROOT = Path(__file__).parents[1]


def answer_from_truth(checks: Path, truth: Path) -> None:
    """Give each check point the value that a raster has under it."""
    values = tifffile.imread(truth)
    document = json.loads(checks.read_text())
    for point in document["features"]:
        fields = point["properties"]
        fields["class"] = int(values[fields["chk_y"], fields["chk_x"]])
    checks.write_text(json.dumps(document))


def _pathology(page: Page) -> None:
    shutil.copy(ROOT / "examples/tissue.png", ".")
    shutil.copy(ROOT / "examples/strokes/tissue.geojson", ".")
    strokes = json.loads(Path("tissue.geojson").read_text())
    for stroke in strokes["features"]:  # As wide as a brush would make them.
        stroke["geometry"] = shapely.geometry.shape(stroke["geometry"]).buffer(3).__geo_interface__
    Path("brushed.geojson").write_text(json.dumps(strokes))
    with _viewing(page, "tissue.png", "brushed.geojson"):
        _keep(page, "viewer")
    shutil.copy(ROOT / "examples/strokes/tissue.checks.geojson", ".")
    _run("tissue.png tissue.geojson --checks tissue.checks.geojson -o tissue.html")
    _keep_report(page, "tissue.html", "report", height=1030)
    checks = json.loads(Path("tissue.checks.geojson").read_text())
    for point in checks["features"][60:]:
        point["properties"]["class"] = point["properties"]["classification"] = None
    Path("tissue.checks.geojson").write_text(json.dumps(checks))
    with _viewing(page, "tissue.png", "tissue.geojson"):
        page.click("#check")
        expect(page.locator("#check-title")).to_contain_text("Point 61", timeout=PATIENCE)
        _keep(page, "checking")


def _microscopy(page: Page) -> None:
    with _viewing(page, "nuclei.ome.tif", "nuclei.strokes.geojson"):
        page.keyboard.press("v")
        _keep(page, "nuclei_strokes")
        page.keyboard.press("v")
        page.select_option("#view", "outlines")
        page.check("#count")
        page.check("#split")
        page.fill("#positive", "mean_Ki67=400")
        page.keyboard.press("Enter")
        expect(page.locator("#count-text")).to_contain_text("positive", timeout=PATIENCE)
        page.select_option("#colour-by", "mean_Ki67")
        page.click("[data-tool=move]")
        page.locator("#glass").focus()
        page.keyboard.press("+")
        settle(page)
        drag(page, (400, 320), (400, 320))
        expect(page.locator("#picked")).to_be_visible()
        _keep(page, "nuclei_counted")


def _remote_sensing(page: Page) -> None:
    with _viewing(page, "scene/*.tif", "scene.strokes.geojson"):
        page.select_option("#view", "outlines")
        _keep(page, "land")
    _run("scene scene.strokes.geojson --sample checks.geojson")
    answer_from_truth(Path("checks.geojson"), Path("scene-truth.tif"))
    _run("scene scene.strokes.geojson --checks checks.geojson -o land.html")
    _keep_report(page, "land.html", "land_report", height=1000)


@contextlib.contextmanager
def _viewing(page: Page, *arguments: str) -> Iterator[None]:
    page.set_viewport_size(SCREEN)
    with Viewer(*arguments) as viewer:
        page.goto(viewer.address)
        settle(page)
        yield


def _run(arguments: str) -> None:
    subprocess.run([sys.executable, "-m", "tiledseg", "segment", *arguments.split()], check=True)


def _keep(page: Page, name: str) -> None:
    settle(page)
    page.mouse.move(0, 0)
    _save(page.screenshot(), name)


def _keep_report(page: Page, report: str, name: str, height: int) -> None:
    page.set_viewport_size({"width": 1040, "height": height})
    page.goto(Path(report).resolve().as_uri())
    _save(page.screenshot(), name)


def _save(png: bytes, name: str) -> None:
    Image.open(io.BytesIO(png)).convert("RGB").save(ROOT / f"docs/pictures/{name}.jpg", quality=80)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        subprocess.run([sys.executable, ROOT / "examples/samples.py"], cwd=folder, check=True)
        with contextlib.chdir(Path(folder, "out")):
            for walk_through in (_pathology, _microscopy, _remote_sensing):
                walk_through(browser.new_page())
