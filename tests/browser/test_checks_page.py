"""Answering check points, in Chromium."""

import csv
import io
import json
import os
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image
from playwright.sync_api import expect

from benchmarks.driving import (
    PATIENCE,
    settle,
)
from tests.browser.pages import (
    IN_CHROMIUM,
    assert_the_command_writes_the_same,
    draw_the_slide,
    export,
    shot,
    slide,
    viewing,
)

pytestmark = IN_CHROMIUM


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
    assert "segment slide.tif slide.tif.strokes.geojson" in Path("slide-labels.html").read_text()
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
