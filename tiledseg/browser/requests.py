"""The values that the page sends, each checked as it is taken."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from tiledseg.classes import Colour
from tiledseg.errors import InputError
from tiledseg.json_types import Json, Record

MOST_BYTES = 2**22
MOST_POINTS = 50_000
MOST_CHARACTERS = 4096

Kind = TypeVar("Kind")

_FARTHEST = 1e9  # Pixels.


@dataclass(frozen=True)
class Request:
    """A JSON object from the page."""

    values: Record

    @classmethod
    def parse(cls, text: bytes | str) -> "Request":
        """Read JSON, or refuse it."""
        try:
            return cls.of(json.loads(text))
        except (ValueError, RecursionError) as error:
            raise InputError("the request is not a JSON object") from error

    @classmethod
    def of(cls, values: Json) -> "Request":
        """Take what should be an object."""
        if not isinstance(values, dict):
            raise InputError("the request is not a JSON object")
        return cls(values)

    def text(self, name: str, default: str | None = None) -> str:
        """Return a text of bounded length."""
        text = self._taken(name, str, default)
        if len(text) > MOST_CHARACTERS:
            raise InputError(f"{name} has over {MOST_CHARACTERS:,} characters")
        return text

    def choice(self, name: str, choices: Collection[Kind]) -> Kind:
        """Return one of some values."""
        for choice in choices:
            if self.values.get(name) == choice:
                return choice
        raise InputError(f"{name} must be one of {', '.join(map(str, choices))}")

    def switch(self, name: str) -> bool:
        """Return a truth value, which is false if it is left out."""
        return self._taken(name, bool, False)

    def whole(self, name: str, stop: int, start: int = 0) -> int:
        """Return a whole number from `start` up to, and without, `stop`."""
        number = self._taken(name, int, None)
        if not start <= number < stop:
            raise InputError(f"{name} must be from {start} to {stop - 1}, not {number}")
        return number

    def number(self, name: str) -> float:
        """Return a finite number."""
        number = self.values.get(name)
        if not (isinstance(number, int | float) and abs(number) < 1e300):
            raise InputError(f"{name} must be a number")
        return float(number)

    def colour(self, name: str) -> Colour:
        """Return a colour that is written ``#rrggbb``."""
        text = self.text(name)
        if not re.fullmatch("#[0-9a-fA-F]{6}", text):
            raise InputError(f"{name} must be written as #rrggbb")
        return tuple(bytes.fromhex(text[1:]))

    def texts(self, name: str) -> list[str]:
        """Return a list of texts, which is empty if it is left out."""
        return [Request({name: entry}).text(name) for entry in self._taken(name, list, [])]

    def parts(self, name: str) -> list["Request"]:
        """Return a list of objects."""
        return [Request.of(entry) for entry in self._taken(name, list, [])]

    def part(self, name: str) -> "Request":
        """Return an object, which is empty if it is left out."""
        return Request(self._taken(name, dict, {}))

    def points(self, name: str) -> np.ndarray:
        """Return from one to `MOST_POINTS` pairs of coordinates."""
        refusal = InputError(f"{name} must be from 1 to {MOST_POINTS:,} pairs of numbers")
        try:
            points = np.array(self._taken(name, list, None), float)
        except (ValueError, TypeError, OverflowError) as error:
            raise refusal from error
        if points.shape[1:] != (2,) or len(points) > MOST_POINTS:
            raise refusal
        if not (np.abs(points) < _FARTHEST).all():
            raise refusal
        return points

    def _taken(self, name: str, kind: type[Kind], default: Kind | None) -> Kind:
        value = self.values.get(name)
        value = default if value is None else value
        if not isinstance(value, kind):
            raise InputError(f"the request lacks {name}, as a {kind.__name__}")
        return value
