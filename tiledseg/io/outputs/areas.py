"""Class areas as CSV."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tiledseg.grid import Grid
from tiledseg.io.outputs.base import ClassArea, Export

_LARGER_UNITS: dict[str | None, list[tuple[str, float]]] = {
    "area_um2": [("area_mm2", 1e6)],
    "area_m2": [("area_ha", 1e4), ("area_km2", 1e6)],
    "volume_um3": [("volume_mm3", 1e9)],
    "volume_m3": [("volume_km3", 1e9)],
}
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_SIGNED_NUMBER = re.compile(r"[+-][0-9]+(\.[0-9]+)?")


def area_rows(
    areas: Sequence[ClassArea], grid: Grid, extra: Mapping[str, Any] | None = None
) -> list[dict[str, Any]]:
    """Return the rows of a table. `extra` columns follow the percentage."""
    rows, (*others, largest) = [], _LARGER_UNITS.get(grid.measure_name, [("", 1)])
    is_counted = any(area.count is not None for area in areas)
    for area in areas:
        where = {"time": area.time, "region": area.region}
        row: dict[str, Any] = {name: value for name, value in where.items() if value is not None}
        row |= {"name": area.label.name, "value": area.label.value, "pixels": area.pixels}
        if grid.measure_name:
            row[grid.measure_name] = _rounded(area.measure)
        row["percent"] = None if area.percent is None else round(area.percent, 4)
        row |= extra or {}
        if area.measure is not None:
            row |= {name: _rounded(area.measure / size) for name, size in (*others, largest)}
        if is_counted:
            row["count"] = area.count
            if grid.measure_name:
                density = area.density and area.density * largest[1]
                row[f"count_per_{largest[0].partition('_')[2]}"] = _rounded(density)
                reference = area.reference and area.reference / largest[1]
                row[f"reference_{largest[0]}"] = _rounded(reference)
        if area.gain and area.offset:
            row |= {"gain": _by_channel(area.gain), "offset": _by_channel(area.offset)}
        rows.append(row)
    return rows


def as_csv(rows: Sequence[dict[str, Any]]) -> bytes:
    """Encode rows so that a spreadsheet shows their text, and runs none of it."""
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(key for row in rows for key in row)))
    writer.writeheader()
    for row in rows:
        writer.writerow({key: inert(cell) for key, cell in row.items()})
    # Excel takes UTF-8 only after a byte order mark, which plain ASCII can do without.
    return text.getvalue().encode("ascii" if text.getvalue().isascii() else "utf-8-sig")


def write(export: Export, path: str) -> None:
    """Write one row for each frame, region and class."""
    Path(path).write_bytes(as_csv(area_rows(export.areas, export.grid)))


def _by_channel(values: Sequence[float]) -> float | list[float]:
    """Return one number if all channels share it, and otherwise each one's."""
    rounded = [float(f"{value:.5g}") + 0.0 for value in values]
    return rounded[0] if len(set(rounded)) == 1 else rounded


def _rounded(value: float | None) -> float | None:
    return None if value is None else float(f"{value:.10g}")


def inert(cell: Any) -> Any:
    """Keep a spreadsheet from running text as a formula."""
    is_formula = isinstance(cell, str) and cell.startswith(_FORMULA_STARTS)
    return f"'{cell}" if is_formula and not _SIGNED_NUMBER.fullmatch(cell) else cell
