"""Regions as a GeoPackage, in the image's own coordinate system."""

import functools
import json
import os
import warnings
from collections.abc import Iterator, Sequence

import numpy as np
import shapely

from tiledseg.classes import LabelClass
from tiledseg.grid import apply_matrix
from tiledseg.io.extras import require
from tiledseg.io.image import Image
from tiledseg.io.outputs.base import Export, Outlines
from tiledseg.io.outputs.geojson import area_names
from tiledseg.io.scribbles.geojson import OWN_TAG
from tiledseg.polygons import Polygons

_BATCH_POINTS = 2**21
_NO_POLYGONS = Polygons(np.empty((0, 2)), np.zeros(1, np.intp), np.zeros(1, np.intp))
_NO_OUTLINES = Outlines(time=0, z=0, polygons=_NO_POLYGONS, values=np.empty(0), areas=np.empty(0))


def objection(image: Image, classes: Sequence[LabelClass]) -> None:
    """Raise if the library is missing."""
    require("pyogrio", "geo", "a GeoPackage")


def write(export: Export, path: str) -> None:
    """Write the layer ``classes``, with a feature for each connected region."""
    pyogrio = require("pyogrio", "geo", "a GeoPackage")
    named = f"{path}.gpkg"  # GDAL insists on the suffix.
    for number, columns in enumerate(_batches(export)):
        with warnings.catch_warnings(action="ignore"):  # Of a slide's lack of a CRS.
            pyogrio.raw.write(
                named,
                geometry=columns.pop("geometry"),
                field_data=list(columns.values()),
                fields=list(columns),
                layer="classes",
                driver="GPKG",
                geometry_type="Polygon",
                crs=export.grid.crs,
                append=number > 0,
            )
    os.replace(named, path)


def _batches(export: Export) -> Iterator[dict[str, np.ndarray]]:
    """Yield columns of many rows. There is always a batch, so that an empty layer is made too."""
    parts = [_columns(_NO_OUTLINES, export)]
    points = 0
    for outlines in export.outlines():
        if points > _BATCH_POINTS:
            yield _joined(parts)
            parts = []
            points = 0
        parts.append(_columns(outlines, export))
        points += len(outlines.polygons.points)
    yield _joined(parts)


def _joined(parts: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _columns(outlines: Outlines, export: Export) -> dict[str, np.ndarray]:
    on_map = outlines.polygons.moved(functools.partial(apply_matrix, export.grid.to_annotations))
    values = outlines.values.tolist()
    names = {entry.value: entry.name for entry in export.classes}
    colours = {entry.value: entry.hex_colour for entry in export.classes}
    columns = {
        "geometry": shapely.to_wkb(on_map.geometries()),
        "class": np.array([names[value] for value in values], object),
        "value": np.array(values, np.int64),
        "colour": np.array([colours[value] for value in values], object),
        area_names(export.grid).field: outlines.areas,
        "metadata": np.array([json.dumps({OWN_TAG: "result"})] * len(values), object),
    }
    if export.grid.ndim == 3:
        columns["z"] = np.full(len(values), outlines.z, np.int64)
    if export.image.times:
        columns["time"] = np.full(len(values), outlines.time, np.int64)
    return columns
