"""Regions as a GeoPackage, in the image's own coordinate system."""

import itertools
import json
import os
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely

from tiledseg.classes import LabelClass
from tiledseg.grid import apply_matrix
from tiledseg.io.extras import require
from tiledseg.io.image import Image
from tiledseg.io.outputs.base import Export
from tiledseg.io.outputs.geojson import area_names
from tiledseg.io.scribbles.geojson import OWN_TAG

_BATCH = 20_000


def objection(image: Image, classes: Sequence[LabelClass]) -> None:
    """Raise if the library is missing."""
    require("pyogrio", "geo", "a GeoPackage")


def write(export: Export, path: str) -> None:
    """Write the layer ``classes``, with a feature for each connected region."""
    pyogrio, grid, outlines = (
        require("pyogrio", "geo", "a GeoPackage"),
        export.grid,
        iter(export.outlines()),
    )
    named = f"{path}.gpkg"  # GDAL insists on the suffix.
    for number in itertools.count():
        if not (batch := list(itertools.islice(outlines, _BATCH))) and number:
            break
        columns: dict[str, Any] = {
            "class": np.array([one.label.name for one in batch], object),
            "value": np.array([one.label.value for one in batch], np.int64),
            "colour": np.array([one.label.hex_colour for one in batch], object),
            area_names(grid)[0]: np.array([one.area for one in batch], float),
            "metadata": np.full(len(batch), json.dumps({OWN_TAG: "result"}), object),
        }
        for name in ["z"] * (grid.ndim == 3) + ["time"] * bool(export.image.times):
            columns[name] = np.array([getattr(one, name) for one in batch], np.int64)
        shapes = np.array([one.polygon for one in batch], object)
        shapes = shapely.transform(shapes, lambda points: apply_matrix(grid.to_annotations, points))
        with warnings.catch_warnings(action="ignore"):  # Of a slide's lack of a CRS.
            pyogrio.raw.write(
                named,
                shapely.to_wkb(shapes),
                [*columns.values()],
                [*columns],
                layer="classes",
                driver="GPKG",
                geometry_type="Polygon",
                crs=grid.crs,
                append=number > 0,
            )
    os.replace(named, path)
