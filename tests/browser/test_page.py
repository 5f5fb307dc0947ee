"""Whole jobs on one image in Chromium, by mouse and keys."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from playwright.sync_api import expect

import tiledseg
from benchmarks.driving import (
    Viewer,
    add_class,
    drag,
    on_screen,
    settle,
)
from tests import scenes
from tests.browser.pages import (
    GLASS,
    IN_CHROMIUM,
    PINK,
    assert_the_command_writes_the_same,
    colour_at,
    draw_the_slide,
    drawn,
    export,
    shot,
    slide,
    viewing,
)

pytestmark = IN_CHROMIUM

GAP_WHEN_BOTH_SHOW = """(selectors) => {
    const both = selectors.map((selector) => document.querySelector(selector));
    const wereHidden = both.map((element) => element.hidden);
    for (const element of both) element.hidden = false;
    const [upper, lower] = both.map((element) => element.getBoundingClientRect());
    both.forEach((element, number) => (element.hidden = wereHidden[number]));
    return lower.top - upper.bottom;
}"""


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
        for upper, lower in (("#picked", "#planes"), ("#connection", "#problem")):
            assert page.evaluate(GAP_WHEN_BOTH_SHOW, [upper, lower]) >= 0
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
        page.keyboard.down("Control")  # A Mac's right click, which must not draw.
        drag(page, (270, 50), (270, 50))
        page.keyboard.up("Control")
        expect(page.locator("#picked")).to_contain_text("grade0")
        page.click("[data-tool=move]")
        drag(page, (230, 50), (230, 50))
        expect(page.locator("#picked")).to_contain_text("grade1")
        shot(page, "objects")
        assert colour_at(page, (130, 50))[0] > colour_at(page, (170, 50))[0] + 80
        rows, words = export(page)
        assert {row["name"]: row["positive_count"] for row in rows}["Nucleus"] == "6"
    assert any(word.startswith("--outlines=") for word in words)
    assert_the_command_writes_the_same(cli, words, "n-labels.csv", "n-labels-objects.csv")


def test_a_name_is_typed_whole_though_the_list_changes_meanwhile(context):
    slide("a.tif")
    with viewing(context, "a.tif") as (page, proxy):
        settle(page, "empty")
        fields = page.locator("#names [type=text]")
        typed = page.locator("#names [type=text]:focus:not([readonly])")
        page.keyboard.press("a")
        typed.wait_for()
        # The second class gets the name that the page still knows the first by.
        proxy.passes_states.clear()
        page.keyboard.type("Glass\n")
        with page.expect_response(lambda answer: '"add"' in (answer.request.post_data or "")):
            page.keyboard.press("a")
        proxy.passes_states.set()
        expect(fields).to_have_count(2)
        typed.wait_for()
        page.keyboard.type("Str")

        second = context.new_page()
        second.goto(proxy.address)
        with page.expect_response(
            lambda answer: "api/state" in answer.url and "Fat" in answer.text()
        ):
            add_class(second, "Fat")
        page.keyboard.type("oma\n")
        page.get_by_label("Delete Stroma").wait_for()
        assert [field.input_value() for field in fields.all()] == ["Glass", "Stroma", "Fat"]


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
