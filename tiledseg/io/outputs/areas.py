"""Class areas as CSV."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from tiledseg.grid import Grid
from tiledseg.io.outputs.base import ClassArea, Export
from tiledseg.json_types import Record

Cell = TypeVar("Cell")

# For each measure, further columns from small to large, and how much of it makes one of theirs.
_LARGER_UNITS = {
    "area_um2": {"area_mm2": 1e6},
    "area_m2": {"area_ha": 1e4, "area_km2": 1e6},
    "volume_um3": {"volume_mm3": 1e9},
    "volume_m3": {"volume_km3": 1e9},
}
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_SIGNED_NUMBER = re.compile(r"[+-][0-9]+(\.[0-9]+)?")


def area_rows(areas: Sequence[ClassArea], grid: Grid, extra: Record | None = None) -> list[Record]:
    """Return the rows of a table. `extra` columns follow the percentage."""
    measure_name = grid.measure_name
    is_counted = any(area.count is not None for area in areas)
    rows = []
    for area in areas:
        where = {"time": area.time, "region": area.region}
        row: Record = {name: value for name, value in where.items() if value is not None}
        row |= {"name": area.label.name, "value": area.label.value, "pixels": area.pixels}
        if measure_name:
            row[measure_name] = _rounded(area.measure)
        row["percent"] = None if area.percent is None else round(area.percent, 4)
        row |= extra or {}
        if measure_name and area.measure is not None:
            for name, size in _LARGER_UNITS[measure_name].items():
                row[name] = _rounded(area.measure / size)
        if is_counted:
            row["count"] = area.count
            if measure_name:
                row |= _density_cells(area, measure_name)
        if area.gain and area.offset:
            row |= {"gain": _by_channel(area.gain), "offset": _by_channel(area.offset)}
        rows.append(row)
    return rows


def _density_cells(area: ClassArea, measure_name: str) -> Record:
    """Return the density of objects and the measure that it refers to, in the largest unit."""
    *_, (name, size) = _LARGER_UNITS[measure_name].items()
    _, unit = name.split("_")
    density = None if area.density is None else area.density * size
    reference = None if area.reference is None else area.reference / size
    return {f"count_per_{unit}": _rounded(density), f"reference_{name}": _rounded(reference)}


def as_csv(rows: Sequence[Record]) -> bytes:
    """Encode rows so that a spreadsheet shows their text, and runs none of it."""
    columns = dict.fromkeys(name for row in rows for name in row)
    file = io.StringIO()
    writer = csv.DictWriter(file, list(columns))
    writer.writeheader()
    for row in rows:
        writer.writerow({name: inert(cell) for name, cell in row.items()})
    text = file.getvalue()
    return text.encode(csv_encoding(text))


def csv_encoding(text: str) -> str:
    """Excel takes UTF-8 only after a byte order mark, which plain ASCII can do without."""
    return "ascii" if text.isascii() else "utf-8-sig"


def write(export: Export, path: str) -> None:
    """Write one row for each frame, region and class."""
    Path(path).write_bytes(as_csv(area_rows(export.areas, export.grid)))


def _by_channel(values: Sequence[float]) -> float | list[float]:
    """Return one number if all channels share it, and otherwise each one's."""
    rounded = [float(f"{value:.5g}") + 0.0 for value in values]  # The sum makes 0 of -0.
    return rounded[0] if len(set(rounded)) == 1 else rounded


def _rounded(value: float | None) -> float | None:
    return None if value is None else float(f"{value:.10g}")


def inert(cell: Cell) -> Cell | str:
    """Keep a spreadsheet from running text as a formula."""
    if not isinstance(cell, str) or not cell.startswith(_FORMULA_STARTS):
        return cell
    return cell if _SIGNED_NUMBER.fullmatch(cell) else f"'{cell}"
