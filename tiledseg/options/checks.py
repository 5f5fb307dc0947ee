"""Bringing the values that Python callers give to their plain forms, or refusing them."""

import os
from collections.abc import Mapping

import numpy as np

from tiledseg.errors import InputError
from tiledseg.options import texts
from tiledseg.options.declare import Check, Unchecked


def one_of_kind(kinds: str, wanted: str) -> Check:
    """Return a check for a single value of one of numpy's kinds of type."""

    def check(name: str, value: Unchecked) -> object:
        array = np.asarray(value)
        if array.dtype.kind not in kinds or array.ndim:
            raise InputError(f"`{name}=` must be {wanted}, not {value!r}")
        return array.tolist()

    return check


def list_of_kind(kinds: str, wanted: str) -> Check:
    """Return a check for a list of them. One value will do for a list."""

    def check(name: str, value: Unchecked) -> object:
        array = np.ravel(value)
        if array.dtype.kind not in kinds:
            raise InputError(f"`{name}=` must be {wanted}, not {value!r}")
        return array.tolist()

    return check


whole_number = one_of_kind("iu", "a whole number")
number = one_of_kind("iuf", "a number")


def positive_number(name: str, value: Unchecked) -> float:
    """Check a finite number above 0."""
    if not (isinstance(value, int | float | np.number) and 0 < value < np.inf):
        raise InputError(f"`{name}=` must be a positive number, not {value!r}")
    return float(value)


def whole_number_up_to(most: float) -> Check:
    """Return a check for a whole number from 1."""
    wanted = "a positive whole number" if most == np.inf else f"a whole number from 1 to {most}"

    def check(name: str, value: Unchecked) -> int:
        if not (isinstance(value, int | np.integer) and 1 <= value <= most):
            raise InputError(f"`{name}=` must be {wanted}, not {value!r}")
        return int(value)

    return check


def time_points(name: str, value: Unchecked) -> object:
    """Check one time point, a list or a range of them, or ``all``."""
    if isinstance(value, str) and value == "all":
        return value
    wanted = "a whole number, a list of them, or 'all'"
    if isinstance(value, str):
        try:
            return texts.numbers(value)
        except ValueError as error:
            raise InputError(f"`{name}=` must be {wanted}, not {value!r}: {error}") from None
    check = list_of_kind("iu", wanted) if np.ndim(value) == 1 else one_of_kind("iu", wanted)
    return check(name, value)


def no_data_value(name: str, value: Unchecked) -> object:
    """Check a number, or ``none``."""
    if isinstance(value, str) and value == "none":
        return value
    return one_of_kind("iuf", "a number or 'none'")(name, value)


def pixel_window(name: str, value: Unchecked) -> object:
    """Check whole numbers, which may have come out of arithmetic as floats."""
    array = np.ravel(value)
    is_whole = array.dtype.kind == "f" and (array == np.round(array)).all()
    check = list_of_kind("iu", "a list of whole numbers")
    return check(name, array.astype(int) if is_whole else value)


def sizes(name: str, value: Unchecked) -> float | dict[str, float]:
    """Check one size, or one for each class."""

    def size(given: object) -> float:
        if not (isinstance(given, int | float | np.number) and 0 <= given < np.inf):
            raise InputError(f"`{name}=` must be 0 or more, not {given!r}")
        return float(given)

    if isinstance(value, Mapping):
        return {str(key): size(given) for key, given in value.items()}
    return size(value)


def widths(name: str, value: Unchecked) -> float | dict[str, float]:
    """Check a size for each of some names."""
    if not isinstance(value, Mapping):
        raise InputError(f"`{name}=` must name a region, as in Tumor=50, not {value!r}")
    return sizes(name, value)


def thresholds(name: str, value: Unchecked) -> str:
    """Check ``COLUMN=T,...``, or a mapping of one column to its thresholds."""
    text = str(value)
    if isinstance(value, Mapping) and len(value) == 1:
        ((column, levels),) = value.items()
        text = f"{column}={','.join(map(str, np.ravel(levels)))}"
    try:
        texts.thresholds(text)
    except ValueError as error:
        raise InputError(
            f"`{name}=` must be a measurement with one threshold or three that rise, as in "
            f"od_dab=0.2,0.4,0.6; not {value!r}"
        ) from error
    return text


def names(name: str, value: Unchecked) -> list[str]:
    """Check one name or path, or several."""
    given = np.atleast_1d(np.asarray(value, object))
    return [os.fspath(entry) if isinstance(entry, os.PathLike) else str(entry) for entry in given]
