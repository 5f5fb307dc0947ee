"""Running ``tiledseg view``, and using its page in Chromium as a person would."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from playwright.sync_api import Browser, Page, expect, sync_playwright

CHROMIUM = os.environ.get("TILEDSEG_CHROMIUM") or shutil.which("chromium")
SCREEN = {"width": 1366, "height": 768}
PATIENCE = 180_000  # Milliseconds. A first run compiles.

_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]

Point = Sequence[float]


class Viewer:
    """A running ``tiledseg view``, as a context manager."""

    def __init__(self, *arguments: object, port: int = 0, folder: Path | None = None) -> None:
        words = ["-m", "tiledseg", "view", *arguments, "--no-browser", "--port", port]
        self.process = subprocess.Popen(
            [sys.executable, *map(str, words)], stdout=subprocess.PIPE, text=True, cwd=folder
        )
        assert self.process.stdout is not None
        found = re.search(r"(http://.*:(\d+)/)\?token=(\S+)", self.process.stdout.readline())
        if found is None:
            raise RuntimeError("tiledseg view printed no address")
        self.address = found[0]
        self.base = found[1]
        self.port = int(found[2])
        self.token = found[3]

    def __enter__(self) -> "Viewer":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.communicate()


@contextlib.contextmanager
def chromium() -> Iterator[Browser]:
    """Start the browser, without a window."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=_QUIET)
        with contextlib.closing(browser):
            yield browser


def on_screen(page: Page, point: Point) -> tuple[float, float]:
    """Return where an ``(x, y)`` of the image is, from what the page says of the cursor's place."""
    box = page.locator("#glass").bounding_box()
    assert box is not None
    middle = (box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    places = []
    for shift in (-150, 150):
        page.mouse.move(middle[0] + shift, middle[1] + shift)
        x, y = re.findall(r"\d+", page.inner_text("#cursor"))[:2]
        places.append((int(x) + 0.5, int(y) + 0.5))
    (left, top), (right, bottom) = places
    zoom = 300 / (right - left)
    return (
        middle[0] + zoom * (point[0] - (left + right) / 2),
        middle[1] + zoom * (point[1] - (top + bottom) / 2),
    )


def drag(page: Page, *points: Point) -> None:
    """Drag the mouse through some ``(x, y)`` of the image."""
    first, *others = (on_screen(page, point) for point in points)
    page.mouse.move(*first)
    page.mouse.down()
    for x, y in others:
        page.mouse.move(x, y, steps=4)
    page.mouse.up()


def settle(page: Page, state: str = "current") -> None:
    """Wait until the page says that all is up to date, or is in another `state`."""
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    expect(page.locator("#status")).to_have_attribute("data-state", state, timeout=PATIENCE)
    expect(page.locator("#picture")).to_have_attribute("data-complete", "true", timeout=PATIENCE)


def add_class(page: Page, name: str) -> None:
    """Add a class or a region with the keys, and name it."""
    page.wait_for_selector("#add")  # The keys do nothing until the image has opened.
    page.locator("#glass").focus()
    page.keyboard.press("a")
    page.wait_for_selector("#names input:focus:not([readonly])")
    page.keyboard.type(name)
    page.keyboard.press("Enter")
    page.get_by_label(f"Delete {name}", exact=True).wait_for()
