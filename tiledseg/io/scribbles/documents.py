"""Annotation documents, and telling their formats apart."""

import dataclasses
import json
from typing import Any

from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.scribbles import foreign, table, unpacking, vector
from tiledseg.io.scribbles.annotations import Annotations
from tiledseg.io.scribbles.coco import parse_coco
from tiledseg.io.scribbles.encoding import unstated_text
from tiledseg.io.scribbles.geojson import parse_geojson
from tiledseg.io.scribbles.imagej import parse_rois
from tiledseg.io.scribbles.labelme import parse_labelme
from tiledseg.io.scribbles.labkit import parse_labkit
from tiledseg.io.scribbles.slide_xml import parse_slide_xml
from tiledseg.io.scribbles.unpacking import Layer, Rois, Text
from tiledseg.json_types import Json

_SUFFIXES = (".geojson", ".json", ".gz", ".zip", ".labeling", ".roi", ".xml")
_OF_OTHER_MODULES = (*vector.SUFFIXES, *table.SUFFIXES, *foreign.SUFFIXES)
_RASTERS = (".nii.gz", ".ome.xml")
_LAYER = "|layername="  # As in QGIS.


def is_document_name(location: str) -> bool:
    """Return whether a path's suffix is that of annotations, be they readable or not."""
    name = location.partition(_LAYER)[0].lower()
    return name.endswith(_SUFFIXES + _OF_OTHER_MODULES) and not name.endswith(_RASTERS)


def names_a_layer(document: object) -> bool:
    """Return whether a path chooses its own layer."""
    return storage.is_path(document) and _LAYER in storage.locate(document)


def read_annotations(
    document: object,
    class_field: str | None = None,
    are_regions: bool = False,
    layer: str | None = None,
    image_name: str = "",
    may_be_unanswered: bool = False,
) -> Annotations:
    """Parse a file of any format, or loaded JSON.

    With `are_regions`, each object's name stands in place of its class. `layer`, or else
    `image_name`, chooses a part of a file that has several. Shapes that all lack a class are an
    error, unless they `may_be_unanswered`.
    """
    if isinstance(document, Annotations):
        return document
    name = "the GeoDataFrame" if hasattr(document, "set_crs") else "the GeoJSON"
    if storage.is_path(document):
        name, _, layer_in_path = storage.locate(document).partition(_LAYER)
        layer = layer_in_path or layer
        match unpacking.unpack(name, layer):
            case Layer(geojson):
                return parse_geojson(geojson, name, class_field, are_regions, may_be_unanswered)
            case Text(".csv", content):
                _refuse_layer(layer, name)
                rows = table.read_table(content, name)
                points = parse_geojson(rows, name, class_field, are_regions, may_be_unanswered)
                return dataclasses.replace(points, is_table=True)
            case Rois(files):
                _refuse_layer(layer, name)
                return parse_rois(files, name, class_field, are_regions)
            case Text(".xml", content):
                _refuse_layer(layer, name)
                return parse_slide_xml(content, name, class_field, are_regions)
            case Text(".labeling", content):
                # Before Java 18, Labkit writes in the computer's own encoding.
                document = unstated_text(content).encode()
            case Text(_, content):
                document = content
    elif hasattr(document, "__geo_interface__"):
        document = _as_geojson(document)
    parsed = _load_json(document, name)
    members = parsed.keys() if isinstance(parsed, dict) else set()
    is_coco = {"images", "annotations", "categories"} <= members
    is_labelme = "shapes" in members
    is_labkit = {"interval", "labels"} <= members
    if not is_coco:
        _refuse_layer(layer, name)
    if not (is_coco or is_labelme or is_labkit):
        return parse_geojson(parsed, name, class_field, are_regions, may_be_unanswered)
    if class_field not in (None, "label"):
        raise InputError(f"{name} gives each shape only a label, so leave out `class_field=`")
    if is_coco:
        return parse_coco(parsed, name, layer, image_name, are_regions)
    return parse_labelme(parsed, name) if is_labelme else parse_labkit(parsed, name)


def _as_geojson(frame: Any) -> bytes:  # geopandas is optional, so its type cannot be named.
    """Return a GeoDataFrame as GeoJSON that names its system, with any dates as text."""
    crs = getattr(frame, "crs", None)
    if hasattr(frame, "reset_index") and frame.index.name:
        frame = frame.reset_index()  # The index may hold the names or the classes.
    system = {"crs": {"properties": {"name": crs.to_wkt()}}} if crs else {}
    return json.dumps(frame.__geo_interface__ | system, default=str).encode()


def _refuse_layer(layer: str | None, name: str) -> None:
    if layer:
        raise InputError(f"{name} has no layers, so leave out `layer=`")


def _load_json(content: object, name: str) -> Json:
    try:
        # A round trip makes shapely's tuples lists, so that the parsers meet JSON's types alone.
        return json.loads(content if isinstance(content, bytes) else json.dumps(content))
    except RecursionError as error:
        raise InputError(f"{name} is nested too deeply to be annotations") from error
    except json.JSONDecodeError as error:
        raise InputError(f"{name} is not valid JSON: {_cause_of(error)}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{name} is not JSON in UTF-8; save it in that encoding") from error
    except (ValueError, TypeError) as error:
        raise InputError(f"{name} cannot be read as JSON: {error}") from error


def _cause_of(error: json.JSONDecodeError) -> str:
    if error.pos >= len(error.doc.rstrip()) or error.msg.startswith("Unterminated"):
        return "it ends early, as a truncated file does"
    before_brackets = error.doc[: error.pos + 1].rstrip("]}").rstrip()
    if before_brackets.endswith(","):
        return f"remove the comma before the bracket at line {error.lineno}"
    return str(error)
