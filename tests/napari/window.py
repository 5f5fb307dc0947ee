"""Driving a real napari window by mouse and keys. Needs a display."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from qtpy import QtCore, QtGui
from qtpy.QtTest import QTest

from tiledseg.napari.widget import SegmentWidget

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
