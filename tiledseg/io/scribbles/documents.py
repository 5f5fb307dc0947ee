"""Annotation documents: reading the JSON, and telling GeoJSON from labelme."""

import gzip
import json
import zipfile
import zlib
from typing import IO, Any

from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.scribbles.annotations import Annotations
from tiledseg.io.scribbles.geojson import parse_geojson
from tiledseg.io.scribbles.labelme import parse_labelme

SUFFIXES = (".geojson", ".json", ".gz", ".zip")
MAX_BYTES = 200_000_000


def read_annotations(
    document: Any, class_field: str | None = None, are_regions: bool = False
) -> Annotations:
    """Parse a GeoJSON or labelme file, perhaps gzipped or zipped, or its loaded JSON.

    With `are_regions`, each object's name stands in place of its class.
    """
    if isinstance(document, Annotations):
        return document
    name = "the annotations"
    if not isinstance(document, dict | list):
        name = storage.locate(document)
    try:
        # A round trip makes shapely's tuples lists, so that the parsers meet JSON's types alone.
        document = json.loads(
            json.dumps(document) if isinstance(document, dict | list) else _unpack(name)
        )
    except FileNotFoundError as error:
        raise InputError(f"{name} does not exist") from error
    except RecursionError as error:
        raise InputError(f"{name} is nested too deeply to be annotations") from error
    except InputError:
        raise
    except json.JSONDecodeError as error:
        ends_early = error.pos >= len(error.doc.rstrip()) or error.msg.startswith("Unterminated")
        cause = "it ends early, as a truncated file does" if ends_early else str(error)
        if error.doc[: error.pos + 1].rstrip("]}").rstrip().endswith(",") and not ends_early:
            cause = f"remove the comma before the bracket at line {error.lineno}"
        raise InputError(f"{name} is not valid JSON: {cause}") from error
    except (EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"cannot unpack {name}; is it truncated? ({error})") from error
    except (ValueError, TypeError, OSError) as error:
        raise InputError(f"{name} cannot be read as JSON: {error}") from error
    if isinstance(document, dict) and "shapes" in document:
        if class_field not in (None, "label"):
            raise InputError(f"{name} is a labelme file, which has no `class_field=` but its label")
        return parse_labelme(document, name)
    return parse_geojson(document, name, class_field, are_regions)


def _unpack(location: str) -> bytes:
    with storage.open_binary(location) as file:
        if location.lower().endswith(".gz"):
            return _read_bounded(gzip.GzipFile(fileobj=file), location)
        if not location.lower().endswith(".zip"):
            return _read_bounded(file, location)
        archive = zipfile.ZipFile(file)
        names = [n for n in archive.namelist() if n.endswith("json") and "__MACOSX" not in n]
        if len(names) != 1:
            raise InputError(f"{location} holds {len(names)} JSON files; it must hold one")
        return _read_bounded(archive.open(names[0]), location)


def _read_bounded(file: IO[bytes] | gzip.GzipFile, location: str) -> bytes:
    content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InputError(
            f"{location} holds over {MAX_BYTES // 10**6} MB of JSON, the limit for annotations; "
            "export the strokes without detections"
        )
    return content
