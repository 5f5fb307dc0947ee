"""Which image a file of strokes, truth or labels is named after."""

import re

from tiledseg.errors import InputError
from tiledseg.io.storage import SIDECARS, join, names_in, stem

# Labkit, and many scripts, add their own suffix to the image's whole name.
_IMAGE_SUFFIX = re.compile(
    r"((\.ome)?\.(tiff?|zarr)|\.(png|jpe?g|svs|ndpi|mrxs|scn|qptiff|czi|nd2|lif|lsm|mrc|h5|npy))$",
    re.IGNORECASE,
)
_OF_SERIES = re.compile(r"(?P<file>.+)\|series=(?P<series>[0-9]{1,9})", re.DOTALL)


def of_series(location: str, series: int) -> str:
    """Return the name of one of the images in a file."""
    return f"{location}|series={series}"


def file_and_series(image: str) -> tuple[str, int | None]:
    """Undo `of_series`, if it was done."""
    named = _OF_SERIES.fullmatch(image)
    return (named["file"], int(named["series"])) if named else (image, None)


def bare_name(location: str) -> str:
    """Return the stem of the image that strokes or a result are named after."""
    name = re.sub(r"(\.\w{3,4})?\.strokes$|\.(labels|checks|(geo)?json|xml)$", "", stem(location))
    return _IMAGE_SUFFIX.sub("", name)


def namesake(location: str, folder: str, suffixes: tuple[str, ...] = ()) -> str | None:
    """Return the file in `folder` that is named after an image or a result, if there is one.

    With `suffixes`, the file with the first of them is taken. Otherwise there may be only one.
    """
    names = [name for name in names_in(folder) if not name.lower().endswith(SIDECARS)]
    alike = [name for name in names if bare_name(name) == bare_name(location)]
    if suffixes:
        alike = [name for suffix in suffixes for name in alike if name.lower().endswith(suffix)]
    elif len(alike) > 1:
        raise InputError(f"{folder} has both {alike[0]} and {alike[1]}; keep one")
    return join(folder, alike[0]) if alike else None
