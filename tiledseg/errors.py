"""The errors that tiledseg raises on purpose.

A message names an option as a Python keyword in backticks, and `with_flags` rewrites it for the
command line.
"""

import re


class TiledsegError(Exception):
    """A failure whose message names the cause and the remedy."""


class InputError(TiledsegError, ValueError):
    """A file, array or option cannot be used as given."""


class ChoiceNeededError(InputError):
    """An image cannot be read until its series, axes or time points are chosen."""

    series: tuple[int, ...] = ()
    """The choices, if they are of a series."""


class StaleIndexError(InputError):
    """An index was built from other pixels or settings."""


class DamagedIndexError(TiledsegError):
    """Part of an index is missing or corrupt. Building it again redoes that part alone."""

    def __str__(self) -> str:
        return "; ".join(self.args)  # The cause, and the remedy.


class StorageError(TiledsegError):
    """A store refused a request, or did not answer. It says nothing of what is stored there."""


def with_flags(message: object) -> str:
    """Return a message in which each keyword, such as ``min_area=5``, is a command-line flag."""

    def flag(keyword: re.Match[str]) -> str:
        name = keyword["name"].replace("_", "-")
        value = keyword["value"].removeprefix("True").strip("'")
        return f"--{name} {value}".rstrip()

    return re.sub(r"`(?P<name>[a-z_]+)=(?P<value>[^`]*)`", flag, str(message))
