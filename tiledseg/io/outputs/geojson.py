"""Regions as GeoJSON that QuPath and QGIS import."""

import functools
import json
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import shapely

from tiledseg.box import Triple
from tiledseg.grid import Grid, apply_matrix
from tiledseg.io import geo
from tiledseg.io.outputs.base import Export, Outline
from tiledseg.io.scribbles.geojson import OWN_TAG
from tiledseg.json_types import Record


class AreaNames(NamedTuple):
    """What a region's area is called: in a flat field for QGIS, and as QuPath's measurement."""

    field: str
    measurement: str


class _Feature(NamedTuple):
    geometry: shapely.Geometry
    time: int
    z: int
    properties: Record


_AREA_NAMES = {
    "micrometer": AreaNames("area_um2", "Area µm^2"),
    "meter": AreaNames("area_m2", "Area m^2"),
    None: AreaNames("pixels", "Area px^2"),
}


def area_names(grid: Grid) -> AreaNames:
    """Return the names for the unit that a grid's areas are in."""
    return _AREA_NAMES[grid.unit or ("meter" if grid.crs else None)]


def write(export: Export, path: str) -> None:
    """Write one feature for each connected region."""
    names = area_names(export.grid)
    features = (_region(outline, names) for outline in export.outlines())
    _write_features(features, export.grid, path)


def write_places(export: Export, path: str) -> None:
    """Write a numbered point for each place that is worth a stroke."""
    features = []
    for rank, (time, z, y, x) in enumerate(export.places.tolist(), 1):
        properties = {"name": f"Worth a stroke {rank}", "rank": rank}
        features.append(_Feature(shapely.Point(x + 0.5, y + 0.5), time, z, properties))
    _write_features(features, export.grid, path)


def _region(outline: Outline, names: AreaNames) -> _Feature:
    area = float(f"{outline.area:.10g}")
    properties = {
        "classification": {"name": outline.label.name, "color": outline.label.colour},
        "class": outline.label.name,  # QGIS styles by flat fields only.
        "value": outline.label.value,
        names.field: area,
        "measurements": {OWN_TAG: 1, names.measurement: area},
    }
    return _Feature(outline.polygon, outline.time, outline.z, properties)


def _write_features(features: Iterable[_Feature], grid: Grid, path: str) -> None:
    """Stream a collection, with a feature on each line."""
    header: Record = {"type": "FeatureCollection"}
    place = functools.partial(apply_matrix, grid.to_annotations)
    if grid.crs:
        authority = geo.parse_crs(grid.crs).to_authority(confidence_threshold=100)
        if not authority and geo.is_on_earth(grid.crs):
            place = functools.partial(_in_degrees, grid.to_annotations, grid.crs, grid.shape)
        elif authority != ("EPSG", "4326"):
            # GDAL also reads well-known text as a name.
            name = "urn:ogc:def:crs:{}::{}".format(*authority) if authority else grid.crs
            header["crs"] = {"type": "name", "properties": {"name": name}}
    with open(path, "w", encoding="ascii") as file:
        file.write(json.dumps(header).removesuffix("}") + ', "features": [')
        for number, feature in enumerate(features):
            placed = feature._replace(geometry=shapely.transform(feature.geometry, place))
            file.write(",\n" if number else "\n")
            file.write(_as_text(placed, grid))
        file.write("\n]}\n")


def _in_degrees(to_map: np.ndarray, crs: str, shape: Triple, points: np.ndarray) -> np.ndarray:
    """Map a grid's points to longitude and latitude, with no jump at the date line."""
    centre = np.divide([shape[:0:-1]], 2)
    on_map = apply_matrix(to_map, np.r_[centre, points])
    degrees = geo.reproject(on_map, crs, geo.LONGITUDE_LATITUDE)
    return geo.near_longitude(degrees[1:], degrees[0, 0])


def _as_text(feature: _Feature, grid: Grid) -> str:
    """Return a feature's JSON, tagged as tiledseg's own."""
    geometry = feature.geometry
    if not geometry.is_valid:  # Rounding can cross two rings that touched at a corner.
        geometry = shapely.make_valid(geometry, method="structure", keep_collapsed=False)
    text = shapely.to_geojson(shapely.orient_polygons(geometry))
    if grid.ndim == 3 or feature.time:
        plane = {"c": -1, "z": int((feature.z + 0.5) * grid.scale[0]), "t": feature.time}
        text = f'{text.removesuffix("}")},"plane":{json.dumps(plane)}}}'
    tags = {"metadata": {OWN_TAG: "result"}, "measurements": {OWN_TAG: 1}}
    properties = json.dumps({"objectType": "annotation", **tags, **feature.properties})
    return f'{{"type": "Feature", "geometry": {text}, "properties": {properties}}}'
