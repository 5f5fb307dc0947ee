"""Check points as GeoJSON that QuPath and QGIS can classify."""

import json
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tiledseg.errors import InputError
from tiledseg.grid import Grid
from tiledseg.io.check_points import CheckPoint
from tiledseg.io.outputs.geojson import Coordinates, plane_of
from tiledseg.json_types import Record


class ImagePoints(NamedTuple):
    """An image's name, its grid, and its points."""

    name: str
    grid: Grid
    points: Sequence[CheckPoint]


def document_of(images: Sequence[ImagePoints]) -> Record:
    """Return one collection, in the order of checking. Points of several images name theirs."""
    systems = {image.grid.crs for image in images}
    if len(systems) > 1 and None in systems:
        raise InputError(
            "only some of the images are on a map, so their points cannot share a file; give "
            "`sample=` a folder"
        )
    document: Record = {"type": "FeatureCollection"}
    features = []
    for name, grid, points in images:
        coordinates = Coordinates(grid, in_degrees=len(systems) > 1)
        document |= coordinates.crs_member
        centres = np.reshape([(point.x + 0.5, point.y + 0.5) for point in points], (-1, 2))
        for point, place in zip(points, coordinates.place(centres).tolist(), strict=True):
            geometry = {"type": "Point", "coordinates": place} | plane_of(grid, point.time, point.z)
            properties = _properties(point, name if len(images) > 1 else None)
            feature = {"type": "Feature", "geometry": geometry, "properties": properties}
            features.append((point.key, feature))
    return document | {"features": [feature for _, feature in sorted(features)]}


def encoded(document: Record) -> bytes:
    """Return a collection as text, with a feature on each line."""
    header = json.dumps(document | {"features": []}).removesuffix("]}")
    features = ",\n".join(map(json.dumps, document["features"]))
    return f"{header}\n{features}\n]}}\n".encode()


def _properties(point: CheckPoint, image: str | None) -> Record:
    properties: Record = {"objectType": "annotation", "name": f"Check {point.number}"}
    if image:
        properties["image"] = image
    # QuPath has only the classification. In a GIS, the flat field is there to be filled in.
    properties["class"] = None
    if point.answer:
        properties["classification"] = {"name": point.answer, "color": (128, 128, 128)}
    numbers = point.numbers
    return properties | numbers | {"measurements": numbers}
