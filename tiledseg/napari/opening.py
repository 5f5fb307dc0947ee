"""The controls that start another session: the Open menu, the reading options, and a cohort."""

import functools
from collections.abc import Callable

from qtpy import QtGui, QtWidgets

from tiledseg.cohort.names import stem_of
from tiledseg.cohort.study import Study
from tiledseg.errors import ChoiceNeededError
from tiledseg.napari.dialogs import Dialogs, FileMode, ReadingDialog
from tiledseg.napari.panel import Panel, fill
from tiledseg.options.groups import Options, ResultOptions
from tiledseg.viewer.session import Session


class OpeningControls:
    """Makes sessions, and hands each to `on_open`, with any study that it is part of."""

    _session: Session

    def __init__(
        self, panel: Panel, dialogs: Dialogs, on_open: Callable[[Session, Study | None], None]
    ) -> None:
        self._panel = panel
        self._dialogs = dialogs
        self._on_open = on_open
        self._study: Study | None = None
        self._menu = QtWidgets.QMenu(dialogs.parent)
        self._add_entry("&Image…", FileMode.ExistingFile, self.open_image)
        self._add_entry("&Zarr or folder of slices…", FileMode.Directory, self.open_image)
        self._add_entry("&Cohort's folder…", FileMode.Directory, self._open_cohort)
        self._for_open_image = [
            self._add_entry("&Model, on this image…", FileMode.Directory, self._with_model),
            self._add_entry(
                "&Strokes, or a new file for them…", FileMode.AnyFile, self._with_strokes
            ),
            self._add_entry("Inde&x of this image…", FileMode.Directory, self._with_index),
        ]
        for entry in self._for_open_image:
            entry.setEnabled(False)
        for signal, action in (
            (panel.buttons["open"].clicked, self._show_menu),
            (panel.buttons["reading"].clicked, self._choose_reading),
            (panel.buttons["previous"].clicked, lambda: self._step_through(-1)),
            (panel.buttons["next"].clicked, lambda: self._step_through(1)),
            (panel.images.activated, lambda: self._step_through(0)),
            (panel.buttons["retrain"].clicked, self._retrain),
            (panel.pretrained.clicked, self._switch_features),
        ):
            signal.connect(dialogs.guarded(action))

    def follow(self, session: Session, study: Study | None) -> None:
        """Point the controls at a newly opened image."""
        self._session = session
        self._study = study
        for entry in self._for_open_image:
            entry.setEnabled(True)
        self._panel.pretrained.setChecked(bool(session.options.features))
        if study:
            texts = [f"{error:.0f}%  {stem_of(image)}" for image, error in study.images]
            images = [image for image, _ in study.images]
            fill(self._panel.images, texts, images.index(session.name))

    def open_image(
        self,
        path: str,
        options: Options | None = None,
        scribbles: str | None = None,
        model: str | None = None,
    ) -> None:
        """Open an image, and ask how to read it if its file does not say."""

        def open_with(chosen: Options) -> None:
            self._on_open(Session(path, scribbles, chosen, model), None)

        options = options or Options()
        try:
            open_with(options)
        except ChoiceNeededError as error:
            self._dialogs.ask(ReadingDialog(self._dialogs.parent, options, str(error), open_with))

    def open_study(self, study: Study, number: int = 0) -> None:
        """Show one of a cohort's images with the model's labels."""
        image, _ = study.images[number % len(study.images)]
        self._on_open(Session.reviewing(study, image), study)

    def _add_entry(self, text: str, mode: FileMode, action: Callable[[str], None]) -> QtGui.QAction:
        choose = functools.partial(self._dialogs.choose_path, text.replace("&", ""), mode, action)
        entry = QtGui.QAction(text, self._menu)
        entry.triggered.connect(self._dialogs.guarded(choose))
        self._menu.addAction(entry)
        return entry

    def _show_menu(self) -> None:
        button = self._panel.buttons["open"]
        self._menu.popup(button.mapToGlobal(button.rect().bottomLeft()))

    def _open_cohort(self, path: str) -> None:
        self.open_study(Study(path))

    def _with_model(self, path: str) -> None:
        strokes = self._session.drawing.sketches["strokes"].location
        self._on_open(Session(self._session.name, strokes, model=path), None)

    def _with_strokes(self, path: str) -> None:
        self._on_open(self._session.reopened(scribbles=path), None)

    def _with_index(self, path: str) -> None:
        cleanup = self._session.options.only(ResultOptions)
        self._on_open(self._session.reopened(cleanup.updated(index=path)), None)

    def _switch_features(self) -> None:
        features = "pretrained" if self._panel.pretrained.isChecked() else None
        options = self._session.options.updated(features=features, index=None)
        self._on_open(self._session.reopened(options), None)

    def _choose_reading(self) -> None:
        def open_with(options: Options) -> None:
            self._on_open(self._session.reopened(options.updated(index=None)), self._study)

        message = "A field that is left empty is taken from the file."
        names = self._session.image.channel_names
        if any(names):
            message += f" Its channels are {', '.join(names)}."
        options = self._session.options
        self._dialogs.ask(ReadingDialog(self._dialogs.parent, options, message, open_with))

    def _step_through(self, step: int) -> None:
        if self._study:
            self.open_study(self._study, self._panel.images.currentIndex() + step)

    def _retrain(self) -> None:
        if study := self._study:
            again = study.next_round()
            self._panel.command.setText(again.commands().replace("\n", " && "))
            question = f"Train a new model, and replace the results in {study.folder}?"
            self._dialogs.confirm(question, lambda: self._session.retrain(study))
