"""What the page's fields hold for an image or a study, kept in a hidden file."""

import contextlib
import re
from collections.abc import Mapping

from tiledseg.browser.requests import Request
from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.json_types import Record
from tiledseg.options.groups import ImageOptions, Options
from tiledseg.options.texts import as_text

_LABELLED = [name for name, option in ImageOptions.declared().items() if option.label]
READING = sorted(_LABELLED, key=lambda name: name != "spacing")  # It is the one most often typed.
CLEAN_UP = ["min_area", "fill_holes"]
# None of these can name a file, so neither the page nor a stored setting can reach one.
_TYPED = [*READING, *CLEAN_UP]
_FIXED = {"mode": "objects", "features": "pretrained", "adapt": "always"}


def texts_of(options: Options) -> dict[str, str]:
    """Return the options that the page can change, as its fields show them."""
    given = options.given()
    return {
        name: as_text(given[name]).removesuffix(".0") if name in given else ""
        for name in (*_TYPED, *_FIXED)
    }


def with_texts(options: Options, texts: Request) -> Options:
    """Return options with those that some fields hold. An empty field means the default."""
    changes: dict[str, object] = {}
    current = texts_of(options)
    for name in current.keys() & texts.values.keys():
        text = texts.text(name).strip()
        if text == current[name]:
            continue
        if name == "spacing" and re.fullmatch(r"\d+,\d+", text):
            whole, rest = text.split(",")
            raise InputError(
                f"`spacing=` {text} could be one size or two; write {whole}.{rest} for one, or "
                f"{whole}.0,{rest}.0 for y and x"
            )
        if name in _FIXED:
            changes[name] = texts.choice(name, ["", _FIXED[name]]) or None
        else:
            changes[name] = Options.declared()[name].read(name, text) if text else None
    return options.updated(**changes)


def _location(strokes: str) -> str:
    """Return the file beside an image's strokes, or beside a study's model."""
    folder, name = storage.split(strokes)
    return storage.join(folder, f".{name}.settings.json")


def load_settings(strokes: str) -> Request:
    """Return the ``options`` as texts, and the page's own ``display``; both may be missing."""
    stored = storage.read_record(_location(strokes))
    return Request(stored if isinstance(stored, dict) else {})


def save_settings(strokes: str, changes: Mapping[str, Record]) -> None:
    """Replace some of the settings."""
    storage.write_record(_location(strokes), load_settings(strokes).values | dict(changes))


def remembered(strokes: str, given: Options) -> Options:
    """Return the options that an image had last time, with any that are `given` in their place."""
    with contextlib.suppress(InputError):
        return with_texts(Options(), load_settings(strokes).part("options")).updated(
            **given.given()
        )
    return given
