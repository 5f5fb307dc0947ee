"""Tables in Markdown, ready for the docs."""

from collections.abc import Mapping


def print_table(title: str, rows: Mapping[str, Mapping[str, object]], digits: int = 3) -> None:
    """Print rows by name; a row may lack some columns."""
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))

    def cell(value: object) -> str:
        if not isinstance(value, float):
            return str(value)
        return f"{value:,.0f}" if value >= 100 else f"{value:.{digits}f}"

    print(f"\n| {' | '.join([title, *columns])} |\n{'|---' * (len(columns) + 1)}|")
    for name, row in rows.items():
        print(f"| {' | '.join([name, *(cell(row.get(c, '')) for c in columns)])} |", flush=True)
