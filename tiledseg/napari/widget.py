"""The dock widget, which wires the panel and the overlay to a `Session`."""

import functools
import time
from collections.abc import Callable, Iterator
from typing import Any

import napari
import shapely
from napari.settings import get_settings
from qtpy import QtCore, QtGui, QtWidgets

from tiledseg.classes import IGNORED
from tiledseg.cohort.study import Study
from tiledseg.errors import ChoiceNeededError, TiledsegError, with_flags
from tiledseg.io import storage
from tiledseg.io.outputs.areas import area_rows
from tiledseg.napari.dialogs import ReadingDialog, show_table
from tiledseg.napari.layers import Layers
from tiledseg.napari.overlay import Overlay
from tiledseg.napari.panel import TOOLS, VIEWS, Panel, configured, fill
from tiledseg.options.groups import FOR_APPLYING, Options, ResultOptions
from tiledseg.options.texts import as_text
from tiledseg.progress import Note, Step
from tiledseg.viewer.drawing import Kind
from tiledseg.viewer.session import (
    Event,
    Exported,
    Figures,
    Picture,
    Place,
    Refined,
    Session,
    Shown,
)

_POLL_MILLISECONDS = 15
_PROGRESS_SECONDS = 0.7
_REFRESH_SECONDS = 0.5
_KINDS: tuple[Kind, ...] = ("strokes", "edits", "regions")


class SegmentWidget(QtWidgets.QScrollArea):
    """Draw, see, correct."""

    session: Session
    layers: Layers

    def __init__(self, napari_viewer: "napari.Viewer") -> None:
        super().__init__()
        configured(
            self, widgetResizable=True, minimumWidth=330, frameShape=QtWidgets.QFrame.Shape.NoFrame
        )
        self.viewer, self.panel = napari_viewer, Panel(napari_viewer.theme != "light")
        self.setWidget(self.panel)
        self.overlay: Any = None
        self.dialog: Any = None
        self.study: Study | None = None
        self._chosen: dict[bool, str | None] = {}
        self._hidden, self._figures = set[str](), Figures()
        self._step: Step | None = None
        self._plane, self._due, self._refreshed_at, self._is_stale = (0, 0), 0.0, 0.0, False
        self._connect()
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
        if self.overlay:
            self.session.close()
            self.layers.remove()
        else:
            window: Any = self.window()
            canvas = next(
                w for w in window.findChildren(QtWidgets.QWidget) if w.inherits("QOpenGLWidget")
            )
            self.overlay = Overlay(canvas, self.viewer, self._guarded(self._stroke, 1))
            self.viewer.scene.camera.events.connect(lambda _: self.overlay.update())
            self.viewer.bind_key("Space", self._pan_while_held, overwrite=True)
            self.destroyed.connect(self.overlay.deleteLater)
        self.session, self.study, self.layers = session, study, Layers(self.viewer, session.image)
        self._chosen, self._hidden, self._figures, self.overlay.place = {}, set(), Figures(), None
        self.destroyed.connect(lambda *_: session.close())
        panel, grid, name = self.panel, session.image.grid, session.image.name
        unit = (
            (grid.measure_name or "_pixels")
            .partition("_")[2]
            .translate(str.maketrans("u23", "µ²³"))
        )
        for option in ("min_area", "fill_holes"):
            getattr(panel, option).setPlaceholderText(unit)
            getattr(panel, option).setText(as_text(getattr(session.options, option) or ""))
        folder = storage.split(session.drawing.sketches["strokes"].location)[0]
        panel.path.setText(storage.join(folder, f"{storage.stem(name)}-labels"))
        panel.connected.setChecked(False)
        panel.pretrained.setChecked(bool(session.options.features))
        if study:
            texts = [f"{error:.0f}%  {storage.stem(image)}" for image, error in study.images]
            fill(panel.images, texts, list(dict(study.images)).index(name))
        self.viewer.title = f"{storage.split(name)[1]} - tiledseg"
        session.start()
        self._view_changed()
        self._update()
        panel.buttons["brush"].click()
        self._timer.start(_POLL_MILLISECONDS)

    def open_image(
        self,
        path: str,
        options: Options | None = None,
        scribbles: str | None = None,
        model: str | None = None,
    ) -> None:
        """Open an image, and ask how to read it if its file does not say."""

        def open_with(chosen: Options) -> None:
            self.open(Session(path, scribbles, chosen, model))

        try:
            open_with(options or Options())
        except ChoiceNeededError as error:
            self._ask(ReadingDialog(self, options or Options(), str(error), open_with))

    def open_study(self, study: Study, number: int = 0) -> None:
        """Show one of a cohort's images with the model's labels."""
        options = Options.among(study.options).only(*FOR_APPLYING).updated(regions=None, edits=None)
        image = study.images[number % len(study.images)][0]
        session = Session(image, options=options, model=study.model)
        session.drawing.sketches["strokes"].class_field = study.class_field
        self.open(session, study)

    @property
    def kind(self) -> Kind:
        """What the tools draw."""
        return _KINDS[self.panel.target.currentIndex()]

    @property
    def chosen(self) -> str | None:
        """The class or region in hand."""
        names, wanted = (
            self.session.drawing.colours(self.kind),
            self._chosen.get(self.kind == "regions"),
        )
        return wanted if wanted in names else next(iter(names), None)

    def _connect(self) -> None:
        panel, guarded = self.panel, self._guarded
        actions: dict[str, Callable[[], Any]] = {
            "reading": self._choose_reading,
            "previous": lambda: self._step_through(-1),
            "next": lambda: self._step_through(1),
            "retrain": self._retrain,
            "add": self._add,
            "colour": self._recolour,
            "remove": lambda: self._change(self.session.drawing.remove, self.kind, self.chosen),
            "undo": lambda: self._change(self.session.drawing.undo),
            "redo": lambda: self._change(self.session.drawing.redo),
            "visible": self._restyle,
            "place": lambda: self.session.next_place(),
            "browse": lambda: self._choose_path("Name the outputs", "AnyFile", panel.path.setText),
            "export": self._export,
            "copy": self._copy_command,
            "cancel": lambda: self.session.cancel(),
            "resume": lambda: self.session.start(),
            **{tool: functools.partial(self._take_up, tool) for tool in TOOLS},
        }
        for name, action in actions.items():
            panel.buttons[name].clicked.connect(guarded(action))
        keys: dict[str, Callable[[], Any]] = {
            "[": lambda: panel.brush_size.setValue(int(panel.brush_size.value() / 1.25)),
            "]": lambda: panel.brush_size.setValue(int(panel.brush_size.value() * 1.25 + 1)),
            "Ctrl+Y": panel.buttons["redo"].click,
            **{str(row + 1): functools.partial(self._choose, row) for row in range(9)},
        }
        for key, action in keys.items():
            QtGui.QShortcut(QtGui.QKeySequence(key), self).activated.connect(guarded(action))
        self._fill_open_menu()
        panel.table.currentCellChanged.connect(guarded(self._choose, 1))
        panel.table.itemChanged.connect(guarded(self._item_changed, 1))
        panel.target.currentIndexChanged.connect(guarded(self._target_changed))
        panel.view.currentIndexChanged.connect(guarded(self._view_changed))
        panel.planes.activated.connect(
            guarded(lambda n: self.layers.go_to(self.session.drawing.planes()[n]), 1)
        )
        panel.images.activated.connect(guarded(lambda: self._step_through(0)))
        panel.pretrained.clicked.connect(guarded(self._switch_features))
        for signal in (
            panel.connected.clicked,
            panel.min_area.editingFinished,
            panel.fill_holes.editingFinished,
        ):
            signal.connect(guarded(self._options_changed))
        for box in (panel.count, panel.split, *panel.formats.values()):
            box.toggled.connect(guarded(self._update))
        for signal in (panel.path.textEdited, panel.brush_size.valueChanged):
            signal.connect(guarded(self._update))

    def _fill_open_menu(self) -> None:
        def with_strokes(path: str) -> None:
            self.open(self.session.reopened(scribbles=path))

        def with_index(path: str) -> None:
            cleanup = self.session.options.only(ResultOptions)
            self.open(self.session.reopened(cleanup.updated(index=path)))

        entries = {
            "&Image…": ("ExistingFile", self.open_image),
            "&Zarr or folder of slices…": ("Directory", self.open_image),
            "&Cohort's folder…": ("Directory", lambda path: self.open_study(Study(path))),
            "&Model, on this image…": (
                "Directory",
                lambda path: self.open(
                    Session(
                        self.session.image.name,
                        self.session.drawing.sketches["strokes"].location,
                        model=path,
                    )
                ),
            ),
            "&Strokes, or a new file for them…": ("AnyFile", with_strokes),
            "Inde&x of this image…": ("Directory", with_index),
        }
        self._menu: Any = QtWidgets.QMenu(self)
        for text, (mode, action) in entries.items():
            choose = functools.partial(self._choose_path, text.replace("&", ""), mode, action)
            self._menu.addAction(text, self._guarded(choose))
        button = self.panel.buttons["open"]
        button.clicked.connect(
            lambda: self._menu.popup(button.mapToGlobal(button.rect().bottomLeft()))
        )

    def _guarded(self, action: Callable[..., Any], arguments: int = 0) -> Callable[..., None]:
        """Return a slot that shows an error in the dock."""

        def run(*given: Any) -> None:
            try:
                action(*given[:arguments])
            except (TiledsegError, OSError) as error:
                self.panel.status.setText(f"Error: {with_flags(error)}")

        return run

    def _ask(self, dialog: Any) -> None:
        self.dialog = dialog
        dialog.open()

    def _confirm(self, question: str, action: Callable[[], None]) -> None:
        box: Any = configured(
            QtWidgets.QMessageBox(self), text=question, textFormat=QtCore.Qt.TextFormat.PlainText
        )
        box.setStandardButtons(box.StandardButton.Ok | box.StandardButton.Cancel)
        box.button(box.StandardButton.Ok).clicked.connect(self._guarded(action))
        self._ask(box)

    def _choose_path(self, title: str, mode: str, action: Callable[[str], Any]) -> None:
        dialog = QtWidgets.QFileDialog(self, title)
        dialog.setFileMode(getattr(dialog.FileMode, mode))
        dialog.fileSelected.connect(
            self._guarded(action, 1), QtCore.Qt.ConnectionType.QueuedConnection
        )
        self._ask(dialog)

    def _choose_reading(self) -> None:
        def open_with(options: Options) -> None:
            self.open(self.session.reopened(options.updated(index=None)), self.study)

        message = "A field that is left empty is taken from the file."
        if any(names := self.session.image.channel_names):
            message += f" Its channels are {', '.join(names)}."
        self._ask(ReadingDialog(self, self.session.options, message, open_with))

    def _poll(self) -> None:
        session, now = self.session, time.monotonic()
        while session is self.session and not session.events.empty():
            self._guarded(self._show, 1)(session.events.get())
        if self.overlay.is_usable and (viewport := self.layers.viewport(*self.overlay.corners)):
            self.session.look_at(viewport)
        if self.layers.plane != self._plane:
            self._update()
        # Each repaint slows the work down, so a correction that is soon done shows no progress.
        is_busy = self.session.is_running()
        if self._is_stale and (not is_busy or now > self._refreshed_at + _REFRESH_SECONDS):
            self.layers.refresh()
            self._is_stale, self._refreshed_at = False, now
        if not is_busy:
            self._due, self._step = now + _PROGRESS_SECONDS, None
        if not is_busy or now > self._due:
            self._due = max(self._due, now + _PROGRESS_SECONDS / 2)
            self._show_progress(is_busy)

    def _show_progress(self, is_busy: bool) -> None:
        panel, step = self.panel, self._step or Step("Working", 0, 1)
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
            case Picture(levels):
                self.layers.show_picture(levels)
            case Shown():
                self.layers.show(event)
            case Refined():
                self._is_stale = True
            case Figures():
                self._figures = event
                self._update()
            case Place(position):
                image, (*leading, y, x) = self.session.image, position.tolist()
                self.overlay.place = position[-2:]
                plane = (
                    leading[0] if image.times else image.time,
                    leading[-1] if image.grid.ndim == 3 else 0,
                )
                self.layers.go_to(plane, (y, x))
            case Exported(areas):
                self.dialog = show_table(self, area_rows(areas, self.session.image.grid))
            case Study():
                command = self.panel.command.text()
                self.open_study(event)
                self.panel.command.setText(command)

    def _update(self) -> None:
        """Bring the panel and the overlay into line with the session."""
        panel, drawing, image = self.panel, self.session.drawing, self.session.image
        colours, self._plane = drawing.colours(self.kind), self.layers.plane
        panel.list_classes(
            colours,
            self._hidden,
            Figures() if self.kind == "regions" else self._figures,
            self.chosen,
        )
        planes = drawing.planes()
        texts = [
            " ".join([f"t {t}"] * bool(image.times) + [f"z {z}"] * (image.grid.ndim == 3))
            for t, z in planes
        ]
        fill(panel.planes, texts, planes.index(self._plane) if self._plane in planes else -1)
        panel.planes.setPlaceholderText("Planes drawn")
        self.overlay.brush_size, self.overlay.colour = (
            panel.brush_size.value(),
            colours.get(self.chosen or "", (255, 255, 255)),
        )
        self.overlay.draw(drawing, self._plane, self._hidden)
        if not self.study:
            panel.command.setText(self.session.command(self._outputs()))
        self._enable()

    def _enable(self) -> None:
        panel, is_open = self.panel, self.overlay is not None
        for widget in (*panel.groups.values(), panel.buttons["reading"], *self._menu.actions()[3:]):
            widget.setEnabled(is_open)
        panel.groups["Cohort"].setVisible(self.study is not None)
        for hidden in (panel.bar, panel.buttons["cancel"], panel.buttons["resume"]) * (not is_open):
            hidden.hide()
        if not is_open:
            return
        session, is_own = self.session, self.chosen not in (None, IGNORED)
        panel.planes.setVisible(session.image.grid.ndim == 3 or bool(session.image.times))
        for widget, is_usable in (
            (panel.buttons["undo"], session.drawing.can_undo),
            (panel.buttons["redo"], session.drawing.can_redo),
            (panel.buttons["colour"], is_own),
            (panel.buttons["remove"], is_own),
            *(
                (one, session.has_result)
                for one in (
                    panel.buttons["place"],
                    panel.buttons["visible"],
                    panel.view,
                    panel.groups["Export"],
                )
            ),
            (panel.connected, session.uses_index and not panel.pretrained.isChecked()),
            (panel.pretrained, not (session.model_location or panel.connected.isChecked())),
            (panel.split, panel.count.isChecked()),
        ):
            widget.setEnabled(is_usable)

    def _change(self, change: Callable[..., Any], *arguments: Any) -> Any:
        """Change the drawing, and solve if that alters the labels."""
        before = self.session.drawing.state
        try:
            return change(*arguments)
        finally:
            if _what_counts(before) != _what_counts(self.session.drawing.state):
                self.overlay.place = None
                self.session.solve()
            self._update()

    def _stroke(self, area: shapely.Geometry) -> None:
        drawing, kind, tool = self.session.drawing, self.kind, self.overlay.tool
        height, width = self.session.image.grid.shape[1:]
        if not (area := area.intersection(shapely.box(0, 0, width, height))).area:
            return
        if tool == "eraser":
            names = (
                {self.chosen} if kind == "regions" else drawing.colours(kind).keys() - self._hidden
            )
            return self._change(drawing.erase, kind, names, area, self.layers.plane)
        # Each lasso makes a region of its own. The brush adds to the one in hand.
        is_taken = any(mark.name == self.chosen for mark in drawing.state["regions"].marks)
        is_new = kind == "regions" and tool == "lasso" and is_taken
        name = self._chosen[kind == "regions"] = (not is_new and self.chosen) or drawing.new_name(
            kind
        )
        self._hidden.discard(name)
        self._change(drawing.paint, kind, name, area, self.layers.plane)

    def _take_up(self, tool: str) -> None:
        self.overlay.tool = tool
        self.overlay.parent().setFocus()

    def _pan_while_held(self, _: Any) -> Iterator[None]:
        self.overlay.is_panning = True
        yield
        self.overlay.is_panning = False

    def _choose(self, row: int) -> None:
        if self.overlay and 0 <= row < len(names := list(self.session.drawing.colours(self.kind))):
            self._chosen[self.kind == "regions"] = names[row]
            if VIEWS[self.panel.view.currentText()] == "probabilities":
                self._view_changed()
            self._update()

    def _add(self) -> None:
        self._chosen[self.kind == "regions"] = self._change(self.session.drawing.add, self.kind)
        self._update()
        self.panel.table.editItem(self.panel.table.item(self.panel.table.currentRow(), 0))

    def _item_changed(self, item: Any) -> None:
        name = list(self.session.drawing.colours(self.kind))[item.row()]
        is_shown = item.checkState() == QtCore.Qt.CheckState.Checked
        self._hidden = self._hidden - {name} if is_shown else self._hidden | {name}
        if item.text() != name:
            self._chosen[self.kind == "regions"] = self._change(
                self.session.drawing.rename, self.kind, name, item.text()
            )
            self.overlay.parent().setFocus()
        self._restyle()
        self._update()

    def _recolour(self) -> None:
        kind, name = self.kind, self.chosen or ""
        dialog = QtWidgets.QColorDialog(
            QtGui.QColor(*self.session.drawing.colours(kind)[name]), self
        )
        recolour = self.session.drawing.recolour
        dialog.colorSelected.connect(
            self._guarded(lambda c: self._change(recolour, kind, name, c.getRgb()[:3]), 1)
        )
        self._ask(dialog)

    def _target_changed(self) -> None:
        self.panel.buttons["brush" if self.kind == "strokes" else "lasso"].click()
        self._update()

    def _view_changed(self) -> None:
        quantity, classes = (
            VIEWS[self.panel.view.currentText()],
            self.session.drawing.colours("strokes"),
        )
        name = self._chosen.get(False) or next(iter(classes), "")
        self.session.show(quantity, name if quantity == "probabilities" else None)
        self._restyle()

    def _restyle(self) -> None:
        is_outlined = self.panel.view.currentText() == "Outlines"
        self.layers.style(self.panel.buttons["visible"].isChecked(), is_outlined, self._hidden)

    def _options_changed(self) -> None:
        changes: dict[str, object] = {
            "mode": "objects" if self.panel.connected.isChecked() else None
        }
        for name in ("min_area", "fill_holes"):
            text = getattr(self.panel, name).text().strip()
            changes[name] = Options.declared()[name].read(name, text) if text else None
        options = self.session.options.updated(**changes)
        if options != self.session.options:
            self.session.options = options
            self.session.solve()
            self._update()

    def _switch_features(self) -> None:
        features = "pretrained" if self.panel.pretrained.isChecked() else None
        self.open(
            self.session.reopened(self.session.options.updated(features=features, index=None))
        )

    def _step_through(self, step: int) -> None:
        if self.study:
            self.open_study(self.study, self.panel.images.currentIndex() + step)

    def _copy_command(self) -> None:
        self.panel.command.selectAll()
        self.panel.command.copy()

    def _retrain(self) -> None:
        if study := self.study:
            self.panel.command.setText(study.commands().replace("\n", " && "))
            question = f"Train a new model, and replace the results in {study.folder}?"
            self._confirm(question, lambda: self.session.retrain(study))

    def _outputs(self) -> dict[str, Any]:
        panel, stem = self.panel, storage.locate(self.panel.path.text())
        outputs: dict[str, Any] = {
            "output": [stem + s for s, box in panel.formats.items() if box.isChecked()]
        }
        if panel.count.isChecked():
            outputs["instances"] = [f"{stem}-objects.csv", f"{stem}-objects.ome.zarr"]
            counted = [entry.name for entry in self.session.classes if entry.counts_in_percentages]
            outputs["split"] = counted if panel.split.isChecked() else None
        return outputs

    def _export(self) -> None:
        outputs = self._outputs()
        self.panel.command.setText(self.session.command(outputs))
        paths = [*outputs["output"], *outputs.get("instances", ())]
        if existing := [storage.split(path)[1] for path in paths if storage.exists(path)]:
            replace = functools.partial(self.session.export, outputs | {"overwrite": True})
            return self._confirm(f"Replace {', '.join(existing)}?", replace)
        self.session.export(outputs)


def _what_counts(state: Any) -> Any:
    """Return the marks and their colours. An empty class changes no label."""
    return [[(mark, one.colours[mark.name]) for mark in one.marks] for one in state.values()]


def show() -> SegmentWidget:
    """Open a window with the dock."""
    viewer = napari.Viewer(title="tiledseg")
    widget = SegmentWidget(viewer)
    viewer.window.add_dock_widget(widget, name="tiledseg", add_vertical_stretch=False)
    return widget
