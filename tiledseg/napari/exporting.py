"""The controls for the mode, the clean-up and the export."""

import functools
from collections.abc import Callable

from tiledseg.io import storage
from tiledseg.json_types import Record
from tiledseg.napari.dialogs import Dialogs, FileMode
from tiledseg.napari.panel import Panel
from tiledseg.options.groups import Options
from tiledseg.options.texts import as_text
from tiledseg.viewer.session import Session


class ExportControls:
    """Turns the panel's fields into options and outputs. `on_change` is called when any changes."""

    _session: Session

    def __init__(self, panel: Panel, dialogs: Dialogs, on_change: Callable[[], None]) -> None:
        self._panel = panel
        self._dialogs = dialogs
        self._on_change = on_change
        self._sizes = {"min_area": panel.min_area, "fill_holes": panel.fill_holes}
        for signal, action in (
            (panel.connected.clicked, self._options_changed),
            (panel.min_area.editingFinished, self._options_changed),
            (panel.fill_holes.editingFinished, self._options_changed),
            (panel.path.textEdited, on_change),
            (panel.buttons["browse"].clicked, self._browse),
            (panel.buttons["export"].clicked, self._export),
            (panel.buttons["copy"].clicked, self._copy_command),
        ):
            signal.connect(dialogs.guarded(action))
        for box in (panel.count, panel.split, *panel.formats.values()):
            box.toggled.connect(dialogs.guarded(on_change))

    def follow(self, session: Session) -> None:
        """Point the controls at a newly opened image."""
        self._session = session
        for name, field in self._sizes.items():
            field.setPlaceholderText(session.image.grid.measure_unit)
            field.setText(as_text(getattr(session.options, name) or ""))
        self._panel.path.setText(session.export_stem)
        self._panel.connected.setChecked(False)

    def show_command(self) -> None:
        """Show the command that writes what an export would."""
        self._panel.command.setText(self._session.command(self._outputs()))

    def _options_changed(self) -> None:
        changes: dict[str, object] = {}
        changes["mode"] = "objects" if self._panel.connected.isChecked() else None
        for name, field in self._sizes.items():
            text = field.text().strip()
            changes[name] = Options.declared()[name].read(name, text) if text else None
        options = self._session.options.updated(**changes)
        if options != self._session.options:
            self._session.options = options
            self._session.solve()
            self._on_change()

    def _browse(self) -> None:
        self._dialogs.choose_path("Name the outputs", FileMode.AnyFile, self._panel.path.setText)

    def _copy_command(self) -> None:
        self._panel.command.selectAll()
        self._panel.command.copy()

    def _outputs(self) -> Record:
        panel = self._panel
        stem = storage.locate(panel.path.text())
        suffixes = [suffix for suffix, box in panel.formats.items() if box.isChecked()]
        outputs: Record = {"output": [stem + suffix for suffix in suffixes]}
        if panel.count.isChecked():
            outputs["instances"] = [f"{stem}-objects.csv", f"{stem}-objects.ome.zarr"]
            counted = [entry.name for entry in self._session.classes if entry.counts_in_percentages]
            outputs["split"] = counted if panel.split.isChecked() else None
        return outputs

    def _export(self) -> None:
        self.show_command()
        outputs = self._outputs()
        paths = [*outputs["output"], *outputs.get("instances", ())]
        existing = [storage.split(path)[1] for path in paths if storage.exists(path)]
        if existing:
            replace = functools.partial(self._session.export, outputs | {"overwrite": True})
            self._dialogs.confirm(f"Replace {', '.join(existing)}?", replace)
        else:
            self._session.export(outputs)
