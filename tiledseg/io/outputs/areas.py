"""Class areas as CSV."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tiledseg.grid import Grid
from tiledseg.io.outputs.base import ClassArea, Export

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def area_rows(areas: Sequence[ClassArea], grid: Grid) -> list[dict[str, Any]]:
    """Return a row for each class: name, value, pixels, the area if known, and percent."""
    return [
        {
            "name": area.label.name,
            "value": area.label.value,
            "pixels": area.pixels,
            **({grid.measure_name: float(f"{area.measure:.10g}")} if grid.measure_name else {}),
            "percent": None if area.percent is None else round(area.percent, 4),
        }
        for area in areas
    ]


def as_csv(rows: Sequence[dict[str, Any]]) -> bytes:
    """Encode rows so that a spreadsheet shows their text, and runs none of it."""
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(key for row in rows for key in row)))
    writer.writeheader()
    for row in rows:
        writer.writerow({key: _inert(cell) for key, cell in row.items()})
    # Excel takes UTF-8 only after a byte order mark, which plain ASCII can do without.
    return text.getvalue().encode("ascii" if text.getvalue().isascii() else "utf-8-sig")


def write(export: Export, path: str) -> None:
    """Write one row for each class."""
    Path(path).write_bytes(as_csv(area_rows(export.areas, export.grid)))


def _inert(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell
