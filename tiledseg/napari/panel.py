"""The dock's controls, in the order of the work. Other modules give them their effects."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, TypeVar

from napari.resources import get_icon_path
from qtpy import QtCore, QtGui, QtWidgets

from tiledseg.classes import Colour
from tiledseg.viewer.events import Figures

Qt = QtCore.Qt
Widget = TypeVar("Widget")
Row = Sequence[QtWidgets.QWidget | None]
"""Widgets side by side. None is a gap."""


class _Button(NamedTuple):
    icon: str
    tip: str
    text: str = ""
    key: str = ""


_BUTTONS = {
    "open": _Button(
        "new_image", "Open an image, strokes, an index, a model or a cohort", text="Open"
    ),
    "reading": _Button(
        "roll", "Choose the series, axes, channels, time and resolution", text="Reading…"
    ),
    "previous": _Button("left_arrow", "The image before", key="PgUp"),
    "next": _Button("right_arrow", "The image with the next highest expected error", key="PgDown"),
    "retrain": _Button(
        "shuffle", "Train with the new strokes too, and label all again", text="Train again"
    ),
    "add": _Button("add", "Add a class, or a region", key="A"),
    "colour": _Button("picker", "Change its colour"),
    "remove": _Button("delete", "Delete it, with all that is drawn in it"),
    "brush": _Button("paint", "Brush. [ and ] change its size", key="P"),
    "eraser": _Button("erase", "Eraser", key="E"),
    "lasso": _Button("polygon_lasso", "Lasso: drag around an area", key="L"),
    "pan": _Button("pan_arrows", "Move the view, as holding Space does", key="Z"),
    "undo": _Button("long_left_arrow", "Undo", key="Ctrl+Z"),
    "redo": _Button("long_right_arrow", "Redo", key="Ctrl+Shift+Z"),
    "visible": _Button("visibility", "Show or hide the labels", key="V"),
    "place": _Button(
        "zoom", "Go to the next place that is worth a stroke", text="Next place", key="N"
    ),
    "browse": _Button("pop_out", "Choose the folder and the name"),
    "export": _Button(
        "check", "Label every pixel, and write the files", text="Export", key="Ctrl+E"
    ),
    "copy": _Button("copy_to_clipboard", "Copy the command that does the same"),
    "cancel": _Button("playback-stop", "Stop. Finished tiles are kept"),
    "resume": _Button("playback-forward", "Go on with the work that was stopped"),
}
TOOLS = ("brush", "eraser", "lasso", "pan")
VIEWS = {
    "Labels": "labels",
    "Outlines": "labels",
    "This class's probability": "probabilities",
    "Confidence": "confidence",
    "Unfamiliarity": "unfamiliarity",
}
_GROWING = (QtWidgets.QComboBox, QtWidgets.QLineEdit, QtWidgets.QTableWidget)
_FORMATS = {"zarr": ".ome.zarr", "tif": ".tif", "geojson": ".geojson", "csv": ".csv", "jpg": ".jpg"}


class Panel(QtWidgets.QWidget):
    """Widgets, and no behaviour."""

    def __init__(self, is_dark: bool) -> None:
        super().__init__()
        self.buttons = {name: self._button(entry, is_dark) for name, entry in _BUTTONS.items()}
        tools = QtWidgets.QButtonGroup(self)
        for name in (*TOOLS, "visible"):
            self.buttons[name].setCheckable(True)
        for name in TOOLS:
            tools.addButton(self.buttons[name])
        self.buttons["visible"].setChecked(True)
        self.images = _choice([], "The cohort's images, from the highest expected error")
        self.table = _class_table()
        self.target = _choice(
            ["Strokes", "Edits", "Regions"],
            "Strokes teach. Edits overrule the labels. Regions are measured",
        )
        self.brush_size = configured(
            QtWidgets.QSpinBox(),
            minimum=1,
            maximum=5000,
            value=5,
            suffix=" px",
            toolTip="Brush size, in the image's pixels",
        )
        self.planes = _choice([], "The planes that have strokes")
        self.view = _choice(list(VIEWS), "What to show over the image")
        self.connected = configured(
            QtWidgets.QCheckBox("Connected only"),
            toolTip="Objects mode: label only what is connected to a stroke",
        )
        self.pretrained = configured(
            QtWidgets.QCheckBox("Pretrained"),
            toolTip="Add a neural network's features. Indexing is far slower",
        )
        self.min_area = _size("Remove smaller specks. The view shows the effect")
        self.fill_holes = _size("Fill smaller holes")
        self.count = configured(
            QtWidgets.QCheckBox("Count objects"),
            toolTip="Measure the objects of each class whose name does not end in *",
        )
        self.split = configured(
            QtWidgets.QCheckBox("Split touching"), toolTip="Part round objects that touch"
        )
        self.formats = {
            suffix: configured(QtWidgets.QCheckBox(name), checked=name in ("zarr", "csv", "jpg"))
            for name, suffix in _FORMATS.items()
        }
        self.path = configured(
            QtWidgets.QLineEdit(), toolTip="The files' folder and name, without a suffix"
        )
        self.command = configured(
            QtWidgets.QLineEdit(), readOnly=True, toolTip="The command that does the same"
        )
        self.bar = QtWidgets.QProgressBar()
        self.status = configured(QtWidgets.QLabel("Open an image."), wordWrap=True)
        self.status.setTextFormat(Qt.TextFormat.PlainText)  # It shows users' names.
        self.status.setSizePolicy(
            QtWidgets.QSizePolicy.Policy.Ignored, QtWidgets.QSizePolicy.Policy.Minimum
        )
        self.groups: dict[str, QtWidgets.QWidget] = {}
        self._lay_out()
        self.setStyleSheet(_STYLE)

    def _lay_out(self) -> None:
        buttons = self.buttons
        tools = [buttons[name] for name in TOOLS]
        beside_table = _rows(
            [buttons["add"]], [buttons["colour"]], [buttons["remove"]], [QtWidgets.QWidget()]
        )
        specks, holes = QtWidgets.QLabel("Specks"), QtWidgets.QLabel("Holes")
        groups: dict[str, list[Row]] = {
            "Cohort": [
                [buttons["previous"], self.images, buttons["next"]],
                [buttons["retrain"], None],
            ],
            "Classes": [[self.table, beside_table]],
            "Draw": [
                [*tools, None, buttons["undo"], buttons["redo"]],
                [self.target, self.brush_size, self.planes],
            ],
            "Review": [
                [buttons["visible"], self.view, buttons["place"]],
                [self.connected, self.pretrained],
            ],
            "Export": [
                [specks, self.min_area, holes, self.fill_holes],
                [self.count, self.split],
                list(self.formats.values()),
                [self.path, buttons["browse"], buttons["export"]],
                [self.command, buttons["copy"]],
            ],
        }
        page = QtWidgets.QVBoxLayout(self)
        page.setContentsMargins(4, 2, 4, 2)
        page.setSpacing(3)
        progress = [self.bar, buttons["cancel"], buttons["resume"]]
        page.addWidget(_rows([buttons["open"], buttons["reading"], None, *progress]))
        for title, rows in groups.items():
            heading = configured(QtWidgets.QLabel(f"<b>{title}</b>"), fixedHeight=24)
            self.groups[title] = _rows([heading], *rows)
            page.addWidget(self.groups[title], stretch=1 if title == "Classes" else 0)
        page.addWidget(self.status)

    def list_classes(
        self,
        colours: Mapping[str, Colour],
        hidden: Collection[str],
        figures: Figures,
        chosen: str | None,
    ) -> None:
        """Fill the table, without signals. A name that is being typed is left alone."""
        with QtCore.QSignalBlocker(self.table):
            self.table.setRowCount(len(colours))
            for row, (name, colour) in enumerate(colours.items()):
                self._show_name(row, name, colour, is_shown=name not in hidden)
                self._show_share(row, 1, figures.shares.get(name))
                self._show_share(row, 2, figures.scores.get(name))
                if name == chosen and self.table.currentRow() != row:
                    self.table.setCurrentCell(row, 0)

    def _show_name(self, row: int, name: str, colour: Colour, is_shown: bool) -> None:
        item = self.table.item(row, 0)
        if item is None:
            item = QtWidgets.QTableWidgetItem()
            self.table.setItem(row, 0, item)
        if (name, colour) != item.data(Qt.ItemDataRole.UserRole):
            swatch = QtGui.QPixmap(12, 12)
            swatch.fill(QtGui.QColor(*colour))
            item.setData(Qt.ItemDataRole.UserRole, (name, colour))
            item.setIcon(QtGui.QIcon(swatch))
        item.setText(name)
        item.setCheckState(Qt.CheckState.Checked if is_shown else Qt.CheckState.Unchecked)

    def _show_share(self, row: int, column: int, share: float | None) -> None:
        cell = QtWidgets.QTableWidgetItem("" if share is None else f"{share:.0%}")
        cell.setFlags(Qt.ItemFlag.ItemIsEnabled | Qt.ItemFlag.ItemIsSelectable)
        self.table.setItem(row, column, cell)

    def _button(self, entry: _Button, is_dark: bool) -> QtWidgets.QToolButton:
        icon, tip, text, key = entry
        picture = QtGui.QIcon(get_icon_path(icon)).pixmap(40, 40)
        painter = QtGui.QPainter(picture)
        painter.setCompositionMode(QtGui.QPainter.CompositionMode.CompositionMode_SourceIn)
        painter.fillRect(picture.rect(), QtGui.QColor("#d1d2d4" if is_dark else "#3b3a39"))
        painter.end()
        button = configured(
            QtWidgets.QToolButton(),
            text=text,
            icon=QtGui.QIcon(picture),
            toolTip=f"{tip} ({key})" if key else tip,
        )
        button.setAccessibleName(tip)
        button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        if text:
            button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        if key:
            QtGui.QShortcut(QtGui.QKeySequence(key), self).activated.connect(button.click)
        return button


_STYLE = """
QToolButton { padding: 3px; border-radius: 3px; background: rgba(128, 128, 128, 55); }
QToolButton:hover { background: rgba(128, 128, 128, 110); }
QToolButton:checked { background: rgb(0, 122, 204); }
QToolButton:disabled { background: transparent; color: gray; }
QAbstractSpinBox { min-width: 60px; }
QHeaderView::section { padding: 0 4px; }
"""


def configured(widget: Widget, **properties: object) -> Widget:
    """Return a widget with some of its Qt properties set."""
    for name, value in properties.items():
        getattr(widget, f"set{name[0].upper()}{name[1:]}")(value)
    return widget


def fill(choice: QtWidgets.QComboBox, texts: Sequence[str], current: int) -> None:
    """Replace a list's entries."""
    if texts != [choice.itemText(number) for number in range(choice.count())]:
        choice.clear()
        choice.addItems(texts)
    choice.setCurrentIndex(current)


def _class_table() -> QtWidgets.QTableWidget:
    table = configured(QtWidgets.QTableWidget(0, 3), minimumHeight=100, showGrid=False)
    tips = {
        "Name": "Double-click to rename, and untick to hide. The keys 1 to 9 choose a row",
        "Pixels": "About which share of the pixels has this label. Its error is unknown",
        "On strokes": "How much of its strokes is right when they are left out; not the accuracy",
    }
    for column, (title, tip) in enumerate(tips.items()):
        item = configured(QtWidgets.QTableWidgetItem(title), toolTip=tip)
        table.setHorizontalHeaderItem(column, item)
        table.setColumnWidth(column, 52)
    columns, rows = table.horizontalHeader(), table.verticalHeader()
    assert columns is not None
    columns.setSectionResizeMode(0, QtWidgets.QHeaderView.ResizeMode.Stretch)
    configured(rows, minimumSectionSize=20, defaultSectionSize=20)
    table.setSelectionBehavior(table.SelectionBehavior.SelectRows)
    table.setSelectionMode(table.SelectionMode.SingleSelection)
    table.setEditTriggers(table.EditTrigger.DoubleClicked | table.EditTrigger.EditKeyPressed)
    table.setSizePolicy(QtWidgets.QSizePolicy.Policy.Ignored, QtWidgets.QSizePolicy.Policy.Ignored)
    return table


def _choice(texts: list[str], tip: str) -> QtWidgets.QComboBox:
    choice = configured(QtWidgets.QComboBox(), toolTip=tip, minimumContentsLength=6)
    choice.setSizeAdjustPolicy(choice.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    choice.addItems(texts)
    return choice


def _size(tip: str) -> QtWidgets.QLineEdit:
    return configured(QtWidgets.QLineEdit(), toolTip=f"{tip}. Give a size, or CLASS=SIZE,...")


def _rows(*rows: Row) -> QtWidgets.QWidget:
    """Lay rows out, one under another."""
    holder = QtWidgets.QWidget()
    column = QtWidgets.QVBoxLayout(holder)
    column.setContentsMargins(0, 0, 0, 0)
    column.setSpacing(3)
    for widgets in rows:
        row = QtWidgets.QHBoxLayout()
        column.addLayout(row)
        for widget in widgets:
            if widget is None:
                row.addStretch()
            else:
                row.addWidget(widget, stretch=1 if isinstance(widget, _GROWING) else 0)
    return holder
