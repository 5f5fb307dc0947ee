"""Where an image's strokes, edits and regions lie, among those of a whole cohort."""

import itertools
import os
import re
from collections.abc import Sequence

from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.hashing import digest
from tiledseg.io.image import Image
from tiledseg.io.names import bare_name, file_and_series

_TAGGED = re.compile(
    r"(?P<image>.*)\.(?P<kind>strokes|edits|regions|labels|places|checks|outlines)"
)


def _name_away_from(image: str) -> str:
    """Return an image's name for files in another folder, where its own might be taken."""
    folder, name = storage.split(image)
    return f"{digest(folder)[:8]}-{name}"


def strokes_beside(image: str) -> str:
    """Return where an image's strokes are kept: beside it, if that is possible."""
    file, series = file_and_series(image)
    folder, name = storage.split(file)
    if storage.is_pattern(file):
        name = storage.stem(file)
    name += _series_tag(series)
    if storage.is_remote(folder) or not storage.is_writable(folder) or ".zarr" in folder:
        return storage.locate(f"{_name_away_from(storage.join(folder, name))}.strokes.geojson")
    return storage.join(folder, f"{name}.strokes.geojson")


def beside_strokes(strokes: str, kind: str) -> str:
    """Return where the edits or regions that go with a file of strokes are kept."""
    stem = re.sub(r"(\.strokes)?\.(geo)?json$", "", strokes, flags=re.IGNORECASE)
    return f"{stem}.{kind}.geojson"


def first_free(location: str, suffix: str) -> str:
    """Return a location if nothing is there, and otherwise one with a number before its suffix."""
    stem = location.removesuffix(suffix)
    numbered = (f"{stem}-{number}{suffix}" for number in itertools.count(1))
    return next(name for name in itertools.chain([location], numbered) if not storage.exists(name))


def stem_of(image: str) -> str:
    """Return what to call a file, or one of its series, in a message or a list."""
    file, series = file_and_series(image)
    return storage.stem(file) + _series_tag(series)


def _series_tag(series: int | None) -> str:
    return "" if series is None else f".s{series}"


def output_stem(image: Image) -> str:
    """Name an image's outputs after its file, and after the part of the file that it is."""
    parts = [storage.stem(image.name)]
    times = image.times or [image.time]
    if image.options.series:
        parts.append(f"s{image.options.series}")
    if len(times) < image.frame_count:
        parts.append(f"t{times[0]}-{times[-1]}" if len(times) > 1 else f"t{times[0]}")
    return ".".join(parts)


def companion(image: str, folder: str, kind: str) -> str | None:
    """Return the file of an image's ``edits`` or ``regions`` in a folder, if it has one."""
    own_file, _ = file_and_series(image)
    names = _names_of(image)
    files = [
        f"{folder}/{name}"
        for name, named in _images_by_file(folder, kind, [image]).items()
        if named in names and f"{folder}/{name}" != own_file
    ]
    if len(files) > 1:
        raise InputError(f"both {files[0]} and {files[1]} are named after {image}; keep one")
    return files[0] if files else None


def orphans(images: Sequence[str], folder: str, kind: str) -> list[str]:
    """Return the files of that kind in a folder that belong to none of some images."""
    names = {name for image in images for name in _names_of(image)}
    by_file = _images_by_file(folder, kind, images)
    unused = [name for name, named in by_file.items() if named not in names]
    return [name for name in unused if not storage.is_plain_folder(f"{folder}/{name}")]


def _names_of(image: str) -> set[str]:
    """Return what the `bare_name` of an image's companion may be."""
    file, series = file_and_series(image)
    whole_names = [storage.split(file)[1], _name_away_from(file)]
    names = {bare_name(file), bare_name(_name_away_from(file))}
    if series is None:
        return names
    tagged = {name + _series_tag(series) for name in (*names, *whole_names)}
    return tagged if series else tagged | names  # The first series' outputs have no tag.


def _images_by_file(folder: str, kind: str, images: Sequence[str]) -> dict[str, str]:
    """Return the image that each file is named after.

    The viewer's files say what they hold, as in ``a.png.edits.geojson``. Where those lie among
    the `images`, no other file counts, since an ``a.geojson`` there is as likely strokes or truth.
    """
    tagged, plain = {}, {}
    for name in storage.names_in(folder):
        if name.startswith(".") or name.endswith((*storage.SIDECARS, ".tsindex", ".tsmodel")):
            continue
        parts = _TAGGED.fullmatch(os.path.splitext(name)[0])
        if parts is None:
            plain[name] = bare_name(name)
        elif parts["kind"] == kind:
            tagged[name] = bare_name(f"{parts['image']}.geojson")
    is_among_images = any(storage.split(image)[0] == folder for image in images)
    return tagged if tagged and is_among_images else plain | tagged
