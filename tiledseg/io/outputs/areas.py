"""Class areas and changes as the rows of tables, and those as CSV."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from tiledseg.intervals import Estimate
from tiledseg.io.outputs.base import Export
from tiledseg.io.outputs.measures import Change, Checked, ClassArea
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


def area_rows(
    areas: Sequence[ClassArea], measure_name: str | None, extra: Record | None = None
) -> list[Record]:
    """Return the rows of a table. `extra` columns follow the percentage."""
    is_counted = any(area.count is not None for area in areas)
    is_graded = any(area.positive is not None for area in areas)
    has_ungraded = any(area.ungraded for area in areas)
    has_score = any(area.h_score is not None for area in areas)
    rows = []
    for area in areas:
        row = _stated({"time": area.time, "region": area.region})
        row |= {"name": area.label.name, "value": area.label.value, "pixels": area.pixels}
        if measure_name:
            row[measure_name] = _rounded(area.measure)
        row["percent"] = _percent(area.percent)
        row |= extra or {}
        if measure_name and area.measure is not None:
            for name, size in _LARGER_UNITS[measure_name].items():
                row[name] = _rounded(area.measure / size)
        if is_counted:
            row["count"] = area.count
            if measure_name:
                row |= _density_cells(area, measure_name)
            row["percent_of_area"] = row["percent"]
            row["percent_of_count"] = _percent(area.percent_of_count)
        if is_graded:
            row |= _positive_cells(area, measure_name)
        if has_ungraded:
            row["ungraded_count"] = None if area.positive is None else area.ungraded
        if has_score:
            row["h_score"] = _percent(area.h_score)
        if area.gain and area.offset:
            row |= {"gain": _by_channel(area.gain), "offset": _by_channel(area.offset)}
        row |= _stated({"time_s": _rounded(area.seconds), "date": area.date})
        if area.checks is not None:
            row |= _estimate_cells(area, measure_name)
        rows.append(row)
    return rows


def change_rows(changes: Sequence[Change], measure_name: str | None) -> list[Record]:
    """Return the rows of a from-to table."""
    rows = []
    for change in changes:
        row: Record = {}
        for end, moment in (("from", change.earlier), ("to", change.later)):
            when = {"time": moment.time, "time_s": _rounded(moment.seconds), "date": moment.date}
            row |= {f"{end}_{name}": value for name, value in _stated(when).items()}
        row |= _stated({"region": change.region})
        row |= {"from": change.before.name, "to": change.after.name, "pixels": change.pixels}
        if measure_name and change.measure is not None:
            for name, size in units_of(measure_name).items():
                row[name] = _rounded(change.measure / size)
        rows.append(row)
    return rows


def tables_of(export: Export) -> dict[str, list[Record]]:
    """Return a result's tables by their titles."""
    tables = {"Areas": area_rows(export.areas, export.grid.measure_name)}
    if export.checked and len(export.checked.areas) < len(export.areas):
        title = "Sum over all frames" if len(export.totals) > 1 else "All together"
        tables[title] = area_rows(export.checked.areas, export.grid.measure_name)
    if changes := export.changes():
        tables["Changes"] = change_rows(changes, export.grid.measure_name)
    return tables


def checked_record(checked: Checked | None, measure_name: str | None) -> Record | None:
    """Return what check points say of the whole, as JSON."""
    if checked is None:
        return None
    together = area_rows(checked.areas, measure_name)
    return vars(checked) | {"areas": together} | interval_cells("accuracy", checked.accuracy)


def units_of(measure_name: str) -> dict[str, float]:
    """Return a measure's columns from small to large, and how much of it makes one of each."""
    return {measure_name: 1.0} | _LARGER_UNITS[measure_name]


def interval_cells(name: str, estimate: Estimate | None, factor: float = 1) -> Record:
    """Return three columns: an estimate, and the ends of its interval."""
    numbers = [float(f"{n:.7g}") for n in estimate.times(factor)] if estimate else [None] * 3
    return dict(zip((name, f"{name}_low", f"{name}_high"), numbers, strict=True))


def _estimate_cells(area: ClassArea, measure_name: str | None) -> Record:
    cells = interval_cells("estimated_pixels", area.estimated_pixels)
    for name, size in (units_of(measure_name) if measure_name else {}).items():
        cells |= interval_cells(f"estimated_{name}", area.estimated_measure, 1 / size)
    cells |= interval_cells("estimated_percent", area.estimated_percent)
    cells |= interval_cells("map_accuracy", None if area.is_as_drawn else area.accuracy)
    return cells | {"check_points": area.checks}


def _stated(cells: Record) -> Record:
    return {name: value for name, value in cells.items() if value is not None}


def _largest_unit(measure_name: str) -> tuple[str, float]:
    return list(_LARGER_UNITS[measure_name].items())[-1]


def _density_cells(area: ClassArea, measure_name: str) -> Record:
    """Return the density of objects and the measure that it refers to, in the largest unit."""
    name, size = _largest_unit(measure_name)
    _, unit = name.split("_")
    density = None if area.density is None else area.density * size
    reference = None if area.reference is None else area.reference / size
    return {f"count_per_{unit}": _rounded(density), f"reference_{name}": _rounded(reference)}


def _positive_cells(area: ClassArea, measure_name: str | None) -> Record:
    graded = (area.count or 0) - area.ungraded
    share = area.positive / graded if graded and area.positive is not None else None
    cells: Record = {"positive_count": area.positive}
    cells["positive_percent_of_count"] = None if share is None else _percent(100 * share)
    if measure_name:
        name, size = _largest_unit(measure_name)
        density = None
        if area.positive is not None and area.reference:
            density = area.positive * size / area.reference
        cells[f"positive_per_{name.partition('_')[2]}"] = _rounded(density)
    return cells


def _percent(value: float | None) -> float | None:
    return None if value is None else round(value, 4)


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
    Path(path).write_bytes(as_csv(area_rows(export.areas, export.grid.measure_name)))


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
