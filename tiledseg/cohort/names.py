"""Where an image's strokes, edits and regions lie, among those of a whole cohort."""

import os
import re
from collections.abc import Sequence

from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.hashing import digest
from tiledseg.io.image import Image
from tiledseg.io.names import bare_name

_SERIES = "|series="
_TAGGED = re.compile(
    r"(?P<image>.*)\.(?P<kind>strokes|edits|regions|labels|places|checks|outlines)"
)


def _name_away_from(image: str) -> str:
    """Return an image's name for files in another folder, where its own might be taken."""
    folder, name = storage.split(image)
    return f"{digest(folder)[:8]}-{name}"


def strokes_beside(image: str) -> str:
    """Return where an image's strokes are kept: beside it, if that is possible."""
    folder, name = storage.split(image)
    if storage.is_pattern(image):
        name = storage.stem(image)
    if storage.is_remote(folder) or not storage.is_writable(folder) or ".zarr" in folder:
        return storage.locate(f"{_name_away_from(storage.join(folder, name))}.strokes.geojson")
    return storage.join(folder, f"{name}.strokes.geojson")


def beside_strokes(strokes: str, kind: str) -> str:
    """Return where the edits or regions that go with a file of strokes are kept."""
    stem = re.sub(r"(\.strokes)?\.(geo)?json$", "", strokes, flags=re.IGNORECASE)
    return f"{stem}.{kind}.geojson"


def of_series(location: str, series: int) -> str:
    """Return how a cohort names one of the images in a file."""
    return f"{location}{_SERIES}{series}"


def file_and_series(image: str) -> tuple[str, int | None]:
    """Undo `of_series`, if it was done."""
    location, _, series = image.partition(_SERIES)
    return location, int(series) if series else None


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
    files = [
        f"{folder}/{name}"
        for name, named in _images_by_file(folder, kind).items()
        if named in _names_of(image) and f"{folder}/{name}" != image
    ]
    if len(files) > 1:
        raise InputError(f"both {files[0]} and {files[1]} are named after {image}; keep one")
    return files[0] if files else None


def orphans(images: Sequence[str], folder: str, kind: str) -> list[str]:
    """Return the files of that kind in a folder that belong to none of some images."""
    names = {name for image in images for name in _names_of(image)}
    unused = [name for name, named in _images_by_file(folder, kind).items() if named not in names]
    return [name for name in unused if not storage.is_plain_folder(f"{folder}/{name}")]


def _names_of(image: str) -> set[str]:
    return {bare_name(image), bare_name(_name_away_from(image))}


def _images_by_file(folder: str, kind: str) -> dict[str, str]:
    """Return the image that each file is named after.

    The viewer's files say what they hold, as in ``a.png.edits.geojson``.
    """
    images = {}
    for name in storage.names_in(folder):
        if name.startswith(".") or name.endswith(
            (*storage.SIDECARS, ".bak", ".tsindex", ".tsmodel")
        ):
            continue
        tagged = _TAGGED.fullmatch(os.path.splitext(name)[0])
        if tagged is None:
            images[name] = bare_name(name)
        elif tagged["kind"] == kind:
            images[name] = bare_name(f"{tagged['image']}.geojson")
    return images
