"""The windows that the dock opens: how to read an image, and an export's table."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from qtpy import QtCore, QtWidgets

from tiledseg.errors import InputError, TiledsegError
from tiledseg.napari.panel import configured
from tiledseg.options.texts import PARSERS, as_text

_FIELDS = {
    "series": ("Series", "A number, from 0"),
    "axes": ("Axes", "Such as zyx, cyx or tczyx"),
    "channels": ("Channels", "Such as 0,2-4 or DAPI,CD8"),
    "time": ("Time", "A number, a range, or all"),
    "level": ("Pyramid level", "0 is full size"),
    "mpp": ("Resample to", "µm per pixel, or metres on a map"),
    "spacing": ("Pixel size", "[Z,]Y,X in µm, if the file lacks it"),
    "nodata": ("No data", "A value, or none"),
}


class ReadingDialog(QtWidgets.QDialog):
    """Asks for an image's options until `open_with` accepts them."""

    def __init__(
        self,
        parent: Any,
        options: Mapping[str, Any],
        message: str,
        open_with: Callable[[Any], None],
    ) -> None:
        super().__init__(parent)
        configured(self, windowTitle="How to read the image", minimumWidth=460)
        self._kept = {name: value for name, value in options.items() if name not in _FIELDS}
        self._open_with, form, self.fields = open_with, QtWidgets.QFormLayout(self), {}
        self.message = configured(
            QtWidgets.QLabel(), wordWrap=True, textFormat=QtCore.Qt.TextFormat.PlainText
        )
        self._say(message)
        form.addRow(self.message)
        for name, (label, hint) in _FIELDS.items():
            text = as_text(options[name]) if name in options else ""
            self.fields[name] = configured(QtWidgets.QLineEdit(text), placeholderText=hint)
            form.addRow(label, self.fields[name])
        kinds = QtWidgets.QDialogButtonBox.StandardButton
        form.addRow(buttons := QtWidgets.QDialogButtonBox(kinds.Open | kinds.Cancel))
        buttons.accepted.connect(self._try)
        buttons.rejected.connect(self.reject)

    def _try(self) -> None:
        texts = {name: field.text().strip() for name, field in self.fields.items()}
        try:
            self._open_with(self._kept | {n: parsed(n, text) for n, text in texts.items() if text})
        except (TiledsegError, OSError) as error:
            return self._say(str(error))
        self.accept()

    def _say(self, message: str) -> None:
        for name, (label, _) in _FIELDS.items():
            message = message.replace(f"`{name}=`", label).replace(f"`{name}=", f"`{label} ")
        self.message.setText(message.replace("`", ""))


def parsed(name: str, text: str) -> Any:
    """Return an option from its text, as the command line reads it."""
    try:
        return PARSERS[name](text)
    except Exception as error:  # argparse's own error is no ValueError.
        raise InputError(f"`{name}=` cannot be {text!r}: {error}") from error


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
