"""How the dock speaks to the user: errors, questions, how to read an image, and a table."""

from collections.abc import Callable, Mapping, Sequence

from qtpy import QtCore, QtWidgets

from tiledseg.errors import TiledsegError, with_flags
from tiledseg.napari.panel import configured
from tiledseg.options.groups import ImageOptions, Options
from tiledseg.options.texts import as_text

_FIELDS = {name: option for name, option in ImageOptions.declared().items() if option.label}

FileMode = QtWidgets.QFileDialog.FileMode


class Dialogs:
    """Opens dialogs without blocking the window, and shows errors in the label `status`.

    Attributes
    ----------
    current : QDialog or None
        The one that was opened last.
    """

    def __init__(self, parent: QtWidgets.QWidget, status: QtWidgets.QLabel) -> None:
        self.parent = parent
        self.current: QtWidgets.QDialog | None = None
        self._status = status

    def guarded(self, action: Callable[..., object], arguments: int = 0) -> Callable[..., None]:
        """Return a slot that passes on so many of its signal's arguments, and shows any error."""

        def run(*given: object) -> None:
            try:
                action(*given[:arguments])
            except (TiledsegError, OSError) as error:
                self._status.setText(f"Error: {with_flags(error)}")

        return run

    def ask(self, dialog: QtWidgets.QDialog) -> None:
        """Open any dialog."""
        self.current = dialog
        dialog.open()

    def confirm(self, question: str, action: Callable[[], None]) -> None:
        """Do something if the user agrees."""
        box = QtWidgets.QMessageBox(self.parent)
        configured(box, text=question, textFormat=QtCore.Qt.TextFormat.PlainText)
        agree = box.addButton(box.StandardButton.Ok)
        box.addButton(box.StandardButton.Cancel)
        assert agree is not None
        agree.clicked.connect(self.guarded(action))
        self.ask(box)

    def choose_path(self, title: str, mode: FileMode, action: Callable[[str], object]) -> None:
        """Do something with a path that the user picks, once the dialog has closed."""
        dialog = QtWidgets.QFileDialog(self.parent, title)
        dialog.setFileMode(mode)
        queued = QtCore.Qt.ConnectionType.QueuedConnection
        dialog.fileSelected.connect(self.guarded(action, arguments=1), queued)
        self.ask(dialog)


class ReadingDialog(QtWidgets.QDialog):
    """Asks for an image's options until `open_with` accepts them."""

    def __init__(
        self,
        parent: QtWidgets.QWidget,
        options: Options,
        message: str,
        open_with: Callable[[Options], None],
    ) -> None:
        super().__init__(parent)
        configured(self, windowTitle="How to read the image", minimumWidth=460)
        self._options = options
        self._open_with = open_with
        self.fields: dict[str, QtWidgets.QLineEdit] = {}
        self.message = configured(
            QtWidgets.QLabel(), wordWrap=True, textFormat=QtCore.Qt.TextFormat.PlainText
        )
        self._say(message)
        form = QtWidgets.QFormLayout(self)
        form.addRow(self.message)
        for name, option in _FIELDS.items():
            value = getattr(options, name)
            text = "" if value is None else as_text(value)
            self.fields[name] = configured(
                QtWidgets.QLineEdit(text), placeholderText=option.help, toolTip=option.help
            )
            form.addRow(option.label, self.fields[name])
        kinds = QtWidgets.QDialogButtonBox.StandardButton
        buttons = QtWidgets.QDialogButtonBox(kinds.Open | kinds.Cancel)
        form.addRow(buttons)
        buttons.accepted.connect(self._try)
        buttons.rejected.connect(self.reject)

    def _try(self) -> None:
        texts = {name: field.text().strip() for name, field in self.fields.items()}
        try:
            typed = {name: _FIELDS[name].read(name, text) for name, text in texts.items() if text}
            self._open_with(self._options.updated(**dict.fromkeys(_FIELDS) | typed))
        except (TiledsegError, OSError) as error:
            return self._say(str(error))
        self.accept()

    def _say(self, message: str) -> None:
        for name, option in _FIELDS.items():
            label = option.label or name
            message = message.replace(f"`{name}=`", label).replace(f"`{name}=", f"`{label} ")
        self.message.setText(message.replace("`", ""))


def show_table(
    parent: QtWidgets.QWidget, rows: Sequence[Mapping[str, object]]
) -> QtWidgets.QDialog:
    """Show an export's areas, without blocking the window."""
    dialog = configured(QtWidgets.QDialog(parent), windowTitle="Areas")
    table = QtWidgets.QTableWidget(len(rows), len(rows[0]))
    table.setHorizontalHeaderLabels(list(rows[0]))
    table.setEditTriggers(table.EditTrigger.NoEditTriggers)
    for number, row in enumerate(rows):
        for column, value in enumerate(row.values()):
            table.setItem(number, column, QtWidgets.QTableWidgetItem(_cell(value)))
    table.resizeColumnsToContents()
    QtWidgets.QVBoxLayout(dialog).addWidget(table)
    dialog.resize(680, 300)
    dialog.show()
    return dialog


def _cell(value: object) -> str:
    if value is None:
        return ""
    return f"{value:.5g}" if isinstance(value, float) else str(value)
