"""The only places that the page may name."""

import os
from collections.abc import Iterable
from pathlib import Path

from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.names import file_and_series


class OutsideError(InputError):
    """The page named a place that the viewer was not given."""


class Access:
    """Some local folders with all below them, and some single locations, which may be remote."""

    def __init__(self, folders: Iterable[str], locations: Iterable[str] = ()) -> None:
        self.folders = list(dict.fromkeys(folders))
        self._roots = [Path(os.path.realpath(folder)) for folder in self.folders]
        self._locations = {file_and_series(location)[0] for location in locations}

    def allows(self, location: str) -> bool:
        """Return whether a location is within reach, once its links have been followed."""
        location, _ = file_and_series(location)
        if location in self._locations:
            return True
        if "\0" in location or storage.is_remote(location) or not self._holds(location):
            return False
        return not storage.is_pattern(location) or all(map(self._holds, storage.matches(location)))

    def _holds(self, location: str) -> bool:
        real = Path(os.path.realpath(location))
        return any(real.is_relative_to(root) for root in self._roots)

    def checked(self, path: str) -> str:
        """Return a path's location, or refuse it. A relative one starts at the first folder."""
        location = path
        if path not in self._locations and not storage.is_remote(path):
            location = os.path.abspath(os.path.join(self.folders[0], path))
        if not self.allows(location):
            raise OutsideError(
                f"{path} is, or links to, a place outside {' and '.join(self.folders)}; start "
                "`tiledseg view` on a folder that holds it"
            )
        return location
