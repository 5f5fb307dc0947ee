"""The dock widget: buttons wired to a `Session`, and a timer that shows what it reports."""

import functools
import time
from collections.abc import Callable
from typing import Any

import napari
from napari.settings import get_settings
from qtpy import QtCore, QtGui, QtWidgets

from tiledseg.errors import TiledsegError, with_flags
from tiledseg.napari.layers import Layers
from tiledseg.napari.session import Areas, Event, Picture, Place, Session, Shown
from tiledseg.progress import Note, Step

_POLL_MILLISECONDS = 15
_PROGRESS_SECONDS = 0.7
_TOOLS = {"Stroke": "add_path", "Polygon": "add_polygon", "Select": "select", "Move": "pan_zoom"}
_OUTPUTS = "Labels (*.ome.zarr *.tif *.png);;Regions (*.geojson);;Areas (*.csv);;Picture (*.jpg)"


class SegmentWidget(QtWidgets.QWidget):
    """Draw, see, correct."""

    session: Session
    layers: Layers

    def __init__(self, napari_viewer: "napari.Viewer") -> None:
        super().__init__()
        self.viewer, self._is_open = napari_viewer, False
        self._areas: dict[str, str] = {}
        self._step: Step | None = None
        self._due = 0.0
        self.buttons: dict[str, QtWidgets.QAbstractButton] = {}
        self.classes, self.name = QtWidgets.QListWidget(), QtWidgets.QLineEdit()
        self.bar, self.status = QtWidgets.QProgressBar(), QtWidgets.QLabel("Open an image.")
        self.command = QtWidgets.QPlainTextEdit()
        self._panel = QtWidgets.QWidget()
        self._lay_out()
        self._timer = QtCore.QTimer(self)
        self._timer.timeout.connect(self._poll)
        # Without this, napari would compute tiles on the window's own thread.
        settings = get_settings().experimental
        self.destroyed.connect(functools.partial(_restore, settings, settings.async_))
        settings.async_ = True

    def open(self, session: Session) -> None:
        """Take up a session, in place of any other."""
        if self._is_open:
            self.session.close()
            self.layers.remove()
        self.session, self._areas, self._is_open = session, {}, True
        self.destroyed.connect(lambda *_: session.close())
        self.layers = Layers(self.viewer, session.image, self._guarded(self._edited))
        for quantity in ("confidence", "unfamiliarity"):
            self.buttons[quantity.capitalize()].setChecked(False)
        self._panel.setEnabled(True)
        self._list_classes()
        self.layers.draw(session.sketch)
        self.command.setPlainText(session.command("labels.ome.zarr"))
        session.start()
        self._timer.start(_POLL_MILLISECONDS)

    def export(self, path: str, overwrite: bool = False) -> None:
        """Write the result in the background, and show the command that does the same."""
        self.command.setPlainText(self.session.command(path))
        self.session.export(path, overwrite)

    @property
    def current(self) -> str:
        """The class in hand; a first one is made if there is none."""
        if not self.classes.count():
            self._list_classes(self.session.sketch.add_class("Class 1"))
        return list(self.session.sketch.colours)[max(self.classes.currentRow(), 0)]

    def _lay_out(self) -> None:
        self.status.setWordWrap(True)
        self.status.setTextFormat(QtCore.Qt.TextFormat.PlainText)  # It shows users' names.
        self.command.setReadOnly(True)
        self.command.setMaximumHeight(110)
        self.name.setPlaceholderText("Name of a class")
        self.name.returnPressed.connect(self._guarded(self._add_class))
        self.classes.itemClicked.connect(lambda _: self._take_up("add_path"))
        self._panel.setEnabled(False)
        panel, page = QtWidgets.QVBoxLayout(self._panel), QtWidgets.QVBoxLayout(self)
        panel.setContentsMargins(0, 0, 0, 0)
        opening = {"Open image…": False, "Open zarr…": True}
        self._row(
            page,
            {text: functools.partial(self._choose_image, kind) for text, kind in opening.items()},
        )
        page.addWidget(self._panel)
        self._row(panel, {"Strokes file…": self._choose_strokes, "Index…": self._choose_index})
        panel.addWidget(self.classes)
        panel.addWidget(self.name)
        self._row(
            panel,
            {
                "Add": self._add_class,
                "Rename": self._rename,
                "Colour…": self._recolour,
                "Remove": self._remove_class,
            },
        )
        self._row(
            panel, {text: functools.partial(self._take_up, mode) for text, mode in _TOOLS.items()}
        )
        self._row(
            panel,
            {"Delete selected": lambda: self.layers.strokes.remove_selected(), "Undo": self._undo},
        )
        self._row(
            panel,
            {
                "Confidence": lambda: self._toggle("confidence"),
                "Unfamiliarity": lambda: self._toggle("unfamiliarity"),
            },
            QtWidgets.QCheckBox,
        )
        self._row(
            panel,
            {
                "Next place": lambda: self.session.next_place(),
                "Run objects mode": lambda: self.session.solve("objects"),
            },
        )
        self._row(
            panel,
            {
                "Export…": self._choose_output,
                "Cancel": lambda: self.session.cancel(),
                "Resume": lambda: self.session.start(),
            },
        )
        panel.addWidget(self.command)
        page.addWidget(self.bar)
        page.addWidget(self.status)

    def _row(
        self, layout: Any, actions: dict[str, Callable[[], Any]], kind: Any = QtWidgets.QPushButton
    ) -> None:
        row = QtWidgets.QHBoxLayout()
        for text, action in actions.items():
            self.buttons[text] = kind(text)
            self.buttons[text].clicked.connect(self._guarded(action))
            row.addWidget(self.buttons[text])
        layout.addLayout(row)

    def _guarded(self, action: Callable[[], Any]) -> Callable[..., None]:
        def run(*_: Any) -> None:
            try:
                action()
            except (TiledsegError, OSError) as error:
                self.status.setText(f"Error: {with_flags(error)}")

        return run

    def _poll(self) -> None:
        is_busy, now = self.session.is_busy, time.monotonic()
        while not self.session.events.empty():
            self._show(self.session.events.get())
        # Each repaint slows the work down, so a correction that is soon done shows no progress.
        if not is_busy:
            self._due, self._step = now + _PROGRESS_SECONDS, None
            if self.buttons["Cancel"].isEnabled():
                self._set_busy(False)
        elif now > self._due:
            self._due = now + _PROGRESS_SECONDS / 2
            self._set_busy(True)

    def _set_busy(self, is_busy: bool) -> None:
        self.buttons["Cancel"].setEnabled(is_busy)
        self.buttons["Resume"].setEnabled(not is_busy)
        if self._step:
            self.status.setText(self._step.stage)
            self.bar.setRange(0, self._step.total)
            self.bar.setValue(self._step.done)
        else:
            self.bar.reset()

    def _show(self, event: Event) -> None:
        match event:
            case Step():
                self._step = event
            case Note(text):
                self._step = None
                self.status.setText(text)
            case Picture(levels):
                self.layers.show_picture(levels)
                self.layers.paint(self.session.sketch)
            case Shown():
                self.layers.show(event)
            case Areas(texts):
                self._areas = texts
                self._list_classes()
            case Place(position):
                self.layers.go_to(position)

    def _list_classes(self, chosen: str | None = None) -> None:
        colours, row = self.session.sketch.colours, self.classes.currentRow()
        self.classes.clear()
        for name, colour in colours.items():
            swatch = QtGui.QPixmap(14, 14)
            swatch.fill(QtGui.QColor(*colour))
            text = f"{name}    {self._areas.get(name, '')}"
            self.classes.addItem(QtWidgets.QListWidgetItem(QtGui.QIcon(swatch), text))
        row = list(colours).index(chosen) if chosen else min(max(row, 0), len(colours) - 1)
        self.classes.setCurrentRow(row)

    def _take_up(self, mode: str) -> None:
        self.layers.take_up(mode, self.session.sketch.colours[self.current])

    def _edited(self) -> None:
        if self.session.sketch.update(self.layers.shapes, self.current):
            self.session.solve()
            # Not now: napari is still in the middle of the edit.
            QtCore.QTimer.singleShot(0, lambda: self.layers.paint(self.session.sketch))

    def _redraw(self, chosen: str | None = None) -> None:
        self._list_classes(chosen)
        self.layers.draw(self.session.sketch)
        self.session.solve()

    def _add_class(self) -> None:
        self._list_classes(self.session.sketch.add_class(self.name.text()))
        self.name.clear()
        self._take_up("add_path")

    def _rename(self) -> None:
        self._redraw(self.session.sketch.rename(self.current, self.name.text()))
        self.name.clear()

    def _recolour(self) -> None:
        before = QtGui.QColor(*self.session.sketch.colours[self.current])
        if (colour := QtWidgets.QColorDialog.getColor(before, self)).isValid():
            self.session.sketch.recolour(
                self.current, (colour.red(), colour.green(), colour.blue())
            )
            self._redraw()

    def _remove_class(self) -> None:
        self.session.sketch.remove_class(self.current)
        self._redraw()

    def _undo(self) -> None:
        self.session.sketch.undo()
        self._redraw()

    def _toggle(self, quantity: Any) -> None:
        self.session.toggle(quantity, self.buttons[quantity.capitalize()].isChecked())

    def _choose_image(self, is_folder: bool) -> None:
        dialog = QtWidgets.QFileDialog
        path = dialog.getExistingDirectory(self) if is_folder else dialog.getOpenFileName(self)[0]
        if path:
            self.open(Session(path))

    def _choose_strokes(self) -> None:
        keep = QtWidgets.QFileDialog.Option.DontConfirmOverwrite  # An existing file is loaded.
        title, start = "Load strokes, or name a new file", self.session.sketch.location
        if path := QtWidgets.QFileDialog.getSaveFileName(
            self, title, start, "*.geojson", options=keep
        )[0]:
            self.open(self.session.reopened(scribbles=path))

    def _choose_index(self) -> None:
        if path := QtWidgets.QFileDialog.getExistingDirectory(self, "An index of this image"):
            self.open(self.session.reopened(index=path))

    def _choose_output(self) -> None:
        if path := QtWidgets.QFileDialog.getSaveFileName(
            self, "Export", "labels.ome.zarr", _OUTPUTS
        )[0]:
            self.export(path, overwrite=True)  # The dialog has asked.


def _restore(settings: Any, was_async: bool, *_: Any) -> None:
    settings.async_ = was_async


def show(session: Session) -> SegmentWidget:
    """Open a window on a session."""
    viewer = napari.Viewer(title="tiledseg")
    widget = SegmentWidget(viewer)
    viewer.window.add_dock_widget(widget, name="tiledseg")
    widget.open(session)
    return widget
