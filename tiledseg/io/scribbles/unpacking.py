"""The content of a file of annotations, out of any archive and within a limit of size."""

import gzip
import posixpath
import zipfile
import zlib
from typing import NamedTuple

from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.scribbles import foreign, table, vector
from tiledseg.json_types import Record

MAX_BYTES = 200_000_000


class Text(NamedTuple):
    """A document whose `suffix` is ``.json``, ``.csv``, ``.xml`` or ``.labeling``."""

    suffix: str
    content: bytes


class Rois(NamedTuple):
    """The content of ImageJ's ROI files, by name."""

    files: dict[str, bytes]


class Layer(NamedTuple):
    """A layer of a shapefile or a GeoPackage."""

    geojson: Record


def unpack(location: str, layer: str | None) -> Text | Rois | Layer:
    """Read a file, or refuse it."""
    storage.require_present(location)
    kind = foreign.kind_of_name(location)
    if kind:
        raise foreign.refusal(location, kind)
    try:
        return _read(location, layer)
    except (EOFError, zipfile.BadZipFile, zlib.error, OSError, RuntimeError) as error:
        raise InputError(f"cannot read or unpack {location}; is it truncated? ({error})") from error


def _read(location: str, layer: str | None) -> Text | Rois | Layer:
    name = location.lower()
    if name.endswith(vector.SUFFIXES):
        return Layer(vector.read_layer(location, layer))
    with storage.open_binary(location) as file:
        if name.endswith(".zip"):
            return _unzip(zipfile.ZipFile(file), location, layer)
        stream = gzip.GzipFile(fileobj=file) if name.endswith(".gz") else file
        content = stream.read(MAX_BYTES + 1)
    _require_small(len(content), location)
    if name.endswith(".roi"):
        return Rois({storage.stem(location): content})
    return _as_text(name.removesuffix(".gz"), content)


def _as_text(name: str, content: bytes) -> Text:
    if name.lower().endswith(table.SUFFIXES):
        return Text(".csv", content)
    for suffix in (".xml", ".labeling"):
        if name.lower().endswith(suffix):
            return Text(suffix, content)
    return Text(".json", content)


def _unzip(archive: zipfile.ZipFile, location: str, layer: str | None) -> Text | Rois | Layer:
    entries = [entry for entry in archive.infolist() if "__MACOSX" not in entry.filename]
    _require_small(sum(entry.file_size for entry in entries), location)
    names = [entry.filename for entry in entries]

    def ending_in(*suffixes: str) -> list[str]:
        return [name for name in names if name.lower().endswith(suffixes)]

    if ending_in(*vector.SUFFIXES):
        return Layer(vector.read_zipped(location, names, layer))
    rois = ending_in(".roi")
    if rois:
        titles = [posixpath.basename(name) for name in rois]
        if len(set(titles)) < len(titles):  # Only their folders tell them apart.
            titles = rois
        named = zip(titles, rois, strict=True)
        return Rois({title[: -len(".roi")]: archive.read(name) for title, name in named})
    texts = ending_in("json", ".xml", ".labeling") or ending_in(*table.SUFFIXES)
    if not texts:
        kinds = filter(None, map(foreign.kind_of_name, names))
        held = next(kinds, ", ".join(names[:3]) or "nothing")
        raise InputError(f"{location} is a zip of {held:.200}, and not of {foreign.READABLE}")
    if len(texts) > 1:
        raise InputError(
            f"{location} holds {len(texts)} JSON files or other annotations; it must hold one"
        )
    return _as_text(texts[0], archive.read(texts[0]))


def _require_small(size: int, location: str) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{location} holds over {MAX_BYTES // 10**6} MB, the limit for annotations; "
            "export the strokes without detections"
        )
