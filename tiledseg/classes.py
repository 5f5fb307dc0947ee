"""The class table: each class's name, output value and colour."""

import colorsys
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from PIL import ImageColor

from tiledseg.errors import InputError
from tiledseg.json_types import Json, Record

MAX_CLASSES = 255
MAX_VALUE = 2**32 - 1
IGNORED = "Ignore*"
"""QuPath's class for what is no part of the sample, such as a fold."""

# Okabe and Ito's colours, and two of Paul Tol's, which stay apart for colour-blind readers.
_PALETTE = (
    "0072b2",
    "e69f00",
    "009e73",
    "cc79a7",
    "56b4e9",
    "d55e00",
    "f0e442",
    "332288",
    "882255",
)

Colour = tuple[int, ...]
"""Red, green and blue, from 0 to 255."""


@dataclass(frozen=True)
class LabelClass:
    """One class of a result.

    Attributes
    ----------
    name : str
    value : int
        What its pixels hold in the output. It is never 0, which is no data.
    colour : tuple of int
        Red, green and blue, from 0 to 255.

    Examples
    --------
    >>> tumour = LabelClass("Tumour", 1, (200, 0, 0))
    >>> tumour.hex_colour, tumour.counts_in_percentages
    ('#c80000', True)
    """

    name: str
    value: int
    colour: Colour

    @property
    def hex_colour(self) -> str:
        """The colour as ``#rrggbb``."""
        return as_hex(self.colour)

    @property
    def counts_in_percentages(self) -> bool:
        """False for names that end in ``*``, which is how QuPath marks background classes."""
        return not self.name.endswith("*")


def as_hex(colour: Colour) -> str:
    """Return ``#rrggbb``."""
    return f"#{bytes(colour).hex()}"


def class_from_record(record: Record) -> LabelClass:
    """Undo `dataclasses.asdict` and JSON."""
    return LabelClass(record["name"], record["value"], tuple(record["colour"]))


def default_colour(number: int) -> Colour:
    """Return the colour of class `number`. Past the palette, golden-angle hues keep them apart."""
    if 1 <= number <= len(_PALETTE):
        return tuple(bytes.fromhex(_PALETTE[number - 1]))
    hue = (0.6 + 0.381966 * (number - 1)) % 1
    is_dark = (number - 1) // 5 % 2 == 1  # Every other run of five.
    rgb = colorsys.hsv_to_rgb(hue, 0.65, 0.65 if is_dark else 0.95)
    return tuple(round(255 * share) for share in rgb)


def number_in(name: str) -> int | None:
    """Return the whole number that a name spells, if a mask could hold it."""
    return int(name) if re.fullmatch("[0-9]{1,10}", name) and int(name) <= MAX_VALUE else None


def find_class(name: object, classes: Sequence[LabelClass], option: str) -> LabelClass:
    """Return the class that an option names, or refuse the name."""
    for entry in classes:
        if entry.name == str(name):
            return entry
    for entry in classes:
        if plain_spelling(entry.name).rstrip("*") == plain_spelling(str(name)).rstrip("*"):
            return entry
    known = ", ".join(entry.name for entry in classes[:12])
    raise InputError(f"`{option}=` names the class {name!r}, but the classes are {known}")


def class_like(name: str, classes: Sequence[LabelClass]) -> LabelClass | None:
    """Return the class that a file names: exactly, or else by a like spelling, value or colour."""
    for entry in classes:
        if entry.name == name:
            return entry
    for entry in classes:
        aliases = plain_spelling(entry.name), str(entry.value), entry.hex_colour
        if plain_spelling(name) in aliases:
            return entry
    return None


def recoloured(
    classes: Sequence[LabelClass], colours: Mapping[str, Json]
) -> tuple[LabelClass, ...]:
    """Give classes, by name, colours that are CSS text or three numbers from 0 to 255."""
    chosen = {}
    for name, colour in colours.items():
        try:
            rgb = ImageColor.getrgb(colour)[:3] if isinstance(colour, str) else colour
            red, green, blue = bytes(list(rgb))
        except (ValueError, TypeError) as error:
            raise InputError(f"`colours=` gives {name!r} {colour!r}, which is no colour") from error
        chosen[find_class(name, classes, "colours")] = red, green, blue
    return tuple(replace(entry, colour=chosen.get(entry, entry.colour)) for entry in classes)


def checked_pins(given: Mapping[str, object] | None) -> dict[str, int]:
    """Return `classes=` with its names as the readers spell them, or refuse it."""
    pins = {}
    for name, value in (given or {}).items():
        if not (isinstance(value, int | np.integer) and 1 <= value <= MAX_VALUE):
            raise InputError(
                f"`classes=` gives {name!r} the value {value!r}; use 1 to {MAX_VALUE}, since 0 "
                "in a result is no data. To make a mask's 0 a class, give 0 as the name"
            )
        pins[tidy_name(str(name))] = int(value)
    return pins


def tidy_name(name: str) -> str:
    """Return a name without stray spaces, and with its accents composed."""
    return unicodedata.normalize("NFC", " ".join(name.split()))


def assign_values(
    names: Sequence[str], stated: Mapping[str, int], pinned: Mapping[str, int]
) -> dict[str, int]:
    """Give each name its pinned value, else the one its file states, else the next free one."""
    pinned = checked_pins(pinned)
    if len(set(pinned.values())) < len(pinned):
        raise InputError("`classes=` gives two classes the same value")
    _refuse_near_twins(names, pinned)
    values = dict(pinned)
    # Of "7" and "007", the first has the better claim to 7.
    for name in sorted(names, key=len):
        if name not in values and stated.get(name, 0) not in (0, *values.values()):
            values[name] = stated[name]
    for name in sorted(set(names) - set(values)):
        values[name] = min(set(range(1, len(values) + 2)) - set(values.values()))
    return {name: values[name] for name in names}


def plain_spelling(name: str) -> str:
    """Return a name without the differences that typing it twice makes."""
    return unicodedata.normalize("NFKC", name).casefold().rstrip(". ")


def _refuse_near_twins(names: Sequence[str], pinned: Mapping[str, int]) -> None:
    """Refuse two spellings that may be one class, unless the user has pinned both."""
    seen: dict[str, str] = {}
    for name in names:
        twin = seen.setdefault(plain_spelling(name), name)
        if twin != name and not {twin, name} <= set(pinned):
            raise InputError(
                f"the classes {twin!r} and {name!r} differ only in spelling; give them one name, "
                "or keep them apart with `classes=`"
            )


def value_table(classes: Sequence[LabelClass]) -> np.ndarray:
    """Return 0 followed by the classes' values, in the smallest unsigned type that holds them."""
    values = [0, *(entry.value for entry in classes)]
    return np.array(values, np.min_scalar_type(max(values)))


def colour_table(classes: Sequence[LabelClass]) -> np.ndarray:
    """Return a palette of shape ``(256, 3)`` for labels that fit one byte."""
    palette = np.zeros((256, 3), np.uint8)
    for entry in classes:
        palette[entry.value] = entry.colour
    return palette
