"""Finding an image's own edits or regions in a folder that has those of a whole cohort."""

import os
import re
from collections.abc import Sequence

from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.hashing import digest

_TAGGED = re.compile(r"(?P<image>.*)\.(?P<kind>strokes|edits|regions|labels|places)")


def name_away_from(image: str) -> str:
    """Return an image's name for files in another folder, where its own might be taken."""
    folder, name = storage.split(image)
    return f"{digest(folder)[:8]}-{name}"


def companion(image: str, folder: str, kind: str) -> str | None:
    """Return the file of an image's ``edits`` or ``regions`` in a folder, if it has one."""
    found = [
        f"{folder}/{name}"
        for name, owner in _owners(folder, kind).items()
        if owner in _names_of(image) and f"{folder}/{name}" != image
    ]
    if len(found) > 1:
        raise InputError(f"both {found[0]} and {found[1]} are named after {image}; keep one")
    return found[0] if found else None


def orphans(images: Sequence[str], folder: str, kind: str) -> list[str]:
    """Return the files of that kind in a folder that belong to none of some images."""
    names = {name for image in images for name in _names_of(image)}
    return [name for name, owner in _owners(folder, kind).items() if owner not in names]


def _names_of(image: str) -> set[str]:
    return {storage.bare_name(image), storage.bare_name(name_away_from(image))}


def _owners(folder: str, kind: str) -> dict[str, str]:
    """Return the image that each file is named after.

    The viewer's files say what they hold, as in ``a.png.edits.geojson``.
    """
    owners = {}
    for name in storage.names_in(folder):
        if name.startswith(".") or name.endswith((*storage.SIDECARS, ".bak", ".tsindex")):
            continue
        tagged = _TAGGED.fullmatch(os.path.splitext(name)[0])
        if tagged is None:
            owners[name] = storage.bare_name(name)
        elif tagged["kind"] == kind:
            owners[name] = storage.bare_name(f"{tagged['image']}.geojson")
    return owners
