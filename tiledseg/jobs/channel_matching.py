"""Finding a model's channels in another image, by names that may repeat or be missing."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

_NUMBERED = re.compile(r"(?:c|ch|channel|band)?[ :_-]*(?:\d+:)?(\d+)")


@dataclass
class Match:
    """Where each of a model's channels is in an image, and which of them are in doubt.

    Attributes
    ----------
    order : list of int
        The image's channel for each of the model's.
    unchecked, renamed, clashing : list of int
        The model's channels that keep their place: with too few names to tell, under a name that
        the model does not know, or although the names say that they have moved.
    shares_a_name : bool
    """

    order: list[int] = field(default_factory=list)
    unchecked: list[int] = field(default_factory=list)
    renamed: list[int] = field(default_factory=list)
    clashing: list[int] = field(default_factory=list)
    shares_a_name: bool = False


def match_channels(
    wanted: Sequence[str], used: Sequence[int], present: Sequence[str], default: Sequence[int]
) -> Match:
    """Match the channels `used` of a model's, named `wanted`, with an image's, named `present`.

    `default` has the channel that each would be without any names. An empty name is a missing one.
    """
    wanted, present = _comparable(wanted), _comparable(present)
    is_permutation = sorted(wanted) == sorted(present)
    if not is_permutation and _only_count(wanted) and _only_count(present):
        wanted, present = _without_numbering(wanted), _without_numbering(present)
    match = Match(shares_a_name=any(set(wanted) & set(present)))
    for channel, place in zip(used, default, strict=True):
        name = _name_at(wanted, channel)
        name_in_place = _name_at(present, place)
        # The one channel without a name is known by elimination.
        if wanted.count(name) == present.count(name) == 1 and (name or is_permutation):
            place = present.index(name)
        elif name and name == name_in_place:
            pass  # A repeated name, as of each cycle's DAPI, holds only in its own place.
        elif (name and name in present) or (name_in_place and name_in_place in wanted):
            match.clashing.append(channel)
        elif name and name_in_place:
            match.renamed.append(channel)
        else:
            match.unchecked.append(channel)
        match.order.append(place)
    return match


def find_channels(
    wanted: Sequence[str], used: Sequence[int], present: Sequence[str]
) -> list[int] | None:
    """Return where the channels `used` are among others; None unless each has a name of its own."""
    wanted, present = _comparable(wanted), _comparable(present)
    # A list such as C0, C1, C2 was made up from the places, and says nothing of what they hold.
    if _only_count(wanted) and _only_count(present):
        wanted = _without_numbering(wanted)
    names = [_name_at(wanted, channel) for channel in used]
    if names and all(name and wanted.count(name) == present.count(name) == 1 for name in names):
        return [present.index(name) for name in names]
    return None


def real_names(names: Sequence[str]) -> list[str]:
    """Return the names that say more than their channel's number."""
    names = _comparable(names)
    if _only_count(names):
        names = _without_numbering(names)
    return [name for name in names if name]


def _comparable(names: Sequence[str]) -> list[str]:
    return [" ".join(name.casefold().split()) for name in names]


def _name_at(names: Sequence[str], channel: int) -> str:
    return names[channel] if channel < len(names) else ""


def _only_count(names: Sequence[str]) -> bool:
    """Return whether all numbered names were made up from their places, counting from 0 or 1."""
    numbered = enumerate(map(_NUMBERED.fullmatch, names))
    starts = {int(match[1]) - place for place, match in numbered if match}
    return starts in (set(), {0}, {1})


def _without_numbering(names: Sequence[str]) -> list[str]:
    return ["" if _NUMBERED.fullmatch(name) else name for name in names]
