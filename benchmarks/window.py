"""Driving a real napari window by mouse and keys, and timing a stroke in it. Needs a display."""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from qtpy import QtCore, QtGui, QtWidgets
from qtpy.QtTest import QTest

from tiledseg.napari.widget import SegmentWidget, show
from tiledseg.options.groups import Options
from tiledseg.pipeline import allocator
from tiledseg.viewer.session import Session

LEFT, PLAIN = QtCore.Qt.MouseButton.LeftButton, QtCore.Qt.KeyboardModifier.NoModifier


def pause(milliseconds: int) -> None:
    """Let the window run."""
    loop = QtCore.QEventLoop()
    QtCore.QTimer.singleShot(milliseconds, loop.quit)
    loop.exec()


def wait_until(is_done: Callable[[], object], seconds: float = 200) -> None:
    """Run the window until something holds."""
    deadline = time.monotonic() + seconds
    while not is_done():
        if time.monotonic() > deadline:
            raise TimeoutError("the window did not get there")
        pause(5)


def settle(widget: SegmentWidget) -> None:
    """Wait until nothing runs, and every layer has its pixels on the screen."""
    for _ in range(3):  # Drawing can ask for another level or window, which is then refined.
        wait_until(lambda: not widget.session.is_running() and widget.session.events.empty())
        pause(40)
        on_screen(widget)


def on_screen(widget: SegmentWidget) -> None:
    """Wait until the layers have been read and drawn."""
    wait_until(lambda: all(layer.loaded for layer in widget.viewer.layers))
    widget.overlay.parent().grabFramebuffer()


def press(window: Any, *keys: str) -> None:
    """Press keys such as ``Ctrl+Z`` in a window, wherever its focus is."""
    window.window().activateWindow()
    wait_until(window.window().isActiveWindow, 10)
    for key in keys:
        combination = QtGui.QKeySequence(key)[0]
        QTest.keyClick(
            window.window().windowHandle(), combination.key(), combination.keyboardModifiers()
        )
        pause(10)


def drag(widget: SegmentWidget, points: Any) -> None:
    """Drag the mouse through ``(n, 2)`` pixels ``(y, x)``."""
    canvas, window, camera = widget.overlay.parent(), widget.window(), widget.viewer.scene.camera
    middle = np.array([canvas.height(), canvas.width()]) / 2
    on_canvas = (np.asarray(points) - camera.center[-2:]) * camera.zoom + middle
    places = [canvas.mapTo(window, QtCore.QPoint(round(x), round(y))) for y, x in on_canvas]
    QTest.mousePress(window.windowHandle(), LEFT, PLAIN, places[0])
    for place in places[1:]:
        QTest.mouseMove(window.windowHandle(), place)
        pause(15)
    QTest.mouseRelease(window.windowHandle(), LEFT, PLAIN, places[-1])


def stroke_seconds(widget: SegmentWidget, centres: np.ndarray, zoom: float | None) -> float:
    """Return the median time from releasing a stroke to its labels on the screen."""
    times, camera = [], widget.viewer.scene.camera
    for centre in centres:
        widget.viewer.reset_view()
        if zoom:
            camera.center, camera.zoom = (0, *centre), zoom
        pause(1500)  # The overview is still being refined, as it is when a user draws.
        before = widget.layers.result.data
        drag(widget, centre + np.linspace((0, 0), (20, 120), 8) / (zoom or 8 * camera.zoom))
        start = time.perf_counter()
        wait_until(lambda before=before: widget.layers.result.data is not before, 20)
        on_screen(widget)
        times.append(time.perf_counter() - start)
    return float(np.median(times))


if __name__ == "__main__":
    allocator.keep_freed_memory()
    window = show()
    window.viewer.window.resize(1366, 768)
    image, strokes, index = sys.argv[1:]
    window.open(Session(image, strokes, Options(index=index)))
    wait_until(lambda: window.layers.result)
    places = (
        np.random.default_rng(0).uniform(0.2, 0.8, (2, 5, 2)) * window.session.image.grid.shape[1:]
    )
    seconds = {
        "full zoom": stroke_seconds(window, places[0], 1),
        "overview": stroke_seconds(window, places[1], None),
    }
    start = time.perf_counter()
    settle(window)
    print(json.dumps(seconds | {"until the overview is exact": time.perf_counter() - start}))
    window.session.close()
    window.viewer.close()
    QtWidgets.QApplication.quit()
