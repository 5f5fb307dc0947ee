"""Points in a CSV table, as field campaigns, spreadsheets and GIS tools save them."""

import csv
import io
import re
from typing import NamedTuple

from tiledseg.errors import InputError
from tiledseg.io.geo import LONGITUDE_LATITUDE
from tiledseg.io.scribbles.encoding import unstated_text
from tiledseg.json_types import Json, Record

SUFFIXES = (".csv", ".tsv")


class _Axes(NamedTuple):
    """Patterns for the names of two columns of coordinates, and the system that they imply."""

    x: str
    y: str
    crs: str | None


_AXES = (
    _Axes("(decimal)?(longitude|long?|lng)", "(decimal)?(latitude|lat)", LONGITUDE_LATITUDE),
    _Axes(
        "easting|(point|center|centre)?x(coord)?", "northing|(point|center|centre)?y(coord)?", None
    ),
)
_PLANES = {"z": "z|plane", "t": "t|time|frame"}


def read_table(content: bytes, name: str) -> Record:
    """Return a table's rows as GeoJSON points, with the other columns as their properties."""
    text = unstated_text(content).lstrip()
    if "\0" in text:
        raise InputError(f"{name} is not text in UTF-8; save it as CSV UTF-8")
    delimiter = max(",;\t", key=text.partition("\n")[0].count)
    try:
        lines = list(csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, strict=True))
    except csv.Error as error:
        raise InputError(f"{name} is not a valid table: {error}") from error
    header, *rows = [[cell.strip() for cell in line] for line in lines] or [[]]
    axes = next((one for one in _AXES if _column(header, one.x) and _column(header, one.y)), None)
    if axes is None:
        raise InputError(
            f"{name} has no columns longitude and latitude, or x and y; its first line has "
            f"{', '.join(header[:8]) or 'nothing':.200}"
        )
    if twice := [column for column in header if column and header.count(column) > 1]:
        raise InputError(f"{name} has two columns named {twice[0]!r}")
    features = []
    for line, row in enumerate(rows, 2):
        try:
            if any(row[len(header) :]):
                raise ValueError("it has more cells than the first line")
            if any(row):
                features.append(_feature(dict(zip(header, row, strict=False)), header, axes))
        except ValueError as error:
            raise InputError(f"{name}: line {line} cannot be used: {error}") from error
    crs = {"properties": {"name": axes.crs}} if axes.crs else None
    return {"features": features, "crs": crs}


def _column(header: list[str], pattern: str) -> str | None:
    """Return the first name that matches, whatever its case and its punctuation."""
    plain = (re.sub(r"[\W_]", "", column.lower()) for column in header)
    named = zip(header, plain, strict=True)
    return next((column for column, word in named if re.fullmatch(pattern, word)), None)


def _feature(cells: dict[str, str], header: list[str], axes: _Axes) -> Record:
    texts = [cells.get(str(_column(header, pattern)), "") for pattern in (axes.x, axes.y)]
    if not all(texts):
        raise ValueError("it lacks a coordinate")
    geometry: Record = {
        "type": "Point",
        "coordinates": [float(text.replace(",", ".")) for text in texts],
    }
    properties = {column: _value(cell) for column, cell in cells.items()}
    if column := _column(header, "class"):
        properties.setdefault("class", properties.get(column))
    planes = {axis: properties.get(str(_column(header, word))) for axis, word in _PLANES.items()}
    if stated := {axis: number for axis, number in planes.items() if isinstance(number, int)}:
        geometry["plane"] = stated
    return {"geometry": geometry, "properties": properties}


def _value(cell: str) -> Json:
    """Return a whole number as one, even where a table with gaps has written it as 2.0."""
    whole = re.fullmatch(r"(0|[1-9][0-9]{0,17})([.,]0+)?", cell)
    return int(whole[1]) if whole else cell or None
