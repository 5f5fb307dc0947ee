"""Tables as an Excel workbook, whose numbers are numbers in any language."""

import io
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

from tiledseg.errors import InputError
from tiledseg.io.outputs.areas import tables_of
from tiledseg.io.outputs.base import Export
from tiledseg.json_types import Record

_MOST_ROWS = 2**20 - 1


def as_workbook(tables: Mapping[str, Sequence[Record]]) -> bytes:
    """Return a sheet for each table. Text is never taken for a formula or a link."""
    import xlsxwriter

    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"constant_memory": True}) as book:
        bold = book.add_format({"bold": True})
        for title, rows in tables.items():
            if len(rows) > _MOST_ROWS:
                raise InputError(f"a sheet holds {_MOST_ROWS:,} rows, not {len(rows):,}; use .csv")
            sheet = book.add_worksheet(title)
            sheet.freeze_panes(1, 0)
            columns = list(dict.fromkeys(name for row in rows for name in row))
            for place, name in enumerate(columns):
                sheet.set_column(place, place, max(len(name) + 2, 10))
                sheet.write_string(0, place, name, bold)
            for line, row in enumerate(rows, 1):
                for place, cell in enumerate(map(row.get, columns)):
                    if isinstance(cell, int | float) and math.isfinite(cell):
                        sheet.write_number(line, place, cell)
                    elif cell is not None:
                        sheet.write_string(line, place, str(cell))
    return content.getvalue()


def write(export: Export, path: str) -> None:
    """Write the areas, and a result's other tables."""
    Path(path).write_bytes(as_workbook(tables_of(export)))
