"""Which files of a folder hold several images."""

import re
from collections.abc import Iterable

from tiledseg.errors import ChoiceNeededError, InputError
from tiledseg.io import storage
from tiledseg.io.image import image_with
from tiledseg.io.names import file_and_series, of_series
from tiledseg.options.groups import Options

_DRAWN_ON_SERIES = re.compile(r"(?P<file>.+)\.s\d+\.(strokes|edits|regions)\.geojson")


class SeriesFinder:
    """Looks only into files that are suspected, since opening thousands would delay the list."""

    def __init__(self) -> None:
        self._suspects: set[str] = set()
        self._found: dict[str, tuple[object, list[str]]] = {}

    def suspect(self, file: str) -> None:
        """Look into a file from now on."""
        self._suspects.add(file)

    def take_hints(self, paths: Iterable[str]) -> None:
        """Suspect the files of those paths that name a series, or a drawing on one."""
        for path in paths:
            file, series = file_and_series(path)
            if series is not None:
                self.suspect(file)
            elif drawn := _DRAWN_ON_SERIES.fullmatch(path):
                self.suspect(drawn["file"])

    def images_in(self, files: Iterable[str], options: Options) -> list[str]:
        """Return the files, with their series in place of those that are known to have several."""
        images = []
        for file in files:
            if file in self._suspects and options.series is None:
                images += self._series_of(file)
            else:
                images.append(file)
        return images

    def _series_of(self, file: str) -> list[str]:
        stamp = storage.file_stamp(file)
        if file not in self._found or self._found[file][0] != stamp:
            self._found[file] = stamp, [of_series(file, one) for one in _choices_in(file)]
        return self._found[file][1] or [file]


def _choices_in(file: str) -> tuple[int, ...]:
    try:
        image_with(file, Options())
    except InputError as error:
        return error.series if isinstance(error, ChoiceNeededError) else ()
    return ()
