"""Whole jobs in a real window, by mouse and keyboard. Run under Xvfb, in a folder with the images.

Screenshots of each step, and the commands that the window showed, are left in that folder.
"""

import json
import os
import sys
from pathlib import Path

import napari
import numpy as np
from qtpy import QtWidgets
from qtpy.QtTest import QTest

from tests import scenes
from tests.napari.window import LEFT, PLAIN, drag, pause, press, settle, wait_until
from tiledseg import read_strokes


def line(y, left, right, fall=4):
    return np.linspace((y, left), (y + fall, right), 6)


def ring(y, x, radius):
    turn = np.linspace(0, 2 * np.pi, 14)
    return np.c_[y + radius * np.sin(turn), x + radius * np.cos(turn)]


def seen(widget, step):
    settle(widget)
    assert not widget.panel.status.text().startswith(("Error", "Unexp")), widget.panel.status.text()
    assert not widget.verticalScrollBar().maximum()
    widget.window().grab().save(f"{step}.png")
    return widget.viewer.screenshot(flash=False)


def click(target):
    assert target.isVisible()
    assert target.isEnabled()
    at = target.rect().center()
    if isinstance(target, QtWidgets.QCheckBox):
        at.setX(8)
    QTest.mouseClick(target, LEFT, PLAIN, at)
    pause(20)


def enter(field, text):
    field.selectAll()
    QTest.keyClicks(field, text)
    press(field, "Return")


def choose(choice, text):
    choice.showPopup()
    view = choice.view()
    place = view.visualRect(view.model().index(choice.findText(text), 0)).center()
    pause(QtWidgets.QApplication.doubleClickInterval() + 50)
    QTest.mouseClick(view.viewport(), LEFT, PLAIN, place)
    assert choice.currentText() == text
    pause(20)


def open_by_menu(widget, letter, path):
    click(widget.panel.buttons["open"])
    QTest.keyClicks(QtWidgets.QApplication.activePopupWidget(), letter)
    pause(100)
    field = widget.dialogs.current.findChild(QtWidgets.QLineEdit)
    QTest.keyClicks(field, str(Path(path).resolve()) + "\r")
    pause(300)


def add_class(widget, name):
    press(widget, "A")
    enter(QtWidgets.QApplication.focusWidget(), name)
    assert widget.drawing.chosen == name


def labels(widget):
    data = widget.layers.result.data
    return np.asarray(data[0] if widget.layers.result.multiscale else data)


def export(widget, step):
    press(widget, "Ctrl+E")
    seen(widget, step)
    assert widget.panel.status.text().startswith("Wrote")
    widget.dialogs.current.grab().save(f"{step}-table.png")
    widget.dialogs.current.close()
    Path(f"{step}.json").write_text(json.dumps([widget.panel.command.text()]))


def slide(widget):
    """The skin slide, to cleaned areas in two regions."""
    panel, buttons = widget.panel, widget.panel.buttons
    assert not buttons["export"].isEnabled()
    open_by_menu(widget, "i", "skin.svs")
    wait_until(lambda: len(widget.viewer.layers))
    pause(300)
    press(widget, *"]]]]]")
    # These are drawn while the index is still being built.
    for name, strokes in json.loads(Path("lines.json").read_text()).items():
        add_class(widget, name)
        for points in strokes:
            drag(widget, points)
    first = seen(widget, "slide-labelled")
    assert (buttons["resume"].isVisible(), buttons["redo"].isEnabled()) == (False, False)
    assert panel.table.item(1, 2).text().endswith("%")

    image, location = widget.session.image, widget.session.drawing.sketches["strokes"].location
    before = scenes.raster_of(read_strokes(location, image))
    press(widget, "2")
    drag(widget, line(2850, 100, 400, 0))
    width = np.count_nonzero(scenes.raster_of(read_strokes(location, image))[2800:2900, 250])
    assert width == panel.brush_size.value() > 10
    assert (seen(widget, "slide-corrected") != first).any()
    press(widget, "E")
    drag(widget, np.linspace((2780, 250), (2920, 250), 5))
    assert not scenes.raster_of(read_strokes(location, image))[2800:2900, 250].any()
    press(widget, "Ctrl+Z", "Ctrl+Z", "Ctrl+Shift+Z", "Ctrl+Z")
    np.testing.assert_array_equal(scenes.raster_of(read_strokes(location, image)), before)
    np.testing.assert_array_equal(seen(widget, "slide-undone"), first)

    press(widget, "V")
    assert not widget.layers.result.visible
    press(widget, "V")
    for view in ("Outlines", "This class's probability", "Labels"):
        choose(panel.view, view)
        last, first = first, seen(widget, f"slide-{view[:4]}")
        assert not np.array_equal(last, first)
    press(widget, "N")
    seen(widget, "slide-place")
    assert widget.viewer.scene.camera.center[-2:] == tuple(widget.overlay.place)
    press(widget, "Ctrl+R")
    pause(100)

    choose(panel.target, "Regions")
    for centre in ((900, 1100), (2200, 1200)):
        drag(widget, ring(*centre, 420))
    choose(panel.target, "Edits")
    press(widget, "4")
    drag(widget, ring(2200, 1200, 90))
    enter(panel.min_area, "200")
    enter(panel.fill_holes, "200")
    click(panel.formats[".tif"])
    export(widget, "slide")
    level = widget.layers.result.data_level
    np.savez("shown.npz", level=level, labels=np.asarray(widget.layers.result.data[level]))


def volume(widget):
    """A stack that does not name its axes, to counted objects."""
    open_by_menu(widget, "i", "balls.npy")
    assert "Axes" in widget.dialogs.current.message.text()
    widget.dialogs.current.grab().save("reading.png")
    enter(widget.dialogs.current.fields["axes"], "zyx")
    settle(widget)
    middle = widget.layers.plane[1]
    add_class(widget, "Ball")
    drag(widget, line(30, 26, 35, 0))
    add_class(widget, "Medium*")
    press(widget, "Right", "Right")
    drag(widget, line(60, 5, 110))
    drag(widget, line(14, 5, 110, 0))
    seen(widget, "volume-labelled")
    assert widget.layers.plane[1] == middle + 2
    choose(widget.panel.planes, f"z {middle}")
    assert widget.layers.plane[1] == middle
    click(widget.panel.count)
    enter(widget.panel.min_area, "20")
    export(widget, "volume")


def cohort(widget):
    """A model's results, through review and training again."""
    open_by_menu(widget, "c", "results")
    seen(widget, "cohort-worst")
    assert widget.panel.images.currentText().endswith(" odd")
    assert labels(widget)[250, 300] == 2
    press(widget, "PgDown")
    assert widget.panel.images.currentIndex() == 1
    press(widget, "PgUp")
    settle(widget)
    press(widget, "1")
    drag(widget, line(250, 240, 380))
    click(widget.panel.buttons["retrain"])
    Path("cohort.json").write_text(json.dumps(widget.panel.command.text().split(" && ")))
    click(widget.dialogs.current.button(QtWidgets.QMessageBox.StandardButton.Ok))
    wait_until(
        lambda: (
            widget.study.model.endswith("study-v2.tsmodel") or "rror" in widget.panel.status.text()
        )
    )
    choose(
        widget.panel.images,
        next(t for t in map(widget.panel.images.itemText, range(3)) if "odd" in t),
    )
    seen(widget, "cohort-retrained")
    assert labels(widget)[280, 300] == 1


if __name__ == "__main__":
    viewer = napari.Viewer()
    viewer.window.resize(1366, 740)  # What a laptop leaves beside the title bar.
    _, widget = viewer.window.add_plugin_dock_widget("tiledseg")
    widget.viewer = viewer  # In place of the proxy, which warns of the test's own looks inside.
    pause(300)
    sys.excepthook = lambda *error: (sys.__excepthook__(*error), os._exit(1))
    globals()[sys.argv[1]](widget)
    widget.session.close()
    viewer.close()
