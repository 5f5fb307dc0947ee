"""The dock widget, which holds a `Session` and shows its events."""

import time
from collections.abc import Iterator

import napari
from napari.settings import get_settings
from qtpy import QtCore, QtWidgets

from tiledseg.cohort.study import Study
from tiledseg.io import storage
from tiledseg.io.outputs.areas import area_rows
from tiledseg.napari.dialogs import Dialogs, show_table
from tiledseg.napari.drawing import DrawingControls
from tiledseg.napari.exporting import ExportControls
from tiledseg.napari.layers import Layers
from tiledseg.napari.opening import OpeningControls
from tiledseg.napari.overlay import Overlay
from tiledseg.napari.panel import Panel
from tiledseg.progress import Note, Step
from tiledseg.viewer.events import Event, Exported, Figures, Picture, Place, Refined, Shown
from tiledseg.viewer.session import Session

_POLL_MILLISECONDS = 15
_PROGRESS_SECONDS = 0.7
_REFRESH_SECONDS = 0.5


class SegmentWidget(QtWidgets.QScrollArea):
    """Draw, see, correct. It has a `session`, `layers` and an `overlay` once it `is_open`."""

    session: Session
    layers: Layers
    overlay: Overlay

    def __init__(self, napari_viewer: "napari.Viewer") -> None:
        super().__init__()
        self.viewer = napari_viewer
        self.is_open = False
        self.study: Study | None = None
        self.panel = Panel(is_dark=napari_viewer.theme != "light")
        self.setWidget(self.panel)
        self.setWidgetResizable(True)
        self.setMinimumWidth(330)
        self.setFrameShape(QtWidgets.QFrame.Shape.NoFrame)

        self.dialogs = Dialogs(self, self.panel.status)
        self.opening = OpeningControls(self.panel, self.dialogs, self.open)
        self.drawing = DrawingControls(self.panel, self.dialogs, self._update)
        self._exporting = ExportControls(self.panel, self.dialogs, self._update)
        for name, action in (
            ("place", lambda: self.session.screen.next_place()),
            ("cancel", lambda: self.session.cancel()),
            ("resume", lambda: self.session.start()),
        ):
            self.panel.buttons[name].clicked.connect(self.dialogs.guarded(action))

        self._figures = Figures()
        self._plane = (0, 0)
        self._step: Step | None = None
        self._progress_due = 0.0
        self._refreshed_at = 0.0
        self._is_stale = False
        self._enable()
        self._timer = QtCore.QTimer(self)
        self._timer.timeout.connect(self._poll)

        # Without this, napari would read the image's tiles on the window's own thread.
        settings = get_settings().experimental
        was_async = settings.async_
        self.destroyed.connect(lambda *_: setattr(settings, "async_", was_async))
        settings.async_ = True

    def open(self, session: Session, study: Study | None = None) -> None:
        """Take up a session, in place of any other."""
        if self.is_open:
            self.session.close()
            self.layers.remove()
        else:
            self._add_overlay()
        self.is_open = True
        self.session = session
        self.study = study
        self.layers = Layers(self.viewer, session.image)
        self.overlay.place = None
        self._figures = Figures()
        self.destroyed.connect(lambda *_: session.close())
        self.opening.follow(session, study)
        self.drawing.follow(session, self.layers, self.overlay)
        self._exporting.follow(session)
        _, name = storage.split(session.name)
        self.viewer.title = f"{name} - tiledseg"
        session.start()
        self.drawing.show_view()
        self._update()
        self.panel.buttons["brush"].click()
        self._timer.start(_POLL_MILLISECONDS)

    def _add_overlay(self) -> None:
        window = self.window() or self
        children = window.findChildren(QtWidgets.QWidget)
        canvas = next(child for child in children if child.inherits("QOpenGLWidget"))
        on_stroke = self.dialogs.guarded(self.drawing.stroke, arguments=1)
        self.overlay = Overlay(canvas, self.viewer, on_stroke)
        self.viewer.scene.camera.events.connect(lambda _: self.overlay.update())
        self.viewer.bind_key("Space", self._pan_while_held, overwrite=True)
        self.destroyed.connect(self.overlay.deleteLater)

    def _pan_while_held(self, _: object) -> Iterator[None]:
        self.overlay.is_panning = True
        yield
        self.overlay.is_panning = False

    def _poll(self) -> None:
        now = time.monotonic()
        session = self.session
        show = self.dialogs.guarded(self._show, arguments=1)
        while session is self.session and not session.events.empty():  # An event may open another.
            show(session.events.get())
        if self.overlay.is_usable and (viewport := self.layers.viewport(*self.overlay.corners)):
            self.session.screen.look_at(viewport)
        if self.layers.plane != self._plane:
            self._update()
        # Each repaint slows the work down, so a correction that is soon done shows no progress.
        is_busy = self.session.is_running()
        if self._is_stale and (not is_busy or now > self._refreshed_at + _REFRESH_SECONDS):
            self.layers.refresh()
            self._is_stale = False
            self._refreshed_at = now
        if not is_busy:
            self._step = None
            self._progress_due = now + _PROGRESS_SECONDS
            self._show_progress(is_busy)
        elif now > self._progress_due:
            self._progress_due = now + _PROGRESS_SECONDS / 2
            self._show_progress(is_busy)

    def _show_progress(self, is_busy: bool) -> None:
        panel = self.panel
        step = self._step or Step("Working", 0, 1)
        panel.bar.setVisible(is_busy)
        panel.bar.setFormat(step.stage)
        panel.bar.setRange(0, step.total)
        panel.bar.setValue(step.done)
        panel.buttons["cancel"].setVisible(is_busy)
        panel.buttons["resume"].setVisible(self.session.is_stopped and not is_busy)
        panel.buttons["export"].setEnabled(not self.session.is_running("export"))

    def _show(self, event: Event) -> None:
        match event:
            case Step():
                self._step = event
            case Note(text):
                self.panel.status.setText(text)
            case Picture():
                self.layers.show_picture(self.session.picture.arrays())
            case Shown():
                self.layers.show(event)
            case Refined():
                self._is_stale = True
            case Figures():
                self._figures = event
                self._update()
            case Place(time_point, z, y, x):
                self.overlay.place = (y, x)
                self.layers.go_to((time_point, z), (y, x))
            case Exported(areas):
                self.dialogs.current = show_table(
                    self, area_rows(areas, self.session.image.grid.measure_name)
                )
            case Study():
                command = self.panel.command.text()
                self.opening.open_study(event)
                self.panel.command.setText(command)

    def _update(self) -> None:
        """Bring the panel and the overlay into line with the session."""
        if not self.is_open:
            return
        self._plane = self.layers.plane
        self.drawing.update(self._figures)
        if not self.study:
            self._exporting.show_command()
        self._enable()

    def _enable(self) -> None:
        panel = self.panel
        buttons = panel.buttons
        for widget in (*panel.groups.values(), buttons["reading"]):
            widget.setEnabled(self.is_open)
        panel.groups["Cohort"].setVisible(self.study is not None)
        if not self.is_open:
            for widget in (panel.bar, buttons["cancel"], buttons["resume"]):
                widget.hide()
            return
        session = self.session
        for widget in (buttons["place"], buttons["visible"], panel.view, panel.groups["Export"]):
            widget.setEnabled(session.has_result)
        panel.connected.setEnabled(session.uses_index and not panel.pretrained.isChecked())
        panel.pretrained.setEnabled(not (session.model_location or panel.connected.isChecked()))
        panel.split.setEnabled(panel.count.isChecked())


def show() -> SegmentWidget:
    """Open a window with the dock."""
    viewer = napari.Viewer(title="tiledseg")
    widget = SegmentWidget(viewer)
    viewer.window.add_dock_widget(widget, name="tiledseg", add_vertical_stretch=False)
    return widget
