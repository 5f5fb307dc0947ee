"""Which class of a result each class of a truth is."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.optimize import linear_sum_assignment

from tiledseg.classes import number_in, plain_spelling
from tiledseg.errors import InputError
from tiledseg.io.scribbles.base import ClassKey


@dataclass(frozen=True)
class Pair:
    """A class of the truth, and the result's class that it was scored against.

    Attributes
    ----------
    truth : str
    result : str or None
        None if the result has no such class, so that all of it counts as wrong.
    by : {"classes", "name", "spelling", "value"}, or None
        What paired them. The first is the option of that name.
    """

    truth: str
    result: str | None = None
    by: Literal["classes", "name", "spelling", "value"] | None = None

    @property
    def is_guess(self) -> bool:
        """Whether neither the user nor an equal name vouches for it."""
        return self.by in ("spelling", "value")


@dataclass(frozen=True)
class Pairing:
    """The classes of one truth and one result.

    Attributes
    ----------
    name : str
        The truth's, for messages.
    of_truth : dict of ClassKey
        The truth's classes that were counted, by key.
    of_result : dict of str
        The result's classes, by value.
    pins : dict of int
        The option `classes`.
    """

    name: str
    of_truth: Mapping[int, ClassKey]
    of_result: Mapping[int, str]
    pins: Mapping[str, int]

    def pairs(self, counts: Counter[tuple[int, int]]) -> dict[int, Pair]:
        """Pair each key, or refuse a doubtful guess. `counts` is by key and value."""
        pairs = {key: self._pair(entry) for key, entry in self.of_truth.items()}
        if not any(pair.result for pair in pairs.values()):
            raise self._refusal("none is alike")
        self._refuse_doubts(list(pairs.values()))
        self._refuse_crossing(pairs, counts)
        return pairs

    def has_partner(self, name: str) -> bool:
        """Return whether any class of the truth is paired with this one of the result."""
        return any(self._pair(entry).result == name for entry in self.of_truth.values())

    def notes(self, pairs: Sequence[Pair]) -> Iterator[str]:
        """Say all that is not a plain match of names."""
        for by in ("spelling", "value"):
            guessed = [f"{pair.truth!r} with {pair.result!r}" for pair in pairs if pair.by == by]
            if guessed:
                yield (
                    f"Paired the truth's classes with the result's by {by}: {', '.join(guessed)}. "
                    "If that is wrong, pair them with `classes=`."
                )
        alone = [repr(pair.truth) for pair in pairs if not pair.result]
        if alone:
            yield f"The result has no class for the truth's {', '.join(alone)}, counted as wrong."
        used = {self._pin_of(entry) for entry in self.of_truth.values()}
        unused = [repr(name) for name in self.pins if name not in used]
        if unused:
            yield f"`classes=` names {', '.join(unused)}, which no counted pixel of the truth has."

    def _pin_of(self, entry: ClassKey) -> str | None:
        """Return the name in `pins` that is of this class, or that names this value of a mask."""
        if entry.name in self.pins:
            return entry.name
        if entry.value and str(entry.value) in self.pins:
            return str(entry.value)
        if number_in(entry.name) is None:
            return None
        taken = {other.name for other in self.of_truth.values()}
        free = (name for name in self.pins if name not in taken and number_in(name) is None)
        return next((name for name in free if self.pins[name] == entry.value), None)

    def _pair(self, entry: ClassKey) -> Pair:
        pin = self._pin_of(entry)
        if pin is not None:
            return Pair(entry.name, self._pinned(entry, pin), "classes")
        alike = self._alike(entry.name)
        if alike is not None:
            return Pair(entry.name, alike, "name" if alike == entry.name else "spelling")
        if number_in(entry.name) is not None and entry.value in self.of_result:
            return Pair(entry.name, self.of_result[entry.value], "value")
        return Pair(entry.name)

    def _pinned(self, entry: ClassKey, pin: str) -> str:
        """Return the result's class that a name in `pins` makes of one of the truth's."""
        names_a_value = pin not in (entry.name, str(entry.value))
        alike = self._alike(pin) if names_a_value else None
        if alike is not None:
            return alike
        value = self.pins[pin]
        if value not in self.of_result:
            raise self._refusal(f"`classes=` gives {pin!r} the value {value}")
        return self.of_result[value]

    def _alike(self, name: str) -> str | None:
        """Return the result's class of this name or nearly, if it has one."""
        names = self.of_result.values()
        if name in names:
            return name
        plain = plain_spelling(name)
        alike = [other for other in names if plain_spelling(other) == plain]
        if not alike:  # A star only keeps a class out of the percentages.
            unstarred = plain.rstrip("*")
            alike = [other for other in names if plain_spelling(other).rstrip("*") == unstarred]
        if len(alike) > 1:
            raise self._refusal(f"{name!r} could be {alike[0]!r} or {alike[1]!r}")
        return alike[0] if alike else None

    def _refuse_doubts(self, pairs: list[Pair]) -> None:
        sharing = defaultdict(list)
        for pair in pairs:
            sharing[pair.result].append(pair)
        alone = sharing.pop(None, [])
        spare = [name for name in self.of_result.values() if name not in sharing]
        for result, group in sharing.items():
            # Two files may well number their classes differently, unlike naming them.
            by_number = any(
                pair.by == "name" and number_in(pair.truth) is not None for pair in group
            )
            has_guess = any(pair.is_guess for pair in group)
            if len(group) > 1 and (has_guess or (by_number and spare)):
                both = f"{group[0].truth!r} and {group[1].truth!r}"
                raise self._refusal(f"both {both} would be paired with {result!r}")
        is_by_value = any(pair.by == "value" for pair in pairs)
        for pair in alone:
            if spare and (is_by_value or number_in(pair.truth) == 0):
                raise self._refusal(f"{pair.truth!r} and {spare[0]!r} would be left over")

    def _refuse_crossing(self, pairs: dict[int, Pair], counts: Counter[tuple[int, int]]) -> None:
        """Refuse a pairing by value that the pixels contradict, as when names were sorted."""
        keys = [key for key, pair in pairs.items() if pair.by == "value"]
        if not keys:
            return
        values = [self.of_truth[key].value for key in keys]
        met = np.array([[counts[key, value] for value in values] for key in keys])
        best = met[linear_sum_assignment(met, maximize=True)].sum()
        if best > 2 * met.trace():
            raise self._refusal("by value they agree far less than they would in another order")

    def _refusal(self, cause: str) -> InputError:
        of_truth = [entry.name for entry in self.of_truth.values()]
        of_result = [
            name if name == str(value) else f"{name} ({value})"
            for value, name in self.of_result.items()
        ]
        return InputError(
            f"{self.name} has the classes {', '.join(of_truth[:8])}, and the result has "
            f"{', '.join(of_result[:8])}, but {cause}; match them to values with `classes=`"
        )


def require_one_meaning(pairings: Mapping[str, Sequence[Pair]]) -> None:
    """Refuse to pool images in which a value of the truth was taken for different classes."""
    seen: dict[str, tuple[str, Pair]] = {}
    for image, pairs in pairings.items():
        for pair in pairs:
            if pair.by != "value":
                continue
            other_image, other = seen.setdefault(pair.truth, (image, pair))
            if other.result != pair.result:
                raise InputError(
                    f"by value, the truth's {pair.truth!r} is {other.result!r} in {other_image}, "
                    f"but {pair.result!r} in {image}; name the truth's values with `classes=`"
                )
