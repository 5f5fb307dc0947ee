"""Objects as QuPath's detections: one feature for each row of their table."""

import math
from collections.abc import Iterable, Iterator, Sequence

import orjson

from tiledseg.classes import LabelClass
from tiledseg.grid import Grid
from tiledseg.io.outputs.base import Detections
from tiledseg.io.outputs.geojson import Coordinates, feature, plane_of, write_features
from tiledseg.io.scribbles.geojson import OWN_TAG


def write(
    batches: Iterable[Detections], grid: Grid, classes: Sequence[LabelClass], path: str
) -> None:
    """Write the outlines, with all columns of numbers as measurements."""
    coordinates = Coordinates(grid)
    write_features(_features(batches, grid, classes, coordinates), coordinates, path)


def _features(
    batches: Iterable[Detections],
    grid: Grid,
    classes: Sequence[LabelClass],
    coordinates: Coordinates,
) -> Iterator[bytes]:
    by_name = {entry.name: {"name": entry.name, "color": entry.colour} for entry in classes}
    for time, table, polygons in batches:
        plane = plane_of(grid, time, 0)
        titles = [title for title, column in table.items() if column.dtype != object]
        # Adding 0 makes numbers of booleans, since QuPath's measurements are all numbers.
        rows = zip(*((table[title] + 0).tolist() for title in titles), strict=True)
        regions = table["region"].tolist() if "region" in table else [None] * len(table["id"])
        geometries = coordinates.geometries(polygons, may_be_in_parts=True)
        for geometry, name, region, row in zip(
            geometries, table["name"], regions, rows, strict=True
        ):
            known = {title: n for title, n in zip(titles, row, strict=True) if not math.isnan(n)}
            properties = {
                "objectType": "detection",
                "classification": by_name[name],
                "class": name,
                "object_id": known["id"],
                "metadata": {OWN_TAG: "result"},
                "measurements": {OWN_TAG: 1, **known},
            }
            if region is not None:
                properties["region"] = region
            yield feature(geometry | plane, orjson.dumps(properties))
