"""Regions as GeoJSON that QuPath and QGIS import."""

import functools
import json
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import orjson
import shapely

from tiledseg.grid import Grid, apply_matrix
from tiledseg.io import geo
from tiledseg.io.outputs.base import Export
from tiledseg.io.scribbles.geojson import OWN_TAG
from tiledseg.json_types import Record
from tiledseg.polygons import Polygons


class AreaNames(NamedTuple):
    """What a region's area is called: in a flat field for QGIS, and as QuPath's measurement."""

    field: str
    measurement: str


_CACHED_PROPERTIES = 2**14  # Most regions are small, and so share their class and area with others.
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
    coordinates = Coordinates(export.grid)
    write_features(_regions(export, coordinates), coordinates, path)


def write_places(export: Export, path: str) -> None:
    """Write a numbered point for each place that is worth a stroke."""
    coordinates = Coordinates(export.grid)
    features = []
    for rank, (time, z, y, x) in enumerate(export.places.tolist(), 1):
        (point,) = coordinates.place(np.array([[x + 0.5, y + 0.5]])).tolist()
        geometry = {"type": "Point", "coordinates": point} | plane_of(export.grid, time, z)
        properties = _properties({"name": f"Worth a stroke {rank}", "rank": rank})
        features.append(feature(geometry, properties))
    write_features(features, coordinates, path)


class Coordinates:
    """Those that a file is in: the annotations', or degrees if the map's system has no code."""

    def __init__(self, grid: Grid, in_degrees: bool = False) -> None:
        self.crs_name: str | None = None
        self._grid = grid
        self._reprojected_from: str | None = None
        if grid.crs:
            authority = geo.parse_crs(grid.crs).to_authority(confidence_threshold=100)
            if (in_degrees or not authority) and geo.is_on_earth(grid.crs):
                self._reprojected_from = grid.crs
            elif authority != ("EPSG", "4326"):
                # GDAL also reads well-known text as a name.
                self.crs_name = (
                    "urn:ogc:def:crs:{}::{}".format(*authority) if authority else grid.crs
                )

    @property
    def crs_member(self) -> Record:
        """What a collection needs to name the system, if anything."""
        if not self.crs_name:
            return {}
        return {"crs": {"type": "name", "properties": {"name": self.crs_name}}}

    def place(self, points: np.ndarray) -> np.ndarray:
        """Map a grid's ``(n, 2)`` points. Degrees have no jump at the date line."""
        if not self._reprojected_from:
            return apply_matrix(self._grid.to_annotations, points)
        centre = np.divide([self._grid.shape[:0:-1]], 2)
        on_map = apply_matrix(self._grid.to_annotations, np.r_[centre, points])
        degrees = geo.reproject(on_map, self._reprojected_from, geo.LONGITUDE_LATITUDE)
        return geo.near_longitude(degrees[1:], degrees[0, 0])

    def geometries(self, polygons: Polygons, may_be_in_parts: bool = False) -> list[Record]:
        """Return a grid's polygons as valid GeoJSON, whose shells run anticlockwise."""
        is_mirrored = np.linalg.det(self._grid.to_annotations) < 0
        placed = (polygons.reversed() if is_mirrored else polygons).moved(self.place)
        geometries: list[Record] = [
            {"type": "Polygon", "coordinates": rings} for rings in placed.rings()
        ]
        if self._reprojected_from or may_be_in_parts:
            # Only the vertices were moved, so a long edge may now cut through a ring beside it.
            shapes = placed.geometries()
            is_sound = shapely.is_valid(shapes) & shapely.is_ccw(shapely.get_exterior_ring(shapes))
            for number in np.flatnonzero(~is_sound):
                valid = shapely.make_valid(shapes[number], method="structure", keep_collapsed=False)
                geometries[number] = shapely.geometry.mapping(shapely.orient_polygons(valid))
        return geometries


def _regions(export: Export, coordinates: Coordinates) -> Iterator[bytes]:
    names = area_names(export.grid)
    by_value = {entry.value: entry for entry in export.classes}

    @functools.lru_cache(_CACHED_PROPERTIES)
    def properties(value: int, area: float) -> bytes:
        label = by_value[value]
        area = float(f"{area:.10g}")
        return _properties(
            {
                "classification": {"name": label.name, "color": label.colour},
                "class": label.name,  # QGIS styles by flat fields only.
                "value": label.value,
                names.field: area,
                "measurements": {OWN_TAG: 1, names.measurement: area},
            }
        )

    for outlines in export.outlines():
        plane = plane_of(export.grid, outlines.time, outlines.z)
        geometries = coordinates.geometries(outlines.polygons)
        described = map(properties, outlines.values.tolist(), outlines.areas.tolist())
        for geometry, description in zip(geometries, described, strict=True):
            yield feature(geometry | plane, description)


def plane_of(grid: Grid, time: int, z: int) -> Record:
    """Return what QuPath adds to a geometry that is not on the only plane."""
    if grid.ndim == 2 and not time:
        return {}
    return {"plane": {"c": -1, "z": int((z + 0.5) * grid.scale[0]), "t": time}}


def _properties(own: Record) -> bytes:
    """Return a feature's properties as ASCII, tagged as tiledseg's own."""
    tags = {"metadata": {OWN_TAG: "result"}, "measurements": {OWN_TAG: 1}}
    return json.dumps({"objectType": "annotation", **tags, **own}).encode()


def feature(geometry: Record, properties: bytes) -> bytes:
    """Return one feature, from its encoded properties."""
    # orjson prints arrays of coordinates about ten times as fast as `json` or GEOS.
    text = orjson.dumps(geometry, option=orjson.OPT_SERIALIZE_NUMPY)
    return b'{"type": "Feature", "geometry": %b, "properties": %b}' % (text, properties)


def write_features(features: Iterable[bytes], coordinates: Coordinates, path: str) -> None:
    """Stream a collection, with a feature on each line."""
    header = {"type": "FeatureCollection"} | coordinates.crs_member
    with open(path, "wb", buffering=2**20) as file:
        file.write(json.dumps(header).encode().removesuffix(b"}") + b', "features": [')
        for number, feature in enumerate(features):
            file.write(b",\n" if number else b"\n")
            file.write(feature)
        file.write(b"\n]}\n")
