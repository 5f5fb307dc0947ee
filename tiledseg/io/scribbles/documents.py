"""Annotation documents: reading them within a limit of size, and telling their formats apart."""

import gzip
import json
import zipfile
import zlib
from typing import IO, Any

from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.scribbles import foreign, vector
from tiledseg.io.scribbles.annotations import Annotations
from tiledseg.io.scribbles.coco import parse_coco
from tiledseg.io.scribbles.encoding import unstated_text
from tiledseg.io.scribbles.geojson import parse_geojson
from tiledseg.io.scribbles.imagej import parse_rois
from tiledseg.io.scribbles.labelme import parse_labelme
from tiledseg.io.scribbles.labkit import parse_labkit
from tiledseg.io.scribbles.slide_xml import parse_slide_xml

MAX_BYTES = 200_000_000

_SUFFIXES = (".geojson", ".json", ".gz", ".zip", ".labeling", ".roi", ".xml", *vector.SUFFIXES)
_RASTERS = (".nii.gz", ".ome.xml")
_LAYER = "|layername="  # As in QGIS.


def is_document_name(location: str) -> bool:
    """Return whether a path's suffix is that of annotations, be they readable or not."""
    name = location.partition(_LAYER)[0].lower()
    return name.endswith(_SUFFIXES + foreign.SUFFIXES) and not name.endswith(_RASTERS)


def names_a_layer(document: Any) -> bool:
    """Return whether a path chooses its own layer."""
    return storage.is_path(document) and _LAYER in storage.locate(document)


def read_annotations(
    document: Any,
    class_field: str | None = None,
    are_regions: bool = False,
    layer: str | None = None,
    image_name: str = "",
) -> Annotations:
    """Parse a file of any format, or loaded JSON.

    With `are_regions`, each object's name stands in place of its class. `layer`, or else
    `image_name`, chooses a part of a file that has several.
    """
    if isinstance(document, Annotations):
        return document
    name, is_loaded = "the annotations", isinstance(document, dict | list)
    if not is_loaded:
        name, _, own_layer = storage.locate(document).partition(_LAYER)
        layer = own_layer or layer
        storage.require_present(name)
        if kind := foreign.kind_of_name(name):
            raise foreign.refusal(name, kind)
    try:
        suffix, content = (".json", document) if is_loaded else _unpack(name, layer)
    except (EOFError, zipfile.BadZipFile, zlib.error, OSError, RuntimeError) as error:
        raise InputError(f"cannot read or unpack {name}; is it truncated? ({error})") from error
    if suffix == ".labeling":  # Before Java 18, Labkit writes in the computer's own encoding.
        suffix, content = ".json", unstated_text(content).encode()
    if suffix == ".json":
        content = _load_json(content, name)
    members = content.keys() if suffix == ".json" and isinstance(content, dict) else set()
    is_labkit = {"interval", "labels"} <= members
    is_coco = {"images", "annotations", "categories"} <= members
    if layer and not (suffix == "layer" or is_coco):
        raise InputError(f"{name} has no layers, so leave out `layer=`")
    if suffix == ".roi":
        return parse_rois(content, name, class_field, are_regions)
    if suffix == ".xml":
        return parse_slide_xml(content, name, class_field, are_regions)
    if not (is_coco or is_labkit or "shapes" in members):
        return parse_geojson(content, name, class_field, are_regions)
    if class_field not in (None, "label"):
        raise InputError(f"{name} gives each shape only a label, so leave out `class_field=`")
    if is_coco:
        return parse_coco(content, name, layer, image_name, are_regions)
    return (parse_labelme if "shapes" in members else parse_labkit)(content, name)


def _load_json(content: Any, name: str) -> Any:
    try:
        # A round trip makes shapely's tuples lists, so that the parsers meet JSON's types alone.
        return json.loads(content if isinstance(content, bytes) else json.dumps(content))
    except RecursionError as error:
        raise InputError(f"{name} is nested too deeply to be annotations") from error
    except json.JSONDecodeError as error:
        ends_early = error.pos >= len(error.doc.rstrip()) or error.msg.startswith("Unterminated")
        cause = "it ends early, as a truncated file does" if ends_early else str(error)
        if error.doc[: error.pos + 1].rstrip("]}").rstrip().endswith(",") and not ends_early:
            cause = f"remove the comma before the bracket at line {error.lineno}"
        raise InputError(f"{name} is not valid JSON: {cause}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{name} is not JSON in UTF-8; save it in that encoding") from error
    except (ValueError, TypeError) as error:
        raise InputError(f"{name} cannot be read as JSON: {error}") from error


def _unpack(location: str, layer: str | None) -> tuple[str, Any]:
    """Return a kind and its content: bytes, bytes by name for ``.roi``, or a layer's GeoJSON."""
    name = location.lower()
    if name.endswith(vector.SUFFIXES):
        return "layer", vector.read_layer(location, layer)
    with storage.open_binary(location) as file:
        if name.endswith(".zip"):
            return _unzip(zipfile.ZipFile(file), location, layer)
        content = _read_bounded(
            gzip.GzipFile(fileobj=file) if name.endswith(".gz") else file, location
        )
    if name.endswith(".roi"):
        return ".roi", {storage.stem(location): content}
    return _kind_of_text(name.removesuffix(".gz")), content


def _kind_of_text(name: str) -> str:
    return next((end for end in (".xml", ".labeling") if name.lower().endswith(end)), ".json")


def _unzip(archive: zipfile.ZipFile, location: str, layer: str | None) -> tuple[str, Any]:
    entries = [entry for entry in archive.infolist() if "__MACOSX" not in entry.filename]
    if sum(entry.file_size for entry in entries) > MAX_BYTES:
        raise _too_large(location)

    def named(*suffixes: str) -> list[str]:
        return [entry.filename for entry in entries if entry.filename.lower().endswith(suffixes)]

    if named(*vector.SUFFIXES):
        return "layer", vector.read_zipped(location, named(""), layer)
    if rois := named(".roi"):
        return ".roi", {name[:-4].rpartition("/")[2]: archive.read(name) for name in rois}
    if not (texts := named("json", ".xml", ".labeling")):
        kinds = filter(None, map(foreign.kind_of_name, named("")))
        held = next(kinds, ", ".join(named("")[:3]) or "nothing")
        raise InputError(f"{location} is a zip of {held:.200}, and not of {foreign.READABLE}")
    if len(texts) > 1:
        raise InputError(
            f"{location} holds {len(texts)} JSON files or other annotations; it must hold one"
        )
    return _kind_of_text(texts[0]), archive.read(texts[0])


def _read_bounded(file: IO[bytes] | gzip.GzipFile, location: str) -> bytes:
    if len(content := file.read(MAX_BYTES + 1)) > MAX_BYTES:
        raise _too_large(location)
    return content


def _too_large(location: str) -> InputError:
    return InputError(
        f"{location} holds over {MAX_BYTES // 10**6} MB, the limit for annotations; "
        "export the strokes without detections"
    )
