"""Regions as a GeoPackage, in the image's own coordinate system."""

import itertools
import json
import os
import warnings
from collections.abc import Sequence

import numpy as np
import shapely

from tiledseg.classes import LabelClass
from tiledseg.grid import apply_matrix
from tiledseg.io.extras import require
from tiledseg.io.image import Image
from tiledseg.io.outputs.base import Export, Outline
from tiledseg.io.outputs.geojson import area_names
from tiledseg.io.scribbles.geojson import OWN_TAG

_BATCH = 20_000


def objection(image: Image, classes: Sequence[LabelClass]) -> None:
    """Raise if the library is missing."""
    require("pyogrio", "geo", "a GeoPackage")


def write(export: Export, path: str) -> None:
    """Write the layer ``classes``, with a feature for each connected region."""
    pyogrio = require("pyogrio", "geo", "a GeoPackage")
    to_map = export.grid.to_annotations
    outlines = iter(export.outlines())
    named = f"{path}.gpkg"  # GDAL insists on the suffix.
    for number in itertools.count():
        batch = list(itertools.islice(outlines, _BATCH))
        if not batch and number > 0:  # The first makes the layer, even if it is empty.
            break
        columns = _columns(batch, export)
        polygons = np.array([outline.polygon for outline in batch], object)
        polygons = shapely.transform(polygons, lambda points: apply_matrix(to_map, points))
        with warnings.catch_warnings(action="ignore"):  # Of a slide's lack of a CRS.
            pyogrio.raw.write(
                named,
                geometry=shapely.to_wkb(polygons),
                field_data=list(columns.values()),
                fields=list(columns),
                layer="classes",
                driver="GPKG",
                geometry_type="Polygon",
                crs=export.grid.crs,
                append=number > 0,
            )
    os.replace(named, path)


def _columns(outlines: list[Outline], export: Export) -> dict[str, np.ndarray]:
    labels = [outline.label for outline in outlines]
    columns = {
        "class": np.array([label.name for label in labels], object),
        "value": np.array([label.value for label in labels], np.int64),
        "colour": np.array([label.hex_colour for label in labels], object),
        area_names(export.grid).field: np.array([outline.area for outline in outlines], float),
        "metadata": np.full(len(outlines), json.dumps({OWN_TAG: "result"}), object),
    }
    if export.grid.ndim == 3:
        columns["z"] = np.array([outline.z for outline in outlines], np.int64)
    if export.image.times:
        columns["time"] = np.array([outline.time for outline in outlines], np.int64)
    return columns
