"""The shell command that does what a call with some keywords does."""

import shlex
from collections.abc import Mapping, Sequence

from tiledseg.options.groups import Options, OutputOptions
from tiledseg.options.texts import as_text


def flag_of(name: str) -> str:
    """Return the flag of a keyword."""
    return "--format" if name == "formats" else f"--{name.replace('_', '-')}"


def command(words: Sequence[str], options: Mapping[str, object]) -> str:
    """Return ``tiledseg``, the words, and a flag for each option that is set."""
    declared = Options.declared() | OutputOptions.declared()
    repeated = {"output", *(name for name, option in declared.items() if option.is_repeated)}
    flags = []
    for name, value in options.items():
        if value is True:
            flags.append(flag_of(name))
        elif value is not None and value is not False:
            values = value if name in repeated and isinstance(value, list | tuple) else [value]
            flags += [f"{flag_of(name)}={text}" for text in map(as_text, values) if text]
    return shlex.join(["tiledseg", *words, *flags])
