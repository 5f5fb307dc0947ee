"""The dock's controls, in the order of the work. `widget` gives them their effects."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypeVar

from napari.resources import get_icon_path
from qtpy import QtCore, QtGui, QtWidgets

from tiledseg.classes import Colour
from tiledseg.viewer.session import Figures

Qt = QtCore.Qt
Widget = TypeVar("Widget")

# Each button's icon, text, key and tooltip.
_BUTTONS = {
    "open": ("new_image", "Open", "", "Open an image, strokes, an index, a model or a cohort"),
    "reading": ("roll", "Reading…", "", "Choose the series, axes, channels, time and resolution"),
    "previous": ("left_arrow", "", "PgUp", "The image before"),
    "next": ("right_arrow", "", "PgDown", "The image with the next highest expected error"),
    "retrain": (
        "shuffle",
        "Train again",
        "",
        "Train with the new strokes too, and label all again",
    ),
    "add": ("add", "", "A", "Add a class, or a region"),
    "colour": ("picker", "", "", "Change its colour"),
    "remove": ("delete", "", "", "Delete it, with all that is drawn in it"),
    "brush": ("paint", "", "P", "Brush. [ and ] change its size"),
    "eraser": ("erase", "", "E", "Eraser"),
    "lasso": ("polygon_lasso", "", "L", "Lasso: drag around an area"),
    "pan": ("pan_arrows", "", "Z", "Move the view, as holding Space does"),
    "undo": ("long_left_arrow", "", "Ctrl+Z", "Undo"),
    "redo": ("long_right_arrow", "", "Ctrl+Shift+Z", "Redo"),
    "visible": ("visibility", "", "V", "Show or hide the labels"),
    "place": ("zoom", "Next place", "N", "Go to the next place that is worth a stroke"),
    "browse": ("pop_out", "", "", "Choose the folder and the name"),
    "export": ("check", "Export", "Ctrl+E", "Label every pixel, and write the files"),
    "copy": ("copy_to_clipboard", "", "", "Copy the command that does the same"),
    "cancel": ("playback-stop", "", "", "Stop. Finished tiles are kept"),
    "resume": ("playback-forward", "", "", "Go on with the work that was stopped"),
}
TOOLS = ("brush", "eraser", "lasso", "pan")
VIEWS = {
    "Labels": "labels",
    "Outlines": "labels",
    "This class's probability": "probabilities",
    "Confidence": "confidence",
    "Unfamiliarity": "unfamiliarity",
}
_FORMATS = {"zarr": ".ome.zarr", "tif": ".tif", "geojson": ".geojson", "csv": ".csv", "jpg": ".jpg"}


class Panel(QtWidgets.QWidget):
    """Widgets, and no behaviour."""

    def __init__(self, is_dark: bool) -> None:
        super().__init__()
        self.buttons = {name: self._button(*entry, is_dark) for name, entry in _BUTTONS.items()}
        b, tools = self.buttons, QtWidgets.QButtonGroup(self)
        for name in (*TOOLS, "visible"):
            b[name].setCheckable(True)
        for name in TOOLS:
            tools.addButton(b[name])
        b["visible"].setChecked(True)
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
        self.bar, self.status = (
            QtWidgets.QProgressBar(),
            configured(QtWidgets.QLabel("Open an image."), wordWrap=True),
        )
        self.status.setTextFormat(Qt.TextFormat.PlainText)  # It shows users' names.
        self.status.setSizePolicy(
            QtWidgets.QSizePolicy.Policy.Ignored, QtWidgets.QSizePolicy.Policy.Minimum
        )
        self.groups = {
            "Cohort": _rows([b["previous"], self.images, b["next"]], [b["retrain"], None]),
            "Classes": _rows(
                [self.table, _rows([b["add"]], [b["colour"]], [b["remove"]], [QtWidgets.QWidget()])]
            ),
            "Draw": _rows(
                [*(b[n] for n in TOOLS), None, b["undo"], b["redo"]],
                [self.target, self.brush_size, self.planes],
            ),
            "Review": _rows(
                [b["visible"], self.view, b["place"]], [self.connected, self.pretrained]
            ),
            "Export": _rows(
                [
                    QtWidgets.QLabel("Specks"),
                    self.min_area,
                    QtWidgets.QLabel("Holes"),
                    self.fill_holes,
                ],
                [self.count, self.split],
                list(self.formats.values()),
                [self.path, b["browse"], b["export"]],
                [self.command, b["copy"]],
            ),
        }
        page = QtWidgets.QVBoxLayout(self)
        page.setContentsMargins(4, 2, 4, 2)
        page.setSpacing(3)
        page.addWidget(_rows([b["open"], b["reading"], None, self.bar, b["cancel"], b["resume"]]))
        for title, group in self.groups.items():
            rows: Any = group.layout()
            rows.insertWidget(0, configured(QtWidgets.QLabel(f"<b>{title}</b>"), fixedHeight=24))
            page.addWidget(group, title == "Classes")
        page.addWidget(self.status)
        self.setStyleSheet(_STYLE)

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
                if (item := self.table.item(row, 0)) is None:
                    self.table.setItem(row, 0, item := QtWidgets.QTableWidgetItem())
                (swatch := QtGui.QPixmap(12, 12)).fill(QtGui.QColor(*colour))
                if (name, colour) != item.data(Qt.ItemDataRole.UserRole):
                    item.setData(Qt.ItemDataRole.UserRole, (name, colour))
                    item.setIcon(QtGui.QIcon(swatch))
                item.setText(name)
                item.setCheckState(
                    Qt.CheckState.Unchecked if name in hidden else Qt.CheckState.Checked
                )
                for column, v in enumerate((figures.shares.get(name), figures.scores.get(name)), 1):
                    cell = QtWidgets.QTableWidgetItem("" if v is None else f"{v:.0%}")
                    cell.setFlags(Qt.ItemFlag.ItemIsEnabled | Qt.ItemFlag.ItemIsSelectable)
                    self.table.setItem(row, column, cell)
            if (
                chosen
                and chosen in colours
                and self.table.currentRow() != (row := list(colours).index(chosen))
            ):
                self.table.setCurrentCell(row, 0)

    def _button(
        self, icon: str, text: str, key: str, tip: str, is_dark: bool
    ) -> QtWidgets.QToolButton:
        picture = QtGui.QIcon(get_icon_path(icon)).pixmap(40, 40)
        painter = QtGui.QPainter(picture)
        painter.setCompositionMode(QtGui.QPainter.CompositionMode.CompositionMode_SourceIn)
        painter.fillRect(picture.rect(), QtGui.QColor("#d1d2d4" if is_dark else "#3b3a39"))
        painter.end()
        button = configured(
            QtWidgets.QToolButton(),
            text=text,
            icon=QtGui.QIcon(picture),
            toolTip=tip + f" ({key})" * bool(key),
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


def configured(widget: Widget, **properties: Any) -> Widget:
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
    table: Any = configured(QtWidgets.QTableWidget(0, 3), minimumHeight=100, showGrid=False)
    tips = {
        "Name": "Double-click to rename, and untick to hide. The keys 1 to 9 choose a row",
        "Area": "An estimate of the share of the image. The export is exact",
        "Score": "How much of its strokes is right when they are left out. If low, draw more",
    }
    for column, (title, tip) in enumerate(tips.items()):
        table.setHorizontalHeaderItem(column, item := QtWidgets.QTableWidgetItem(title))
        item.setToolTip(tip)
        table.setColumnWidth(column, 52)
    table.horizontalHeader().setSectionResizeMode(0, QtWidgets.QHeaderView.ResizeMode.Stretch)
    table.verticalHeader().setMinimumSectionSize(20)
    table.verticalHeader().setDefaultSectionSize(20)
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


def _rows(*rows: Sequence[Any]) -> QtWidgets.QWidget:
    """Lay widgets out in rows. None is a gap."""
    column = QtWidgets.QVBoxLayout(holder := QtWidgets.QWidget())
    column.setContentsMargins(0, 0, 0, 0)
    column.setSpacing(3)
    for widgets in rows:
        column.addLayout(row := QtWidgets.QHBoxLayout())
        for one in widgets:
            grows = isinstance(
                one, QtWidgets.QComboBox | QtWidgets.QLineEdit | QtWidgets.QTableWidget
            )
            row.addStretch() if one is None else row.addWidget(one, grows)
    return holder
