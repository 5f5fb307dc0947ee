"""A user's whole flow in a real window. Run under Xvfb, in a folder with the test scene.

Screenshots of each step are left in that folder.
"""

from pathlib import Path

import napari
import numpy as np
from PIL import Image

from benchmarks.window import drag, settle
from tiledseg.napari.session import Session


def line(y, left, right):
    return np.linspace((y, left), (y + 4, right), 9)


def seen(widget, step):
    """Return the colours on the canvas."""
    settle(widget)
    Image.fromarray(widget.viewer.screenshot(canvas_only=False, flash=False)).save(f"{step}.png")
    return widget.viewer.screenshot(flash=False)


def labels(widget):
    return np.asarray(widget.layers.results["labels"].data[0])


def add_class(widget, name):
    widget.name.setText(name)
    widget.buttons["Add"].click()


def flat(widget):
    widget.open(Session("image.tif"))
    seen(widget, "1-opened")
    for name, points in (("dark", line(100, 50, 300)), ("light", line(100, 800, 1000))):
        add_class(widget, name)
        drag(widget, points)
    first, before = seen(widget, "2-labelled"), labels(widget)
    assert [before[y, x] for y, x in ((600, 100), (200, 900), (600, 900))] == [1, 2, 2]
    assert not widget.layers.results["labels"].editable
    assert "estimate" in widget.classes.item(0).text()

    widget.buttons["Unfamiliarity"].click()
    seen(widget, "3-unfamiliar")
    visited = []
    for _ in range(6):
        widget.buttons["Next place"].click()
        settle(widget)
        visited.append(widget.layers.camera.center[-2:])
    assert any(y > 500 and x > 700 for y, x in visited)
    widget.buttons["Unfamiliarity"].click()
    widget.buttons["Confidence"].click()
    seen(widget, "4-confidence")
    assert set(widget.layers.results) == {"labels", "confidence"}
    widget.buttons["Confidence"].click()

    widget.viewer.reset_view()
    widget.classes.setCurrentRow(0)
    drag(widget, line(600, 750, 1000))
    assert (seen(widget, "5-corrected") != first).any(axis=2).mean() > 0.03
    corrected = labels(widget)
    assert corrected[650, 900] == 1

    widget.layers.strokes.selected_data = {2}
    widget.buttons["Delete selected"].click()
    settle(widget)
    np.testing.assert_array_equal(labels(widget), before)
    widget.buttons["Undo"].click()
    widget.export("exported.tif")
    seen(widget, "6-exported")
    np.testing.assert_array_equal(labels(widget), corrected)
    np.save("shown.npy", corrected)
    Path("command.txt").write_text(widget.command.toPlainText())

    widget.buttons["Run objects mode"].click()
    seen(widget, "7-objects")
    assert "estimate" not in widget.classes.item(0).text()
    assert labels(widget)[650, 900] == 1


def volume(widget):
    widget.open(Session("volume.tif"))
    settle(widget)
    for name, plane, points in (("dark", 1, line(40, 5, 50)), ("light", 3, line(40, 75, 120))):
        widget.viewer.dims.set_point(0, plane)
        add_class(widget, name)
        drag(widget, points)
    seen(widget, "8-volume")
    widget.layers.results["labels"].mode = "paint"
    assert widget.layers.results["labels"].mode == "pan_zoom"
    assert [mark.geometry["plane"]["z"] for mark in widget.session.sketch.marks] == [1, 3]
    assert np.asarray(widget.layers.results["labels"].data)[4, 80, [20, 100]].tolist() == [1, 2]


if __name__ == "__main__":
    viewer = napari.Viewer()
    viewer.window.resize(1500, 900)
    _, widget = viewer.window.add_plugin_dock_widget("tiledseg")
    widget.viewer = viewer  # In place of the proxy that hides the canvas from plugins.
    flat(widget)
    volume(widget)
    viewer.close()
