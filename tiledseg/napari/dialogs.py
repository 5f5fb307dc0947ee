"""The windows that the dock opens: how to read an image, and an export's table."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from qtpy import QtCore, QtWidgets

from tiledseg.errors import TiledsegError
from tiledseg.napari.panel import configured
from tiledseg.options.groups import ImageOptions, Options
from tiledseg.options.texts import as_text

_FIELDS = {name: one for name, one in ImageOptions.declared().items() if one.label}


class ReadingDialog(QtWidgets.QDialog):
    """Asks for an image's options until `open_with` accepts them."""

    def __init__(
        self,
        parent: Any,
        options: Options,
        message: str,
        open_with: Callable[[Options], None],
    ) -> None:
        super().__init__(parent)
        configured(self, windowTitle="How to read the image", minimumWidth=460)
        self._options = options
        self._open_with, form, self.fields = open_with, QtWidgets.QFormLayout(self), {}
        self.message = configured(
            QtWidgets.QLabel(), wordWrap=True, textFormat=QtCore.Qt.TextFormat.PlainText
        )
        self._say(message)
        form.addRow(self.message)
        for name, option in _FIELDS.items():
            value = getattr(options, name)
            text = "" if value is None else as_text(value)
            self.fields[name] = configured(
                QtWidgets.QLineEdit(text), placeholderText=option.help, toolTip=option.help
            )
            form.addRow(option.label, self.fields[name])
        kinds = QtWidgets.QDialogButtonBox.StandardButton
        form.addRow(buttons := QtWidgets.QDialogButtonBox(kinds.Open | kinds.Cancel))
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


def show_table(parent: Any, rows: Sequence[Mapping[str, Any]]) -> QtWidgets.QDialog:
    """Show an export's areas, without blocking the window."""
    dialog = configured(QtWidgets.QDialog(parent), windowTitle="Areas")
    table = QtWidgets.QTableWidget(len(rows), len(rows[0]))
    table.setHorizontalHeaderLabels(list(rows[0]))
    table.setEditTriggers(table.EditTrigger.NoEditTriggers)
    for number, row in enumerate(rows):
        for column, value in enumerate(row.values()):
            text = (
                f"{value:.5g}" if isinstance(value, float) else "" if value is None else str(value)
            )
            table.setItem(number, column, QtWidgets.QTableWidgetItem(text))
    table.resizeColumnsToContents()
    QtWidgets.QVBoxLayout(dialog).addWidget(table)
    dialog.resize(680, 300)
    dialog.show()
    return dialog
