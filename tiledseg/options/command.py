"""The shell command that does what a call with some keywords does."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from tiledseg.options.texts import as_text

_REPEATED = ("output", "instances", "edits")


def command(words: Sequence[str], options: Mapping[str, Any]) -> str:
    """Return ``tiledseg``, the words, and a flag for each option that is set."""
    flags = []
    for name, value in options.items():
        flag = f"--{'format' if name == 'formats' else name.replace('_', '-')}"
        if value is True:
            flags.append(flag)
        elif value is not None and value is not False:
            values = value if name in _REPEATED and not isinstance(value, str) else [value]
            flags += [f"{flag}={text}" for one in values if (text := as_text(one))]
    return shlex.join(["tiledseg", *words, *flags])
