"""Regions as GeoJSON that QuPath and QGIS import."""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np
import shapely

from tiledseg.grid import Grid, apply_matrix
from tiledseg.io import geo
from tiledseg.io.outputs.base import Export
from tiledseg.io.scribbles.geojson import OWN_TAG

# By unit: a flat field for QGIS, and a measurement for QuPath.
_AREA_NAMES = {
    "micrometer": ("area_um2", "Area µm^2"),
    "meter": ("area_m2", "Area m^2"),
    None: ("pixels", "Area px^2"),
}


def area_names(grid: Grid) -> tuple[str, str]:
    """Return what a region's area is called as a field, and as a measurement."""
    return _AREA_NAMES[grid.unit or ("meter" if grid.crs else None)]


def write(export: Export, path: str) -> None:
    """Write one feature for each connected region."""
    field, measurement = area_names(export.grid)
    features = (
        (
            outline.polygon,
            outline.time,
            outline.z,
            {
                "classification": {"name": outline.label.name, "color": outline.label.colour},
                "class": outline.label.name,  # QGIS styles by flat fields only.
                "value": outline.label.value,
                field: (area := float(f"{outline.area:.10g}")),
                "measurements": {OWN_TAG: 1, measurement: area},
            },
        )
        for outline in export.outlines()
    )
    _write_features(features, export, path)


def write_places(export: Export, path: str) -> None:
    """Write a numbered point for each place that is worth a stroke."""
    features = (
        (shapely.Point(x + 0.5, y + 0.5), time, z, {"name": f"Worth a stroke {rank}", "rank": rank})
        for rank, (time, z, y, x) in enumerate(export.places.tolist(), 1)
    )
    _write_features(features, export, path)


def _write_features(
    features: Iterable[tuple[shapely.Geometry, int, int, dict[str, Any]]],
    export: Export,
    path: str,
) -> None:
    """Stream ``(geometry on the grid, time, plane, properties)``, tagged as tiledseg's own."""
    grid = export.grid
    crs, matrix = grid.crs, grid.to_annotations
    authority = geo.parse_crs(crs).to_authority(confidence_threshold=100) if crs else None
    # A system without a code becomes degrees if it can. GDAL also reads well-known text as a name.
    to_degrees = crs and not authority and geo.is_on_earth(crs)
    header: dict[str, Any] = {"type": "FeatureCollection"}
    if crs and not to_degrees and authority != ("EPSG", "4326"):
        name = "urn:ogc:def:crs:{}::{}".format(*authority) if authority else crs
        header["crs"] = {"type": "name", "properties": {"name": name}}

    def placed(points: np.ndarray) -> np.ndarray:
        if not (crs and to_degrees):
            return apply_matrix(matrix, points)
        centre = np.divide([grid.shape[:0:-1]], 2)
        on_map = apply_matrix(matrix, np.r_[centre, points])
        degrees = geo.reproject(on_map, crs, geo.LONGITUDE_LATITUDE)
        return geo.near_longitude(degrees[1:], degrees[0, 0])  # No ring may jump at the date line.

    with open(path, "w", encoding="ascii") as file:
        file.write(json.dumps(header)[:-1] + ', "features": [')
        for number, (geometry, time, z, properties) in enumerate(features):
            geometry = shapely.transform(geometry, placed)
            if not geometry.is_valid:  # Rounding can cross two rings that touched at a corner.
                geometry = shapely.make_valid(geometry, method="structure", keep_collapsed=False)
            text = shapely.to_geojson(shapely.orient_polygons(geometry))
            if grid.ndim == 3 or time:
                plane = {"c": -1, "z": int((z + 0.5) * grid.scale[0]), "t": time}
                text = f'{text[:-1]},"plane":{json.dumps(plane)}}}'
            tags = {"metadata": {OWN_TAG: "result"}, "measurements": {OWN_TAG: 1}}
            described = json.dumps({"objectType": "annotation", **tags, **properties})
            file.write(",\n" if number else "\n")
            file.write(f'{{"type": "Feature", "geometry": {text}, "properties": {described}}}')
        file.write("\n]}\n")
