"""A table of objects as CSV or Parquet, written in batches so that any number of rows fits."""

import itertools
from collections.abc import Iterable
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from tiledseg.io.extras import require
from tiledseg.io.outputs.areas import csv_encoding, inert

if TYPE_CHECKING:
    import pyarrow

SUFFIXES = (".csv", ".parquet", ".geojson")

Columns = dict[str, np.ndarray]

_ROWS_AT_ONCE = 20_000
_CELL_FORMATS = {"f": "%.9g", "O": "%s", "b": "%s"}


def parquet() -> ModuleType:
    """Return Arrow's Parquet module, or say how to get it."""
    return require("pyarrow.parquet", "parquet", "a Parquet table")


def write(batches: Iterable[Columns], path: str, suffix: str, texts: Iterable[str]) -> None:
    """Write one or more batches. `texts` are all the names that their cells are made from."""
    if suffix == ".parquet":
        _write_parquet(batches, path)
    else:
        _write_csv(batches, path, csv_encoding("".join(texts)))


def _write_csv(batches: Iterable[Columns], path: str, encoding: str) -> None:
    """Format many rows at once. The csv module takes five times as long: minutes for millions."""
    with open(path, "w", encoding=encoding, newline="") as file:
        for number, batch in enumerate(batches):
            if number == 0:
                file.write(",".join(map(_quoted, batch)) + "\r\n")
            columns = batch.values()
            formats = [_CELL_FORMATS.get(column.dtype.kind, "%d") for column in columns]
            row_format = ",".join(formats) + "\r\n"
            for first in range(0, len(batch["id"]), _ROWS_AT_ONCE):
                cells = [_cells(column[first : first + _ROWS_AT_ONCE]) for column in columns]
                row_by_row = tuple(itertools.chain.from_iterable(zip(*cells, strict=True)))
                file.write((row_format * len(cells[0])) % row_by_row)


def _cells(column: np.ndarray) -> list[object]:
    values = column.tolist()
    if column.dtype.kind != "O":
        return values
    quoted = {text: _quoted(text) for text in set(values)}
    return list(map(quoted.get, values))


def _quoted(text: str) -> str:
    text = inert(text)
    if set(text).isdisjoint(',"\r\n'):
        return text
    escaped = text.replace('"', '""')
    return f'"{escaped}"'


def _write_parquet(batches: Iterable[Columns], path: str) -> None:
    tables = map(_as_table, batches)
    first = next(tables)
    with parquet().ParquetWriter(path, first.schema) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table)


def _as_table(batch: Columns) -> "pyarrow.Table":
    arrow = require("pyarrow", "parquet", "a Parquet table")
    arrays = {}
    for name, column in batch.items():
        arrays[name] = arrow.array(column, arrow.string() if column.dtype == object else None)
    return arrow.table(arrays)
