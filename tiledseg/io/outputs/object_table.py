"""A table of objects as CSV or Parquet, written in batches so that any number of rows fits."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np

from tiledseg.io.extras import require
from tiledseg.io.outputs.areas import inert

SUFFIXES = (".csv", ".parquet")

Columns = dict[str, np.ndarray]

_ROWS_AT_ONCE = 20_000
_CELL_FORMATS = {"f": "%.9g", "O": "%s", "b": "%s"}


def parquet() -> Any:
    """Return Arrow's Parquet module, or say how to get it."""
    return require("pyarrow.parquet", "parquet", "a Parquet table")


def write(batches: Iterable[Columns], path: str, suffix: str, texts: Iterable[str]) -> None:
    """Write one or more batches. `texts` are all the names that their cells are made from."""
    if suffix == ".parquet":
        return _write_parquet(batches, path)
    # Excel takes UTF-8 only after a byte order mark, which plain ASCII can do without.
    encoding = "ascii" if "".join(texts).isascii() else "utf-8-sig"
    with open(path, "w", encoding=encoding, newline="") as file:
        for number, batch in enumerate(batches):
            if not number:
                file.write(",".join(map(_quoted, batch)) + "\r\n")
            # The csv module takes five times as long, which is minutes for millions of rows.
            line = ",".join(_CELL_FORMATS.get(c.dtype.kind, "%d") for c in batch.values()) + "\r\n"
            for first in range(0, len(batch["id"]), _ROWS_AT_ONCE):
                cells = [_cells(column[first : first + _ROWS_AT_ONCE]) for column in batch.values()]
                flat = itertools.chain.from_iterable(zip(*cells, strict=True))
                file.write(line * len(cells[0]) % tuple(flat))


def _cells(column: np.ndarray) -> list[Any]:
    values = column.tolist()
    if column.dtype.kind != "O":
        return values
    return list(map({text: _quoted(text) for text in set(values)}.get, values))


def _quoted(text: str) -> str:
    text = inert(text)
    return '"' + text.replace('"', '""') + '"' if set(text) & set(',"\r\n') else text


def _write_parquet(batches: Iterable[Columns], path: str) -> None:
    arrow = require("pyarrow", "parquet", "a Parquet table")

    def as_table(batch: Columns) -> Any:
        return arrow.table(
            {
                n: arrow.array(c, arrow.string() if c.dtype == object else None)
                for n, c in batch.items()
            }
        )

    tables = map(as_table, batches)
    with parquet().ParquetWriter(path, (first := next(tables)).schema) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table)
