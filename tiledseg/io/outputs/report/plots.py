"""Where the marks of a report's plots go. The template draws them."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tiledseg.classes import LabelClass
from tiledseg.io.outputs.readable import estimate_in
from tiledseg.json_types import Record

WIDTH = 720
_LEFT = 200
_RIGHT = 20
_TOP = 10
_BOTTOM = 40
_LEFT_OF_A_SERIES = 50
_SERIES_HEIGHT = 240
_BAR = 20
_MOST_BARS = 48
_MOST_SERIES = 6
_LONGEST_LABEL = 30


class Text(NamedTuple):
    """A label, with SVG's ``text-anchor``."""

    x: float
    y: float
    text: str
    anchor: str = "middle"


class Mark(NamedTuple):
    """An SVG path, and its class in the style sheet: grid, bar, curve, interval or count."""

    kind: str
    path: str
    colour: str = "#000"


@dataclass(frozen=True)
class Plot:
    """A drawing that is `WIDTH` wide."""

    caption: str
    height: float
    marks: list[Mark] = field(default_factory=list)
    texts: list[Text] = field(default_factory=list)
    width: int = WIDTH


def plots_of(rows: Sequence[Record], classes: Sequence[LabelClass]) -> list[Plot]:
    """Plot the shares in some `area_rows`: over time for one movie, and otherwise as bars."""
    colours = {entry.name: entry.hex_colour for entry in classes}
    rows = [row for row in rows if row["percent"] is not None]
    if len({row.get("time") for row in rows}) > 1 and len({row.get("image") for row in rows}) == 1:
        regions = list(dict.fromkeys(row.get("region") for row in rows))[:_MOST_SERIES]
        by_region = ([row for row in rows if row.get("region") == name] for name in regions)
        return [_series(own, colours) for own in by_region]
    return [_bars(rows, colours)] if 0 < len(rows) <= _MOST_BARS else []


def _bars(rows: Sequence[Record], colours: dict[str, str]) -> Plot:
    bottom = _TOP + _BAR * len(rows)
    plot = Plot(_caption(rows), bottom + _BOTTOM)
    ticks = _ticks(_highest(rows))
    scale = (WIDTH - _LEFT - _RIGHT) / ticks[-1]
    for tick in ticks:
        plot.marks.append(Mark("grid", f"M{_LEFT + scale * tick:.1f} {_TOP}V{bottom}"))
        plot.texts.append(Text(_LEFT + scale * tick, bottom + 14, f"{tick:g}"))
    plot.texts.append(Text((_LEFT + WIDTH - _RIGHT) / 2, bottom + 32, "Share of the area, %"))
    for number, row in enumerate(rows):
        y = _TOP + _BAR * (number + 0.5)
        names = [str(row[key]) for key in ("image", "time", "region", "name") if key in row]
        label = ", ".join(names)
        shown = label if len(label) <= _LONGEST_LABEL else f"…{label[1 - _LONGEST_LABEL :]}"
        plot.texts.append(Text(_LEFT - 8, y + 4, shown, "end"))
        estimate = estimate_in(row, "estimated_percent")
        length = scale * (estimate.value if estimate else row["percent"])
        plot.marks.append(
            Mark("bar", f"M{_LEFT} {y}h{length:.1f}", colours.get(row["name"], "#888"))
        )
        if estimate:
            low, high = _LEFT + scale * estimate.low, _LEFT + scale * estimate.high
            plot.marks.append(Mark("interval", f"M{low:.1f} {y - 4}v8m0-4H{high:.1f}m0-4v8"))
            plot.marks.append(Mark("count", f"M{_LEFT + scale * row['percent']:.1f} {y}h0"))
    return plot


def _series(rows: Sequence[Record], colours: dict[str, str]) -> Plot:
    left = _LEFT_OF_A_SERIES
    bottom = _TOP + _SERIES_HEIGHT
    region = f"{rows[0]['region']}. " if "region" in rows[0] else ""
    caption = f"{region}Lines are pixel counts, in percent of the area."
    if any(row.get("estimated_percent") is not None for row in rows):
        caption += " Whiskers are the 95% intervals from check points."
    plot = Plot(caption, bottom + _BOTTOM)
    column = "time_s" if "time_s" in rows[0] else "time"
    by_time = {row[column]: row for row in rows}
    first, last = min(by_time), max(by_time)
    ticks = _ticks(_highest(rows))

    def place(row: Record, percent: float) -> tuple[float, float]:
        x = left + (WIDTH - left - 2 * _RIGHT) * (row[column] - first) / ((last - first) or 1)
        return round(x, 1), round(bottom - _SERIES_HEIGHT * percent / ticks[-1], 1)

    for tick in ticks:
        _, y = place(rows[0], tick)
        plot.marks.append(Mark("grid", f"M{left} {y}H{WIDTH - _RIGHT}"))
        plot.texts.append(Text(left - 8, y + 4, f"{tick:g}%", "end"))
    for row in list(by_time.values())[:: math.ceil(len(by_time) / 7)]:
        label = row["date"][:10] if "date" in row else f"{row[column]:,g}"
        plot.texts.append(Text(place(row, 0)[0], bottom + 14, label))
    axis = "Date" if "date" in rows[0] else "Time, s" if column == "time_s" else "Frame"
    plot.texts.append(Text((left + WIDTH) / 2, bottom + 32, axis))
    for name in dict.fromkeys(row["name"] for row in rows):
        own = [row for row in rows if row["name"] == name]
        points = itertools.chain(*(place(row, row["percent"]) for row in own))
        plot.marks.append(Mark("curve", f"M{' '.join(map(str, points))}", colours[name]))
        for row in own:
            if estimate := estimate_in(row, "estimated_percent"):
                (x, low), (_, high) = place(row, estimate.low), place(row, estimate.high)
                whisker = f"M{x - 4} {low}h8m-4 0V{high}m-4 0h8"
                plot.marks.append(Mark("interval", whisker, colours[name]))
    return plot


def _caption(rows: Sequence[Record]) -> str:
    are_estimated = [row.get("estimated_percent") is not None for row in rows]
    if not any(are_estimated):
        return "Bars are pixel counts, whose error has not been measured."
    caption = "Bars are estimates with their 95% intervals, and dots are the pixel counts."
    return caption if all(are_estimated) else f"{caption} Those without an interval are counts."


def _highest(rows: Sequence[Record]) -> float:
    return max(max(row["percent"], row.get("estimated_percent_high") or 0) for row in rows)


def _ticks(high: float) -> list[float]:
    """Return about five round numbers that reach from 0 to `high`."""
    step = round_length(high / 4 or 1)
    return [step * number for number in range(max(math.ceil(high / step), 1) + 1)]


def round_length(most: float) -> float:
    """Return the largest 1, 2 or 5 times a power of ten that is no more than `most`."""
    power = 10.0 ** math.floor(math.log10(most))
    return power * max(digit for digit in (1, 2, 5) if digit * power <= most * (1 + 1e-9))
