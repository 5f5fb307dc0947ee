"""Progress on stderr, and results on stdout."""

import contextlib
import json
import sys
import time
from collections.abc import Iterator, Mapping, Sequence

from rich import box, progress
from rich.console import Console
from rich.table import Table
from rich.text import Text

from tiledseg.errors import with_flags
from tiledseg.io.outputs import readable
from tiledseg.io.outputs.areas import area_rows
from tiledseg.io.outputs.measures import Checked
from tiledseg.json_types import Record
from tiledseg.options.groups import OutputOptions
from tiledseg.progress import Note, Progress, Step

_FIRST_LINE_SECONDS = 10.0
_LONGEST_SILENCE_SECONDS = 900
_MOST_ROWS = 200  # Nobody reads more, and laying them out can take longer than the labelling.


@contextlib.contextmanager
def reporting() -> Iterator[Progress]:
    """Show progress as a bar, or as plain lines when there is no terminal."""
    if not sys.stderr.isatty():
        yield _Lines()
        return
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as bars:
        bar = bars.add_task("Starting", total=None)

        def show(event: Step | Note) -> None:
            if isinstance(event, Note):
                bars.console.print(Text(with_flags(event.text)), soft_wrap=True)
            elif event.done:
                bars.update(bar, completed=event.done)
            else:
                bars.reset(bar, description=event.stage, total=event.total)

        yield show


class _Lines:
    """Prints notes, and a step only now and then, so that a long job's log stays short."""

    def __init__(self) -> None:
        self._start = time.monotonic()
        self._due = _FIRST_LINE_SECONDS

    def __call__(self, event: Step | Note) -> None:
        elapsed = time.monotonic() - self._start
        if isinstance(event, Note):
            print(with_flags(event.text), file=sys.stderr, flush=True)
        elif elapsed > self._due:
            self._due = min(2 * elapsed, elapsed + _LONGEST_SILENCE_SECONDS)
            print(f"{event.stage}: {event.done}/{event.total}", file=sys.stderr, flush=True)


def print_json(summary: Mapping[str, object]) -> None:
    """Print one object."""
    print(json.dumps(summary))


def print_table(rows: Sequence[Mapping[str, object]]) -> None:
    """Print a column for each key of any row."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    names = list(dict.fromkeys(name for row in rows for name in row))
    for name in names:
        is_text = isinstance(rows[0].get(name), str)
        table.add_column(Text(name), justify="left" if is_text else "right", overflow="fold")
    for row in rows[:_MOST_ROWS]:
        table.add_row(*(Text(_cell(row.get(name))) for name in names))
    Console(width=None if sys.stdout.isatty() else 240).print(table)
    if len(rows) > _MOST_ROWS:
        print(f"These are {_MOST_ROWS:,} of {len(rows):,} rows. A .csv output and --json have all.")


def print_areas(
    rows: Sequence[Record], checked: Checked | None, measure_name: str | None, others: OutputOptions
) -> None:
    """Print a table of areas, and say what is known of their error."""
    if checked is None:
        is_counted = any("count" in row for row in rows)  # A plain "percent" would mislead there.
        print_table(readable.area_table(rows) if is_counted else rows)
        advice = readable.HOW_TO_CHECK
        if others.sample:
            points = f"the points in {others.sample[0]}"
            advice = f"To measure it, classify {points}, and give them as `checks=`."
        print(with_flags(f"{readable.UNCHECKED} {advice}"))
        return
    print_table(readable.area_table(rows))
    if 0 < len(checked.areas) < len(rows) and checked.areas[0].estimated_pixels:
        print("Sum over all frames:" if "time" in rows[0] else "All together:")
        print_table(readable.area_table(area_rows(checked.areas, measure_name)))
    print(*readable.checked_sentences(checked), sep="\n")


def print_facts(facts: Mapping[str, object], as_json: bool) -> None:
    """Print a summary as JSON, or else a line for each fact and a table for each list of rows."""
    if as_json:
        return print_json(facts)
    for name, value in facts.items():
        if isinstance(value, list) and value and isinstance(value[0], dict):
            print_table(value)
        elif value is not None and value != {}:
            print(f"{name.replace('_', ' ')}: {_cell(value)}")


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, dict):
        return "; ".join(f"{name}: {_cell(entry)}" for name, entry in value.items())
    if isinstance(value, list) and any(isinstance(entry, float) for entry in value):
        return ", ".join(_cell(entry) or "none" for entry in value)
    return "" if value is None else str(value)
