"""The errors that tiledseg raises on purpose."""


class TiledsegError(Exception):
    """A failure whose message names the cause and the remedy."""


class InputError(TiledsegError, ValueError):
    """A file, array or option cannot be used as given."""


class StaleIndexError(InputError):
    """An index was built from other pixels or settings."""


class DamagedIndexError(TiledsegError):
    """Part of an index is missing or corrupt. Building it again redoes that part alone."""
