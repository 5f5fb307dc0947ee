"""Choosing one of the images that a file holds."""

import re
from collections.abc import Sequence

from tiledseg.errors import ChoiceNeededError

_NOT_THE_SPECIMEN = re.compile(
    r"(slide )?(thumbnail|label|macro|map|overview|preview)( ?image)?", re.IGNORECASE
)
_MOST_LISTED = 12


def is_specimen(name: str) -> bool:
    """Return False for the name of a slide's label or overview, which can show a patient's name."""
    return not _NOT_THE_SPECIMEN.fullmatch(name.strip())


def choose_series(
    names: Sequence[str], wanted: int | None, location: str, may_be_slide: bool = True
) -> int:
    """Return the series to read, passing over a slide's label and overview pictures."""
    specimens = [number for number, name in enumerate(names) if is_specimen(name)]
    if not (specimens and may_be_slide):
        specimens = list(range(len(names)))
    if wanted is None and len(specimens) == 1:
        return specimens[0]
    if wanted is not None and wanted in specimens:
        return wanted
    choices = [f"{n} ({names[n]})" if names[n] else str(n) for n in specimens[:_MOST_LISTED]]
    if len(specimens) > _MOST_LISTED:
        choices.append("...")
    error = ChoiceNeededError(
        f"{location} holds the image series {', '.join(choices)}; choose one with `series=`"
    )
    error.series = tuple(specimens)
    raise error


def choose_unnamed(count: int, wanted: int | None, location: str) -> int:
    """Return the series to read, among some that have no names."""
    return choose_series([""] * count, wanted, location)


def require_first_series(wanted: int | None, location: str) -> None:
    """Refuse any other series of a file that holds only one."""
    choose_unnamed(1, wanted, location)
