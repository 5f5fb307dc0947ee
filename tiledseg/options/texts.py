"""Options as text, as the command line and the viewers' fields have them."""

import csv
import io
import itertools
import math
import re
from collections.abc import Callable, Iterable, Mapping

_SPAN = r"\s*\d{1,6}(-\d{1,6})?\s*"


def names(text: str) -> list[str]:
    """Read names between commas. One that holds a comma is put in double quotes."""
    return [name.strip() for name in next(csv.reader([text], skipinitialspace=True), [])]


def list_of(kind: Callable[[str], float]) -> Callable[[str], list[float]]:
    """Return a reader of numbers between commas."""

    def read(text: str) -> list[float]:
        try:
            return [kind(part) for part in text.split(",")]
        except ValueError:
            what = "whole numbers" if kind is int else "numbers"
            raise ValueError(f"expected {what} without units, between commas") from None

    return read


def numbers(text: str) -> list[int]:
    """Read ``0,2,10-19``."""
    if not re.fullmatch(f"{_SPAN}(,{_SPAN})*", text):
        raise ValueError("expected numbers or ranges, such as 0,2,10-19")
    found: list[int] = []
    for span in text.split(","):
        first, _, last = span.strip().partition("-")
        if last and int(last) < int(first):
            raise ValueError(f"a range must rise, as in {last}-{first}")
        found += range(int(first), int(last or first) + 1)
    return found


def channels(text: str) -> list[int] | list[str]:
    """Read numbers, or names."""
    return numbers(text) if re.fullmatch(r"[\d,\s-]*", text) else names(text)


def time_points(text: str) -> int | str | list[int]:
    """Read one time point, several, or ``all``."""
    if text == "all":
        return text
    return int(text) if text.isdecimal() else numbers(text)


def pairs(text: str) -> dict[str, str]:
    """Read ``NAME=VALUE,...``."""
    parts = [part.rpartition("=") for part in names(text)]
    if not parts or not all(name.strip() and value.strip() for name, _, value in parts):
        raise ValueError("expected pairs such as Tumor=1,Stroma=2")
    values: dict[str, str] = {}
    for name, _, value in parts:
        if values.setdefault(name.strip(), value.strip()) != value.strip():
            raise ValueError(f"{name.strip()} is given two values")
    return values


def sizes(text: str) -> float | dict[str, float]:
    """Read one size, or one for each class."""
    by_name = pairs(text) if "=" in text else None
    try:
        return {name: float(size) for name, size in by_name.items()} if by_name else float(text)
    except ValueError:
        raise ValueError("expected a number, or pairs such as Tumor=50") from None


def thresholds(text: str) -> tuple[str, list[float]]:
    """Read ``COLUMN=T``, or ``COLUMN=T,T,T``."""
    name, _, listed = text.rpartition("=")
    levels = list_of(float)(listed)
    is_rising = all(low < high for low, high in itertools.pairwise([-math.inf, *levels, math.inf]))
    if not (name.strip() and len(levels) in (1, 3) and is_rising):
        raise ValueError("expected a column and one threshold, or three that rise")
    return name.strip(), levels


def no_data_value(text: str) -> float | str:
    """Read a number, or ``none``."""
    try:
        return "none" if text.lower() == "none" else float(text)
    except ValueError:
        raise ValueError("expected a number, or none") from None


def pins(text: str) -> dict[str, int]:
    """Read ``NAME=NUMBER,...``."""
    texts = pairs(text)
    if not all(value.isdecimal() for value in texts.values()):
        raise ValueError("expected pairs such as Tumor=1,Stroma=2")
    return {name: int(value) for name, value in texts.items()}


def as_text(value: object) -> str:
    """Undo any of these readers."""
    if isinstance(value, Mapping):
        return _joined(f"{name}={entry}" for name, entry in value.items())
    return _joined(value) if isinstance(value, list | tuple) else str(value)


def _joined(parts: Iterable[object]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="").writerow(parts)
    return text.getvalue()
