"""How a result was made, in a form that can be handed to others: with no folder in any name."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from tiledseg.io import storage
from tiledseg.json_types import Json, Record
from tiledseg.options.command import command
from tiledseg.options.groups import Options, OutputOptions

_WITHOUT_EFFECT = ("index", "tile")
_IN_MEMORY = "IN_MEMORY"


@dataclass(frozen=True)
class Recipe:
    """The names of an image and of its strokes, model or ids, and the options that were given.

    `teacher_hash` changes with the strokes or the model.
    """

    image: str = _IN_MEMORY
    teacher: str = _IN_MEMORY
    teacher_kind: Literal["strokes", "model", "ids"] = "strokes"
    teacher_hash: str = ""
    options: Record = field(default_factory=dict)

    @property
    def command(self) -> str:
        """The command that does the same, in a folder with those files."""
        verb = "measure" if self.teacher_kind == "ids" else "segment"
        return command([verb, self.image, self.teacher], self.options)

    def with_options(self, changes: Mapping[str, object]) -> "Recipe":
        """Return it with other keywords. None takes one off."""
        options = self.options | shown_options(changes)
        given = {name: value for name, value in options.items() if value is not None}
        return dataclasses.replace(self, options=given)


class SavedDocument(dict[str, Json]):
    """Parsed GeoJSON that is also in a file, which a recipe can name."""

    def __init__(self, content: Record, location: str) -> None:
        super().__init__(content)
        self.location = location


def file_name(given: object) -> str:
    """Return a path's last part, or a word that stands for what is no file."""
    location = getattr(given, "location", given)  # Regions and strokes know their files.
    return storage.split(storage.locate(location))[1] if storage.is_path(location) else _IN_MEMORY


def shown_options(options: Mapping[str, object]) -> Record:
    """Return those that matter to a result, as JSON, with files by their names alone."""
    declared = Options.declared() | OutputOptions.declared()
    shown = {}
    for name, value in options.items():
        is_file = name == "output" or (name in declared and declared[name].names_files)
        if name not in _WITHOUT_EFFECT:
            shown[name] = _file_names(value) if is_file and value is not None else _plain(value)
    return shown


def _file_names(value: object) -> Json:
    if isinstance(value, list | tuple) and all(map(storage.is_path, value)):
        return [file_name(path) for path in value]
    return file_name(value)


def _plain(value: object) -> Json:
    if isinstance(value, Mapping):
        return {str(key): _plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(entry) for entry in value]
    if value is None or isinstance(value, str | int | float):
        return value
    return getattr(value, "option_text", _IN_MEMORY)
