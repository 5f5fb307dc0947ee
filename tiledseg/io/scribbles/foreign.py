"""Annotations that tiledseg does not read, so that it can refuse each by its name."""

from xml.etree.ElementTree import Element

from tiledseg.errors import InputError
from tiledseg.json_types import Json

READABLE = (
    "GeoJSON, a GeoPackage, a shapefile, ImageScope's or ASAP's XML, ImageJ's ROIs, labelme, "
    "Labkit, COCO or a CSV of points"
)

_BY_SUFFIX = {
    (".xlsx", ".xls", ".ods"): "a spreadsheet",
    (".parquet", ".geoparquet"): "a Parquet table",
    (".kml", ".kmz"): "KML",
    (".gml",): "GML",
    (".gpx",): "GPX",
    (".fgb",): "FlatGeobuf",
    (".dxf",): "a DXF drawing",
    (".svg",): "an SVG drawing",
    (".topojson",): "TopoJSON",
    (".geojsonl", ".geojsons", ".jsonl", ".ndjson"): "JSON with an object on each line",
    (".qgz", ".qgs"): "a QGIS project",
    (".dbf", ".shx", ".prj", ".cpg"): "one part of a shapefile, without the shapes of its .shp",
    (".ndpa",): "NDPA, from Hamamatsu's NDP.view",
    (".qpdata",): "QuPath's own data file (.qpdata)",
    (".qpproj",): "a QuPath project",
    (".annotations",): "HALO's annotations",
    (".mld",): "Visiopharm's annotations",
    (".ilp",): "an ilastik project",
    (".mod",): "an IMOD model",
    (".fcsv",): "3D Slicer's markups",
    (".swc",): "an SWC tracing",
}
SUFFIXES = tuple(suffix for suffixes in _BY_SUFFIX for suffix in suffixes)

# The root's tag, and a path that must lead somewhere from it.
_BY_ELEMENTS = {
    ("Annotations", "Annotation/Regions/Region/Vertices/V"): _BY_SUFFIX[(".annotations",)],
    ("annotations", "ndpviewstate"): _BY_SUFFIX[(".ndpa",)],
    ("annotations", "image"): "CVAT's XML",
    ("annotation", "object"): "Pascal VOC's XML",
    ("CellCounter_Marker_File", "."): "the XML of ImageJ's Cell Counter",
    ("session", "image"): "a Sedeen session",
    ("kml", "."): "KML",
    ("svg", "."): _BY_SUFFIX[(".svg",)],
}

_BY_MEMBER = {
    "arcs": "TopoJSON",
    "geometryType": "Esri's JSON",
    "spatialReference": "Esri's JSON",
    "_via_img_metadata": "a project of the VGG Image Annotator",
    "markups": _BY_SUFFIX[(".fcsv",)],
    "elements": "HistomicsUI's JSON",
}


def refusal(name: str, kind: str) -> InputError:
    """Return the error for a file of this kind."""
    return InputError(f"{name} is {kind}, which tiledseg does not read; export it as {READABLE}")


def kind_of_name(location: str) -> str | None:
    """Return what a file's suffix says that it is."""
    name = location.lower().removesuffix(".gz")
    return next((kind for suffixes, kind in _BY_SUFFIX.items() if name.endswith(suffixes)), None)


def kind_of_xml(root: Element) -> str | None:
    """Return the tool or format that a document is from."""
    for (tag, path), kind in _BY_ELEMENTS.items():
        if root.tag.rpartition("}")[2] == tag and root.find(path) is not None:
            return kind
    return None


def kind_of_json(document: Json) -> str:
    """Return the tool or format that a document is from, or else what it holds."""
    first = document[0] if isinstance(document, list) and document else document
    members = list(first) if isinstance(first, dict) else []
    for member, kind in _BY_MEMBER.items():
        if member in members:
            return kind
    holding = f" (with {', '.join(members[:5]):.100})" if members else ""
    return f"JSON of an unknown shape{holding}"
