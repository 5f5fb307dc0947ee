"""Options as text, as the command line and the viewer's fields have them."""

import argparse
import re
from collections.abc import Callable, Mapping
from typing import Any

from tiledseg.number_lists import NUMBER_LIST, numbers_in


def list_of(kind: Callable[[str], Any]) -> Callable[[str], list[Any]]:
    """Return a parser of values between commas."""

    def numbers(text: str) -> list[Any]:
        return [kind(part) for part in text.split(",")]

    return numbers


def parse_numbers(text: str) -> list[int]:
    """Read ``0,2,10-19``."""
    if not re.fullmatch(NUMBER_LIST, text):
        raise argparse.ArgumentTypeError("expected numbers or ranges, such as 0,2,10-19")
    return numbers_in(text)


def parse_channels(text: str) -> list[int] | list[str]:
    """Read numbers, or names between commas."""
    is_numbers = re.fullmatch(r"[\d,\s-]*", text)
    return parse_numbers(text) if is_numbers else [name.strip() for name in text.split(",")]


def parse_time(text: str) -> int | str | list[int]:
    """Read one time point, several, or ``all``."""
    return text if text == "all" else int(text) if text.isdecimal() else parse_numbers(text)


def parse_pairs(text: str) -> dict[str, str]:
    """Read ``NAME=VALUE,...``."""
    pairs = [part.rpartition("=") for part in text.split(",")]
    if not all(name.strip() and value.strip() for name, _, value in pairs):
        raise argparse.ArgumentTypeError("expected pairs such as Tumor=1,Stroma=2")
    return {name.strip(): value.strip() for name, _, value in pairs}


def parse_sizes(text: str) -> float | dict[str, float]:
    """Read one size, or one for each class."""
    try:
        return (
            {n: float(size) for n, size in parse_pairs(text).items()}
            if "=" in text
            else float(text)
        )
    except ValueError:
        raise argparse.ArgumentTypeError("expected a number, or pairs such as Tumor=50") from None


def parse_nodata(text: str) -> float | str:
    """Read a number, or ``none``."""
    try:
        return "none" if text.lower() == "none" else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError("expected a number, or none") from None


def parse_pins(text: str) -> dict[str, int]:
    """Read ``NAME=NUMBER,...``."""
    if not all(value.isdecimal() for value in parse_pairs(text).values()):
        raise argparse.ArgumentTypeError("expected pairs such as Tumor=1,Stroma=2")
    return {name: int(value) for name, value in parse_pairs(text).items()}


def as_text(value: Any) -> str:
    """Undo any of these parsers."""
    if isinstance(value, Mapping):
        return ",".join(f"{name}={entry}" for name, entry in value.items())
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


PARSERS: dict[str, Callable[[str], Any]] = {
    "series": int,
    "level": int,
    "axes": str,
    "mpp": float,
    "channels": parse_channels,
    "time": parse_time,
    "spacing": list_of(float),
    "nodata": parse_nodata,
    "min_area": parse_sizes,
    "fill_holes": parse_sizes,
}
