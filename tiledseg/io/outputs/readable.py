"""Tables and sentences for people: few columns, one unit, and no more digits than are known."""

import math
from collections.abc import Sequence

from tiledseg.errors import with_flags
from tiledseg.intervals import Estimate
from tiledseg.io.outputs.measures import Checked
from tiledseg.json_types import Record

UNCHECKED = "These areas are pixel counts, whose error is unknown."
HOW_TO_CHECK = (
    "To measure it, add `sample='checks.geojson'`, classify those points, and give them "
    "as `checks=`."
)

_UNITS = {
    "area_um2": "µm²",
    "area_mm2": "mm²",
    "area_m2": "m²",
    "area_ha": "ha",
    "area_km2": "km²",
    "volume_um3": "µm³",
    "volume_mm3": "mm³",
    "volume_m3": "m³",
    "volume_km3": "km³",
}
_FEW_PASSED_OVER = 0.1
_LONGEST_NUMBER = 100_000
_PLACES = {
    "image": "Image",
    "time": "Frame",
    "date": "Date",
    "time_s": "Time, s",
    "region": "Region",
}


def estimate_in(row: Record, column: str) -> Estimate | None:
    """Return a column of a row with its interval, if the row has it."""
    if row.get(column) is None:
        return None
    return Estimate(row[column], row[f"{column}_low"], row[f"{column}_high"])


def with_interval(estimate: Estimate | None, unit: str = "") -> str:
    """Return ``59.1 (55.0 to 63.2)``, to two digits of the interval's half."""
    if estimate is None:
        return ""
    digits = 1 - math.floor(math.log10(estimate.half_width)) if estimate.half_width else 2
    value, low, high = (f"{round(number, digits):,.{max(digits, 0)}f}" for number in estimate)
    return f"{value}{unit} ({low} to {high})"


def rounded(value: float | None) -> str:
    """Return a whole number in full, and any other to about three digits."""
    if value is None:
        return ""
    if isinstance(value, int) or abs(value) >= 100 or not value:
        return f"{value:,.0f}"
    return f"{value:.{min(2 - math.floor(math.log10(abs(value))), 9)}f}"


def cell_text(cell: object) -> str:
    """Return any cell of a table of objects as text."""
    if isinstance(cell, float):
        return rounded(cell) if math.isfinite(cell) else "none"
    return str(cell)


def measure_of(rows: Sequence[Record]) -> tuple[str, str]:
    """Return the column of sizes that reads best, and its unit."""
    columns = [column for column in _UNITS if all(column in row for row in rows)]
    for column in columns:
        if max(row[column] for row in rows) < _LONGEST_NUMBER or column == columns[-1]:
            return column, _UNITS[column]
    return "pixels", "pixels"


def area_table(rows: Sequence[Record]) -> list[dict[str, str]]:
    """Return `area_rows` as text. Columns that would be empty are left out."""
    column, unit = measure_of(rows)
    extent = "volume" if column.startswith("volume") else "area"
    table = []
    for row in rows:
        cells = {title: str(row.get(name, "")) for name, title in _PLACES.items()}
        cells["Time, s"] = "" if "date" in row else rounded(row.get("time_s"))
        cells["Class"] = row["name"]
        cells[f"Estimate, {unit}"] = with_interval(estimate_in(row, f"estimated_{column}"))
        cells[f"Estimate, % of {extent}"] = with_interval(estimate_in(row, "estimated_percent"))
        cells[f"Pixel count, {unit}".removesuffix(", pixels")] = rounded(row[column])
        cells[f"Pixel count, % of {extent}"] = rounded(row["percent"])
        cells["Check points"] = rounded(row.get("check_points"))
        cells["Objects"] = rounded(row.get("count"))
        cells["Objects, % of count"] = rounded(row.get("percent_of_count"))
        cells["Positive"] = rounded(row.get("positive_count"))
        cells["Positive, % of count"] = rounded(row.get("positive_percent_of_count"))
        cells["Not graded"] = rounded(row.get("ungraded_count"))
        cells["H-score"] = rounded(row.get("h_score"))
        for name in row:
            kind, _, per = name.partition("_per_")
            if per:
                title = "Objects" if kind == "count" else "Positive"
                cells[f"{title} per {per.replace('2', '²').replace('3', '³')}"] = rounded(row[name])
        table.append(cells)
    titles = dict.fromkeys(title for cells in table for title in cells)
    used = [title for title in titles if any(cells.get(title) for cells in table)]
    return [{title: cells.get(title, "") for title in used} for cells in table]


def without_plain_percent(rows: Sequence[Record]) -> list[Record]:
    """Leave ``percent`` out where ``percent_of_area`` stands beside shares of the count."""
    return [
        {name: cell for name, cell in row.items() if name != "percent" or "count" not in row}
        for row in rows
    ]


def change_table(rows: Sequence[Record]) -> list[dict[str, str]]:
    """Return `change_rows` as text."""
    column, unit = measure_of(rows)
    when = "date" if "from_date" in rows[0] else "time"
    table = []
    for row in rows:
        cells = {"Frames": f"{row[f'from_{when}']} to {row[f'to_{when}']}"}
        if "region" in row:
            cells["Region"] = row["region"]
        count = f"Pixel count, {unit}".removesuffix(", pixels")
        table.append(cells | {"From": row["from"], "To": row["to"], count: rounded(row[column])})
    return table


def checked_sentences(checked: Checked | None) -> list[str]:
    """Say what the estimates rest on, and how accurate the map is."""
    if checked is None:
        return [UNCHECKED, with_flags(HOW_TO_CHECK)]
    left_out = f"; {checked.left_out:,} more are unanswered or left out" if checked.left_out else ""
    sentences = [
        f"Estimates are from {checked.answered:,} check points{left_out}. Intervals are 95%."
    ]
    if checked.passed_over > _FEW_PASSED_OVER * checked.answered:
        sentences.append(
            f"{checked.passed_over:,} points were passed over, deleted or could not be told. The "
            "estimates and their intervals are wrong if those differ from the answered ones, for "
            "example by their place or their class."
        )
    estimated = [area for area in checked.areas if area.estimated_pixels]
    known = sum(area.estimated_pixels.value for area in estimated if area.estimated_pixels)
    if estimated and (rest := 1 - known / sum(area.pixels for area in estimated)) > 1e-6:
        sentences.append(f"About {rest:.1%} of the whole is of none of these classes.")
    if accuracy := checked.accuracy:
        figure = with_interval(accuracy.times(100), "%")
        if checked.is_as_drawn:
            sentences.append(
                f"When the points were drawn, the map's accuracy was {figure}. Its strokes, edits "
                "or model have changed since, so only a new sample can give today's."
            )
        else:
            sentences.append(f"The map's accuracy is {figure}.")
    elif estimated:
        sentences.append("The accuracy is unknown, since a class has been renamed or removed.")
    if not estimated:
        sentences.append(
            "There is no estimate for the whole, because too few points are answered, or because "
            "they were drawn over other images or frames."
        )
    return sentences
