"""The controls for drawing: the table of classes, the tools, and how the classes are shown."""

import contextlib
import functools
from collections.abc import Callable, Iterator

import shapely
from qtpy import QtCore, QtGui, QtWidgets

from tiledseg.classes import IGNORED, Colour
from tiledseg.napari.dialogs import Dialogs
from tiledseg.napari.layers import Layers, Style
from tiledseg.napari.overlay import Overlay
from tiledseg.napari.panel import TOOLS, VIEWS, Panel, fill
from tiledseg.viewer.drawing import Drawing, Kind
from tiledseg.viewer.events import Figures
from tiledseg.viewer.session import Session
from tiledseg.viewer.sketch import Plane

_KINDS: tuple[Kind, ...] = ("strokes", "edits", "regions")
_BRUSH_STEP = 1.25
_WHITE = (255, 255, 255)


class DrawingControls:
    """Changes a session's drawing. `on_change` is called whenever the dock needs updating."""

    _session: Session
    _layers: Layers
    _overlay: Overlay

    def __init__(self, panel: Panel, dialogs: Dialogs, on_change: Callable[[], None]) -> None:
        self._panel = panel
        self._dialogs = dialogs
        self._on_change = on_change
        self._class: str | None = None
        self._region: str | None = None
        self._hidden: set[str] = set()
        self._connect()

    def follow(self, session: Session, layers: Layers, overlay: Overlay) -> None:
        """Point the controls at a newly opened image."""
        self._session = session
        self._layers = layers
        self._overlay = overlay
        self._class = self._region = None
        self._hidden = set()

    @property
    def kind(self) -> Kind:
        """What the tools draw."""
        return _KINDS[self._panel.target.currentIndex()]

    @property
    def chosen(self) -> str | None:
        """The class or region in hand."""
        wanted = self._region if self.kind == "regions" else self._class
        return wanted if wanted in self._colours else next(iter(self._colours), None)

    def update(self, figures: Figures) -> None:
        """Bring the controls and the overlay into line with the drawing."""
        panel = self._panel
        drawing = self._session.drawing
        if self.kind == "regions":
            figures = Figures()
        panel.list_classes(self._colours, self._hidden, figures, self.chosen)

        plane = self._layers.plane
        planes = drawing.planes()
        texts = [self._name_of(drawn) for drawn in planes]
        fill(panel.planes, texts, planes.index(plane) if plane in planes else -1)
        panel.planes.setPlaceholderText("Planes drawn")
        panel.planes.setVisible(bool(self._name_of(plane)))

        self._overlay.brush_size = panel.brush_size.value()
        self._overlay.colour = self._colours.get(self.chosen or "", _WHITE)
        self._overlay.draw(drawing, plane, self._hidden)

        panel.buttons["undo"].setEnabled(drawing.can_undo)
        panel.buttons["redo"].setEnabled(drawing.can_redo)
        for name in ("colour", "remove"):
            panel.buttons[name].setEnabled(self.chosen not in (None, IGNORED))

    def show_view(self) -> None:
        """Show the quantity that is chosen."""
        quantity = VIEWS[self._panel.view.currentText()]
        name = self._class or next(iter(self._session.drawing.colours("strokes")), "")
        self._session.screen.show(quantity, name if quantity == "probabilities" else None)
        self._restyle()

    def stroke(self, area: shapely.Geometry) -> None:
        """Draw or erase an area, with the tool in hand."""
        _, height, width = self._session.image.grid.shape
        area = area.intersection(shapely.box(0, 0, width, height))
        if not area.area:
            return
        if self._overlay.tool == "eraser":
            names = {self.chosen or ""}
            if self.kind != "regions":
                names = self._colours.keys() - self._hidden
            with self._changing() as drawing:
                drawing.erase(self.kind, names, area, self._layers.plane)
            return
        with self._changing() as drawing:
            is_outline = self._overlay.tool == "lasso"
            name = drawing.paint_with(self.kind, self.chosen, area, self._layers.plane, is_outline)
            self._take(name)
            self._hidden.discard(name)

    def _connect(self) -> None:
        panel = self._panel
        guarded = self._dialogs.guarded
        for signal, action in (
            (panel.buttons["add"].clicked, self._add),
            (panel.buttons["colour"].clicked, self._recolour),
            (panel.buttons["remove"].clicked, self._remove),
            (panel.buttons["undo"].clicked, self._undo),
            (panel.buttons["redo"].clicked, self._redo),
            (panel.buttons["visible"].clicked, self._restyle),
            (panel.target.currentIndexChanged, self._target_changed),
            (panel.view.currentIndexChanged, self.show_view),
            (panel.brush_size.valueChanged, self._on_change),
        ):
            signal.connect(guarded(action))
        for tool in TOOLS:
            panel.buttons[tool].clicked.connect(guarded(functools.partial(self._take_up, tool)))
        panel.table.currentCellChanged.connect(guarded(self._choose, arguments=1))
        panel.table.itemChanged.connect(guarded(self._item_changed, arguments=1))
        panel.planes.activated.connect(guarded(self._go_to_plane, arguments=1))

        size = panel.brush_size
        keys: dict[str, Callable[[], None]] = {
            "[": lambda: size.setValue(int(size.value() / _BRUSH_STEP)),
            "]": lambda: size.setValue(int(size.value() * _BRUSH_STEP + 1)),
            "Ctrl+Y": panel.buttons["redo"].click,
        }
        keys |= {str(row + 1): functools.partial(self._choose, row) for row in range(9)}
        for key, action in keys.items():
            shortcut = QtGui.QShortcut(QtGui.QKeySequence(key), self._dialogs.parent)
            shortcut.activated.connect(guarded(action))

    @property
    def _colours(self) -> dict[str, Colour]:
        return self._session.drawing.colours(self.kind)

    @contextlib.contextmanager
    def _changing(self) -> Iterator[Drawing]:
        """Yield the drawing, and afterwards solve if a change to it alters the labels."""
        drawing = self._session.drawing
        before = drawing.what_counts()
        try:
            yield drawing
        finally:
            if drawing.what_counts() != before:
                self._overlay.place = None
                self._session.solve()
            self._on_change()

    def _name_of(self, plane: Plane) -> str:
        """Return a plane's coordinates; nothing for a flat, still image."""
        time, z = plane
        words = []
        if self._session.image.times:
            words.append(f"t {time}")
        if self._session.image.grid.ndim == 3:
            words.append(f"z {z}")
        return " ".join(words)

    def _take(self, name: str) -> None:
        if self.kind == "regions":
            self._region = name
        else:
            self._class = name

    def _take_up(self, tool: str) -> None:
        self._overlay.tool = tool
        self._overlay.canvas.setFocus()

    def _choose(self, row: int) -> None:
        if 0 <= row < self._panel.table.rowCount():
            self._take(list(self._colours)[row])
            if VIEWS[self._panel.view.currentText()] == "probabilities":
                self.show_view()
            self._on_change()

    def _add(self) -> None:
        with self._changing() as drawing:
            self._take(drawing.add(self.kind))
        table = self._panel.table
        table.editItem(table.item(table.currentRow(), 0))

    def _remove(self) -> None:
        with self._changing() as drawing:
            drawing.remove(self.kind, self.chosen or "")

    def _undo(self) -> None:
        with self._changing() as drawing:
            drawing.undo()

    def _redo(self) -> None:
        with self._changing() as drawing:
            drawing.redo()

    def _recolour(self) -> None:
        kind = self.kind
        name = self.chosen or ""

        def recolour(colour: QtGui.QColor) -> None:
            with self._changing() as drawing:
                drawing.recolour(kind, name, (colour.red(), colour.green(), colour.blue()))

        dialog = QtWidgets.QColorDialog(QtGui.QColor(*self._colours[name]), self._dialogs.parent)
        dialog.colorSelected.connect(self._dialogs.guarded(recolour, arguments=1))
        self._dialogs.ask(dialog)

    def _item_changed(self, item: QtWidgets.QTableWidgetItem) -> None:
        name = list(self._colours)[item.row()]
        if item.checkState() == QtCore.Qt.CheckState.Checked:
            self._hidden.discard(name)
        else:
            self._hidden.add(name)
        if item.text() != name:
            with self._changing() as drawing:
                self._take(drawing.rename(self.kind, name, item.text()))
            self._overlay.canvas.setFocus()
        self._restyle()
        self._on_change()

    def _target_changed(self) -> None:
        self._panel.buttons["brush" if self.kind == "strokes" else "lasso"].click()
        self._on_change()

    def _go_to_plane(self, number: int) -> None:
        self._layers.go_to(self._session.drawing.planes()[number])

    def _restyle(self) -> None:
        style = Style(
            is_visible=self._panel.buttons["visible"].isChecked(),
            is_outlined=self._panel.view.currentText() == "Outlines",
            hidden=frozenset(self._hidden),
        )
        self._layers.restyle(style)
