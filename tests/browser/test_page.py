"""Whole jobs in Chromium, by mouse and keys, through a proxy with a prefix.

Set ``TILEDSEG_SCREENSHOTS`` to a folder to keep a picture of each stage.
"""

import contextlib
import csv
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

import tiledseg
from benchmarks.driving import (
    CHROMIUM,
    PATIENCE,
    SCREEN,
    Viewer,
    add_class,
    chromium,
    drag,
    on_screen,
    settle,
)
from tests import scenes
from tests.browser.proxy import Proxy

pytestmark = [pytest.mark.system, pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")]

PINK, PURPLE, GLASS = (225, 150, 190), (110, 60, 150), (240, 240, 240)
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def context(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    errors = []
    with chromium() as browser:
        context = browser.new_context(viewport=SCREEN, has_touch=True)
        context.set_default_timeout(PATIENCE / 3)
        context.on("weberror", lambda error: errors.append(str(error.error)))
        context.on("request", lambda r: "://127.0.0.1:" in r.url or errors.append(r.url))
        yield context
    assert not errors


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


def test_a_slide_to_cleaned_areas_by_region(context, cli):
    slide("a.tif")
    with viewing(context, "a.tif") as (page, _):
        settle(page, "empty")
        expect(page.locator("#hint")).to_contain_text("Drag across")
        assert "token" not in page.url
        shot(page, "empty")
        draw_the_slide(page)
        np.testing.assert_allclose(colour_at(page, (100, 700)), GLASS, atol=6)
        assert np.abs(colour_at(page, (500, 700)) - PINK).max() > 30
        page.keyboard.press("v")
        settle(page)
        np.testing.assert_allclose(colour_at(page, (500, 700)), PINK, atol=6)
        page.keyboard.press("v")

        (index,) = Path().glob("*.tsindex")
        built = scenes.files_in(index / "chunks"), (index / "index.json").stat().st_mtime_ns
        page.click("#reading")
        page.fill("[name=spacing]", "half")
        page.keyboard.press("Enter")
        expect(page.locator("#reading-error")).to_contain_text("“Pixel size” cannot be")
        page.fill("[name=spacing]", "0.5")
        shot(page, "reading")
        page.keyboard.press("Enter")
        expect(page.locator("#facts")).to_contain_text("500 nm a pixel")
        settle(page)
        expect(page.locator("#scale-text")).to_have_text("50 µm")
        assert list(Path().glob("*.tsindex")) == [index]
        assert built == (
            scenes.files_in(index / "chunks"),
            (index / "index.json").stat().st_mtime_ns,
        )

        page.click("[data-kind=regions]")
        page.keyboard.press("r")
        drag(page, (600, 100), (1100, 400))
        page.keyboard.press("c")
        drag(page, (1000, 600), (1100, 600))
        page.fill("#min_area", "10")
        page.keyboard.press("Enter")
        page.check("[value='.tif']")
        settle(page)
        shot(page, "regions")
        rows, words = export(page)
        areas = {(r["region"], r["name"]): float(r["area_um2"].replace(",", "")) for r in rows}
        assert areas["Region 1", "Stroma"] == pytest.approx(200 * 300 / 4, rel=0.03)
        assert areas["Region 2", "Tumour"] == pytest.approx(np.pi * 100**2 / 4, rel=0.04)
        assert areas["Region 2", "Stroma"] == 0
    assert_the_command_writes_the_same(cli, words, "a-labels.csv", "a-labels.tif")

    with viewing(context, "a.tif") as (page, _):
        settle(page)
        expect(page.locator("#facts")).to_contain_text("500 nm a pixel")
        expect(page.locator("#min_area")).to_have_value("10")
        expect(page.locator("[value='.tif']")).to_be_checked()


def test_a_volume_to_counted_objects(context, cli):
    z, y, x = np.indices((24, 200, 300))
    is_nucleus = np.sqrt((z - 11) ** 2 * 4 + (y % 100 - 50) ** 2 + (x % 100 - 50) ** 2) < 18
    noise = np.random.default_rng(0).poisson(200, (5, *z.shape))
    np.save("v.npy", (noise + np.multiply.outer([600, 0, 0, 100, 0], is_nucleus)).astype("u2"))
    with viewing(context, "v.npy") as (page, _):
        page.fill("[name=axes]", "czyx")
        page.keyboard.press("Enter")
        settle(page, "empty")
        add_class(page, "Nucleus")
        drag(page, (40, 50), (60, 50))
        page.keyboard.press("ArrowDown")
        drag(page, (140, 150), (160, 150))
        add_class(page, "Background*")
        drag(page, (10, 100), (280, 100))
        for _ in range(11):
            page.keyboard.press("ArrowDown")
        drag(page, (20, 50), (280, 50))
        page.select_option("#drawn-planes", label="plane 12")
        page.select_option("#view", "outlines")
        page.click("#channels-section summary")
        settle(page)
        assert colour_at(page, (250, 50))[2] > 200
        page.locator("#channels input[type=checkbox]").first.uncheck()
        page.wait_for_timeout(500)
        assert colour_at(page, (250, 50))[2] < 200
        page.check("#count")
        shot(page, "volume")
        rows, words = export(page)
        assert {row["name"]: row["count"] for row in rows}["Nucleus"] == "6"
    assert_the_command_writes_the_same(cli, words, "v-labels.csv", "v-labels-objects.csv")


def test_objects_are_seen_picked_and_outlined(context, cli):
    y, x = np.indices((200, 300))
    pairs = [np.hypot(y % 100 - 50, x % 100 - centre) < 16 for centre in (36, 64)]
    noise = np.random.default_rng(0).normal(40, 3, y.shape)
    tifffile.imwrite("n.tif", (noise + 120 * pairs[1] + 160 * (pairs[0] > pairs[1])).astype("u1"))
    with viewing(context, "n.tif") as (page, _):
        settle(page, "empty")
        add_class(page, "Nucleus")
        drag(page, (26, 50), (74, 50))
        add_class(page, "Background*")
        drag(page, (10, 100), (280, 100))
        page.check("#count")
        expect(page.locator("#count-text")).to_contain_text("Nucleus: 6.")
        page.check("#split")
        page.fill("#positive", "mean_9=180")
        page.keyboard.press("Enter")
        expect(page.locator("#count-problem")).to_contain_text("the measurements are")
        page.fill("#positive", "mean_0=180")
        page.keyboard.press("Enter")
        expect(page.locator("#count-text")).to_contain_text("Nucleus: 12 (6 positive)")

        page.click("[data-kind=outlines]")
        page.click("[data-tool=circle]")
        for left in (36, 136, 236):
            drag(page, (left, 150), (left - 16, 150))
        settle(page)
        page.select_option("#colour-by", "mean_0")
        page.click("[data-tool=move]")
        drag(page, (230, 50), (230, 50))
        expect(page.locator("#picked")).to_contain_text("grade1")
        shot(page, "objects")
        assert colour_at(page, (130, 50))[0] > colour_at(page, (170, 50))[0] + 80
        rows, words = export(page)
        assert {row["name"]: row["positive_count"] for row in rows}["Nucleus"] == "6"
    assert any(word.startswith("--outlines=") for word in words)
    assert_the_command_writes_the_same(cli, words, "n-labels.csv", "n-labels-objects.csv")


def test_a_folder_through_training_and_review(context, cli):
    names = ["a.tif", "b.tif", f"{MARKUP}.tif"]
    for number, name in enumerate(names):
        slide(name, number, 800 - 100 * number)
    with viewing(context, ".") as (page, _):
        expect(page.locator("#images li")).to_have_count(3)
        expect(page.locator("#images li").first).to_contain_text(MARKUP)
        page.get_by_text("a.tif").click()
        settle(page, "empty")
        draw_the_slide(page)
        page.keyboard.press("PageDown")
        expect(page.locator("#title")).to_have_text("b.tif")
        settle(page, "empty")
        page.keyboard.press("2")
        drag(page, (400, 600), (600, 650))
        page.locator("#names input[type=text]").nth(2).dblclick()
        page.keyboard.type("Cancer\n")
        settle(page, "empty")
        assert drawn() == ["Cancer", "Glass*", "Stroma"]

        page.click("#up")
        page.click("#train")
        page.wait_for_selector("#review:not([hidden])", timeout=PATIENCE)
        shot(page, "folder")
        page.click("#review")
        settle(page)
        page.click("[data-kind=edits]")
        page.locator("#names input[type=text]").last.click()
        page.keyboard.press("r")
        drag(page, (320, 20), (420, 120))
        settle(page)
        page.keyboard.press("y")
        expect(page.locator("#position")).to_have_text("2 of 3")
        settle(page)
        page.keyboard.press("x")
        expect(page.locator("#position")).to_have_text("3 of 3")
        with open("tiledseg-results/review.csv") as file:
            assert [row["verdict"] for row in csv.DictReader(file)] == ["accepted", "rejected", ""]

        page.click("#up")
        page.wait_for_selector("#study-files a")
        with page.expect_download() as download:
            page.get_by_text("cohort.csv").click()
        assert "Ignore*" in Path(download.value.path()).read_text()
        page.locator("#images").get_by_text(f"{MARKUP}.tif").click()
        settle(page)
        before = colour_at(page, (40, 750))
        add_class(page, "Rim")
        drag(page, (30, 100), (30, 700), (90, 700), (90, 100))
        settle(page)
        expect(page.locator("#status")).to_contain_text("A preview")
        previewed = [colour_at(page, (x, 750)) for x in range(40, 1200, 110)]
        assert np.abs(previewed[0] - before).max() > 20
        shot(page, "review")
        page.click("#retrain")
        page.click("#agree")
        expect(page.locator("#study-working")).to_be_visible()
        expect(page.locator("#study-hint")).to_contain_text("0 of 3 are reviewed", timeout=PATIENCE)
        commands = page.locator("#study-commands pre").text_content().splitlines()
        page.locator("#images").get_by_text(f"{MARKUP}.tif").click()
        settle(page)
        expect(page.locator("#status")).to_have_text("The model's labels")
        np.testing.assert_allclose(
            previewed, [colour_at(page, (x, 750)) for x in range(40, 1200, 110)], atol=1
        )
    table = Path("tiledseg-results/cohort.csv")
    rows = list(csv.DictReader(table.read_text().splitlines()))
    cancer = {row["image"]: int(row["pixels"]) for row in rows if row["name"] == "Cancer"}
    assert cancer["b"] == pytest.approx(500 * 800, rel=0.01)
    exported = table.read_bytes()
    os.rename("tiledseg-results", "earlier")
    for command in commands:
        assert cli(*shlex.split(command)[1:], "--overwrite").status == 0
    assert table.read_bytes() == exported


def test_nothing_drawn_is_lost(context):
    slide("a.tif")
    with viewing(context, "a.tif") as (page, proxy):
        settle(page, "empty")
        draw_the_slide(page)
        second = context.new_page()
        second.goto(proxy.address)
        settle(second)
        drag(second, (100, 600), (200, 600))
        drag(page, (900, 600), (1000, 600))
        settle(second)
        settle(page)
        assert drawn() == ["Glass*", "Glass*", "Stroma", "Tumour", "Tumour"]
        second.close()

        proxy.loses_answers = True
        drag(page, (900, 650), (1000, 650))
        expect(page.locator("#connection")).to_contain_text("1 stroke or answer is kept")
        proxy.loses_answers = False
        settle(page)
        assert drawn().count("Tumour") == 3

        proxy.is_cut = True
        drag(page, (900, 700), (1000, 700))
        drag(page, (900, 750), (1000, 750))
        expect(page.locator("#connection")).to_contain_text("2 strokes or answers are kept")
        assert page.get_attribute("#status", "data-state") != "current"
        shot(page, "cut")
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto("about:blank")
        with Viewer("a.tif") as restarted:
            proxy.lead_to(restarted)
            proxy.is_cut = False
            page.goto(proxy.address)
            settle(page)
    assert drawn().count("Tumour") == 5
    assert not list(Path().glob("*.bak"))


def test_a_pen_draws_and_two_fingers_zoom_in_a_movie(context):
    movie, truth = scenes.colonies(3, frames=3)
    tifffile.imwrite("a.tif", movie, imagej=True, metadata={"axes": "TYX"})
    with viewing(context, "a.tif", "--time", "all") as (page, _):
        settle(page, "empty")
        page.keyboard.press("ArrowRight")
        device = context.new_cdp_session(page)

        def touch(kind, *points):
            touches = [{"x": x, "y": y, "id": n} for n, (x, y) in enumerate(points)]
            device.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": touches})

        add_class(page, "Medium")
        start, end = on_screen(page, (20, 100)), on_screen(page, (250, 100))
        touch("touchStart", start)
        touch("touchMove", end)
        touch("touchEnd")
        add_class(page, "Colony")
        ends = [on_screen(page, (x, 50)) for x in (40, 60, 60)]
        for kind, (x, y) in zip(("mousePressed", "mouseMoved", "mouseReleased"), ends, strict=True):
            pen = {"pointerType": "pen", "button": "left", "clickCount": 1}
            device.send("Input.dispatchMouseEvent", {"type": kind, "x": x, "y": y, **pen})
        settle(page)
        scale = page.inner_text("#scale-text")
        touch("touchStart", (450, 400), (550, 400))
        touch("touchMove", (300, 400), (700, 400))
        touch("touchEnd")
        expect(page.locator("#scale-text")).not_to_have_text(scale)
        expect(page.locator("#overview")).to_be_visible()
        page.select_option("#view", "confidence")
        settle(page)
        shot(page, "movie")
    assert drawn() == ["Colony", "Medium"]
    labels = tiledseg.segment(
        "a.tif", "a.tif.strokes.geojson", time=1, classes={"Medium": 1, "Colony": 2}
    ).labels
    assert np.mean(np.asarray(labels) == truth[1]) > 0.98


def answer_points(page, file, truths, count, keys):
    """Press the key of each point's true class. `truths` are by image, or under None."""
    features = json.loads(Path(file).read_text())["features"]
    for number, feature in enumerate(features[:count], 1):
        expect(page.locator("#check-title")).to_contain_text(f"Point {number}:", timeout=PATIENCE)
        image = feature["properties"].get("image")
        if image:
            expect(page.locator("#title")).to_contain_text(image)
        x, y = feature["geometry"]["coordinates"]
        page.keyboard.press(keys[truths[image][int(y), int(x)]])


def test_checking_points_gives_intervals_and_the_command_the_same(context, cli):
    truth = slide("slide.tif")
    with viewing(context, "slide.tif") as (page, _):
        draw_the_slide(page)
        expect(page.locator("#check-text")).to_contain_text("pixel counts")
        page.click("#check")
        expect(page.locator("#check-title")).to_contain_text("Point 1:", timeout=PATIENCE)
        settle(page)
        file = "slide.tif.checks.geojson"
        first = json.loads(Path(file).read_text())["features"][0]["geometry"]["coordinates"]
        box = page.locator("#glass").bounding_box()
        page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        expect(page.locator("#cursor")).to_have_text(f"x {int(first[0])}, y {int(first[1])}")
        # Beside the cross lies the plain image, without the labels' tint.
        near = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        seen = Image.open(io.BytesIO(page.screenshot(clip=near | {"width": 1, "height": 1})))
        own = tifffile.imread("slide.tif")[int(first[1]), int(first[0])]
        assert np.abs(np.subtract(seen.getpixel((0, 0))[:3], own)).max() < 20

        page.keyboard.press("u")
        page.keyboard.press("Backspace")
        expect(page.locator("#check-unsure")).to_have_attribute("aria-pressed", "true")
        answer_points(page, file, {None: truth}, 60, "123")
        expect(page.locator("#check-text")).to_contain_text("From 60 points")
        shot(page, "checking")
        assert page.locator("#estimates tbody tr").count() == 2  # Glass* has no share.
        page.keyboard.press("Escape")
        settle(page)
        expect(page.locator("#check-text")).to_contain_text("Accuracy:")
        expect(page.locator("#score-title")).to_be_hidden()

        page.dblclick("#names tr:last-child input[type=text]")
        page.keyboard.type("Tumor\n")
        settle(page)
        expect(page.locator("#check-problem")).to_be_empty()
        page.check("#suffixes [value='.html']")
        shot(page, "checked")
        rows, words = export(page)
    assert rows[0]["Check points"] == "60"
    assert_the_command_writes_the_same(cli, words, "slide-labels.csv")
    with open("slide-labels.csv") as table:
        tumour = list(csv.DictReader(table))[2]
    assert tumour["name"] == "Tumor"
    low, high = (float(tumour[f"estimated_pixels_{end}"]) for end in ("low", "high"))
    assert low < (truth == 2).sum() < high


def test_checking_a_study_leads_from_image_to_image(context):
    os.mkdir("study")
    truths = {f"s{n}": slide(f"study/s{n}.tif", n, 600 + 100 * n) for n in range(3)}
    with viewing(context, "study") as (page, _):
        page.click("#images a")
        settle(page, "empty")
        draw_the_slide(page)
        page.click("#up")
        page.click("#train")
        page.click("#check-study", timeout=PATIENCE)
        expect(page.locator("#check-title")).to_contain_text("Point 1:", timeout=PATIENCE)
        answer_points(page, "study/tiledseg-results/checks.geojson", truths, 20, "123")
        expect(page.locator("#check-text")).to_contain_text("From 20 points")
        page.click("#check-done")
        expect(page.locator("#status")).to_contain_text("Labelling the study")
        settle(page)
    assert "from 20 check points" in Path("study/tiledseg-results/cohort.html").read_text()
