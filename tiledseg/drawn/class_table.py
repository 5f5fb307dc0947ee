"""The classes of one file of strokes, from what it says of them and from `classes=`."""

import dataclasses
from collections.abc import Mapping

from tiledseg.classes import LabelClass, assign_values, default_colour, number_in
from tiledseg.errors import InputError
from tiledseg.io.scribbles.base import ClassKey, Scribbles


def class_table(
    source: Scribbles, keys: list[int], pinned: Mapping[str, int]
) -> dict[int, LabelClass]:
    """Return the classes of `keys`, in order of value, and count any others as skipped."""
    described = source.describe(keys)
    named = _named_values(described, pinned)
    if named:  # The mask's other values then stay as they are.
        others = [entry for key, entry in described.items() if key not in named]
        pinned = {entry.name: entry.value for entry in others if entry.value} | dict(pinned)
        described |= named
    elif pinned:
        unpinned = [repr(entry.name) for entry in described.values() if entry.name not in pinned]
        if unpinned:
            raise InputError(
                f"`classes=` gives no value for {', '.join(unpinned[:8])} in {source.name}"
            )
    names = [entry.name for entry in described.values()]
    stated = {entry.name: entry.value for entry in described.values()}
    values = assign_values(names, stated, pinned)
    table = {}
    for key in sorted(keys, key=lambda key: values[described[key].name]):
        entry = described[key]
        value = values[entry.name]
        table[key] = LabelClass(entry.name, value, entry.colour or default_colour(value))
    for key in described.keys() - table.keys():
        source.skipped[f"class with no pixel on the image: {described[key].name}"] = 1
    return table


def _named_values(described: dict[int, ClassKey], pinned: Mapping[str, int]) -> dict[int, ClassKey]:
    """Return the classes that `classes=` gives a name, as it may where all are only numbers."""
    names = [entry.name for entry in described.values()]
    if any(number_in(name) is None for name in names):
        return {}
    # Once one number in `classes=` stands for a mask's value, all of them do.
    pins_numbers = any(name in pinned for name in ("0", *names))
    by_value = {
        value: name
        for name, value in pinned.items()
        if not (pins_numbers and number_in(name) is not None)
    }
    values = [entry.value for entry in described.values()]
    return {
        key: dataclasses.replace(entry, name=by_value[entry.value])
        for key, entry in described.items()
        if entry.name not in pinned and entry.value in by_value and values.count(entry.value) == 1
    }


def with_value(entry: LabelClass, value: int) -> LabelClass:
    """Return a class with another value. It keeps its colour only if that was chosen."""
    is_chosen = entry.colour != default_colour(entry.value)
    return LabelClass(entry.name, value, entry.colour if is_chosen else default_colour(value))
