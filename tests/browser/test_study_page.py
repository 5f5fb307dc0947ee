"""A folder from strokes to review, in Chromium."""

import csv
import os
import shlex
from pathlib import Path

import numpy as np
import pytest
import tifffile
from playwright.sync_api import expect

from benchmarks.driving import (
    PATIENCE,
    add_class,
    drag,
    settle,
)
from tests.browser.pages import IN_CHROMIUM, colour_at, draw_the_slide, drawn, shot, slide, viewing

pytestmark = IN_CHROMIUM

MARKUP = "<img src=x onerror=alert(1)>"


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


def test_a_files_series_are_listed_and_reviewed_apart(context):
    slide("a.tif")
    with tifffile.TiffWriter("two.ome.tif", ome=True) as file:
        file.write(tifffile.imread("a.tif")[:, ::-1])
        file.write(tifffile.imread("a.tif"))
    os.remove("a.tif")
    with viewing(context, ".") as (page, _):
        expect(page.locator("#images li")).to_have_count(2)
        page.locator("#images a").last.click()
        settle(page, "empty")
        draw_the_slide(page)
        page.click("#up")
        page.click("#train")
        page.click("#review", timeout=PATIENCE)
        settle(page)
        page.keyboard.press("y")
        expect(page.locator("#position")).to_have_text("2 of 2")
    assert drawn("two.ome.tif.s1") == ["Glass*", "Stroma", "Tumour"]
