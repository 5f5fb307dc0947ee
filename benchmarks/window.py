"""Driving a real napari window, and timing a stroke in it. Needs a display, such as Xvfb's."""

import json
import sys
import time
from collections.abc import Callable

import numpy as np
from qtpy import QtCore, QtGui, QtWidgets

from tiledseg.napari.session import Session
from tiledseg.napari.widget import SegmentWidget, show
from tiledseg.pipeline import allocator


def pause(milliseconds: int) -> None:
    """Let the window run."""
    loop = QtCore.QEventLoop()
    QtCore.QTimer.singleShot(milliseconds, loop.quit)
    loop.exec()


def wait_until(is_done: Callable[[], object], seconds: float = 300) -> None:
    """Run the window until something holds."""
    deadline = time.monotonic() + seconds
    while not is_done():
        if time.monotonic() > deadline:
            raise TimeoutError("the window did not get there")
        pause(5)


def settle(widget: SegmentWidget) -> None:
    """Wait until the session is idle, and every layer has its pixels on the screen."""
    session, layers = widget.session, widget.viewer.layers
    while True:
        wait_until(lambda: not session.is_busy and session.events.empty())
        wait_until(lambda: all(layer.loaded for layer in layers))
        canvas(widget).grabFramebuffer()
        # Drawing can ask for another level or window of a pyramid.
        if all(layer.loaded for layer in layers):
            return


def canvas(widget: SegmentWidget) -> QtWidgets.QWidget:
    """Return what the layers are drawn on."""
    return widget.viewer.window._qt_viewer.canvas.native


def drag(widget: SegmentWidget, points: np.ndarray) -> None:
    """Draw a freehand stroke through ``(n, 2)`` pixels ``(y, x)``, with mouse events."""
    target, camera, kinds = canvas(widget), widget.layers.camera, QtCore.QEvent.Type
    middle = np.array([target.height(), target.width()]) / 2
    left, none = QtCore.Qt.MouseButton.LeftButton, QtCore.Qt.MouseButton.NoButton
    steps = [(kinds.MouseButtonPress, left, left), *[(kinds.MouseMove, none, left)] * len(points)]
    steps.append((kinds.MouseButtonRelease, left, none))
    for (kind, *buttons), point in zip(steps, [points[0], *points, points[-1]], strict=True):
        at = QtCore.QPointF(*((point - camera.center[-2:]) * camera.zoom + middle)[::-1])
        event = QtGui.QMouseEvent(kind, at, at, *buttons, QtCore.Qt.KeyboardModifier.NoModifier)
        QtWidgets.QApplication.sendEvent(target, event)
        if kind == kinds.MouseMove:
            pause(20)  # The canvas drops moves that come faster.


def stroke_seconds(widget: SegmentWidget, centres: np.ndarray, zoom: float | None) -> float:
    """Return the median time from releasing a stroke to its labels on the screen."""
    times = []
    for centre in centres:
        widget.viewer.reset_view()
        if zoom:
            widget.layers.camera.center, widget.layers.camera.zoom = (0, *centre), zoom
        widget.buttons["Stroke"].click()
        settle(widget)
        before = widget.layers.results["labels"].data
        drag(widget, centre + np.linspace((0, 0), (20, 120), 8) / widget.layers.camera.zoom)
        start = time.perf_counter()
        settle(widget)
        times.append(time.perf_counter() - start)
        if widget.layers.results["labels"].data is before:
            raise RuntimeError(f"the stroke changed nothing: {widget.status.text()}")
    return float(np.median(times))


if __name__ == "__main__":
    allocator.keep_freed_memory()
    window = show(Session(*sys.argv[1:]))
    window.viewer.window.resize(1600, 1000)
    settle(window)
    places = (
        np.random.default_rng(0).uniform(0.2, 0.8, (2, 5, 2)) * window.session.image.grid.shape[1:]
    )
    seconds = {
        "full zoom": stroke_seconds(window, places[0], 1),
        "overview": stroke_seconds(window, places[1], None),
    }
    print(json.dumps(seconds | {"canvas": [canvas(window).width(), canvas(window).height()]}))
    window.viewer.close()
